//! A write that has been checked and is not stored yet, with its files.

use std::collections::BTreeMap;

use chrono::Utc;
use puppi_core::declare::asset::Asset;
use puppi_core::plan::decision::Candidate;
use puppi_core::state::materialization::{InputVersion, Write};
use puppi_core::{AssetKey, Error};
use puppi_table::Written;
use puppi_table::increment::Merged;

pub(super) struct CheckedWrite {
    pub candidate: Candidate,
    pub written: Written,
    /// What the first check that threw, threw.
    pub thrown: Option<Error>,
}

impl CheckedWrite {
    /// With no check run yet, and nothing read but its inputs.
    pub fn new(
        asset: &Asset,
        Merged { written, increment, .. }: Merged,
        inputs: BTreeMap<AssetKey, InputVersion>,
    ) -> Self {
        let write = Write {
            at: Utc::now(),
            run: None,
            observed: written.observed.clone(),
            content: written.content,
            code: asset.code,
            inputs,
            volatile: false,
            reads: None,
            increment,
            derived_from: None,
        };
        let (batch, verdicts, has_news) = Default::default();
        Self { candidate: Candidate { write, batch, verdicts, has_news }, written, thrown: None }
    }
}
