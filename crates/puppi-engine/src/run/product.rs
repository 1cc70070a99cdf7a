//! A checked write that is not yet stored, and what is to become of it.

use std::collections::BTreeMap;

use chrono::Utc;
use puppi_core::asset::Asset;
use puppi_core::check::{CheckResult, Outcome};
use puppi_core::judgement::Judgement;
use puppi_core::materialization::{InputVersion, Materialization, Write};
use puppi_core::observed::Observed;
use puppi_core::reads::Reads;
use puppi_core::{AssetKey, Error, RunId, contract, increment};
use puppi_table::increment::Extended;

pub(super) struct Product {
    pub table: Extended,
    /// What was observed in the batch alone.
    pub batch: Observed,
    pub judgement: Judgement,
    /// What the first check that threw, threw.
    pub thrown: Option<Error>,
    pub inputs: BTreeMap<AssetKey, InputVersion>,
    pub volatile: bool,
    pub reads: Option<Reads>,
    /// Whether it read a file that its base had not.
    pub read_more: bool,
}

pub(super) enum Fate {
    /// Published or held, as its judgement says. The note tells why a batch could not pass.
    Stored {
        note: Option<String>,
    },
    /// Latest already is what it would be.
    Redundant,
    Blocked(String),
}

impl Product {
    /// With no inputs, and no check run.
    pub fn of(table: Extended) -> Self {
        let (batch, judgement, thrown, inputs, volatile, reads, read_more) = Default::default();
        Self { table, batch, judgement, thrown, inputs, volatile, reads, read_more }
    }

    pub fn to_write(&self, asset: &Asset, run: RunId) -> Write {
        Write {
            at: Utc::now(),
            run: Some(run),
            observed: self.table.written.observed.clone(),
            content: self.table.written.content,
            code: asset.code,
            inputs: self.inputs.clone(),
            volatile: self.volatile,
            reads: self.reads.clone(),
            increment: self.table.increment.clone(),
            derived_from: None,
        }
    }

    /// Gives the last word on it, under the declaration and beside the latest that are in force now.
    pub fn conclude(&mut self, asset: &Asset, latest: Option<&Materialization>) -> Fate {
        let base = latest.filter(|latest| self.table.increment.as_ref().is_some_and(|own| own.base == Some(latest.id)));
        if let Some(base) = base {
            self.judgement.inherit(&base.standing.judgement, &self.batch);
        }
        self.judgement.conform(asset, &self.table.written.observed);
        match base {
            Some(base) if base.quarantined() => {
                let reason = increment::quarantined_base(asset, base.id);
                let breaks_contract = self.judgement.result(contract::CHECK).is_some_and(CheckResult::blocks);
                if breaks_contract && self.batch.rows > 0 {
                    Fate::Stored { note: Some(reason) }
                } else {
                    Fate::Blocked(reason)
                }
            }
            Some(base) if self.adds_nothing_to(base, asset) => Fate::Redundant,
            _ => Fate::Stored { note: None },
        }
    }

    fn adds_nothing_to(&self, Materialization { write, standing, .. }: &Materialization, asset: &Asset) -> bool {
        // A check that passes on no rows says nothing against its verdict on the last batch.
        let is_idle = |name: &str| asset.checks.iter().any(|check| check.name == name && !check.sees_whole_table());
        let is_old_news = |now: &CheckResult| {
            let then = standing.judgement.result(&now.name);
            then.is_some_and(|then| {
                (then.result, then.waived) == (now.result, now.waived)
                    || now.result == Outcome::Pass && is_idle(&now.name)
            })
        };
        let identity = |input: &InputVersion| input.identity;
        self.batch.rows == 0
            && !self.read_more
            && self.thrown.is_none()
            && (write.code, write.volatile, &write.reads) == (asset.code, self.volatile, &self.reads)
            && write.inputs.values().map(identity).eq(self.inputs.values().map(identity))
            && !self.judgement.quarantined()
            && self.judgement.checks().iter().all(is_old_news)
    }
}
