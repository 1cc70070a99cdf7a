//! Joining parts whose layouts differ into one file, a row group at a time. Only the columns that
//! changed are encoded again; the bytes of the others are copied.

use std::fs::File;

use arrow::array::{ArrayRef, new_null_array};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::column::writer::ColumnCloseResult;
use puppi_core::encoding::ReadColumn;
use puppi_core::materialization::DataFile;
use puppi_core::{Context, Digest, Result};

use super::content::ColumnHasher;
use super::part::{GROUP_ROWS, ParquetFile, Part, cannot_write, encode_column, leaves};
use crate::Staging;
use crate::values::arrays;

const REREAD: &str = "cannot read back a part of this write";

/// The file, and each column's hash. `hashes` has those that are known already.
pub fn unify(
    staging: &Staging,
    parts: Vec<Part>,
    layout: &[ReadColumn],
    hashes: Vec<Option<Digest>>,
) -> Result<(DataFile, Vec<Digest>)> {
    if let [Part { layout: own, file: Some(file), .. }] = &parts[..]
        && own == layout
        && let Some(hashes) = hashes.iter().copied().collect()
    {
        return Ok((file.clone(), hashes));
    }
    let hashers = hashes.iter().map(|known| known.is_none().then(ColumnHasher::default)).collect();
    let mut unified = Unified { file: ParquetFile::create(staging, layout)?, layout, hashers };
    for part in &parts {
        let Some(file) = &part.file else {
            for first in (0..part.rows as usize).step_by(GROUP_ROWS) {
                unified.append(None, GROUP_ROWS.min(part.rows as usize - first))?;
            }
            continue;
        };
        let file = File::open(staging.local(&file.path)).context(REREAD)?;
        let metadata = ArrowReaderMetadata::load(&file, Default::default()).context(REREAD)?;
        for (index, group) in metadata.metadata().row_groups().iter().enumerate() {
            unified.append(
                Some(&RowGroup { file: &file, metadata: &metadata, layout: &part.layout, index }),
                group.num_rows() as usize,
            )?;
        }
    }
    let hashes = hashes
        .iter()
        .zip(&unified.hashers)
        .filter_map(|(known, hasher)| known.or(hasher.as_ref().map(ColumnHasher::finish)));
    let hashes = hashes.collect();
    Ok((unified.file.close(parts.iter().map(|part| part.rows).sum())?, hashes))
}

struct Unified<'a> {
    file: ParquetFile,
    layout: &'a [ReadColumn],
    hashers: Vec<Option<ColumnHasher>>,
}

impl Unified<'_> {
    fn append(&mut self, source: Option<&RowGroup>, rows: usize) -> Result<()> {
        let mut encoders = self.file.encoders.create_column_writers(0).map_err(cannot_write)?.into_iter();
        let mut group = self.file.writer.next_row_group().map_err(cannot_write)?;
        for ((target, field), hasher) in self.layout.iter().zip(self.file.schema.fields()).zip(&mut self.hashers) {
            let encoders = encoders.by_ref().take(leaves(field)).collect();
            let found =
                source.and_then(|source| Some((source, source.layout.iter().position(|own| own.name == target.name)?)));
            let unchanged = found.filter(|(source, column)| source.layout[*column] == *target);
            let arrays = match found {
                Some(_) if unchanged.is_some() && hasher.is_none() => Vec::new(),
                Some((source, column)) => source.read(column, target)?,
                None => vec![new_null_array(field.data_type(), rows)],
            };
            if let Some(hasher) = hasher {
                arrays.iter().try_for_each(|array| hasher.update(array))?;
            }
            match unchanged {
                Some((source, column)) => {
                    source.chunks(column).try_for_each(|chunk| group.append_column(source.file, chunk))
                }
                None => encode_column(field, encoders, arrays.iter())
                    .and_then(|chunks| chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))),
            }
            .map_err(cannot_write)?;
        }
        group.close().map(drop).map_err(cannot_write)
    }
}

struct RowGroup<'a> {
    file: &'a File,
    metadata: &'a ArrowReaderMetadata,
    layout: &'a [ReadColumn],
    index: usize,
}

impl RowGroup<'_> {
    fn read(&self, column: usize, target: &ReadColumn) -> Result<Vec<ArrayRef>> {
        ParquetRecordBatchReaderBuilder::new_with_metadata(
            self.file.try_clone().context(REREAD)?,
            self.metadata.clone(),
        )
        .with_row_groups(vec![self.index])
        .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), [column]))
        .with_batch_size(8192)
        .build()
        .context(REREAD)?
        .map(|batch| arrays::convert(batch.context(REREAD)?.column(0), self.layout[column].encoding, target.encoding))
        .collect()
    }

    /// A column's encoded chunks, described so that another file can take them as they are.
    fn chunks(&self, column: usize) -> impl Iterator<Item = ColumnCloseResult> {
        let group = self.metadata.metadata().row_group(self.index);
        let own = move |(leaf, _): &(usize, _)| self.metadata.parquet_schema().get_column_root_idx(*leaf) == column;
        group.columns().iter().enumerate().filter(own).map(|(_, chunk)| ColumnCloseResult {
            bytes_written: chunk.compressed_size() as u64,
            rows_written: group.num_rows() as u64,
            metadata: chunk.clone(),
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        })
    }
}
