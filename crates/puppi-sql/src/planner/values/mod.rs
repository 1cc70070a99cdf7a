//! Values with their types, and what converts, compares and combines them.

mod calls;
mod casts;
mod comparisons;
mod given;
mod operators;
mod special;
mod texts;
mod type_names;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use bigdecimal::BigDecimal;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{Expr, ExprSchemable, cast, ident, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::create_physical_expr;
use itertools::Itertools;
use puppi_core::{Context, Result};

pub use self::calls::cannot_take;
pub use self::given::constant;
pub use self::operators::conjuncts;
pub use self::special::SPECIAL_FUNCTIONS;
use super::{Planner, nodes};
use crate::errors::explain;
use crate::functions::datum::{self, Datum};
use crate::types::{DIGITS, Decimal, PLACES, Type};

const PARAMETER: &str = "puppi.parameter";

#[derive(Debug, Clone)]
pub struct Typed {
    pub expr: Expr,
    pub kind: Type,
}

impl Typed {
    pub fn new(expr: Expr, kind: Type) -> Self {
        Self { expr, kind }
    }

    pub fn null(kind: Type) -> Self {
        Self::new(lit(ScalarValue::try_new_null(&kind.arrow()).unwrap_or(ScalarValue::Null)), kind)
    }

    pub fn text(text: &str) -> Self {
        Self::new(lit(ScalarValue::Utf8View(Some(text.to_owned()))), Type::Quoted)
    }

    /// A null that stands in for the parameter at this position, while its type is being found.
    pub fn stand_in(position: usize) -> Self {
        let mark = std::collections::HashMap::from([(PARAMETER.to_owned(), position.to_string())]);
        Self::new(Expr::Literal(ScalarValue::Utf8View(None), Some(mark.into())), Type::Quoted)
    }

    pub fn integer(number: i64) -> Self {
        Self::new(lit(number), Type::Integer)
    }

    pub fn boolean(value: bool) -> Self {
        Self::new(lit(value), Type::Boolean)
    }

    pub fn constant(value: Datum, kind: Type) -> Result<Self> {
        Ok(Self::new(lit(ScalarValue::try_from_array(&datum::array(vec![value], &kind)?, 0).map_err(explain)?), kind))
    }

    /// With just the digits that it has, unless that is too many.
    pub fn decimal(value: BigDecimal, as_float: bool) -> Option<Self> {
        let scale = u8::try_from(value.fractional_digit_count().max(0)).ok().filter(|scale| *scale <= PLACES)?;
        let whole =
            u8::try_from((value.order_of_magnitude() + 1).max(0)).ok().filter(|whole| *whole <= DIGITS - scale)?;
        Self::constant(value.into(), Type::Decimal(Decimal { as_float, ..Decimal::new(1, 0).resized(whole, scale) }))
            .ok()
    }

    /// A value that Arrow has as `field`, in the layout of its type.
    pub fn of_field(expr: Expr, field: &Field) -> Self {
        let kind = Type::of(field);
        Self::new(if kind.arrow() == *field.data_type() { expr } else { cast(expr, kind.arrow()) }, kind)
    }

    /// The same bytes, as a type that has the same layout.
    pub fn with_kind(self, kind: Type) -> Self {
        Self { kind, ..self }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.expr, Expr::Literal(..))
    }

    /// What `look` sees in it, if it is a constant that is not null.
    pub fn inspect<T>(&self, look: impl FnOnce(&Datum) -> T) -> Option<T> {
        let array = self.expr.as_literal()?.to_array().ok()?;
        let value = datum::reader(&array, &self.kind).ok()?(0);
        (!value.is_null()).then(|| look(&value))
    }

    pub fn as_text(&self) -> Option<&str> {
        self.expr.as_literal()?.try_as_str()?
    }

    pub fn as_integer(&self) -> Option<i64> {
        self.inspect(|own| own.integer()).filter(|_| self.kind.is_integer())
    }
}

/// Computes an expression from its arguments' arrays.
type Compiled = Box<dyn Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync>;

/// A column in the place of each value, and a schema that has those columns.
fn stand_ins(kinds: impl Iterator<Item = Type>) -> Result<(Vec<Typed>, DFSchema)> {
    let each = |(kind, at): (Type, usize)| {
        (Field::new(format!("${at}"), kind.arrow(), true), Typed::new(ident(format!("${at}")), kind))
    };
    let (fields, columns): (Vec<_>, _) = kinds.zip(0..).map(each).unzip();
    Ok((columns, Schema::new(fields).try_into().map_err(explain)?))
}

