//! How to reach the files that a project reads and delivers.

use puppi_table::S3Access;

#[derive(Clone, Default)]
pub struct FileAccess {
    /// The project's folder.
    pub root: std::path::PathBuf,
    /// For files on their way to or from a bucket.
    pub scratch: std::path::PathBuf,
    pub s3: S3Access,
}
