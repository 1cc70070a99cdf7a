//! Writing users' names and words into SQL so that they stay names and words.

use itertools::Itertools;

/// A quoted identifier.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A string literal.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Whether a name needs no quotes in TypeScript.
pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The table that a name in SQL means: the one spelt so, or else the only one that is in another letter case. A key with
/// no slash is also in the schema `public`.
pub fn table_named<T: AsRef<str>>(name: &str, tables: impl IntoIterator<Item = T>) -> Option<T> {
    let lower = name.to_lowercase();
    let distance = |table: &T| {
        let own = table.as_ref().to_lowercase();
        [table.as_ref() == name, own == lower, lower.strip_prefix("public/") == Some(&own)]
            .iter()
            .position(|holds| *holds)
    };
    let near = tables.into_iter().filter_map(|table| Some((distance(&table)?, table)));
    near.min_set_by_key(|(distance, _)| *distance).into_iter().exactly_one().ok().map(|(_, table)| table)
}
