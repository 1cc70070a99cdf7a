//! File sources. A bad value is evidence, not a parse error: it is stored as written.
//!
//! One thread reads each file in turn and cuts it into blocks; the blocks are parsed on all cores and
//! written in order. Each block is read on what it alone shows. If the whole input turns out to need
//! another reading (a late word in a column of numbers, a late date that settles day and month), it
//! is read once more with that known.

mod cell_rules;
mod copies;
mod csv;
mod dates;
mod draft;
mod feed;
mod header;
mod infer;
mod json;
mod numbers;
mod objects;
mod open;
mod options;
mod parquet;
mod partitions;
mod sink;
mod source;
mod text;
mod xlsx;

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

use crate::files::options::{FileFormat, FileSource};
use arrow::array::StringArray;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use puppi_core::columns::encoding::Encoding;
use puppi_core::columns::observed::Observed;
use puppi_core::columns::origin::{self, Lines, Origin};
use puppi_core::declare::schema::{ColumnType, Schema};
use puppi_core::wording::count;
use puppi_core::{Context, Error, Result};
use puppi_table::threads::{compute, cores};
use puppi_table::values::{Column, Extent};
use puppi_table::write::Seen;
use puppi_table::{Chunk, Progress, Staging, TableWriter, Value, Written};

use self::cell_rules::ColumnRules;
pub use self::copies::{copy, restore};
use self::csv::clues::{Clues, Findings, Reading, Readings};
pub(crate) use self::draft::sync_folders;
pub use self::draft::{save, save_stored};
pub use self::feed::{FileBatch, FileFeed, LocalFile};
pub use self::infer::{Inferred, infer};
pub(crate) use self::open::resolve;
use self::open::{Input, Opened};
pub use self::open::{escape_pattern, is_named_by};
pub(crate) use self::sink::sink;
pub(crate) use self::source::source;

struct Read {
    written: Written,
    /// Whatever was detected and is not the default.
    detected: Vec<String>,
    /// What was observed in each file by itself.
    each_file: Vec<Observed>,
    /// The undeclared columns whose types were told from their cells.
    inferred: Vec<String>,
}

/// An error, and the index of the file whose content caused it, if one did.
pub struct Fault {
    pub file: Option<usize>,
    pub error: Error,
}

impl Fault {
    fn of(file: usize) -> impl Fn(Error) -> Self {
        move |error| Self { file: Some(file), error }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { file: None, error }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.error
    }
}

/// What to read, and how.
#[derive(Clone)]
struct Request {
    source: FileSource,
    schema: Option<Schema>,
    rules: ColumnRules,
    /// What a first pass found.
    known: Readings,
    /// Columns that turned out mixed. Stored as decimals first, their values would lose their own scales.
    tagged: HashSet<String>,
    block_bytes: usize,
    /// Takes no shortcuts. Tests hold the result equal to the usual one.
    careful: bool,
    /// For `init`. It passes over title rows and empty rows with no schema to tell them by, and adds no partition columns.
    is_first_look: bool,
}

/// A stretch of one file's rows.
#[derive(Default)]
struct Block {
    chunk: Chunk,
    lines: Lines,
    /// How each column was read, and on what evidence.
    findings: Vec<(String, Reading, Clues)>,
    blank_rows: u64,
    short_rows: u64,
    notes: Vec<String>,
}

/// A block that has yet to be parsed.
struct Job {
    file: usize,
    has_lines: bool,
    parse: Box<dyn FnOnce() -> Result<Block> + Send>,
}

impl Job {
    async fn run(self) -> Result<(usize, bool, Block), Fault> {
        let block = compute(self.parse).await.context("a background task stopped")?;
        Ok((self.file, self.has_lines, block.map_err(Fault::of(self.file))?))
    }
}

/// Where a format's reader puts the blocks of one file.
struct Feed<'a> {
    request: &'a Arc<Request>,
    /// The file's position among those read, and its name in messages.
    index: usize,
    name: &'a str,
    has_lines: bool,
    partitions: Vec<(String, String)>,
    jobs: &'a tokio::sync::mpsc::Sender<Job>,
}

impl Feed<'_> {
    /// Fails once nobody is listening, which stops the reader.
    fn push(&self, job: impl FnOnce() -> Result<Block> + Send + 'static) -> Result<()> {
        let (request, file, partitions) = (self.request.clone(), self.index, self.partitions.clone());
        let parse = Box::new(move || job().map(|block| partitions::add(block, &partitions, &request, file)));
        self.jobs.blocking_send(Job { file, has_lines: self.has_lines, parse }).map_err(|_| Error::interrupted())
    }

    fn note(&self, note: impl Into<String>) -> Result<()> {
        let notes = vec![note.into()];
        self.push(|| Ok(Block { notes, ..Block::default() }))
    }
}

