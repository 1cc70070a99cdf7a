//! As a frame moves on, DataFusion takes the rows that leave it back out of the aggregate. Many aggregates cannot do that,
//! and a sum of floats is then wrong after a large value or an infinity. Here they are computed from the frame's rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{concat, filter};
use arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Expr, Signature, Volatility, lit, when};
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;

/// The function and the arguments that give an aggregate over a window, of the rows that meet `condition`.
pub fn for_window(
    function: Arc<AggregateUDF>,
    values: Vec<Expr>,
    condition: Option<Expr>,
    is_distinct: bool,
    returns: &DataType,
) -> (Arc<AggregateUDF>, Vec<Expr>) {
    let is_exact = matches!(function.name(), "count" | "min" | "max" | "sum")
        && !returns.is_floating()
        && !returns.is_nested()
        && !is_distinct;
    if is_exact {
        let kept = |own: Expr| {
            condition.clone().map_or(own.clone(), |condition| when(condition, own).end().unwrap_or_default())
        };
        return (function, values.into_iter().map(kept).collect());
    }
    let whole = WholeFrame {
        name: format!("{}[frame]", function.name()),
        function,
        returns: returns.clone(),
        signature: Signature::variadic_any(Volatility::Immutable),
    };
    (Arc::new(whole.into()), values.into_iter().chain([condition.unwrap_or(lit(true))]).collect())
}

/// Its last argument says whether a row counts.
#[derive(Debug, PartialEq, Eq, Hash)]
struct WholeFrame {
    name: String,
    function: Arc<AggregateUDF>,
    returns: DataType,
    signature: Signature,
}

impl WholeFrame {
    fn frame(&self, call: AccumulatorArgs, moves: bool) -> Result<Box<dyn Accumulator>> {
        let count = call.exprs.len() - 1;
        let (function, returns, schema): (_, FieldRef, Schema) =
            (self.function.clone(), call.return_field.clone(), call.schema.clone());
        let (exprs, fields): (Vec<Arc<dyn PhysicalExpr>>, Vec<FieldRef>) =
            (call.exprs[..count].to_vec(), call.expr_fields[..count].to_vec());
        let (ignore_nulls, is_distinct) = (call.ignore_nulls, call.is_distinct);
        let start = move || {
            let (return_field, name) = (returns.clone(), function.name());
            function.accumulator(AccumulatorArgs {
                return_field,
                schema: &schema,
                ignore_nulls,
                order_bys: &[],
                is_reversed: false,
                name,
                is_distinct,
                exprs: &exprs,
                expr_fields: &fields,
            })
        };
        Ok(Box::new(Frame { total: start()?, start: Box::new(start), rows: moves.then(Vec::new) }))
    }
}

impl AggregateUDFImpl for WholeFrame {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn default_value(&self, kind: &DataType) -> Result<ScalarValue> {
        self.function.default_value(kind)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.frame(call, false)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.frame(call, true)
    }
}

struct Frame {
    start: Box<dyn Fn() -> Result<Box<dyn Accumulator>> + Send + Sync>,
    total: Box<dyn Accumulator>,
    /// Each argument's values, if rows can leave the frame.
    rows: Option<Vec<ArrayRef>>,
}

impl std::fmt::Debug for Frame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.total.fmt(f)
    }
}

fn add(total: &mut dyn Accumulator, rows: &[ArrayRef]) -> Result<()> {
    let Some((counts, values)) = rows.split_last() else { return Ok(()) };
    let kept: Vec<_> = values.iter().map(|own| filter(own, counts.as_boolean())).try_collect()?;
    if kept[0].is_empty() { Ok(()) } else { total.update_batch(&kept) }
}

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        if let Some(rows) = &mut self.rows {
            *rows = if rows.is_empty() {
                values.to_vec()
            } else {
                rows.iter().zip(values).map(|(old, new)| concat(&[old, new])).try_collect()?
            };
        }
        add(&mut *self.total, values)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let (rows, gone) = (self.rows.get_or_insert_default(), values[0].len());
        rows.iter_mut().for_each(|own| *own = own.slice(gone, own.len() - gone));
        self.total = (self.start)()?;
        add(&mut *self.total, rows)
    }

    fn supports_retract_batch(&self) -> bool {
        self.rows.is_some()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.total.evaluate()
    }

    fn size(&self) -> usize {
        self.total.size()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a frame is never split")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a frame is never split")
    }
}
