//! A schema for a file that has none, judged on every row.

use std::collections::BTreeSet;
use std::path::Path;

use crate::files::options::FileSource;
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
    /// Words such as `NA` that are some column's only non-number.
    pub nulls: Vec<String>,
    pub detected: Vec<String>,
}

pub async fn infer(file: &Path) -> Result<Inferred> {
    let scratch = tempfile::tempdir().context("cannot make a scratch folder")?;
    let storage = Storage::scratch(scratch.path())?;
    let read = async |nulls: &[String]| {
        let request = Request {
            guess_header: true,
            ..Request::new(&FileSource { nulls: nulls.to_vec().into(), ..FileSource::default() }, None)?
        };
        let input = Input { path: file.to_owned(), name: file.display().to_string(), object: None };
        request
            .read(vec![input], storage.stage(&"inferred".parse()?, "init", scratch.path()), Progress::default())
            .await
    };
    let first = read(&[]).await?;
    let (nulls, doubts) = null_words(&first.written.table(None)).await?;
    let Read { written, detected, .. } = if nulls.is_empty() { first } else { read(&nulls).await? };
    Ok(Inferred { schema: written.observed.to_schema(), nulls, detected: [detected, doubts].concat() })
}

#[derive(Clone, Default)]
struct Words {
    has_numbers: bool,
    has_other_text: bool,
    null_words: BTreeSet<String>,
}

/// The words, and a note for each column of text in which one of them may be a real value.
async fn null_words(table: &Table) -> Result<(Vec<String>, Vec<String>)> {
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
    let numeric = columns.iter().filter(|words| words.has_numbers && !words.has_other_text);
    let found: BTreeSet<_> = numeric.flat_map(|words| words.null_words.clone()).collect();
    let doubts =
        columns.iter().zip(table.columns()).filter(|(words, _)| words.has_other_text).filter_map(|(words, column)| {
            let word = words.null_words.intersection(&found).next()?;
            Some(format!(
                "\"{word}\" is read as null in the text column \"{}\" too; if it is a real value there, edit `nulls`",
                column.name
            ))
        });
    let doubts = doubts.collect();
    Ok((found.into_iter().collect(), doubts))
}
