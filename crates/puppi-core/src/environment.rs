//! The name of an environment: one set of latest writes, with its own active deployment.

use std::sync::Arc;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Environment(Arc<str>);

impl Environment {
    pub fn named(name: &str) -> Self {
        Self(name.into())
    }

    pub fn name(&self) -> &str {
        &self.0
    }
}

impl Default for Environment {
    fn default() -> Self {
        Self::named("prod")
    }
}
