//! Opening the catalog, and beginning transactions.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use puppi_core::declare::setting::{self, CONNECT_TIMEOUT};
use puppi_core::sql_text::identifier;
use puppi_core::{Context, Error, Result, root_cause};
use sqlx::any::AnyPoolOptions;
use sqlx::{AnyConnection, AnyPool, AssertSqlSafe, Connection, query};
use tokio::sync::Mutex;
use url::Url;

use crate::transaction::{Actor, Backend, Statement};
use crate::{Transaction, migrations};

/// Another process's transaction is waited for, however long it takes; none of ours waits on user code.
const SETTINGS: &str = "pragma busy_timeout = 3600000; pragma journal_mode = wal; pragma synchronous = full";

const JUST_USED: Duration = Duration::from_millis(20);

/// The write lock of a catalog on PostgreSQL. A holder that falls silent for a lease's length loses it.
macro_rules! lock {
    ($function:literal) => {
        concat!(
            "select 1 from set_config('idle_in_transaction_session_timeout', $1, true) timeout, ",
            $function,
            "(hashtext('puppi catalog'), hashtext(current_setting('search_path')))"
        )
    };
}

#[derive(Clone)]
pub struct Catalog {
    pool: AnyPool,
    /// For SQLite, one connection of its own, since a connection forgets the pages that it has read once another writes.
    pool_to_write: AnyPool,
    /// This process's writers queue here, which is fairer and quicker than SQLite's polling.
    writing: Arc<Mutex<()>>,
    pub(crate) backend: Arc<Backend>,
    actor: Arc<Actor>,
}

