//! `cluster scheduler` and `cluster executor`.

use puppi_cluster::{Scheduler, serve_executor};
use puppi_core::declare::setting::parse_scheduler_url;
use puppi_core::{Error, Result};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::arguments::ClusterRole;
use crate::terminal::Terminal;
use crate::terminal::text::{bold, dim};

pub async fn play(role: ClusterRole, terminal: &Terminal, stop: CancellationToken) -> Result<()> {
    match role {
        ClusterRole::Scheduler { host, port } => {
            let scheduler = Scheduler::bind(&host, port).await?;
            let url = format!("df://{}", scheduler.address);
            match terminal.json {
                true => terminal.print(&json!({ "url": url }).to_string())?,
                false => terminal.print(&format!("Scheduling at {}  {}", bold(url), dim("Ctrl-C stops it")))?,
            }
            stop.run_until_cancelled(scheduler.serve()).await.unwrap_or(Ok(()))
        }
        ClusterRole::Executor { scheduler, host, port } => {
            let scheduler =
                parse_scheduler_url(&scheduler).map_err(|error| Error::usage(error.message).within("--scheduler"))?;
            serve_executor(&scheduler, (&host, port), stop, |line| terminal.note(line)).await
        }
    }
}
