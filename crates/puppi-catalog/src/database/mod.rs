//! The two databases that can hold a catalog.

pub mod postgres;
pub mod sqlite;

use async_trait::async_trait;
use puppi_core::Result;

use crate::statement::{Row, Statement};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Sees one moment, and holds up no writer.
    Read,
    /// Like `Read`, but in a shared catalog it holds writers up, and can take pins.
    Pin,
    /// Takes the write lock before it reads anything.
    Write,
    /// For leases and the locks on assets, which the write lock must not hold up.
    Lease,
}

#[async_trait]
pub trait Database: Send + Sync {
    async fn begin(&self, purpose: Purpose) -> Result<Box<dyn Open>>;

    /// The same database, over connections of its own.
    fn apart(&self) -> Box<dyn Database>;

    /// Closes the connections that are idle.
    fn close(&self);
}

/// An open transaction. Dropping it undoes what it wrote.
#[async_trait]
pub trait Open: Send + Sync {
    /// Its rows, and how many it changed.
    async fn run(&mut self, statement: Statement) -> Result<(Vec<Row>, u64)>;

    async fn run_script(&mut self, script: &str) -> Result<()>;

    /// Some rows of a table, from where `place` says. It starts at 0, and the last page is empty.
    async fn page(&mut self, table: &str, columns: &str, place: &mut i64) -> Result<Vec<Row>>;

    async fn commit(self: Box<Self>) -> Result<()>;

    /// Runs a last statement and commits, with no wait between them. Gives how many rows it changed.
    async fn commit_with(mut self: Box<Self>, statement: Statement) -> Result<u64> {
        let (_, changed) = self.run(statement).await?;
        self.commit().await.map(|()| changed)
    }
}

const PAGE_ROWS: usize = 50;
