//! Connections to PostgreSQL, for sources, destinations and the shared catalog. A URL means what it means to `psql`.
//!
//! A pooler may hand the server's session to another client after each transaction. So a connection sets nothing when
//! it starts, and its users keep their settings, temporary tables and prepared statements within one transaction.

mod cancel;
mod connection;
mod password_file;
mod server;
mod tls;

pub use connection::{Connection, closed, said};
pub use server::Server;
pub use tokio_postgres as driver;
