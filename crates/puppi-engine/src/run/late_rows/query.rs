//! A query is asked which of its rows an input's change touches, and those are built again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use puppi_core::declare::asset::Asset;
use puppi_core::judge::undeclared;
use puppi_core::state::attempt::LogLevel;
use puppi_core::state::cursor::Cursor;
use puppi_core::state::safe_point::TextOrder;
use puppi_core::wording::listed;
use puppi_core::{AssetKey, Digester, Result};
use puppi_sql::{CursorFilter, Output, Query, Sql, Tables};
use puppi_table::compare::{self, Spelling};
use puppi_table::increment::overlap::Overlap;
use puppi_table::increment::{NewRows, cursor};
use puppi_table::{Progress, RowFilter, Staging, Table, Written};

use super::InputChange;
use crate::run::attempt_context::AttemptContext;

/// The model's query with no cursor, which can be asked what some rows of an input would give.
struct Unfiltered<'a> {
    sql: Sql,
    query: Query,
    tables: Tables,
    cursor: (&'a str, &'a Cursor),
    asset: &'a Asset,
    staging: &'a Staging,
}

impl Unfiltered<'_> {
    fn output(&self) -> Output<'_> {
        Output {
            staging: self.staging.another(),
            progress: Progress::default(),
            declared: self.asset.schema(),
            in_one_piece: true,
        }
    }

    /// What these rows of an input give at or below the cursor.
    async fn of_rows(&self, input: &AssetKey, (table, rows): &(Table, RowFilter)) -> Result<Table> {
        if rows.kept() == 0 {
            return Ok(Table::empty(Vec::new()));
        }
        let mut tables = self.tables.clone();
        tables.insert(input.as_str(), &rows.select(table, self.staging).await?);
        Ok(self
            .sql
            .write_not_above(&self.query, self.cursor, &tables, &self.output())
            .await?
            .table(self.asset.schema()))
    }

    /// The rows that a change of an input adds at or below the cursor, and those that it removes. Where a row can
    /// depend on several of the input's, only the whole results from before and after can tell.
    async fn difference(&self, change: &InputChange, filter: &CursorFilter) -> Result<[Table; 2]> {
        let ((now, added), (name, cursor)) = (&change.added, self.cursor);
        let first = added.kept_rows().first().copied().unwrap_or(now.rows());
        let compared = filter.columns.iter().map(String::as_str).chain([name]);
        let mut is_late = self.query.uses_cursor() && added.kept() > 0;
        if let Some(column) = compared.filter_map(|name| now.observed().column(name)).next().filter(|_| is_late) {
            let low = cursor::not_above(now, &column.name, first..now.rows(), Some(cursor), TextOrder::Bytes).await?;
            is_late = low.and(added).kept() > 0 || self.of_rows(&change.key, &change.added).await?.rows() > 0;
        }
        let before = match &change.removed {
            Some((before, rows)) if rows.kept() > 0 => (before.clone(), RowFilter::keeping_all(before)),
            _ if is_late => (now.clone(), added.inverse()),
            _ => return Ok([Table::empty(Vec::new()), Table::empty(Vec::new())]),
        };
        let old = self.of_rows(&change.key, &before).await?;
        let new = self.of_rows(&change.key, &(now.clone(), RowFilter::keeping_all(now))).await?;
        if old.rows() == 0 || new.rows() == 0 {
            return Ok([new, old]);
        }
        let [went, came] = compare::difference(&old, &new).await?;
        Ok([came.select(&new, self.staging).await?, went.select(&old, self.staging).await?])
    }
}

/// How many of these rows have each identity.
async fn count_by(rows: compare::Rows<'_>, identity: &[String]) -> Result<HashMap<u128, usize>> {
    let mut counts = HashMap::new();
    compare::each_hash(rows, identity, Spelling::Typed, |_, hash| *counts.entry(hash).or_default() += 1).await?;
    Ok(counts)
}

