//! The command line: arguments, tables, progress and exit codes.
//!
//! This crate knows no rule. Each command calls one operation of `puppi-engine` and draws its outcome.

mod arguments;
mod commands;
mod terminal;
mod trace;

use clap::Parser;
use puppi_core::{Context, ErrorKind};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::arguments::{Arguments, Command};
use crate::terminal::Terminal;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How a command that did not meet an error ended.
#[derive(Clone, Copy)]
enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Interrupted = 130,
}

fn main() {
    let arguments = Arguments::parse();
    puppi_core::fail_point::arm();
    allow_many_open_files();
    trace::start_if_asked();
    // A server has many runs at once, and gives each one line.
    let is_serving = matches!(arguments.command, Command::Serve { .. });
    let terminal = Terminal::new(
        arguments.json,
        arguments.quiet || is_serving,
        arguments.env.clone().filter(|_| !arguments.command.is_of_whole_project()),
    );
    let runtime = puppi_engine::threads::for_rows();
    let outcome = runtime.as_ref().map_err(Clone::clone).and_then(|runtime| {
        let command = runtime.spawn(commands::execute(arguments, terminal.clone()));
        runtime.block_on(command).context("puppi met a fault of its own")?
    });
    let exit = outcome.unwrap_or_else(|error| {
        terminal.error(&error);
        match error.kind {
            ErrorKind::Usage | ErrorKind::NotFound | ErrorKind::Project => Exit::Usage,
            ErrorKind::Failed | ErrorKind::Forbidden | ErrorKind::Invalid | ErrorKind::Unavailable => Exit::Failed,
            ErrorKind::Interrupted => Exit::Interrupted,
        }
    });
    // Work that was cancelled may still be computing, and is not waited for.
    std::process::exit(exit as i32);
}

/// A query that spills keeps each of its files open, and the usual soft limit is 1,024.
fn allow_many_open_files() {
    let limit = getrlimit(Resource::Nofile);
    // Some containers allow a billion, which stalls a child that closes each in turn.
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(1 << 20);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.current.map(|now| now.max(wanted)), ..limit });
}
