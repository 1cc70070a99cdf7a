//! Running a query on a stock Ballista cluster, where it can be. Every query is first planned here,
//! which gives the same errors and the same columns wherever it then runs.

#[cfg(feature = "ballista")]
mod footer;
#[cfg(feature = "ballista")]
mod remote;

use std::sync::Arc;

use url::Url;

#[cfg(feature = "ballista")]
pub(super) use self::remote::{fetch, write};

#[derive(Clone)]
pub struct Cluster {
    pub scheduler: Url,
    /// Told where a query ran, and why if that is here.
    pub tell: Arc<dyn Fn(Ran) + Send + Sync>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Ran {
    Remotely,
    Locally(String),
}

/// What the cluster gave, or why it cannot run the query.
pub(super) type Tried<T> = puppi_core::Result<Result<T, String>>;

impl Cluster {
    /// `None` if the query is to run here.
    pub(super) fn told<T>(&self, tried: Result<T, String>) -> Option<T> {
        (self.tell)(tried.as_ref().map_or_else(|why| Ran::Locally(why.clone()), |_| Ran::Remotely));
        tried.ok()
    }
}

#[cfg(not(feature = "ballista"))]
pub(super) use self::absent::{fetch, write};

#[cfg(not(feature = "ballista"))]
mod absent {
    use super::Tried;
    use crate::{Output, Planned};
    use puppi_table::{Value, Written};

    const WHY: &str = "this puppi was built without `--features ballista`";

    pub async fn fetch(_: &super::Cluster, _: &Planned<'_>) -> Tried<Vec<Vec<Value<'static>>>> {
        Ok(Err(WHY.into()))
    }

    pub async fn write(_: &super::Cluster, _: &Planned<'_>, _: &Output<'_>) -> Tried<Written> {
        Ok(Err(WHY.into()))
    }
}
