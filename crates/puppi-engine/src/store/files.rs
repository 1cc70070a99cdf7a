//! Getting a write's files ready for the catalog to name, so that the catalog stays small and no bytes are stored twice.

use std::collections::HashSet;

use puppi_core::{AssetKey, Result};
use puppi_table::Written;

use crate::Project;

impl Project {
    /// `has_writes` is whether the asset may have stored files already.
    #[tracing::instrument(skip_all)]
    pub(crate) async fn prepare_files(&self, key: &AssetKey, written: &mut Written, has_writes: bool) -> Result<()> {
        written.store_origins(&*self.stage(self.storage().await?, key).await?).await?;
        if has_writes && written.all_files().any(|file| file.staging.is_some()) {
            self.reuse_stored_files(key, written).await?;
        }
        written.make_durable().await
    }

    async fn reuse_stored_files(&self, key: &AssetKey, written: &mut Written) -> Result<()> {
        let storage = self.storage().await?;
        let Some(mut reading) = self.try_reading().await? else { return Ok(()) };
        // A table never has one file twice, since other tools would take the two for one.
        let mut paths: HashSet<_> = written.all_files().map(|file| file.data.path.clone()).collect();
        let mut repeats = Vec::new();
        for new in written.all_files().filter(|file| file.staging.is_some()) {
            if let Some((write, stored)) = reading.catalog.file_like(key, &new.data).await?
                && paths.insert(stored.path.clone())
            {
                reading.pin(&[write]).await?;
                repeats.push((new.data.path.clone(), stored));
            }
        }
        reading.close().await?;
        for (path, stored) in repeats {
            // If the stored file is damaged, the new one is wanted.
            if storage.verify(&stored).await.is_ok() {
                for file in written.all_files().filter(|file| file.data.path == path) {
                    file.staging.take().inspect(|staging| staging.discard(|own| own == path));
                    (file.data.path, file.storage) = (stored.path.clone(), storage.clone());
                }
            }
        }
        Ok(())
    }
}
