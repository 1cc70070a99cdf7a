//! `as_json(x)` gives a list, a struct or a map as JSON text, and anything else as it is. The JSON functions and
//! operators apply it to what they read, so that they work on every `json` column, however it is stored.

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
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, FunctionArg, FunctionArgExpr, FunctionArguments, Ident};
use puppi_core::columns::encoding::Encoding;
use puppi_table::values::from_arrow;

use crate::tables::provider::{external, sql_array, sql_field};

const NAME: &str = "as_json";

#[derive(Debug, PartialEq, Eq, Hash)]
struct AsJson(Signature);

pub fn function() -> Arc<ScalarUDF> {
    Arc::new(AsJson(Signature::any(1, Volatility::Immutable)).into())
}

/// The JSON functions themselves give a union, which they also take.
fn needs_converting(kind: &DataType) -> bool {
    kind.is_nested() && !matches!(kind, DataType::Union(..) | DataType::Dictionary(..))
}

impl ScalarUDFImpl for AsJson {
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
        use BinaryOperator::{Arrow, HashArrow, HashLongArrow, LongArrow, Question};
        if matches!(operation.op, Arrow | LongArrow | HashArrow | HashLongArrow | Question)
            && needs_converting(&operation.left.get_type(schema)?)
        {
            let (_, name) = operation.left.qualified_name();
            operation.left = function().call(vec![operation.left]).alias(name);
        }
        Ok(PlannerResult::Original(operation))
    }
}

/// Turns `json_get(x, ...)` into `json_get(as_json(x), ...)`, and so for the other JSON functions.
pub fn wrap_json_argument(call: &mut ast::Function) {
    if !call.name.to_string().to_lowercase().starts_with("json_") {
        return;
    }
    let mut wrapper = ast::Function { name: vec![Ident::new(NAME)].into(), ..call.clone() };
    if let (FunctionArguments::List(own), FunctionArguments::List(wrapped)) = (&mut call.args, &mut wrapper.args)
        && let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(first))) = own.args.first_mut()
    {
        wrapped.args.truncate(1);
        *first = ast::Expr::Function(wrapper);
    }
}
