//! A schema for a file that has none, judged on every row.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::files::options::{ByColumn, FileSource};
use futures::TryStreamExt;
use puppi_core::declare::schema::Schema;
use puppi_core::{Context, Result};
use puppi_table::{Progress, Storage, Table, Value};

use super::dates::Spelt;
use super::numbers::Number;
use super::open::Input;
use super::{Read, Request};

const NULL_WORDS: [&str; 12] = ["na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "nil", "\\n", "-", "?", "."];

pub struct Inferred {
    pub schema: Schema,
    /// By column, words such as `NA` that are all it has besides numbers.
    pub nulls: BTreeMap<String, Vec<String>>,
    pub detected: Vec<String>,
}

pub async fn infer(file: &Path, encoding: Option<&str>) -> Result<Inferred> {
    let scratch = tempfile::tempdir().context("cannot make a scratch folder")?;
    let storage = Storage::scratch(scratch.path())?;
    let read = async |own: &BTreeMap<_, _>| {
        let (nulls, encoding) = (ByColumn { general: Vec::new(), own: own.clone() }, encoding.map(String::from));
        let request = Request {
            is_first_look: true,
            ..Request::new(&FileSource { nulls, encoding, ..FileSource::default() }, None)?
        };
        let input = Input { path: file.to_owned(), name: file.display().to_string(), object: None };
        request
            .read(vec![input], storage.stage(&"inferred".parse()?, "init", scratch.path()), Progress::default())
            .await
    };
    let first = read(&BTreeMap::new()).await?;
    let nulls = null_words(&first.written.table(None)).await?;
    let Read { written, detected, .. } = if nulls.is_empty() { first } else { read(&nulls).await? };
    Ok(Inferred { schema: written.observed.to_schema(), nulls, detected })
}

#[derive(Clone, Default)]
struct Words {
    has_numbers: bool,
    has_other_text: bool,
    null_words: BTreeSet<String>,
}

async fn null_words(table: &Table) -> Result<BTreeMap<String, Vec<String>>> {
    let mut columns = vec![Words::default(); table.observed().columns.len()];
    let mut batches = table.read_stored(0..table.rows());
    while let Some(batch) = batches.try_next().await? {
        for (column, value) in (0..batch.rows()).flat_map(|row| batch.row(row).enumerate()) {
            let words = &mut columns[column];
            let is_number = |text: &str| {
                b".,".iter().any(|mark| Number::parse(text, *mark, false).is_some()) || Spelt::parse(text).is_some()
            };
            match value {
                Value::Null => {}
                Value::Text(text) if NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(&text)) => {
                    _ = words.null_words.insert(text.into_owned())
                }
                Value::Text(text) if words.has_other_text || !is_number(&text) => {
                    words.has_other_text |= !text.is_empty()
                }
                _ => words.has_numbers = true,
            }
        }
    }
    let is_numeric = |words: &Words| words.has_numbers && !words.has_other_text && !words.null_words.is_empty();
    let numeric = table.columns().iter().zip(columns).filter(|(_, words)| is_numeric(words));
    Ok(numeric.map(|(column, words)| (column.name.clone(), words.null_words.into_iter().collect())).collect())
}
