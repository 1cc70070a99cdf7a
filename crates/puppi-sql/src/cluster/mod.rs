//! Running a query on a cluster.
//!
//! What is sent is the query's text and its tables' files. Each executor plans it with the code that plans it here, so it
//! has the same meaning there. `puppi-cluster` has the scheduler and the executor, which carry these jobs and tasks.

mod client;
mod executor;
mod job;
mod messages;

pub use self::client::{Cluster, JOBS_PATH, Ran, VERSION, VERSION_HEADER, greet};
pub use self::executor::{Executor, Messages};
pub(crate) use self::job::Question;
pub use self::job::{Job, Task};
pub use self::messages::{Message, Reply, lost};
pub use crate::execution::Slice;
