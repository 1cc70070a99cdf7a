//! DataFusion gives some results the precision of their operand, which `ceil(999.99)` does not fit. Such an operand is
//! given the greatest precision first.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast,
};
use datafusion::sql::sqlparser::ast;

use super::{arguments, wrap};

pub const NAME: &str = "widest_decimal";

#[derive(Debug, PartialEq, Eq, Hash)]
struct Widest(Signature);

pub fn function() -> Arc<ScalarUDF> {
    Arc::new(Widest(Signature::any(1, Volatility::Immutable)).into())
}

impl ScalarUDFImpl for Widest {
    fn name(&self) -> &str {
        NAME
    }

    /// A result's column is named as if the call were not there.
    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        Ok(arguments.iter().map(|argument| argument.schema_name().to_string()).collect())
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        Ok(widest(&given[0]))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        call.args[0].cast_to(call.return_type(), None)
    }
}

fn widest(kind: &DataType) -> DataType {
    match kind {
        DataType::Decimal128(_, scale) => DataType::Decimal128(DECIMAL128_MAX_PRECISION, *scale),
        other => other.clone(),
    }
}

pub fn widened(operand: Expr, kind: &DataType) -> Expr {
    if widest(kind) == *kind { operand } else { cast(operand, widest(kind)) }
}

pub fn wrap_decimal_operands(expression: &mut ast::Expr) {
    match expression {
        ast::Expr::Ceil { expr, .. } | ast::Expr::Floor { expr, .. } => wrap(expr, NAME),
        ast::Expr::Function(call) if ["lag", "lead"].contains(&call.name.to_string().to_lowercase().as_str()) => {
            let mut all: Vec<_> = arguments(call).collect();
            if let [value, _, _default] = &mut all[..] {
                wrap(value, NAME);
            }
        }
        _ => {}
    }
}
