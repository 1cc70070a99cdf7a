//! One Node process: starting it, talking to it, and making sure that it ends.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream as StdStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use puppi_core::state::attempt::LogLevel;
use puppi_core::{Context, Error, Result, limits};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedWriteHalf, pipe};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::protocol::{self, Message};
use super::sdk;

const OLDEST_NODE: u32 = 20;
const INSTALL_HINT: &str = "install Node.js 20 or later from https://nodejs.org, or set PUPPI_NODE to its path";
/// Frames read ahead of the engine. Past this the worker's next write blocks.
const READ_AHEAD: usize = 4;

/// Dropping it kills the process and all that it started.
pub struct Worker {
    child: Child,
    group: Option<Pid>,
    root: PathBuf,
    messages: mpsc::Receiver<Result<Message>>,
    /// For the answers that the worker blocks on.
    blocking: OwnedWriteHalf,
    pub(super) commands: mpsc::UnboundedSender<Vec<u8>>,
    output: Output,
    _tasks: [AbortOnDropHandle<()>; 2],
}

impl Worker {
    /// Starts Node on the SDK that is unpacked in `folder`.
    pub async fn start(root: &Path, folder: &Path) -> Result<Self> {
        let node = std::env::var_os("PUPPI_NODE").unwrap_or_else(|| "node".into());
        let mut worker = Self::spawn(&node, root, folder).map_err(|cause| {
            match cause.kind() {
                io::ErrorKind::NotFound => Error::failed(format!(
                    "Node.js is needed to run TypeScript, and `{}` was not found",
                    node.display()
                )),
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
            Error::failed(format!("Node.js did not start: {}\n{}", error.message, printed.join("\n")))
                .hint(INSTALL_HINT)
        })?;
        Ok(worker)
    }

    fn spawn(node: &OsString, root: &Path, folder: &Path) -> io::Result<Self> {
        let ((blocking, their_blocking), (mut commands, their_commands)) = (socket_pair()?, socket_pair()?);
        let (output, their_output) = io::pipe()?;
        let limits =
            json!({ "columns": limits::COLUMNS, "rowBytes": limits::ROW_BYTES, "jsonDepth": limits::JSON_DEPTH });
        let mut command = Command::new(node);
        command
            // Rows are short-lived garbage, which a young generation of full size from the start collects cheaply.
            .args(["--enable-source-maps", "--min-semi-space-size=32", "--max-semi-space-size=32"])
            .arg(folder.join(sdk::file("worker")))
            .args([&their_blocking, &their_commands].map(|socket| socket.as_raw_fd().to_string()))
            .env("PUPPI_LIMITS", limits.to_string())
            .current_dir(root)
            .stdin(Stdio::null())
            .stdout(their_output.try_clone()?)
            .stderr(their_output)
            // Ctrl-C then reaches only the engine, which ends the worker in good order.
            .process_group(0);
        inherit(&mut command, [their_blocking, their_commands]);
        let child = command.spawn()?;

        let (from_worker, blocking) = blocking.into_split();
        let (sender, messages) = mpsc::channel(READ_AHEAD);
        let reader = tokio::spawn(async move {
            let (mut from_worker, mut buffer) = (BufReader::new(from_worker), Vec::new());
            while let Some(message) = protocol::read(&mut from_worker, &mut buffer).await
                && sender.send(message).await.is_ok()
            {}
        });
        let (sender, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        let writer = tokio::spawn(async move {
            while let Some(frame) = queue.recv().await
                && commands.write_all(&frame).await.is_ok()
            {}
        });
        Ok(Self {
            group: child.id().and_then(|id| Pid::from_raw(id as i32)),
            child,
            root: root.to_owned(),
            messages,
            blocking,
            commands: sender,
            output: Output {
                pipe: pipe::Receiver::from_owned_fd(output.into())?,
                pending: Vec::new(),
                open: true,
                out_of_memory: false,
            },
            _tasks: [reader, writer].map(AbortOnDropHandle::new),
        })
    }

    pub(super) fn command(&self, command: Value) {
        // If the worker is gone, waiting for its reply says how it ended.
        let _ = self.commands.send(protocol::encode(command, None));
    }

    pub(super) async fn unblock(&mut self, frame: Vec<u8>) {
        let _ = self.blocking.write_all(&frame).await;
    }

    /// Gives a command that only loads code, and so asks nothing of a host.
    pub async fn load(&mut self, command: Value, printed: &mut Vec<String>) -> Result<Value> {
        self.command(command);
        self.finish_loading(printed).await
    }

    async fn finish_loading(&mut self, printed: &mut Vec<String>) -> Result<Value> {
        let mut keep = |_, line| printed.extend((printed.len() < limits::LOG_LINES).then_some(line));
        loop {
            if let Message::Done(value) = self.next(&mut keep).await? {
                return Ok(value);
            }
        }
    }

    /// The next message that is neither a log line nor a failure.
    pub(super) async fn next(&mut self, log: &mut (dyn FnMut(LogLevel, String) + Send)) -> Result<Message> {
        loop {
            let message = tokio::select! {
                biased;
                message = self.messages.recv() => message,
                () = self.output.forward(log), if self.output.open => continue,
                // A process that the code started may hold the socket open after the worker has died.
                () = async { _ = self.child.wait().await; tokio::time::sleep(std::time::Duration::from_millis(100)).await } => None,
            };
            if matches!(message, None | Some(Ok(Message::Done(_) | Message::Failed(_)))) {
                self.output.drain(log);
            }
            match message.transpose()? {
                Some(Message::Log(level, line)) => log(level, line),
                Some(Message::Failed(error)) => return Err(Error::failed(self.shorten_paths(&error))),
                Some(message) => return Ok(message),
                None => return Err(self.ending(log).await),
            }
        }
    }

    /// Stack frames name the project's files from its folder.
    fn shorten_paths(&self, error: &str) -> String {
        let root = format!("{}/", self.root.display());
        let shorten = |line: &str| match line.trim_start().starts_with("at ") {
            true => line.replace(&format!("file://{root}"), "").replace(&root, ""),
            false => line.to_owned(),
        };
        error.lines().map(shorten).collect::<Vec<_>>().join("\n")
    }

    async fn ending(&mut self, log: &mut (dyn FnMut(LogLevel, String) + Send)) -> Error {
        let status = tokio::time::timeout(std::time::Duration::from_secs(2), self.child.wait())
            .await
            .context("Node closed its channel");
        self.output.drain(log);
        match status.and_then(|status| status.context("cannot wait for Node")) {
            _ if self.output.out_of_memory => Error::failed("Node ran out of memory")
                .hint("read with .batches() and emit as you go, or raise the limit with NODE_OPTIONS=--max-old-space-size=MEGABYTES"),
            Ok(status) => match status.code() {
                Some(code) => Error::failed(format!("Node exited with code {code} before the code had finished")).hint("does it call process.exit?"),
                None => Error::failed(format!("Node was killed by signal {}", status.signal().unwrap_or_default())),
            },
            Err(error) => error,
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.group.map(|group| kill_process_group(group, Signal::KILL));
    }
}

/// Our end, and the worker's, which blocks.
fn socket_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = StdStream::pair()?;
    for socket in [&ours, &theirs] {
        // Room for whole batches saves both sides from waiting; the system may give less.
        let _ = rustix::net::sockopt::set_socket_send_buffer_size(socket, 4 << 20);
    }
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}

/// Hands the sockets to the child. On Linux it also dies with us, even if we are killed and it is in a busy loop.
#[allow(unsafe_code)]
fn inherit(command: &mut Command, sockets: [OwnedFd; 2]) {
    let prepare = move || {
        sockets.iter().try_for_each(|socket| fcntl_setfd(socket, FdFlags::empty()))?;
        #[cfg(target_os = "linux")]
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        Ok(())
    };
    // SAFETY: between fork and exec, `prepare` makes plain system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
}

/// The real standard output and error, which child processes, native code and V8 itself write to.
struct Output {
    pipe: pipe::Receiver,
    pending: Vec<u8>,
    open: bool,
    out_of_memory: bool,
}

impl Output {
    async fn forward(&mut self, log: &mut (dyn FnMut(LogLevel, String) + Send)) {
        self.pending.reserve(4096);
        self.open = self.pipe.read_buf(&mut self.pending).await.is_ok_and(|read| read > 0);
        let lines = self.pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        self.log(if self.pending.len() > limits::LOG_BYTES { self.pending.len() } else { lines }, log);
    }

    /// Logs all that has been written so far.
    fn drain(&mut self, log: &mut (dyn FnMut(LogLevel, String) + Send)) {
        let mut chunk = [0; 4096];
        while self.pending.len() < limits::LOG_BYTES
            && let Ok(read @ 1..) = rustix::io::read(&self.pipe, &mut chunk)
        {
            self.pending.extend_from_slice(&chunk[..read]);
        }
        self.log(self.pending.len(), log);
    }

    fn log(&mut self, bytes: usize, log: &mut (dyn FnMut(LogLevel, String) + Send)) {
        for line in
            String::from_utf8_lossy(self.pending.drain(..bytes).as_slice()).lines().filter(|line| !line.is_empty())
        {
            self.out_of_memory |= line.contains("JavaScript heap out of memory");
            log(LogLevel::Info, line.to_owned());
        }
    }
}
