//! Comparing two tables.

use itertools::Itertools;
use puppi_core::columns::encoding::{Encoding, ReadColumn};
use puppi_core::sql_text::identifier;
use puppi_core::{Error, Result};
use puppi_table::{Table, Value};
use serde::Serialize;

use crate::{Sql, Tables};

#[derive(Debug, Serialize)]
pub struct Diff {
    pub columns: Vec<ColumnDiff>,
    /// Present when rows were matched by key.
    pub by_key: Option<RowDiff>,
}

#[derive(Debug, Serialize)]
pub struct ColumnDiff {
    pub name: String,
    pub before: Option<Profile>,
    pub after: Option<Profile>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Profile {
    #[serde(rename = "type")]
    pub kind: String,
    pub nulls: u64,
    pub min: Value<'static>,
    pub max: Value<'static>,
}

#[derive(Debug, Serialize)]
pub struct RowDiff {
    pub key: Vec<String>,
    pub added: u64,
    pub removed: u64,
    pub changed: u64,
    pub unchanged: u64,
    /// The first few of each sort.
    pub samples: Vec<RowChange>,
}

#[derive(Debug, Serialize)]
pub struct RowChange {
    pub change: &'static str,
    pub key: Vec<Value<'static>>,
    /// Empty unless the row changed.
    pub cells: Vec<CellChange>,
}

#[derive(Debug, Serialize)]
pub struct CellChange {
    pub column: String,
    pub before: Value<'static>,
    pub after: Value<'static>,
}

impl Sql {
    /// With a `key`, rows are matched by those columns, and up to `samples` of each sort of change are shown.
    pub async fn diff(&self, before: &Table, after: &Table, key: &[String], samples: usize) -> Result<Diff> {
        let mut tables = Tables::default();
        tables.insert("old", before);
        tables.insert("new", after);
        let (mut old, mut new) =
            (self.profile(before, "old", &tables).await?, self.profile(after, "new", &tables).await?);
        let names =
            after.observed().columns.iter().chain(&before.observed().columns).map(|column| &column.name).unique();
        let columns = names
            .map(|name| ColumnDiff { name: name.clone(), before: old.remove(name), after: new.remove(name) })
            .collect();
        let by_key = match key {
            [] => None,
            _ => Some(Matching::new(before, after, key)?.diff(self, &tables, samples).await?),
        };
        Ok(Diff { columns, by_key })
    }

    async fn profile(
        &self,
        table: &Table,
        name: &str,
        tables: &Tables,
    ) -> Result<std::collections::HashMap<String, Profile>> {
        let ordered =
            |column: &ReadColumn| !matches!(column.encoding, Encoding::Null | Encoding::Json | Encoding::Binary);
        let range = |(index, column): (usize, &ReadColumn)| match ordered(column) {
            true => format!("min({0}) as min{index}, max({0}) as max{index}", identifier(&column.name)),
            false => format!("null as min{index}, null as max{index}"),
        };
        let list = table.columns().iter().enumerate().map(range).chain(["count(*)".into()]).join(", ");
        let ranges = self
            .fetch(&format!("select {list} from {}", identifier(name)), tables)
            .await?
            .concat()
            .into_iter()
            .tuples();
        let profile = |(column, (min, max)): (&puppi_core::columns::observed::ObservedColumn, _)| {
            (column.name.clone(), Profile { kind: column.spelling(), nulls: column.nulls.rows, min, max })
        };
        Ok(table.observed().columns.iter().zip(ranges).map(profile).collect())
    }
}

/// The columns that both tables have, keys first, each as an expression for either side.
struct Matching<'a> {
    key: &'a [String],
    columns: Vec<(&'a str, [String; 2])>,
}

impl<'a> Matching<'a> {
    fn new(before: &'a Table, after: &'a Table, key: &'a [String]) -> Result<Self> {
        let both = |new: &'a ReadColumn| {
            let old = before.columns().iter().find(|old| old.name == new.name)?;
            Some((new.name.as_str(), [comparable(old, new), comparable(new, old)]))
        };
        if let Some(name) = key.iter().duplicates().next() {
            return Err(Error::usage(format!("the key names \"{name}\" twice")));
        }
        let mut columns: Vec<_> = after.columns().iter().filter_map(both).collect();
        if let Some(unknown) = key.iter().find(|name| columns.iter().all(|(known, _)| known != name)) {
            let error = Error::usage(format!("\"{unknown}\" is not a column of both writes"));
            return Err(error.suggest(unknown, columns.iter().map(|(name, _)| name)));
        }
        columns.sort_by_key(|(name, _)| key.iter().position(|part| part == name).unwrap_or(key.len()));
        Ok(Self { key, columns })
    }

