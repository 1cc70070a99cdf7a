//! The checks that need no code, run in SQL on a stored write.

mod offenders;
mod text;

use datafusion::functions_aggregate::min_max::max;
use datafusion::logical_expr::{ExprFunctionExt, ident};
use futures::future::join_all;
use itertools::Itertools;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::{Check, CheckKind, Reference};
use puppi_core::declare::schema::ColumnType;
use puppi_core::judge::result::Outcome;
use puppi_core::state::materialization::Write;
use puppi_core::{Error, Result, Timestamp};
use puppi_table::values::spelling::DAY_NANOS;
use puppi_table::{Table, Value};

pub use self::offenders::Offenders;
pub use self::text::{contract_query, offending_query};
use crate::plan::{NO_GROUPS, count_rows};
use crate::planner::rule_column;
use crate::{Plan, Sql, Tables};

pub type Verdict = (Outcome, Option<String>);

/// A write that is being checked, beside its asset's inputs.
pub struct Subject {
    pub sql: Sql,
    pub tables: Tables,
    pub whole: Table,
    /// What the write brought, which is the whole unless it is incremental.
    pub batch: Table,
    /// The asset's own key, which a `references` check may name.
    key: String,
    whole_name: String,
    batch_name: String,
}

impl Subject {
    pub fn new(sql: &Sql, asset: &Asset, mut inputs: Tables, whole: &Table, batch: &Table) -> Self {
        let (batch, batch_name) = (batch.clone(), asset.output_table());
        let whole_name = if batch.is(whole) { batch_name.clone() } else { format!("{}@table", asset.key) };
        inputs.insert(&batch_name, &batch);
        inputs.insert(&whole_name, whole);
        let (sql, key) = (sql.in_dialect(asset.dialect), asset.key.to_string());
        Self { sql, tables: inputs, whole: whole.clone(), batch, key, whole_name, batch_name }
    }

    pub fn examine(&self, whole: bool) -> Examination<'_> {
        let (table, name) = if whole { (&self.whole, &self.whole_name) } else { (&self.batch, &self.batch_name) };
        Examination { sql: &self.sql, tables: &self.tables, table, name, subject: self }
    }

    /// One result for each check, on the rows that it sees. An error means that its SQL could not be evaluated.
    pub async fn judge(&self, checks: &[&Check], latest: Option<&Write>) -> Vec<Result<Verdict>> {
        let on_whole = |check: &Check| check.sees_whole_table() || self.whole_name == self.batch_name;
        let mut verdicts = Vec::new();
        for whole in [false, true] {
            let (places, own): (Vec<_>, Vec<_>) =
                checks.iter().copied().enumerate().filter(|(_, check)| on_whole(check) == whole).unzip();
            verdicts.extend(places.into_iter().zip(self.examine(whole).judge(&own, latest).await));
        }
        verdicts.into_iter().sorted_by_key(|(place, _)| *place).map(|(_, verdict)| verdict).collect()
    }
}

/// The whole of a write or its batch, which `tables` has as `name`.
pub struct Examination<'a> {
    pub sql: &'a Sql,
    pub tables: &'a Tables,
    pub table: &'a Table,
    pub name: &'a str,
    subject: &'a Subject,
}

