//! Adding rows to a destination's table, in the types of its columns.

use std::ops::Range;

use bytes::Bytes;
use futures::{SinkExt, StreamExt, TryStreamExt};
use itertools::Itertools;
use puppi_core::columns::encoding::{Encoding, ReadColumn};
use puppi_core::declare::producer::WriteMode;
use puppi_core::declare::schema::ColumnType;
use puppi_core::fail_point::step;
use puppi_core::{Context, Error, Result};
use puppi_postgres::driver::types::Type;
use puppi_table::threads::blocking;
use puppi_table::{Progress, Table};

use super::columns::{self, Column};
use super::encode::{self, TableColumn, encode, fits, type_name};
use super::table::{PARTS, TableDelivery, column_name, kept_name};

/// Its columns are `place`, which has the rows' order, and `c0`, `c1` and so on.
pub(super) const INCOMING: &str = "pg_temp.puppi_incoming";

/// A statement for each rising sequence that fills one of the columns `$2`, which moves it past that column's values.
const SEQUENCES: &str = "
    select distinct format(
      'select setval(%s, least(top, %s)::bigint) from (select max(%I) top from %s) found, %s where top >= last_value + is_called::int',
      seqrelid, seqmax, attname, attrelid::regclass, seqrelid::regclass)
    from parts join pg_attribute on attrelid = part and attname in (select json_array_elements_text($2::json))
      join lateral (
        select objid from pg_depend
        where (classid, refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, 'pg_class'::regclass, attrelid, attnum)
        union select refobjid from pg_attrdef own join pg_depend on (classid, objid) = ('pg_attrdef'::regclass, own.oid)
        where (adrelid, adnum) = (attrelid, attnum)) used (sequence) on true
      join pg_sequence on seqrelid = sequence and seqincrement > 0
    where atttypid in ('int2'::regtype, 'int4'::regtype, 'int8'::regtype, 'numeric'::regtype)
      and has_column_privilege(attrelid, attnum, 'select')
      and has_sequence_privilege(seqrelid, 'update') and has_sequence_privilege(seqrelid, 'select')";

/// A column on its way to the table.
pub(super) struct Route {
    /// Quoted, in the table and in [`INCOMING`].
    name: String,
    staged: String,
    /// The type that it is sent as, and its name.
    sent: (Type, String),
    is_sent_as_stored: bool,
    /// The staged value as the table will hold it.
    converted: String,
    /// Holds for a staged value that the conversion would cut.
    is_cut: Option<String>,
    full_type: String,
}

impl Route {
    fn new(index: usize, encoding: Encoding, target: &Column) -> Self {
        let (staged, plain) = (format!("c{index}"), &target.plain_type);
        // A cast would cut text to its length, where assignment refuses it. Numbers and times are rounded by both.
        let stored = if ["N", "D", "T"].contains(&&*target.category) { &target.full_type } else { plain };
        let (text, is_timestamp) = ((Type::TEXT, "text".to_owned()), encoding.kind() == Some(ColumnType::Timestamp));
        let direct = target.kind.clone().filter(|kind| fits(encoding, kind));
        let (json, assigned) = ((Type::JSONB, "jsonb".to_owned()), format!("{staged}::{stored}"));
        let (sent, converted) = match (direct.clone(), &target.kind) {
            (Some(kind), _) => ((kind, plain.clone()), assigned.clone()),
            _ if encoding.kind().is_none() => (text, format!("null::{plain}")),
            (_, Some(Type::JSON_ARRAY | Type::JSONB_ARRAY)) if encoding == Encoding::Json => {
                let items = format!("array(select nullif(item, 'null') from jsonb_array_elements({staged}) item)");
                (json, format!("case when {staged} is not null then {items}::{plain} end"))
            }
            _ if encoding == Encoding::Json && ["A", "C"].contains(&&*target.category) => (
                json,
                format!("(select own from jsonb_to_record(jsonb_build_object('own', {staged})) given (own {plain}))"),
            ),
            (_, Some(Type::INT2 | Type::INT4 | Type::INT8)) => (text, format!("{staged}::numeric::{plain}")),
            _ => (text, assigned.clone()),
        };
        let has_time = |value: &str| format!("{value}::timestamp <> {value}::date");
        let is_cut = match target.kind.as_ref().filter(|_| encoding.kind().is_some()) {
            Some(&Type::INT2 | &Type::INT4 | &Type::INT8) if direct.is_none() => {
                Some(format!("{staged}::numeric % 1 <> 0"))
            }
            Some(&Type::DATE) if direct.is_none() => Some(has_time(&staged)),
            Some(&Type::DATE_ARRAY) if encoding == Encoding::Json => Some(format!(
                "exists (select from jsonb_to_record(jsonb_build_object('own', {staged})) given (own text[]), unnest(own) item where {})",
                has_time("item")
            )),
            Some(&Type::TIME | &Type::TIMETZ) if is_timestamp => Some(format!("{staged} is not null")),
            Some(&Type::NAME | &Type::CHAR) => Some(format!("{assigned}::text <> {staged}")),
            // One such as `interval day` drops the smaller units.
            Some(&Type::INTERVAL) if stored.contains(' ') && !stored.contains("second") => {
                Some(format!("{assigned} <> {staged}::interval"))
            }
            _ => None,
        };
        let is_sent_as_stored = is_cut.is_none() && (direct.is_some() || encoding.kind().is_none());
        let (name, full_type) = (column_name(&target.name), target.full_type.clone());
        Self { name, staged, sent, is_sent_as_stored, converted, is_cut, full_type }
    }
}

