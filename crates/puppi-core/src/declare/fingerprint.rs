//! Telling whether an asset is still declared as it was when a write was made.

use crate::Digest;

/// How a version is computed never changes, so that a new release makes nothing stale. Two fingerprints are compared in
/// the newest version that both have.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Fingerprint {
    /// Of the whole declaration and the code that it reaches, its description included. Format 1 has only this one.
    pub version_1: Digest,
    pub version_2: Option<Version2>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version2 {
    /// Of all that can change the asset's rows.
    pub rows: Digest,
    /// Of that, and of its checks.
    pub checked: Digest,
}

impl Fingerprint {
    pub fn gives_same_rows(&self, other: &Self) -> bool {
        self.agrees(other, |version| version.rows)
    }

    pub fn has_same_rows_and_checks(&self, other: &Self) -> bool {
        self.agrees(other, |version| version.checked)
    }

    fn agrees(&self, other: &Self, part: fn(Version2) -> Digest) -> bool {
        match self.version_2.zip(other.version_2) {
            Some((own, theirs)) => part(own) == part(theirs),
            None => self.version_1 == other.version_1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_are_compared_in_the_newest_version_that_both_have() {
        let of = |whole, parts: Option<[u128; 2]>| Fingerprint {
            version_1: Digest(whole),
            version_2: parts.map(|[rows, checked]| Version2 { rows: Digest(rows), checked: Digest(checked) }),
        };
        for (other, same) in [
            (of(9, Some([2, 3])), (true, true)),
            (of(9, Some([2, 9])), (true, false)),
            (of(1, Some([9, 9])), (false, false)),
            (of(1, None), (true, true)),
            (of(9, None), (false, false)),
        ] {
            let own = of(1, Some([2, 3]));
            assert_eq!((own.gives_same_rows(&other), other.has_same_rows_and_checks(&own)), same, "{other:?}");
        }
    }
}
