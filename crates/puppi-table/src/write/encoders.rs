//! How each column is encoded in Parquet.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{self, Compression};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;
use puppi_core::columns::encoding::{Encoding, ReadColumn};

use crate::values::arrays;

/// An encoder can reserve a mebibyte, so those of only this many columns exist at a time.
const COLUMNS_AT_ONCE: usize = 32;
pub const COMPRESSION: Compression = Compression::LZ4_RAW;

/// Whether a row group's least and greatest values are kept, and may be used to skip it. Those of text cost a
/// comparison for each value and rarely help. Those of floats leave out NaN, whose rows would be skipped.
pub fn has_range(encoding: Encoding) -> bool {
    use Encoding::*;
    !matches!(encoding.general(), Text | Json | Binary | Float | Interval | Tagged)
}

pub fn properties(layout: &[ReadColumn], compression: Compression) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(compression)
        // Small pages stay in the processor's cache, and a reader holds less of them.
        .set_data_page_row_count_limit(8192)
        .set_data_page_size_limit(128 << 10)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_write_batch_size(8192)
        .set_dictionary_page_size_limit(32 << 10);
    for column in layout {
        if !has_range(column.encoding) {
            properties = properties
                .set_column_statistics_enabled(ColumnPath::new(vec![column.name.clone()]), EnabledStatistics::None);
        }
        // Floats that a dictionary does not shrink hardly compress either.
        if column.encoding == Encoding::Float {
            properties = properties
                .set_column_compression(ColumnPath::new(vec![column.name.clone()]), Compression::UNCOMPRESSED);
        }
        // These are stored as whole numbers of 32 or 64 bits, whose differences are small and quick to pack.
        if matches!(column.encoding, Encoding::Numeric { precision: 2..=18, .. })
            || matches!(
                column.encoding.general(),
                Encoding::Integer | Encoding::TimestampMicros | Encoding::TimestampNanos | Encoding::Date
            )
        {
            let path = ColumnPath::new(vec![column.name.clone()]);
            properties = properties
                .set_column_dictionary_enabled(path.clone(), false)
                .set_column_compression(path.clone(), Compression::UNCOMPRESSED)
                .set_column_encoding(path, basic::Encoding::DELTA_BINARY_PACKED);
        }
    }
    properties.build()
}

pub fn schema(layout: &[ReadColumn]) -> SchemaRef {
    Arc::new(Schema::new(layout.iter().map(|column| arrays::field(&column.name, column.encoding)).collect_vec()))
}

/// The means to encode row groups of one layout.
pub struct Encoders(Vec<(SchemaRef, ArrowRowGroupWriterFactory)>);

/// What encodes one column of one row group.
pub struct Encoder<'a>(&'a Field, Vec<ArrowColumnWriter>);

impl Encoders {
    pub fn new(layout: &[ReadColumn]) -> Result<Self, ParquetError> {
        let each = |columns: &[ReadColumn]| {
            let writer =
                ArrowWriter::try_new(std::io::sink(), schema(columns), Some(properties(columns, COMPRESSION)))?;
            Ok((schema(columns), writer.into_serialized_writer()?.1))
        };
        layout.chunks(COLUMNS_AT_ONCE).map(each).collect::<Result<_, _>>().map(Self)
    }

    /// One for each column, in order.
    pub fn for_a_row_group(&self) -> impl Iterator<Item = Result<Encoder<'_>, ParquetError>> {
        let all = self.0.iter().map(|(schema, factory)| {
            // The row group's index matters only to encryption.
            let mut writers = factory.create_column_writers(0)?.into_iter();
            Ok(schema.fields().iter().map(move |field| Encoder(field, writers.by_ref().take(leaves(field)).collect())))
        });
        all.flatten_ok()
    }
}

impl Encoder<'_> {
    pub fn encode<'a>(
        mut self,
        arrays: impl Iterator<Item = &'a ArrayRef>,
    ) -> Result<Vec<ArrowColumnChunk>, ParquetError> {
        for array in arrays {
            self.1.iter_mut().zip(compute_leaves(self.0, array)?).try_for_each(|(writer, leaf)| writer.write(&leaf))?;
        }
        self.1.into_iter().map(ArrowColumnWriter::close).collect()
    }
}

/// How many Parquet columns a field of ours takes.
pub fn leaves(field: &Field) -> usize {
    match field.data_type() {
        DataType::Struct(members) => members.iter().map(|member| leaves(member)).sum(),
        DataType::List(item) => leaves(item),
        _ => 1,
    }
}
