//! Where no column of an input has the cursor's values, the code itself tells which values some rows get.

use std::sync::Arc;

use puppi_core::declare::asset::Asset;
use puppi_core::state::cursor::Cursor;
use puppi_core::state::safe_point::TextOrder;
use puppi_core::{AssetKey, Result};
use puppi_sql::Tables;
use puppi_table::increment::cursor;
use puppi_table::{RowFilter, Table, Value};

use crate::run::attempt_context::AttemptContext;
use crate::run::base::{BaseWrite, Rereading};
use crate::run::{ActiveRun, Inputs, Log};

/// Runs a model's code on some rows of one input. Nothing that it gives is kept.
pub(super) struct Trial<'a> {
    pub run: &'a ActiveRun,
    pub asset: &'a Asset,
    pub input: &'a AssetKey,
    pub others: &'a Tables,
    pub base: &'a BaseWrite,
    pub cursor: (&'a String, &'a Cursor),
    pub log: &'a Arc<Log>,
}

impl Trial<'_> {
    /// What the code gives for these rows, and which of that its cursor would pass over. With `went`, the input no longer
    /// has the rows, so it does not help that the code looks back far enough.
    pub async fn passed_over(&self, rows: &(Table, RowFilter), went: bool) -> Result<(Table, RowFilter)> {
        let (alone, low) = self.give(rows, false).await?;
        let Some(stored) = self.base.opened.as_ref().filter(|_| low.kept() > 0) else { return Ok((alone, low)) };
        let (next, low_of_next) = self.give(rows, true).await?;
        let looks_back = !went && low_of_next.kept() >= low.kept();
        // Code that counts starts each table with the same value, and goes on from its cursor whatever the rows.
        let counts = next.rows() >= alone.rows()
            && low_of_next.kept() == 0
            && self.least(&alone).await? == self.least(&stored.table).await?;
        let low = if looks_back || counts { RowFilter::keeping_none(&alone) } else { low };
        Ok((alone, low))
    }

    /// The code's rows, as on its first run or its next one, and those of them that are not above the cursor.
    async fn give(&self, (table, rows): &(Table, RowFilter), is_next: bool) -> Result<(Table, RowFilter)> {
        let (ActiveRun { context, store, .. }, (name, cursor)) = (self.run, self.cursor);
        let mut given = Table::empty(Vec::new());
        if rows.kept() > 0 {
            let mut base = BaseWrite::default();
            if is_next {
                let (from, superseded) = (Some(cursor.clone()), RowFilter::keeping_none(table));
                base.rereading = Some(Rereading { from, superseded, may_lose: 0, lacks_rows: false });
                base.published = self.base.published.clone();
            }
            let inputs = Inputs { tables: self.others.clone(), ..Inputs::default() };
            let mut work = AttemptContext::new(context, self.asset, inputs, base, self.log.clone()).await?;
            let staging = store.stage(&work).await?;
            work.host.offer(self.input.as_str(), &rows.select(table, &staging).await?);
            let written = work.run_code(staging).await;
            work.stop_code().await;
            given = written?.table(self.asset.schema());
        }
        let low = cursor::not_above(&given, name, 0..given.rows(), Some(cursor), TextOrder::Bytes).await?;
        Ok((given, low))
    }

    async fn least(&self, table: &Table) -> Result<Option<Value<'static>>> {
        let mut least: Option<Value<'static>> = None;
        let compare = |_, value: Value| {
            if value != Value::Null && least.as_ref().is_none_or(|known| !super::is_at_most(known, &value)) {
                least = Some(value.into_owned());
            }
        };
        cursor::each_value(table, self.cursor.0, 0..table.rows(), compare).await?;
        Ok(least)
    }
}
