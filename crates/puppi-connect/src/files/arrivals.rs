//! Which of an incremental source's files are new, and which have changed since it read them.

use std::collections::BTreeMap;
use std::io;
use std::time::UNIX_EPOCH;

use puppi_core::state::increment::Stamp;
use puppi_core::{Context, Digest, Result};

use super::open::Input;

pub struct Arrivals {
    pub new: Vec<Input>,
    pub changed: Vec<String>,
    /// Of the files that were held, and of the new ones.
    pub stamps: BTreeMap<String, Stamp>,
}

impl Arrivals {
    /// A file is stamped before it is read, so one that grows meanwhile is reported by the next run.
    pub fn among(found: Vec<Input>, stamps: BTreeMap<String, Stamp>) -> Result<Self> {
        let mut arrivals = Self { new: Vec::new(), changed: Vec::new(), stamps };
        for input in found {
            let failed = || format!("cannot read {}", input.name);
            let now = stamp(&input).with_context(failed)?;
            let Some(then) = arrivals.stamps.get(&input.name) else {
                let digest = digest(&input).with_context(failed)?;
                arrivals.stamps.insert(input.name.clone(), Stamp { digest, ..now });
                arrivals.new.push(input);
                continue;
            };
            let changed = match then.digest {
                // It was read before the source became incremental, when nothing was recorded.
                None if then.version.is_empty() => false,
                _ if then.bytes != now.bytes => true,
                _ if then.version == now.version => false,
                known => known.is_none() || known != digest(&input).with_context(failed)?,
            };
            arrivals.changed.extend(changed.then_some(input.name));
        }
        Ok(arrivals)
    }
}

fn stamp(input: &Input) -> io::Result<Stamp> {
    if let Some(object) = &input.object {
        let version = object.e_tag.clone().unwrap_or_else(|| object.last_modified.to_rfc3339());
        return Ok(Stamp { bytes: object.size, version, digest: None });
    }
    let metadata = input.path.metadata()?;
    let modified = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    Ok(Stamp { bytes: metadata.len(), version: modified.as_nanos().to_string(), digest: None })
}

/// An object's tag already follows its bytes.
fn digest(input: &Input) -> io::Result<Option<Digest>> {
    if input.object.is_some() {
        return Ok(None);
    }
    puppi_table::checksum::of_file(&input.path).map(Some)
}
