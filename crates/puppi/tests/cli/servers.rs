//! The real servers that `scripts/with-servers` starts, and a way to break the line to one.

use std::io;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use crate::harness::*;

pub const PASSWORD: &str = "not-a-real-password";

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run the tests with scripts/test"))
}

pub fn unique_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("t{}_{}", chrono::Utc::now().timestamp_micros(), NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A database of its own.
pub struct Database {
    pub url: String,
}

impl Database {
    pub fn new() -> Self {
        let (server, name) = (variable("PUPPI_TEST_POSTGRES"), unique_name());
        Self { url: format!("{server}/postgres") }.sql(&format!("create database {name}"));
        Self { url: format!("{server}/{name}") }
    }

    /// The rows, with `|` between cells and a space between rows.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        let mut psql = Command::new("psql");
        psql.args(["-XqAt", "-v", "ON_ERROR_STOP=1", &self.url, "-c", statements])
            .env("PGTZ", "UTC")
            .env("PGCLIENTENCODING", "UTF8");
        Output::of(&mut psql).exits(0).stdout.trim_end().replace('\n', " ")
    }
}

/// A port on loopback with nothing behind it.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Passes connections on to the server of a URL, until it is cut.
pub struct Line {
    pub url: String,
    open: Arc<Mutex<Vec<TcpStream>>>,
    down: Arc<AtomicBool>,
}

impl Line {
    pub fn to(url: &str) -> Self {
        let server = regex::Regex::new(r"127\.0\.0\.1:\d+").unwrap().find(url).unwrap().as_str().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = url.replace(&server, &listener.local_addr().unwrap().to_string());
        let line = Self { url, open: Arc::default(), down: Arc::default() };
        let (open, down) = (line.open.clone(), line.down.clone());
        std::thread::spawn(move || {
            for near in listener.incoming().flatten().filter(|_| !down.load(Ordering::SeqCst)) {
                let far = TcpStream::connect(&server).unwrap();
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    to.set_nodelay(true).unwrap();
                    std::thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
                }
                open.lock().unwrap().extend([near, far]);
            }
        });
        line
    }

    /// Ends every connection, and each new one until it is mended.
    pub fn cut(&self) {
        self.down.store(true, Ordering::SeqCst);
        self.open.lock().unwrap().drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    pub fn mend(&self) {
        self.down.store(false, Ordering::SeqCst);
    }
}
