//! Aggregates and sorts, which DataFusion's operators do and spill.

use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{Expr, SortExpr};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::{CastExpr, Literal};
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::Partitioning;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::buffer::compacted;
use super::flow::{batch, started};
use super::{Execution, Flow, KeyFilter, pool};
use crate::optimizer::{Id, Node, asked, ids};

/// Reads a column or a constant.
pub struct Arguments<R>(pub R);

impl<R: Fn(Id) -> Arc<dyn PhysicalExpr>> Arguments<R> {
    pub fn value(&self, value: &Expr) -> Arc<dyn PhysicalExpr> {
        match value.as_literal() {
            Some(constant) => Arc::new(Literal::new(constant.clone())),
            None => self.0(ids(value)[0]),
        }
    }

    pub fn values(&self, values: &[Expr]) -> Vec<Arc<dyn PhysicalExpr>> {
        values.iter().map(|value| self.value(value)).collect()
    }

    pub fn order(&self, order: &[SortExpr]) -> Vec<PhysicalSortExpr> {
        let key =
            |key: &SortExpr| PhysicalSortExpr::new(self.value(&key.expr), SortOptions::new(!key.asc, key.nulls_first));
        order.iter().map(key).collect()
    }
}

fn without_views(kind: &DataType) -> DataType {
    let member = |field: &FieldRef| Arc::new(Field::clone(field).with_data_type(without_views(field.data_type())));
    match kind {
        DataType::Utf8View => DataType::LargeUtf8,
        DataType::List(item) => DataType::List(member(item)),
        DataType::Struct(members) => DataType::Struct(members.iter().map(member).collect()),
        other => other.clone(),
    }
}

impl Execution {
    pub(super) async fn aggregate(
        &self,
        node: &Node,
        keys: &[Id],
        calls: &[(Id, AggregateFunction)],
        wanted: &[Id],
        filters: &[KeyFilter],
    ) -> Result<Flow> {
        let (made, calls): (Vec<_>, Vec<_>) = asked(calls, wanted).unzip();
        if keys.is_empty() && calls.is_empty() {
            let one_row = batch(&self.columns().schema(&[]), Vec::new(), 1);
            return Ok(self.flow(&[], vec![stream::iter([one_row]).boxed()]));
        }
        let (given, has_partials, is_partial) =
            (node.needs(0, wanted), self.share.has_partials_of(node), self.share.gives_partials_of(node));
        let mut rows = match has_partials {
            true => self.flow(&given, vec![stream::empty().boxed()]),
            false => self.start(&node.inputs[0], &given, filters).await?,
        };
        let (arguments, schema) = (Arguments(rows.reader()), rows.schema.clone());
        let function = |(id, AggregateFunction { func, params }): (&Id, &&AggregateFunction)| {
            let mut values = arguments.values(&params.args);
            // It keeps the arrays that it is given, and does not count the text that views point to.
            if func.name() == "array_agg" {
                let kind = without_views(&values[0].data_type(&schema)?);
                values[0] = Arc::new(CastExpr::new(values[0].clone(), kind, None));
            }
            AggregateExprBuilder::new(func.clone(), values)
                .order_by(arguments.order(&params.order_by))
                .with_distinct(params.distinct)
                .with_ignore_nulls(params.null_treatment == Some(NullTreatment::IgnoreNulls))
                .schema(schema.clone())
                .alias(self.columns().field(*id).name())
                .build()
                .map(Arc::new)
        };
        let functions: Vec<_> = made.iter().zip(&calls).map(function).try_collect()?;
        let only = calls.iter().map(|call| call.params.filter.as_ref().map(|own| arguments.value(own))).collect_vec();
        let groups = keys.iter().map(|key| (arguments.0(*key), self.columns().field(*key).name().clone())).collect();

        // Most aggregates that have an order sort their own values.
        if let Some(own) =
            functions.iter().find(|own| own.order_sensitivity().hard_requires() && !own.order_bys().is_empty())
        {
            rows = self.sorted(self.merged(rows)?, own.order_bys().to_vec(), None)?;
        }
        let (is_split, groups) =
            (rows.parts.len() > 1 || has_partials || is_partial, PhysicalGroupBy::new_single(groups));
        let mode = if is_split { AggregateMode::Partial } else { AggregateMode::Single };
        let output = [keys, &made].concat();
        let (first, rows) = self.spilling(rows, false, |rows| {
            AggregateExec::try_new(mode, groups, functions, only.clone(), rows, schema.clone())
        })?;
        let rows = match () {
            _ if is_partial => return Ok(rows),
            _ if has_partials => self.earlier_stage(node, wanted, rows.schema)?,
            _ if is_split => rows,
            _ => return Ok(rows.renamed(&output, self.columns())),
        };
        let (groups, functions, rows) =
            (first.group_expr().as_final(), first.aggr_expr().to_vec(), rows.into_plan(None)?);
        let (mode, exchange): (_, Arc<dyn ExecutionPlan>) = match self.splitting.partitions(node.rows as u64) {
            count if count == 1 || keys.is_empty() => {
                (AggregateMode::Final, Arc::new(CoalescePartitionsExec::new(rows)))
            }
            count => {
                let by = Partitioning::Hash(groups.input_exprs(), count);
                (AggregateMode::FinalPartitioned, Arc::new(RepartitionExec::try_new(rows, by)?))
            }
        };
        let rows = started(&exchange, |_| self.context.clone());
        let (_, rows) =
            self.spilling(rows, false, |rows| AggregateExec::try_new(mode, groups, functions, only, rows, schema))?;
        Ok(rows.renamed(&output, self.columns()))
    }

