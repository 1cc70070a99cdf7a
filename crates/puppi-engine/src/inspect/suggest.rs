//! Checks that all of an asset's published history passes.

use std::collections::BTreeSet;

use itertools::Itertools;
use puppi_core::declare::asset::{Asset, Role};
use puppi_core::declare::dialect::Dialect;
use puppi_core::declare::graph::Graph;
use puppi_core::declare::schema::ColumnType;
use puppi_core::sql_text::{identifier, literal};
use puppi_core::state::materialization::Materialization;
use puppi_core::state::rollback;
use puppi_core::{AssetKey, Result};
use puppi_sql::{Sql, Tables};
use puppi_table::{Table, Value};
use serde::Serialize;
use serde_json::{Map, json};
use ts_rs::TS;

use crate::Project;
use crate::store::reading::never_built;

const MOST_VALUES: usize = 12;
/// A key of two columns is looked for among so many.
const PAIRED_COLUMNS: usize = 6;

#[derive(Debug, Serialize, TS)]
pub struct Suggestion {
    pub key: AssetKey,
    /// How many published writes are still stored. They all pass.
    pub writes: usize,
    /// As the `checks` option takes them.
    #[ts(type = "Record<string, unknown>")]
    pub checks: Map<String, serde_json::Value>,
    /// The same, in the asset's language.
    pub code: String,
}

impl Project {
    pub async fn suggest(&self, key: &str) -> Result<Suggestion> {
        let (mut reading, deployment) = self.reading().await?;
        let (graph, asset) = (&deployment.manifest.assets, deployment.manifest.assets.find_table(key)?);
        let (all, states) = (reading.catalog.history(&asset.key).await?, reading.catalog.states().await?);
        let latest =
            states.get(&asset.key).and_then(|state| state.latest.as_ref()).ok_or_else(|| never_built(&asset.key))?;
        let mut published = std::iter::successors(Some(latest), |later| all.get(&later.status.replaced?)).collect_vec();
        if latest.write.part_change.is_some() {
            published = rollback::parts_of(&all, latest).values().rev().filter_map(|id| all.get(id)).collect();
        }
        let latest = *published.first().ok_or_else(|| never_built(&asset.key))?;
        // A write that the next one only added to is a part of it.
        let is_part_of = |one: &Materialization, later: &Materialization| {
            later.write.base() == Some(one.id) && later.write.only_adds_to(&one.write)
        };
        let earlier =
            published.iter().tuple_windows().filter(|(later, one)| !is_part_of(one, later)).map(|(_, one)| *one);
        let mut writes = Vec::new();
        for one in [latest]
            .into_iter()
            .chain(earlier)
            .filter(|one| !one.status.removed)
            .unique_by(|one| one.write.content)
            .collect_vec()
        {
            writes.push(reading.open(one.clone(), asset.schema()).await?.table);
        }
        let mut targets = Vec::new();
        for (column, other, target) in likely_references(graph, asset, &writes[0]) {
            let stored = states.get(&other.key).and_then(|state| state.latest.clone());
            if let Some(stored) = stored.filter(|own| own.write.observed.column(&target).is_some()) {
                targets.push((column, other, target, reading.open(stored, other.schema()).await?.table));
            }
        }
        reading.close().await?;

        let search = Search { sql: self.sql().await?.in_dialect(Dialect::Postgres), writes };
        let (key, mut references, mut checks) = (search.key().await, Map::new(), Map::new());
        for (column, other, target, table) in targets {
            let is_same_key = key == [column.clone()] && column == target;
            if !references.contains_key(&column) && !is_same_key && search.refers(&column, &table, &target).await {
                references.insert(column, json!({ "asset": other.key, "column": target }));
            }
        }
        let rules = search.rules(|name| key.contains(name) || references.contains_key(name) || is_an_id(name)).await;
        let parts = [
            ("unique", (!key.is_empty()).then(|| json!({ "columns": key }))),
            ("rules", (!rules.is_empty()).then(|| rules.into())),
            ("references", (!references.is_empty()).then(|| references.into())),
            ("volume", volume(&published)),
        ];
        checks.extend(parts.into_iter().filter_map(|(name, part)| Some((name.to_owned(), part?))));
        let writes = published.iter().filter(|one| !one.status.removed).count();
        let code = puppi_project::frontend(&asset.language)?.spell("checks", &checks.clone().into());
        Ok(Suggestion { key: asset.key.clone(), writes, checks, code })
    }
}

