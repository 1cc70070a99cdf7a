//! Runs a query's steps. DataFusion's operators join, group and sort, and the code here gives them their rows.
//!
//! A step is started from the top, with the columns that are wanted of it. A join reads its smaller input as it starts, so the
//! scans of the other input know the keys that can match, and the join knows whether it fits in memory.

mod buffer;
mod flow;
mod groups;
mod join;
mod keys;
pub mod memory;
pub mod pool;
mod recursion;
mod scan;
mod share;
mod slice;
mod spill;
mod values;
mod window;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::datatypes::SchemaRef;
use datafusion::common::{UnnestOptions, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::unnest::{ListUnnest, UnnestExec};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use tokio::sync::OnceCell;

use self::buffer::Buffer;
pub use self::flow::Batches;
use self::flow::Flow;
use self::keys::KeyFilter;
pub use self::share::Share;
pub use self::slice::Slice;
use crate::optimizer::{Columns, Id, JoinKind, Node, Optimized, Stacked, Step, Tree, and};

/// One run of a query.
#[derive(Clone)]
pub struct Execution {
    pub query: Arc<Optimized>,
    state: Arc<SessionState>,
    context: Arc<TaskContext>,
    splitting: Splitting,
    kept: Vec<Arc<OnceCell<Arc<Buffer>>>>,
    /// For each recursive query that this is a step of, the rows that it added last.
    earlier: HashMap<String, Arc<Buffer>>,
    /// On a cluster, the part of the query that runs here.
    pub share: Arc<Share>,
}

/// How a query's rows are split between cores.
#[derive(Clone, Copy)]
pub struct Splitting {
    pub cores: usize,
    /// The fewest rows that a core is given. Tests make it zero.
    pub rows_for_each: u64,
}

impl Splitting {
    pub fn partitions(&self, rows: u64) -> usize {
        rows.checked_div(self.rows_for_each).map_or(self.cores, |count| (count as usize).clamp(1, self.cores))
    }
}

impl Execution {
    pub fn new(
        query: Arc<Optimized>,
        state: Arc<SessionState>,
        context: Arc<TaskContext>,
        splitting: Splitting,
    ) -> Self {
        let kept = query.kept.iter().map(|_| Arc::default()).collect();
        Self { query, state, context, splitting, kept, earlier: HashMap::new(), share: Arc::default() }
    }

    fn columns(&self) -> &Columns {
        &self.query.columns
    }

    pub fn schema(&self) -> SchemaRef {
        self.columns().schema(&self.query.main.output)
    }

    /// The query's rows, in parts that can be read side by side or `in_one_piece`.
    pub async fn result(&self, in_one_piece: bool) -> Result<Vec<Batches>> {
        let rows = self.start_tree(&self.query.main).await?;
        Ok(if in_one_piece { self.in_order(rows)? } else { rows }.parts)
    }

    async fn start_tree(&self, tree: &Tree) -> Result<Flow> {
        Ok(self.start(&tree.node, &and(&tree.output, []), &[]).await?.select(&tree.output, self.columns()))
    }

    /// The `wanted` columns of a step's rows. A key filter is on one of them, and drops all the rows of a key or none.
    fn start<'a>(
        &'a self,
        node: &'a Arc<Node>,
        wanted: &'a [Id],
        filters: &'a [KeyFilter],
    ) -> BoxFuture<'a, Result<Flow>> {
        let start = async move {
            let filters = filters.iter().filter(|own| node.columns.contains(&own.column)).cloned().collect_vec();
            let mut flow = self.start_step(node, wanted, &filters).await?.select(wanted, self.columns());
            // These may have dropped only some of a key's rows, on which a later step could fail.
            if self.share.has_rows_of(node)
                || matches!(&node.step, Step::Union(_))
                || matches!(&node.step, Step::Join(own) if own.kind != JoinKind::Inner)
            {
                flow = filters.into_iter().fold(flow, |flow, filter| filter.applied(flow, self.columns()));
            }
            if self.splitting.rows_for_each == 0 && matches!(node.step, Step::Scan { .. }) {
                flow = self.scattered(flow, self.share.slice_of(node)).await?;
            }
            let node = node.clone();
            Ok(flow.each(move |part| {
                let node = node.clone();
                part.inspect_ok(move |batch| _ = node.given.fetch_add(batch.num_rows() as u64, Ordering::Relaxed))
                    .boxed()
            }))
        };
        start.boxed()
    }

    async fn start_step(&self, node: &Arc<Node>, wanted: &[Id], filters: &[KeyFilter]) -> Result<Flow> {
        let input = || &node.inputs[0];
        match &node.step {
            _ if self.share.has_rows_of(node) => self.earlier_stage(node, wanted, self.columns().schema(wanted)),
            Step::Scan { table, first, conditions, .. } => {
                self.scan(node, (table, *first), conditions, wanted, filters).boxed().await
            }
            Step::Provided(provider, ids) => self.run(provider.scan(&*self.state, None, &[], None).await?, ids),
            Step::Kept(place, ids) => Ok(self.read(self.kept(*place).await?, ids)),
            Step::Earlier(name, ids) => {
                let rows = self
                    .earlier
                    .get(name)
                    .ok_or_else(|| internal_datafusion_err!("{name} is read outside its query"))?;
                Ok(self.read(rows.clone(), ids))
            }
            Step::Filter(conditions) => self.filter(node, conditions, wanted, filters).boxed().await,
            Step::Compute(values) => self.compute(node, values, wanted, filters).boxed().await,
            Step::Join(join) => self.join(node, join, wanted, filters).boxed().await,
            Step::Aggregate { keys, calls } => self.aggregate(node, keys, calls, wanted, filters).boxed().await,
            Step::Window { partition, calls } => self.window(node, partition, calls, wanted, filters).boxed().await,
            Step::Sort { order, fetch } => self.sort(node, order, *fetch, wanted, filters).boxed().await,
            Step::Limit { skip, fetch } => {
                let rows = self.start(input(), wanted, &[]).await?;
                self.run(Arc::new(GlobalLimitExec::new(self.in_order(rows)?.into_plan(None)?, *skip, *fetch)), wanted)
            }
            Step::Union(stacked) => self.union(node, stacked, wanted, filters).boxed().await,
            Step::Recursive { name, is_distinct, stacked } => {
                self.recursion(node, name, *is_distinct, stacked).boxed().await
            }
            Step::Unnest(lists) => {
                let kept = wanted.iter().copied().filter(|id| input().columns.contains(id)).collect_vec();
                let [given, made] =
                    [0, 1].map(|side| lists.iter().map(|own| own[side]).chain(kept.iter().copied()).collect_vec());
                let rows = self
                    .start(input(), &node.needs(0, wanted), filters)
                    .await?
                    .select(&given, self.columns())
                    .into_plan(None)?;
                let lists = (0..lists.len())
                    .map(|index_in_input_schema| ListUnnest { index_in_input_schema, depth: 1 })
                    .collect();
                let options = UnnestOptions::new().with_preserve_nulls(false);
                self.run(
                    Arc::new(UnnestExec::new(rows, lists, Vec::new(), self.columns().schema(&made), options)?),
                    &made,
                )
            }
        }
    }

    async fn kept(&self, place: usize) -> Result<Arc<Buffer>> {
        let keep = async || self.buffered(self.start_tree(&self.query.kept[place]).await?, 0).await.map(Arc::new);
        self.kept[place].get_or_try_init(keep).await.cloned()
    }

    /// One input of a union, in the union's columns.
    async fn stacked(
        &self,
        node: &Node,
        stacked: &Stacked,
        input: usize,
        wanted: &[Id],
        filters: &[KeyFilter],
    ) -> Result<Flow> {
        let from: HashMap<_, _> = stacked.columns.iter().zip(&stacked.from[input]).collect();
        let given = wanted.iter().map(|id| *from[id]).collect_vec();
        let filters = filters.iter().filter_map(|own| own.on(*from[&own.column], self.columns())).collect_vec();
        let rows = self.start(&node.inputs[input], &node.needs(input, wanted), &filters).await?;
        Ok(rows.select(&given, self.columns()).renamed(wanted, self.columns()))
    }

    async fn union(&self, node: &Node, stacked: &Stacked, wanted: &[Id], filters: &[KeyFilter]) -> Result<Flow> {
        let mut flows = Vec::new();
        for input in 0..node.inputs.len() {
            flows.push(self.stacked(node, stacked, input, wanted, filters).await?);
        }
        let (is_small, are_stretches) =
            (flows.iter().all(|flow| flow.parts.len() == 1), flows.iter().all(|flow| flow.are_stretches));
        let mut parts = flows.into_iter().flat_map(|flow| flow.parts).collect_vec();
        if is_small {
            parts = vec![stream::iter(parts).flatten().boxed()];
        }
        Ok(Flow { are_stretches: are_stretches || is_small, ..self.flow(wanted, parts) })
    }
}
