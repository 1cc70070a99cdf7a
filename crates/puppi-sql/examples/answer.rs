//! Answers the queries of `tests/sql`, far sooner than a process for each would. Each line of input and of output is JSON.
//! With `PUPPI_TEST_CLUSTER`, the queries run on that cluster, and one that cannot is an error.

use std::io::BufRead;
use std::sync::Arc;

use itertools::Itertools;
use puppi_core::declare::dialect::Dialect;
use puppi_core::declare::setting::parse_scheduler_url;
use puppi_core::{Context, Result};
use puppi_sql::{Cluster, Output, Ran, Sql, Tables};
use puppi_table::{S3Access, Storage, Value};
use serde_json::json;

#[derive(serde::Deserialize)]
struct Request {
    sql: String,
    dialect: Dialect,
    /// Whether to split the rows into several partitions and batches.
    split: bool,
    /// The name of a table to store the result in.
    store: Option<String>,
}

async fn answer(
    request: Request,
    sql: Sql,
    storage: Storage,
    tables: Arc<tokio::sync::Mutex<Tables>>,
) -> Result<serde_json::Value> {
    let sql = if request.split { sql.splitting_everything() } else { sql }.in_dialect(request.dialect);
    let (query, mut tables) = (sql.parse(&request.sql)?, tables.lock().await);
    if let Some(name) = request.store {
        let staging = storage.stage(&name.parse()?, "answer", &std::env::temp_dir());
        let mut written = sql
            .write(
                &query,
                &tables,
                &Output { staging, progress: Default::default(), declared: None, in_one_piece: false },
            )
            .await?;
        written.make_durable().await?;
        tables.insert(name, &written.table(None));
        return Ok(json!({ "rows": [] }));
    }
    let cell = |value: &Value| value.kind().map(|kind| [kind.name().to_owned(), value.to_string()]);
    let rows = sql.all_rows(&query, &tables).await?.iter().map(|row| row.iter().map(cell).collect_vec()).collect_vec();
    Ok(json!({ "rows": rows }))
}

fn main() -> Result<()> {
    let threads = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(64 << 20)
        .build()
        .context("cannot start threads")?;
    let folder = std::env::temp_dir();
    let (mut sql, mut storage, tables) = (Sql::new()?, Storage::scratch(&folder)?, Arc::default());
    if let (Ok(scheduler), Ok(bucket)) = (std::env::var("PUPPI_TEST_CLUSTER"), std::env::var("PUPPI_TEST_BUCKET")) {
        let url = format!("s3://{bucket}/{}", folder.file_name().unwrap_or_default().display());
        storage = threads.block_on(Storage::connect(
            &url,
            &S3Access(std::env::vars().filter(|(name, _)| name.starts_with("AWS_")).collect()),
        ))?;
        let tell =
            Arc::new(|ran| assert!(!matches!(&ran, Ran::Locally(why) if !why.contains("its own plan")), "{ran:?}"));
        sql = sql.on(Cluster { scheduler: parse_scheduler_url(&scheduler)?, tell });
    }
    for line in std::io::stdin().lock().lines() {
        let request = serde_json::from_str(&line.context("cannot read a request")?).context("cannot read a request")?;
        let response =
            match threads.block_on(threads.spawn(answer(request, sql.clone(), storage.clone(), Arc::clone(&tables)))) {
                Ok(Ok(rows)) => rows,
                Ok(Err(error)) => json!({ "error": error.to_string() }),
                Err(panic) => json!({ "error": format!("panic: {panic}") }),
            };
        println!("{response}");
    }
    Ok(())
}
