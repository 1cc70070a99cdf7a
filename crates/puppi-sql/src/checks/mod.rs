//! The checks that need no code, run in SQL on a stored write.

mod counts;
mod offenders;
mod plans;
mod text;

use futures::future::join_all;
use itertools::Itertools;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::{Check, CheckKind, Reference, Test};
use puppi_core::declare::incremental::VALID_TO;
use puppi_core::declare::schema::ColumnType;
use puppi_core::judge::result::Outcome;
use puppi_core::state::materialization::Write;
use puppi_core::{AssetKey, Error, Result, Timestamp};
use puppi_table::values::spelling::DAY_NANOS;
use puppi_table::{Table, Value};

pub(crate) use self::counts::Count;
use self::counts::{Counted, Measure};
pub use self::offenders::Offenders;
pub use self::text::{contract_query, offending_query};
use crate::cursor::without_ending;
use crate::{Sql, Tables};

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
    /// Whether `unique` is about only its current rows.
    pub is_history: bool,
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
        let is_history = asset.is_history() && whole.observed().column(VALID_TO).is_some();
        Self { sql, tables: inputs, whole: whole.clone(), batch, key, is_history, whole_name, batch_name }
    }

    /// The table that a reference to an asset means.
    fn table_of<'a>(&'a self, asset: &'a AssetKey) -> &'a str {
        if asset.as_str() == self.key { &self.whole_name } else { asset.as_str() }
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
        let shared = checks.iter().positions(|check| measure(&check.kind).is_some()).collect_vec();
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
            CheckKind::Test(test) => return self.judge_test(test).await,
            CheckKind::Custom { .. } | CheckKind::Drift(_) => return Err(Error::failed("this check is not SQL")),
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

    async fn judge_test(&self, Test { sql: text, failures, fails_if, .. }: &Test) -> Result<Verdict> {
        let text = text.as_deref().ok_or_else(|| Error::failed("this test has no SQL yet"))?;
        let measured = format!("select {failures}, {fails_if} from ({}\n) as found", without_ending(text));
        let plan = plans::selected(self.sql, &measured, &self.subject.batch_name, self.name)?;
        Ok(match &self.sql.fetch(&plan, self.tables).await?.concat()[..] {
            [found, Value::Boolean(true)] => (
                Outcome::Fail,
                Some(format!(
                    "its query gives {found}, and it must not be that {}",
                    fails_if.split_whitespace().join(" ")
                )),
            ),
            [_, _] => (Outcome::Pass, None),
            _ => return Err(Error::invalid(format!("{failures} does not give one value"))),
        })
    }

    /// SQL would cast text to the other side's type, under which "01" is 1 and "a" is an error.
    fn check_comparable(&self, Reference { columns, asset, targets, .. }: &Reference) -> Result<()> {
        let other = self.tables.get(self.subject.table_of(asset))?;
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
        self.count(Counted::Measures(kinds.into_iter().filter_map(measure).collect())).await
    }

    async fn count(&self, counted: Counted) -> Result<Vec<Value<'static>>> {
        self.sql.count(Count(self.name.to_owned(), counted), self.tables).await
    }
}

fn measure(kind: &CheckKind) -> Option<Measure> {
    match kind {
        CheckKind::Expect { predicate, .. } => Some(Measure::Broken(predicate.clone())),
        CheckKind::Freshness(freshness) => Some(Measure::Newest(freshness.column.clone())),
        _ => None,
    }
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
