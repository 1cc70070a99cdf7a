//! The part of a query that one executor runs: a slice of a stage, on the rows of earlier stages.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use futures::{StreamExt, stream};

use super::buffer::compacted;
use super::flow::{batch, started};
use super::{Batches, Execution, Flow, Slice};
use crate::optimizer::{Id, Node, Stage, Step};

/// Gives a stage's rows, with a part for each of its slices.
type Read = dyn Fn() -> Vec<Batches> + Send + Sync;

/// By default, it is the whole query.
#[derive(Default)]
pub struct Share {
    pub own: Option<(Stage, Slice)>,
    pub earlier: Vec<(Stage, Box<Read>)>,
}

impl Share {
    fn earlier(&self, node: &Node) -> Option<&(Stage, Box<Read>)> {
        self.earlier.iter().rfind(|(stage, _)| std::ptr::eq(&*stage.node, node))
    }

    pub(super) fn has_rows_of(&self, node: &Node) -> bool {
        self.earlier(node).is_some_and(|(stage, _)| !stage.is_partial)
    }

    pub(super) fn has_partials_of(&self, node: &Node) -> bool {
        self.earlier(node).is_some_and(|(stage, _)| stage.is_partial)
    }

    pub(super) fn gives_partials_of(&self, node: &Node) -> bool {
        self.own.as_ref().is_some_and(|(stage, _)| stage.is_partial && std::ptr::eq(&*stage.node, node))
    }

    pub(super) fn slice_of(&self, scan: &Arc<Node>) -> Slice {
        let is_sliced = |(stage, _): &&(Stage, _)| stage.sliced.as_ref().is_some_and(|own| Arc::ptr_eq(own, scan));
        self.own.as_ref().filter(is_sliced).map_or(Slice::WHOLE, |(_, slice)| *slice)
    }
}

impl Execution {
    /// The rows of a stage that is not the last, in one part.
    pub async fn stage_rows(&self, Stage { node, wanted, is_partial, .. }: &Stage) -> Result<Batches> {
        let rows = match &node.step {
            Step::Aggregate { keys, calls } if *is_partial => self.aggregate(node, keys, calls, wanted, &[]).await?,
            _ => self.start(node, wanted, &[]).await?,
        };
        let parts = match is_partial {
            true => {
                started(&(Arc::new(CoalescePartitionsExec::new(rows.into_plan(None)?)) as _), |_| self.context.clone())
            }
            false => self.in_order(rows)?,
        };
        Ok(stream::iter(parts.parts).flatten().map(|own| compacted(&own?)).boxed())
    }

    pub(super) fn earlier_stage(&self, node: &Node, wanted: &[Id], schema: SchemaRef) -> Result<Flow> {
        let found = self.share.earlier(node).filter(|(stage, _)| stage.wanted == wanted);
        let (_, read) = found.ok_or_else(|| internal_datafusion_err!("an earlier stage gave other columns"))?;
        let typed = |part: Batches| {
            let schema = schema.clone();
            part.map(move |own| own.and_then(|own| batch(&schema, own.columns().to_vec(), own.num_rows()))).boxed()
        };
        Ok(Flow { ids: wanted.to_vec(), parts: read().into_iter().map(typed).collect(), schema, are_stretches: true })
    }
}
