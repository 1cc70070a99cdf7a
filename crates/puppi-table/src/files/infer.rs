//! A schema for a file that has none, judged on every row.

use std::collections::BTreeSet;
use std::path::Path;

use futures::TryStreamExt;
use puppi_core::file_source::FileSource;
use puppi_core::schema::Schema;
use puppi_core::{Context, Result};

use super::dates::Spelt;
use super::numbers::Number;
use super::open::Input;
use super::{Read, Request};
use crate::{Progress, Storage, Table, Value};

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
            ..Request::new(&FileSource { nulls: nulls.to_vec(), ..FileSource::default() }, None)?
        };
        let input = Input { path: file.to_owned(), name: file.display().to_string() };
        request.read(vec![input], storage.stage(&"inferred".parse()?, "init"), Progress::default()).await
    };
    let first = read(&[]).await?;
    let nulls = null_words(&first.written.table(None)).await?;
    let Read { written, detected } = if nulls.is_empty() { first } else { read(&nulls).await? };
    Ok(Inferred { schema: written.observed.to_schema(), nulls, detected })
}

#[derive(Clone, Default)]
struct Words {
    has_numbers: bool,
    has_other_text: bool,
    null_words: BTreeSet<String>,
}

async fn null_words(table: &Table) -> Result<Vec<String>> {
    let mut columns = vec![Words::default(); table.observed().columns.len()];
    let mut batches = table.read_stored(0..table.rows());
    while let Some(batch) = batches.try_next().await? {
        for (column, value) in (0..batch.rows()).flat_map(|row| batch.row(row).enumerate()) {
            let words = &mut columns[column];
            let is_number = |text: &str| {
                b".,".iter().any(|mark| Number::parse(text, *mark, false).is_some()) || Spelt::parse(text).is_some()
            };
            match value {
                _ if words.has_other_text => {}
                Value::Null => {}
                Value::Text(text) if NULL_WORDS.iter().any(|word| word.eq_ignore_ascii_case(&text)) => {
                    _ = words.null_words.insert(text.into_owned())
                }
                Value::Text(text) if !is_number(&text) => words.has_other_text = !text.is_empty(),
                _ => words.has_numbers = true,
            }
        }
    }
    let found = columns
        .into_iter()
        .filter(|words| words.has_numbers && !words.has_other_text)
        .flat_map(|words| words.null_words);
    Ok(found.collect::<BTreeSet<_>>().into_iter().collect())
}
