//! The frames between engine and worker. `sdk/channel.ts` and `sdk/cells.ts` give their layout.
//!
//! User code shares a process with the worker and can write anything, so nothing here is trusted.

use super::cells::{CellColumn, Cells, Tag};
use itertools::Itertools;
use puppi_core::state::attempt::LogLevel;
use puppi_core::{Error, Result, limits};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};

/// A batch is a few megabytes and one more row, which base64 makes larger.
const FRAME_BYTES: usize = 4 * limits::ROW_BYTES;

#[derive(Debug)]
pub enum Message {
    Done(Value),
    Failed(String),
    Log(LogLevel, String),
    Emit(Cells),
    Progress(u64),
    /// Starts a stream, whose batches are asked for one at a time.
    Open {
        stream: u64,
        table: Option<String>,
        sql: Option<String>,
        parameters: Cells,
    },
    Next {
        stream: u64,
        id: u64,
    },
    Close {
        stream: u64,
    },
    /// The worker blocks until these two are answered.
    Page {
        table: String,
        from: u64,
    },
    Secret(String),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Header {
    Done { value: Value },
    Failed { error: String },
    Log { level: LogLevel, message: String },
    Emit { cells: Layout },
    Progress { rows: u64 },
    Open { stream: u64, table: Option<String>, sql: Option<String>, cells: Option<Layout> },
    Next { stream: u64, id: u64 },
    Close { stream: u64 },
    Page { table: String, from: u64 },
    Env { name: String },
}

#[derive(Serialize, Deserialize)]
struct Layout {
    rows: u32,
    columns: Vec<ColumnLayout>,
}

#[derive(Serialize, Deserialize)]
struct ColumnLayout {
    name: String,
    numbers: bool,
    text: Option<u32>,
}

fn malformed() -> Error {
    Error::failed("the Node worker sent a message that makes no sense")
        .hint("does the code write to file descriptors that it did not open?")
}

/// The next message, or `None` once the worker is gone.
pub async fn read(from: &mut (impl AsyncRead + Unpin), buffer: &mut Vec<u8>) -> Option<Result<Message>> {
    let lengths = from.read_u64_le().await.ok()?;
    let (header, body) = (lengths as u32 as usize, (lengths >> 32) as usize);
    if header + body > FRAME_BYTES {
        return Some(Err(malformed()));
    }
    buffer.clear();
    buffer.reserve(header + body);
    from.take((header + body) as u64).read_to_end(buffer).await.ok().filter(|read| *read == header + body)?;
    Some(decode(&buffer[..header], &buffer[header..header + body]).ok_or_else(malformed))
}

fn decode(header: &[u8], body: &[u8]) -> Option<Message> {
    Some(match serde_json::from_slice(header).ok()? {
        Header::Done { value } => Message::Done(value),
        Header::Failed { error } => Message::Failed(error),
        Header::Log { level, message } => Message::Log(level, message),
        Header::Emit { cells } => Message::Emit(decode_cells(cells, body)?),
        Header::Progress { rows } => Message::Progress(rows),
        Header::Open { stream, table, sql, cells } => Message::Open {
            stream,
            table,
            sql,
            parameters: cells.map_or(Some(Cells::default()), |cells| decode_cells(cells, body))?,
        },
        Header::Next { stream, id } => Message::Next { stream, id },
        Header::Close { stream } => Message::Close { stream },
        Header::Page { table, from } => Message::Page { table, from },
        Header::Env { name } => Message::Secret(name),
    })
}

fn decode_cells(layout: Layout, mut body: &[u8]) -> Option<Cells> {
    let rows = layout.rows as usize;
    if rows > 1 << 20 || !layout.columns.iter().map(|column| &column.name).all_unique() {
        return None;
    }
    let mut column = |ColumnLayout { name, numbers, text }| {
        let start = body.len();
        let floats = body.split_off(..if numbers { rows * 8 } else { 0 })?;
        let lengths = body.split_off(..if text.is_some() { rows * 4 } else { 0 })?;
        let tags = body.split_off(..rows)?.to_vec();
        let bytes = body.split_off(..text.unwrap_or(0) as usize)?;
        body.split_off(..(start - body.len()).wrapping_neg() % 8)?;
        let column = CellColumn {
            name,
            tags,
            numbers: floats.as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes)).collect(),
            offsets: if text.is_some() { offsets(lengths, bytes.len())? } else { Vec::new() },
            text: simdutf8::basic::from_utf8(bytes).ok()?.to_owned(),
        };
        let backed =
            column.tags_used().all(|tag| (numbers || !tag.is_numeric()) && (text.is_some() || !tag.is_textual()));
        let known = column.tags.iter().fold(0, |all, tag| all | tag) < Tag::ALL.len() as u8;
        let whole =
            column.text.is_ascii() || column.offsets.iter().all(|at| column.text.is_char_boundary(*at as usize));
        (backed && known && whole).then_some(column)
    };
    Some(Cells { rows, columns: layout.columns.into_iter().map(&mut column).collect::<Option<_>>()? })
}