impl Catalog {
    /// Opens or creates the catalog in `file`.
    pub async fn open(file: &Path, actor: Actor) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let location = Url::from_file_path(file)
            .map_err(|()| Error::failed(format!("{} is not an absolute path", file.display())))?;
        let pool = AnyPoolOptions::new()
            .max_connections(4)
            .test_before_acquire(false)
            .acquire_timeout(Duration::from_secs(3600))
            .after_connect(|connection, _| Box::pin(async { configure(connection).await }))
            .connect_lazy(&format!("sqlite://{}?mode=rwc", location.path()))
            .context("cannot open the catalog")?;
        let backend = Backend { name: "the catalog".into(), file: Some(file.into()), schema: None, lease: None };
        Self::start(pool, backend, actor).await.map_err(|error| error.within(file.display()))
    }

    /// Opens or creates the catalog in PostgreSQL: in the schema `puppi`, or the one that `?schema=` names.
    pub async fn connect(url: &str, actor: Actor, lease: Duration) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let url = setting::parse_postgres_url(url).map_err(|error| error.within("catalog"))?;
        let schema = url.query_pairs().find(|(name, _)| name == "schema");
        let schema = identifier(schema.as_ref().map_or("puppi", |(_, schema)| schema));
        let search = format!("set search_path to {schema}; set default_transaction_isolation to 'read committed'");
        let pool = AnyPoolOptions::new().max_connections(32).acquire_timeout(CONNECT_TIMEOUT).after_connect(
            move |connection, _| {
                let search = AssertSqlSafe(search.clone());
                Box::pin(async { sqlx::raw_sql(search).execute(connection).await.map(drop) })
            },
        );
        // A connection that has just answered is not asked whether it still does.
        let pool = pool.test_before_acquire(false).before_acquire(|connection, about| {
            Box::pin(async move {
                if about.idle_for < JUST_USED { Ok(true) } else { connection.ping().await.map(|()| true) }
            })
        });
        let pool = pool.connect_lazy(url.as_str()).context("catalog: the URL is not valid")?;
        // A pool tries again in silence until its time is up, and then does not say why. A lone connection does.
        let probe = async {
            tokio::time::sleep(Duration::from_millis(300)).await;
            AnyConnection::connect(url.as_str()).await?.close().await?;
            std::future::pending().await
        };
        let first = tokio::select! { first = pool.acquire() => first.map(drop), failure = probe => failure };
        if let Err(error) = first {
            let cause = (!matches!(error, sqlx::Error::PoolTimedOut)).then(|| root_cause(&error));
            return Err(setting::unreachable("the catalog", &url, cause));
        }
        let name = format!("the catalog at {}", setting::address(&url));
        Self::start(pool, Backend { name, file: None, schema: Some(schema), lease: Some(lease) }, actor).await
    }

    async fn start(pool: AnyPool, backend: Backend, actor: Actor) -> Result<Self> {
        let pool_to_write = match backend.lease {
            Some(_) => pool.clone(),
            None => pool.options().clone().max_connections(1).connect_lazy_with((*pool.connect_options()).clone()),
        };
        let catalog =
            Self { pool, pool_to_write, writing: Arc::default(), backend: Arc::new(backend), actor: Arc::new(actor) };
        migrations::bring_up_to_date(&catalog).await.map(|()| catalog)
    }

    /// The same catalog, for another user or environment.
    pub fn for_actor(&self, actor: Actor) -> Self {
        Self { actor: Arc::new(actor), ..self.clone() }
    }

    /// The same catalog, over a connection of its own. That is made when it is first used, by the threads that use it.
    pub fn with_own_connection(&self) -> Self {
        let options = self.pool.options().clone().max_connections(2);
        Self { pool: options.connect_lazy_with((*self.pool.connect_options()).clone()), ..self.clone() }
    }

    /// How long a lease lasts, for a catalog that several machines share.
    pub fn lease(&self) -> Option<Duration> {
        self.backend.lease
    }

    /// Sees one moment of the catalog, and holds up no writer.
    pub async fn read(&self) -> Result<Transaction> {
        self.begin(if self.lease().is_some() { "begin isolation level repeatable read read only" } else { "begin" })
            .await
    }

    /// Takes the project's write lock before it reads anything.
    pub async fn write(&self) -> Result<Transaction> {
        let writing = self.writing.clone().lock_owned().await;
        let mut transaction = match self.lease() {
            Some(lease) => self.locked(lock!("pg_advisory_xact_lock"), lease).await?,
            None => self.begin_in(&self.pool_to_write, "begin immediate").await?,
        };
        transaction.writing = Some(writing);
        Ok(transaction)
    }

    /// Like [`Catalog::read`]. In a shared catalog it holds writers up, `gc` among them, and can take pins.
    pub async fn read_to_pin(&self) -> Result<Transaction> {
        match self.lease() {
            Some(lease) => self.locked(lock!("pg_advisory_xact_lock_shared"), lease).await,
            None => self.read().await,
        }
    }

    /// For leases and the locks on assets, which the write lock must not hold up. Whether it changed any row.
    pub(crate) async fn apply(&self, statement: Statement<'_>) -> Result<bool> {
        Ok(self.backend.call(statement.execute(&self.pool)).await?.rows_affected() > 0)
    }

    async fn locked(&self, lock: &'static str, lease: Duration) -> Result<Transaction> {
        let mut transaction = self.begin("begin isolation level read committed").await?;
        transaction.execute(query(lock).bind(lease.as_millis().to_string())).await.map(|()| transaction)
    }

    async fn begin(&self, statement: &'static str) -> Result<Transaction> {
        self.begin_in(&self.pool, statement).await
    }

    async fn begin_in(&self, pool: &AnyPool, statement: &'static str) -> Result<Transaction> {
        let pool = pool.clone();
        let begin = async move { pool.begin_with(statement).await };
        let inner = match self.lease() {
            // Dropped half-way, it would hand the pool a connection that is inside a transaction.
            Some(_) => {
                self.backend
                    .call(async { tokio::spawn(begin).await.unwrap_or(Err(sqlx::Error::WorkerCrashed)) })
                    .await?
            }
            None => self.backend.call(begin).await?,
        };
        Ok(Transaction {
            inner,
            writing: None,
            commit_id: None,
            backend: self.backend.clone(),
            actor: self.actor.clone(),
        })
    }

    /// Saves a local catalog beside itself, before it is migrated from `format`. The caller holds the write lock.
    pub(crate) async fn keep_copy(&self, format: usize) -> Result<()> {
        let Some(file) = &self.backend.file else { return Ok(()) };
        let copy = file.with_extension(format!("format-{format}.db"));
        let (draft, failed) = (copy.with_extension("draft"), || format!("cannot write {}", copy.display()));
        // A crash may have left one, and SQLite writes only to a new file.
        let _ = std::fs::remove_file(&draft);
        self.backend
            .call(query("vacuum into $1").bind(draft.to_string_lossy().into_owned()).execute(&self.pool))
            .await?;
        let sync = |path: &Path| std::fs::File::open(path)?.sync_all();
        sync(&draft).and_then(|()| std::fs::rename(&draft, &copy)).with_context(failed)?;
        sync(copy.parent().unwrap_or(&copy)).with_context(failed)
    }

    /// What SQLite finds wrong with its own file.
    pub async fn damage(&self) -> Result<Vec<String>> {
        if self.lease().is_some() {
            return Ok(Vec::new());
        }
        let findings: Vec<String> =
            self.backend.call(sqlx::query_scalar("pragma integrity_check").fetch_all(&self.pool)).await?;
        Ok(findings.into_iter().filter(|finding| finding != "ok").collect())
    }

    /// Closes a local catalog that nobody else has open, so that its one file holds everything.
    pub async fn close_whole(&self) -> Result<()> {
        self.pool_to_write.close().await;
        self.backend.call(sqlx::raw_sql("pragma wal_checkpoint(truncate)").execute(&self.pool)).await?;
        self.pool.close().await;
        Ok(())
    }

    /// Folds the write-ahead log into the file. Nothing is lost if this is never called.
    pub async fn close(&self) {
        for pool in [&self.pool_to_write, &self.pool] {
            let _ = tokio::time::timeout(Duration::from_secs(2), pool.close()).await;
        }
    }
}

async fn configure(connection: &mut AnyConnection) -> sqlx::Result<()> {
    loop {
        // When several processes turn a new file to WAL at once, SQLite refuses all but one without waiting.
        // Any other error comes up again at the first statement, where the pool would here retry it in silence.
        match sqlx::raw_sql(SETTINGS).execute(&mut *connection).await {
            Err(sqlx::Error::Database(error)) if error.code().is_some_and(|code| is_busy(&code)) => {
                tokio::time::sleep(Duration::from_millis(5)).await
            }
            _ => return Ok(()),
        }
    }
}

/// The low byte of an SQLite error's code is 5 when another connection has the database locked.
fn is_busy(code: &str) -> bool {
    code.parse::<u32>().is_ok_and(|code| code & 0xff == 5)
}