impl TableDelivery<'_> {
    /// Gives the number of rows that the table gained.
    pub async fn add(&self, from: &Table, rows: Range<u64>, progress: &Progress) -> Result<u64> {
        let sent = rows.end - rows.start;
        if sent == 0 {
            return Ok(0);
        }
        let (routes, table) = (self.routes(from.columns()).await?, &self.table);
        let names = routes.iter().map(|route| &route.name).join(", ");
        // `copy` is refused by a view and by row-level security, and passes over rules.
        let takes_copy = "not relhasrules and not row_security_active(oid) from pg_class where oid = $1::regclass";
        let insert = format!("insert into {table} ({names}) overriding system value");
        let added = match &self.to.write {
            WriteMode::Merge(key) => {
                let converted = self.stage(&routes, from, rows, progress).await?;
                self.drain(&self.merge(key, &routes, &converted, &insert).await?).await?
            }
            _ if routes.iter().all(|route| route.is_sent_as_stored)
                && self.session.value(takes_copy, &[table]).await? =>
            {
                self.copy(&format!("{table} ({names})"), &routes, from, rows, progress).await.map(|()| sent)?
            }
            _ => {
                let converted = self.stage(&routes, from, rows, progress).await?;
                self.drain(&format!("{insert} select {converted} from {INCOMING} order by place")).await?
            }
        };
        self.advance_sequences(from.columns()).await.map(|()| added)
    }

    /// Runs the statement that reads the staged rows, and drops them. Gives how many rows it changed.
    pub(super) async fn drain(&self, statement: &str) -> Result<u64> {
        let changed = self.session.change(statement).await?;
        self.session.execute(&format!("drop table {INCOMING}")).await.map(|()| changed)
    }

    /// Copies rows into [`INCOMING`], and gives the expressions that read them from there in the table's types.
    pub(super) async fn stage(
        &self,
        routes: &[Route],
        from: &Table,
        rows: Range<u64>,
        progress: &Progress,
    ) -> Result<String> {
        let names = routes.iter().map(|route| &route.staged).join(", ");
        let staged = routes.iter().map(|route| format!("{} {}", route.staged, route.sent.1)).join(", ");
        let place = "place bigint generated always as identity (cache 10000)";
        self.session.execute(&format!("create table {INCOMING} ({staged}, {place})")).await?;
        self.copy(&format!("{INCOMING} ({names})"), routes, from, rows, progress).await?;
        self.session.execute(&format!("analyze {INCOMING}")).await?;
        for Route { name, staged, is_cut, full_type, .. } in routes {
            let Some(is_cut) = is_cut else { continue };
            let first = format!("(select {staged}::text from {INCOMING} where {is_cut} order by place limit 1)");
            if let Some(value) = self.session.value::<Option<String>>(&first, &[]).await? {
                return Err(Error::invalid(format!(
                    "the value {value} would be cut to fit the {full_type} column {name}"
                ))
                .hint("convert it in a model, or change the column's type"));
            }
        }
        Ok(routes.iter().map(|route| &route.converted).join(", "))
    }

    /// Of the rows with one key, the last wins. The table needs no unique index for it.
    async fn merge(&self, key: &[String], routes: &[Route], converted: &str, insert: &str) -> Result<String> {
        let key = key.iter().map(|name| column_name(name)).collect_vec();
        let (of_key, others): (Vec<_>, Vec<_>) = routes.iter().partition(|route| key.contains(&route.name));
        self.check_keys(&of_key).await?;
        let (table, names) = (&self.table, routes.iter().map(|route| &route.name).join(", "));
        let listed = routes.iter().positions(|route| key.contains(&route.name)).map(|index| index + 1).join(", ");
        let same = key.iter().map(|name| format!("old.{name} = new.{name}")).join(" and ");
        let update = match others.iter().map(|Route { name, .. }| format!("{name} = new.{name}")).join(", ") {
            none if none.is_empty() => none,
            changes => format!(", updated as (update {table} old set {changes} from new where {same})"),
        };
        Ok(format!(
            "with new ({names}) as (select distinct on ({listed}) {converted} from {INCOMING} order by {listed}, puppi_incoming.place desc) {update}
             {insert} select * from new where not exists (select from {table} old where {same})"
        ))
    }

    async fn check_keys(&self, key: &[&Route]) -> Result<()> {
        for Route { name, staged, .. } in key {
            if self.session.value(&format!("exists (select from {INCOMING} where {staged} is null)"), &[]).await? {
                return Err(Error::failed(format!(
                    "the key column {name} has a null, so its row could never be matched"
                )));
            }
        }
        if key.iter().all(|route| route.sent.1 == route.full_type) {
            return Ok(());
        }
        let [staged, converted, names] = [
            |route: &Route| route.staged.clone(),
            |route: &Route| route.converted.clone(),
            |route: &Route| route.name.clone(),
        ]
        .map(|part: fn(&Route) -> String| key.iter().map(|route| part(route)).join(", "));
        let joined = format!(
            "(select concat_ws(', ', {converted}) from (select distinct {staged} from {INCOMING}) own group by {converted} having count(*) > 1 limit 1)"
        );
        match self.session.value::<Option<String>>(&joined, &[]).await? {
            Some(value) => {
                Err(Error::invalid(format!("several keys would become {value} in {names}, and only one row be kept"))
                    .hint("give the table's key a type that tells them apart"))
            }
            None => Ok(()),
        }
    }

    /// So that the next row which takes its number from a sequence does not meet one of ours.
    async fn advance_sequences(&self, columns: &[ReadColumn]) -> Result<()> {
        let names = serde_json::json!(columns.iter().map(|column| kept_name(&column.name)).collect_vec()).to_string();
        for statement in self.session.fetch(&format!("{PARTS} {SEQUENCES}"), &[&self.table, &names]).await? {
            self.session.execute(statement.get(0)).await?;
        }
        Ok(())
    }

    pub(super) async fn routes(&self, columns: &[ReadColumn]) -> Result<Vec<Route>> {
        let there = columns::of_table(&self.session, &self.table).await?;
        let route = |(index, ReadColumn { name, encoding }): (usize, &ReadColumn)| {
            let target = there.iter().find(|there| there.name == kept_name(name)).ok_or_else(|| {
                let (table, name, kind) = (&self.table, column_name(name), type_name(*encoding));
                Error::failed(format!("the table {table} has no column {name}")).hint(format!(
                    "set onNewColumn: \"add\", leave it out in a model, or add it: alter table {table} add column {name} {kind}"
                ))
            })?;
            Ok(Route::new(index, *encoding, target))
        };
        columns.iter().enumerate().map(route).collect()
    }

    async fn copy(
        &self,
        into: &str,
        routes: &[Route],
        from: &Table,
        rows: Range<u64>,
        progress: &Progress,
    ) -> Result<()> {
        let failed = |error| self.session.failed(error);
        let is_mixed =
            |column: &ReadColumn| from.observed().column(&column.name).is_some_and(|own| own.types.len() > 1);
        let target = |(route, column): (&Route, _)| TableColumn {
            kind: route.sent.0.clone(),
            mixed: is_mixed(column),
            rounds: route.full_type.contains('(') && !route.full_type.contains("(6)"),
        };
        let targets = routes.iter().zip(from.columns()).map(target).collect_vec();
        let encoding = move |batch: puppi_table::Batch| {
            let targets = targets.clone();
            blocking(move || Ok((batch.rows(), encode(&batch, &targets)?.freeze())))
        };
        let mut blocks = from.read(rows).map_ok(encoding).try_buffered(2).boxed();
        let copy = self.session.connection.copy_in(&format!("copy {into} from stdin (format binary)")).await;
        let mut copy = std::pin::pin!(copy.map_err(failed)?);
        copy.send(Bytes::from_static(encode::HEADER)).await.map_err(failed)?;
        while let Some((rows, block)) = blocks.try_next().await? {
            copy.send(block).await.map_err(failed)?;
            progress.add(rows as u64);
            step("deliver.rows").context("cannot deliver")?;
        }
        copy.send(Bytes::from_static(encode::END)).await.map_err(failed)?;
        copy.finish().await.map(drop).map_err(failed)
    }
}
