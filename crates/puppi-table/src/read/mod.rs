//! Reading a stored table.

mod checked;
mod description;
mod joint_nulls;
pub(crate) mod row_groups;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use parquet::arrow::arrow_reader::RowSelection;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use puppi_core::columns::encoding::{Encoding, ReadColumn, general};
use puppi_core::columns::observed::{Observed, ObservedColumn};
use puppi_core::columns::reading::read_columns;
use puppi_core::declare::schema::Schema;
use puppi_core::state::materialization::DataFile;
use puppi_core::{Error, Result};

pub use self::checked::CheckedFile;
pub use self::description::Description;
pub use self::row_groups::{Footer, RowGroup};
use crate::storage::StoredFile;
use crate::values::{BatchColumn, arrays};
use crate::write::Seen;
use crate::{Batch, Batches, Storage};

const BATCH_ROWS: usize = 8192;
/// A batch of wide rows has fewer of them, so that it stays near this size.
const BATCH_BYTES: usize = 16 << 20;

/// A materialization's rows, read as the schema that they were opened under has them.
#[derive(Debug, Clone)]
pub struct Table(Arc<Stored>);

#[derive(Debug)]
struct Stored {
    observed: Observed,
    /// As SQL reads them, and as all else does.
    sql_columns: Vec<ReadColumn>,
    columns: Vec<ReadColumn>,
    files: Vec<CheckedFile>,
    /// Each file's columns. An incremental table's older files may have fewer, or narrower ones.
    layouts: Vec<Arc<[ReadColumn]>>,
    renames: Renames,
}

/// For each column that some file has under an earlier name, all its names. The first that has a value counts.
type Renames = Arc<HashMap<String, Vec<String>>>;

impl Table {
    pub fn new(storage: &Storage, observed: &Observed, files: Vec<DataFile>, schema: Option<&Schema>) -> Self {
        Self::of_files(observed.clone(), files.into_iter().map(|data| storage.holding(data)).collect(), schema)
    }

    /// Files that each know their own columns.
    pub fn described(storage: &Storage, files: Vec<DataFile>, schema: Option<&Schema>) -> Result<Self> {
        Self::joining(files.into_iter().map(|data| storage.holding(data)).collect(), schema)
    }

    pub fn of_files(observed: Observed, files: Vec<StoredFile>, schema: Option<&Schema>) -> Self {
        let declared = schema.into_iter().flat_map(|schema| &schema.columns);
        let renamed = declared.filter(|column| column.renamed_from.iter().any(|name| observed.column(name).is_some()));
        let renames =
            Arc::new(renamed.map(|column| (column.name.clone(), column.names().cloned().collect())).collect());
        let (columns, shared) = (read_columns(&observed, schema), observed.layout().into());
        Self::reading_as(columns, observed.renamed(schema).into_owned(), files, shared, renames)
    }

    /// `shared` is the layout of the files that do not know their own.
    fn reading_as(
        columns: Vec<ReadColumn>,
        observed: Observed,
        files: Vec<StoredFile>,
        shared: Arc<[ReadColumn]>,
        renames: Renames,
    ) -> Self {
        let layout = |file: &StoredFile| match &file.data.columns {
            Some(own) => own.iter().map(|(column, _)| column.stored_as()).collect(),
            None => shared.clone(),
        };
        let layouts = files.iter().map(layout).collect();
        Self(Arc::new(Stored {
            observed,
            columns: general(&columns),
            sql_columns: columns,
            layouts,
            renames,
            files: files.into_iter().map(CheckedFile::new).collect(),
        }))
    }

    /// Files that each know their own columns, as one table. Nothing is read.
    pub fn joining(files: Vec<StoredFile>, schema: Option<&Schema>) -> Result<Self> {
        let mut seen = Seen::default();
        for StoredFile { data, .. } in &files {
            seen.add(data.rows, data.columns.iter().flatten().map(|(column, extent)| (column, *extent)))?;
        }
        Ok(Self::of_files(seen.into_observed(), files, schema))
    }

    /// No rows, for planning a query against columns that are only expected.
    pub fn empty(columns: Vec<ReadColumn>) -> Self {
        Self::reading_as(columns, Observed::default(), Vec::new(), [].into(), Renames::default())
    }

    /// The batch of an incremental write, observed by itself. Where it has no values, it has the table's columns.
    pub fn batch(&self, rows: u64, schema: Option<&Schema>) -> Result<Self> {
        if rows == self.rows() {
            return Ok(self.clone());
        }
        let lengths = self.0.files.iter().map(CheckedFile::rows);
        let own =
            overlaps(lengths, self.rows() - rows..self.rows()).map(|(file, _)| self.0.files[file].stored().clone());
        let batch = Self::joining(own.collect(), schema)?;
        let mut columns = if rows == 0 { Vec::new() } else { batch.sql_columns().to_vec() };
        for whole in self.sql_columns() {
            match columns.iter_mut().find(|column| column.name == whole.name) {
                Some(column) if column.encoding == Encoding::Null => column.encoding = whole.encoding,
                Some(_) => {}
                None => columns.push(whole.clone()),
            }
        }
        let observed = Observed { absent: self.observed().absent.clone(), ..batch.observed().clone() };
        Ok(batch.viewed_as(columns, observed))
    }

