//! Aggregates whose value for a group can be made from their values for its parts.

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, cast, lit};

use super::nodes::or_else;

pub fn has_parts(call: &AggregateFunction) -> bool {
    matches!(call.func.name(), "count" | "sum" | "min" | "max")
}

/// The aggregate that puts together the values of `call` in the column `parts`.
pub fn of_parts(call: &AggregateFunction, parts: Expr) -> AggregateFunction {
    let function = if call.func.name() == "count" { sum_udaf() } else { call.func.clone() };
    AggregateFunction::new_udf(function, vec![parts], false, None, Vec::new(), None)
}

/// The value of `call`, whose type is `kind`, from what [`of_parts`] gave.
pub fn whole(call: &AggregateFunction, total: Expr, kind: &DataType) -> Expr {
    if call.func.name() == "count" { or_else(total, lit(0_i64)) } else { cast(total, kind.clone()) }
}
