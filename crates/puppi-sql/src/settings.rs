//! What a query gets from outside its text and its tables.

use puppi_core::declare::dialect::Dialect;
use puppi_core::declare::partition::Partition;
use puppi_core::declare::schema::ColumnType;
use puppi_core::state::cursor::Cursor;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub dialect: Dialect,
    pub cursor: Option<Cursor>,
    pub declared_cursor: Option<ColumnType>,
    pub partition: Option<Partition>,
    /// Whether it comes from a client of PostgreSQL's protocol, which has the system's functions and PostgreSQL's names for columns.
    #[serde(skip)]
    pub is_client: bool,
    /// What `$1` and so on are cast to.
    #[serde(skip)]
    pub parameter_types: Vec<Option<String>>,
}