/// Adds to a query's batch the rows that its cursor passed over.
/// The rows of each identity that a late or a corrected row touches are built again, and the others stay as they are.
pub(in crate::run) async fn catch_up(
    work: &mut AttemptContext<'_>,
    text: &str,
    batch: NewRows,
    staging: &Arc<Staging>,
) -> Result<NewRows> {
    let AttemptContext { context, asset, host, base, .. } = &*work;
    let (Some(declared), Some(base), Some(cursor)) = (asset.batches(), &base.opened, &host.given.cursor) else {
        return Ok(batch);
    };
    let Some(name) = declared.cursor.as_ref().filter(|_| !asset.inputs.is_empty()) else { return Ok(batch) };
    let (sql, tables) = (host.sql().await?.with_cursor(None, Some(cursor.kind)), host.tables());
    let (filter, query) = (sql.cursor_filter(text, name, &tables)?, sql.parse(text)?);
    let unfiltered = Unfiltered { sql, query, tables, cursor: (name, cursor), asset, staging };
    let (has_key, identity) = (!declared.primary_key.is_empty(), declared.identity());
    let own = batch.written.table(asset.schema());
    let everything = RowFilter::keeping_all;

    // Identities: those that got rows late, those whose stored rows came of corrected ones, and both where rows may go.
    let (mut late, mut corrected, mut replaceable) = (HashSet::new(), HashSet::new(), HashSet::<u128>::new());
    let (mut late_rows, mut causes, mut doubt) = (Vec::new(), Vec::new(), None);
    for input in filter.inputs.iter().filter_map(|key| context.manifest.assets.get(key)) {
        if !unfiltered.query.uses_cursor() && !input.keeps_rows() {
            continue;
        }
        let now = (&work.inputs, &unfiltered.tables);
        let Some(change) = InputChange::find(context, input, &base.materialization, now).await? else {
            continue;
        };
        let is_exact = filter.groups && change.is_complete();
        let [added, removed] = if is_exact {
            unfiltered.difference(&change, &filter).await?
        } else {
            let added = match unfiltered.query.uses_cursor() {
                true => unfiltered.of_rows(&change.key, &change.added).await?,
                false => Table::empty(Vec::new()),
            };
            let removed = match &change.removed {
                Some(rows) if change.is_corrected || !has_key && added.rows() > 0 => {
                    unfiltered.of_rows(&change.key, rows).await?
                }
                // With no record of what the input had, the model's own rows stand for it.
                None if !has_key => base.table.clone(),
                _ => Table::empty(Vec::new()),
            };
            [added, removed]
        };
        let mut came = count_by((&added, &everything(&added)), identity).await?;
        let mut went = count_by((&removed, &everything(&removed)), identity).await?;
        if has_key && !(came.is_empty() && went.is_empty()) {
            // The batch has them already, unless its row would lose to the stored one.
            let low = cursor::below(&own, name, cursor).await?;
            count_by((&own, &everything(&own)), identity).await?.keys().for_each(|key| _ = came.remove(key));
            count_by((&own, &low.inverse()), identity).await?.keys().for_each(|key| _ = went.remove(key));
        }
        if !is_exact && (!change.is_corrected || change.removed.is_none()) {
            // A row that has only changed is no late row, and a table with no key does not follow it.
            came.retain(|value, rows| went.get(value).is_none_or(|gone| *rows > *gone));
            let is_mixed = came.keys().any(|value| went.contains_key(value));
            if is_mixed || filter.groups && change.has_lost_rows() && !came.is_empty() {
                doubt = Some(format!(
                    "{} has rows below the cursor that are new, and no longer has all that it had",
                    change.key
                ));
            }
            went.clear();
        }
        if came.is_empty() && went.is_empty() {
            continue;
        }
        replaceable.extend(came.keys().chain(went.keys()).filter(|_| is_exact || change.is_corrected || !has_key));
        late.extend(came.into_keys());
        corrected.extend(went.into_keys());
        late_rows.push(added);
        causes.push(change.key);
    }
    if causes.is_empty() {
        return Ok(batch);
    }
    host.log.add(
        LogLevel::Info,
        format!("{} has late or corrected rows, so the rows that they touch are built again", listed(&causes)),
    );

    // Where each row comes of one row of the input, the late ones need only be added.
    let is_touched = |hash| late.contains(&hash) || corrected.contains(&hash);
    let only_adds = !filter.groups && corrected.is_empty() && late_rows.len() == 1 && doubt.is_none();
    let again = match late_rows.pop().filter(|_| only_adds) {
        Some(late_rows) => late_rows,
        None => unfiltered
            .sql
            .write(&unfiltered.query, &unfiltered.tables, &unfiltered.output())
            .await?
            .table(asset.schema()),
    };
    let of_again = compare::rows_with(&again, identity, is_touched).await?;
    let mut of_own = compare::rows_with(&own, identity, |hash| !is_touched(hash)).await?;
    let (mut superseded, mut overlap) = (None, batch.overlap);
    if !only_adds {
        superseded = Some(compare::rows_with(&base.table, identity, |hash| replaceable.contains(&hash)).await?);
        let built = count_by((&again, &of_again), identity).await?;
        if !has_key && late.iter().any(|value| !built.contains_key(value) && !corrected.contains(value)) {
            doubt =
                Some(format!("the late rows of {} change rows that have other values of \"{name}\"", listed(&causes)));
        }
    } else if !has_key {
        let low = cursor::not_above(&own, name, 0..own.rows(), Some(cursor), TextOrder::Bytes).await?;
        (of_own, overlap) = (low.inverse(), Overlap::None);
    }
    let (mut files, mut content) = (Vec::new(), Digester::default());
    for (table, rows) in [(&again, of_again), (&own, of_own)] {
        let mut part = rows.write(table, staging.another(), None).await?;
        part.locate(|_| None);
        content.add_digest(part.content);
        files.extend(part.files.into_iter().filter(|file| file.data.rows > 0));
    }
    let written = match files.is_empty() {
        true => RowFilter::keeping_none(&own).write(&own, staging.another(), asset.schema()).await?,
        false => Written {
            observed: Table::joining(files.clone(), None)?.observed().clone(),
            content: content.finish(),
            files,
            ..Written::default()
        },
    };
    work.faults.extend(
        doubt.map(|doubt| undeclared::late_rows(format!("{doubt}, so the rows that were built again may be wrong"))),
    );
    Ok(NewRows { superseded, overlap, ..written.into() })
}
