//! A catalog in one file. Statements are quick, and run where they are asked. What waits for a lock or the disk has a thread.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use puppi_core::{Context, Error, ErrorKind, Result};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use url::Url;

use super::{Database, Open, PAGE_ROWS, Purpose};
use crate::statement::{Cell, Row, Statement, query};

/// Another process's transaction is waited for, however long it takes; none of ours waits on user code.
const SETTINGS: &str = "pragma busy_timeout = 3600000; pragma journal_mode = wal; pragma synchronous = full;
                        select count(*) from sqlite_master";

type Idle = Arc<Mutex<Vec<Connection>>>;

#[derive(Clone)]
pub struct Sqlite {
    pub file: PathBuf,
    readers: Idle,
    /// Apart from the readers, since a connection forgets the pages that it has read once another writes.
    writers: Idle,
}

struct Transaction {
    /// `None` once it has been given back.
    connection: Mutex<Option<Connection>>,
    /// `None` for a connection that would not see later writes.
    home: Option<Idle>,
    file: PathBuf,
}

impl Sqlite {
    pub fn new(file: &Path) -> Self {
        Self { file: file.into(), readers: Idle::default(), writers: Idle::default() }
    }

    fn connect(&self) -> rusqlite::Result<Connection> {
        let connection = Connection::open(&self.file)?;
        connection.set_prepared_statement_cache_capacity(128);
        loop {
            // When several processes turn a new file to WAL at once, SQLite refuses all but one without waiting.
            match connection.execute_batch(SETTINGS) {
                Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                    std::thread::sleep(Duration::from_millis(5))
                }
                other => return other.map(|()| connection),
            }
        }
    }

    /// For a disk that is full or read-only. Processes that have the file open share an index beside it, so if that
    /// cannot be made, there is no writer to take turns with.
    fn connect_without_writing(&self) -> Option<Connection> {
        let mut url = Url::from_file_path(&self.file).ok()?;
        let has_log = self.file.with_extension("db-wal").metadata().is_ok_and(|log| log.len() > 0);
        url.set_query(Some(if has_log { "vfs=unix-none" } else { "immutable=1" }));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let connection = Connection::open_with_flags(url.as_str(), flags).ok()?;
        connection.execute_batch("pragma locking_mode = exclusive; select count(*) from sqlite_master").ok()?;
        Some(connection)
    }

    fn start(&self, purpose: Purpose) -> Result<Transaction> {
        let (home, begin) =
            if purpose == Purpose::Write { (&self.writers, "begin immediate") } else { (&self.readers, "begin") };
        let (idle, failed) = (home.lock().pop(), |error| failed(&self.file, error));
        let (connection, home) = match idle.map_or_else(|| self.connect(), Ok) {
            Ok(connection) => (connection, Some(home.clone())),
            Err(error) if purpose == Purpose::Write => return Err(failed(error)),
            Err(error) => (self.connect_without_writing().ok_or_else(|| failed(error))?, None),
        };
        connection.execute_batch(begin).map_err(failed)?;
        Ok(Transaction { connection: Mutex::new(Some(connection)), home, file: self.file.clone() })
    }

    /// Runs a statement that takes long, and must be outside any transaction.
    pub async fn maintain(&self, statement: Statement) -> Result<Vec<Row>> {
        let database = self.clone();
        let work = move || {
            let transaction = database.start(Purpose::Read)?;
            transaction.with(|connection| connection.execute_batch("commit").and_then(|()| run(connection, statement)))
        };
        on_a_thread(work).await.map(|(rows, _)| rows)
    }
}

#[async_trait]
impl Database for Sqlite {
    async fn begin(&self, purpose: Purpose) -> Result<Box<dyn Open>> {
        let (database, may_wait) = (self.clone(), purpose == Purpose::Write || self.readers.lock().is_empty());
        Ok(Box::new(if may_wait { on_a_thread(move || database.start(purpose)).await } else { self.start(purpose) }?))
    }

    fn apart(&self) -> Box<dyn Database> {
        Box::new(Self::new(&self.file))
    }

    fn close(&self) {
        [&self.writers, &self.readers].into_iter().for_each(|idle| idle.lock().clear());
    }
}

impl Transaction {
    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let connection = self.connection.lock();
        // Some errors undo the transaction, and what came after would be committed by itself.
        let open = connection.as_ref().filter(|connection| !connection.is_autocommit());
        let open = open.ok_or_else(|| Error::unavailable("the catalog's transaction has ended"))?;
        work(open).map_err(|error| failed(&self.file, error))
    }
}

#[async_trait]
impl Open for Transaction {
    async fn run(&mut self, statement: Statement) -> Result<(Vec<Row>, u64)> {
        self.with(|connection| run(connection, statement))
    }

    async fn run_script(&mut self, script: &str) -> Result<()> {
        self.with(|connection| connection.execute_batch(script))
    }

    async fn page(&mut self, table: &str, columns: &str, place: &mut i64) -> Result<Vec<Row>> {
        let select = format!("select {columns}, rowid from {table} where rowid > $1 order by rowid limit {PAGE_ROWS}");
        let (mut rows, _) = self.run(query(select).bind(*place)).await?;
        for row in &mut rows {
            if let Some(Cell::Number(Some(id))) = row.pop() {
                *place = id;
            }
        }
        Ok(rows)
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        on_a_thread(move || self.with(|connection| connection.execute_batch("commit"))).await
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if let (Some(connection), Some(home)) = (self.connection.get_mut().take(), &self.home)
            && (connection.is_autocommit() || connection.execute_batch("rollback").is_ok())
        {
            home.lock().push(connection);
        }
    }
}

fn run(connection: &Connection, Statement { text, values }: Statement) -> rusqlite::Result<(Vec<Row>, u64)> {
    let mut statement = connection.prepare_cached(&text)?;
    // To SQLite `$1` is a name, and its place is that of its first use.
    for (value, number) in values.iter().zip(1..) {
        let name = format!("${number}");
        match value {
            Cell::Number(number) => statement.raw_bind_parameter(name.as_str(), number),
            Cell::Text(text) => statement.raw_bind_parameter(name.as_str(), text),
        }?;
    }
    let width = statement.column_count();
    let cell = |row: &rusqlite::Row, index| match row.get_ref(index)? {
        ValueRef::Integer(number) => Ok(number.into()),
        _ => row.get(index).map(Cell::Text),
    };
    let rows = statement.raw_query().mapped(|row| (0..width).map(|index| cell(row, index)).collect());
    Ok((rows.collect::<Result<_, _>>()?, connection.changes()))
}

async fn on_a_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context("the catalog failed")?
}

/// SQLite often says no more than "disk I/O error", so the disk is asked.
fn failed(file: &Path, error: rusqlite::Error) -> Error {
    let probe = || tempfile::tempfile_in(file.parent().unwrap_or(file))?.write_all(&[0; 1 << 16]);
    let of_disk = match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => Some(io::ErrorKind::StorageFull.into()),
        Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen | ErrorCode::ReadOnly) => probe().err(),
        _ => None,
    };
    let error = match of_disk {
        Some(cause) => Error::of(format!("cannot write {}", file.display()), cause),
        None => Error::of(format!("the catalog {} failed", file.display()), error),
    };
    Error { kind: ErrorKind::Unavailable, ..error }
}
