//! An attempt at a destination. Its materialization records which version of its input was delivered.

mod ownership;
mod table;

use puppi_connect::files::delivery::{self, FileDelivery};
use puppi_core::declare::asset::Asset;
use puppi_core::declare::destination::{Destination, FileDestination};
use puppi_core::declare::setting::Setting;
use puppi_core::fail_point::step;
use puppi_core::state::materialization::InputVersion;
use puppi_core::state::place::{Content, Place};
use puppi_core::state::reads::Reads;
use puppi_core::{AssetKey, Context, Error, Result};
use puppi_table::increment::Merged;
use puppi_table::{Progress, Table, Written};

use super::base::BaseWrite;
use super::checked::CheckedWrite;
use super::store::Ending;
use super::{Inputs, Running};

pub(super) struct Delivery<'a> {
    pub run: &'a Running,
    pub asset: &'a Asset,
    pub to: &'a Destination,
    pub inputs: &'a Inputs,
    pub base: &'a BaseWrite,
    pub progress: Progress,
}

/// A value, or why the destination is blocked.
type OrBlocked<T> = Result<T, String>;

impl Delivery<'_> {
    /// Whether the last delivery is known to be still there.
    pub async fn is_in_place(&self) -> Result<bool> {
        match self.to {
            Destination::File(file) => {
                let access = self.run.context.file_access(&file.path).await?;
                delivery::remove_draft(&access, file);
                let found = delivery::stamp(&access, file).await?;
                let left = self.last_left(&self.place_of(file)).await?;
                let is_whole = |left: Content| match found {
                    Some(stamp) => stamp == left.stamp,
                    None => left.rows == 0 && self.run.context.project.root().join(&file.path).exists(),
                };
                Ok(left.is_some_and(is_whole))
            }
            Destination::Postgres(to) => self.is_in_table(to).await,
        }
    }

    pub async fn deliver(&self) -> Result<Ending> {
        let outcome = match self.to {
            Destination::File(file) => self.send_file(file).await?,
            Destination::Postgres(to) => self.send_table(to).await?,
        };
        if let Err(reason) = outcome {
            return Ok(Ending::Blocked(reason));
        }
        step("deliver.done").context("cannot record the delivery")?;
        let mut reads = Reads::default();
        reads.variables.extend(self.to.url().and_then(Setting::variable).map(String::from));
        reads.digest = self.run.context.outside.digest(&reads);
        let table = Merged { written: Written::delivered(self.progress.rows()), increment: None, key_error: None };
        let mut checked = CheckedWrite::new(self.asset, table, self.inputs.versions.clone());
        checked.candidate.write.reads = Some(reads);
        Ok(Ending::Written(Box::new(checked), self.base.latest.clone().map(Box::new)))
    }

    fn input(&self) -> Result<(&AssetKey, &InputVersion, &Table)> {
        let (key, version) = self.inputs.versions.first_key_value().ok_or_else(|| Error::failed("it has no input"))?;
        Ok((key, version, self.inputs.tables.get(key.as_str())?))
    }

    fn place_of(&self, file: &FileDestination) -> Place {
        Place {
            name: puppi_connect::files::resolve(self.run.context.project.root(), &file.path),
            server: String::new(),
        }
    }

    async fn send_file(&self, file: &FileDestination) -> Result<OrBlocked<()>> {
        let (access, place) = (self.run.context.file_access(&file.path).await?, self.place_of(file));
        let known = match self.known(&place).await? {
            Ok(known) => known,
            Err(reason) => return Ok(Err(reason)),
        };
        let (key, version, table) = self.input()?;
        let delivery = FileDelivery::write(table, &access, file, &self.progress).await?;
        let found = delivery::stamp(&access, file).await?;
        if let Some(found) = found.as_ref().filter(|found| **found != delivery.stamp && !self.adopts()) {
            if known.is_empty() && self.delivered_unrecorded().await?.is_none() {
                return Ok(Err(self.refusal("holds content that puppi did not deliver", "replaces it")));
            }
            if !known.is_empty() && known.iter().all(|left| left.stamp != *found) {
                return Ok(Err(self.refusal("was changed after puppi delivered it", "replaces it")));
            }
        }
        let before = Content { stamp: found.unwrap_or(delivery.stamp.clone()), ..Content::default() };
        let mut after = Content { stamp: delivery.stamp.clone(), rows: table.rows(), ..Content::default() };
        after.note_sent(key, version.materialization, true);
        self.record(&place, before, after).await?;
        delivery.commit().await.map(Ok)
    }
}
