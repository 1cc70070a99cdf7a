//! Working through more hashed rows than fit in memory: they are dealt into files, and taken a share at a time.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{BuildHasherDefault, Hasher};
use std::io::{self, BufRead, BufReader, BufWriter, Seek};

const ROWS_AT_ONCE: u64 = if cfg!(test) { 7 } else { 1_500_000 };
/// Each is an open file.
const MOST_SHARES: u64 = 200;
pub const FAILED: &str = "cannot keep keys on disk";

pub struct Shares(Vec<BufWriter<File>>);

impl Shares {
    /// There are none if that many rows fit in memory.
    pub fn for_rows(rows: u64, new_file: impl Fn() -> io::Result<File>) -> io::Result<Self> {
        let count = rows.div_ceil(ROWS_AT_ONCE).min(MOST_SHARES);
        (0..count).filter(|_| count > 1).map(|_| new_file().map(BufWriter::new)).collect::<Result<_, _>>().map(Self)
    }

    pub fn of(&mut self, hash: u128) -> Option<&mut BufWriter<File>> {
        let place = (hash as usize).checked_rem(self.0.len())?;
        self.0.get_mut(place)
    }

    pub fn read(self) -> impl Iterator<Item = io::Result<BufReader<File>>> {
        self.0.into_iter().map(|share| {
            let mut file = share.into_inner()?;
            file.rewind().map(|()| BufReader::new(file))
        })
    }
}

pub fn next<const N: usize>(from: &mut impl BufRead) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

pub type ByHash<T> = HashMap<u128, T, BuildHasherDefault<Hashed>>;

/// For a map whose keys are hashes already.
#[derive(Default)]
pub struct Hashed(u64);

impl Hasher for Hashed {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.last_chunk().map_or(0, |half| u64::from_le_bytes(*half));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
