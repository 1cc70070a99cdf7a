//! Space that is set aside on the catalog's disk, since `gc` must write there before it may remove anything.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

const FILE: &str = "reserve";
const BYTES: u64 = 1 << 20;

/// Takes what it can get. It is worth no error of its own: the write that follows tells of a disk that has no room.
pub fn keep(state: &Path) {
    let file = state.join(FILE);
    if file.metadata().map_or(0, |found| found.len()) < BYTES {
        // A disk that compresses would keep zeros in no space.
        let noise: Vec<_> =
            (0..BYTES / 16).flat_map(|count| puppi_core::Digest::of(count.to_le_bytes()).0.to_le_bytes()).collect();
        let _ = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(file)
            .and_then(|mut file| file.write_all(&noise));
    }
}

pub fn free_if_needed(state: &Path) {
    if free_bytes(state) < BYTES {
        let _ = fs::remove_file(state.join(FILE));
    }
}

fn free_bytes(folder: &Path) -> u64 {
    rustix::fs::statvfs(folder).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}
