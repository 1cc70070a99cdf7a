//! Running a query on a stock Ballista cluster, where it can be. Every query is first planned here,
//! which gives the same errors and the same columns wherever it then runs.

#[cfg(feature = "ballista")]
mod footer;
#[cfg(feature = "ballista")]
mod remote;

use std::sync::Arc;

use puppi_core::Error;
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

/// Why the cluster gave no result.
pub(super) enum NoResult {
    /// It cannot run the query, for this reason.
    Unable(String),
    #[cfg_attr(not(feature = "ballista"), expect(dead_code, reason = "only a real cluster fails"))]
    Failed(Error),
}

#[cfg(feature = "ballista")]
impl From<Error> for NoResult {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) type Tried<T> = Result<T, NoResult>;

impl Cluster {
    /// `None` if the query is to run here.
    pub(super) fn told<T>(&self, tried: Tried<T>) -> Result<Option<T>, Error> {
        let (ran, result) = match tried {
            Ok(result) => (Ran::Remotely, Some(result)),
            Err(NoResult::Unable(why)) => (Ran::Locally(why), None),
            Err(NoResult::Failed(error)) => return Err(error),
        };
        (self.tell)(ran);
        Ok(result)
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
        Err(super::NoResult::Unable(WHY.into()))
    }

    pub async fn write(_: &super::Cluster, _: &Planned<'_>, _: &Output<'_>) -> Tried<Written> {
        Err(super::NoResult::Unable(WHY.into()))
    }
}
