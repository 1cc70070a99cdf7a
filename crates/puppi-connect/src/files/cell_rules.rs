//! What a source's options say of the cells of each column: which words are null, and how dates are spelt.

use std::borrow::Cow;
use std::collections::HashMap;

use itertools::Itertools;
use puppi_core::Result;
use puppi_core::declare::schema::{ColumnType, Schema};
use puppi_table::Value;

use super::dates::DateFormat;
use super::options::FileSource;

#[derive(Clone)]
pub struct CellRules {
    pub nulls: Vec<String>,
    pub date_format: Option<DateFormat>,
    pub decimal_mark: Option<u8>,
}

#[derive(Clone)]
pub struct ColumnRules {
    general: CellRules,
    own: HashMap<String, CellRules>,
}

impl ColumnRules {
    pub fn new(
        FileSource { nulls, date_format, decimal_mark, .. }: &FileSource,
        schema: Option<&Schema>,
    ) -> Result<Self> {
        let rules = |names: &[&String]| -> Result<_> {
            let date_format = DateFormat::parse(date_format.of(names))?;
            Ok(CellRules { nulls: nulls.of(names).to_vec(), date_format, decimal_mark: *decimal_mark })
        };
        let mut own = HashMap::new();
        for name in nulls.own.keys().chain(date_format.own.keys()) {
            let declared = schema.and_then(|schema| schema.column_named(name));
            let names = declared.map_or(vec![name], |declared| declared.names().collect_vec());
            own.extend(names.iter().map(|name| name.to_string()).zip(std::iter::repeat(rules(&names)?)));
        }
        Ok(Self { general: rules(&[])?, own })
    }

    pub fn of(&self, column: &str) -> &CellRules {
        self.own.get(column).unwrap_or(&self.general)
    }
}

impl CellRules {
    pub fn is_null(&self, text: &str) -> bool {
        self.nulls.iter().any(|word| word == text)
    }

    pub fn is_null_number(&self, number: &Value) -> bool {
        !self.nulls.is_empty() && self.is_null(&number.to_string())
    }

    /// A string from a format whose cells carry their own types.
    pub fn typed_string<'a>(&self, text: Cow<'a, str>, declared: Option<ColumnType>) -> Value<'a> {
        if self.is_null(&text) {
            return Value::Null;
        }
        let format =
            self.date_format.as_ref().filter(|_| matches!(declared, Some(ColumnType::Date | ColumnType::Timestamp)));
        format
            .and_then(|format| format.read(&text)?.value(None, declared))
            .unwrap_or_else(|| Value::string(text, declared))
    }
}
