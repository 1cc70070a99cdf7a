//! The query that selects a check's offending rows. Counts, samples and `--drop-offending` all use it.

use futures::TryStreamExt;
use itertools::Itertools;
use puppi_core::columns::observed::Observed;
use puppi_core::declare::check::CheckKind;
use puppi_core::judge::contract::{ColumnFault, Fault};
use puppi_core::sql_text::{identifier, literal};
use puppi_core::{Error, Result};
use puppi_table::{RowFilter, Value};

use super::Examination;
use crate::Tables;
use crate::tables::annotated::{ANNOTATED, ROW_COLUMN, type_column};

pub(super) fn falsifies(predicate: &str) -> String {
    // A line break keeps a closing `--` comment from swallowing the parenthesis.
    format!("not ({}{})", predicate.trim(), if predicate.contains("--") { "\n" } else { "" })
}

/// Selects the offending rows of `table`, if the check is one that finds rows. A rule's own SQL calls
/// the write `output`, and `input` gives the name under which to read an asset.
pub fn offending_query(kind: &CheckKind, table: &str, output: &str, input: impl Fn(&str) -> String) -> Option<String> {
    let own = identifier(table);
    let pairs = |left: &[String], right: &[String]| {
        left.iter().zip(right).map(|(l, r)| format!("t.{} = k.{}", identifier(l), identifier(r))).join(" and ")
    };
    Some(match kind {
        CheckKind::Expect { predicate, .. } => format!("select * from {own} where {}", falsifies(predicate)),
        CheckKind::Offenders { sql, .. } => sql.trim().trim_end_matches(';').replace(&identifier(output), &own),
        CheckKind::Unique { columns } => {
            let list = columns.iter().map(|column| identifier(column)).join(", ");
            format!(
                "select t.* from {own} t join (select {list} from {own} group by {list} having count(*) > 1) k on {}",
                pairs(columns, columns)
            )
        }
        CheckKind::References(to) => {
            let given = to.columns.iter().map(|column| format!("t.{} is not null", identifier(column))).join(" and ");
            let other = identifier(&input(to.asset.as_str()));
            format!(
                "select t.* from {own} t where {given} and not exists (select 1 from {other} k where {})",
                pairs(&to.columns, &to.targets)
            )
        }
        CheckKind::Custom { .. } | CheckKind::Volume(_) | CheckKind::Freshness(_) => return None,
    })
}

/// Selects the rows of `table` that have this fault of the contract. With `annotate`, or where only
/// each value's own type tells them apart, it reads the annotated table.
pub fn contract_query(fault: &ColumnFault, observed: &Observed, table: &str, mut annotate: bool) -> String {
    let name = identifier(&fault.column);
    let filter = match (fault.fault, observed.column(&fault.column)) {
        (Fault::Type(declared), Some(column)) if column.types.len() > 1 => {
            annotate = true;
            let wrong = column
                .types
                .keys()
                .filter(|kind| !declared.accepts(**kind))
                .map(|kind| literal(kind.name()))
                .join(", ");
            format!(" where {} in ({wrong})", identifier(&type_column(&fault.column)))
        }
        (Fault::Type(_), _) => format!(" where {name} is not null"),
        (Fault::Nulls, _) | (Fault::Missing, Some(_)) => format!(" where {name} is null"),
        (Fault::Missing, None) => String::new(),
    };
    format!("select * from {}{filter}", identifier(&format!("{table}{}", if annotate { ANNOTATED } else { "" })))
}

pub struct Offenders<'a>(pub(super) &'a Examination<'a>);