    async fn diff(&self, sql: &Sql, tables: &Tables, samples: usize) -> Result<RowDiff> {
        let (keys, rest) = (0..self.key.len(), self.key.len()..self.columns.len());
        let side = |side: usize| {
            let list = self
                .columns
                .iter()
                .enumerate()
                .map(|(index, (_, expressions))| format!("{} as c{index}", expressions[side]))
                .join(", ");
            format!("(select {list}, true as here from {})", ["\"old\"", "\"new\""][side])
        };
        for (index, which) in ["earlier", "later"].into_iter().enumerate() {
            let list = keys.clone().map(|key| format!("c{key}")).join(", ");
            let repeated = sql
                .fetch(
                    &format!("select {list} from {} group by {list} having count(*) > 1 limit 1", side(index)),
                    tables,
                )
                .await?;
            if let Some(values) = repeated.first() {
                return Err(Error::failed(format!(
                    "{} does not identify a row: the {which} write repeats {}",
                    self.key.join(", "),
                    values.iter().join(", ")
                ))
                .hint("add columns to the key that rows are matched by"));
            }
        }
        let on = keys.clone().map(|key| format!("(a.c{key} is not distinct from b.c{key})")).join(" and ");
        let differs = rest
            .clone()
            .map(|column| format!("when (a.c{column} is distinct from b.c{column}) then 'changed'"))
            .join(" ");
        let change = format!(
            "case when a.here is null then 'added' when b.here is null then 'removed' {differs} else 'unchanged' end"
        );
        let key_values = keys.clone().map(|key| format!(", coalesce(b.c{key}, a.c{key}) as k{key}"));
        let cells = rest.clone().map(|column| format!(", a.c{column} as a{column}, b.c{column} as b{column}"));
        let joined = format!(
            "(select {change} as change{} from {} a full join {} b on {on})",
            key_values.chain(cells).join(""),
            side(0),
            side(1)
        );

        let counts = sql.fetch(&format!("select change, count(*) from {joined} group by change"), tables).await?;
        let count = |change: &str| {
            let found = counts.iter().find(|row| row[0] == Value::Text(change.into()));
            found.map_or(0, |row| if let Value::Integer(count) = row[1] { count as u64 } else { 0 })
        };
        let mut shown = Vec::new();
        for change in ["added", "removed", "changed"].into_iter().filter(|change| count(change) > 0) {
            let order = keys.clone().map(|key| format!("k{key}")).join(", ");
            for row in sql
                .fetch(
                    &format!("select * from {joined} where change = '{change}' order by {order} limit {samples}"),
                    tables,
                )
                .await?
            {
                let mut values = row.into_iter().skip(1);
                let key = values.by_ref().take(self.key.len()).collect();
                let cells = self.columns[rest.clone()]
                    .iter()
                    .zip(values.tuples())
                    .map(|((name, _), (before, after))| CellChange { column: name.to_string(), before, after });
                shown.push(RowChange {
                    change,
                    key,
                    cells: cells
                        .filter(|cell| change == "changed" && cell.before.to_json() != cell.after.to_json())
                        .collect(),
                });
            }
        }
        let [added, removed, changed, unchanged] = ["added", "removed", "changed", "unchanged"].map(count);
        Ok(RowDiff { key: self.key.to_vec(), added, removed, changed, unchanged, samples: shown })
    }
}

/// A column as an expression that can be compared with `other`, whose type may have changed.
fn comparable(column: &ReadColumn, other: &ReadColumn) -> String {
    use puppi_core::declare::schema::ColumnType::{Decimal, Float, Integer, Json};
    let name = identifier(&column.name);
    match (column.encoding.kind(), other.encoding.kind()) {
        (own, theirs) if own == theirs || own.is_none() || theirs.is_none() => name,
        (Some(Integer | Float | Decimal), Some(Integer | Float | Decimal)) => name,
        (Some(Json), _) => format!("json_as_text({name})"),
        _ => format!("cast({name} as varchar)"),
    }
}
