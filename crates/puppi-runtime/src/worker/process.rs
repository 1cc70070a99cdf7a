//! One worker's process: talking to it, and making sure that it ends.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream as StdStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use puppi_core::state::attempt::LogLevel;
use puppi_core::{Error, Result, limits};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use tokio::io::{AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedWriteHalf, pipe};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::protocol::{self, Frame, Language, Message};

/// Frames read ahead of the engine. Past this the worker's next write blocks.
const READ_AHEAD: usize = 4;

/// Dropping it kills the process and all that it started.
pub struct Worker {
    pub(super) language: &'static dyn Language,
    process: Process,
    root: PathBuf,
    messages: mpsc::Receiver<Result<Message>>,
    /// For the answers that the worker blocks on.
    blocking: OwnedWriteHalf,
    pub(super) commands: mpsc::UnboundedSender<Frame>,
    output: Output,
    _tasks: [AbortOnDropHandle<()>; 2],
}

/// The leader of a process group, which is killed when this is dropped.
pub(crate) struct Process {
    pub group: Option<Pid>,
    pub ended: Shared<BoxFuture<'static, Option<ExitStatus>>>,
}

impl Process {
    pub fn of(mut child: Child) -> Self {
        let group = child.id().and_then(|id| Pid::from_raw(id as i32));
        Self { group, ended: async move { child.wait().await.ok() }.boxed().shared() }
    }
}

/// The engine's ends of a worker's two sockets and of its output.
pub(crate) struct Channels {
    blocking: UnixStream,
    commands: UnixStream,
    output: pipe::Receiver,
}

impl Channels {
    /// With the worker's ends, in that order.
    pub fn new() -> io::Result<(Self, [OwnedFd; 3])> {
        let ((blocking, their_blocking), (commands, their_commands)) = (socket_pair()?, socket_pair()?);
        let (output, their_output) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(output.into())?;
        Ok((Self { blocking, commands, output }, [their_blocking, their_commands, their_output.into()]))
    }
}

impl Worker {
    pub(crate) fn new(language: &'static dyn Language, process: Process, channels: Channels, root: &Path) -> Self {
        let Channels { blocking, mut commands, output } = channels;
        let (from_worker, blocking) = blocking.into_split();
        let (sender, messages) = mpsc::channel(READ_AHEAD);
        let reader = tokio::spawn(async move {
            let (mut from_worker, mut buffer) = (BufReader::new(from_worker), Vec::new());
            while let Some(message) = protocol::read(language, &mut from_worker, &mut buffer).await
                && sender.send(message).await.is_ok()
            {}
        });
        let (sender, mut queue) = mpsc::unbounded_channel::<Frame>();
        let writer = tokio::spawn(async move {
            while let Some(frame) = queue.recv().await
                && frame.write(&mut commands).await.is_ok()
            {}
        });
        Self {
            language,
            process,
            root: root.to_owned(),
            messages,
            blocking,
            commands: sender,
            output: Output { pipe: output, pending: Vec::new(), open: true, out_of_memory: false },
            _tasks: [reader, writer].map(AbortOnDropHandle::new),
        }
    }

    pub(super) fn command(&self, command: Value) {
        // If the worker is gone, waiting for its reply says how it ended.
        let _ = self.commands.send(Frame::new(command, Vec::new()));
    }

    pub(super) async fn unblock(&mut self, frame: Frame) {
        let _ = frame.write(&mut self.blocking).await;
    }

    /// Gives a command that only loads code, and so asks nothing of a host.
    pub async fn load(&mut self, command: Value, printed: &mut Vec<String>) -> Result<Value> {
        self.command(command);
        self.finish_loading(printed).await
    }

    pub(crate) async fn finish_loading(&mut self, printed: &mut Vec<String>) -> Result<Value> {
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
                () = async { self.process.ended.clone().await; tokio::time::sleep(Duration::from_millis(100)).await } => None,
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
        let status = tokio::time::timeout(Duration::from_secs(2), self.process.ended.clone()).await;
        self.output.drain(log);
        let name = self.language.name();
        match status.ok().flatten().map(|status| (status.code(), status.signal().unwrap_or_default())) {
            _ if self.output.out_of_memory => Error::failed("Node ran out of memory")
                .hint("read with .batches() and emit as you go, or raise the limit with NODE_OPTIONS=--max-old-space-size=MEGABYTES"),
            Some((Some(code), _)) => Error::failed(format!("{name} exited with code {code} before the code had finished"))
                .hint(format!("does it call {}?", self.language.exit_function())),
            Some((None, signal)) => Error::failed(format!("{name} was killed by signal {signal}")),
            None => Error::failed(format!("{name} closed its channel")),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.group.map(|group| kill_process_group(group, Signal::KILL));
    }
}

/// Our end, and the worker's, which blocks.
pub(crate) fn socket_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = StdStream::pair()?;
    for socket in [&ours, &theirs] {
        // Room for whole batches saves both sides from waiting; the system may give less.
        let _ = rustix::net::sockopt::set_socket_send_buffer_size(socket, 4 << 20);
    }
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}

/// Starts a process in `root`, and hands it the sockets. On Linux it gets `farewell` when we end, even if we are killed.
#[allow(unsafe_code)]
pub(crate) fn spawn<const N: usize>(
    mut command: Command,
    root: &Path,
    sockets: [OwnedFd; N],
    farewell: Signal,
) -> io::Result<Child> {
    // In a group of its own, Ctrl-C reaches only the engine, which ends the worker in good order.
    command.current_dir(root).stdin(Stdio::null()).process_group(0);
    let prepare = move || {
        sockets.iter().try_for_each(|socket| fcntl_setfd(socket, FdFlags::empty()))?;
        #[cfg(target_os = "linux")]
        rustix::process::set_parent_process_death_signal(Some(farewell))?;
        #[cfg(not(target_os = "linux"))]
        let _ = farewell;
        Ok(())
    };
    // SAFETY: between fork and exec, `prepare` makes plain system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
    command.spawn()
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
