//! What `drift` saw of a write, which is stored with it.

use itertools::Itertools;
use puppi_catalog::Transaction;
use puppi_core::drift::WINDOW;
use puppi_core::drift::profile::Profile;
use puppi_core::{AssetKey, MaterializationId, Result};

#[derive(Default)]
pub(crate) struct Profiled {
    /// Of the write or of each of its files, and the places of the files that fail.
    pub(super) own: Vec<Profile>,
    pub(super) failing: Vec<usize>,
    /// Of earlier writes that had none in the catalog.
    pub(super) earlier: Vec<(MaterializationId, Vec<Profile>)>,
}

impl Profiled {
    pub(super) async fn save(self, catalog: &mut Transaction, key: &AssetKey, id: MaterializationId) -> Result<()> {
        let own = (!self.own.is_empty()).then_some((id, self.own));
        for (id, all) in self.earlier.into_iter().chain(own) {
            catalog.put_profiles(key, id, all.into_iter().tail(WINDOW).collect()).await?;
        }
        Ok(())
    }
}
