//! Block checksums. Parquet as we write it has none of its own, and a flipped bit in it often reads
//! as other rows, so every block is checked before it is decoded.

use base64::prelude::{BASE64_STANDARD, Engine};
use twox_hash::XxHash3_64;

pub const BLOCK: u64 = 64 << 10;

/// Sums a file as it is written.
#[derive(Default)]
pub struct Summer {
    sums: Vec<u8>,
    partial: Vec<u8>,
}

impl Summer {
    pub fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (taken, rest) = bytes.split_at(bytes.len().min(BLOCK as usize - self.partial.len()));
            self.partial.extend_from_slice(taken);
            if self.partial.len() == BLOCK as usize {
                self.close_block();
            }
            bytes = rest;
        }
    }

    fn close_block(&mut self) {
        self.sums.extend(XxHash3_64::oneshot(&self.partial).to_le_bytes());
        self.partial.clear();
    }

    pub fn finish(mut self) -> String {
        if !self.partial.is_empty() {
            self.close_block();
        }
        BASE64_STANDARD.encode(self.sums)
    }
}

#[derive(Debug)]
pub struct Checksums(Vec<u8>);

impl Checksums {
    /// Text that does not decode gives checksums that nothing matches.
    pub fn decode(text: &str) -> Self {
        Self(BASE64_STANDARD.decode(text).unwrap_or_default())
    }

    /// Where the first block that differs starts, among whole blocks read from `offset`.
    pub fn first_mismatch(&self, offset: u64, bytes: &[u8]) -> Option<u64> {
        let differs = |(index, block): &(u64, &[u8])| {
            let at = *index as usize * 8;
            self.0.get(at..at + 8) != Some(&XxHash3_64::oneshot(block).to_le_bytes())
        };
        (offset / BLOCK..).zip(bytes.chunks(BLOCK as usize)).find(differs).map(|(index, _)| index * BLOCK)
    }
}

/// Fingerprints a whole file.
pub fn of_file(path: &std::path::Path) -> std::io::Result<puppi_core::Digest> {
    use std::io::BufRead;
    let mut file = std::io::BufReader::with_capacity(1 << 18, std::fs::File::open(path)?);
    let mut hasher = twox_hash::XxHash3_128::new();
    while let bytes @ [_, ..] = file.fill_buf()? {
        hasher.write(bytes);
        let read = bytes.len();
        file.consume(read);
    }
    Ok(puppi_core::Digest(hasher.finish_128()))
}
