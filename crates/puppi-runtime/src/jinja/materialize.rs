//! From a node's query to the rows that it adds and those that they replace, as dbt's materializations would have it.

use itertools::Itertools;
use puppi_core::columns::encoding::{Encoding, ReadColumn};
use puppi_core::declare::dialect::Dialect;
use puppi_core::sql_text::identifier;
use puppi_core::wording::listed;
use puppi_core::{Error, Result};
use puppi_sql::cursor::without_ending;
use puppi_sql::{ANNOTATED, type_name};

use super::project::{Kind, Node};
use super::render::{Attempt, Render, Stage};
use crate::Rendered;

const NOW: &str = "cast(now() as timestamp)";

/// The query of a node that has stored nothing.
pub fn first_run(node: &Node, sql: &str) -> String {
    if node.kind != Kind::Snapshot {
        return sql.to_owned();
    }
    let added =
        Snapshot(node).added().into_iter().map(|(name, value)| format!("{value} as {}", identifier(&name))).join(", ");
    format!("select *, {added} from {} as given", nested(sql))
}

pub fn rows(render: &Render) -> Result<Rendered> {
    let (node, sql) = (&*render.node, render.sql()?);
    let Stage::Run(attempt) = &render.stage else { return Err(Error::invalid("there is no attempt")) };
    let Some(latest) =
        attempt.given.latest.as_ref().filter(|_| node.has_batches() && attempt.given.overrides.is_none())
    else {
        return Ok(Rendered { rows: first_run(node, &sql), replaced: None });
    };
    let batch = Batch {
        render,
        attempt,
        stored: attempt.columns(&format!("select * from {}", identifier(latest)))?,
        latest: identifier(&format!("{latest}{ANNOTATED}")),
        output: identifier(&latest.replace("@latest", "@output")),
    };
    if node.kind == Kind::Snapshot { batch.snapshot(&sql) } else { batch.incremental(&sql) }
}

fn nested(sql: &str) -> String {
    format!("({}\n)", without_ending(sql))
}

fn find<'a>(columns: &'a [ReadColumn], name: &str) -> Option<&'a ReadColumn> {
    columns.iter().find(|own| own.name.eq_ignore_ascii_case(name.trim_matches('"')))
}

fn lacking<'a>(columns: &'a [ReadColumn], others: &'a [ReadColumn]) -> impl Iterator<Item = &'a ReadColumn> {
    columns.iter().filter(|own| find(others, &own.name).is_none())
}

/// The parts of `unique_key`. One text can list several columns.
fn keys(node: &Node) -> Vec<&str> {
    let parts = |own| if str::contains(own, ['(', '\'']) { vec![own] } else { own.split(',').map(str::trim).collect() };
    node.list("unique_key").into_iter().flat_map(parts).collect()
}

struct Batch<'a> {
    render: &'a Render,
    attempt: &'a Attempt,
    stored: Vec<ReadColumn>,
    /// The stored rows with their numbers, and the batch, as SQL names them.
    latest: String,
    output: String,
}

