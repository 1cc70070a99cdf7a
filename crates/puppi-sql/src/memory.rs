//! How much memory queries may take between them. Past it they spill to the system's temporary folder.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{
    FairSpillPool, GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation,
};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::SessionContext;
use puppi_core::{Error, Result};

use crate::explain;
use crate::spill::Spills;

const VARIABLE: &str = "PUPPI_SQL_MEMORY";
const EXHAUSTED: &str = "the query needs more memory than SQL may take";

pub fn runtime() -> Result<Arc<RuntimeEnv>> {
    let limit = match std::env::var(VARIABLE) {
        Ok(text) => SessionContext::parse_capacity_limit(VARIABLE, text.to_uppercase().trim_end_matches(['I', 'B']))
            .map_err(|_| Error::usage(format!("{VARIABLE} must be a size such as 500M or 4G")))?,
        Err(_) => machine_bytes().map_or(usize::MAX / 2, |bytes| bytes / 2),
    };
    // Left alone, one merge opens as many spilt files as the memory allows, and starves the merge beside it.
    let disk = DiskManagerBuilder::default().with_max_spill_merge_fan_in((limit >> 24).clamp(3, 128));
    let disk = disk.with_mode(DiskManagerMode::Custom(Arc::new(Spills)));
    let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(Pool {
        fair: FairSpillPool::new(limit / 3),
        fixed: GreedyMemoryPool::new(limit - limit / 3),
    }));
    runtime.with_disk_manager_builder(disk).build_arc().map_err(explain)
}

/// Rows that wait between partitions spill one batch to a file. With two such files open for writing, DataFusion 55
/// can wait on one for a batch that is in the other, for ever (apache/datafusion#24883).
pub fn configure_spills(options: &mut ConfigOptions) -> Result<()> {
    options.set("datafusion.execution.max_spill_file_size_bytes", "1").map_err(explain)
}

/// A third of the limit is for what can spill, and the rest for what cannot. In one pool, sorts would leave nothing for merging what they spilt.
#[derive(Debug)]
struct Pool {
    fair: FairSpillPool,
    fixed: GreedyMemoryPool,
}

impl Pool {
    fn of(&self, reservation: &MemoryReservation) -> &dyn MemoryPool {
        if reservation.consumer().can_spill() { &self.fair } else { &self.fixed }
    }
}

impl std::fmt::Display for Pool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} and {}", self.fair, self.fixed)
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        VARIABLE
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.fair.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.fair.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.of(reservation).grow(reservation, bytes);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.of(reservation).shrink(reservation, bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> datafusion::error::Result<()> {
        self.of(reservation).try_grow(reservation, bytes)
    }

    fn reserved(&self) -> usize {
        self.fair.reserved() + self.fixed.reserved()
    }
}

/// Of the container, if there is one. Known on Linux only.
fn machine_bytes() -> Option<usize> {
    let number = |file, word| std::fs::read_to_string(file).ok()?.split_whitespace().nth(word)?.parse::<usize>().ok();
    let total = number("/proc/meminfo", 1)? << 10;
    Some(number("/sys/fs/cgroup/memory.max", 0).map_or(total, |allowed| allowed.min(total)))
}

pub fn exhausted() -> Error {
    Error::failed(EXHAUSTED).hint(format!("raise {VARIABLE}, which by default is half of the machine's memory"))
}

pub fn is_exhausted(error: &Error) -> bool {
    let cause = error.cause.as_deref().and_then(|cause| cause.downcast_ref::<datafusion::common::DataFusionError>());
    cause.is_some_and(|cause| matches!(cause.find_root(), datafusion::common::DataFusionError::ResourcesExhausted(_)))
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
