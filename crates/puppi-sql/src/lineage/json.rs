//! Which columns of a result are JSON: those that are a JSON column selected as it is. DataFusion's
//! own field metadata survives some expressions, and a union with plain text.

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan};
use puppi_table::values::arrays;

pub fn is_json(plan: &LogicalPlan, index: usize) -> bool {
    let (qualifier, field) = plan.schema().qualified_field(index);
    let column = Column::from((qualifier, field));
    let through = |input: &LogicalPlan, column: &Column| {
        input.schema().maybe_index_of_column(column).map(|index| is_json(input, index))
    };
    let expression = |expression: Option<&Expr>, input: &LogicalPlan| match expression
        .cloned()
        .map(|given| given.unalias_nested().data)
    {
        Some(Expr::Column(column)) => through(input, &column).unwrap_or(false),
        Some(Expr::ScalarFunction(call)) => {
            call.name() == "json_get_json" || call.name() == "as_json" && arrays::is_json(field)
        }
        _ => false,
    };
    match plan {
        LogicalPlan::Projection(projection) => expression(projection.expr.get(index), &projection.input),
        LogicalPlan::Aggregate(aggregate) => expression(aggregate.group_expr.get(index), &aggregate.input),
        LogicalPlan::SubqueryAlias(alias) => is_json(&alias.input, index),
        LogicalPlan::Union(union) => {
            let mut typed = union.inputs.iter().filter(|input| !input.schema().field(index).data_type().is_null());
            typed.all(|input| is_json(input, index))
        }
        LogicalPlan::Unnest(unnest) => {
            let source = unnest.dependency_indices[index];
            match unnest.input.schema().field(source).data_type() {
                DataType::List(item) => arrays::is_json(item),
                _ => is_json(&unnest.input, source),
            }
        }
        other => other.inputs().into_iter().find_map(|input| through(input, &column)).unwrap_or(arrays::is_json(field)),
    }
}
