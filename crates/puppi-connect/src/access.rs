//! What a source or a sink needs to reach the outside world.

use std::path::PathBuf;
use std::sync::Arc;

use puppi_core::Result;
use puppi_core::declare::setting::Setting;
use puppi_table::S3Access;

/// The project's variables. A value that is given out is masked in logs from then on.
pub trait Variables: Send + Sync {
    fn resolve(&self, setting: &Setting) -> Result<String>;
    fn s3_access(&self) -> Result<S3Access>;
}

pub struct Access {
    /// The project's folder.
    pub root: PathBuf,
    /// For files on their way to or from a server.
    pub scratch: PathBuf,
    pub variables: Arc<dyn Variables>,
}
