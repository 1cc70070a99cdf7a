//! What a workbook's archive says besides its cells.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read};

use puppi_core::{Context, Error, Result, limits};
use quick_xml::events::Event;
use zip::ZipArchive;

#[derive(Default)]
pub struct Package {
    /// A program wrote it, and left its formulas for a spreadsheet to work out.
    pub is_uncalculated: bool,
    /// The number of the totals row of each table that has one, by the table's name.
    pub totals_rows: HashMap<String, u64>,
}

impl Package {
    pub fn read(file: &File, name: &str) -> Result<Self> {
        let damaged = || format!("{name} is a damaged workbook");
        let (mut archive, limit) = (ZipArchive::new(file).with_context(damaged)?, limits::WORKBOOK_UNPACKED_BYTES);
        if unpacked_size(&mut archive, limit).with_context(damaged)? > limit {
            return Err(Error::failed(format!("{name} unpacks to more than {} GiB, which is the limit", limit >> 30))
                .hint("save it as CSV"));
        }
        let mut package = Self::default();
        for index in 0..archive.len() {
            let member = archive.by_index(index).with_context(damaged)?;
            let path = member.name().with_context(damaged)?.to_lowercase();
            if path.ends_with("workbook.xml") {
                let asked = attributes(member, "calcPr").remove("fullCalcOnLoad");
                package.is_uncalculated |= matches!(asked.as_deref(), Some("1" | "true"));
            } else if path.contains("tables/") {
                package.totals_rows.extend(totals_row(attributes(member, "table")));
            }
        }
        Ok(package)
    }
}

/// The sizes that an archive states are checked first, being free, and then the real ones.
fn unpacked_size(archive: &mut ZipArchive<&File>, limit: u64) -> io::Result<u64> {
    let stated = (0..archive.len())
        .try_fold(0_u64, |sum, index| archive.by_index_raw(index).map(|member| sum.saturating_add(member.size())))?;
    let mut size = if stated > limit { stated } else { 0 };
    for index in 0..archive.len() {
        size += io::copy(&mut archive.by_index(index)?.take((limit + 1).saturating_sub(size)), &mut io::sink())?;
    }
    Ok(size)
}

fn totals_row(mut table: HashMap<String, String>) -> Option<(String, u64)> {
    table.get("totalsRowCount").filter(|count| *count != "0")?;
    let last_row = table.get("ref")?.rsplit(char::is_alphabetic).next()?.parse().ok()?;
    Some((table.remove("displayName")?, last_row))
}

/// Of the first element with this name.
fn attributes(xml: impl Read, element: &str) -> HashMap<String, String> {
    let (mut reader, mut buffer) = (quick_xml::Reader::from_reader(BufReader::new(xml)), Vec::new());
    loop {
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(found) | Event::Empty(found)) if found.local_name().as_ref() == element => {
                return found
                    .attributes()
                    .flatten()
                    .map(|own| (own.key.as_ref().to_owned(), own.value.into_owned()))
                    .collect();
            }
            Ok(Event::Eof) | Err(_) => return HashMap::new(),
            _ => {}
        }
    }
}