/// Whether it is an operation on constants.
fn is_computable(expr: &Expr) -> bool {
    use Expr::*;
    let is_operation =
        matches!(expr, ScalarFunction(_) | BinaryExpr(_) | Cast(_) | Like(_) | Not(_) | IsNull(_) | IsNotNull(_));
    let search = expr.apply_children(|part| {
        Ok(if matches!(part, Literal(..)) { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    });
    is_operation && !expr.is_volatile_node() && search.is_ok_and(|end| end == TreeNodeRecursion::Continue)
}

impl Planner<'_> {
    fn note_wanted(&self, value: &Typed, kind: &Type) {
        if let (Expr::Literal(_, Some(mark)), Type::Quoted) = (&value.expr, &value.kind)
            && let Some(position) = mark.inner().get(PARAMETER).and_then(|own| own.parse().ok())
        {
            let mut inferred = self.context.inferred.borrow_mut();
            // A cast to an array goes by way of text.
            if matches!(kind, Type::List(_)) || !matches!(inferred.get(&position), Some(Type::List(_))) {
                inferred.insert(position, kind.clone());
            }
        }
    }

    fn compile_over(&self, expr: &Expr, schema: &DFSchema) -> Result<Compiled> {
        let physical = create_physical_expr(expr, schema, self.context.state.execution_props(), &Default::default())
            .map_err(explain)?;
        let schema = schema.inner().clone();
        Ok(Box::new(move |arguments| {
            let rows = arguments.iter().map(|array| array.len()).find(|rows| *rows != 1).unwrap_or(1);
            let whole = |array: &ArrayRef| {
                if array.len() == rows {
                    Ok(array.clone())
                } else {
                    ScalarValue::try_from_array(array, 0)?.to_array_of_size(rows)
                }
            };
            let (columns, options) = (
                arguments.iter().map(whole).try_collect().map_err(explain)?,
                RecordBatchOptions::new().with_row_count(Some(rows)),
            );
            let batch = RecordBatch::try_new_with_options(schema.clone(), columns, &options)
                .context("cannot compute a value")?;
            physical.evaluate(&batch).and_then(|value| value.into_array(rows)).map_err(explain)
        }))
    }

    /// What `build` makes of values of these types: its name, its type, and a function of their arrays.
    fn compile(
        &self,
        kinds: Vec<Type>,
        build: impl FnOnce(Vec<Typed>) -> Result<Typed>,
    ) -> Result<(String, Type, Compiled)> {
        let (columns, schema) = stand_ins(kinds.into_iter())?;
        let built = build(columns)?;
        Ok((built.expr.to_string(), built.kind, self.compile_over(&built.expr, &schema)?))
    }

    fn evaluate(&self, expr: &Expr) -> Result<Expr> {
        let array = self.compile_over(expr, &DFSchema::empty())?(&[])?;
        Ok(lit(ScalarValue::try_from_array(&array, 0).map_err(explain)?))
    }

    /// An operation on constants is done now. If it fails, that is left until a row needs it, which under `case` may be never.
    pub(super) fn value(&self, expr: Expr, kind: Type) -> Typed {
        Typed::new(is_computable(&expr).then(|| self.evaluate(&expr).ok()).flatten().unwrap_or(expr), kind)
    }

    pub(super) fn condition(&self, expr: Expr) -> Typed {
        self.value(expr, Type::Boolean)
    }

    /// A call that DataFusion gives its type to, and its result's field.
    pub(super) fn coerced(
        &self,
        arguments: Vec<Typed>,
        build: impl FnOnce(Vec<Expr>) -> Expr,
    ) -> Result<(Expr, Arc<Field>)> {
        let (columns, schema) = stand_ins(arguments.iter().map(|own| own.kind.clone()))?;
        let given = arguments
            .iter()
            .zip(columns)
            .map(|(own, column)| if own.is_constant() { own.expr.clone() } else { column.expr });
        let context = SimplifyContext::builder().with_schema(Arc::new(schema.clone())).build();
        let mut call = ExprSimplifier::new(context.clone()).coerce(build(given.collect()), &schema).map_err(explain)?;
        call = nodes::replaced(call, |part| {
            (matches!(part, Expr::Cast(_)) && is_computable(part)).then(|| self.evaluate(part).ok()).flatten()
        });
        // Some functions exist only as what they simplify to.
        if let Expr::ScalarFunction(own) = &call
            && let ExprSimplifyResult::Simplified(simpler) =
                own.func.simplify(own.args.clone(), &context).map_err(explain)?
        {
            call = simpler;
        }
        let (_, field) = call.to_field(&schema).map_err(explain)?;
        let argument = |part: &Expr| {
            Some(arguments.get(part.try_as_col()?.name.strip_prefix('$')?.parse::<usize>().ok()?)?.expr.clone())
        };
        Ok((nodes::replaced(call, argument), field))
    }
}
