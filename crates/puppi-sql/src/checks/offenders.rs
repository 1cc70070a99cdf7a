//! The plan that selects a check's offending rows. Counts, samples and leaving out offending rows all use it.

use datafusion::logical_expr::{JoinType, Operator, ident, lit};
use futures::TryStreamExt;
use itertools::Itertools;
use puppi_core::columns::encoding::Encoding;
use puppi_core::columns::observed::Observed;
use puppi_core::declare::check::{CheckKind, Reference, Test};
use puppi_core::declare::dialect::Dialect;
use puppi_core::judge::contract::{ColumnFault, Fault};
use puppi_core::sql_text::table_named;
use puppi_core::{Error, Result};
use puppi_table::{RowFilter, Value};

use super::Examination;
use super::counts::{Counted, Measure};
use super::plans::{current, matching, repeated, selected, unknown};
use crate::Plan;
use crate::planner::rule_column;
use crate::tables::annotated::{ANNOTATED, row_column, type_column};

/// Which rows have a fault of the contract.
pub(super) enum FaultyRows {
    All,
    Nulls,
    Values,
    /// In a column of several types, those whose value has one of these.
    OfTypes(Vec<&'static str>),
}

impl FaultyRows {
    pub fn of(fault: &ColumnFault, observed: &Observed) -> Self {
        match (fault.fault, observed.column(&fault.column)) {
            (Fault::Type(declared), Some(column)) if column.types.len() > 1 => Self::OfTypes(
                column.types.keys().filter(|kind| !declared.accepts(**kind)).map(|kind| kind.name()).collect(),
            ),
            (Fault::Type(_), _) => Self::Values,
            (Fault::Nulls, _) | (Fault::Missing, Some(_)) => Self::Nulls,
            (Fault::Missing, None) => Self::All,
        }
    }
}

fn finds_no_rows() -> Error {
    Error::failed("this check finds no rows")
}

/// A sum of nothing is 0.
fn number(row: Vec<Value>) -> Result<u64> {
    match row[..] {
        [Value::Integer(count)] => Ok(count as u64),
        [Value::Null] => Ok(0),
        _ => Err(Error::failed("the count of offending rows is not a number")),
    }
}

pub struct Offenders<'a>(pub(super) &'a Examination<'a>);

impl Offenders<'_> {
    /// The check's offending rows. With `numbered`, it reads the write's annotated form.
    pub fn plan(&self, kind: &CheckKind, numbered: bool) -> Result<Plan> {
        let Examination { sql, name, subject, .. } = self.0;
        let table = if numbered { self.annotated() } else { name.to_string() };
        Ok(match kind {
            CheckKind::Expect { predicate, .. } => {
                Plan::rules(vec![sql.parse_predicate(predicate)?], &table).then(|rows| {
                    let own = rows.schema().columns().into_iter().dropping_back(1);
                    rows.filter(ident(rule_column(0)))?.project(own)
                })
            }
            CheckKind::Offenders { sql: text, .. } => selected(sql, text, name, &table)?,
            CheckKind::Test(Test { sql: Some(text), .. }) => selected(sql, text, &subject.batch_name, &table)?,
            CheckKind::Unique { columns } => {
                let columns = &self.spelt(columns);
                let keys = repeated(&current(*name, subject.is_history), columns);
                matching(
                    &current(table, subject.is_history),
                    JoinType::LeftSemi,
                    &keys,
                    Operator::Eq,
                    [columns, columns],
                )
            }
            CheckKind::References(Reference { asset, columns, targets, .. }) => {
                unknown([&table, subject.table_of(asset)], [columns, targets])
            }
            _ => return Err(finds_no_rows()),
        })
    }

    /// The rows that have a fault of the contract, numbered.
    pub fn of_contract(&self, fault: &ColumnFault) -> Plan {
        let condition = match FaultyRows::of(fault, self.0.table.observed()) {
            FaultyRows::All => lit(true),
            FaultyRows::Nulls => ident(&fault.column).is_null(),
            FaultyRows::Values => ident(&fault.column).is_not_null(),
            FaultyRows::OfTypes(types) => ident(type_column(self.0.table.observed(), &fault.column))
                .in_list(types.into_iter().map(lit).collect(), false),
        };
        Plan::table(self.annotated()).then(move |rows| rows.filter(condition.clone()))
    }

    /// The columns as the table has them, in a dialect whose names have no letter case.
    fn spelt(&self, columns: &[String]) -> Vec<String> {
        let known = || self.0.table.columns().iter().map(|own| &own.name);
        let meant = |name: &String| table_named(name, known()).filter(|_| self.0.sql.dialect() == Dialect::DuckDb);
        columns.iter().map(|name| meant(name).unwrap_or(name).clone()).collect()
    }

    fn annotated(&self) -> String {
        format!("{}{ANNOTATED}", self.0.name)
    }

    fn row(&self) -> String {
        row_column(self.0.table.observed())
    }

    /// Only the numbers of a numbered plan's rows.
    fn numbers(&self, numbered: &Plan) -> Plan {
        let row = self.row();
        numbered.then(move |rows| rows.project([ident(&row)]))
    }

