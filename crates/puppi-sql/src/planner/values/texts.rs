//! The text of values that have parts: arrays, rows and JSON.

use puppi_core::{Error, Result};

use super::{Planner, Typed};
use crate::types::{Json, Type};

impl Planner<'_> {
    /// As a function that takes only text gets it. A JSON string loses its quotes, and an array is JSON text.
    pub(in crate::planner) fn to_text(&self, value: Typed) -> Result<Typed> {
        match &value.kind {
            Type::Json(_) => self.call("_unquoted", vec![value]),
            kind if kind.is_nested() => Ok(self.as_stored_json(value)?.with_kind(Type::Text)),
            _ => self.cast(value, &Type::Text),
        }
    }

    /// As `concat` and `||` get it, which take any value.
    pub(super) fn written(&self, value: Typed) -> Result<Typed> {
        if value.kind == Type::JSON || value.kind.is_nested() {
            self.cast(value, &Type::Text)
        } else {
            self.to_text(value)
        }
    }

    /// `{1,2}` for an array, and `(1,2)` for a struct.
    pub(super) fn nested_text(&self, value: Typed) -> Result<Typed> {
        let of_items = |function, value| self.call(function, vec![self.each_item(value, |own| self.written(own))?]);
        match (value.kind.item(), self.spread(&value)) {
            (Type::Json(Json::Item), _) => Ok(self.as_stored_json(value)?.with_kind(Type::Text)),
            (Type::List(_), _) => of_items("_arrays_text", value),
            (Type::Json(_) | Type::Other(_), _) => of_items("_array_text", value),
            _ if matches!(value.kind, Type::List(_)) => self.call("_array_text", vec![value]),
            (_, Some(fields)) if !self.dialect.own_types => {
                let text = self.call("_row_text", fields?.into_iter().map(|(_, own)| own).collect())?;
                Ok(self.choice(vec![(value.expr.is_not_null(), text.expr)], None, Type::Text))
            }
            _ => Err(Error::invalid(format!("a {} cannot be cast to text", value.kind))
                .hint("for its JSON, write to_json(...)::text")),
        }
    }
}
