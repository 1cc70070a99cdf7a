//! The steps of an aggregate or a window. Their keys and arguments are computed first, as columns.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, SortExpr, Window, when};
use itertools::Itertools;

use super::columns::id;
use super::convert::{Converter, Names};
use super::{Columns, Id, Node, Step, Tree};
use crate::planner::totals;

/// The columns that are computed before a step. A value that is asked for twice is computed once.
#[derive(Default)]
struct Arguments {
    computed: Vec<(Id, Expr)>,
    known: HashMap<Expr, Id>,
}

impl Arguments {
    fn column(&mut self, value: Expr, columns: &mut Columns) -> Result<Id> {
        if let Some(own) = self.known.get(&value).filter(|_| !value.is_volatile()) {
            return Ok(*own);
        }
        let own = columns.column_for("value", value.clone(), &mut self.computed)?;
        self.known.insert(value, own);
        Ok(own)
    }

    /// Puts its column in the place of each value that is no constant.
    fn replace<'v>(&mut self, values: impl Iterator<Item = &'v mut Expr>, columns: &mut Columns) -> Result<()> {
        for value in values.filter(|own| own.as_literal().is_none()) {
            let own = self.column(std::mem::take(value), columns)?;
            *value = columns.value(own);
        }
        Ok(())
    }
}

type Calls = Vec<(Id, AggregateFunction)>;

impl Converter {
    pub(super) fn aggregate(&mut self, plan: &Aggregate, input: Arc<Node>, names: &Names) -> Result<Tree> {
        let (mut arguments, mut output, mut calls) = (Arguments::default(), Vec::new(), Calls::new());
        for key in &plan.group_expr {
            output.push(arguments.column(self.value(key, names)?, &mut self.columns)?);
        }
        let keys = output.iter().copied().unique().collect();
        for call in &plan.aggr_expr {
            let call = self.value(call, names)?;
            let kind = self.columns.type_of(&call)?;
            let Expr::AggregateFunction(mut call) = call else { return internal_err!("{call} is no aggregate") };
            let own = &mut call.params;
            let order = own.order_by.iter_mut().map(|key| &mut key.expr);
            arguments.replace(own.args.iter_mut().chain(own.filter.as_deref_mut()).chain(order), &mut self.columns)?;
            output.push(self.columns.add(call.func.name(), &kind, None));
            calls.extend(output.last().map(|own| (*own, call)));
        }
        let input = self.columns.over(Step::Compute(arguments.computed), input);
        Ok(Tree { node: self.columns.grouped(input, keys, calls)?, output })
    }

    pub(super) fn window(&mut self, plan: &Window, input: &Tree, names: &Names) -> Result<Tree> {
        let (mut arguments, mut shared, mut calls) = (Arguments::default(), None, Vec::new());
        for call in &plan.window_expr {
            let call = self.value(call, names)?;
            let kind = self.columns.type_of(&call)?;
            let Expr::WindowFunction(mut call) = call else { return internal_err!("{call} is no window") };
            let own = &mut call.params;
            if shared.is_none() {
                let mut column = |value: &Expr| arguments.column(value.clone(), &mut self.columns);
                let partition = own.partition_by.iter().filter(|own| own.as_literal().is_none()).map(&mut column);
                let partition: Vec<_> = partition.process_results(|all| all.unique().collect())?;
                shared =
                    Some((partition, own.order_by.iter().map(|key| column(&key.expr)).collect::<Result<Vec<_>>>()?));
            }
            if let Some((partition, order)) = &shared {
                own.partition_by = partition.iter().map(|key| self.columns.value(*key)).collect();
                let key = |(key, column): (&SortExpr, &Id)| key.with_expr(self.columns.value(*column));
                own.order_by = own.order_by.iter().zip(order).map(key).collect();
            }
            arguments.replace(own.args.iter_mut(), &mut self.columns)?;
            calls.push((self.columns.add(call.fun.name(), &kind, None), *call));
        }
        let output = input.output.iter().copied().chain(calls.iter().map(|(own, _)| *own)).collect();
        let input = self.columns.over(Step::Compute(arguments.computed), input.node.clone());
        let partition = shared.unwrap_or_default().0;
        Ok(Tree { node: self.columns.over(Step::Window { partition, calls }, input), output })
    }
}

impl Columns {
    /// The distinct values of one column are found by grouping by it too, which is quicker and can spill.
    fn grouped(&mut self, input: Arc<Node>, keys: Vec<Id>, calls: Calls) -> Result<Arc<Node>> {
        let distinct = calls.iter().map(|(_, call)| &call.params).filter(|own| own.distinct);
        let Some((Some(value), filter)) = distinct
            .map(|own| (id(&own.args[0]), own.filter.clone()))
            .all_equal_value()
            .ok()
            .filter(|_| calls.iter().all(|(_, call)| totals::has_parts(call)))
        else {
            return Ok(self.over(Step::Aggregate { keys, calls }, input));
        };
        let (mut before, mut first, mut second, mut after) = (Vec::new(), Calls::new(), Calls::new(), Vec::new());
        let value = filter.map_or(Ok(self.value(value)), |own| when(*own, self.value(value)).end())?;
        let value = self.column_for("value", value, &mut before)?;
        for (own, mut call) in calls {
            if std::mem::take(&mut call.params.distinct) {
                (call.params.args, call.params.filter) = (vec![self.value(value)], None);
                second.push((own, call));
                continue;
            }
            let (name, kind) = (call.func.name().to_owned(), self.field(own).data_type().clone());
            let part = self.add(&name, &kind, None);
            let of_parts = totals::of_parts(&call, self.value(part));
            let total = self.add(&name, &self.type_of(&Expr::AggregateFunction(of_parts.clone()))?, None);
            after.push((own, totals::whole(&call, self.value(total), &kind)));
            first.push((part, call));
            second.push((total, of_parts));
        }
        let finer = keys.iter().copied().chain([value]).unique().collect();
        let steps = [
            Step::Compute(before),
            Step::Aggregate { keys: finer, calls: first },
            Step::Aggregate { keys, calls: second },
            Step::Compute(after),
        ];
        Ok(steps.into_iter().fold(input, |input, step| self.over(step, input)))
    }
}