impl Batch<'_> {
    /// A column of `table`, which has `given`, as an insert into a column like `wanted` would store it.
    fn inserted(&self, table: &str, given: &[ReadColumn], wanted: &ReadColumn) -> String {
        use Encoding::{Decimal, Json, Nested, Null, Tagged, WideDecimal};
        let own = find(given, &wanted.name);
        let value = own.map_or("null".into(), |own| format!("{table}.{}", identifier(&own.name)));
        match wanted.encoding {
            same if own.is_some_and(|own| own.encoding == same) => value,
            Null | Nested(_) | Tagged | Json => value,
            // PostgreSQL's plain `numeric` rounds nothing.
            Decimal(_) | WideDecimal(_) if self.render.templates().dialect == Dialect::Postgres => {
                format!("cast({value} as numeric)")
            }
            other => format!("cast({value} as {})", type_name(other)),
        }
    }

    fn select(&self, wanted: &[ReadColumn], value: impl Fn(&ReadColumn) -> String) -> String {
        format!("select {}", wanted.iter().map(|own| format!("{} as {}", value(own), identifier(&own.name))).join(", "))
    }

    /// The columns that the table is to have, by `on_schema_change`.
    fn wanted(&self, given: &[ReadColumn]) -> Result<Vec<ReadColumn>> {
        let (stored, policy) = (&self.stored[..], self.render.node.setting("on_schema_change").as_str());
        let is_retyped = |own: &&ReadColumn| {
            let kinds = own.encoding.kind().zip(find(given, &own.name).and_then(|now| now.encoding.kind()));
            kinds.is_some_and(|(before, now)| before != now)
        };
        let changed = |columns: Vec<&ReadColumn>, how: &str| match columns.is_empty() {
            true => Ok(stored.to_vec()),
            false => Err(Error::invalid(format!("{how} {}", listed(columns.iter().map(|own| &own.name))))
                .hint("set `on_schema_change`, or build it again with --full-refresh")),
        };
        let added = lacking(given, stored).cloned();
        match policy.unwrap_or_default() {
            "append_new_columns" => Ok(stored.iter().cloned().chain(added).collect()),
            "sync_all_columns" => {
                let kept = stored
                    .iter()
                    .filter_map(|own| find(given, &own.name).map(|now| if is_retyped(&own) { now } else { own }));
                Ok(kept.cloned().chain(added).collect())
            }
            "fail" => {
                let all = lacking(given, stored).chain(lacking(stored, given)).chain(stored.iter().filter(is_retyped));
                changed(all.collect(), "`on_schema_change` is fail, and its query and its stored rows differ in")
            }
            _ => changed(lacking(stored, given).collect(), "its query no longer gives the stored column"),
        }
    }

    fn incremental(&self, sql: &str) -> Result<Rendered> {
        let (node, latest, given) = (&*self.render.node, &self.latest, self.attempt.columns(sql)?);
        let (wanted, strategy) = (self.wanted(&given)?, node.setting("incremental_strategy"));
        let keys = if strategy == "append" { Vec::new() } else { keys(node) };
        let predicates = [node.list("predicates"), node.list("incremental_predicates")].concat();
        let predicates: Vec<_> =
            predicates.iter().map(|own| self.render.rendered(own)).try_collect().map_err(Error::invalid)?;
        let (old, new) = match strategy == "merge" {
            true => ("DBT_INTERNAL_DEST", "DBT_INTERNAL_SOURCE"),
            false => ("DBT_INCREMENTAL_TARGET", "batch"),
        };
        let merged = keys
            .iter()
            .map(|key| format!("{new}.{key} = {old}.{key}"))
            .chain(predicates.iter().map(|own| format!("({own})")))
            .join(" and ");
        let is_replaced = |batch: &str| match strategy == "merge" {
            true => format!("exists (select 1 from {batch} as {new} where {merged})"),
            false => {
                let named = keys.iter().enumerate().map(|(at, key)| format!("{key} as \"@{at}\"")).join(", ");
                let same = keys.iter().enumerate().map(|(at, key)| format!("\"@{at}\" = ({key})")).join(" and ");
                let more = predicates.iter().map(|own| format!(" and ({own})")).join("");
                format!("exists (select 1 from (select {named} from {batch}) as {new} where {same}){more}")
            }
        };

        let (updated, excluded) = (node.list("merge_update_columns"), node.list("merge_exclude_columns"));
        let is_among = |names: &[&str], own: &ReadColumn| {
            names.iter().any(|name| own.name.eq_ignore_ascii_case(name.trim_matches('"')))
        };
        let is_merge = strategy == "merge" && !keys.is_empty();
        let value = |own: &ReadColumn| match self.inserted(new, &given, own) {
            value if is_merge && (is_among(&excluded, own) || !updated.is_empty() && !is_among(&updated, own)) => {
                format!(
                    "case when {old}.\"@row\" is null then {value} else {} end",
                    self.inserted(old, &self.stored, own)
                )
            }
            value => value,
        };
        let join = if is_merge { format!(" left join {latest} as {old} on {merged}") } else { String::new() };
        let rows = format!("{} from {} as {new}{join}", self.select(&wanted, value), nested(sql));

        let numbers = format!("select \"@row\" from {latest} as {old}");
        let (rows, replaced) = match self.stored.iter().all(|own| wanted.contains(own)) {
            true if keys.is_empty() => (rows, None),
            true => {
                let replaced = format!("{numbers} where {}", is_replaced(&self.output));
                (rows, Some(replaced))
            }
            // A column is gone or has another type, so every row is written again.
            false => {
                let kept = self.select(&wanted, |own| self.inserted(old, &self.stored, own));
                let condition = if keys.is_empty() { "false".into() } else { is_replaced(&nested(&rows)) };
                (
                    format!("{kept} from {latest} as {old} where not coalesce({condition}, false) union all {rows}"),
                    Some(numbers),
                )
            }
        };
        let replaced =
            replaced.map(|own| if predicates.is_empty() { Ok(own) } else { self.render.reading_assets(&own) });
        Ok(Rendered { rows, replaced: replaced.transpose()? })
    }

    /// The batch is each version that is closed, and each that is opened.
    fn snapshot(&self, sql: &str) -> Result<Rendered> {
        let (snapshot, Self { stored, latest, output, .. }) = (Snapshot(&self.render.node), self);
        let (node, first) = (snapshot.0, first_run(snapshot.0, sql));
        let (given, own_columns) = (self.attempt.columns(&first)?, self.attempt.columns(sql)?);
        let wanted = stored.iter().chain(lacking(&given, stored)).cloned().collect_vec();
        let [id, updated_at, from, to, is_deleted] = Snapshot::COLUMNS.map(|own| snapshot.column(own));
        let [id_sql, from_sql, to_sql, deleted_sql] = [&id, &from, &to, &is_deleted].map(|own| identifier(own));
        let is_current = match node.setting("dbt_valid_to_current").as_str() {
            Some(value) => format!("({to_sql} is null or {to_sql} = {value})"),
            None => format!("{to_sql} is null"),
        };
        let checked = match node.list("check_cols")[..] {
            ["all"] => own_columns,
            _ if node.setting("strategy") != "check" => Vec::new(),
            ref names => self.attempt.columns(&format!("select {} from {} as given", names.join(", "), nested(sql)))?,
        };
        let has_changed = match node.setting("strategy") == "check" {
            true if lacking(&checked, stored).next().is_some() => "true".into(),
            true => {
                checked.iter().map(|own| format!("o.{0} is distinct from n.{0}", identifier(&own.name))).join(" or ")
            }
            false => format!("o.{from_sql} < n.{from_sql}"),
        };
        let deletes = snapshot.deletes();
        let was_deleted = if deletes == "new_record" && find(stored, &is_deleted).is_some() {
            format!("o.{deleted_sql} = 'True'")
        } else {
            "false".into()
        };
        let (keys, has_changed) = (keys(node), format!("({has_changed} or {was_deleted})"));
        let named = keys.iter().enumerate().map(|(at, key)| format!("{key} as \"@{at}\"")).join(", ");
        let same = (0..keys.len()).map(|at| format!("o.\"@{at}\" = n.\"@{at}\"")).join(" and ");

        // A stored version, with other values in some columns.
        let old_with = |changes: &[(&String, String)]| {
            self.select(&wanted, |own| match changes.iter().find(|(name, _)| name.eq_ignore_ascii_case(&own.name)) {
                Some((_, value)) => format!("cast({value} as {})", type_name(own.encoding)),
                None => self.inserted("o", stored, own),
            })
        };
        let opened = self.select(&wanted, |own| self.inserted("n", &given, own));
        let mut parts = vec![
            format!(
                "{} from \"@old\" as o join \"@new\" as n on {same} where {has_changed} qualify row_number() over (partition by o.\"@row\" order by n.{from_sql}) = 1",
                old_with(&[(&to, format!("n.{from_sql}"))])
            ),
            format!(
                "{opened} from \"@new\" as n left join \"@old\" as o on {same} where o.\"@row\" is null or {has_changed}"
            ),
        ];
        let gone = format!(
            "from \"@old\" as o where not exists (select 1 from \"@new\" as n where {same}) and not coalesce({was_deleted}, false)"
        );
        if deletes != "ignore" {
            parts.push(format!("{} {gone}", old_with(&[(&to, NOW.into())])));
        }
        if deletes == "new_record" {
            let own_id = hash(&[&format!("o.{id_sql}"), NOW]);
            let marks = [(&id, own_id), (&updated_at, NOW.into()), (&from, NOW.into()), (&is_deleted, "'True'".into())];
            parts.push(format!("{} {gone}", old_with(&marks)));
        }
        let rows = format!(
            "with \"@new\" as (select *, {named} from {} as given), \"@old\" as (select *, {named} from {latest} where {is_current}) {}",
            nested(&first),
            parts.iter().map(|own| format!("({own})")).join(" union all ")
        );
        let closed = format!("select {id_sql} from {output} where not {is_current}");
        Ok(Rendered {
            rows,
            replaced: Some(format!("select \"@row\" from {latest} where {is_current} and {id_sql} in ({closed})")),
        })
    }
}

