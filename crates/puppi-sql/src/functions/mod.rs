//! The functions and operators that puppi adds to DataFusion's.

mod as_json;
mod widest;

use std::cell::OnceCell;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, ScalarUDF};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments, Ident,
};

pub use self::as_json::as_json;

pub fn register(state: &mut SessionState) -> Result<()> {
    for function in wrappers().into_iter().chain([as_json::function(as_json::NAME)]) {
        state.register_udf(function)?;
    }
    // Planners are asked in order, so this one sees each operator before the JSON functions' own.
    state.register_expr_planner(Arc::new(as_json::JsonOperands))?;
    datafusion_functions_json::register_all(state)
}

/// Puts in the calls that an expression needs around its operands.
pub fn wrap_operands(expression: &mut ast::Expr) {
    as_json::wrap_json_operands(expression);
    widest::wrap_decimal_operands(expression);
}

/// The functions that [`wrap_operands`] calls.
pub fn wrappers() -> [Arc<ScalarUDF>; 2] {
    [as_json::function(as_json::IMPLIED), widest::function()]
}

/// Once types are known, takes out the calls that turn out to do nothing, or no more than a cast.
pub fn unwrap_operands(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let (inputs, schema) =
        (node.inputs().into_iter().map(|input| input.schema().clone()).collect::<Vec<_>>(), OnceCell::new());
    let merged = || {
        inputs.iter().fold(DFSchema::empty(), |mut all, own| {
            all.merge(own);
            all
        })
    };
    node.map_expressions(|expression| {
        expression.transform_up(|part| match part {
            Expr::ScalarFunction(mut call) if [as_json::IMPLIED, widest::NAME].contains(&call.name()) => {
                let given = call.args[0].get_type(schema.get_or_init(merged))?;
                Ok(match call.name() {
                    widest::NAME => Transformed::yes(widest::widened(call.args.remove(0), &given)),
                    _ if as_json::needs_converting(&given) => Transformed::no(Expr::ScalarFunction(call)),
                    _ => Transformed::yes(call.args.remove(0)),
                })
            }
            other => Ok(Transformed::no(other)),
        })
    })
}

fn arguments(call: &mut ast::Function) -> impl Iterator<Item = &mut ast::Expr> {
    let all = if let FunctionArguments::List(list) = &mut call.args { &mut list.args[..] } else { &mut [] };
    all.iter_mut().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    })
}

fn wrap(operand: &mut ast::Expr, function: &str) {
    let args = vec![FunctionArg::Unnamed(FunctionArgExpr::Expr(operand.clone()))];
    *operand = ast::Expr::Function(ast::Function {
        name: vec![Ident::new(function)].into(),
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        parameters: FunctionArguments::None,
        uses_odbc_syntax: false,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    });
}