impl Offenders<'_> {
    /// The check's query on the write, or with [`ANNOTATED`] as `suffix`, on its annotated form.
    pub fn query(&self, kind: &CheckKind, suffix: &str) -> Result<String> {
        let Examination { name, subject, .. } = self.0;
        let input = |asset: &str| if asset == subject.key { subject.whole_name.as_str() } else { asset }.to_owned();
        offending_query(kind, &format!("{name}{suffix}"), name, input)
            .ok_or_else(|| Error::failed("this check finds no rows"))
    }

    async fn count_of(&self, query: &str, tables: &Tables) -> Result<u64> {
        match self.0.sql.fetch(&format!("select count(*) from ({query}\n)"), tables).await?.concat()[..] {
            [Value::Integer(count)] => Ok(count as u64),
            _ => Err(Error::failed("the count of offending rows is not a number")),
        }
    }

    pub async fn count(&self, kind: &CheckKind) -> Result<u64> {
        let query = match kind {
            // One scan and no join, which a large table needs.
            CheckKind::Unique { columns } => {
                let (table, list) =
                    (identifier(self.0.name), columns.iter().map(|column| identifier(column)).collect_vec());
                let given = list.iter().map(|column| format!("{column} is not null")).join(" and ");
                let repeated = format!(
                    "select count(*) as copies from {table} where {given} group by {} having count(*) > 1",
                    list.join(", ")
                );
                let total = self.0.sql.fetch(&format!("select sum(copies) from ({repeated})"), self.0.tables).await?;
                return Ok(if let [Value::Integer(rows)] = total.concat()[..] { rows as u64 } else { 0 });
            }
            _ => self.query(kind, "")?,
        };
        self.count_of(&query, self.0.tables).await
    }

    /// How many of the offending rows come after the first `rows`.
    pub async fn count_after(&self, kind: &CheckKind, rows: u64) -> Result<u64> {
        let query =
            format!("select 1 from ({}\n) where {} > {rows}", self.query(kind, ANNOTATED)?, identifier(ROW_COLUMN));
        self.count_of(&query, self.0.tables).await
    }

    /// A query for the offending rows that gives each one's number too, if they can be told.
    pub async fn numbered(&self, kind: &CheckKind) -> Result<Option<String>> {
        let numbered = self.query(kind, ANNOTATED)?;
        if !matches!(kind, CheckKind::Offenders { .. }) {
            return Ok(Some(numbered));
        }
        // A rule's own SQL may select any columns, or group them. Its rows are taken to be the write's
        // rows only where that gives as many as the rule found.
        let Examination { sql, tables, table, name, .. } = self.0;
        let (plain, row) = (self.query(kind, "")?, identifier(ROW_COLUMN));
        let selected = sql.check(&sql.parse(&plain)?, tables).await?;
        let shared =
            selected.iter().filter(|column| table.columns().contains(column)).map(|column| identifier(&column.name));
        let same = shared.map(|column| format!("(t.{column} is not distinct from k.{column})")).join(" and ");
        let matched = format!(
            "select t.* from {} t left semi join ({plain}\n) k on {same}",
            identifier(&format!("{name}{ANNOTATED}"))
        );
        let found = self.count(kind).await?;
        for candidate in [numbered, matched] {
            if self.count_of(&format!("select distinct {row} from ({candidate}\n)"), tables).await.ok() == Some(found) {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }

    /// The first rows of a query, in the write's order if `numbered`; and each one's number, counted from 0.
    pub async fn sample(
        &self,
        query: &str,
        numbered: bool,
        limit: usize,
    ) -> Result<(Vec<String>, Vec<(Option<u64>, Vec<Value<'static>>)>)> {
        let Examination { sql, tables, table, .. } = self.0;
        let order = if numbered { format!(" order by {}", identifier(ROW_COLUMN)) } else { String::new() };
        let result =
            sql.run(&sql.parse(&format!("select * from ({query}\n){order} limit {limit}"))?, tables, &[]).await?;
        let names = result.columns()?.into_iter().map(|column| column.name).collect_vec();
        let added = |name: &String| {
            numbered && (name == ROW_COLUMN || table.columns().iter().any(|column| *name == type_column(&column.name)))
        };
        let row = |values: Vec<Value<'static>>| {
            let number = names.iter().zip(&values).find_map(|(name, value)| match value {
                Value::Integer(number) if numbered && name == ROW_COLUMN => Some(*number as u64 - 1),
                _ => None,
            });
            (number, names.iter().zip(values).filter(|(name, _)| !added(name)).map(|(_, value)| value).collect())
        };
        let rows = result.collect().await?.into_iter().map(row).collect();
        Ok((names.iter().filter(|name| !added(name)).cloned().collect(), rows))
    }

    /// Marks every row that a numbered query selects.
    pub async fn mark(&self, numbered: &str, kept_rows: &mut RowFilter) -> Result<()> {
        let Examination { sql, tables, .. } = self.0;
        let query = sql.parse(&format!("select {} from ({numbered}\n)", identifier(ROW_COLUMN)))?;
        let mut batches = sql.run(&query, tables, &[]).await?.batches();
        while let Some(batch) = batches.try_next().await? {
            for value in (0..batch.rows()).flat_map(|row| batch.row(row)) {
                if let Value::Integer(number) = value {
                    kept_rows.drop_row(number as u64 - 1);
                }
            }
        }
        Ok(())
    }
}
