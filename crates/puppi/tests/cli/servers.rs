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

pub const SHARED: &str = r#"catalog: env("CATALOG"), storage: env("STORAGE"),"#;

impl Project {
    pub fn shared(code: &str) -> Self {
        let project = Self::new(code);
        project.share();
        project
    }

    /// Points its config at an empty catalog and an empty prefix.
    pub fn share(&self) {
        let (server, name) = (variable("PUPPI_TEST_POSTGRES"), unique_name());
        self.put(
            ".env",
            format!("CATALOG={server}/postgres?schema={name}&sslmode=disable\nSTORAGE={}\n", in_bucket(&name)),
        );
        self.configure(SHARED);
    }

    /// Another machine, with nothing of this project but its config.
    pub fn elsewhere(&self) -> Self {
        let other = Self::empty();
        for file in [".env", "puppi.config.ts"] {
            std::fs::copy(self.path(file), other.path(file)).unwrap();
        }
        other
    }

    pub fn setting(&self, name: &str) -> Option<String> {
        let all = std::fs::read_to_string(self.path(".env")).ok()?;
        all.lines().rev().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).map(String::from)
    }

    pub fn set(&self, name: &str, value: &str) {
        let all = std::fs::read_to_string(self.path(".env")).unwrap_or_default();
        self.put(".env", format!("{all}\n{name}={value}\n"));
    }

    pub fn prefix(&self) -> Option<String> {
        Some(self.setting("STORAGE")?.rsplit('/').next()?.to_owned())
    }
}

pub fn in_bucket(key: &str) -> String {
    format!("s3://{}/{key}", variable("PUPPI_TEST_BUCKET"))
}

/// A request to the bucket, by a client that shares nothing with puppi's.
#[track_caller]
pub fn s3(path: &str, options: &[&str]) -> String {
    let user = format!("{}:{}", variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"));
    let url = format!("{}/{}/{path}", variable("AWS_ENDPOINT_URL"), variable("PUPPI_TEST_BUCKET"));
    let mut curl = Command::new("curl");
    // The server can answer 500 while it makes room for its first objects.
    curl.args(["-sSf", "--retry", "5", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &user, &url]);
    Output::of(curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]).args(options)).exits(0).stdout
}

pub fn put_object(key: &str, content: &str) {
    s3(key, &["-X", "PUT", "-H", "content-type: text/plain", "--data-binary", content]);
}

pub fn objects(prefix: &str) -> Vec<String> {
    let listing = s3(&format!("?list-type=2&prefix={}", prefix.replace('/', "%2F")), &[]);
    listing.split("<Key>").skip(1).map(|rest| rest.split('<').next().unwrap().to_owned()).collect()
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
