//! An incremental model reads what is above its cursor. Its input may also take a row below that, or correct one.
//! What the input has changed since the model last read it tells, and the model is then brought up to date or held.

mod code;
mod query;
mod trial;
mod unit;

use std::collections::BTreeMap;

use puppi_core::declare::asset::Asset;
use puppi_core::state::materialization::{InputVersion, Materialization};
use puppi_core::state::safe_point::TextOrder;
use puppi_core::{AssetKey, Result};
use puppi_sql::Tables;
use puppi_table::increment::cursor;
use puppi_table::{RowFilter, Table, Value, compare};

pub(super) use self::code::{after_code, prepare_code};
pub(super) use self::query::catch_up;
use crate::run::context::RunContext;
use crate::store::continuity::{self, Continuity};
use crate::store::reading::find;

/// What an input has changed since a model last read it.
struct InputChange {
    key: AssetKey,
    added: (Table, RowFilter),
    /// `None` if the write that was read is no longer stored.
    removed: Option<(Table, RowFilter)>,
    /// Whether a row leaves it only by being corrected. One that is built whole may simply no longer have old rows.
    is_corrected: bool,
    /// Whether some went with no row of their key in their place.
    has_lost_keys: bool,
}

impl InputChange {
    async fn find(
        context: &RunContext,
        input: &Asset,
        model: &Materialization,
        now: (&BTreeMap<AssetKey, InputVersion>, &Tables),
    ) -> Result<Option<Self>> {
        let (key, (versions, tables)) = (&input.key, now);
        let now = versions.get(key);
        let is_changed = |then: &&InputVersion| now.is_none_or(|now| then.identity != now.identity);
        let Some(then) = model.write.inputs.get(key).filter(is_changed) else { return Ok(None) };
        let (mut reading, _) = context.project.reading().await?;
        let continuity = match now {
            Some(now) => {
                continuity::since(&mut reading.catalog, key, then.materialization, now.materialization).await?
            }
            // What a local run has built has no record, so any incremental asset above may have corrected rows.
            None => {
                let graph = &context.manifest.assets;
                let above = graph.with_upstream([key].into());
                let is_corrected = graph.iter().any(|own| own.keeps_rows() && above.contains(&own.key));
                Continuity::Unbroken { writes: Vec::new(), is_corrected }
            }
        };
        let Continuity::Unbroken { writes, is_corrected } = continuity else { return Ok(None) };
        let (then, table) =
            (find(&mut reading.catalog, key, then.materialization).await?, tables.get(key.as_str())?.clone());
        let before = if then.status.removed { None } else { Some(reading.open(then, input.schema()).await?.table) };
        reading.close().await?;
        let batches = || writes.iter().skip(1).filter_map(|write| write.write.increment.as_ref());
        let (added, removed) = match before {
            // Appends are the table's last rows, so nothing need be compared.
            _ if input.keeps_rows() && !is_corrected => {
                let first = table.rows().saturating_sub(batches().map(|increment| increment.batch).sum());
                (
                    RowFilter::keeping(&table, std::iter::once(first..table.rows())),
                    Some((table.clone(), RowFilter::keeping_none(&table))),
                )
            }
            Some(before) => {
                let [removed, added] = compare::difference(&before, &table).await?;
                (added, Some((before, removed)))
            }
            None => (RowFilter::keeping_all(&table), None),
        };
        let has_lost_keys = now.is_none() || batches().any(|increment| increment.removed > 0);
        let is_corrected = input.keeps_rows() || is_corrected && !input.always;
        Ok(Some(Self { key: key.clone(), added: (table, added), removed, is_corrected, has_lost_keys }))
    }

    /// Whether it is known what the input had, and that no row has left it but by a correction.
    fn is_complete(&self) -> bool {
        self.removed.is_some() && (self.is_corrected || !self.has_lost_rows())
    }

    fn has_lost_rows(&self) -> bool {
        self.removed.as_ref().is_none_or(|(_, rows)| rows.kept() > 0)
    }
}

fn is_at_most(one: &Value, other: &Value) -> bool {
    cursor::order(one, other, TextOrder::Bytes).is_some_and(|order| order.is_le())
}
