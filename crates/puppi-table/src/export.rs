//! Writing rows out for people and other tools.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use puppi_core::columns::encoding::{Encoding, ReadColumn};
use puppi_core::{Context, Result};

use crate::formula::is_formula;
use crate::values::arrays;
use crate::{Batch, Value};

const FAILED: &str = "cannot write the output";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExportFormat {
    /// With `guard_formulas`, text that a spreadsheet would run gets a leading apostrophe.
    Csv {
        guard_formulas: bool,
    },
    JsonLines,
    /// One array of objects.
    Json,
    Parquet,
}

pub struct Exporter<W: Write + Send> {
    columns: Vec<ReadColumn>,
    rows: u64,
    target: Encoder<W>,
}

enum Encoder<W: Write + Send> {
    Text(W, ExportFormat),
    Parquet(Box<ArrowWriter<W>>, ArrowForOthers),
}

impl<W: Write + Send> Exporter<W> {
    /// Nothing is written until the first batch, so a query that fails at once leaves no output.
    pub fn new(out: W, format: ExportFormat, columns: Vec<ReadColumn>) -> Result<Self> {
        let target = if format == ExportFormat::Parquet {
            let arrow = ArrowForOthers::new(&columns, for_others);
            // Every reader of Parquet knows Snappy.
            let properties = {
                let written = |own: &ReadColumn| ReadColumn { encoding: for_others(own.encoding), ..own.clone() };
                crate::write::properties(&columns.iter().map(written).collect::<Vec<_>>(), Compression::SNAPPY)
            };
            Encoder::Parquet(
                Box::new(ArrowWriter::try_new(out, arrow.schema.clone(), Some(properties)).context(FAILED)?),
                arrow,
            )
        } else {
            Encoder::Text(out, format)
        };
        Ok(Self { columns, rows: 0, target })
    }

    pub fn write(&mut self, batch: &Batch) -> Result<()> {
        match &mut self.target {
            Encoder::Parquet(writer, arrow) => writer.write(&arrow.batch(batch)?).context(FAILED)?,
            Encoder::Text(out, format) => {
                let mut text = String::new();
                let keys: Vec<_> = batch.names().map(|name| Value::Text(name.into()).to_json()).collect();
                for row in 0..batch.rows() {
                    let first = self.rows == 0 && row == 0;
                    if first {
                        opening(&mut text, *format, &self.columns);
                    }
                    match *format {
                        ExportFormat::Csv { guard_formulas } => csv_row(&mut text, batch.row(row), guard_formulas),
                        ExportFormat::Json => {
                            json_row(&mut text, if first { "\n" } else { ",\n" }, &keys, batch.row(row), "")
                        }
                        _ => json_row(&mut text, "", &keys, batch.row(row), "\n"),
                    }
                }
                out.write_all(text.as_bytes()).context(FAILED)?;
            }
        }
        self.rows += batch.rows() as u64;
        Ok(())
    }

    pub fn finish(self) -> Result<W> {
        let mut out = match self.target {
            Encoder::Parquet(writer, _) => writer.into_inner().context(FAILED)?,
            Encoder::Text(mut out, format) => {
                let mut text = String::new();
                if self.rows == 0 {
                    opening(&mut text, format, &self.columns);
                }
                if format == ExportFormat::Json {
                    text.push_str(if self.rows == 0 { "]\n" } else { "\n]\n" });
                }
                out.write_all(text.as_bytes()).context(FAILED)?;
                out
            }
        };
        out.flush().context(FAILED)?;
        Ok(out)
    }
}

/// Parquet's own intervals have no sign and only milliseconds, and Polars refuses them. Arrow's are bare numbers to DuckDB.
/// DuckDB also rounds a decimal of more than 38 digits to a float.
pub fn for_others(encoding: Encoding) -> Encoding {
    if matches!(encoding, Encoding::Duration | Encoding::Interval | Encoding::WideDecimal(_)) {
        Encoding::Text
    } else {
        encoding
    }
}

/// As DuckDB and PostgreSQL read one, such as `1 months 2 days 03:00:00`.
fn interval_in_sql(value: &Value) -> Option<String> {
    let Value::Interval { months, days, nanos } = value else { return None };
    let part = |amount: &i32, unit| if *amount == 0 { String::new() } else { format!("{amount} {unit} ") };
    let time = Value::Time(nanos.saturating_abs());
    Some(format!("{}{}{}{time}", part(months, "months"), part(days, "days"), if *nanos < 0 { "-" } else { "" }))
}

/// Rows in Arrow types that other tools know. A batch's encodings follow its values, and these are fixed before the first row.
pub struct ArrowForOthers {
    pub schema: SchemaRef,
    encodings: Vec<Encoding>,
}

impl ArrowForOthers {
    /// `written` gives the encoding for each column: its own, or text.
    pub fn new(columns: &[ReadColumn], written: impl Fn(Encoding) -> Encoding) -> Self {
        let encodings: Vec<_> = columns.iter().map(|column| written(column.encoding)).collect();
        let fields = columns.iter().zip(&encodings).map(|(column, encoding)| arrays::field(&column.name, *encoding));
        Self { schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())), encodings }
    }

    pub fn batch(&self, batch: &Batch) -> Result<RecordBatch> {
        let array = |(column, target): (&crate::values::BatchColumn, &Encoding)| match (column.encoding, *target) {
            (from, Encoding::Json) => arrays::convert(&column.array, from, Encoding::Json),
            (from, Encoding::Text) if from != Encoding::Text => {
                let text = |own: &Value| interval_in_sql(own).or_else(|| own.kind().map(|_| own.to_string()));
                Ok(Arc::new(arrays::values(&column.array, from).iter().map(text).collect::<StringArray>()) as _)
            }
            (_, fixed) => arrays::cast(&column.array, &arrays::data_type(fixed))
                .map_err(|error| error.within(format!("column \"{}\"", column.name))),
        };
        let arrays = batch.columns.iter().zip(&self.encodings).map(array).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.rows()));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options).context(FAILED)
    }
}

fn opening(out: &mut String, format: ExportFormat, columns: &[ReadColumn]) {
    match format {
        ExportFormat::Csv { guard_formulas } => {
            csv_row(out, columns.iter().map(|column| Value::Text(column.name.as_str().into())), guard_formulas)
        }
        ExportFormat::Json => out.push('['),
        _ => {}
    }
}

fn json_row<'a>(out: &mut String, before: &str, keys: &[String], values: impl Iterator<Item = Value<'a>>, after: &str) {
    out.extend([before, "{"]);
    for (index, (key, value)) in keys.iter().zip(values).enumerate() {
        out.extend([if index > 0 { "," } else { "" }, key, ":"]);
        value.write_json(out);
    }
    out.extend(["}", after]);
}

/// Null is an empty cell and an empty string is `""`, which is how file sources read them. The
/// `csv` crate quotes by one style for all cells, so it cannot keep those two apart.
fn csv_row<'a>(out: &mut String, values: impl Iterator<Item = Value<'a>>, guard_formulas: bool) {
    for (index, value) in values.enumerate() {
        if index > 0 {
            out.push(',');
        }
        if value == Value::Null {
            continue;
        }
        let mut text = value.to_string();
        if guard_formulas && matches!(value, Value::Text(_)) && is_formula(&text) {
            text.insert(0, '\'');
        }
        if text.is_empty() || text.contains([',', ';', '\t', '"', '\n', '\r']) || text.trim() != text {
            out.extend(["\"", &text.replace('"', "\"\""), "\""]);
        } else {
            out.push_str(&text);
        }
    }
    out.push('\n');
}
