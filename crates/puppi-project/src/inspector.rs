//! What only the crates that read SQL and files can tell about a declaration.

use puppi_core::Result;

/// What can be told from SQL text alone.
pub struct SqlFacts {
    pub tables: Vec<String>,
    pub volatile: bool,
    pub uses_cursor: bool,
}

/// Parses SQL, and judges what else only the table layer can.
pub trait Inspector: Sync {
    fn query(&self, sql: &str) -> Result<SqlFacts>;
    fn predicate(&self, sql: &str) -> Result<SqlFacts>;
    fn file_source(&self, source: &puppi_core::declare::file_source::FileSource) -> Result<()>;
    fn reads(&self, source: &puppi_core::declare::file_source::FileSource, path: &str) -> bool;
    /// One spelling for all the ways to name a file.
    fn resolve(&self, path: &str) -> String;
}
