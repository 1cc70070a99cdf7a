//! One delivery to a table, in one transaction. The table itself is never dropped, so its views and grants stay.

use std::ops::Range;

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use puppi_core::columns::encoding::{Encoding, ReadColumn};
use puppi_core::declare::producer::WriteMode;
use puppi_core::declare::setting::Setting;
use puppi_core::fail_point::step;
use puppi_core::sql_text::identifier;
use puppi_core::state::place::{Content, Place};
use puppi_core::{AssetKey, Context, Error, Result};
use puppi_table::threads::blocking;
use puppi_table::{Progress, Table};

use super::encode::{TableColumn, encode, fits, type_name};
use super::{COPY_HEADER, Server, failed, oid};

/// Beside the table, it says what each destination last delivered. It commits with the rows, which the catalog cannot.
const RECEIPTS: &str = "puppi_deliveries";
pub(super) const INCOMING: &str = "pg_temp.puppi_incoming";
const LOCK: &str = "select pg_advisory_xact_lock(hashtext('puppi'), hashtext($1))";
const PLACE: &str = "puppi_place";

pub struct PostgresDestination {
    pub url: Setting,
    pub schema: Option<String>,
    pub table: String,
    pub write: WriteMode,
}

pub struct TableDelivery<'a> {
    pub(super) server: Server,
    to: &'a PostgresDestination,
    key: &'a AssetKey,
    /// Quoted, with their schema.
    pub(super) table: String,
    receipts: String,
    /// Whether this delivery made the table or cleared it.
    pub(super) emptied: bool,
}

/// The table as a delivery finds it.
pub struct Found {
    pub place: Place,
    /// Its number, which a table that is made anew does not have.
    pub stamp: String,
    pub has_rows: bool,
}

/// The write that a table last got. With its time, it names one even among projects whose ids are the same.
#[derive(PartialEq)]
pub struct Receipt {
    pub asset: String,
    pub materialization: String,
    pub written_at: String,
}

/// A column on its way to the table.
pub(super) struct Route {
    name: String,
    /// The type that it is sent as, and its name.
    sent: (u32, String),
    /// What turns that into the table's type, unless it is that already.
    conversion: Option<String>,
}

