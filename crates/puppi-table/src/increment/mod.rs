//! Adding a batch to a table. The table's files stay as they are, but for those that hold a replaced
//! row and those that are small enough to join.

mod compaction;
pub mod cursor;
pub mod deletes;
pub mod overlap;
mod upsert;
mod versions;

use std::collections::HashSet;

use itertools::Itertools;
use puppi_core::columns::encoding::Encoding;
use puppi_core::columns::observed::{Observed, ObservedColumn};
use puppi_core::declare::incremental::Incremental;
use puppi_core::declare::schema::{ColumnType, Schema};
use puppi_core::judge::thresholds::Delivered;
use puppi_core::state::cursor::Cursor;
use puppi_core::state::files_read::{Arrival, FilesRead};
use puppi_core::state::increment::Increment;
use puppi_core::state::materialization::{Materialization, SetAside};
use puppi_core::state::safe_point::{Moment, SafePoint, TextOrder};
use puppi_core::{Digest, Digester, Error, Result};

use self::overlap::{Joined, Overlap};
use self::upsert::Precedence;
use crate::compare::{self, Spelling};
use crate::storage::StoredFile;
use crate::values::cast::Casts;
use crate::{RowFilter, Staging, Table, Written};

/// A replaced row costs the rewriting of its file, so files that are written again are kept to this size.
const FILE_ROWS: u64 = 1 << 20;

/// The greatest cursor value in a table.
pub async fn greatest(table: &Table, declared: &Incremental, schema: Option<&Schema>) -> Result<Option<Cursor>> {
    Ok(cursor::advance(None, table, 0, declared, schema, TextOrder::Bytes).await?.0)
}

/// The table that a batch is added to.
#[derive(Clone, Copy)]
pub struct Base<'a> {
    pub materialization: &'a Materialization,
    pub table: &'a Table,
    pub read: &'a FilesRead,
}

/// What a producer gave, and how it is to join an incremental table.
#[derive(Clone, Default)]
pub struct NewRows {
    pub written: Written,
    /// For a file source, the files that the rows came from, in the order of their origins.
    pub arrivals: Option<Vec<Arrival>>,
    /// The undeclared columns that may widen: those of a text format, and those of a query, which may come of one.
    pub inferred: Vec<String>,
    /// The stored rows that the batch takes the place of.
    pub superseded: Option<RowFilter>,
    /// The keys that still exist. Rows with any other go.
    pub existing: Option<Table>,
    /// The time of its run, for a history table.
    pub at: Option<puppi_core::Timestamp>,
    pub overlap: Overlap,
    /// For a source that is read again from a safe point.
    pub moment: Option<Moment>,
}

impl From<Written> for NewRows {
    fn from(written: Written) -> Self {
        Self { written, ..Self::default() }
    }
}

#[derive(Default)]
pub struct Merged {
    pub written: Written,
    pub increment: Option<Increment>,
    /// What a `volume` of the batch judges, unless that is simply the batch.
    pub deliveries: Option<Vec<Delivered>>,
    /// Whether it has something to record even with no new rows.
    pub has_news: bool,
    /// Why the batch's cursor or key could not be used. A contract that holds the write says it better.
    pub key_error: Option<Error>,
    /// Of the rows that an incremental producer gave: those that are in the batch, and those that were stored already.
    pub fates: Option<[RowFilter; 2]>,
    pub set_aside: SetAside,
}

impl Merged {
    /// How many of its rows the write brought.
    pub fn batch(&self) -> u64 {
        self.increment.as_ref().map_or(self.written.observed.rows, |increment| increment.batch)
    }
}

/// One asset's way of adding batches.
pub struct Merger<'a> {
    pub declared: &'a Incremental,
    pub schema: Option<&'a Schema>,
    pub staging: &'a Staging,
}

/// So many rows that are read again for nothing are worth a write that moves the safe point.
const WORTH_A_WRITE: u64 = 10_000;

