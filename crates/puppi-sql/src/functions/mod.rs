//! The functions and operators whose values puppi computes itself, since DataFusion's differ from PostgreSQL's or are
//! missing. Adding one is a line in the table of its topic.

pub mod as_json;
pub mod dates;
pub mod datum;
pub mod decimals;
pub mod definition;
mod digits;
pub mod json;
pub mod kernel;
mod lists;
mod number_patterns;
pub mod numbers;
mod patterns;
mod regex;
pub mod text;

use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;

use self::definition::Definition;

/// Each topic's name in the manual, and its definitions.
pub const TOPICS: [(&str, &[&[Definition]]); 5] = [
    ("Numbers", &[numbers::DEFINITIONS, number_patterns::DEFINITIONS]),
    ("Text", &[text::DEFINITIONS, patterns::DEFINITIONS]),
    ("Dates and times", &[dates::DEFINITIONS]),
    ("JSON", &[json::DEFINITIONS]),
    ("Arrays", &[lists::DEFINITIONS]),
];

pub type Index = HashMap<&'static str, Vec<Definition>>;

pub fn index<'a>(definitions: impl Iterator<Item = &'a Definition>) -> Index {
    definitions.flat_map(|own| own.names().map(|name| (name, *own))).into_group_map()
}

pub static SHARED: LazyLock<Index> =
    LazyLock::new(|| index(TOPICS.iter().flat_map(|(_, tables)| tables.iter().copied().flatten())));
