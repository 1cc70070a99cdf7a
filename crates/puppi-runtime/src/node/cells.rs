//! Rows of JavaScript values, in columns: the form in which they cross to and from user code.

/// What sort of value a cell holds, and so where the value is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Tag {
    Null = 0,
    /// In `numbers`.
    Number = 1,
    /// In `text`.
    String = 2,
    /// 0 or 1, in `numbers`.
    Boolean = 3,
    /// Milliseconds since 1970, in `numbers`. Any nanoseconds beyond them are six digits in `text`.
    Date = 4,
    /// Digits, in `text`.
    BigInt = 5,
    /// JSON, in `text`.
    Json = 6,
    /// Base64, in `text`.
    Binary = 7,
}

impl Tag {
    pub const ALL: [Self; 8] =
        [Self::Null, Self::Number, Self::String, Self::Boolean, Self::Date, Self::BigInt, Self::Json, Self::Binary];

    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Number | Self::Boolean | Self::Date)
    }

    pub fn is_textual(self) -> bool {
        self != Self::Null && !self.is_numeric()
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct CellColumn {
    pub name: String,
    /// One [`Tag`] for each row.
    pub tags: Vec<u8>,
    /// One for each row, or empty if no tag is numeric. Other rows hold 0.
    pub numbers: Vec<f64>,
    /// Where each row's text starts, and where the last ends; empty if no tag is textual.
    pub offsets: Vec<i32>,
    pub text: String,
}

impl CellColumn {
    /// The tags that occur.
    pub fn tags_used(&self) -> impl Iterator<Item = Tag> + use<> {
        let used = self.tags.iter().fold(0u8, |used, tag| used | 1 << (tag & 7));
        Tag::ALL.into_iter().filter(move |tag| used & (1 << *tag as u8) != 0)
    }

    pub fn tag(&self, row: usize) -> Tag {
        Tag::ALL[usize::from(self.tags[row] & 7)]
    }

    pub fn text(&self, row: usize) -> &str {
        &self.text[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cells {
    pub rows: usize,
    pub columns: Vec<CellColumn>,
}
