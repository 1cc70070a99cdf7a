//! PostgreSQL as a source and as a destination. Rows cross in binary `COPY` both ways.

mod decode;
mod encode;
mod moment;
mod removal;
mod sink;
mod source;
mod table;

use std::str::FromStr;

use puppi_core::declare::setting::{self, CONNECT_TIMEOUT};
use puppi_core::{Error, ErrorKind, Hint, Result};
use sqlx::postgres::{PgConnectOptions, PgDatabaseError, PgRow};
use sqlx::{AssertSqlSafe, Connection, FromRow, PgConnection};

pub use self::sink::sink;
pub use self::source::source;

/// What a binary `COPY` starts with: a signature, no flags and no extension.
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// From 1970 to 2000, where PostgreSQL starts counting.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i128 = EPOCH_DAYS as i128 * 86_400_000_000;

/// The codes of errors in a statement's own text: its syntax, or types that do not fit an operator or each other.
const IN_THE_TEXT: [&str; 4] = ["42601", "42725", "42804", "42883"];

/// The built-in types that have a binary form here.
mod oid {
    pub const BOOL: u32 = 16;
    pub const BYTEA: u32 = 17;
    pub const INT8: u32 = 20;
    pub const INT2: u32 = 21;
    pub const INT4: u32 = 23;
    pub const TEXT: u32 = 25;
    pub const JSON: u32 = 114;
    pub const FLOAT4: u32 = 700;
    pub const FLOAT8: u32 = 701;
    pub const BPCHAR: u32 = 1042;
    pub const VARCHAR: u32 = 1043;
    pub const DATE: u32 = 1082;
    pub const TIME: u32 = 1083;
    pub const TIMESTAMP: u32 = 1114;
    pub const TIMESTAMPTZ: u32 = 1184;
    pub const INTERVAL: u32 = 1186;
    pub const NUMERIC: u32 = 1700;
    pub const UUID: u32 = 2950;
    pub const JSONB: u32 = 3802;
}

/// A connection. Dropping it undoes an open transaction.
struct Server {
    connection: PgConnection,
    address: String,
}

impl Server {
    async fn connect(url: &str) -> Result<Self> {
        let invalid = |error: Error| error.within("postgres.url");
        let url = setting::parse_postgres_url(url).map_err(invalid)?;
        let options = PgConnectOptions::from_str(url.as_str()).map_err(|cause| invalid(Error::failed(cause)))?;
        let options =
            if options.get_application_name().is_some() { options } else { options.application_name("puppi") };
        match tokio::time::timeout(CONNECT_TIMEOUT, PgConnection::connect_with(&options)).await {
            Ok(Ok(connection)) => Ok(Self { connection, address: setting::address(&url) }),
            failed => Err(setting::unreachable("PostgreSQL", &url, failed.ok().and_then(Result::err).map(cause))),
        }
    }

    /// Whatever users named must be quoted in `statement`.
    async fn execute(&mut self, statement: String) -> Result<()> {
        self.change(statement).await.map(drop)
    }

    /// Like [`Server::execute`], and gives the number of rows that it changed.
    async fn change(&mut self, statement: String) -> Result<u64> {
        let done = sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut self.connection).await;
        done.map(|done| done.rows_affected()).map_err(|error| failed(&self.address, error))
    }

    async fn fetch<Row>(&mut self, statement: &str, parameters: &[&str]) -> Result<Vec<Row>>
    where
        Row: for<'r> FromRow<'r, PgRow> + Send + Unpin,
    {
        let query = parameters.iter().fold(sqlx::query_as(AssertSqlSafe(statement)), |query, value| query.bind(*value));
        query.fetch_all(&mut self.connection).await.map_err(|error| failed(&self.address, error))
    }
}

fn cause(error: sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(said) => said.message().to_owned(),
        sqlx::Error::Io(cause) => cause.to_string(),
        other => other.to_string(),
    }
}

fn failed(address: &str, error: sqlx::Error) -> Error {
    let Some(said) = error.as_database_error().and_then(|said| said.try_downcast_ref::<PgDatabaseError>()) else {
        return Error::failed(format!("the connection to PostgreSQL at {address} failed: {}", cause(error)));
    };
    let place = said.r#where().and_then(|place| place.lines().last()).map(|place| format!(" ({place})"));
    let kind = if IN_THE_TEXT.contains(&said.code()) { ErrorKind::Invalid } else { ErrorKind::Failed };
    let message = format!("PostgreSQL at {address}: {}{}", said.message(), place.unwrap_or_default());
    Error { hint: Hint::advice(said.hint()), ..Error::new(kind, message) }.caused_by(error)
}