impl Merger<'_> {
    pub async fn extend(&self, base: Option<Base<'_>>, new_rows: NewRows) -> Result<Merged> {
        match self.declared.is_history {
            true => self.add_versions(base, new_rows).await,
            false => self.add_batch(base, new_rows).await,
        }
    }

    async fn add_batch(&self, base: Option<Base<'_>>, new_rows: NewRows) -> Result<Merged> {
        let NewRows { written: batch, arrivals, inferred, superseded, existing, overlap, moment, .. } = new_rows;
        let (own, write) = (batch.table(self.schema), base.map(|base| &base.materialization.write));
        let mut old = match base {
            Some(base) => self.self_described(base.table).await?,
            None => Vec::new(),
        };
        let mut new = self.self_described(&own).await?;
        let casts = self.widenings(&old, &new, &inferred)?;
        (old, new) = (self.cast(old, &casts).await?, self.cast(new, &casts).await?);
        let table = Table::joining([&old[..], &new].concat(), self.schema)?;
        let joined = Joined { table: &table, old_rows: rows(&old) };
        let of_batch = joined.old_rows..table.rows();

        // A source keeps its rows when its cursor or key changes, and those rows are then looked at afresh.
        let settled = write.and_then(|write| write.increment.as_ref()).filter(|old| old.declared == *self.declared);
        let (unsettled, point) = settled.map_or((0, None), |settled| (joined.old_rows, settled.safe_point.as_ref()));
        let text_order = moment.map(|moment| moment.text_order).unwrap_or_default();
        let from = settled.and_then(|before| before.cursor.as_ref());
        let (cursor, cursor_error) =
            cursor::advance(from, &table, unsettled, self.declared, self.schema, text_order).await?;

        // What the batch is known to take the place of goes first: corrected files, and rows that were built again.
        let (mut read, mut replaced, mut deliveries) = (batch.read.clone(), HashSet::new(), None);
        let mut last_delivery = write.map_or(0, |write| write.last_delivery());
        if let Some(arrivals) = &arrivals {
            read = base.map(|base| base.read.clone()).unwrap_or_default();
            let brought = || arrivals.iter().zip(batch.origins.iter().map(|origin| origin.lines.rows()));
            deliveries = Some(read.deliveries(brought(), &mut last_delivery));
            replaced = read.add(brought());
        }
        let stretches = read.stretches(table.rows());
        let of_files = stretches.iter().filter(|(position, _)| replaced.contains(position));
        let mut taken_out = RowFilter::keeping(&table, of_files.map(|(_, rows)| rows.clone()));
        superseded.iter().flat_map(RowFilter::kept_rows).for_each(|row| taken_out.keep_row(row));
        let mut kept_rows = taken_out.inverse();
        let dropped = joined.drop_known(point.map_or(&[], |point| &point.dropped), &mut kept_rows).await?;
        let known = kept_rows.inverse();

        if !self.declared.primary_key.is_empty() {
            let arrivals =
                stretches.iter().map(|(position, rows)| (rows.clone(), read.0[position].number)).collect_vec();
            let fresh_from = if overlap == Overlap::Reread { joined.old_rows } else { 0 };
            let precedence = Precedence { text_order, fresh_from, arrivals: &arrivals };
            upsert::drop_replaced(&table, unsettled, (self.declared, self.staging), &precedence, &mut kept_rows)
                .await?;
        }
        let (mut deleted, unclear) = deletes::marked(&table, unsettled..table.rows(), self.declared).await?;
        if let Some(existing) = &existing {
            deleted = deleted.or(&deletes::lacking((&table, &kept_rows), &self.declared.primary_key, existing).await?);
        }
        kept_rows = kept_rows.and(&deleted.inverse());
        let (brought, winners) = (kept_rows.kept_in(of_batch.clone()), kept_rows.clone());
        // A file's row is that file's, even where an earlier one had the same.
        match &self.declared.cursor {
            _ if !read.is_empty() || brought == 0 || old.is_empty() => {}
            Some(name) if self.declared.primary_key.is_empty() && overlap != Overlap::None => {
                let low = cursor::not_above(&table, name, of_batch.clone(), from, text_order).await?;
                joined.drop_stored(name, &low, overlap, &mut kept_rows).await?
            }
            _ => _ = joined.keep_identical(&kept_rows.inverse(), &mut kept_rows).await?,
        }
        let gone = if deleted.kept() > 0 { joined.batch().inverse() } else { taken_out }.and(&kept_rows.inverse());
        let removed = self.count_removed(&joined, &gone, &kept_rows).await?;
        read.recount(table.rows(), |rows| kept_rows.kept_in(rows));
        read.0.retain(|position, _| !replaced.contains(position));

        let stored = known.or(&deleted).or(&winners.and(&kept_rows.inverse())).slice(of_batch.clone());
        let (kept_of_batch, mut origins, mut arrived) = (kept_rows.slice(of_batch), batch.origins.clone(), None);
        if kept_of_batch.dropped() > 0 {
            arrived = Some(Box::new(Written { files: new.clone(), origins: origins.clone(), ..Written::default() }));
            origins = kept_of_batch.origins(&origins);
        }
        (old, new) = (self.filter_rows(old, &kept_rows).await?, self.filter_rows(new, &kept_of_batch).await?);
        while let Some(small) = compaction::next(&old).filter(|_| !new.is_empty()) {
            let table = Table::joining(old[small.clone()].to_vec(), None)?;
            old.splice(small, self.rewrite(&table, &RowFilter::keeping_all(&table), &Casts::new()).await?);
        }

        let (added, is_cut) = (rows(&new), rows(&old) < joined.old_rows);
        let content = match write.map(|write| write.content) {
            Some(before) if added == 0 && !is_cut => before,
            Some(before) if existing.is_some() => Digest::of_value(&(before, batch.content, gone.kept_rows())),
            Some(before) => Digester::default().add_digest(before).add_digest(batch.content).finish(),
            None => batch.content,
        };
        let key_error = self.missing_column(own.observed(), overlap == Overlap::Reread).or(cursor_error).or(unclear);
        let table = match [old, new].concat() {
            none if none.is_empty() && batch.observed.rows == 0 => batch.table(None),
            files => Table::joining(files, None)?,
        };
        let (mut observed, files) = (table.observed().clone(), table.files().cloned().collect());
        // A row that deletes its key need have no other columns.
        if added > 0 || deleted.kept() == 0 {
            self.note_absent(&mut observed, &batch);
        }
        let safe_point = moment.map(|moment| SafePoint { dropped, ..SafePoint::after(point, moment, cursor.as_ref()) });
        let has_news = is_cut
            || arrivals.is_some_and(|arrivals| !arrivals.is_empty())
            || safe_point.is_some() && batch.observed.rows >= WORTH_A_WRITE;
        Ok(Merged {
            written: Written { observed, content, origins, files, read, arrived, ..Written::default() },
            increment: Some(Increment {
                base: base.map(|base| base.materialization.id),
                batch: added,
                removed,
                last_delivery: if deliveries.is_none() && added > 0 { added } else { last_delivery },
                cursor,
                safe_point,
                declared: self.declared.clone(),
            }),
            // A run that finds only what is stored is no delivery.
            deliveries: deliveries.or((added == 0 && batch.observed.rows > 0).then(Vec::new)),
            has_news,
            key_error,
            fates: Some([kept_of_batch, stored]),
            set_aside: SetAside::default(),
        })
    }

    /// How many of the rows that were taken out have left no row with their key.
    async fn count_removed(&self, joined: &Joined<'_>, gone: &RowFilter, kept_rows: &RowFilter) -> Result<u64> {
        let (key, mut keys) = (&self.declared.primary_key, HashSet::new());
        if key.is_empty() || gone.kept() == 0 {
            return Ok(gone.kept());
        }
        compare::each_hash((joined.table, gone), key, Spelling::Encoded, |_, key| _ = keys.insert(key)).await?;
        let new = joined.batch().and(kept_rows);
        compare::each_hash((joined.table, &new), key, Spelling::Encoded, |_, key| _ = keys.remove(&key)).await?;
        Ok(keys.len() as u64)
    }

    /// An undeclared column of a text format takes the type that it would have if all its files were read at once.
    fn widenings(&self, old: &[StoredFile], new: &[StoredFile], inferred: &[String]) -> Result<Casts> {
        use ColumnType::{Date, Decimal, Float, Integer, String, Timestamp};
        if old.is_empty() || inferred.is_empty() {
            return Ok(Casts::new());
        }
        let (before, after) = (Table::joining(old.to_vec(), None)?, Table::joining([old, new].concat(), None)?);
        let is_newly_mixed = |column: &&ObservedColumn| {
            let was_mixed = before.observed().column(&column.name).is_none_or(|old| old.encoding == Encoding::Tagged);
            column.encoding == Encoding::Tagged && !was_mixed && inferred.contains(&column.name)
        };
        let widest = |column: &ObservedColumn| match column.types.keys().copied().collect_vec()[..] {
            [Timestamp, Date] => Timestamp,
            ref kinds if kinds.iter().all(|kind| matches!(kind, Integer | Float | Decimal)) => Decimal,
            _ => String,
        };
        Ok(after
            .observed()
            .columns
            .iter()
            .filter(is_newly_mixed)
            .map(|column| (column.name.clone(), widest(column)))
            .collect())
    }

    async fn cast(&self, files: Vec<StoredFile>, casts: &Casts) -> Result<Vec<StoredFile>> {
        let mut all = Vec::new();
        for file in files {
            let mut columns = file.data.columns.iter().flatten().map(|(column, _)| column);
            if columns.any(|column| casts.get(&column.name).is_some_and(|kind| !column.satisfies(*kind))) {
                let table = Table::joining(vec![file], None)?;
                all.extend(self.rewrite(&table, &RowFilter::keeping_all(&table), casts).await?);
            } else {
                all.push(file);
            }
        }
        Ok(all)
    }

    /// Notes which of the table's columns the batch, or one of its files, lacks.
    fn note_absent(&self, table: &mut Observed, batch: &Written) {
        let own = &batch.observed;
        table.absent.clone_from(&own.absent);
        // A batch of nothing is given the declared columns alone, and says nothing of the others.
        let has = |name: &str| match self.schema.and_then(|schema| schema.column_named(name)) {
            Some(declared) => declared.names().any(|name| own.column(name).is_some()),
            None => own.column(name).is_some() || own.rows == 0,
        };
        if batch.origins.is_empty() {
            table.note_part(None, own.rows, has);
        }
        for origin in &batch.origins {
            table.note_part(Some(&origin.file), origin.lines.rows(), has);
        }
    }

    /// Why rows with these columns cannot be told apart, or put in order. A database's nulls are meant.
    pub fn missing_column(&self, observed: &Observed, is_of_database: bool) -> Option<Error> {
        let Incremental { cursor, primary_key, deleted, .. } = self.declared;
        // Rows need not have the column unless they delete, so only a name that is nearly one of theirs is a slip.
        let names = || observed.columns.iter().map(|column| &column.name);
        if let Some(name) = deleted.as_ref().filter(|name| observed.rows > 0 && observed.column(name).is_none())
            && self.schema.is_none_or(|schema| schema.column(name).is_none())
            && (is_of_database && !self.declared.is_history || puppi_core::wording::nearest(name, names()).is_some())
        {
            let error = Error::failed(format!("`deleted` names the column \"{name}\", which the batch does not have"));
            return Some(error.suggest(name, names()));
        }
        let mut named =
            cursor.iter().map(|name| ("cursor", name)).chain(primary_key.iter().map(|name| ("primaryKey", name)));
        let lacks = |option: &str, name: &str| {
            let declared = self.schema.and_then(|schema| schema.column(name)).filter(|_| option != "cursor");
            let may_be_null = option != "cursor" && primary_key.len() > 1 || declared.is_some_and(|own| own.nullable);
            observed.column(name).map_or(!declared.is_some_and(|own| own.optional), |own| {
                own.nulls.rows == observed.rows && !may_be_null && !is_of_database
            })
        };
        let (option, name) = named.find(|(option, name)| observed.rows > 0 && lacks(option, name))?;
        let others = observed.columns.iter().map(|column| &column.name).filter(|_| observed.column(name).is_none());
        Some(
            Error::failed(format!("`{option}` names the column \"{name}\", and no row of the batch has a value in it"))
                .suggest(name, others),
        )
    }

    /// The files that have rows, each knowing its own columns. Those of a table that was not incremental are written again.
    async fn self_described(&self, table: &Table) -> Result<Vec<StoredFile>> {
        let files: Vec<_> = table.files().filter(|file| file.data.rows > 0).cloned().collect();
        match files.iter().all(|file| file.data.columns.is_some()) {
            true => Ok(files),
            false => self.rewrite(table, &RowFilter::keeping_all(table), &Casts::new()).await,
        }
    }

    async fn filter_rows(&self, files: Vec<StoredFile>, kept_rows: &RowFilter) -> Result<Vec<StoredFile>> {
        let (mut kept, mut first) = (Vec::new(), 0);
        for file in files {
            let own = kept_rows.slice(first..first + file.data.rows);
            first += file.data.rows;
            let is_new_and_large =
                file.staging.is_some() && !self.declared.primary_key.is_empty() && file.data.rows > 2 * FILE_ROWS;
            match own.dropped() {
                0 if !is_new_and_large => kept.push(file),
                all if all == file.data.rows => {}
                _ => kept.extend(self.rewrite(&Table::joining(vec![file], None)?, &own, &Casts::new()).await?),
            }
        }
        Ok(kept)
    }

    async fn rewrite(&self, table: &Table, kept_rows: &RowFilter, casts: &Casts) -> Result<Vec<StoredFile>> {
        let mut files = Vec::new();
        let each = table.rows().div_ceil(table.rows().div_ceil(FILE_ROWS).max(1)).max(1);
        for first in (0..table.rows()).step_by(each as usize) {
            let stretch = first..table.rows().min(first + each);
            let mut written = kept_rows.write_stretch(table, stretch, self.staging.another(), None, casts).await?;
            written.locate(|_| None);
            files.extend(written.files.into_iter().filter(|file| file.data.rows > 0));
        }
        Ok(files)
    }
}

fn rows(files: &[StoredFile]) -> u64 {
    files.iter().map(|file| file.data.rows).sum()
}
