//! Any value as JSON text, spelt as it is when it is stored in a `json` column.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::Expr;
use puppi_core::Result;
use puppi_core::columns::encoding::Encoding;
use puppi_table::values::{arrays, from_arrow};

use super::kernel::Kernel;
use crate::types::Type;

pub fn as_json(value: Expr) -> Expr {
    Kernel::new("as_json", &Type::JSON, |given| to_json(&given[0])).taking_nulls().call(vec![value])
}

fn to_json(values: &ArrayRef) -> Result<ArrayRef> {
    let column = from_arrow::observe(&Arc::new(Field::new("", values.data_type().clone(), true)), values, None)?;
    arrays::cast(&arrays::convert(&column.array, column.observed.encoding, Encoding::Json)?, &DataType::Utf8View)
}
