//! `query`.

use std::io::{self, Seek, Write};

use futures::TryStreamExt;
use puppi_core::declare::dialect::Dialect;
use puppi_core::{Context, Error, Result};
use puppi_engine::{ExportFormat, Exporter, Project, Rows, Sample};

use crate::arguments::Format;
use crate::terminal::text::{escape_json, rows, safe};
use crate::terminal::{Stdout, Terminal, table};

/// A table is laid out in memory, and is for reading. The other formats stream every row.
const TABLE_ROWS: usize = 10_000;

pub async fn query(
    project: &Project,
    terminal: &Terminal,
    sql: String,
    dialect: Option<Dialect>,
    format: Option<Format>,
    escape_formulas: bool,
) -> Result<()> {
    let for_python =
        matches!(format, Some(Format::PythonRows | Format::PythonArrow)).then_some(format == Some(Format::PythonArrow));
    let format = match format {
        _ if escape_formulas && format != Some(Format::Csv) => {
            return Err(Error::usage("--escape-formulas goes with --format csv"));
        }
        Some(Format::Parquet) if Stdout::is_terminal() => {
            return Err(Error::usage("Parquet is not text").hint("send it to a file with `> out.parquet`"));
        }
        Some(Format::Parquet) => Some(ExportFormat::Parquet),
        Some(Format::Csv) => Some(ExportFormat::Csv { guard_formulas: escape_formulas }),
        Some(Format::Jsonl) => Some(ExportFormat::JsonLines),
        _ => terminal.json.then_some(ExportFormat::Json),
    };
    let sql = if sql == "-" { io::read_to_string(io::stdin()).context("cannot read the query")? } else { sql };
    let result = project.query(&sql, dialect).await?;
    if let Some(as_arrow) = for_python {
        let mut frames = puppi_engine::frames_for_python(result.with_columns(as_arrow)?, as_arrow);
        while let Some(parts) = frames.try_next().await? {
            parts.iter().try_for_each(|part| Stdout.write_all(part)).context("cannot write the output")?;
        }
        return Stdout.flush().context("cannot write the output");
    }
    match format {
        None => draw(result, terminal).await,
        // Standard output must be one JSON value even if the query fails late, so nothing is printed before it has ended.
        Some(format @ ExportFormat::Json) => {
            let mut spool = export(result, tempfile::spooled_tempfile(32 << 20), format).await?;
            spool
                .rewind()
                .and_then(|()| io::copy(&mut spool, &mut Output::new(format)))
                .and_then(|_| Stdout.flush())
                .context("cannot write the output")
        }
        Some(format) => export(result, Output::new(format), format).await.map(drop),
    }
}

async fn export<W: Write + Send>(result: Rows, out: W, format: ExportFormat) -> Result<W> {
    let mut exporter = Exporter::new(out, format, result.columns()?)?;
    let mut batches = result.batches();
    while let Some(batch) = batches.try_next().await? {
        exporter.write(&batch)?;
    }
    exporter.finish()
}

async fn draw(result: Rows, terminal: &Terminal) -> Result<()> {
    let mut sample =
        Sample { columns: result.columns()?.into_iter().map(|column| column.name).collect(), rows: Vec::new() };
    let (mut batches, mut total) = (result.batches(), 0);
    while let Some(batch) = batches.try_next().await? {
        total += batch.rows();
        sample.rows.extend(batch.to_rows().take(TABLE_ROWS - sample.rows.len()));
    }
    terminal.show(&sample, |sample, page| page.line(table::values(sample, |_, value| table::cell(value))))?;
    let cut = if total > TABLE_ROWS {
        format!(", of which the first {TABLE_ROWS} are shown; --format csv prints them all")
    } else {
        String::new()
    };
    terminal.note(console::style(format!("{}{cut}", rows(total as u64))).for_stderr().dim());
    Ok(())
}

/// Exact bytes for a file or a pipe. A terminal gets control characters as escapes.
struct Output {
    escape: Option<fn(&str) -> String>,
    unfinished_line: Vec<u8>,
}

impl Output {
    fn new(format: ExportFormat) -> Self {
        let escape = if matches!(format, ExportFormat::Csv { .. }) { safe } else { escape_json };
        Self { escape: Stdout::is_terminal().then_some(escape), unfinished_line: Vec::new() }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(escape) = self.escape else { return Stdout.write(bytes) };
        self.unfinished_line.extend_from_slice(bytes);
        let whole = self.unfinished_line.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        Stdout
            .write_all(escape(&String::from_utf8_lossy(self.unfinished_line.drain(..whole).as_slice())).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Stdout.flush()
    }
}
