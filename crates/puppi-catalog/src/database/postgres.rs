//! A catalog that several machines share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::{FutureExt, TryStreamExt};
use parking_lot::Mutex;
use puppi_core::declare::setting::CONNECT_TIMEOUT;
use puppi_core::{Context, Error, Result};
use puppi_postgres::driver::types::{ToSql, Type};
use puppi_postgres::{Connection, Server, driver, said};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::{Database, Open, PAGE_ROWS, Purpose};
use crate::statement::{Cell, Row, Statement, query};

const CONNECTIONS: usize = 32;
/// It gives the others back to the server, for other processes.
const IDLE_CONNECTIONS: usize = 8;
/// How long it waits for a connection, its own or a new one, while the server has no room.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Postgres {
    server: Arc<Server>,
    /// Quoted.
    schema: String,
    lease: Duration,
    idle: Arc<Mutex<Vec<Connection>>>,
    room: Arc<Semaphore>,
}

struct Transaction {
    database: Postgres,
    /// It is taken out for each call, so a call that is given up on ends the connection, and cancels its statement.
    connection: Option<Connection>,
    is_committed: bool,
    _room: OwnedSemaphorePermit,
}

impl Postgres {
    pub fn new(server: Arc<Server>, schema: String, lease: Duration) -> Self {
        Self { server, schema, lease, idle: Arc::default(), room: Arc::new(Semaphore::new(CONNECTIONS)) }
    }

    /// A server that has gone silent is given up on. A wait for the write lock is about one lease at the most.
    async fn call<T>(&self, work: impl Future<Output = Result<T, driver::Error>>) -> Result<T> {
        let name = &self.server.name;
        let answer = timeout((2 * self.lease).max(Duration::from_secs(30)), work).await;
        let answer = answer.map_err(|_| Error::unavailable(format!("{name} does not answer")))?;
        answer.map_err(|error| Error::unavailable(format!("{name} failed: {}", said(&error))).caused_by(error))
    }

    /// An idle connection that has since been cut fails here, before anything depends on it.
    async fn start(&self, begin: &str) -> Result<Connection> {
        let began = Instant::now();
        loop {
            let idle = self.idle.lock().pop();
            if let Some(connection) = idle {
                if let Ok(Ok(())) = timeout(CONNECT_TIMEOUT, connection.batch_execute(begin)).await {
                    return Ok(connection);
                }
                self.close();
            }
            match self.server.connect().await {
                Ok(connection) => return self.call(connection.batch_execute(begin)).await.map(|()| connection),
                Err(error) if !is_full(&error) => return Err(error),
                Err(error) if began.elapsed() > PATIENCE => {
                    return Err(error
                        .hint("raise the server's limit of connections, or put a pooler such as PgBouncer before it"));
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }
}

fn is_full(error: &Error) -> bool {
    let cause = error.cause.as_deref().and_then(|cause| cause.downcast_ref::<driver::Error>());
    cause.and_then(driver::Error::code) == Some(&driver::error::SqlState::TOO_MANY_CONNECTIONS)
}

#[async_trait]
impl Database for Postgres {
    async fn begin(&self, purpose: Purpose) -> Result<Box<dyn Open>> {
        let room = self.room.clone().acquire_owned().await.context("the catalog is closed")?;
        let level = if purpose == Purpose::Read { "repeatable read read only" } else { "read committed" };
        let begin = format!("begin isolation level {level}; set local search_path to {}", self.schema);
        let connection = Some(self.start(&begin).await?);
        let mut transaction = Transaction { database: self.clone(), connection, is_committed: false, _room: room };
        if let Purpose::Pin | Purpose::Write = purpose {
            // A holder of the lock that falls silent for a lease's length loses it.
            let lock = format!(
                "set local idle_in_transaction_session_timeout to {};
                 select pg_advisory_xact_lock{}(hashtext('puppi catalog'), hashtext(current_setting('search_path')))",
                self.lease.as_millis(),
                if purpose == Purpose::Pin { "_shared" } else { "" }
            );
            transaction.run_script(&lock).await?;
        }
        Ok(Box::new(transaction))
    }

    fn apart(&self) -> Box<dyn Database> {
        Box::new(Self::new(self.server.clone(), self.schema.clone(), self.lease))
    }

    fn close(&self) {
        self.idle.lock().clear();
    }
}

impl Transaction {
    fn take(&mut self) -> Result<Connection> {
        self.connection.take().ok_or_else(|| Error::unavailable("the catalog's transaction has ended"))
    }
}

#[async_trait]
impl Open for Transaction {
    async fn run(&mut self, statement: Statement) -> Result<(Vec<Row>, u64)> {
        let connection = self.take()?;
        let answer = self.database.call(run(&connection, statement)).await?;
        self.connection = Some(connection);
        Ok(answer)
    }

    async fn run_script(&mut self, script: &str) -> Result<()> {
        let connection = self.take()?;
        self.database.call(connection.batch_execute(script)).await?;
        self.connection = Some(connection);
        Ok(())
    }

    async fn page(&mut self, table: &str, columns: &str, place: &mut i64) -> Result<Vec<Row>> {
        if std::mem::replace(place, 1) == 0 {
            self.run_script(&format!("close all; declare pages cursor for select {columns} from {table}")).await?;
        }
        Ok(self.run(query(format!("fetch {PAGE_ROWS} from pages"))).await?.0)
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        self.is_committed = true;
        self.run_script("commit").await
    }

    async fn commit_with(mut self: Box<Self>, statement: Statement) -> Result<u64> {
        let connection = self.take()?;
        let both = futures::future::try_join(run(&connection, statement), connection.batch_execute("commit"));
        let ((_, changed), ()) = self.database.call(both).await?;
        (self.connection, self.is_committed) = (Some(connection), true);
        Ok(changed)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else { return };
        if !self.is_committed {
            // The first poll sends it, and the next user's statements queue behind it.
            tokio::task::coop::unconstrained(connection.batch_execute("rollback")).now_or_never();
        }
        let mut idle = self.database.idle.lock();
        idle.push(connection);
        if idle.len() > IDLE_CONNECTIONS {
            idle.remove(0);
        }
    }
}

async fn run(connection: &Connection, Statement { text, values }: Statement) -> Result<(Vec<Row>, u64), driver::Error> {
    fn typed(value: &Cell) -> (&(dyn ToSql + Sync), Type) {
        match value {
            Cell::Number(number) => (number, Type::INT8),
            Cell::Text(text) => (text, Type::TEXT),
        }
    }
    let cell = |row: &driver::Row, index: usize| match *row.columns()[index].type_() {
        Type::INT8 => row.try_get(index).map(Cell::Number),
        Type::INT4 => row.try_get(index).map(|number: Option<i32>| Cell::Number(number.map(i64::from))),
        _ => row.try_get(index).map(Cell::Text),
    };
    let values: Vec<_> = values.iter().map(typed).collect();
    let (mut answer, mut rows) = (std::pin::pin!(connection.query_typed_raw(&text, values).await?), Vec::new());
    while let Some(row) = answer.try_next().await? {
        rows.push((0..row.len()).map(|index| cell(&row, index)).collect::<Result<_, _>>()?);
    }
    Ok((rows, answer.rows_affected().unwrap_or(0)))
}