fn hash(values: &[&str]) -> String {
    format!("md5({})", values.iter().map(|own| format!("coalesce(cast({own} as varchar), '')")).join(" || '|' || "))
}

struct Snapshot<'a>(&'a Node);

impl Snapshot<'_> {
    const COLUMNS: [&'static str; 5] =
        ["dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to", "dbt_is_deleted"];

    fn column(&self, usual: &str) -> String {
        self.0.setting("snapshot_meta_column_names")[usual].as_str().unwrap_or(usual).to_owned()
    }

    fn deletes(&self) -> &str {
        let before = if self.0.setting("invalidate_hard_deletes") == true { "invalidate" } else { "ignore" };
        self.0.setting("hard_deletes").as_str().unwrap_or(before)
    }

    /// The columns that a new version has besides its query's, and their values.
    fn added(&self) -> Vec<(String, String)> {
        let at = self.0.setting("updated_at").as_str().unwrap_or(NOW);
        let open = self.0.setting("dbt_valid_to_current").as_str().unwrap_or("null");
        let id = hash(&[self.0.list("unique_key"), vec![at]].concat());
        let values = [id, at.into(), at.into(), format!("coalesce(nullif({at}, {at}), {open})"), "'False'".into()];
        let count = if self.deletes() == "new_record" { 5 } else { 4 };
        Self::COLUMNS.iter().map(|own| self.column(own)).zip(values).take(count).collect()
    }
}