impl Request {
    fn new(source: &FileSource, schema: Option<&Schema>) -> Result<Self> {
        Ok(Self {
            source: source.clone(),
            schema: schema.cloned(),
            rules: ColumnRules::new(source, schema)?,
            known: Readings::default(),
            tagged: HashSet::new(),
            block_bytes: 384 << 10,
            careful: false,
            is_first_look: false,
        })
    }

    fn declared(&self, column: &str) -> Option<ColumnType> {
        self.schema.as_ref()?.kind_of(column)
    }

    /// Whether a row with no value can be one of the table's. Otherwise it is only spacing.
    fn may_be_all_null(&self, headings: &[header::Heading]) -> bool {
        let mut declared = headings.iter().filter_map(|heading| self.schema.as_ref()?.column_named(&heading.name));
        !self.is_first_look && declared.all(|column| column.nullable)
    }

    fn stored_name<'a>(&'a self, column: &'a str) -> &'a str {
        self.schema.as_ref().and_then(|schema| schema.column_named(column)).map_or(column, |declared| &declared.name)
    }

    fn column(&self, name: &str, values: &[Value]) -> Column {
        Column::within(
            if self.tagged.contains(name) { Extent::of(Encoding::Tagged) } else { Extent::default() },
            name,
            values,
        )
    }

    async fn read(mut self, inputs: Vec<Input>, staging: Arc<Staging>, progress: Progress) -> Result<Read, Fault> {
        let inputs = Arc::new(inputs);
        let mut pass =
            Pass::run(Arc::new(self.clone()), &inputs, TableWriter::new(staging.clone(), progress.clone())).await?;
        let names = inputs.iter().map(|input| input.name.as_str()).collect_vec();
        let settled = pass.findings.settle(&self, &names)?;
        let inferred = pass.findings.columns().filter(|name| self.declared(name).is_none()).cloned().collect();
        self.known = settled.readings;
        let mut misread = settled.needs_second_pass;
        loop {
            let mixed = pass
                .decimals
                .difference(&self.tagged)
                .filter(|name| pass.writer.encoding_of(self.stored_name(name)) == Some(Encoding::Tagged))
                .cloned()
                .collect_vec();
            // What is mixed under a wrong reading need not be under the right one.
            if !std::mem::take(&mut misread) {
                if mixed.is_empty() {
                    break;
                }
                self.tagged.extend(mixed);
            }
            drop(pass);
            progress.reset();
            pass =
                Pass::run(Arc::new(self.clone()), &inputs, TableWriter::new(staging.clone(), progress.clone())).await?;
        }
        let mut written = pass.writer.finish(self.schema.as_ref()).await?;
        written.locate(|row| origin::locate(&pass.origins, row));
        // A file with no rows and no columns, such as `[]`, says nothing of any column.
        for (origin, Seen { rows, columns }) in pass.origins.iter().zip(&pass.each_file) {
            if *rows > 0 || !columns.is_empty() {
                written.observed.note_part(Some(&origin.file), *rows, |name| columns.contains_key(name));
            }
        }
        written.origins = pass.origins;
        Ok(Read {
            written,
            detected: pass.detected.into_iter().chain(settled.notes).unique().collect(),
            each_file: pass.each_file.into_iter().map(Seen::into_observed).collect(),
            inferred,
        })
    }
}

/// One reading of all the files.
struct Pass {
    writer: TableWriter,
    origins: Vec<Origin>,
    each_file: Vec<Seen>,
    findings: Findings,
    /// The columns of which some block was stored as decimals.
    decimals: HashSet<String>,
    detected: Vec<String>,
}

