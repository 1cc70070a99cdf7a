//! A query as a cluster gets it.

use std::sync::Arc;

use puppi_core::declare::schema::Schema;
use puppi_core::{Context, Digest, Error, Result, Timestamp};
use puppi_table::read::Description;
use puppi_table::{Naming, Storage};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Slice;
use crate::checks::Count;
use crate::optimizer::Stage;
use crate::settings::Settings;
use crate::{Plan, Rows, Sql, Tables};

#[derive(Serialize, Deserialize)]
pub struct Job {
    /// A [`Work`], which the scheduler has no need to read.
    pub work: Arc<RawValue>,
    /// For each stage, the most slices that it is worth cutting into.
    pub stages: Vec<u64>,
}

/// What one executor is to do.
#[derive(Clone, Serialize, Deserialize)]
pub struct Task {
    pub version: String,
    pub work: Arc<RawValue>,
    /// Without one, it is the whole query.
    pub stage: Option<(usize, Slice)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Question {
    Query(String),
    Count(Count),
}

impl Question {
    pub fn plan(&self, sql: &Sql) -> Result<Plan> {
        match self {
            Self::Query(text) => sql.parse(text).and_then(|query| query.check_only_reads().map(|()| (&query).into())),
            Self::Count(count) => count.plan(sql),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Work {
    pub question: Question,
    pub settings: Settings,
    pub now: Timestamp,
    pub splits_everything: bool,
    /// Its URL, and the catalog that it is marked as belonging to.
    pub storage: Option<(String, Option<String>)>,
    pub tables: Vec<(String, Description)>,
    /// Of the plan that the sender made.
    pub plan: Digest,
    /// Without one, the rows are sent back.
    pub output: Option<Files>,
}

/// How the result is to be stored.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Files {
    pub naming: Naming,
    pub declared: Option<Schema>,
    pub in_one_piece: bool,
}

impl Work {
    pub fn read(text: &RawValue) -> Result<Self> {
        serde_json::from_str(text.get()).context("cannot read the query")
    }

    /// The query, ready to run, and its stages. It fails unless the plan is the sender's.
    pub fn planned(self, sql: &Sql, storage: Option<&Storage>) -> Result<(Rows, Vec<Stage>)> {
        let (sql, mut tables) = (sql.with(self.settings), Tables::default());
        let sql = if self.splits_everything { sql.splitting_everything() } else { sql };
        for (name, table) in self.tables {
            tables.insert(name, &table.open(storage)?);
        }
        let rows = sql.start_at(self.now, &self.question.plan(&sql)?, &tables, &[])?;
        if rows.execution.query.digest() != self.plan {
            return Err(Error::invalid("the query gets another plan once it has been sent")
                .hint("every machine needs the same build of puppi, and the same time zone rules"));
        }
        let in_one_piece = self.output.is_some_and(|output| output.in_one_piece);
        let stages = rows.execution.query.stages(sql.splitting.rows_for_each, in_one_piece);
        Ok((rows, stages))
    }
}
