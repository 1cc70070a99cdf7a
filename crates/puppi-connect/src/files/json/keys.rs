//! Refusing a file with too many keys before its rows are laid out, which takes a cell for every key in every row.

use std::collections::HashSet;
use std::sync::OnceLock;

use jiter::Jiter;
use parking_lot::Mutex;
use puppi_core::{Result, limits};

use super::rows;
use crate::files::Request;
use crate::files::open::{self, Input, Opened};
use crate::files::text::Text;

/// A file with more is read once just to count them.
const FEW: usize = 256;
const BLOCK_ROWS: usize = 4096;
const BLOCK_CELLS: usize = 1 << 21;

pub struct Keys {
    input: Input,
    seen: Mutex<HashSet<String>>,
    counted: OnceLock<Result<()>>,
}

impl Keys {
    pub fn of(input: &Input) -> Self {
        Self { input: input.clone(), seen: Mutex::default(), counted: OnceLock::new() }
    }

    pub fn rows_at_once(&self) -> usize {
        BLOCK_ROWS.min(BLOCK_CELLS / self.seen.lock().len().max(1))
    }

    pub fn add<'a>(&self, names: impl Iterator<Item = &'a String>, request: &Request) -> Result<()> {
        self.seen.lock().extend(names.cloned());
        let are_few = self.seen.lock().len() <= FEW;
        if are_few { Ok(()) } else { self.counted.get_or_init(|| self.count(request)).clone() }
    }

    /// Broken JSON is left for the reader to tell of.
    fn count(&self, Request { source, block_bytes, .. }: &Request) -> Result<()> {
        let Opened::Text(bytes, _) = open::open(&self.input, source.format)? else { return Ok(()) };
        let (name, mut all) = (&self.input.name, HashSet::new());
        let _ = rows::cut(&mut Text::open(bytes, name, source.encoding.as_deref())?, name, *block_bytes, |rows| {
            for range in rows.ranges {
                let mut parser = Jiter::new(&rows.text.as_bytes()[range]).with_allow_inf_nan();
                let mut key = parser.next_object().ok().flatten();
                while let Some(own) = key {
                    if !all.contains(own) {
                        all.insert(own.to_owned());
                        limits::check_columns(all.len())?;
                    }
                    key = parser.next_skip().and_then(|()| parser.next_key()).ok().flatten();
                }
            }
            Ok(BLOCK_ROWS)
        });
        limits::check_columns(all.len()).map_err(|error| error.within(name))?;
        *self.seen.lock() = all;
        Ok(())
    }
}