fn offsets(lengths: &[u8], bytes: usize) -> Option<Vec<i32>> {
    let mut end = 0_u64;
    let ends = lengths.as_chunks().0.iter().map(|length| {
        end += u64::from(u32::from_le_bytes(*length));
        end as i32
    });
    let offsets = [0].into_iter().chain(ends).collect();
    (end == bytes as u64).then_some(offsets)
}

/// A frame for the worker, with rows if there are any to send.
pub fn encode(mut header: Value, cells: Option<&Cells>) -> Vec<u8> {
    let columns = cells.map_or(&[][..], |cells| &cells.columns);
    if let Some(cells) = cells {
        let layout = |column: &CellColumn| ColumnLayout {
            name: column.name.clone(),
            numbers: !column.numbers.is_empty(),
            text: (!column.offsets.is_empty()).then_some(column.text.len() as u32),
        };
        header["cells"] =
            serde_json::json!(Layout { rows: cells.rows as u32, columns: columns.iter().map(layout).collect() });
    }
    let header = header.to_string();
    let size = |column: &CellColumn| {
        (column.numbers.len() * 8 + column.offsets.len().saturating_sub(1) * 4 + column.tags.len() + column.text.len())
            .next_multiple_of(8)
    };
    let body: usize = columns.iter().map(size).sum();
    let mut frame = Vec::with_capacity(8 + header.len() + body);
    frame.extend([header.len(), body].into_iter().flat_map(|length| (length as u32).to_le_bytes()));
    frame.extend_from_slice(header.as_bytes());
    for column in columns {
        let end = frame.len() + size(column);
        frame.extend(column.numbers.iter().flat_map(|number| number.to_le_bytes()));
        frame.extend(column.offsets.windows(2).flat_map(|pair| (pair[1] - pair[0]).to_le_bytes()));
        frame.extend_from_slice(&column.tags);
        frame.extend_from_slice(column.text.as_bytes());
        frame.resize(end, 0);
    }
    frame
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn sample() -> Cells {
        let column = CellColumn {
            name: "a".into(),
            tags: vec![1, 2, 0],
            numbers: vec![1.5, 0.0, 0.0],
            offsets: vec![0, 0, 5, 5],
            text: "é日".into(),
        };
        Cells { rows: 3, columns: vec![column.clone(), CellColumn { name: "b".into(), ..column }] }
    }

    #[test]
    fn cells_come_back_as_they_were_sent() {
        let frame = encode(json!({ "type": "emit" }), Some(&sample()));
        let Some(Ok(Message::Emit(cells))) = block_on(read(&mut &frame[..], &mut Vec::new())) else {
            panic!("not an emit")
        };
        assert_eq!(cells, sample());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 10 * std::env::var("PUPPI_TEST_CASES").map_or(500, |cases| cases.parse().unwrap()), rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_damaged_frame_is_refused_or_gives_cells_that_can_be_read(
            edits in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![0..9_u8, b'0'..=b'9', any::<u8>()]), 1..4),
            cut in 0..3_usize,
        ) {
            let mut frame = encode(json!({ "type": "emit" }), Some(&sample()));
            edits.iter().for_each(|(at, byte)| *at.get_mut(&mut frame) = *byte);
            if let Some(Ok(Message::Emit(cells))) = block_on(read(&mut &frame[..frame.len() - cut / 2], &mut Vec::new())) {
                for (column, row) in cells.columns.iter().cartesian_product(0..cells.rows) {
                    prop_assert!(!column.tag(row).is_numeric() || column.numbers.len() == cells.rows);
                    prop_assert!(!column.tag(row).is_textual() || column.text(row).len() <= column.text.len());
                }
                let rows = cells.rows;
                let values = cells.into_chunk(None).map(|chunk| puppi_table::Batch::from(chunk).to_rows().filter(|row| serde_json::to_string(row).is_ok()).count());
                prop_assert_eq!(values.unwrap_or(rows), rows);
            }
        }
    }
}
