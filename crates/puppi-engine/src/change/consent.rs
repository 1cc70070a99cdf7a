//! Showing what a change would do, and then making just that change.

use puppi_core::{Digest, Error, Result};

/// How far a change may go. By default it is made, whatever it does.
#[derive(Debug, Clone, Copy, Default)]
pub struct Consent {
    /// Works the change out, and leaves it unmade.
    pub dry_run: bool,
    /// The fingerprint that a dry run gave. A change with another is refused.
    pub expect: Option<Digest>,
}

/// `fingerprint` covers the state that a change starts from, and all that a person is shown of it.
pub(crate) fn check_expected(expect: Option<Digest>, fingerprint: Digest) -> Result<()> {
    match expect.is_some_and(|expected| expected != fingerprint) {
        true => Err(Error::failed("this would no longer do what the dry run showed, so nothing was changed")
            .hint("it may have been done already, or something else has changed since; another dry run shows what it would do now")),
        false => Ok(()),
    }
}
