//! `as_json(x)` gives a list, a struct or a map as JSON text, and anything else as it is. Whatever takes JSON or
//! text applies it to what it reads, and so works on every `json` column, however that is stored.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::sql::sqlparser::ast::DataType::{Text, Varchar};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};
use puppi_core::columns::encoding::Encoding;
use puppi_table::values::from_arrow;

use super::{arguments, wrap};
use crate::tables::provider::{external, sql_array, sql_field};

pub const NAME: &str = "as_json";
/// The same function, where puppi has put it in. A result's column is then named as if the call were not there.
pub const IMPLIED: &str = "as_json_operand";

#[derive(Debug, PartialEq, Eq, Hash)]
struct AsJson(Signature, &'static str);

pub fn function(name: &'static str) -> Arc<ScalarUDF> {
    Arc::new(AsJson(Signature::any(1, Volatility::Immutable), name).into())
}

/// The JSON functions themselves give a union, which they also take.
pub fn needs_converting(kind: &DataType) -> bool {
    kind.is_nested() && !matches!(kind, DataType::Union(..) | DataType::Dictionary(..))
}

impl ScalarUDFImpl for AsJson {
    fn name(&self) -> &str {
        self.1
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let inner: String = arguments.iter().map(|argument| argument.schema_name().to_string()).collect();
        Ok(if self.1 == IMPLIED { inner } else { format!("{NAME}({inner})") })
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8View)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let given = &call.arg_fields[0];
        Ok(if needs_converting(given.data_type()) { Arc::new(sql_field(NAME, Encoding::Json)) } else { given.clone() })
    }

    fn simplify(&self, mut arguments: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        Ok(match needs_converting(&context.get_data_type(&arguments[0])?) {
            true => ExprSimplifyResult::Original(arguments),
            false => ExprSimplifyResult::Simplified(arguments.remove(0)),
        })
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if !needs_converting(call.arg_fields[0].data_type()) {
            return Ok(call.args.remove(0));
        }
        let json = from_arrow::observe(&call.arg_fields[0], &call.args[0].to_array(call.number_rows)?, None);
        json.and_then(|json| sql_array(&json.array, Encoding::Json)).map(ColumnarValue::Array).map_err(external)
    }
}

#[derive(Debug)]
pub struct JsonOperands;

impl ExprPlanner for JsonOperands {
    fn plan_binary_op(&self, mut operation: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Arrow, Eq, HashArrow, HashLongArrow, LongArrow, NotEq, Question};
        let looks_inside = matches!(operation.op, Arrow | LongArrow | HashArrow | HashLongArrow | Question);
        if looks_inside || matches!(operation.op, Eq | NotEq) {
            let (left, right) = (operation.left.get_type(schema)?, operation.right.get_type(schema)?);
            if needs_converting(&left) && looks_inside {
                let (_, name) = operation.left.qualified_name();
                operation.left = as_json(operation.left).alias(name);
            } else if needs_converting(&left) && right.is_string() {
                operation.left = as_json(operation.left);
            } else if needs_converting(&right) && left.is_string() && !looks_inside {
                operation.right = as_json(operation.right);
            }
        }
        Ok(PlannerResult::Original(operation))
    }
}

pub fn as_json(value: Expr) -> Expr {
    function(IMPLIED).call(vec![value])
}

/// Turns `json_get(x, ...)` into `json_get(as_json(x), ...)`, and so for the other JSON functions. A column is wrapped
/// too where text is wanted, since SQL would otherwise spell a list in a way of its own.
pub fn wrap_json_operands(expression: &mut ast::Expr) {
    const OF_TEXT: [&str; 8] = ["concat", "concat_ws", "length", "char_length", "string_agg", "upper", "lower", "md5"];
    let wrap_column = |operand: &mut ast::Expr| {
        if matches!(operand, ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_)) {
            wrap(operand, IMPLIED);
        }
    };
    match expression {
        ast::Expr::Function(call) => match call.name.to_string().to_lowercase() {
            name if name.starts_with("json_") => arguments(call).take(1).for_each(|first| wrap(first, IMPLIED)),
            name if OF_TEXT.contains(&name.as_str()) => arguments(call).for_each(wrap_column),
            _ => {}
        },
        ast::Expr::Like { expr, .. } | ast::Expr::ILike { expr, .. } => wrap_column(expr),
        ast::Expr::Cast { expr, data_type: Varchar(_) | Text | ast::DataType::String(_), .. } => wrap_column(expr),
        _ => {}
    }
}
