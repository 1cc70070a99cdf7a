//! Which step gets memory when there is not enough for all. A step that can spill does so when it is refused.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation, UnboundedMemoryPool,
};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionConfig;
use puppi_core::limits;

/// What cannot spill may pass the limit by this much, so that under any limit a query can make the largest row.
const ALLOWANCE: usize = 2 * limits::ROW_BYTES;
/// What can spill may always take this part of the limit, or it would make no headway.
const LEAST_SHARE: usize = 64;

/// One limit for all the queries of a process. A step that can spill gets at most half of what the others leave, so there is
/// always room for the next one.
#[derive(Debug)]
pub struct Pool {
    limit: usize,
    used: Arc<AtomicUsize>,
    /// Set where this is the way to the pool for one part of an aggregate or a sort. DataFusion's can spill only as they
    /// take a new batch, and fail if they are refused at any other time.
    has_new_batch: Option<AtomicBool>,
    /// Set for a sort. As it spills, it keeps its sorted batches until it is refused, and would leave the others nothing.
    has_spilt: Option<AtomicBool>,
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self { limit, used: Arc::default(), has_new_batch: None, has_spilt: None }
    }

    /// Says that the operator is given a batch, or else that its input has ended.
    pub(super) fn note_input(&self, is_batch: bool) {
        self.has_new_batch.iter().for_each(|own| own.store(is_batch, Relaxed));
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "the memory of SQL"
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.used.fetch_add(bytes, Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let own = reservation.size() + bytes;
        let can_spill = reservation.consumer().can_spill();
        let can_spill_now = can_spill && self.has_new_batch.as_ref().is_none_or(|own| own.swap(false, Relaxed));
        let is_spilling = can_spill && self.has_spilt.as_ref().is_some_and(|own| own.load(Relaxed));
        let most = match reservation.size() > 0 && own > self.limit / LEAST_SHARE {
            true if can_spill_now => self.limit.saturating_sub(own),
            true if is_spilling => (self.limit + ALLOWANCE).saturating_sub(own),
            _ => self.limit + ALLOWANCE,
        };
        let grown = self.used.try_update(Relaxed, Relaxed, |used| Some(used + bytes).filter(|used| *used <= most));
        self.has_spilt.iter().for_each(|own| _ = own.fetch_or(grown.is_err(), Relaxed));
        grown.map(drop).or_else(|used| resources_err!("{} has {own} of {used} bytes", reservation.consumer().name()))
    }

    fn reserved(&self) -> usize {
        self.used.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

pub(super) fn reservation(context: &TaskContext, name: &str, can_spill: bool) -> MemoryReservation {
    MemoryConsumer::new(name).with_can_spill(can_spill).register(context.memory_pool())
}

/// How much a step that can spill would get now.
pub(super) fn room(context: &TaskContext) -> usize {
    let MemoryLimit::Finite(limit) = context.memory_pool().memory_limit() else { return usize::MAX };
    (limit.saturating_sub(context.memory_pool().reserved()) / 2).max(limit / LEAST_SHARE + 1)
}

/// For an operator whose memory its caller has counted.
pub(super) fn uncounted(context: &TaskContext) -> Arc<TaskContext> {
    with_pool(context, Arc::new(UnboundedMemoryPool::default()))
}

/// For one part of an aggregate or a sort.
pub(super) fn for_a_part(context: &TaskContext, is_sort: bool) -> Arc<Pool> {
    let all = (&**context.memory_pool() as &dyn std::any::Any).downcast_ref::<Pool>();
    let (limit, used) = all.map_or((usize::MAX / 4, Arc::default()), |all| (all.limit, all.used.clone()));
    Arc::new(Pool { limit, used, has_new_batch: Some(false.into()), has_spilt: is_sort.then(AtomicBool::default) })
}

pub(super) fn with_pool(context: &TaskContext, memory_pool: Arc<dyn MemoryPool>) -> Arc<TaskContext> {
    let runtime = RuntimeEnv { memory_pool, ..RuntimeEnv::clone(&context.runtime_env()) };
    context_for(context.session_config().clone(), Arc::new(runtime))
}

/// Operators look up no function by its name, so this has none to copy.
pub fn context_for(config: SessionConfig, runtime: Arc<RuntimeEnv>) -> Arc<TaskContext> {
    let (scalar, higher_order, aggregate, window) = Default::default();
    Arc::new(TaskContext::new(None, String::new(), config, scalar, higher_order, aggregate, window, runtime))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sort_that_spills_leaves_room_for_the_one_beside_it() {
        const BATCH: usize = 1 << 20;
        let context = with_pool(&TaskContext::default(), Arc::new(Pool::new(100 * BATCH)));
        let [(first, spilling), (_, beside)] = [(); 2].map(|()| {
            let part = for_a_part(&context, true);
            (part.clone(), reservation(&with_pool(&context, part), "sort", true))
        });
        first.note_input(true);
        while spilling.try_grow(BATCH).is_ok() {
            first.note_input(true);
        }
        assert_eq!(spilling.free(), 50 * BATCH);
        while spilling.try_grow(BATCH).is_ok() {}
        beside.try_grow(10 * BATCH).unwrap();
    }
}
