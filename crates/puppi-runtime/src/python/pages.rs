//! Rows for Python: an Arrow stream for data frames, or else a JSON list for each column.

use arrow::ipc::writer::StreamWriter;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use puppi_core::columns::encoding::Encoding;
use puppi_core::{Context, Result};
use puppi_table::values::arrays;
use puppi_table::{ArrowForOthers, Batch, Batches, for_others};
use serde_json::json;

use crate::worker::{Frame, Page, Pages};

/// A page of Arrow takes batches until it has this size, since Python spends some time on each page.
const PAGE_BYTES: usize = 4 << 20;

pub fn pages(Batches { columns, stream }: Batches, as_arrow: bool) -> Pages {
    if !as_arrow {
        return stream.map_ok(|batch| as_lists(&batch)).boxed();
    }
    let arrow = ArrowForOthers::new(&columns, |own| if own == Encoding::Duration { own } else { for_others(own) });
    let next = async |rest: Option<(ArrowForOthers, BoxStream<'static, Result<Batch>>)>| {
        let Some((arrow, mut batches)) = rest else { return Ok(None) };
        let (mut taken, mut bytes) = (Vec::new(), 0);
        while bytes < PAGE_BYTES
            && let Some(batch) = batches.try_next().await?
        {
            let batch = arrow.batch(&batch)?;
            bytes += batch.get_array_memory_size();
            taken.push(batch);
        }
        let write = || {
            let mut writer = StreamWriter::try_new(Vec::with_capacity(bytes + 4096), &arrow.schema)?;
            taken.iter().try_for_each(|batch| writer.write(batch))?;
            writer.into_inner()
        };
        let rows = taken.iter().map(|batch| batch.num_rows()).sum();
        let names: Vec<_> = arrow.schema.fields().iter().map(|field| field.name()).collect();
        let page = Page {
            rows,
            cells: json!({ "rows": rows, "names": names }),
            body: write().context("cannot send the rows")?,
        };
        Ok(Some((page, (bytes >= PAGE_BYTES).then_some((arrow, batches)))))
    };
    stream::try_unfold(Some((arrow, stream)), next).boxed()
}

fn as_lists(batch: &Batch) -> Page {
    let mut text = String::from("[");
    for (index, column) in batch.columns.iter().enumerate() {
        text.push_str(if index == 0 { "[" } else { ",[" });
        for (row, value) in arrays::values(&column.array, column.encoding).iter().enumerate() {
            text.extend((row > 0).then_some(','));
            value.write_json(&mut text);
        }
        text.push(']');
    }
    text.push(']');
    let columns: Vec<_> =
        batch.columns.iter().map(|own| json!([own.name, own.encoding.kind().map(|own| own.to_string())])).collect();
    Page { rows: batch.rows, cells: json!({ "rows": batch.rows, "columns": columns }), body: text.into_bytes() }
}

/// The bytes that a worker would get, for a notebook to read from a command's output.
pub fn frames(rows: Batches, as_arrow: bool) -> BoxStream<'static, Result<[Vec<u8>; 2]>> {
    pages(rows, as_arrow).map_ok(|page| Frame::answer(0, Ok(Some(page))).0).boxed()
}