    /// Other rows, which read as this table's do. Each file knows its own columns, and those are among the table's.
    pub fn with_files(&self, files: Vec<StoredFile>) -> Self {
        let observed = Observed { rows: files.iter().map(|file| file.data.rows).sum(), ..self.observed().clone() };
        Self::reading_as(self.sql_columns().to_vec(), observed, files, [].into(), self.0.renames.clone())
    }

    /// The places in a file's layout at which it has a column, under any of its names.
    pub fn places(&self, column: &str, layout: &HashMap<&str, usize>) -> Vec<usize> {
        match self.0.renames.get(column) {
            Some(names) => names.iter().filter_map(|name| layout.get(name.as_str()).copied()).collect(),
            None => layout.get(column).copied().into_iter().collect(),
        }
    }

    /// Each file, and its rows.
    pub fn file_rows(&self) -> impl Iterator<Item = (&StoredFile, Range<u64>)> {
        self.files().scan(0, |next, file| Some((file, std::mem::replace(next, *next + file.data.rows)..*next)))
    }

    /// Only those of these columns that are stored, for reading them alone.
    pub fn select(&self, names: &[&String]) -> Self {
        let columns = names.iter().unique().filter_map(|name| self.observed().column(name)).cloned().collect();
        let observed = Observed::new(self.rows(), columns);
        self.viewed_as(observed.layout(), observed)
    }

    /// The same table, which SQL too reads in the general encodings.
    pub fn in_general_form(&self) -> Self {
        self.viewed_as(self.columns().to_vec(), self.observed().clone())
    }

    fn viewed_as(&self, sql_columns: Vec<ReadColumn>, observed: Observed) -> Self {
        let (files, layouts, renames) = (self.0.files.clone(), self.0.layouts.clone(), self.0.renames.clone());
        Self(Arc::new(Stored { columns: general(&sql_columns), sql_columns, observed, files, layouts, renames }))
    }

    /// Like [`Table::select`], as readers get those columns.
    pub fn project(&self, names: &[String]) -> Self {
        let observed = self.select(&names.iter().collect_vec()).observed().clone();
        self.viewed_as(read_columns(&observed, None), observed)
    }

