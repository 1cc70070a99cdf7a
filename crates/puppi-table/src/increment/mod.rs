//! Adding a batch to a table. The table's files stay as they are, but for those that hold a replaced
//! row and those that are small enough to join.

mod compaction;
mod cursor;
mod upsert;

use puppi_core::columns::observed::Observed;
use puppi_core::declare::incremental::Incremental;
use puppi_core::declare::schema::Schema;
use puppi_core::state::increment::{Cursor, Increment};
use puppi_core::state::materialization::Materialization;
use puppi_core::{Digester, Error, Result};

use crate::storage::StoredFile;
use crate::{RowFilter, Staging, Table, Written};

/// A replaced row costs the rewriting of its file, so files that are written again are kept to this size.
const FILE_ROWS: u64 = 1 << 20;

/// The greatest cursor value in a table.
pub async fn greatest(table: &Table, declared: &Incremental, schema: Option<&Schema>) -> Result<Option<Cursor>> {
    Ok(cursor::advance(None, table, 0, declared, schema).await?.0)
}

pub struct Merged {
    pub written: Written,
    pub increment: Option<Increment>,
    /// Why the batch's cursor or key could not be used. A contract that holds the write says it better.
    pub key_error: Option<Error>,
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

impl Merger<'_> {
    pub async fn extend(&self, base: Option<(&Materialization, &Table)>, batch: Written) -> Result<Merged> {
        let (own, before) = (batch.table(self.schema), base.and_then(|(base, _)| base.write.increment.as_ref()));
        let mut old = match base {
            Some((_, table)) => self.self_described(table).await?,
            None => Vec::new(),
        };
        let (mut new, mut origins) = (self.self_described(&own).await?, batch.origins.clone());

        let mut arrived = None;

        // A source keeps its rows when its cursor or key changes, and those rows are then looked at afresh.
        let settled = before.filter(|before| before.declared == *self.declared);
        let joined = Table::joining([&old[..], &new].concat(), self.schema)?;
        let (old_rows, unsettled) = (rows(&old), if settled.is_some() { rows(&old) } else { 0 });
        let (cursor, cursor_error) = cursor::advance(
            settled.and_then(|before| before.cursor.as_ref()),
            &joined,
            unsettled,
            self.declared,
            self.schema,
        )
        .await?;
        let key_error = self.missing_column(&own).or(cursor_error);
        if !self.declared.primary_key.is_empty() && unsettled < joined.rows() {
            let kept_rows = upsert::survivors(&joined, unsettled, self.declared).await?;
            let of_batch = kept_rows.slice(old_rows..joined.rows());
            if of_batch.dropped() > 0 {
                arrived =
                    Some(Box::new(Written { files: new.clone(), origins: origins.clone(), ..Written::default() }));
                origins = of_batch.origins(&origins);
            }
            (old, new) = (self.filter_rows(old, &kept_rows).await?, self.filter_rows(new, &of_batch).await?);
        }
        while let Some(small) = compaction::next(&old).filter(|_| !new.is_empty()) {
            let table = Table::joining(old[small.clone()].to_vec(), None)?;
            old.splice(small, self.rewrite(&table, &RowFilter::keeping_all(&table)).await?);
        }

        let (added, id) = (rows(&new), base.map(|(base, _)| base.id));
        let content = match base.map(|(base, _)| base.write.content) {
            Some(before) if added == 0 && rows(&old) == old_rows => before,
            Some(before) => Digester::default().add_digest(before).add_digest(batch.content).finish(),
            None => batch.content,
        };
        let table = match [old, new].concat() {
            none if none.is_empty() => own,
            files => Table::joining(files, None)?,
        };
        let (mut observed, files) = (table.observed().clone(), table.files().cloned().collect());
        self.note_absent(&mut observed, &batch);
        Ok(Merged {
            written: Written { observed, content, origins, files, read: batch.read, arrived, origins_file: None },
            increment: Some(Increment { base: id, batch: added, cursor, declared: self.declared.clone() }),
            key_error,
        })
    }

    /// Notes which of the table's columns the batch, or one of its files, lacks.
    fn note_absent(&self, table: &mut Observed, batch: &Written) {
        let own = &batch.observed;
        table.absent.clone_from(&own.absent);
        // A batch of nothing is given the declared columns alone, and says nothing of the others.
        let is_declared = |name: &str| self.schema.is_some_and(|schema| schema.column(name).is_some());
        let has = |name: &str| own.column(name).is_some() || own.rows == 0 && !is_declared(name);
        if batch.origins.is_empty() {
            table.note_part(None, own.rows, has);
        }
        for origin in &batch.origins {
            table.note_part(Some(&origin.file), origin.lines.rows(), has);
        }
    }

    fn missing_column(&self, batch: &Table) -> Option<Error> {
        let (Incremental { cursor, primary_key }, observed) = (self.declared, batch.observed());
        let mut named =
            cursor.iter().map(|name| ("cursor", name)).chain(primary_key.iter().map(|name| ("primaryKey", name)));
        let lacks = |name: &str| observed.column(name).is_none_or(|column| column.nulls.rows == observed.rows);
        let (option, name) = named.find(|(_, name)| observed.rows > 0 && lacks(name))?;
        let others = observed.columns.iter().map(|column| &column.name).filter(|other| *other != name);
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
            false => self.rewrite(table, &RowFilter::keeping_all(table)).await,
        }
    }

    async fn filter_rows(&self, files: Vec<StoredFile>, kept_rows: &RowFilter) -> Result<Vec<StoredFile>> {
        let (mut kept, mut first) = (Vec::new(), 0);
        for file in files {
            let own = kept_rows.slice(first..first + file.data.rows);
            first += file.data.rows;
            let is_new_and_large = file.staging.is_some() && file.data.rows > 2 * FILE_ROWS;
            match own.dropped() {
                0 if !is_new_and_large => kept.push(file),
                all if all == file.data.rows => {}
                _ => kept.extend(self.rewrite(&Table::joining(vec![file], None)?, &own).await?),
            }
        }
        Ok(kept)
    }

    async fn rewrite(&self, table: &Table, kept_rows: &RowFilter) -> Result<Vec<StoredFile>> {
        let mut files = Vec::new();
        let each = table.rows().div_ceil(table.rows().div_ceil(FILE_ROWS).max(1)).max(1);
        for first in (0..table.rows()).step_by(each as usize) {
            let stretch = first..table.rows().min(first + each);
            let mut written = kept_rows.write_stretch(table, stretch, self.staging.another(), None).await?;
            written.locate(|_| None);
            files.extend(written.files.into_iter().filter(|file| file.data.rows > 0));
        }
        Ok(files)
    }
}

fn rows(files: &[StoredFile]) -> u64 {
    files.iter().map(|file| file.data.rows).sum()
}
