//! A transaction, and the plumbing that every statement shares.

use std::sync::Arc;

use puppi_core::fail_point::step;
use puppi_core::{Context, Error, Result, Timestamp};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{Any, FromRow};
use tokio::sync::OwnedMutexGuard;

pub(crate) type Statement<'a> = sqlx::query::Query<'a, Any, AnyArguments>;

/// Dropping it undoes whatever it wrote.
pub struct Transaction {
    pub(crate) inner: sqlx::Transaction<'static, Any>,
    _turn: Option<OwnedMutexGuard<()>>,
    pub(crate) user: Arc<str>,
}

impl Transaction {
    pub(crate) fn new(
        inner: sqlx::Transaction<'static, Any>,
        turn: Option<OwnedMutexGuard<()>>,
        user: Arc<str>,
    ) -> Self {
        Self { inner, _turn: turn, user }
    }

    /// On success everything is durable. On failure it may or may not be. `operation` names the fail points.
    pub async fn commit(self, operation: &str) -> Result<()> {
        step(&format!("{operation}.before_commit")).context("the catalog failed")?;
        self.inner.commit().await.map_err(failed)?;
        step(&format!("{operation}.after_commit")).context("the catalog failed")
    }

    pub(crate) async fn execute(&mut self, statement: Statement<'_>) -> Result<()> {
        statement.execute(&mut *self.inner).await.map(drop).map_err(failed)
    }

    pub(crate) async fn all<Row: for<'r> FromRow<'r, AnyRow>>(&mut self, statement: Statement<'_>) -> Result<Vec<Row>> {
        let rows = statement.fetch_all(&mut *self.inner).await.map_err(failed)?;
        rows.iter().map(|row| Row::from_row(row).map_err(failed)).collect()
    }

    pub(crate) async fn first<Row: for<'r> FromRow<'r, AnyRow>>(
        &mut self,
        statement: Statement<'_>,
    ) -> Result<Option<Row>> {
        Ok(self.all(statement).await?.into_iter().next())
    }

    /// The rows of a statement that selects one column of JSON.
    pub(crate) async fn records<T: DeserializeOwned>(&mut self, statement: Statement<'_>) -> Result<Vec<T>> {
        self.all(statement).await?.iter().map(|(record,): &(String,)| decode(record)).collect()
    }

    /// The one number that a statement selects or returns.
    pub(crate) async fn number(&mut self, statement: Statement<'_>) -> Result<i64> {
        self.first(statement).await?.map(|(number,)| number).ok_or_else(|| failed(sqlx::Error::RowNotFound))
    }
}

pub(crate) fn failed(error: sqlx::Error) -> Error {
    Error::failed(format!("the catalog failed: {error}"))
}

pub(crate) fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).context("cannot write to the catalog")
}

pub(crate) fn decode<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).context("a record in the catalog is damaged")
}

pub(crate) fn now() -> String {
    spelt(chrono::Utc::now())
}

pub(crate) fn spelt(moment: Timestamp) -> String {
    moment.to_rfc3339_opts(chrono::SecondsFormat::Micros, true)
}

pub(crate) fn moment(text: &str) -> Result<Timestamp> {
    text.parse().context("a time in the catalog is damaged")
}
