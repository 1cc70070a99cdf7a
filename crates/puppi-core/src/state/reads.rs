//! What an asset's code read besides its inputs. While none of it changes, neither do its rows.

use std::collections::BTreeSet;

use crate::Digest;

/// Among the variables, this stands for the list of all their names.
pub const EVERY_NAME: &str = "*";
/// Among the packages, this stands for all that the lock file lists.
pub const EVERY_PACKAGE: &str = "*";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reads {
    /// The language whose packages these are.
    pub language: String,
    pub variables: BTreeSet<String>,
    /// Files and folders, from the project's folder: those whose content it read, and those whose times it did.
    pub files: BTreeSet<String>,
    pub file_times: BTreeSet<String>,
    /// As the code imports them.
    pub packages: BTreeSet<String>,
    /// One for all their values, so that it gives no single secret away. `None` if some of them cannot be known.
    pub digest: Option<Digest>,
}