    /// Whether the two are one opened table, and not merely alike.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        self.0.files.iter().map(CheckedFile::stored)
    }

    /// Each layout, and the positions of the neighbouring files that have it.
    pub fn stretches(&self) -> impl Iterator<Item = (&[ReadColumn], Range<usize>)> {
        self.0.layouts.chunk_by(|one, next| one == next).scan(0, |first, alike| {
            *first += alike.len();
            Some((&*alike[0], *first - alike.len()..*first))
        })
    }

    /// For each file, whether another tool that joins the files by their columns' names gets its values as they are here.
    pub fn are_alike_to_others(&self) -> impl Iterator<Item = bool> {
        let is_alike = |own: &ReadColumn| {
            let whole = self.observed().column(&own.name).map(|whole| whole.encoding);
            whole
                .is_some_and(|whole| own.encoding == Encoding::Null || own.encoding == crate::export::for_others(whole))
        };
        self.0.layouts.iter().map(move |layout| layout.iter().all(is_alike))
    }

    pub fn checked_files(&self) -> &[CheckedFile] {
        &self.0.files
    }

    pub fn rows(&self) -> u64 {
        self.0.observed.rows
    }

    pub fn observed(&self) -> &Observed {
        &self.0.observed
    }

    pub fn columns(&self) -> &[ReadColumn] {
        &self.0.columns
    }

    pub fn sql_columns(&self) -> &[ReadColumn] {
        &self.0.sql_columns
    }

    /// The rows in this range, in order.
    pub fn read(&self, rows: Range<u64>) -> BoxStream<'static, Result<Batch>> {
        self.read_as(rows, self.columns()).stream
    }

    /// `columns` are [`Table::columns`] or [`Table::sql_columns`].
    pub fn read_as(&self, rows: Range<u64>, columns: &[ReadColumn]) -> Batches {
        let wanted = columns.to_vec();
        let stream = self.read_stored(rows).and_then(move |stored| std::future::ready(stored.read_as(&wanted))).boxed();
        Batches { columns: columns.to_vec(), stream }
    }

    /// Like [`Table::read`], in the encodings that were observed.
    pub fn read_stored(&self, rows: Range<u64>) -> BoxStream<'static, Result<Batch>> {
        let rows = rows.start..rows.end.min(self.rows());
        if self.0.observed.columns.is_empty() {
            let batch =
                move |first| Ok(Batch { rows: BATCH_ROWS.min((rows.end - first) as usize), columns: Vec::new() });
            return stream::iter(rows.clone().step_by(BATCH_ROWS).map(batch)).boxed();
        }
        self.read_stretches(&[rows])
    }

    /// Like [`Table::read_stored`], for stretches that are in order. The table must have a column.
    pub fn read_stretches(&self, rows: &[Range<u64>]) -> BoxStream<'static, Result<Batch>> {
        let of_files = rows.iter().flat_map(|rows| overlaps(self.0.files.iter().map(|file| file.rows()), rows.clone()));
        let table = self.clone();
        stream::iter(of_files.into_group_map().into_iter().sorted_by_key(|(file, _)| *file))
            .then(move |(file, rows)| table.clone().read_file(file, rows))
            .try_flatten()
            .boxed()
    }

    async fn read_file(
        self,
        index: usize,
        rows: Vec<Range<u64>>,
    ) -> Result<impl futures::Stream<Item = Result<Batch>>> {
        let builder = ParquetRecordBatchStreamBuilder::new(self.0.files[index].clone()).await.map_err(unreadable)?;
        let stretches = rows.into_iter().map(|rows| rows.start as usize..rows.end as usize);
        let selection = RowSelection::from_consecutive_ranges(stretches, self.0.files[index].rows() as usize);
        let batch_rows = batch_rows(builder.metadata());
        let layout = &self.0.layouts[index];
        let by_name = layout.iter().zip(0..).map(|(own, place)| (own.name.as_str(), place)).collect();
        let places = self.0.observed.columns.iter().map(|column| self.places(&column.name, &by_name)).collect_vec();
        let roots = places.iter().flatten().copied().sorted().collect_vec();
        let in_batch = |place: &usize| (roots.partition_point(|root| root < place), layout[*place].encoding);
        let read = places.iter().map(|places| places.iter().map(in_batch).collect_vec()).collect_vec();
        let projection = ProjectionMask::roots(builder.parquet_schema(), roots);
        let batches =
            builder.with_projection(projection).with_row_selection(selection).with_batch_size(batch_rows).build();
        Ok(batches.map_err(unreadable)?.map(move |batch| self.widen(&batch.map_err(unreadable)?, &read)))
    }

    /// A file's rows in the table's own encodings. `read` gives each column's places in `batch`, and its encodings there.
    fn widen(&self, batch: &RecordBatch, read: &[Vec<(usize, Encoding)>]) -> Result<Batch> {
        let column = |(ObservedColumn { name, encoding, .. }, places): (&ObservedColumn, &Vec<(usize, Encoding)>)| {
            let converted = places.iter().map(|(place, own)| arrays::convert(batch.column(*place), *own, *encoding));
            let array = arrays::first_given(converted)?
                .unwrap_or_else(|| new_null_array(&arrays::data_type(*encoding), batch.num_rows()));
            Ok(BatchColumn { name: name.clone(), encoding: *encoding, array })
        };
        let columns = self.0.observed.columns.iter().zip(read).map(column).collect::<Result<_>>()?;
        Ok(Batch { rows: batch.num_rows(), columns })
    }
}

impl Storage {
    pub fn holding(&self, data: DataFile) -> StoredFile {
        StoredFile { data, storage: self.clone(), staging: None }
    }

    /// Reads a whole file against its recorded size and checksums.
    pub async fn verify(&self, file: &DataFile) -> Result<()> {
        CheckedFile::new(self.holding(file.clone())).verify().await
    }
}

/// Which of these consecutive stretches `rows` touches, and where within each.
fn overlaps(lengths: impl Iterator<Item = u64>, rows: Range<u64>) -> impl Iterator<Item = (usize, Range<u64>)> {
    let starts = lengths.scan(0, |next, length| Some((std::mem::replace(next, *next + length), length)));
    let within = move |(start, length)| rows.start.saturating_sub(start)..rows.end.saturating_sub(start).min(length);
    starts.map(within).enumerate().filter(|(_, rows)| !rows.is_empty())
}

pub fn batch_rows(file: &parquet::file::metadata::ParquetMetaData) -> usize {
    let row_bytes = file.row_groups().iter().map(|group| group.total_byte_size() / group.num_rows().max(1)).max();
    (BATCH_BYTES / row_bytes.unwrap_or(0).max(1) as usize).clamp(1, BATCH_ROWS)
}

fn unreadable(error: parquet::errors::ParquetError) -> Error {
    own_cause(&error).unwrap_or_else(|| Error::failed(format!("cannot read a data file: {error}")))
}

/// The error of ours that a library's error wraps, if it wraps one.
pub fn own_cause(error: &(dyn std::error::Error + 'static)) -> Option<Error> {
    std::iter::successors(Some(error), |error| error.source()).find_map(|error| error.downcast_ref::<Error>().cloned())
}