    /// The one number that a plan gives, on this machine.
    async fn number(&self, plan: &Plan) -> Result<u64> {
        number(self.0.sql.fetch(plan, self.0.tables).await?.concat())
    }

    pub async fn count(&self, kind: &CheckKind) -> Result<u64> {
        let counted = match kind.clone() {
            CheckKind::Expect { predicate, .. } => Counted::Measures(vec![Measure::Broken(predicate)]),
            CheckKind::Test(_) => return self.number(&self.plan(kind, false)?.counted()).await,
            CheckKind::Offenders { sql, .. } => Counted::Selected(sql),
            CheckKind::Unique { columns } => {
                Counted::Repeated { columns: self.spelt(&columns), is_history: self.0.subject.is_history }
            }
            CheckKind::References(Reference { asset, columns, targets, .. }) => {
                Counted::Unknown { columns, known: self.0.subject.table_of(&asset).to_owned(), targets }
            }
            _ => return Err(finds_no_rows()),
        };
        number(self.0.count(counted).await?)
    }

    /// How many rows have a value in each of these columns.
    pub async fn count_given(&self, columns: &[String]) -> Result<u64> {
        number(self.0.count(Counted::Given(columns.to_vec())).await?)
    }

    /// Those of these columns that have a NaN.
    pub async fn with_nans(&self, columns: &[String]) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for own in
            self.0.table.columns().iter().filter(|own| own.encoding == Encoding::Float && columns.contains(&own.name))
        {
            let is_nan = datafusion::functions::math::expr_fn::isnan(ident(&own.name));
            let nans = Plan::table(self.0.name).then(move |rows| rows.filter(is_nan.clone()));
            found.extend((self.number(&nans.counted()).await? > 0).then(|| own.name.clone()));
        }
        Ok(found)
    }

    /// How many of the offending rows come after the first `rows`.
    pub async fn count_after(&self, kind: &CheckKind, rows: u64) -> Result<u64> {
        let is_later = ident(self.row()).gt(lit(rows as i64));
        let later = self.plan(kind, true)?.then(move |all| all.filter(is_later.clone()));
        self.number(&later.counted()).await
    }

    /// A plan for the offending rows that gives each one's number too, if they can be told.
    pub async fn numbered(&self, kind: &CheckKind) -> Result<Option<Plan>> {
        let numbered = self.plan(kind, true)?;
        if !matches!(kind, CheckKind::Offenders { .. } | CheckKind::Test(_)) {
            return Ok(Some(numbered));
        }
        // A rule's own SQL may select any columns, or group them. Its rows are taken to be the write's
        // rows only where that gives as many as the rule found.
        let (Examination { sql, tables, table, .. }, plain) = (self.0, self.plan(kind, false)?);
        let selected = sql.start(&plain, tables, &[]).await?.columns()?;
        let shared = selected
            .into_iter()
            .filter(|column| table.columns().contains(column))
            .map(|column| column.name)
            .collect_vec();
        let all = Plan::table(self.annotated());
        let matched = matching(&all, JoinType::LeftSemi, &plain, Operator::IsNotDistinctFrom, [&shared, &shared]);
        let found = self.count(kind).await?;
        for candidate in [numbered].into_iter().chain((!shared.is_empty()).then_some(matched)) {
            let rows = self.numbers(&candidate).then(|rows| rows.distinct());
            if self.number(&rows.counted()).await.ok() == Some(found) {
                return Ok(Some(candidate));
            }
        }
        Ok(None)
    }

    /// The first rows of a plan, in the write's order if `numbered`; and each one's number, counted from 0.
    pub async fn sample(
        &self,
        plan: &Plan,
        numbered: bool,
        limit: usize,
    ) -> Result<(Vec<String>, Vec<(Option<u64>, Vec<Value<'static>>)>)> {
        let Examination { sql, tables, table, .. } = self.0;
        let (row_name, by) = (self.row(), ident(self.row()));
        let first = plan.then(move |rows| {
            let rows = if numbered { rows.sort_by([by.clone()])? } else { rows };
            rows.limit(0, Some(limit))
        });
        let result = sql.start(&first, tables, &[]).await?;
        let names = result.columns()?.into_iter().map(|column| column.name).collect_vec();
        let added = |name: &String| {
            numbered
                && (*name == row_name
                    || table.columns().iter().any(|column| *name == type_column(table.observed(), &column.name)))
        };
        let row = |values: Vec<Value<'static>>| {
            let number = names.iter().zip(&values).find_map(|(name, value)| match value {
                Value::Integer(number) if numbered && *name == row_name => Some(*number as u64 - 1),
                _ => None,
            });
            (number, names.iter().zip(values).filter(|(name, _)| !added(name)).map(|(_, value)| value).collect())
        };
        let rows = result.collect().await?.into_iter().map(row).collect();
        Ok((names.iter().filter(|name| !added(name)).cloned().collect(), rows))
    }

    /// Marks every row that a numbered plan selects.
    pub async fn mark(&self, numbered: &Plan, kept_rows: &mut RowFilter) -> Result<()> {
        let numbers = self.numbers(numbered);
        let mut batches = self.0.sql.start(&numbers, self.0.tables, &[]).await?.batches();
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