    /// The operator that `make` gives for these rows, and its own rows.
    fn spilling<Operator: ExecutionPlan + Clone>(
        &self,
        rows: Flow,
        sorts: bool,
        make: impl FnOnce(Arc<dyn ExecutionPlan>) -> Result<Operator>,
    ) -> Result<(Operator, Flow)> {
        let mut pools = Vec::new();
        let rows = rows.each(|mut part| {
            let own = pool::for_a_part(&self.context, sorts);
            pools.push(own.clone());
            let next = move |task: &mut Context| {
                let next = part.poll_next_unpin(task);
                own.note_input(matches!(next, Poll::Ready(Some(_))));
                next
            };
            stream::poll_fn(next).boxed()
        });
        let operator = make(rows.into_plan(None)?)?;
        let context = |part: usize| pool::with_pool(&self.context, pools[part].clone());
        let rows = started(&(Arc::new(operator.clone()) as _), context);
        Ok((operator, rows))
    }

    pub(super) async fn sort(
        &self,
        node: &Node,
        order: &[SortExpr],
        fetch: Option<usize>,
        wanted: &[Id],
        filters: &[KeyFilter],
    ) -> Result<Flow> {
        let given = node.needs(0, wanted);
        let rows = self.start(&node.inputs[0], &given, if fetch.is_some() { &[] } else { filters }).await?;
        let order = Arguments(rows.reader()).order(order);
        let rows = self.sorted(rows, order.clone(), fetch)?;
        match LexOrdering::new(order) {
            Some(order) if rows.parts.len() > 1 => {
                self.run(Arc::new(SortPreservingMergeExec::new(order, rows.into_plan(None)?).with_fetch(fetch)), &given)
            }
            _ => Ok(rows),
        }
    }

    /// Each part by itself.
    pub(super) fn sorted(&self, rows: Flow, order: Vec<PhysicalSortExpr>, fetch: Option<usize>) -> Result<Flow> {
        let (ids, order) =
            (rows.ids.clone(), LexOrdering::new(order).ok_or_else(|| internal_datafusion_err!("a sort has no key"))?);
        // DataFusion keeps the first rows in a heap, which cannot spill, and takes at least one.
        let fetch = fetch.filter(|count| (1..=100_000).contains(count));
        let rows = rows.map((&ids, self.columns()), |batch, _| compacted(batch));
        let sort = |rows| Ok(SortExec::new(order, rows).with_preserve_partitioning(true).with_fetch(fetch));
        Ok(self.spilling(rows, true, sort)?.1.renamed(&ids, self.columns()))
    }
}
