//! Joining parts whose layouts differ into one file. Only the columns that changed are encoded again, in
//! several row groups side by side; the bytes of the others are copied.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedFileWriter;
use puppi_core::columns::encoding::ReadColumn;
use puppi_core::state::materialization::DataFile;
use puppi_core::{ByName, Context, Digest, Result};

use super::FileWriter;
use super::content::ColumnHasher;
use super::encoders::{Encoder, Encoders};
use super::part::{GROUP_ROWS, ParquetFile, Part, cannot_write, groups_at_once};
use crate::Staging;
use crate::read::row_groups::first_leaves;
use crate::threads::blocking;
use crate::values::arrays;

const REREAD: &str = "cannot read back a part of this write";

/// The file, and each column's hash. `hashes` has those that are known already.
pub async fn unify(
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
    let targets: Arc<[_]> = layout.iter().cloned().zip(hashes.iter().map(Option::is_none)).collect();
    let mut hashers: Vec<_> = layout.iter().map(|_| ColumnHasher::default()).collect();
    let mut file = ParquetFile::create(staging, layout)?;
    for part in &parts {
        let recast = |group: RowGroup| {
            let (encoders, targets) = (file.encoders.clone(), targets.clone());
            blocking(move || group.recast(&targets, &encoders))
        };
        let mut groups = stream::iter(RowGroup::all_of(part, staging)?).map(recast).buffered(groups_at_once()).boxed();
        while let Some(columns) = groups.try_next().await? {
            for ((column, hasher), own) in columns.iter().zip(&mut hashers).zip(layout) {
                column.unhashed.iter().try_for_each(|array| hasher.add(array, own.encoding))?;
            }
            append(&mut file.writer, columns).map_err(cannot_write)?;
        }
    }
    let hashes = hashes.iter().zip(hashers).map(|(known, hasher)| known.unwrap_or_else(|| hasher.finish())).collect();
    Ok((file.close(parts.iter().map(|part| part.rows).sum())?, hashes))
}

/// One column of one row group, in the final layout.
struct Recast {
    chunks: Chunks,
    /// Its values, if its hash is not known.
    unhashed: Vec<ArrayRef>,
}

enum Chunks {
    Copied(Arc<File>, Vec<ColumnCloseResult>),
    Encoded(Vec<ArrowColumnChunk>),
}

fn append(writer: &mut SerializedFileWriter<FileWriter>, columns: Vec<Recast>) -> Result<(), ParquetError> {
    let mut group = writer.next_row_group()?;
    columns.into_iter().try_for_each(|column| match column.chunks {
        Chunks::Copied(file, chunks) => chunks.into_iter().try_for_each(|chunk| group.append_column(&*file, chunk)),
        Chunks::Encoded(chunks) => chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group)),
    })?;
    group.close().map(drop)
}

struct RowGroup {
    /// `None` for rows that came before any column.
    part: Option<Arc<StoredPart>>,
    index: usize,
    rows: usize,
}

struct StoredPart {
    path: PathBuf,
    metadata: ArrowReaderMetadata,
    layout: ByName<ReadColumn>,
    /// Where each column's Parquet columns start, and last where they all end.
    leaves: Vec<usize>,
}

impl RowGroup {
    fn all_of(part: &Part, staging: &Staging) -> Result<Vec<Self>> {
        let Some(file) = &part.file else {
            let blank = |first| Self { part: None, index: 0, rows: GROUP_ROWS.min(part.rows as usize - first) };
            return Ok((0..part.rows as usize).step_by(GROUP_ROWS).map(blank).collect());
        };
        let path = staging.on_disk(&file.path)?;
        let metadata =
            ArrowReaderMetadata::load(&File::open(&path).context(REREAD)?, Default::default()).context(REREAD)?;
        let leaves = first_leaves(metadata.parquet_schema());
        let part = Arc::new(StoredPart { path, metadata, layout: part.layout.clone().into(), leaves });
        let sizes = part.metadata.metadata().row_groups().iter().map(|group| group.num_rows() as usize);
        Ok(sizes.enumerate().map(|(index, rows)| Self { part: Some(part.clone()), index, rows }).collect())
    }

    /// Each target is a column, and whether it has yet to be hashed.
    fn recast(&self, targets: &[(ReadColumn, bool)], encoders: &Encoders) -> Result<Vec<Recast>> {
        // A handle of its own: clones of one would share a position with the row groups beside it.
        let open = |part: &StoredPart| File::open(&part.path).map(Arc::new).context(REREAD);
        let source = self.part.as_deref().map(|part| open(part).map(|file| (part, file))).transpose()?;
        let recast = |((target, to_hash), encoder): (&(ReadColumn, bool), Result<Encoder, ParquetError>)| {
            let found =
                source.as_ref().and_then(|(part, file)| Some((*part, file, part.layout.position(&target.name)?)));
            let unchanged = found.filter(|(part, _, column)| part.layout[*column] == *target);
            let arrays = match found {
                Some(_) if unchanged.is_some() && !to_hash => Vec::new(),
                Some((part, file, column)) => part.read(file, self.index, column, target)?,
                None => vec![new_null_array(&arrays::data_type(target.encoding), self.rows)],
            };
            let chunks = match unchanged {
                Some((part, file, column)) => Chunks::Copied(file.clone(), part.chunks(self.index, column)),
                None => Chunks::Encoded(encoder.and_then(|own| own.encode(arrays.iter())).map_err(cannot_write)?),
            };
            Ok(Recast { chunks, unhashed: if *to_hash { arrays } else { Vec::new() } })
        };
        targets.iter().zip(encoders.for_a_row_group()).map(recast).collect()
    }
}

impl StoredPart {
    fn read(&self, file: &File, group: usize, column: usize, target: &ReadColumn) -> Result<Vec<ArrayRef>> {
        ParquetRecordBatchReaderBuilder::new_with_metadata(file.try_clone().context(REREAD)?, self.metadata.clone())
            .with_row_groups(vec![group])
            .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), [column]))
            .with_batch_size(8192)
            .build()
            .context(REREAD)?
            .map(|batch| {
                arrays::convert(batch.context(REREAD)?.column(0), self.layout[column].encoding, target.encoding)
            })
            .collect()
    }

    /// A column's encoded chunks, described so that another file can take them as they are.
    fn chunks(&self, group: usize, column: usize) -> Vec<ColumnCloseResult> {
        let group = self.metadata.metadata().row_group(group);
        let chunks =
            group.columns()[self.leaves[column]..self.leaves[column + 1]].iter().map(|chunk| ColumnCloseResult {
                bytes_written: chunk.compressed_size() as u64,
                rows_written: group.num_rows() as u64,
                metadata: chunk.clone(),
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            });
        chunks.collect()
    }
}
