//! The Python process that workers are forked from. It runs none of the project's code.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use futures::FutureExt;
use puppi_core::{Context, Error, Result};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::{Pid, Signal};
use serde_json::json;
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::UnixStream;
use tokio::process::Command;

use super::Values;
use crate::worker::{self, Channels, Process, Worker};

const INSTALL_HINT: &str = "install Python 3.10 or later from https://python.org, or set PUPPI_PYTHON to its path";

/// Any Python can parse this, so that an old one says what is wrong.
const START: &str = "import sys
if sys.version_info < (3, 10): sys.exit('Python %d.%d is too old: puppi needs 3.10 or later' % sys.version_info[:2])
if not sys.path[0]: del sys.path[0]
sys.path.insert(0, sys.argv[1]); kept, sys.dont_write_bytecode = sys.dont_write_bytecode, True
from puppi._parent import main
sys.dont_write_bytecode = kept; del sys.path[0]
main()";

/// A request to fork is the asset's key, filled up to this length.
const REQUEST_BYTES: usize = 256;

/// Each worker has a process group of its own, and ends with its attempt or with the engine.
pub struct Parent {
    root: PathBuf,
    requests: UnixStream,
    process: Process,
}

/// `PUPPI_PYTHON`; or that of the active environment, the project's, or the one that puppi is installed in; or the path's.
fn interpreter(root: &Path) -> PathBuf {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let own = std::env::current_exe().ok().and_then(|binary| Some(binary.parent()?.parent()?.to_owned()));
    let environments =
        [variable("VIRTUAL_ENV"), Some(root.join(".venv")), own.filter(|own| own.join("pyvenv.cfg").is_file())];
    // A link whose interpreter has gone is an error, since another would have other packages.
    let found =
        environments.into_iter().flatten().map(|own| own.join("bin/python")).find(|own| own.symlink_metadata().is_ok());
    let named = variable("PUPPI_PYTHON")
        .map(|own| if own.components().count() > 1 { std::path::absolute(&own).unwrap_or(own) } else { own });
    named.or(found).unwrap_or_else(|| "python3".into())
}

impl Parent {
    /// The SDK is in `folder`, and the project's modules are in `code`.
    pub async fn start(root: &Path, folder: &Path, code: &Path, entry: &str) -> Result<Self> {
        let (mut requests, theirs) = worker::socket_pair().context("cannot start Python")?;
        let settings =
            json!({ "socket": theirs.as_raw_fd(), "code": code, "entry": entry, "limits": worker::limits() });
        let python = interpreter(root);
        let mut command = Command::new(&python);
        command.args(["-c", START]).arg(folder.join("puppi-sdk")).arg(settings.to_string());
        // macOS would end a forked worker as soon as a package of its calls one of the system's frameworks.
        #[cfg(target_os = "macos")]
        command.env("OBJC_DISABLE_INITIALIZE_FORK_SAFETY", "YES");
        command.stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = worker::spawn(command, root, [theirs], Signal::TERM).map_err(|cause| {
            match cause.kind() {
                io::ErrorKind::NotFound => {
                    Error::failed(format!("Python is needed to run {entry}, and `{}` was not found", python.display()))
                }
                _ => Error::failed(format!("cannot start Python (`{}`): {cause}", python.display())),
            }
            .hint(INSTALL_HINT)
        })?;
        if requests.read_u8().await.is_err() {
            let said = child.wait_with_output().await.map(|output| output.stderr).unwrap_or_default();
            let said = String::from_utf8_lossy(&said);
            return Err(
                Error::failed(format!("`{}` did not start: {}", python.display(), said.trim())).hint(INSTALL_HINT)
            );
        }
        child.stderr = None;
        Ok(Self { root: root.to_owned(), requests, process: Process::of(child) })
    }

    pub fn is_alive(&self) -> bool {
        self.process.ended.clone().now_or_never().is_none()
    }

    /// A worker that has the packages of the asset with this key.
    pub async fn fork(&self, key: &str) -> Result<Worker> {
        let request = async {
            let ((channels, ends), (news, their_news)) = (Channels::new()?, worker::socket_pair()?);
            let handed = [ends[0].as_fd(), ends[1].as_fd(), ends[2].as_fd(), their_news.as_fd()];
            let text = key.to_owned() + &" ".repeat(REQUEST_BYTES - key.len());
            let send = || {
                let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(4))];
                let mut rights = SendAncillaryBuffer::new(&mut space);
                rights.push(SendAncillaryMessage::ScmRights(&handed));
                Ok(sendmsg(&self.requests, &[IoSlice::new(text.as_bytes())], &mut rights, SendFlags::empty())?)
            };
            self.requests.async_io(Interest::WRITABLE, send).await?;
            Ok::<_, io::Error>((channels, news))
        };
        // The parent tells the worker's id, and later how it ended.
        let (channels, mut news) = request.await.context("cannot start a Python worker")?;
        let Ok(id) = news.read_i32_le().await else {
            let how = self.process.ended.clone().await.map(|status| format!(" ({status})")).unwrap_or_default();
            return Err(Error::failed(format!("Python ended while it imported the project's packages{how}")));
        };
        let ended = async move { news.read_i32_le().await.ok().map(ExitStatus::from_raw) }.boxed().shared();
        Ok(Worker::new(&Values, Process { group: Pid::from_raw(id), ended }, channels, &self.root))
    }
}
