//! The cores that a run's queries share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use puppi_table::threads::cores;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Large queries take turns, one for each core. More at once would finish no sooner, and take more memory.
pub(super) struct Cores {
    turns: Arc<Semaphore>,
    /// Of the inputs of the queries that run or wait.
    rows: Arc<AtomicU64>,
}

/// A query's turn, which ends when this is dropped.
pub(crate) struct Turn {
    _turn: Option<OwnedSemaphorePermit>,
    all_rows: Arc<AtomicU64>,
    rows: u64,
}

impl Cores {
    pub fn new() -> Self {
        Self { turns: Arc::new(Semaphore::new(cores())), rows: Arc::default() }
    }

    pub async fn turn(&self, rows: u64) -> Turn {
        self.rows.fetch_add(rows, Ordering::Relaxed);
        let mut turn = Turn { _turn: None, all_rows: self.rows.clone(), rows };
        turn._turn = self.turns.clone().acquire_owned().await.ok();
        turn
    }
}

impl Turn {
    /// Splitting a query costs some work, so it gets only its share of the cores, by the rows that it reads.
    pub fn cores(&self) -> usize {
        (cores() as u64 * self.rows).div_ceil(self.all_rows.load(Ordering::Relaxed).max(1)).max(1) as usize
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.all_rows.fetch_sub(self.rows, Ordering::Relaxed);
    }
}