fn is_an_id(name: &str) -> bool {
    name.eq_ignore_ascii_case("id") || ["_id", "_ID", "Id", "ID"].iter().any(|end| name.ends_with(end))
}

/// A column, another asset, and that one's column: `customer_id` and the `id` of `customers`, or two of one name. An
/// asset that is built from this one cannot be its input.
fn likely_references<'a>(graph: &'a Graph, asset: &Asset, table: &Table) -> Vec<(String, &'a Asset, String)> {
    let downstream = graph.dependents(&asset.key);
    let others = graph
        .iter()
        .filter(|own| own.role != Role::Destination && own.key != asset.key && !downstream.contains(&own.key));
    let pairs = table.columns().iter().cartesian_product(others.collect_vec());
    let candidates = |(column, other): (&puppi_core::columns::encoding::ReadColumn, &'a Asset)| {
        let (name, noun) =
            (column.name.to_lowercase(), other.key.as_str().rsplit('/').next().unwrap_or_default().to_lowercase());
        let stem = name.trim_end_matches("id").trim_end_matches('_').trim_end_matches('y');
        let is_named = stem.len() > 2 && noun.contains(stem);
        let by_name = is_named.then_some(["id", "code", "key"]).into_iter().flatten();
        let same = Some(column.name.as_str()).filter(|_| name != "id");
        same.into_iter()
            .chain(by_name)
            .map(|target| (!is_named, (column.name.clone(), other, target.to_owned())))
            .collect_vec()
    };
    pairs.flat_map(candidates).sorted_by_key(|(is_unlikely, _)| *is_unlikely).map(|(_, found)| found).collect()
}

/// `published` is newest first.
fn volume(published: &[&Materialization]) -> Option<serde_json::Value> {
    let rows = published.iter().map(|one| one.write.observed.rows as f64);
    let drop = rows.clone().tuple_windows().map(|(later, before)| 1.0 - later / before.max(1.0)).fold(0.0, f64::max);
    let min = (rows.fold(f64::MAX, f64::min) / 2.0).ceil() as u64;
    (min > 0).then(|| json!({ "min": min, "maxDrop": ((drop * 10.0).ceil() + 2.0).min(10.0) / 10.0 }))
}

struct Search {
    sql: Sql,
    /// Latest first.
    writes: Vec<Table>,
}