impl Examination<'_> {
    async fn judge(&self, checks: &[&Check], latest: Option<&Write>) -> Vec<Result<Verdict>> {
        // Rules and freshness share one scan. If that fails, each is tried alone, to find whose fault it is.
        let shared = checks.iter().positions(|check| is_measured(&check.kind)).collect_vec();
        let mut measured = vec![None; checks.len()];
        if shared.len() > 1
            && let Ok(values) = self.measure(shared.iter().map(|index| &checks[*index].kind).collect()).await
        {
            shared.iter().zip(values).for_each(|(index, value)| measured[*index] = Some(value));
        }
        let verdicts =
            checks.iter().zip(measured).map(|(check, measured)| self.judge_one(check, measured, latest)).collect_vec();
        join_all(verdicts).await
    }

    async fn judge_one(
        &self,
        check: &Check,
        measured: Option<Value<'static>>,
        latest: Option<&Write>,
    ) -> Result<Verdict> {
        let (kind, rows) = (&check.kind, self.table.rows());
        // A run that finds nothing new is no drop.
        let baseline = latest
            .filter(|_| rows > 0 || !check.on_batch)
            .map(|latest| if check.on_batch { latest.last_delivery() } else { latest.observed.rows });
        match kind {
            CheckKind::Volume(volume) => return Ok(volume.judge(rows, baseline)),
            CheckKind::Freshness(freshness) => {
                let newest = match measured {
                    None if rows > 0 => self.measure(vec![kind]).await?.pop(),
                    measured => measured,
                };
                return Ok(
                    freshness.judge(moment(newest.unwrap_or(Value::Null), &freshness.column)?, chrono::Utc::now())
                );
            }
            CheckKind::Custom { .. } => return Err(Error::failed("a custom check is not SQL")),
            _ => {}
        }
        if let CheckKind::References(reference) = kind {
            self.check_comparable(reference)?;
        }
        let offending = match measured {
            Some(Value::Integer(count)) => count as u64,
            _ if self.table.columns().is_empty() && rows == 0 => 0,
            _ => self.offenders().count(kind).await?,
        };
        // A row with no key refers to nothing, so it is no part of the share.
        let judged = match kind {
            CheckKind::References(reference) if offending > 0 => {
                self.offenders().count_given(&reference.columns).await?
            }
            _ => rows,
        };
        Ok(kind.judge_offenders(offending, judged))
    }

    /// SQL would cast text to the other side's type, under which "01" is 1 and "a" is an error.
    fn check_comparable(&self, Reference { columns, asset, targets, .. }: &Reference) -> Result<()> {
        let other =
            if asset.as_str() == self.subject.key { &self.subject.whole } else { self.tables.get(asset.as_str())? };
        let kind =
            |table: &Table, name: &str| table.columns().iter().find(|column| column.name == name)?.encoding.kind();
        for (column, target) in columns.iter().zip(targets) {
            if let (Some(own), Some(theirs)) = (kind(self.table, column), kind(other, target))
                && (own == ColumnType::String) != (theirs == ColumnType::String)
            {
                return Err(Error::failed(format!("{column} is {own}, and {target} of {asset} is {theirs}"))
                    .hint("give both the same type"));
            }
        }
        Ok(())
    }

    pub fn offenders(&self) -> Offenders<'_> {
        Offenders(self)
    }

    /// In one scan: for each rule the number of rows that break it, and for freshness the newest value.
    async fn measure(&self, kinds: Vec<&CheckKind>) -> Result<Vec<Value<'static>>> {
        let (mut rules, mut measures) = (Vec::new(), Vec::new());
        for kind in kinds {
            let measure = match kind {
                CheckKind::Expect { predicate, .. } => {
                    rules.push(self.sql.parse_predicate(predicate)?);
                    count_rows().filter(ident(rule_column(rules.len() - 1))).build().map_err(crate::explain)?
                }
                CheckKind::Freshness(freshness) => max(ident(&freshness.column)),
                _ => return Err(Error::failed("this check cannot share a scan")),
            };
            measures.push(measure.alias(format!("m{}", measures.len())));
        }
        let plan = Plan::rules(rules, self.name).then(move |rows| rows.aggregate(NO_GROUPS, measures.clone()));
        Ok(self.sql.fetch(&plan, self.tables).await?.concat())
    }
}

fn is_measured(kind: &CheckKind) -> bool {
    matches!(kind, CheckKind::Expect { .. } | CheckKind::Freshness(_))
}

fn moment(value: Value, column: &str) -> Result<Option<Timestamp>> {
    let nanos = match value {
        Value::Null => return Ok(None),
        Value::Timestamp(nanos) => nanos,
        Value::Date(days) => i128::from(days) * DAY_NANOS,
        _ => {
            return Err(Error::failed(format!("\"{column}\" is neither a timestamp nor a date"))
                .hint("declare it as one in the schema"));
        }
    };
    Ok(Some(Timestamp::from_timestamp_micros((nanos / 1000) as i64).unwrap_or(if nanos < 0 {
        Timestamp::MIN_UTC
    } else {
        Timestamp::MAX_UTC
    })))
}
