//! One transaction on a server. The database's own time zone and date style apply, as they do in `psql`.

use futures::TryStreamExt;
use puppi_core::declare::postgres_url::PostgresUrl;
use puppi_core::{Error, ErrorKind, Hint, Result};
use puppi_postgres::driver::types::{FromSqlOwned, Type};
use puppi_postgres::driver::{self, Row, RowStream};
use puppi_postgres::{Connection, Server, said};

/// The codes of errors in a statement's own text: its syntax, or types that do not fit an operator or each other.
const IN_THE_TEXT: [&str; 4] = ["42601", "42725", "42804", "42883"];

/// Floats keep all their digits as text. A server that can tell when its client was killed ends the query.
const SETTINGS: &str = "
    select set_config(name, wanted, true)
    from pg_settings join (values ('extra_float_digits', '1'), ('client_connection_check_interval', '1000')) own (name, wanted) using (name)
    where setting ~ '^(0|-)' and (name = 'extra_float_digits' or version() like '%linux%')";

/// Dropping it cancels its query, and undoes what it did.
pub struct Session {
    pub connection: Connection,
    name: String,
}

impl Session {
    pub async fn begin(url: &str, isolation: &str) -> Result<Self> {
        let server = PostgresUrl::parse(url).and_then(|url| Server::new("PostgreSQL", url));
        let server = server.map_err(|error| error.within("postgres.url"))?;
        let session = Self { connection: server.connect().await?, name: server.name };
        session.execute(&format!("begin isolation level {isolation}")).await.map(|()| session)
    }

    /// Comes before any work on rows, and lasts until the transaction ends.
    pub async fn prepare_for_rows(&self) -> Result<()> {
        self.execute(SETTINGS).await
    }

    /// Whatever users named must be quoted in `statements`.
    pub async fn execute(&self, statements: &str) -> Result<()> {
        self.connection.batch_execute(statements).await.map_err(|error| self.failed(error))
    }

    /// Gives the number of rows that the statement changed.
    pub async fn change(&self, statement: &str) -> Result<u64> {
        self.connection.execute_typed(statement, &[]).await.map_err(|error| self.failed(error))
    }

    /// Each column must have a built-in type. For any other, the driver would leave a prepared statement behind.
    pub async fn stream(&self, statement: &str, parameters: &[&str]) -> Result<RowStream> {
        let typed: Vec<_> = parameters.iter().map(|value| (value, Type::TEXT)).collect();
        self.connection.query_typed_raw(statement, typed).await.map_err(|error| self.failed(error))
    }

    pub async fn fetch(&self, statement: &str, parameters: &[&str]) -> Result<Vec<Row>> {
        self.stream(statement, parameters).await?.try_collect().await.map_err(|error| self.failed(error))
    }

    pub async fn row(&self, statement: &str, parameters: &[&str]) -> Result<Row> {
        self.fetch(statement, parameters).await?.pop().ok_or_else(|| Error::failed("PostgreSQL gave no answer"))
    }

    /// The value of one expression.
    pub async fn value<T: FromSqlOwned>(&self, expression: &str, parameters: &[&str]) -> Result<T> {
        self.row(&format!("select {expression}"), parameters).await?.try_get(0).map_err(|error| self.failed(error))
    }

    pub fn failed(&self, error: driver::Error) -> Error {
        let Some(own) = error.as_db_error() else {
            return Error::failed(format!("the connection to {} failed: {}", self.name, said(&error)));
        };
        let place = own.where_().and_then(|place| place.lines().last()).map(|place| format!(" ({place})"));
        let kind = if IN_THE_TEXT.contains(&own.code().code()) { ErrorKind::Invalid } else { ErrorKind::Failed };
        let message = format!("{}: {}{}", self.name, own.message(), place.unwrap_or_default());
        Error { hint: Hint::advice(own.hint()), ..Error::new(kind, message) }.caused_by(error)
    }
}
