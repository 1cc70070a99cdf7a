//! The options of a destination.

use puppi_core::Error;
use puppi_core::declare::destination::{Destination, FileDestination, PostgresDestination, WriteMode};
use puppi_core::declare::file_source::FileFormat;
use puppi_core::declare::setting;

use super::field::{Field, Parsed};
use super::postgres;

pub const OPTIONS: [&str; 5] = ["from", "file", "postgres", "write", "primaryKey"];

const FORMATS: [(&str, FileFormat); 4] = [
    ("csv", FileFormat::Csv),
    ("jsonl", FileFormat::Jsonl),
    ("json", FileFormat::Json),
    ("parquet", FileFormat::Parquet),
];
/// PostgreSQL would cut a longer name short in silence.
const NAME_BYTES: usize = 63;

pub fn parse(options: &Field) -> Parsed<Destination> {
    let write =
        options.optional("write", |write| write.choice(&["replace", "append", "merge"].map(|mode| (mode, mode))))?;
    let write = match (write, options.get("primaryKey")) {
        (Some("merge"), _) => WriteMode::Merge(options.required("primaryKey", |key| key.columns(Field::string))?),
        (_, Some(key)) => return Err(key.refuse(Error::project("only write: \"merge\" uses one"))),
        (Some("append"), _) => WriteMode::Append,
        _ => WriteMode::Replace,
    };
    match options.one_of(&["file", "postgres"])? {
        ("file", field) if write == WriteMode::Replace => file(&field).map(Destination::File),
        ("file", field) => Err(field.refuse(Error::project("a file is always replaced whole").hint("remove `write`"))),
        (_, field) => table(&field, write).map(Destination::Postgres),
    }
}

fn file(field: &Field) -> Parsed<FileDestination> {
    let path = match field.value.as_str() {
        Some(path) => path.to_owned(),
        None => field.object(&["path", "format", "escapeFormulas"])?.required("path", Field::string)?,
    };
    setting::check_path(&path).map_err(|error| field.refuse(error))?;
    let named = path.rsplit_once('.').and_then(|(_, extension)| FileFormat::of_name(extension));
    let named = named.filter(|named| FORMATS.iter().any(|(_, format)| format == named));
    let format = field.optional("format", |format| format.choice(&FORMATS))?.or(named).ok_or_else(|| {
        field.refuse(
            Error::project("the name does not tell a format that can be written")
                .hint("end it in .csv, .jsonl, .json or .parquet, or write { path, format }"),
        )
    })?;
    Ok(FileDestination {
        path,
        format,
        escape_formulas: field.optional("escapeFormulas", Field::boolean)?.unwrap_or(true),
    })
}

fn table(field: &Field, write: WriteMode) -> Parsed<PostgresDestination> {
    let options = field.object(&["url", "table", "schema"])?;
    let (schema, table) = match (options.optional("schema", Field::string)?, options.required("table", Field::string)?)
    {
        (None, name) => {
            name.split_once('.').map_or((None, name.clone()), |(schema, table)| (Some(schema.into()), table.into()))
        }
        given => given,
    };
    if schema.iter().chain([&table]).any(|name| name.is_empty() || name.len() > NAME_BYTES) {
        return Err(field.refuse(Error::project(format!("a name in PostgreSQL has from 1 to {NAME_BYTES} bytes"))));
    }
    Ok(PostgresDestination { url: options.required("url", postgres::url)?, schema, table, write })
}
