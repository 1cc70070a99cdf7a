//! The values that a query is given: its parameters, its cursor and its partition's edges.

use datafusion::common::ScalarValue;
use datafusion::prelude::lit;
use puppi_core::Result;
use puppi_core::columns::encoding::Encoding;
use puppi_core::declare::partition::{FROM_PARAMETER, TO_PARAMETER};
use puppi_table::Value;
use puppi_table::values::Column;

use super::Typed;
use crate::errors::explain;
use crate::settings::Settings;
use crate::tables::fields::{sql_array, sql_field};
use crate::types::Type;

impl Settings {
    /// What `$from` or `$to` stands for.
    pub fn edge(&self, name: &str) -> Option<Result<Typed>> {
        let partition = self.partition.as_ref().filter(|_| [FROM_PARAMETER, TO_PARAMETER].contains(&name))?;
        let edge = if name == FROM_PARAMETER { partition.from } else { partition.to };
        Some(constant(&Value::Timestamp(i128::from(edge.second) * 1_000_000_000)))
    }

    /// The date that `$from` or `$to` has in the partition's time zone, if the value is one of them.
    pub fn date_of_edge(&self, value: &Typed) -> Option<Result<Typed>> {
        let partition = self.partition.as_ref().filter(|_| value.kind == Type::ZONED)?;
        let nanos = value.inspect(|own| own.nanos())?;
        let edge =
            [partition.from, partition.to].into_iter().find(|own| i128::from(own.second) * 1_000_000_000 == nanos)?;
        Some(constant(&Value::Date(edge.day? as i32)))
    }

    /// What `$cursorFrom` stands for.
    pub fn cursor(&self) -> Typed {
        let value = self.cursor.as_ref().and_then(|own| constant(&Value::from_display(&own.text, own.kind)?).ok());
        let kind = self.declared_cursor.map_or(Type::Null, |kind| Type::of(&sql_field("", Encoding::plain(kind))));
        value.unwrap_or_else(|| Typed::null(kind))
    }
}

pub fn constant(value: &Value) -> Result<Typed> {
    let Column { array, observed, .. } = Column::from_values("", std::slice::from_ref(value));
    let kind = Type::of(&sql_field("", observed.encoding));
    let array = puppi_table::values::arrays::cast(&sql_array(&array, observed.encoding)?, &kind.arrow())?;
    Ok(Typed::new(lit(ScalarValue::try_from_array(&array, 0).map_err(explain)?), kind))
}
