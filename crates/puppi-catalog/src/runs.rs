//! Runs, their attempts and their logs.

use puppi_core::state::attempt::{Attempt, LogLine, Run, RunStatus};
use puppi_core::{Result, RunId};

use crate::Transaction;
use crate::records::{decode, encode};
use crate::statement::Statement;
use crate::statement::query;

impl Transaction {
    /// `owner` names the process that runs it, so that its death can be noticed.
    pub async fn add_run(&mut self, run: &Run, owner: &str) -> Result<RunId> {
        let insert = query(
            "insert into runs (id, owner, json, environment) select coalesce(max(id), 0) + 1, $1, $2, $3 from runs returning id",
        );
        self.number(insert.bind(owner).bind(encode(run)?).bind(self.environment())).await.map(RunId)
    }

    pub async fn end_run(&mut self, id: RunId, run: &Run) -> Result<()> {
        self.execute(query("update runs set owner = null, json = $1 where id = $2").bind(encode(run)?).bind(id.0)).await
    }

    /// Takes up again a run whose process was taken for dead.
    pub async fn reopen_run(&mut self, id: RunId, owner: &str) -> Result<()> {
        let Some(run) = self.run(id).await? else { return Ok(()) };
        let json = encode(&Run { status: RunStatus::Running, finished_at: None, ..run })?;
        self.execute(query("update runs set owner = $1, json = $2 where id = $3").bind(owner).bind(json).bind(id.0))
            .await
    }

    /// The runs that have not ended, and their owners.
    pub async fn unfinished_runs(&mut self) -> Result<Vec<(RunId, String)>> {
        let rows = self.all(query("select id, owner from runs where owner is not null")).await?;
        Ok(rows.into_iter().map(|(id, owner)| (RunId(id), owner)).collect())
    }

    pub async fn run(&mut self, id: RunId) -> Result<Option<Run>> {
        Ok(self.collect_runs(query("select id, json from runs where id = $1").bind(id.0)).await?.pop())
    }

    /// Newest first.
    pub async fn runs(&mut self, limit: u32, offset: u32) -> Result<Vec<Run>> {
        let select = query("select id, json from runs where environment = $1 order by id desc limit $2 offset $3");
        self.collect_runs(select.bind(self.environment()).bind(i64::from(limit)).bind(i64::from(offset))).await
    }

    /// The last runs before this one that were given the same range of partitions, newest first.
    pub async fn earlier_backfills(&mut self, id: RunId, range: [Option<&str>; 2]) -> Result<Vec<Run>> {
        let [from, to] = range.map(|end| serde_json::json!(end));
        let select = query(
            "select id, json from runs where id < $1 and id > $1 - 10000 and environment = $2 and json like $3 order by id desc limit 100",
        );
        self.collect_runs(select.bind(id.0).bind(self.environment()).bind(format!(r#"%"from":{from},"to":{to},%"#)))
            .await
    }

    pub async fn count_runs_that(&mut self, status: &str) -> Result<u64> {
        let count = query("select count(*) from runs where environment = $1 and json like $2").bind(self.environment());
        Ok(self.number(count.bind(format!(r#"%"status":"{status}"%"#))).await? as u64)
    }

    pub async fn count_runs(&mut self) -> Result<u64> {
        Ok(self.number(query("select count(*) from runs where environment = $1").bind(self.environment())).await?
            as u64)
    }

    pub async fn cancel_run(&mut self, id: RunId) -> Result<()> {
        self.execute(query("update runs set cancelled = 1 where id = $1").bind(id.0)).await
    }

    pub async fn is_cancelled(&mut self, id: RunId) -> Result<bool> {
        Ok(self.number(query("select cancelled from runs where id = $1").bind(id.0)).await? == 1)
    }

    async fn collect_runs(&mut self, statement: Statement) -> Result<Vec<Run>> {
        let run = |(id, record): (i64, String)| Ok(Run { id: Some(RunId(id)), ..decode(&record)? });
        self.all(statement).await?.into_iter().map(run).collect()
    }

    /// Records an attempt as it now stands. `place` is its asset's position in the run.
    pub async fn put_attempt(&mut self, run: RunId, place: usize, attempt: &Attempt) -> Result<()> {
        let put = query(
            "insert into attempts (run, place, number, json) values ($1, $2, $3, $4)
             on conflict (run, place, number) do update set json = excluded.json",
        );
        self.execute(put.bind(run.0).bind(place as i64).bind(i64::from(attempt.number)).bind(encode(attempt)?)).await
    }

    /// In dependency order, each with its place.
    pub async fn attempts(&mut self, run: RunId) -> Result<Vec<(usize, Attempt)>> {
        let rows = self
            .all(query("select place, json from attempts where run = $1 order by place, number").bind(run.0))
            .await?;
        rows.into_iter().map(|(place, record): (i64, String)| Ok((place as usize, decode(&record)?))).collect()
    }

    pub async fn add_log(&mut self, run: RunId, lines: &[LogLine]) -> Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let insert = query("insert into logs (id, run, json) select coalesce(max(id), 0) + 1, $1, $2 from logs");
        self.execute(insert.bind(run.0).bind(encode(&lines.to_vec())?)).await
    }

    pub async fn log(&mut self, run: RunId) -> Result<Vec<LogLine>> {
        Ok(self
            .records::<Vec<_>>(query("select json from logs where run = $1 order by id").bind(run.0))
            .await?
            .concat())
    }
}
