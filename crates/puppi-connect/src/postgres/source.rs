//! Streaming a query's result into a write.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::TimeDelta;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::incremental::CURSOR_PARAMETER;
use puppi_core::declare::options::values::Length;
use puppi_core::declare::options::{self, OptionError, Parsed};
use puppi_core::declare::partition::{Calendar, FROM_PARAMETER, Partition};
use puppi_core::declare::postgres_url::PostgresUrl;
use puppi_core::declare::producer::Mending;
use puppi_core::declare::schema::{ColumnType, Schema};
use puppi_core::declare::setting::Setting;
use puppi_core::sql_text::identifier;
use puppi_core::state::cursor::Cursor;
use puppi_core::{Error, Result};
use puppi_sql::cursor::{CursorQuery, PostgreSqlDialect, hint_at_type, without_ending};
use puppi_table::increment::NewRows;
use puppi_table::threads::{blocking, cores};
use puppi_table::{Progress, TableWriter, Written};
use serde::Deserialize;
use serde_json::Value;

use super::columns::{self, Column};
use super::decode::{Field, decode};
use super::moment;
use super::session::Session;
use crate::{Source, SourceRequest};

const BLOCK_BYTES: usize = 512 << 10;

#[derive(Deserialize)]
struct Options {
    url: Setting,
    query: String,
    lookback: Option<Length>,
}

struct PostgresSource {
    url: Setting,
    query: CursorQuery,
    lookback: Option<TimeDelta>,
}

pub fn source(options: &Value) -> Parsed<Box<dyn Source>> {
    let Options { url, query, lookback } = options::parse("postgres", options)?;
    PostgresUrl::check_option("postgres.url", &url)?;
    let query = CursorQuery::new(without_ending(&query), &PostgreSqlDialect {});
    let query = query.map_err(|error| OptionError::at("postgres.query", error))?;
    let lookback = lookback.map(|Length(length)| TimeDelta::seconds(length.as_secs().min(u32::MAX.into()) as i64));
    Ok(Box::new(PostgresSource { url, query, lookback }))
}

#[async_trait]
impl Source for PostgresSource {
    async fn read(&self, request: SourceRequest<'_>) -> Result<NewRows> {
        if request.cursor.is_none() {
            self.query.check_takes_null()?;
        }
        let asset = request.asset;
        read(self, request).await.map_err(|error| hint_at_type(asset, &self.query.with(CURSOR_PARAMETER), error))
    }

    fn check_asset(&self, asset: &Asset) -> Parsed<()> {
        match self.lookback.filter(|_| asset.batches().is_none()) {
            Some(_) => Err(OptionError::only_incremental("postgres.lookback")),
            None => Ok(()),
        }
    }

    fn rereads(&self) -> bool {
        self.query.uses_cursor()
    }

    fn parameters(&self) -> Vec<&'static str> {
        self.query.parameters()
    }

    fn answers_queries(&self) -> bool {
        true
    }

    fn mending(&self) -> Option<Mending> {
        Some(Mending::PostgresCast)
    }
}

/// Runs `query` in a read-only transaction. Timestamps with no zone are taken to be in UTC.
async fn read(PostgresSource { url, query, lookback }: &PostgresSource, request: SourceRequest<'_>) -> Result<NewRows> {
    let SourceRequest { asset, access, cursor, reread_from, partition, staging, progress, .. } = request;
    let (session, schema) =
        (Session::begin(&access.variables.resolve(url)?, "repeatable read read only").await?, asset.schema());
    let mut moment = if query.uses_cursor() { Some(moment::take(&session, *lookback).await?) } else { None };
    session.prepare_for_rows().await?;
    let mut bound = query.with(null_of(cursor.map(|cursor| cursor.kind).or(asset.cursor_kind())));
    if let Some((declared, partition)) = asset.partition.as_ref().zip(partition) {
        bound = for_partition(&session, query, &declared.calendar, partition).await?;
    }
    let (columns, mut parameters) = (columns::of_query(&session, &bound).await?, Vec::new());
    let cursor_name = asset.batches().and_then(|incremental| incremental.cursor.as_ref());
    if let Some((column, moment)) = columns.iter().find(|column| Some(&column.name) == cursor_name).zip(moment.as_mut())
    {
        moment.text_order = moment::text_order(&column.short_type);
        if let Some(cursor) = cursor {
            let (name, newest) = (identifier(&column.name), bind(&mut parameters, cursor, column)?);
            let earlier = match reread_from {
                Some(from) => query.with(&bind(&mut parameters, from, column)?),
                None => bound.clone(),
            };
            // The new rows come of the cursor itself, so that a query which limits or sums its rows gives what it always did.
            // No comparison selects a null, so the rows that have one are all read again.
            bound = format!(
                "select * from ({earlier}\n) again where {name} <= {newest}
                 union all select * from ({bound}\n) unordered where {name} is null
                 union all select * from ({}\n) fresh where {name} > {newest}",
                query.with(&newest)
            );
        }
    }

    let writer = TableWriter::new(staging.clone(), progress);
    let (written, mut existing) = (store(&session, (&bound, &parameters), &columns, schema, writer).await?, None);
    if let Some(keys) = asset.existing_keys.as_deref().map(without_ending) {
        let writer = TableWriter::new(staging.another(), Progress::default());
        let read =
            async { store(&session, (keys, &[]), &columns::of_query(&session, keys).await?, schema, writer).await };
        existing = Some(read.await.map_err(|error| error.within("existingKeys"))?.table(None));
    }
    // This undoes even a setting that the query made for the session.
    session.execute("rollback").await?;
    Ok(NewRows { moment, existing, ..written.into() })
}

