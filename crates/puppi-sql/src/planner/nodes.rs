//! The nodes of a plan, made as they are given. DataFusion's builder would resolve names and add casts.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, DFSchemaRef, NullEquality, TableReference, UnnestOptions};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Aggregate, Case, EmptyRelation, Expr, ExprSchemable, Filter, Join, JoinConstraint, JoinType, LogicalPlan,
    LogicalPlanBuilder, Operator, Projection, Sort, SortExpr, TableSource, Union, Window, WindowFrame, WindowUDF,
    binary_expr, cast, ident, lit,
};
use itertools::Itertools;
use puppi_core::Result;

use crate::errors::explain;

pub fn one_row() -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema: Arc::new(DFSchema::empty()) })
}

pub fn scan(name: &str, source: Arc<dyn TableSource>) -> Result<LogicalPlan> {
    LogicalPlanBuilder::scan(TableReference::bare(name), source, None)
        .and_then(LogicalPlanBuilder::build)
        .map_err(explain)
}

pub fn columns(plan: &LogicalPlan) -> impl Iterator<Item = Expr> + use<> {
    plan.schema().columns().into_iter().map(Expr::Column)
}

pub fn has(plan: &LogicalPlan, name: &str) -> bool {
    plan.schema().has_column_with_unqualified_name(name)
}

/// The columns that these values make. DataFusion looks for each column that they use among all of the input's, so of a
/// wide input it is shown only those.
fn schema_of<'e>(input: &LogicalPlan, values: impl Iterator<Item = &'e Expr>) -> Result<DFSchemaRef> {
    const WIDE: usize = 32;
    let is_wide = input.schema().fields().len() >= WIDE;
    let by_name = is_wide.then(|| input.schema().iter().into_group_map_by(|(_, field)| field.name()));
    let each = |value: &Expr| {
        let Some(by_name) = &by_name else { return value.to_field(input.schema()) };
        let used =
            value.column_refs().into_iter().map(|column| &column.name).unique().filter_map(|name| by_name.get(name));
        let used = used.flatten().map(|(table, field)| (table.cloned(), Arc::clone(field))).collect();
        value.to_field(&DFSchema::new_with_metadata(used, Default::default())?)
    };
    let fields =
        values.map(each).try_collect().and_then(|fields| DFSchema::new_with_metadata(fields, Default::default()));
    fields.map(Arc::new).map_err(explain)
}

pub fn project(input: LogicalPlan, values: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    let values = values.into_iter().collect_vec();
    let schema = schema_of(&input, values.iter())?;
    Projection::try_new_with_schema(values, Arc::new(input), schema).map(LogicalPlan::Projection).map_err(explain)
}

/// Its columns, and these.
pub fn extend(input: LogicalPlan, values: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    let added = values.into_iter().collect_vec();
    if added.is_empty() { Ok(input) } else { project(input.clone(), columns(&input).chain(added)) }
}

pub fn filter(input: LogicalPlan, conditions: impl IntoIterator<Item = Expr>) -> Result<LogicalPlan> {
    match conditions.into_iter().reduce(Expr::and) {
        Some(all) => Filter::try_new(all, Arc::new(input)).map(LogicalPlan::Filter).map_err(explain),
        None => Ok(input),
    }
}

pub fn join(
    left: LogicalPlan,
    kind: JoinType,
    right: LogicalPlan,
    conditions: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    let always = (kind != JoinType::Inner).then(|| lit(true));
    let (on, nulls) = (conditions.into_iter().reduce(Expr::and).or(always), NullEquality::NullEqualsNothing);
    Join::try_new(left.into(), right.into(), Vec::new(), on, kind, JoinConstraint::On, nulls, false)
        .map(LogicalPlan::Join)
        .map_err(explain)
}

