//! The one grammar, and the table of what a dialect does differently from PostgreSQL.

mod duckdb;
mod grammar;
mod tokens;

use std::sync::LazyLock;

use puppi_core::declare::dialect::Dialect;

pub use self::tokens::{parser, tokens};
use crate::functions::Index;

pub struct Differences {
    /// Nulls come last even in descending order.
    pub nulls_last: bool,
    /// Results have the dialect's own types: `1.5` is stored as a decimal, and an average is a float.
    pub own_types: bool,
    /// The length in `varchar(n)` cuts nothing.
    pub ignores_length: bool,
    /// Names of types, and what each means in the default dialect.
    pub types: &'static [(&'static str, &'static str)],
    /// They are tried before the shared definitions.
    pub functions: LazyLock<Index>,
}

static POSTGRES: Differences = Differences {
    nulls_last: false,
    own_types: false,
    ignores_length: false,
    types: &[],
    functions: LazyLock::new(Index::new),
};

pub fn differences(dialect: Dialect) -> &'static Differences {
    match dialect {
        Dialect::Postgres => &POSTGRES,
        Dialect::DuckDb => &duckdb::DIFFERENCES,
    }
}
