//! Finding a declaration, or a word of it, in the user's source files.

use puppi_core::SourceLocation;

use super::snapshot::{Module, Snapshot};
use crate::declaration::{Declaration, Site};
use crate::working_tree::locate_word;

fn source_sites<'a>(
    declaration: &'a Declaration,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = (&'a Module, &'a Site)> {
    declaration.sites.iter().filter_map(|site| Some((snapshot.modules.get(&site.module)?, site)))
}

/// `file:line`.
pub fn place(declaration: &Declaration, snapshot: &Snapshot) -> String {
    source_sites(declaration, snapshot)
        .next()
        .map(|(module, site)| format!("{}:{}", module.path, site.source.0))
        .unwrap_or_default()
}

/// Where `word` is written, as near the declaration as it can be found; or else the declaration.
pub fn locate(declaration: &Declaration, snapshot: &Snapshot, word: &str) -> Option<SourceLocation> {
    let starts =
        || source_sites(declaration, snapshot).map(|(module, site)| (module, byte_offset(&module.source, site.source)));
    let anywhere = snapshot.modules.values().map(|module| (module, 0));
    let mut places = starts().chain(starts().map(|(module, _)| (module, 0))).chain(anywhere);
    places.find_map(|(module, from)| locate_word(&module.path, &module.source, from, word)).or_else(|| {
        let (module, start) = starts().next()?;
        let length = module.source[start..].find(|c: char| !c.is_alphanumeric()).unwrap_or(0);
        Some(SourceLocation::new(&module.path, &module.source, start..start + length))
    })
}

pub fn byte_offset(text: &str, (line, column): (usize, usize)) -> usize {
    let start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let mut units = 0;
    let past = |(_, c): &(usize, char)| {
        units += c.len_utf16();
        units >= column
    };
    text[start..].char_indices().find(past).map_or(text.len(), |(at, _)| start + at)
}