impl Pass {
    async fn run(request: Arc<Request>, inputs: &Arc<Vec<Input>>, writer: TableWriter) -> Result<Self, Fault> {
        let (jobs, mut queue) = tokio::sync::mpsc::channel(1);
        let reader = tokio::task::spawn_blocking({
            let (request, inputs) = (request.clone(), inputs.clone());
            move || {
                inputs
                    .iter()
                    .enumerate()
                    .try_for_each(|(index, input)| feed(&request, index, input, &jobs).map_err(Fault::of(index)))
            }
        });
        let origins = inputs
            .iter()
            .map(|input| Origin { file: input.name.clone(), has_lines: true, lines: Lines::default() })
            .collect();
        let (findings, decimals, detected) = Default::default();
        let each_file = inputs.iter().map(|_| Seen::default()).collect();
        let mut pass = Self { writer, origins, each_file, findings, decimals, detected };
        let mut odd_rows = vec![(0, 0); inputs.len()];
        let mut blocks = futures::stream::poll_fn(|context| queue.poll_recv(context))
            .map(Job::run)
            .buffered(cores().min(16) + 1)
            .boxed();
        while let Some((index, has_lines, mut block)) = blocks.try_next().await? {
            let origin = &mut pass.origins[index];
            origin.has_lines = has_lines;
            origin.lines.append(&block.lines, 0);
            odd_rows[index] = (odd_rows[index].0 + block.blank_rows, odd_rows[index].1 + block.short_rows);
            pass.detected.extend(block.notes.iter().map(|note| format!("{}: {note}", origin.file)));
            pass.findings.add(index, block.findings);
            for column in block.chunk.columns.iter().map(|column| &column.observed) {
                pass.decimals
                    .extend((column.encoding.kind() == Some(ColumnType::Decimal)).then(|| column.name.clone()));
            }
            if let Some(column) = &request.source.file_column {
                add_file_column(&mut block.chunk, column, &origin.file).map_err(Fault::of(index))?;
            }
            request.schema.iter().for_each(|schema| rename(&mut block.chunk, schema));
            let columns = block.chunk.columns.iter().map(|column| (&column.observed, column.extent));
            pass.each_file[index].add(block.chunk.rows as u64, columns).map_err(Fault::of(index))?;
            pass.writer.write(block.chunk).await?;
        }
        reader.await.context("a file reader stopped on a fault of its own")??;
        for (Input { name, .. }, (blank, short)) in inputs.iter().zip(odd_rows) {
            pass.detected.extend((blank > 0).then(|| format!("{name}: passed over {}", count(blank, "blank row"))));
            pass.detected
                .extend((short > 0).then(|| format!("{name}: filled out {} with nulls", count(short, "short row"))));
        }
        Ok(pass)
    }
}

fn feed(request: &Arc<Request>, index: usize, input: &Input, jobs: &tokio::sync::mpsc::Sender<Job>) -> Result<()> {
    let opened = open::open(input, request.source.format)?;
    let partitions = if request.is_first_look { Vec::new() } else { partitions::of(&input.name) };
    let feed =
        Feed { request, index, name: &input.name, has_lines: matches!(opened, Opened::Text(..)), partitions, jobs };
    match opened {
        Opened::Parquet(file) => parquet::read(file, &feed),
        Opened::Workbook(file) => xlsx::read(file, &feed),
        Opened::Text(bytes, format) => {
            let mut text = text::Text::open(bytes, feed.name, request.source.encoding.as_deref())?;
            match format {
                Some(FileFormat::Json | FileFormat::Jsonl) => json::read(&mut text, input, &feed),
                None if text.pending.trim_start().starts_with(['{', '[']) => json::read(&mut text, input, &feed),
                _ => csv::read(&mut text, format == Some(FileFormat::Tsv), &feed),
            }?;
            let is_usual = text.encoding() == encoding_rs::UTF_8 || request.source.encoding.is_some();
            if is_usual {
                Ok(())
            } else {
                feed.note(format!("read as {}, by its byte-order mark", text.encoding().name()))
            }
        }
    }
}

/// Gives a column its declared name, unless the file has that one too.
fn rename(chunk: &mut Chunk, schema: &Schema) {
    for declared in schema.columns.iter().filter(|declared| !declared.renamed_from.is_empty()) {
        let first = declared.names().find_map(|name| chunk.columns.iter().position(|own| own.observed.name == *name));
        first.into_iter().for_each(|first| chunk.columns[first].observed.name.clone_from(&declared.name));
    }
}

fn add_file_column(chunk: &mut Chunk, column: &str, file: &str) -> Result<()> {
    if chunk.columns.iter().any(|own| own.observed.name == column) {
        return Err(
            Error::failed(format!("{file} already has a column \"{column}\"")).hint("give `fileColumn` another name")
        );
    }
    if chunk.rows > 0 || !chunk.columns.is_empty() {
        chunk.columns.push(Column::typed(
            column,
            Arc::new(StringArray::new_repeated(file, chunk.rows)),
            Encoding::Text,
        ));
    }
    Ok(())
}

fn too_large(file: &str, line: u64) -> Error {
    Error::failed(format!(
        "{file}:{line}: this row is larger than {} MiB, which is the limit",
        puppi_core::limits::ROW_BYTES >> 20
    ))
}
