//! Where work runs.

use puppi_core::{Context, Result};

/// Starts a short computation on the async threads. There is one for each core, where the blocking pool would add
/// threads that take turns on the cores and each keep memory of their own.
pub fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> tokio::task::JoinHandle<T> {
    tokio::spawn(async { work() })
}

/// Runs work that is long or waits on a disk, off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context("a background task stopped")?
}

pub fn cores() -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}
