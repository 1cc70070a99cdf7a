//! Hive partitions: columns that are in a file's path, as in `sales/year=2025/part-0.parquet`, and not in the file.

use percent_encoding::percent_decode_str;
use puppi_core::plan::arrivals::partition_folders;

use super::{Block, Request, csv};

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Each column and its text, the innermost folder first.
pub fn of(path: &str) -> Vec<(String, String)> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8().map_or(text.to_owned(), String::from);
    let pairs = partition_folders(path);
    pairs.map(|(name, value)| (decode(name), if value == NULL { String::new() } else { decode(value) })).collect()
}

/// A file's own column wins over a folder of that name.
pub fn add(mut block: Block, partitions: &[(String, String)], request: &Request, file: usize) -> Block {
    let own = block.chunk.columns.len();
    for (name, text) in partitions.iter().filter(|_| own > 0) {
        if block.chunk.columns.iter().all(|column| column.observed.name != *name) {
            csv::add_column(&mut block, request, file, name, text);
        }
    }
    block.chunk.columns[own..].reverse();
    block
}