pub fn case(branches: impl IntoIterator<Item = (Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    let branches = branches.into_iter().map(|(condition, value)| (Box::new(condition), Box::new(value)));
    Expr::Case(Case::new(None, branches.collect(), otherwise.map(Box::new)))
}

/// The first of the two that is not null.
pub fn or_else(value: Expr, otherwise: Expr) -> Expr {
    case([(value.clone().is_not_null(), value)], Some(otherwise))
}

/// Equal, or both null.
pub fn same(a: Expr, b: Expr) -> Expr {
    binary_expr(a, Operator::IsNotDistinctFrom, b)
}

pub fn aggregate(input: LogicalPlan, groups: Vec<Expr>, values: Vec<Expr>) -> Result<LogicalPlan> {
    let schema = schema_of(&input, groups.iter().chain(&values))?;
    Aggregate::try_new_with_schema(input.into(), groups, values, schema).map(LogicalPlan::Aggregate).map_err(explain)
}

/// The functions must share their partitions and their order.
pub fn window(input: LogicalPlan, functions: Vec<Expr>) -> Result<LogicalPlan> {
    Window::try_new(functions, input.into()).map(LogicalPlan::Window).map_err(explain)
}

/// With each row's rank among those of its partition, and that as a value.
pub fn ranked(
    input: LogicalPlan,
    by: Arc<WindowUDF>,
    name: &str,
    partition: Vec<Expr>,
    order: Vec<SortExpr>,
) -> Result<(LogicalPlan, Expr)> {
    let mut call = WindowFunction::new(by, Vec::new());
    call.params.window_frame = WindowFrame::new(Some(true));
    (call.params.partition_by, call.params.order_by) = (partition, order);
    Ok((window(input, vec![Expr::from(call).alias(name)])?, cast(ident(name), DataType::Int64)))
}

pub fn numbered(
    input: LogicalPlan,
    name: &str,
    partition: Vec<Expr>,
    order: Vec<SortExpr>,
) -> Result<(LogicalPlan, Expr)> {
    ranked(input, row_number_udwf(), name, partition, order)
}

pub fn sort(input: LogicalPlan, order: Vec<SortExpr>) -> LogicalPlan {
    if order.is_empty() { input } else { LogicalPlan::Sort(Sort { expr: order, input: input.into(), fetch: None }) }
}

pub fn limit(input: LogicalPlan, skip: usize, fetch: Option<usize>) -> Result<LogicalPlan> {
    LogicalPlanBuilder::from(input).limit(skip, fetch).and_then(LogicalPlanBuilder::build).map_err(explain)
}

/// The inputs must have the same columns.
pub fn union(mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    if inputs.len() == 1 {
        return Ok(inputs.remove(0));
    }
    Union::try_new_with_loose_types(inputs.into_iter().map(Arc::new).collect()).map(LogicalPlan::Union).map_err(explain)
}

/// A row for each item of these lists, side by side. The shorter ones end in nulls.
pub fn unnest(input: LogicalPlan, lists: Vec<Column>) -> Result<LogicalPlan> {
    let options = UnnestOptions::new().with_preserve_nulls(false);
    LogicalPlanBuilder::from(input)
        .unnest_columns_with_options(lists, options)
        .and_then(LogicalPlanBuilder::build)
        .map_err(explain)
}

/// With each part for which `swap` gives another in its place.
pub fn replaced(value: Expr, mut swap: impl FnMut(&Expr) -> Option<Expr>) -> Expr {
    let each = |part: Expr| {
        Ok(swap(&part)
            .map_or_else(|| Transformed::no(part), |new| Transformed::new(new, true, TreeNodeRecursion::Jump)))
    };
    value.transform_down(each).map(|own| own.data).unwrap_or_default()
}

/// The columns of the queries around it that a plan uses.
pub fn outer_columns(plan: &LogicalPlan) -> Vec<(FieldRef, Column)> {
    let mut found = Vec::new();
    let mut note = |part: &Expr| {
        if let Expr::OuterReferenceColumn(field, column) = part {
            found.push((field.clone(), column.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    let _ = plan.apply(|node| node.apply_expressions(|value| value.apply(&mut note)));
    found.into_iter().unique_by(|(_, column)| column.name.clone()).collect()
}

pub fn any_node(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> bool {
    plan.exists(|node| Ok(test(node))).unwrap_or(true)
}

/// Whether two runs can give different rows, through ties, the order of a sum of floats, or `random()`.
pub fn can_differ(plan: &LogicalPlan) -> bool {
    any_node(plan, |node| match node {
        LogicalPlan::Aggregate(own) => !own.aggr_expr.is_empty(),
        LogicalPlan::Window(_) | LogicalPlan::Limit(_) => true,
        other => other.expressions().iter().any(Expr::is_volatile),
    })
}
