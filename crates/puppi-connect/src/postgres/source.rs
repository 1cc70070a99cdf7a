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
use puppi_core::declare::producer::Mending;
use puppi_core::declare::schema::ColumnType;
use puppi_core::declare::setting::{self, Setting};
use puppi_core::sql_text::identifier;
use puppi_core::state::increment::Cursor;
use puppi_core::{Error, Result};
use puppi_sql::cursor::{CursorQuery, PostgreSqlDialect, hint_at_type};
use puppi_table::TableWriter;
use puppi_table::increment::NewRows;
use puppi_table::threads::{blocking, cores};
use serde::Deserialize;
use serde_json::Value;
use sqlx::postgres::PgColumn;
use sqlx::{AssertSqlSafe, Column, Executor, SqlSafeStr, Statement, TypeInfo};

use super::decode::{Field, decode};
use super::{COPY_HEADER, Server, failed, moment};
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
    setting::check_postgres_option("postgres.url", &url)?;
    let query = CursorQuery::new(query.trim().trim_end_matches(';'), &PostgreSqlDialect {});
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
        copy(self, request).await.map_err(|error| hint_at_type(asset, &self.query.with(CURSOR_PARAMETER), error))
    }

    fn check_asset(&self, asset: &Asset) -> Parsed<()> {
        match self.lookback.filter(|_| asset.incremental.is_none()) {
            Some(_) => Err(OptionError::only_incremental("postgres.lookback")),
            None => Ok(()),
        }
    }

    fn rereads(&self) -> bool {
        self.uses_cursor()
    }

    fn uses_cursor(&self) -> bool {
        self.query.uses_cursor()
    }

    fn mending(&self) -> Option<Mending> {
        Some(Mending::PostgresCast)
    }
}

/// Runs `query` in a read-only transaction. Timestamps with no zone are taken to be in UTC.
async fn copy(PostgresSource { url, query, lookback }: &PostgresSource, request: SourceRequest<'_>) -> Result<NewRows> {
    let SourceRequest { asset, access, cursor, reread_from, staging, progress, .. } = request;
    let (mut server, schema) = (Server::connect(&access.variables.resolve(url)?).await?, asset.schema());
    server.execute("begin isolation level repeatable read read only".into()).await?;
    let mut moment = if query.uses_cursor() { Some(moment::take(&mut server, *lookback).await?) } else { None };
    let mut bound = query.with(null_of(cursor.map(|cursor| cursor.kind).or(asset.cursor_kind())));
    let columns = describe(&mut server, &bound).await?;
    if let Some(name) = columns.iter().map(|column| column.name()).duplicates().next() {
        return Err(Error::failed(format!("the query gives two columns named \"{name}\"")).hint("rename one with `as`"));
    }
    let cursor_name = asset.incremental.as_ref().and_then(|incremental| incremental.cursor.as_deref());
    if let Some((column, moment)) =
        columns.iter().find(|column| Some(column.name()) == cursor_name).zip(moment.as_mut())
    {
        moment.text_order = moment::text_order(column.type_info().name());
        if let Some(cursor) = cursor {
            let (name, newest) = (identifier(column.name()), bind(&mut server, "cursor", cursor, column).await?);
            let earlier = match reread_from {
                Some(from) => query.with(&bind(&mut server, "reread", from, column).await?),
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

    let field = |column: &PgColumn| {
        Field::new(column.name(), column.type_info(), schema.and_then(|schema| schema.kind_of(column.name())))
    };
    let fields: Arc<[Field]> = columns.iter().map(field).collect();
    let names = (0..fields.len()).map(|index| format!("c{index}")).collect_vec();
    let sent = fields.iter().zip(&names).map(|(field, name)| field.sent_as.replace("{}", name)).join(", ");
    let copy = format!("copy (select {sent} from ({bound}\n) given ({})) to stdout (format binary)", names.join(", "));

    let Server { connection, address } = &mut server;
    let messages = connection.copy_out_raw(&copy).await.map_err(|error| failed(address, error))?;
    // Each message is one row, and the first has the header before it.
    let blocks =
        futures::stream::try_unfold((messages.fuse(), COPY_HEADER.len()), async |(mut messages, mut header)| {
            let mut block = Vec::with_capacity(BLOCK_BYTES + BLOCK_BYTES / 8);
            while block.len() < BLOCK_BYTES
                && let Some(row) = messages.try_next().await?
            {
                block.extend_from_slice(row.get(std::mem::take(&mut header)..).unwrap_or_default());
            }
            Ok((!block.is_empty()).then_some((block, (messages, 0))))
        });
    let decoding = |block: Vec<u8>| {
        let fields = fields.clone();
        blocking(move || decode(&fields, &block))
    };
    let mut chunks =
        blocks.map_err(|error| failed(address, error)).map_ok(decoding).try_buffered(cores().min(8)).boxed();
    let mut writer = TableWriter::new(staging, progress);
    while let Some(chunk) = chunks.try_next().await? {
        writer.write(chunk).await?;
    }
    Ok(NewRows { moment, ..writer.finish(schema).await?.into() })
}

async fn describe(server: &mut Server, query: &str) -> Result<Vec<PgColumn>> {
    let prepared = server.connection.prepare(AssertSqlSafe(query).into_sql_str()).await;
    match prepared.map_err(|error| failed(&server.address, error))?.columns() {
        [] => Err(Error::failed("the query gives no columns").hint("it must be one `select`")),
        columns => Ok(columns.to_vec()),
    }
}

/// A bare null fits any comparison, but `null - interval '1 day'` would be taken for an interval.
fn null_of(kind: Option<ColumnType>) -> &'static str {
    match kind {
        Some(ColumnType::Timestamp) => "(null::timestamptz)",
        Some(ColumnType::Date) => "(null::date)",
        _ => "null",
    }
}

/// `COPY` takes no parameters. The value goes in a setting, so that it is never part of the query's text.
async fn bind(server: &mut Server, setting: &str, cursor: &Cursor, column: &PgColumn) -> Result<String> {
    let oid = column.type_info().oid().map_or(0, |oid| oid.0).to_string();
    let set = "select format_type(oid, -1), typcollation <> 0, typtype = 'e', set_config('puppi.' || $3, $2, true)
               from pg_type where oid = $1::oid";
    let found = server.fetch::<(String, bool, bool, String)>(set, &[&oid, &cursor.text, setting]).await?.pop();
    let (kind, is_text, is_enum, _) = found.unwrap_or_default();
    if is_enum {
        return Err(Error::failed(format!(
            "the cursor column \"{}\" is an enum, whose order puppi cannot know",
            column.name()
        ))
        .hint("use a number, a timestamp, a date or text"));
    }
    // The greatest cursor is found by its bytes, so the server must compare by them too.
    let order = if is_text { " collate \"C\"" } else { "" };
    Ok(format!("(current_setting('puppi.{setting}')::{kind}{order})"))
}
