//! How much memory queries may take between them. Past it they spill to the system's temporary folder.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::SessionContext;
use puppi_core::{Error, Result};

use super::pool::Pool;
use super::spill::{self, Spills};
use crate::explain;

const VARIABLE: &str = "PUPPI_SQL_MEMORY";

/// The size that a variable of the environment gives.
fn size_in(variable: &str) -> Result<Option<usize>> {
    let parse =
        |text: String| SessionContext::parse_capacity_limit(variable, text.to_uppercase().trim_end_matches(['I', 'B']));
    let size = std::env::var(variable).ok().map(parse).transpose();
    size.map_err(|_| Error::usage(format!("{variable} must be a size such as 500M or 4G")))
}

pub fn runtime(options: &mut ConfigOptions, parts: usize) -> Result<Arc<RuntimeEnv>> {
    let limit = size_in(VARIABLE)?.or_else(|| machine_bytes().map(|bytes| bytes / 2)).unwrap_or(usize::MAX / 4) / parts;
    configure_spills(options)?;
    options.execution.sort_spill_reservation_bytes = (limit / 64).min(10 << 20);
    // Left alone, one merge opens as many spilt files as the memory allows, and starves the merge beside it.
    let disk = DiskManagerBuilder::default().with_max_spill_merge_fan_in((limit >> 24).clamp(3, 128));
    let spills = Spills::new(size_in(spill::VARIABLE)?.unwrap_or(spill::MOST_BYTES));
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(Pool::new(limit)));
    runtime
        .with_disk_manager_builder(disk.with_mode(DiskManagerMode::Custom(Arc::new(spills))))
        .build_arc()
        .map_err(explain)
}

/// Rows that wait between partitions spill one batch to a file. With two such files open for writing, DataFusion 55
/// can wait on one for a batch that is in the other, for ever (apache/datafusion#24883).
fn configure_spills(options: &mut ConfigOptions) -> Result<()> {
    options.set("datafusion.execution.max_spill_file_size_bytes", "1").map_err(explain)
}

/// Of the container, if there is one. Known on Linux only.
fn machine_bytes() -> Option<usize> {
    let number = |file, word| std::fs::read_to_string(file).ok()?.split_whitespace().nth(word)?.parse::<usize>().ok();
    let total = number("/proc/meminfo", 1)? << 10;
    Some(number("/sys/fs/cgroup/memory.max", 0).map_or(total, |allowed| allowed.min(total)))
}

pub fn exhausted() -> Error {
    Error::failed("the query needs more memory than SQL may take")
        .hint(format!("raise {VARIABLE}, which by default is half of the machine's memory"))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use datafusion::physical_plan::execution_plan::reset_plan_states;
    use datafusion::physical_plan::expressions::Column;
    use datafusion::physical_plan::repartition::RepartitionExec;
    use datafusion::physical_plan::{Partitioning, collect};
    use datafusion::prelude::SessionConfig;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 4)]
    async fn partitions_that_spill_at_once_do_not_wait_for_each_other() {
        let mut config = SessionConfig::new().with_target_partitions(2).with_batch_size(256);
        configure_spills(config.options_mut()).unwrap();
        let no_memory = RuntimeEnvBuilder::new().with_memory_limit(0, 1.0).build_arc().unwrap();
        let context = SessionContext::new_with_config_rt(config, no_memory);
        let rows = context.sql("select * from range(20000) union all select * from range(20000)").await.unwrap();
        let (input, by) = (rows.create_physical_plan().await.unwrap(), Arc::new(Column::new("value", 0)));
        let exchange = Arc::new(RepartitionExec::try_new(input, Partitioning::Hash(vec![by], 2)).unwrap());
        for _ in 0..20 {
            let batches = tokio::time::timeout(
                Duration::from_secs(120),
                collect(reset_plan_states(exchange.clone()).unwrap(), context.task_ctx()),
            )
            .await;
            assert_eq!(batches.unwrap().unwrap().iter().map(|batch| batch.num_rows()).sum::<usize>(), 40_000);
        }
    }
}
