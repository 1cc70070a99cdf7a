//! The scheduler and the executors of a cluster, which are Ballista's with puppi's work in them.
//!
//! Ballista keeps track of the executors, gives each task to one, and carries what a task gave to those that read it. It
//! plans no SQL: each of its jobs is one task of `puppi-sql`'s.

mod engine;
mod executor;
mod jobs;
mod outputs;
mod scheduler;
mod task_plan;

use std::net::SocketAddr;

pub use executor::serve as serve_executor;
use puppi_core::{Context, Result};
pub use scheduler::Scheduler;

/// The most bytes in a job, which lists its tables' files, or in one batch of rows.
const MESSAGE_BYTES: u32 = 1 << 30;
/// An executor reports this often, and is given up after five such times.
const HEARTBEAT_SECONDS: u64 = 2;

async fn listen(host: &str, port: u16) -> Result<(tokio::net::TcpListener, SocketAddr)> {
    let bound =
        async { tokio::net::TcpListener::bind((host, port)).await.and_then(|own| Ok((own.local_addr()?, own))) };
    bound
        .await
        .map(|(address, listener)| (listener, address))
        .with_context(|| format!("cannot listen on {host}:{port}"))
}
