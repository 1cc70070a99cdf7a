//! An asset's statistics: those of its latest, and the history of those that `drift` watches.

use indexmap::IndexMap;
use itertools::Itertools;
use puppi_core::declare::asset::Asset;
use puppi_core::declare::check::{CheckKind, Drift};
use puppi_core::drift::profile::Profile;
use puppi_core::drift::statistic::Statistic;
use puppi_core::drift::{Reading, WINDOW};
use puppi_core::state::materialization::Materialization;
use puppi_core::{AssetKey, MaterializationId, Result};
use puppi_table::profile::{Part, profiles};
use serde::Serialize;
use ts_rs::TS;

use crate::Project;

#[derive(Debug, Serialize, TS)]
pub struct AssetProfile {
    pub key: AssetKey,
    pub materialization: MaterializationId,
    #[serde(flatten)]
    pub profile: Profile,
    /// Empty unless it declares `drift`.
    pub drift: Vec<Series>,
}

#[derive(Debug, Serialize, TS)]
pub struct Series {
    #[serde(flatten)]
    pub statistic: Statistic,
    pub name: String,
    /// Oldest first.
    pub points: Vec<SeriesPoint>,
}

#[derive(Debug, Serialize, TS)]
pub struct SeriesPoint {
    pub materialization: MaterializationId,
    pub file: Option<String>,
    pub held: bool,
    pub value: f64,
    /// The least and the greatest value that would have passed. `None` while it was learning.
    pub expected: Option<[f64; 2]>,
}

impl Project {
    /// Of the materialization named, or else latest, or else the held write.
    pub async fn profile(&self, key: &str, id: Option<MaterializationId>) -> Result<AssetProfile> {
        let (mut reading, deployment) = self.reading().await?;
        let asset = deployment.manifest.assets.find_table(key)?;
        let state = reading.catalog.state(&asset.key).await?;
        let found = self.shown_write(&mut reading.catalog, &asset.key, id).await?;
        let (materialization, at, table) = (found.id, found.write.at, reading.open(found, asset.schema()).await?.table);
        reading.close().await?;
        let profile = profiles(&table, &[Part { file: None, rows: table.rows() }], at).await?.remove(0);
        let mut drift = Vec::new();
        for check in &asset.checks {
            if let CheckKind::Drift(declared) = &check.kind {
                drift = self.series(asset, declared, state.latest.as_ref()).await?;
            }
        }
        Ok(AssetProfile { key: asset.key.clone(), materialization, profile, drift })
    }

    async fn series(&self, asset: &Asset, drift: &Drift, latest: Option<&Materialization>) -> Result<Vec<Series>> {
        let published = self.profiled_history(asset, (latest, None), 2 * WINDOW).await?;
        let mut all = published
            .into_iter()
            .flat_map(|own| own.profiles.into_iter().map(move |one| (own.id, false, one)))
            .collect_vec();
        let first_shown = all.get(all.len().saturating_sub(WINDOW)).map(|(id, ..)| *id).unwrap_or_default();
        let mut catalog = self.catalog().await?.read().await?;
        let later = catalog.history(&asset.key).await?.split_off(&first_shown).into_values();
        for held in later.filter(|own| !own.status.published).tail(WINDOW) {
            all.extend(catalog.profiles(held.id).await?.into_iter().flatten().map(|one| (held.id, true, one)));
        }
        drop(catalog);
        all.sort_by_key(|(id, ..)| *id);

        let (mut history, mut series) = (Vec::new(), IndexMap::<_, Vec<_>>::new());
        for (materialization, held, profile) in all {
            let readings = if materialization >= first_shown { drift.readings(&history, &profile) } else { Vec::new() };
            for Reading { statistic, value, expected } in readings {
                series.entry(statistic).or_default().push(SeriesPoint {
                    materialization,
                    file: profile.file.clone(),
                    held,
                    value,
                    expected,
                });
            }
            history.extend((!held).then_some(profile));
        }
        let column_places = series.keys().map(|own| own.column.clone()).unique().collect_vec();
        series.sort_by_cached_key(|own, _| column_places.iter().position(|column| *column == own.column));
        Ok(series.into_iter().map(|(statistic, points)| Series { name: statistic.name(), statistic, points }).collect())
    }
}
