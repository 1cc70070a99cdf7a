//! The functions and operators that puppi adds to DataFusion's.

mod as_json;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};

pub use self::as_json::wrap_json_argument;

pub fn register(state: &mut SessionState) -> Result<()> {
    state.register_udf(as_json::function())?;
    // Planners are asked in order, so this one sees each operator before the JSON functions' own.
    state.register_expr_planner(Arc::new(as_json::JsonOperands))?;
    datafusion_functions_json::register_all(state)
}
