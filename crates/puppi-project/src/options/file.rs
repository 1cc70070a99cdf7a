//! The `file` option.

use puppi_core::declare::file_source::{FileFormat, FileSource, Header, Sheet};

use super::field::{Field, Parsed};
use crate::Inspector;

const FORMATS: [(&str, FileFormat); 6] = [
    ("csv", FileFormat::Csv),
    ("tsv", FileFormat::Tsv),
    ("jsonl", FileFormat::Jsonl),
    ("json", FileFormat::Json),
    ("parquet", FileFormat::Parquet),
    ("xlsx", FileFormat::Xlsx),
];

pub fn parse(field: &Field, inspector: &dyn Inspector) -> Parsed<FileSource> {
    let source = match field.value.as_str() {
        Some(path) => FileSource { path: path.to_owned(), ..FileSource::default() },
        None => long_form(field)?,
    };
    inspector.file_source(&source).map_err(|error| field.refuse(error))?;
    Ok(source)
}

fn long_form(field: &Field) -> Parsed<FileSource> {
    let known = [
        "path",
        "format",
        "delimiter",
        "encoding",
        "skip",
        "header",
        "sheet",
        "dateFormat",
        "decimalMark",
        "nulls",
        "fileColumn",
    ];
    let options = field.object(&known)?;
    Ok(FileSource {
        path: options.required("path", Field::string)?,
        format: options.optional("format", |format| format.choice(&FORMATS))?,
        delimiter: options.optional("delimiter", |delimiter| match delimiter.string()?.as_bytes() {
            [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
            _ => Err(delimiter.expected("one ASCII character, such as \";\" or \"\\t\"")),
        })?,
        encoding: options.optional("encoding", Field::string)?,
        skip: options.optional("skip", |skip| skip.whole(0, u64::MAX))?,
        header: options.optional("header", |header| match header.value.as_bool() {
            Some(present) => Ok(Header::Present(present)),
            None => header
                .list(Field::string)
                .map(Header::Names)
                .map_err(|_| header.expected("true, false or a list of names")),
        })?,
        sheet: options.optional("sheet", |sheet| match sheet.value.as_str() {
            Some(name) => Ok(Sheet::Name(name.to_owned())),
            None => Ok(Sheet::Number(sheet.whole(1, u64::MAX)? as usize)),
        })?,
        date_format: options.optional("dateFormat", Field::string)?,
        decimal_mark: options.optional("decimalMark", |mark| mark.choice(&[(".", b'.'), (",", b',')]))?,
        nulls: options.optional("nulls", |nulls| nulls.one_or_list(Field::string))?.unwrap_or_default(),
        file_column: options.optional("fileColumn", Field::string)?,
    })
}
