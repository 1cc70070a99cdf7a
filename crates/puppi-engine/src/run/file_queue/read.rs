//! Reading the files that the next write has.

use std::sync::Arc;

use itertools::Itertools;
use puppi_connect::files::{self, Fault, FileBatch, LocalFile};
use puppi_core::Result;
use puppi_core::columns::origin::{Lines, Origin};
use puppi_core::declare::asset::Asset;
use puppi_core::judge::undeclared;
use puppi_core::state::attempt::LogLevel;
use puppi_core::state::files_read::{Arrival, FilesRead, Relation};
use puppi_table::increment::NewRows;
use puppi_table::write::Mends;
use puppi_table::{RowFilter, Staging, Written};

use super::FileQueue;
use crate::run::arrived::Arrived;
use crate::run::attempt_context::AttemptContext;
use crate::store::reading::find;

impl FileQueue {
    /// The rows of the next write.
    pub async fn read(&mut self, work: &mut AttemptContext<'_>, staging: Arc<Staging>) -> Result<NewRows> {
        let no_files = FilesRead::default();
        let base = work.base.opened.as_ref();
        let (read, columns) =
            (base.map_or(&no_files, |base| &base.read), (work.asset.schema(), base.map(|base| base.table.observed())));
        let FileBatch { mut written, each_file, inferred, detected } = loop {
            self.choose(read);
            let files = self.restore_taken(work).await?;
            work.progress.reset();
            match self.feed.read(&files, columns, staging.another(), work.progress.clone()).await {
                Ok(batch) => break batch,
                Err(Fault { file: Some(index), .. }) if self.taken > 1 && !self.is_refresh => {
                    self.entries[index].is_suspect = true
                }
                Err(Fault { file: Some(_), error }) if !self.is_refresh => {
                    work.faults.push(undeclared::file_unreadable(work.host.log.clean(error.to_string())));
                    let mut nothing = self.feed.read(&[], columns, staging.another(), work.progress.clone()).await?;
                    let file = self.entries[0].arrival.name.clone();
                    nothing.written.origins.push(Origin { file, has_lines: true, lines: Lines::default() });
                    break nothing;
                }
                Err(fault) => return Err(fault.error),
            }
        };
        detected.into_iter().for_each(|note| work.host.log.add(LogLevel::Info, note));
        for (entry, origin) in self.entries.iter_mut().zip(&written.origins) {
            entry.arrival.rows_read = Some(origin.lines.rows());
        }
        let arrivals = self.arrivals();
        written = without_rows_read_before(written, &arrivals, work.asset, &staging).await?;
        work.faults.extend(undeclared::file_changed(&arrivals, read));
        let files =
            written.origins.iter().zip(each_file).map(|(origin, own)| (origin.file.clone(), origin.lines.rows(), own));
        let (table, added_column) = (written.table(work.asset.schema()), self.feed.added_column().map(String::from));
        self.arrived = Some(Arrived { table, files: files.collect(), added_column, is_changed: false });
        Ok(NewRows { arrivals: Some(arrivals), inferred, ..written.into() })
    }

    async fn restore_taken(
        &mut self,
        AttemptContext { context, asset, .. }: &AttemptContext<'_>,
    ) -> Result<Vec<LocalFile>> {
        let lacking = self.entries[..self.taken].iter().filter(|entry| entry.local.is_none());
        for id in lacking.map(|entry| entry.arrival.copy.unwrap_or_default()).unique().collect_vec() {
            let (mut reading, _) = context.project.reading().await?;
            let copy = find(&mut reading.catalog, &asset.key, id).await?;
            let copy = reading.open(copy, None).await?.table;
            reading.close().await?;
            let own = self
                .entries
                .iter_mut()
                .filter(|entry| entry.local.is_none() && entry.arrival.copy == Some(id))
                .collect_vec();
            let (arrivals, folder) = (own.iter().map(|entry| &entry.arrival).collect_vec(), self.feed.scratch()?);
            let restored = files::restore(&copy, &arrivals, folder).await?;
            own.into_iter().zip(restored).for_each(|(entry, local)| entry.local = Some(local));
        }
        Ok(self.entries[..self.taken].iter().filter_map(|entry| entry.local.clone()).collect())
    }
}

async fn without_rows_read_before(
    written: Written,
    arrivals: &[Arrival],
    asset: &Asset,
    staging: &Staging,
) -> Result<Written> {
    let (table, mut next) = (written.table(None), 0);
    let new_rows = arrivals.iter().zip(&written.origins).map(|(arrival, origin)| {
        let (first, rows) = (next, origin.lines.rows());
        next += rows;
        first + if let Relation::Grown { skip, .. } = arrival.relation { skip.min(rows) } else { 0 }..next
    });
    let new_rows = RowFilter::keeping(&table, new_rows);
    written.retain(&new_rows, &Mends::new(), staging, asset.schema()).await
}
