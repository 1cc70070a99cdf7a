//! The sets of threads. Work on rows can keep every thread that it has busy for a long time, so leases, schedules and
//! HTTP have threads of their own.

use std::sync::LazyLock;

use puppi_core::{Context, Result};
use tokio::runtime::{Builder, Handle, Runtime};

/// Planning SQL recurses as deep as the SQL nests. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 128 << 20;

/// One thread for each core, for operations.
pub fn for_rows() -> Result<Runtime> {
    start(&mut Builder::new_multi_thread())
}

/// The threads for the clients of the SQL port. There are more than cores, so that a heavy query leaves some for the others,
/// and on Linux they give way to all other work.
pub fn for_clients() -> Result<&'static Handle> {
    static CLIENTS: LazyLock<Result<Runtime>> = LazyLock::new(|| {
        let give_way = || _ = cfg!(target_os = "linux").then(|| rustix::process::nice(5));
        start(Builder::new_multi_thread().worker_threads(4 * puppi_table::threads::cores()).on_thread_start(give_way))
    });
    CLIENTS.as_ref().map(Runtime::handle).map_err(Clone::clone)
}

/// The threads for what must answer on time. They are started when they are first needed.
pub fn control() -> Result<&'static Handle> {
    static CONTROL: LazyLock<Result<Runtime>> = LazyLock::new(|| start(Builder::new_multi_thread().worker_threads(2)));
    CONTROL.as_ref().map(Runtime::handle).map_err(Clone::clone)
}

fn start(builder: &mut Builder) -> Result<Runtime> {
    builder.enable_all().thread_stack_size(STACK_BYTES).build().context("cannot start threads")
}