/// `$from` and `$to` have the type of the partition's column, and the session has the partition's time zone.
async fn for_partition(session: &Session, query: &CursorQuery, calendar: &Calendar, own: &Partition) -> Result<String> {
    session.fetch("select set_config('timezone', $1, true)", &[&calendar.timezone]).await?;
    let with = |as_column: &str| {
        let edge = |name: &str| if name == FROM_PARAMETER { own.from } else { own.to };
        query.with_each(|name| format!("(timestamptz '{}'{as_column})", edge(name).moment().to_rfc3339()))
    };
    let columns = columns::of_query(session, &with("")).await?;
    // A timestamp with no zone is read as UTC, so it is compared as that too.
    let has_no_zone = columns.iter().any(|column| column.name == calendar.column && column.short_type == "timestamp");
    Ok(with(if has_no_zone { " at time zone 'UTC'" } else { "" }))
}

async fn store(
    session: &Session,
    (bound, parameters): (&str, &[&str]),
    columns: &[Column],
    schema: Option<&Schema>,
    mut writer: TableWriter,
) -> Result<Written> {
    let field = |column: &Column| Field::new(column, schema.and_then(|schema| schema.kind_of(&column.name)));
    let fields: Arc<[Field]> = columns.iter().map(field).collect();
    let names = (0..fields.len()).map(|index| format!("c{index}")).collect_vec();
    let sent = fields.iter().zip(&names).map(|(field, name)| field.sent_as.replace("{}", name)).join(", ");
    let select = format!("select {sent} from ({bound}\n) given ({})", names.join(", "));

    let rows = session.stream(&select, parameters).await?.fuse().boxed();
    let blocks = futures::stream::try_unfold(rows, async |mut rows| {
        let (mut block, mut bytes) = (Vec::new(), 0);
        while bytes < BLOCK_BYTES
            && let Some(row) = rows.try_next().await?
        {
            bytes += row.raw_size_bytes();
            block.push(row);
        }
        Ok((!block.is_empty()).then_some((block, rows)))
    });
    let decoding = |block: Vec<_>| {
        let fields = fields.clone();
        blocking(move || decode(&fields, &block))
    };
    let mut chunks =
        blocks.map_err(|error| session.failed(error)).map_ok(decoding).try_buffered(cores().min(8)).fuse().boxed();
    // With no rows, the columns still have their types.
    writer.write(chunks.try_next().await?.map_or_else(|| decode(&fields, &[]), Ok)?).await?;
    while let Some(chunk) = chunks.try_next().await? {
        writer.write(chunk).await?;
    }
    writer.finish(schema).await
}

/// A bare null fits any comparison, but `null - interval '1 day'` would be taken for an interval.
fn null_of(kind: Option<ColumnType>) -> &'static str {
    match kind {
        Some(ColumnType::Timestamp) => "(null::timestamptz)",
        Some(ColumnType::Date) => "(null::date)",
        _ => "null",
    }
}

/// The value is a parameter, so that it is never part of the query's text.
fn bind<'a>(parameters: &mut Vec<&'a str>, cursor: &'a Cursor, column: &Column) -> Result<String> {
    if column.category == "E" {
        let doubt = format!("the cursor column \"{}\" is an enum, whose order puppi cannot know", column.name);
        return Err(Error::failed(doubt).hint("use a number, a timestamp, a date or text"));
    }
    parameters.push(&cursor.text);
    // The greatest cursor is found by its bytes, so the server must compare by them too.
    let order = if column.is_text { " collate \"C\"" } else { "" };
    Ok(format!("(${}::{}{order})", parameters.len(), column.plain_type))
}
