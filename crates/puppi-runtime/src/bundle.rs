//! A deployment's code in one language, as the catalog stores it.

use std::collections::BTreeMap;

use puppi_core::Digest;
use serde::{Deserialize, Serialize};

/// The SDK is no part of it: a deployment runs on the SDK of the binary that runs it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    pub entry: String,
    pub modules: BTreeMap<String, String>,
    /// The modules that git ignores, and their paths. They are compiled from the working tree when they are needed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub left_out: BTreeMap<String, String>,
}

impl Bundle {
    pub fn digest(&self) -> Digest {
        Digest::of_value(self)
    }
}
