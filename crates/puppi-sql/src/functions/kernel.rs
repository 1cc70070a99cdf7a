//! A function of puppi's own, as DataFusion calls it. Its types were settled when the query was planned.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray, new_null_array};
use arrow::compute::{binary, try_binary};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use itertools::Itertools;
use puppi_core::{Context, Result};

use super::datum::{self, Datum};
use crate::errors::external;
use crate::types::Type;

/// Each argument has a value for every row, or one value for all of them.
type Run = dyn Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync;

pub struct Kernel {
    /// With its type, this must say all that it does, since two calls that are equal are computed once.
    name: String,
    returns: DataType,
    /// Whether ordinary values, such as a zero or a word, can make it fail.
    can_fail: bool,
    /// Whether a null argument always makes the result null.
    keeps_nulls: bool,
    signature: Signature,
    run: Box<Run>,
}

impl Kernel {
    /// A null argument must make the result null, unless it is [`Kernel::taking_nulls`].
    pub fn new(
        name: impl Into<String>,
        returns: &Type,
        run: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Self {
            name: name.into(),
            returns: returns.arrow(),
            can_fail: false,
            keeps_nulls: true,

            signature,
            run: Box::new(run),
        }
    }

    /// Unless it `takes_nulls`, a null argument makes the result null.
    pub fn by_row(
        name: impl Into<String>,
        (given, returns): (Vec<Type>, &Type),
        takes_nulls: bool,
        run: impl for<'a> Fn(&[Datum<'a>]) -> Result<Datum<'a>> + Send + Sync + 'static,
    ) -> Self {
        let (kind, name) = (returns.clone(), name.into());
        let free = |kind: &Type| if kind.exact().is_some_and(|own| own.free) { "~" } else { "" };
        let name = format!("{name}[{}:{returns}]", given.iter().map(|kind| format!("{kind}{}", free(kind))).join(","));

        let all_rows = move |arguments: &[ArrayRef]| {
            let readers: Vec<_> =
                arguments.iter().zip(&given).map(|(array, kind)| datum::reader(array, kind)).try_collect()?;
            let rows = arguments.iter().map(|array| array.len()).find(|rows| *rows != 1).unwrap_or(1);
            let (mut row, mut results) = (vec![Datum::Null; readers.len()], Vec::with_capacity(rows));
            for index in 0..rows {
                for ((value, read), array) in row.iter_mut().zip(&readers).zip(arguments) {
                    if index < array.len() {
                        *value = read(index);
                    }
                }
                results.push(if !takes_nulls && row.iter().any(Datum::is_null) { Datum::Null } else { run(&row)? });
            }
            datum::array(results, &kind)
        };
        Self { keeps_nulls: !takes_nulls, ..Self::new(name, returns, all_rows).failing(true) }
    }

    pub fn failing(self, can_fail: bool) -> Self {
        Self { can_fail, ..self }
    }

    pub fn taking_nulls(self) -> Self {
        Self { keeps_nulls: false, ..self }
    }

    pub fn keeps_nulls(&self) -> bool {
        self.keeps_nulls
    }

    pub fn call(self, arguments: Vec<Expr>) -> Expr {
        ScalarUDF::from(self).call(arguments)
    }

    /// The kernel that an expression calls, if it calls one.
    pub fn called_by(expression: &Expr) -> Option<&Self> {
        let Expr::ScalarFunction(call) = expression else { return None };
        call.func.inner().downcast_ref()
    }

    pub fn can_fail(&self) -> bool {
        self.can_fail
    }
}

/// Applies `each` to every value that is not null.
pub fn map<A: ArrowPrimitiveType, R: ArrowPrimitiveType>(
    values: &ArrayRef,
    returns: &Type,
    each: impl Fn(A::Native) -> Result<R::Native>,
) -> Result<ArrayRef> {
    Ok(Arc::new(values.as_primitive::<A>().try_unary::<_, R, _>(each)?.with_data_type(returns.arrow())))
}

/// Applies `each` to the two arguments of every row. It gives `None` where it fails, and `why` then says why.
pub fn pair<A: ArrowPrimitiveType, R: ArrowPrimitiveType>(
    arguments: &[ArrayRef],
    returns: &Type,
    each: impl Fn(A::Native, A::Native) -> Option<R::Native>,
    why: impl Fn(A::Native, A::Native) -> puppi_core::Error,
) -> Result<ArrayRef> {
    let (left, right) = (arguments[0].as_primitive::<A>(), arguments[1].as_primitive::<A>());
    let only = |side: &PrimitiveArray<A>| side.iter().next().flatten();
    // The first pass has no branch, and so includes what lies under nulls. A failure there is looked at again.
    let failed = std::cell::Cell::new(false);
    let quick = |a, b| {
        let result = each(a, b);
        failed.set(failed.get() | result.is_none());
        result.unwrap_or_default()
    };
    let careful = |a, b| each(a, b).ok_or_else(|| why(a, b));
    let results: PrimitiveArray<R> = match (left.len() == right.len(), left.len() == 1) {
        (true, _) => match binary(left, right, quick).context("cannot pair the values")? {
            _ if failed.get() => {
                try_binary(left, right, |a, b| careful(a, b).map_err(|error| ArrowError::ExternalError(error.into())))
                    .map_err(|error| crate::explain(error.into()))?
            }
            results => results,
        },
        (false, is_left) => {
            let (one, many) = if is_left { (only(left), right) } else { (only(right), left) };
            let Some(one) = one else { return Ok(new_null_array(&returns.arrow(), many.len())) };
            match if is_left { many.unary(|b| quick(one, b)) } else { many.unary(|a| quick(a, one)) } {
                _ if failed.get() => {
                    many.try_unary(|own| if is_left { careful(one, own) } else { careful(own, one) })?
                }
                results => results,
            }
        }
    };
    Ok(Arc::new(results.with_data_type(returns.arrow())))
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.returns) == (&other.name, &other.returns)
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::error::Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> datafusion::error::Result<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_null_array(&self.returns, 0)));
        }
        let is_constant = call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        let arguments: Vec<_> = call.args.into_iter().map(|argument| argument.into_array(1)).try_collect()?;
        let result = (self.run)(&arguments).map_err(external)?;
        Ok(match is_constant {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?),
            false => ColumnarValue::Array(result),
        })
    }
}
