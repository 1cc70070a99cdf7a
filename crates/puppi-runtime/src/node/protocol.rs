//! Rows in the frames between engine and worker. `sdk/node/cells.ts` gives their layout.

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use puppi_core::Result;
use puppi_core::declare::schema::Schema;
use puppi_table::{Batches, Chunk};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cells::{CellColumn, Cells, Tag};
use crate::worker::{Language, Page, Pages, SentRows};

pub struct Values;

impl Language for Values {
    fn name(&self) -> &'static str {
        "Node"
    }

    fn exit_function(&self) -> &'static str {
        "process.exit"
    }

    fn receive(&self, cells: Value, frame: &mut Vec<u8>, start: usize) -> Option<Box<dyn SentRows>> {
        Some(Box::new(decode_cells(serde_json::from_value(cells).ok()?, &frame[start..])?))
    }

    fn pages(&self, rows: Batches, _: bool) -> Pages {
        rows.stream.map_ok(|batch| encode(&Cells::of(batch))).boxed()
    }
}

impl SentRows for Cells {
    fn into_chunks(self: Box<Self>, schema: Option<&Schema>) -> Result<Vec<Chunk>> {
        Ok(vec![self.into_chunk(schema)?])
    }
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

fn encode(Cells { rows, columns }: &Cells) -> Page {
    let layout = |column: &CellColumn| ColumnLayout {
        name: column.name.clone(),
        numbers: !column.numbers.is_empty(),
        text: (!column.offsets.is_empty()).then_some(column.text.len() as u32),
    };
    let cells = serde_json::json!(Layout { rows: *rows as u32, columns: columns.iter().map(layout).collect() });
    let size = |column: &CellColumn| {
        (column.numbers.len() * 8 + column.offsets.len().saturating_sub(1) * 4 + column.tags.len() + column.text.len())
            .next_multiple_of(8)
    };
    let mut frame = Vec::with_capacity(columns.iter().map(size).sum());
    for column in columns {
        let end = frame.len() + size(column);
        frame.extend(column.numbers.iter().flat_map(|number| number.to_le_bytes()));
        frame.extend(column.offsets.windows(2).flat_map(|pair| (pair[1] - pair[0]).to_le_bytes()));
        frame.extend_from_slice(&column.tags);
        frame.extend_from_slice(column.text.as_bytes());
        frame.resize(end, 0);
    }
    Page { rows: *rows, cells, body: frame }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;
    use crate::worker::{Frame, Message, read};

    fn frame() -> Vec<u8> {
        let Page { cells, body, .. } = encode(&sample());
        Frame::new(json!({ "type": "emit", "cells": cells }), body).0.concat()
    }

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
        let Page { cells, body, .. } = encode(&sample());
        assert_eq!(decode_cells(serde_json::from_value(cells).unwrap(), &body), Some(sample()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 10 * std::env::var("PUPPI_TEST_CASES").map_or(500, |cases| cases.parse().unwrap()), rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_damaged_frame_is_refused_or_gives_cells_that_can_be_read(
            edits in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![0..9_u8, b'0'..=b'9', any::<u8>()]), 1..4),
            cut in 0..3_usize,
        ) {
            let mut frame = frame();
            edits.iter().for_each(|(at, byte)| *at.get_mut(&mut frame) = *byte);
            if let Some(Ok(Message::Emit(cells))) = block_on(read(&Values, &mut &frame[..frame.len() - cut / 2], &mut Vec::new())) {
                for chunk in cells.into_chunks(None).unwrap_or_default() {
                    let rows = chunk.rows;
                    prop_assert_eq!(puppi_table::Batch::from(chunk).to_rows().filter(|row| serde_json::to_string(row).is_ok()).count(), rows);
                }
            }
        }
    }
}