impl<'a> TableDelivery<'a> {
    /// Waits for other deliveries to the table, and creates it with these columns if it is not there.
    /// `None` if it is not, and there are none to create it with.
    pub async fn begin(
        url: &str,
        to: &'a PostgresDestination,
        key: &'a AssetKey,
        columns: &[ReadColumn],
    ) -> Result<Option<Self>> {
        let mut server = Server::connect(url).await?;
        server.execute("begin isolation level read committed".into()).await?;
        // The lock comes first, since the server would go on remembering that it had found no such table.
        server.fetch::<()>(LOCK, &[&to.table]).await?;
        let name = to.schema.iter().chain([&to.table]).map(|name| identifier(name)).join(".");
        let home =
            "select coalesce((select relnamespace::regnamespace::text from pg_class where oid = to_regclass($1)),
                                    nullif($2, ''), quote_ident(current_schema()), 'public')";
        let schema = to.schema.as_deref().map(identifier).unwrap_or_default();
        let schema = server.fetch::<(String,)>(home, &[&name, &schema]).await?.into_iter().map(|(name,)| name).join("");
        let (table, receipts) = (format!("{schema}.{}", identifier(&to.table)), format!("{schema}.{RECEIPTS}"));
        let mut delivery = Self { server, to, key, table, receipts, emptied: false };
        if !delivery.exists(&delivery.table.clone()).await? {
            if columns.is_empty() {
                return Ok(None);
            }
            delivery.create(&schema, columns).await?;
        }
        Ok(Some(delivery))
    }

    pub(super) async fn is(&mut self, condition: &str, parameters: &[&str]) -> Result<bool> {
        Ok(self.server.fetch::<(bool,)>(&format!("select {condition}"), parameters).await? == [(true,)])
    }

    async fn exists(&mut self, table: &str) -> Result<bool> {
        self.is("to_regclass($1) is not null", &[table]).await
    }

    async fn create(&mut self, schema: &str, columns: &[ReadColumn]) -> Result<()> {
        if self.is("to_regnamespace($1) is null", &[schema]).await? {
            self.server.fetch::<()>(LOCK, &[RECEIPTS]).await?;
            self.server.execute(format!("create schema if not exists {schema}")).await?;
        }
        let mut parts = columns
            .iter()
            .map(|column| format!("{} {}", identifier(&column.name), type_name(column.encoding)))
            .collect_vec();
        if let WriteMode::Merge(key) = &self.to.write {
            parts.push(format!("primary key ({})", key.iter().map(|name| identifier(name)).join(", ")));
        }
        self.emptied = true;
        self.server.execute(format!("create table {} ({})", self.table, parts.join(", "))).await
    }

    /// What the table last got from this destination; or else from `input` under another key, which it may have had.
    pub async fn receipt(&mut self, input: &AssetKey) -> Result<Option<Receipt>> {
        if self.emptied || !self.exists(&self.receipts.clone()).await? {
            return Ok(None);
        }
        let select = format!(
            "select asset, materialization, written_at from {} where target = $1 and (destination = $2 or asset = $3)
             order by destination = $2 desc limit 1",
            self.receipts
        );
        let mut found = self.server.fetch(&select, &[&self.to.table, self.key.as_str(), input.as_str()]).await?;
        Ok(found.pop().map(|(asset, materialization, written_at)| Receipt { asset, materialization, written_at }))
    }

    pub async fn look(&mut self) -> Result<Found> {
        let may_ask =
            self.is("coalesce(has_function_privilege(to_regprocedure('pg_control_system()'), 'execute'), false)", &[]);
        let system = if may_ask.await? { "(select system_identifier from pg_control_system())" } else { "null" };
        let select = format!(
            "select concat_ws('/', {system}, current_database(), relnamespace::regnamespace, relname), oid::text,
                    concat_ws(':', case when not (here <<= '127.0.0.0/8' or here = '::1') then host(here) end, current_setting('port')),
                    exists (select from {}) from inet_server_addr() here, pg_class where oid = $1::regclass",
            self.table
        );
        let found = self.server.fetch(&select, &[&self.table]).await?.pop();
        let (name, stamp, server, has_rows) = found.ok_or_else(|| Error::failed("PostgreSQL gave no answer"))?;
        Ok(Found { place: Place { name, server }, stamp, has_rows })
    }

    pub async fn count(&mut self) -> Result<u64> {
        self.count_where("true", &[]).await
    }

    /// How many of the table's rows are not those that puppi `left` there.
    pub async fn count_others(&mut self, left: &Content) -> Result<u64> {
        match &left.transaction {
            Some(own) => self.count_where("xmin <> $1::text::xid", &[&own.to_string()]).await,
            None => Ok(self.count().await?.saturating_sub(left.rows)),
        }
    }

    async fn count_where(&mut self, condition: &str, parameters: &[&str]) -> Result<u64> {
        let select = format!("select count(*) from {} where {condition}", self.table);
        Ok(self.server.fetch::<(i64,)>(&select, parameters).await?.iter().map(|(rows,)| *rows as u64).sum())
    }

    /// The number that each row of this delivery carries. A view's rows have none, and a trigger's may have others.
    pub async fn transaction(&mut self) -> Result<Option<u64>> {
        let select =
            "select txid_current() % 4294967296 from pg_class where oid = $1::regclass and relkind in ('r', 'p')
                      and not exists (select from pg_trigger where tgrelid = $1::regclass and not tgisinternal)";
        Ok(self.server.fetch::<(i64,)>(select, &[&self.table]).await?.pop().map(|(number,)| number as u64))
    }

    /// Whether the table has the rows that puppi `left` there, and no others.
    pub async fn has_only(&mut self, left: &Content) -> Result<bool> {
        if self.count().await? != left.rows {
            return Ok(false);
        }
        let Some(sum) = left.transaction_sum else { return Ok(true) };
        let found = format!("(select coalesce(sum(xmin::text::bigint), 0) % 18446744073709551616 from {})", self.table);
        self.is(&format!("{found} = $1::numeric"), &[&sum.to_string()]).await
    }

    /// Gives the number of rows that the table gained.
    pub async fn add(&mut self, from: &Table, rows: Range<u64>, progress: &Progress) -> Result<u64> {
        let sent = rows.end - rows.start;
        if sent == 0 {
            return Ok(0);
        }
        let routes = self.routes(from.columns()).await?;
        let names = routes.iter().map(|route| &route.name).join(", ");
        if !matches!(self.to.write, WriteMode::Merge(_)) && routes.iter().all(|route| route.conversion.is_none()) {
            return self.copy(&format!("{} ({names})", self.table), &routes, from, rows, progress).await.map(|()| sent);
        }
        let converted = self.stage(&routes, from, rows, progress).await?;
        let insert = format!("insert into {} ({names}) overriding system value", self.table);
        let statement = match &self.to.write {
            WriteMode::Merge(key) => self.merge(key, &routes, &converted, &insert).await?,
            _ => format!("{insert} select {converted} from {INCOMING} order by {PLACE}"),
        };
        let added = self.server.change(statement).await?;
        self.server.execute(format!("drop table {INCOMING}")).await.map(|()| added)
    }

    /// Copies rows into [`INCOMING`], and gives the expressions that read them from there in the table's types.
    pub(super) async fn stage(
        &mut self,
        routes: &[Route],
        from: &Table,
        rows: Range<u64>,
        progress: &Progress,
    ) -> Result<String> {
        let names = routes.iter().map(|route| &route.name).join(", ");
        let staged = routes.iter().map(|route| format!("{} {}", route.name, route.sent.1)).join(", ");
        let place = format!("{PLACE} bigint generated always as identity (cache 10000)");
        self.server.execute(format!("create table {INCOMING} ({staged}, {place})")).await?;
        self.copy(&format!("{INCOMING} ({names})"), routes, from, rows, progress).await?;
        self.server.execute(format!("analyze {INCOMING}")).await?;
        Ok(routes.iter().map(|route| route.conversion.as_ref().unwrap_or(&route.name)).join(", "))
    }

    /// Of the rows with one key, the last wins. The table needs no unique index for it.
    async fn merge(&mut self, key: &[String], routes: &[Route], converted: &str, insert: &str) -> Result<String> {
        let key = key.iter().map(|name| identifier(name)).collect_vec();
        for name in &key {
            if self.is(&format!("exists (select from {INCOMING} where {name} is null)"), &[]).await? {
                return Err(Error::failed(format!(
                    "the key column {name} has a null, so its row could never be matched"
                )));
            }
        }
        let (table, listed, names) = (&self.table, key.join(", "), routes.iter().map(|route| &route.name).join(", "));
        let same = key.iter().map(|name| format!("old.{name} = new.{name}")).join(" and ");
        let others = routes.iter().map(|route| &route.name).filter(|name| !key.contains(name));
        let update = match others.map(|name| format!("{name} = new.{name}")).join(", ") {
            none if none.is_empty() => none,
            changes => format!(", updated as (update {table} old set {changes} from new where {same})"),
        };
        Ok(format!(
            "with new ({names}) as (select distinct on ({listed}) {converted} from {INCOMING} order by {listed}, {PLACE} desc) {update}
             {insert} select * from new where not exists (select from {table} old where {same})"
        ))
    }

    pub(super) async fn routes(&mut self, columns: &[ReadColumn]) -> Result<Vec<Route>> {
        // A cast to a domain cuts text to its length. Its base type does not, and assignment then refuses the value.
        let select = "with recursive typed (name, kind) as (
                        select attname::text, atttypid from pg_attribute
                        where attrelid = $1::regclass and attnum > 0 and not attisdropped
                        union all select name, typbasetype from typed join pg_type on oid = kind where typtype = 'd')
                      select name, kind::bigint, format_type(kind, -1), typcategory = 'A'
                      from typed join pg_type on oid = kind where typtype <> 'd'";
        let there = self.server.fetch::<(String, i64, String, bool)>(select, &[&self.table]).await?;
        let route = |ReadColumn { name: own, encoding }: &ReadColumn| {
            let name = identifier(own);
            let (_, target, kind, is_array) = there.iter().find(|(there, ..)| there == own).ok_or_else(|| {
                Error::failed(format!("the table {} has no column {name}", self.table)).hint(format!(
                    "leave it out in a model, or add it: alter table {} add column {name} {}",
                    self.table,
                    type_name(*encoding)
                ))
            })?;
            let (sent, conversion) = match encoding {
                _ if fits(*encoding, *target as u32) => ((*target as u32, kind.clone()), None),
                Encoding::Json if *is_array => {
                    let row = format!("jsonb_to_record(jsonb_build_object('items', {name})) as given (items {kind})");
                    ((oid::JSONB, "jsonb".into()), Some(format!("(select items from {row})")))
                }
                _ => ((oid::TEXT, "text".into()), Some(format!("{name}::{kind}"))),
            };
            Ok(Route { name, sent, conversion })
        };
        columns.iter().map(route).collect()
    }

    async fn copy(
        &mut self,
        into: &str,
        routes: &[Route],
        from: &Table,
        rows: Range<u64>,
        progress: &Progress,
    ) -> Result<()> {
        let Server { connection, address } = &mut self.server;
        let failed = |error| failed(address, error);
        let is_mixed =
            |column: &ReadColumn| from.observed().column(&column.name).is_some_and(|own| own.types.len() > 1);
        let target = |(route, column): (&Route, _)| TableColumn { kind: route.sent.0, mixed: is_mixed(column) };
        let targets = routes.iter().zip(from.columns()).map(target).collect_vec();
        let encoding = move |batch: puppi_table::Batch| {
            let targets = targets.clone();
            blocking(move || Ok((batch.rows(), encode(&batch, &targets)?)))
        };
        let mut blocks = from.read(rows).map_ok(encoding).try_buffered(2).boxed();
        let mut copy =
            connection.copy_in_raw(&format!("copy {into} from stdin (format binary)")).await.map_err(failed)?;
        copy.send(COPY_HEADER).await.map_err(failed)?;
        while let Some((rows, block)) = blocks.try_next().await? {
            copy.send(block).await.map_err(failed)?;
            progress.add(rows as u64);
            step("deliver.rows").context("cannot deliver")?;
        }
        copy.send(&[0xff, 0xff][..]).await.map_err(failed)?;
        copy.finish().await.map(drop).map_err(failed)
    }

    /// Commits the rows together with `receipt`. Older receipts for what it replaces no longer hold.
    pub async fn commit(mut self, receipt: Option<Receipt>) -> Result<()> {
        let (receipts, table, key) = (self.receipts.clone(), &self.to.table, self.key.as_str());
        if self.exists(&receipts).await? {
            let (emptied, input) = (self.emptied, receipt.as_ref().map_or("", |receipt| &receipt.asset));
            let delete =
                format!("delete from {receipts} where target = $1 and ({emptied} or destination = $2 or asset = $3)");
            self.server.fetch::<()>(&delete, &[table, key, input]).await?;
        } else if receipt.is_some() {
            self.server.fetch::<()>(LOCK, &[RECEIPTS]).await?;
            let columns = "target text, destination text, asset text not null, materialization text not null,
                           written_at text not null, primary key (target, destination)";
            self.server.execute(format!("create table if not exists {receipts} ({columns})")).await?;
        }
        if let Some(Receipt { asset, materialization, written_at }) = &receipt {
            let insert = format!("insert into {receipts} values ($1, $2, $3, $4, $5)");
            self.server.fetch::<()>(&insert, &[table, key, asset, materialization, written_at]).await?;
        }
        step("deliver.commit").context("cannot deliver")?;
        self.server.execute("commit".into()).await
    }
}
