//! What a file's footer says, put so that the library reads every row and every byte of each value.

use std::fs::File;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, TimeUnit};
use arrow::ipc;
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type, TypePtr};
use puppi_core::{Context, Result};

use super::leaves::{self, Leaf};
use super::pandas::{self, RangeIndex};
use crate::files::open::encrypted;

pub struct Footer {
    pub metadata: ArrowReaderMetadata,
    /// For a file with INT96 timestamps, which are read a second time.
    pub in_micros: Option<ArrowReaderMetadata>,
    pub leaves: Vec<Leaf>,
    pub indexes: Vec<RangeIndex>,
}

pub fn damaged(name: &str) -> String {
    format!("{name} is a damaged Parquet file, or uses a feature that cannot be read")
}

impl Footer {
    pub fn read(file: &File, name: &str) -> Result<Self> {
        let failed = || damaged(name);
        let stored = ParquetMetaDataReader::new().parse_and_finish(file).with_context(failed)?;
        let (about, groups) = (stored.file_metadata(), stored.row_groups());
        if groups.iter().flat_map(|group| group.columns()).any(|column| column.crypto_metadata().is_some()) {
            return Err(encrypted(name));
        }
        let note = |key: &str| about.key_value_metadata()?.iter().find(|note| note.key == key)?.value.as_deref();
        // The library panics on Arrow types that it does not know, so it is given none of the writer's.
        let described = note("ARROW:schema").and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default();
        let (columns, hints) = (about.schema_descr().columns(), arrow_leaves(&described));
        let hint = |index| hints.get(index).filter(|_| hints.len() == columns.len());
        let leaves: Vec<_> = columns.iter().enumerate().map(|(index, column)| leaf(column, hint(index))).collect();

        // Some writers leave the total at 0.
        let rows = groups.iter().map(|group| group.num_rows()).sum();
        let schema =
            SchemaDescriptor::new(with_raw_intervals(&about.schema_descr().root_schema_ptr()).with_context(failed)?);
        let about_rows = FileMetaData::new(about.version(), rows, None, None, Arc::new(schema), None);
        let plain = Arc::new(ParquetMetaData::new(about_rows, groups.to_vec()));
        let metadata = ArrowReaderMetadata::try_new(plain.clone(), ArrowReaderOptions::new()).with_context(failed)?;
        let in_micros = leaves.contains(&Leaf::Int96).then(|| {
            let (mut leaves, micros) = (leaves.iter(), DataType::Timestamp(TimeUnit::Microsecond, None));
            let mut retype =
                |own: &DataType| if leaves.next() == Some(&Leaf::Int96) { micros.clone() } else { own.clone() };
            let fields =
                metadata.schema().fields().iter().map(|field| leaves::retyped(field, &mut retype)).collect_vec();
            ArrowReaderMetadata::try_new(plain, ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields))))
        });
        let mut indexes = note("pandas").map(|note| pandas::range_indexes(note, rows)).unwrap_or_default();
        indexes.retain(|index| metadata.schema().field_with_name(&index.name).is_err());
        Ok(Self { in_micros: in_micros.transpose().with_context(failed)?, metadata, leaves, indexes })
    }
}

/// The fields of the writer's Arrow schema that hold values, in the order of Parquet's columns.
fn arrow_leaves(message: &[u8]) -> Vec<ipc::Field<'_>> {
    fn within(field: ipc::Field<'_>) -> Vec<ipc::Field<'_>> {
        let children = field.children().filter(|children| !children.is_empty());
        children.map_or(vec![field], |children| children.iter().flat_map(within).collect())
    }
    let message = message.strip_prefix(&[0xff; 4]).and_then(|rest| rest.get(4..)).unwrap_or(message);
    let schema = ipc::root_as_message(message).ok().and_then(|message| message.header_as_schema());
    schema.and_then(|schema| schema.fields()).into_iter().flatten().flat_map(within).collect()
}

fn leaf(column: &ColumnDescriptor, hint: Option<&ipc::Field>) -> Leaf {
    match (column.logical_type_ref(), column.converted_type(), column.physical_type()) {
        (Some(LogicalType::Uuid), ..) => Leaf::Uuid,
        (Some(LogicalType::Json), ..) | (_, ConvertedType::JSON, _) => Leaf::Json,
        (_, ConvertedType::INTERVAL, _) => {
            Leaf::Interval { is_signed: hint.is_some_and(|hint| hint.type_as_interval().is_some()) }
        }
        (.., Physical::INT96) => Leaf::Int96,
        (None | Some(LogicalType::Integer { .. }), ..) => {
            hint.and_then(|hint| hinted(column, hint)).unwrap_or(Leaf::Plain)
        }
        _ => Leaf::Plain,
    }
}

/// For a type that Parquet lacks, and that is stored as plain numbers or bytes.
fn hinted(column: &ColumnDescriptor, hint: &ipc::Field) -> Option<Leaf> {
    let note = |key| hint.custom_metadata()?.iter().find(|note| note.key() == Some(key))?.value();
    if note("ARROW:extension:name") == Some("pandas.period") {
        return Some(Leaf::Period(pandas::frequency(note("ARROW:extension:metadata").unwrap_or_default())));
    }
    let unit = |unit: ipc::TimeUnit| {
        [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond]
            .get(unit.0 as usize)
            .copied()
    };
    if let Some(whole) = hint.type_as_int() {
        return (column.type_length() == 16).then_some(Leaf::WideInteger { is_signed: whole.is_signed() });
    }
    Some(Leaf::Cast(match (column.physical_type(), column.converted_type()) {
        (Physical::BYTE_ARRAY, _)
            if [ipc::Type::Utf8, ipc::Type::LargeUtf8, ipc::Type::Utf8View].contains(&hint.type_type()) =>
        {
            DataType::Utf8
        }
        (Physical::INT32, ConvertedType::NONE) => DataType::Time32(unit(hint.type_as_time()?.unit())?),
        (Physical::INT64, ConvertedType::NONE | ConvertedType::INT_64) => match hint.type_type() {
            ipc::Type::Date => DataType::Date64,
            ipc::Type::Duration => DataType::Duration(unit(hint.type_as_duration()?.unit())?),
            _ => hint
                .type_as_timestamp()
                .and_then(|own| Some(DataType::Timestamp(unit(own.unit())?, own.timezone().map(|_| "UTC".into()))))?,
        },
        _ => return None,
    }))
}

/// As intervals, the library would read only their months or only the rest.
fn with_raw_intervals(kind: &TypePtr) -> parquet::errors::Result<TypePtr> {
    let about = kind.get_basic_info();
    Ok(match &**kind {
        Type::GroupType { basic_info, fields } => {
            let fields = fields.iter().map(with_raw_intervals).try_collect()?;
            Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields })
        }
        _ if about.converted_type() == ConvertedType::INTERVAL => {
            let bytes = Type::primitive_type_builder(about.name(), Physical::FIXED_LEN_BYTE_ARRAY).with_length(12);
            Arc::new(bytes.with_repetition(about.repetition()).build()?)
        }
        _ => kind.clone(),
    })
}
