//! Starting Node.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Stdio;

use puppi_core::{Error, Result};
use rustix::process::Signal;
use tokio::process::Command;

use super::{Values, sdk};
use crate::worker::{self, Channels, Process, Worker};

const OLDEST_NODE: u32 = 20;
const INSTALL_HINT: &str = "install Node.js 20 or later from https://nodejs.org, or set PUPPI_NODE to its path";

/// Starts Node on the SDK that is unpacked in `folder`.
pub async fn start(root: &Path, folder: &Path) -> Result<Worker> {
    let node = std::env::var_os("PUPPI_NODE").unwrap_or_else(|| "node".into());
    let mut worker = spawn(&node, root, folder).map_err(|cause| {
        match cause.kind() {
            io::ErrorKind::NotFound => {
                Error::failed(format!("Node.js is needed to run TypeScript, and `{}` was not found", node.display()))
            }
            _ => Error::failed(format!("cannot start Node.js (`{}`): {cause}", node.display())),
        }
        .hint(INSTALL_HINT)
    })?;
    let mut printed = Vec::new();
    let hello = worker.finish_loading(&mut printed).await;
    // A Node that is too old may not get as far as saying so.
    let version = match &hello {
        Ok(version) => version.as_str().unwrap_or_default().to_owned(),
        Err(_) => {
            let asked = Command::new(&node).arg("--version").stdin(Stdio::null()).kill_on_drop(true).output().await;
            asked.map(|asked| String::from_utf8_lossy(&asked.stdout).trim().to_owned()).unwrap_or_default()
        }
    };
    if version
        .trim_start_matches('v')
        .split('.')
        .next()
        .and_then(|major| major.parse::<u32>().ok())
        .is_some_and(|major| major < OLDEST_NODE)
    {
        return Err(Error::failed(format!("Node.js {version} is too old: puppi needs {OLDEST_NODE} or later"))
            .hint(INSTALL_HINT));
    }
    hello.map_err(|error| {
        Error::failed(format!("Node.js did not start: {}\n{}", error.message, printed.join("\n"))).hint(INSTALL_HINT)
    })?;
    Ok(worker)
}

fn spawn(node: &OsString, root: &Path, folder: &Path) -> io::Result<Worker> {
    let (channels, [blocking, commands, output]) = Channels::new()?;
    let mut command = Command::new(node);
    command
        // Rows are short-lived garbage, which a young generation of full size from the start collects cheaply.
        .args(["--enable-source-maps", "--min-semi-space-size=32", "--max-semi-space-size=32"])
        .arg(folder.join(sdk::file("worker")))
        .args([&blocking, &commands].map(|socket| socket.as_raw_fd().to_string()))
        .env("PUPPI_LIMITS", worker::limits().to_string())
        .stdout(output.try_clone()?)
        .stderr(output);
    let child = worker::spawn(command, root, [blocking, commands], Signal::KILL)?;
    Ok(Worker::new(&Values, Process::of(child), channels, root))
}