impl Search {
    /// The rows that a query of `own` gives for all the writes. `None` if it fails on one, as the check would.
    async fn ask(&self, text: &str, other: Option<&Table>) -> Option<Vec<Vec<Value<'static>>>> {
        let (query, mut tables, mut rows) = (self.sql.parse(text).ok()?, Tables::default(), Vec::new());
        other.into_iter().for_each(|other| tables.insert("other", other));
        for write in self.writes.iter().filter(|write| write.rows() > 0) {
            tables.insert("own", write);
            rows.extend(self.sql.all_rows(&query, &tables).await.ok()?);
        }
        Some(rows)
    }

    /// Those that have one of these types in every write.
    fn columns(&self, kinds: &[ColumnType]) -> Vec<&String> {
        let fits = |name: &&String| {
            let kind = |write: &Table| write.columns().iter().find(|own| own.name == **name)?.encoding.kind();
            self.writes.iter().all(|write| write.rows() == 0 || kind(write).is_some_and(|own| kinds.contains(&own)))
        };
        self.writes[0].columns().iter().map(|column| &column.name).filter(fits).collect()
    }

    async fn key(&self) -> Vec<String> {
        let has_nulls = |name: &str| {
            self.writes.iter().any(|own| own.observed().column(name).is_some_and(|own| own.nulls.rows > 0))
        };
        let mut columns =
            self.columns(&[ColumnType::Integer, ColumnType::String, ColumnType::Date, ColumnType::Timestamp]);
        columns.retain(|name| !has_nulls(name) && self.writes[0].rows() > 1);
        columns.sort_by_key(|name| !is_an_id(name));
        let (ids, others) = columns.split_at(columns.iter().filter(|name| is_an_id(name)).count());
        let sets = |names: &[&String], size| {
            names.iter().take(PAIRED_COLUMNS).map(|name| name.to_string()).combinations(size).collect_vec()
        };
        // In a few rows any column may be unique by chance, so those that are named like a key go first.
        for key in [sets(ids, 1), sets(ids, 2), sets(others, 1), sets(&columns, 2)].concat() {
            let list = key.iter().map(|name| identifier(name)).join(", ");
            let repeats =
                self.ask(&format!("select 1 from own group by {list} having count(*) > 1 limit 1"), None).await;
            if repeats.is_some_and(|rows| rows.is_empty()) {
                return key;
            }
        }
        Vec::new()
    }

    async fn refers(&self, column: &String, other: &Table, target: &str) -> bool {
        let kind = other.columns().iter().find(|own| own.name == target).and_then(|own| own.encoding.kind());
        let kind = kind.filter(|kind| matches!(kind, ColumnType::Integer | ColumnType::String));
        let (own, theirs) = (identifier(column), identifier(target));
        let faults = format!(
            "select 1 from own where {own} is not null and not exists (select 1 from other where other.{theirs} = own.{own})
             union all select 1 from other group by {theirs} having count(*) > 1 limit 1"
        );
        self.columns(kind.as_slice()).contains(&column)
            && self.ask(&faults, Some(other)).await.is_some_and(|rows| rows.is_empty())
    }

    async fn rules(&self, is_key: impl Fn(&String) -> bool) -> Map<String, serde_json::Value> {
        let mut rules = Map::new();
        for name in self
            .columns(&[ColumnType::Integer, ColumnType::Float, ColumnType::Decimal])
            .into_iter()
            .filter(|own| !is_key(own))
        {
            rules.extend(
                self.range(&identifier(name)).await.map(|rule| (format!("{name}_range"), json!({ "expect": rule }))),
            );
        }
        for name in self.columns(&[ColumnType::String]).into_iter().filter(|own| !is_key(own)) {
            rules.extend(
                self.accepted(&identifier(name))
                    .await
                    .map(|rule| (format!("{name}_values"), json!({ "expect": rule }))),
            );
        }
        rules
    }

    /// With room to grow: each end is a round number, at least twice as far from zero.
    async fn range(&self, column: &str) -> Option<String> {
        let ends = self.ask(&format!("select min({column}), max({column}) from own"), None).await?.concat();
        let ends: Vec<f64> = ends
            .iter()
            .filter(|end| **end != Value::Null)
            .map(|end| end.to_string().parse().ok())
            .collect::<Option<_>>()?;
        let (low, high) =
            ends.iter().copied().minmax().into_option().filter(|_| ends.iter().all(|end| end.abs() < 1e15))?;
        let round = |end: f64| {
            (0..17)
                .flat_map(|power| [1, 2, 5].map(|digit| digit * 10_i64.pow(power)))
                .find(|own| *own as f64 >= 2.0 * end)
        };
        let (low, high) = (if low < 0.0 { -round(-low)? } else { 0 }, if high > 0.0 { round(high)? } else { 0 });
        Some(format!("{column} between {low} and {high}"))
    }

    /// Only where there are few values, and each comes up several times.
    async fn accepted(&self, column: &str) -> Option<String> {
        let text = format!("select distinct {column} from own where {column} is not null limit {}", MOST_VALUES + 1);
        let values: BTreeSet<_> =
            self.ask(&text, None).await?.concat().iter().map(|value| literal(&value.to_string())).collect();
        let are_few = (1..=MOST_VALUES).contains(&values.len()) && values.len() as u64 * 2 <= self.writes[0].rows();
        are_few.then(|| format!("{column} in ({})", values.iter().join(", ")))
    }
}
