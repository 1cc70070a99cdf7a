//! `serve`.

use puppi_core::Result;
use puppi_engine::Project;
use puppi_server::{Options, Server};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::terminal::Terminal;
use crate::terminal::text::{bold, dim};

pub async fn serve(project: &Project, terminal: &Terminal, options: Options, stop: CancellationToken) -> Result<()> {
    let server = Server::bind(project, options).await?;
    let (url, link, sql) = (server.url(), server.link(), server.sql_url());
    let and_sql = sql.as_ref().map(|url| format!("  SQL at {}", bold(url))).unwrap_or_default();
    match terminal.json {
        // On one line, so that whoever started the server can read it without waiting for the end.
        true => terminal.print(&json!({ "url": url, "link": link, "sql": sql }).to_string())?,
        false => terminal.print(&format!("Serving at {}{and_sql}  {}", bold(link), dim("Ctrl-C stops it")))?,
    }
    server.run(stop).await
}
