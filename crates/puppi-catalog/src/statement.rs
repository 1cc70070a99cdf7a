//! A statement and its rows, in the two types that the catalog stores.

use std::borrow::Cow;

use serde::Serialize;

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub(crate) enum Cell {
    Number(Option<i64>),
    Text(Option<String>),
}

pub(crate) type Row = Vec<Cell>;

pub(crate) struct Statement {
    pub text: Cow<'static, str>,
    /// For `$1`, `$2` and so on.
    pub values: Vec<Cell>,
}

/// Nothing that a user wrote may be in `text`.
pub(crate) fn query(text: impl Into<Cow<'static, str>>) -> Statement {
    Statement { text: text.into(), values: Vec::new() }
}

impl Statement {
    pub fn bind(mut self, value: impl Into<Cell>) -> Self {
        self.values.push(value.into());
        self
    }
}

impl From<i64> for Cell {
    fn from(number: i64) -> Self {
        Self::Number(Some(number))
    }
}

macro_rules! from_text {
    ($($text:ty),*) => {$(
        impl From<$text> for Cell {
            fn from(text: $text) -> Self {
                Self::Text(Some(text.into()))
            }
        }
    )*};
}

from_text!(String, &String, &str);

/// `None` for a cell of another type, which only damage gives.
pub(crate) trait FromCell: Sized {
    fn from_cell(cell: Cell) -> Option<Self>;
}

impl FromCell for i64 {
    fn from_cell(cell: Cell) -> Option<Self> {
        if let Cell::Number(number) = cell { number } else { None }
    }
}

impl FromCell for String {
    fn from_cell(cell: Cell) -> Option<Self> {
        if let Cell::Text(text) = cell { text } else { None }
    }
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell) -> Option<Self> {
        if matches!(cell, Cell::Number(None) | Cell::Text(None)) { Some(None) } else { T::from_cell(cell).map(Some) }
    }
}

pub(crate) trait FromRow: Sized {
    fn from_row(row: Row) -> Option<Self>;
}

impl FromRow for Row {
    fn from_row(row: Row) -> Option<Self> {
        Some(row)
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: FromCell, $($rest: FromCell),*> FromRow for ($first, $($rest),*) {
            fn from_row(row: Row) -> Option<Self> {
                let mut cells = row.into_iter();
                Some(($first::from_cell(cells.next()?)?, $($rest::from_cell(cells.next()?)?),*))
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H);
