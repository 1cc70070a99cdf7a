//! Opening the catalog, and beginning transactions.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use puppi_core::{Context, Error, Result};
use sqlx::AnyPool;
use sqlx::any::AnyPoolOptions;
use tokio::sync::Mutex;

use crate::transaction::failed;
use crate::{Transaction, migrations};

/// Another process's transaction is waited for, however long it takes; none of ours waits on user code.
const SETTINGS: &str = "pragma busy_timeout = 3600000; pragma journal_mode = wal; pragma synchronous = full";

pub struct Catalog {
    pool: AnyPool,
    /// This process's writers queue here, which is fairer and quicker than SQLite's polling.
    writing: Arc<Mutex<()>>,
    user: Arc<str>,
}

impl Catalog {
    /// Opens or creates the catalog in `file`. What is written through it is put down to `user`.
    pub async fn open(file: &Path, user: &str) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let location = url::Url::from_file_path(file)
            .map_err(|()| Error::failed(format!("{} is not an absolute path", file.display())))?;
        let pool = AnyPoolOptions::new()
            .max_connections(4)
            .test_before_acquire(false)
            .acquire_timeout(Duration::from_secs(3600))
            .after_connect(|connection, _| Box::pin(async { configure(connection).await }))
            .connect_lazy(&format!("sqlite://{}?mode=rwc", location.path()))
            .context("cannot open the catalog")?;
        let catalog = Self { pool, writing: Arc::default(), user: user.into() };
        migrations::bring_up_to_date(&catalog).await.map_err(|error| error.within(file.display()))?;
        Ok(catalog)
    }

    /// Sees one moment of the catalog, and holds up no writer.
    pub async fn read(&self) -> Result<Transaction> {
        Ok(Transaction::new(self.pool.begin().await.map_err(failed)?, None, self.user.clone()))
    }

    /// Takes the project's write lock before it reads anything.
    pub async fn write(&self) -> Result<Transaction> {
        let turn = self.writing.clone().lock_owned().await;
        Ok(Transaction::new(
            self.pool.begin_with("begin immediate").await.map_err(failed)?,
            Some(turn),
            self.user.clone(),
        ))
    }

    /// What the database finds wrong with its own file.
    pub async fn damage(&self) -> Result<Vec<String>> {
        let findings: Vec<String> =
            sqlx::query_scalar("pragma integrity_check").fetch_all(&self.pool).await.map_err(failed)?;
        Ok(findings.into_iter().filter(|finding| finding != "ok").collect())
    }

    /// Folds the write-ahead log into the file. Nothing is lost if this is never called.
    pub async fn close(&self) {
        self.pool.close().await;
    }
}

async fn configure(connection: &mut sqlx::AnyConnection) -> sqlx::Result<()> {
    loop {
        // When several processes turn a new file to WAL at once, SQLite refuses all but one without waiting.
        // Any other error comes up again at the first statement, where the pool would here retry it in silence.
        match sqlx::raw_sql(SETTINGS).execute(&mut *connection).await {
            Err(sqlx::Error::Database(error)) if error.message().contains("is locked") => {
                tokio::time::sleep(Duration::from_millis(5)).await
            }
            _ => return Ok(()),
        }
    }
}
