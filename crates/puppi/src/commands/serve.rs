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
    let (url, link) = (server.url(), server.link());
    match terminal.json {
        // On one line, so that whoever started the server can read it without waiting for the end.
        true => terminal.print(&json!({ "url": url, "link": link }).to_string())?,
        false => terminal.print(&format!("Serving at {}  {}", bold(link), dim("Ctrl-C stops it")))?,
    }
    server.run(stop).await
}
