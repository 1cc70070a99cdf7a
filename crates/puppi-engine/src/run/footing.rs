//! What a write stands on: latest, and for an incremental asset, the table that its batch is added to.

use std::collections::BTreeMap;

use puppi_core::Result;
use puppi_core::asset::{Asset, Role};
use puppi_core::increment::{self, Cursor, Stamp};
use puppi_core::materialization::Materialization;
use puppi_table::increment::{Extended, Extender};
use puppi_table::{Staging, Written};

use super::Inputs;
use crate::continuity::{self, Continuity};
use crate::reading::{Opened, Reading};

#[derive(Default)]
pub(crate) struct Footing {
    pub latest: Option<Materialization>,
    pub base: Option<Opened>,
    /// Why latest is not the base, or is in spite of a change.
    pub note: Option<String>,
}

impl Footing {
    pub async fn find(reading: &mut Reading<'_>, asset: &Asset, inputs: &Inputs, full_refresh: bool) -> Result<Self> {
        let mut footing = Self { latest: reading.catalog.state(&asset.key).await?.latest, ..Self::default() };
        let Some(latest) = footing.latest.clone().filter(|_| asset.incremental.is_some() && !full_refresh) else {
            return Ok(footing);
        };
        let mut rebuilt = increment::is_rebuilt(asset, &latest).then(|| "its code changed".to_owned());
        for (key, now) in inputs.versions.iter().filter(|_| asset.role == Role::Model) {
            if let Some(then) =
                latest.write.inputs.get(key).filter(|then| rebuilt.is_none() && then.identity != now.identity)
                && let Continuity::Broken(how) =
                    continuity::since(&mut reading.catalog, key, then.materialization, now.materialization).await?
            {
                rebuilt = Some(how);
            }
        }
        footing.note = match &rebuilt {
            Some(why) => Some(format!("{why}, so it is rebuilt in full")),
            None => (latest.write.code != asset.code).then(|| {
                format!(
                    "its code changed, and it keeps its history; `puppi run --full-refresh {}` starts again",
                    asset.key
                )
            }),
        };
        if rebuilt.is_none() {
            footing.base = Some(reading.open(latest, asset.schema()).await?);
        }
        Ok(footing)
    }

    /// The greatest published cursor value. If the column has changed, it is found in the base's rows.
    pub async fn cursor(&self, asset: &Asset) -> Result<Option<Cursor>> {
        let (Some(base), Some(declared)) = (&self.base, &asset.incremental) else { return Ok(None) };
        match &base.materialization.write.increment {
            Some(known) if known.declared.cursor == declared.cursor => Ok(known.cursor.clone()),
            _ => puppi_table::increment::greatest(&base.table, declared, asset.schema()).await,
        }
    }

    /// The files that the base was read from.
    pub fn files_read(&self) -> BTreeMap<String, Stamp> {
        let Some(base) = &self.base else { return BTreeMap::new() };
        let unstamped = base.origins.iter().map(|origin| (origin.file.clone(), Stamp::default()));
        unstamped.chain(base.read.clone()).collect()
    }

    /// The whole table that a producer's rows make.
    pub async fn complete(&self, asset: &Asset, rows: Written, staging: &Staging) -> Result<Extended> {
        let Some(declared) = &asset.incremental else {
            return Ok(Extended { written: rows, increment: None, flaw: None });
        };
        let base = self.base.as_ref().map(|base| (&base.materialization, &base.table));
        Extender { declared, schema: asset.schema(), staging }.extend(base, rows).await
    }
}
