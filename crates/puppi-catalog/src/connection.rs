//! Opening the catalog, and beginning transactions.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use puppi_core::declare::postgres_url::PostgresUrl;
use puppi_core::sql_text::identifier;
use puppi_core::{Context, Result};
use puppi_postgres::Server;
use tokio::sync::Mutex;

use crate::database::postgres::Postgres;
use crate::database::sqlite::Sqlite;
use crate::database::{Database, Purpose};
use crate::statement::{FromRow, Statement, query};
use crate::transaction::Actor;
use crate::{Transaction, migrations};

#[derive(Clone)]
pub struct Catalog {
    database: Arc<dyn Database>,
    /// The same, if it is a file.
    local: Option<Sqlite>,
    /// Its quoted schema and the length of a lease, if it is in PostgreSQL.
    pub(crate) shared: Option<(String, Duration)>,
    /// This process's writers queue here, which is fairer and quicker than SQLite's polling.
    writing: Arc<Mutex<()>>,
    actor: Arc<Actor>,
}

impl Catalog {
    /// Opens or creates the catalog in `file`.
    pub async fn open(file: &Path, actor: Actor) -> Result<Self> {
        let local = Sqlite::new(file);
        let (database, actor) = (Arc::new(local.clone()), Arc::new(actor));
        Self { database, local: Some(local), shared: None, writing: Arc::default(), actor }.up_to_date().await
    }

    /// Opens or creates the catalog in PostgreSQL: in the schema `puppi`, or the one that `?schema=` names.
    pub async fn connect(url: &str, actor: Actor, lease: Duration) -> Result<Self> {
        let url = PostgresUrl::parse(url).map_err(|error| error.within("catalog"))?;
        let schema = identifier(url.get("schema").unwrap_or("puppi"));
        let server = Server::new("the catalog", url).map_err(|error| error.within("catalog"))?;
        let (database, actor) = (Arc::new(Postgres::new(Arc::new(server), schema.clone(), lease)), Arc::new(actor));
        Self { database, local: None, shared: Some((schema, lease)), writing: Arc::default(), actor }.up_to_date().await
    }

    async fn up_to_date(self) -> Result<Self> {
        migrations::bring_up_to_date(&self).await.map(|()| self)
    }

    /// The same catalog, for another user or environment.
    pub fn for_actor(&self, actor: Actor) -> Self {
        Self { actor: Arc::new(actor), ..self.clone() }
    }

    /// The same catalog, over a connection of its own. That is made when it is first used, by the threads that use it.
    pub fn with_own_connection(&self) -> Self {
        Self { database: self.database.apart().into(), ..self.clone() }
    }

    /// How long a lease lasts, for a catalog that several machines share.
    pub fn lease(&self) -> Option<Duration> {
        self.shared.as_ref().map(|(_, lease)| *lease)
    }

    /// Sees one moment of the catalog, and holds up no writer.
    pub async fn read(&self) -> Result<Transaction> {
        self.begin(Purpose::Read).await
    }

    /// Takes the project's write lock before it reads anything.
    pub async fn write(&self) -> Result<Transaction> {
        let writing = Some(self.writing.clone().lock_owned().await);
        Ok(Transaction { writing, ..self.begin(Purpose::Write).await? })
    }

    /// Like [`Catalog::read`]. In a shared catalog it holds writers up, `gc` among them, and can take pins.
    pub async fn read_to_pin(&self) -> Result<Transaction> {
        self.begin(Purpose::Pin).await
    }

    /// For leases and the locks on assets. Whether it changed any row.
    pub(crate) async fn apply(&self, statement: Statement) -> Result<bool> {
        Ok(self.database.begin(Purpose::Lease).await?.commit_with(statement).await? > 0)
    }

    async fn begin(&self, purpose: Purpose) -> Result<Transaction> {
        let (inner, is_shared) = (self.database.begin(purpose).await?, self.shared.is_some());
        Ok(Transaction {
            inner,
            writing: None,
            commit_id: None,
            is_shared,
            pins: Default::default(),
            actor: self.actor.clone(),
        })
    }

    /// Saves a local catalog beside itself, before it is migrated from `format`. The caller holds the write lock.
    pub(crate) async fn keep_copy(&self, format: usize) -> Result<()> {
        let Some(local) = &self.local else { return Ok(()) };
        let copy = local.file.with_extension(format!("format-{format}.db"));
        let (draft, failed) = (copy.with_extension("draft"), || format!("cannot write {}", copy.display()));
        // A crash may have left one, and SQLite writes only to a new file.
        let _ = std::fs::remove_file(&draft);
        local.maintain(query("vacuum into $1").bind(&*draft.to_string_lossy())).await?;
        let sync = |path: &Path| std::fs::File::open(path)?.sync_all();
        sync(&draft).and_then(|()| std::fs::rename(&draft, &copy)).with_context(failed)?;
        sync(copy.parent().unwrap_or(&copy)).with_context(failed)
    }

    /// What SQLite finds wrong with its own file.
    pub async fn damage(&self) -> Result<Vec<String>> {
        let Some(local) = &self.local else { return Ok(Vec::new()) };
        let findings = local.maintain(query("pragma integrity_check")).await?.into_iter().filter_map(FromRow::from_row);
        Ok(findings.map(|(finding,): (String,)| finding).filter(|finding| finding != "ok").collect())
    }

    /// Closes a local catalog that nobody else has open, so that its one file holds everything.
    pub async fn close_whole(&self) -> Result<()> {
        if let Some(local) = &self.local {
            local.maintain(query("pragma wal_checkpoint(truncate)")).await?;
        }
        self.close();
        Ok(())
    }

    /// Folds the write-ahead log into the file. Nothing is lost if this is never called.
    pub fn close(&self) {
        self.database.close();
    }
}
