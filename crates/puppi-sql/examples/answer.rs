//! Answers the queries of `tests/sql`, far sooner than a process for each would. Each line of input and of output is JSON.

use std::io::BufRead;
use std::sync::Arc;

use itertools::Itertools;
use puppi_core::declare::dialect::Dialect;
use puppi_core::{Context, Result};
use puppi_sql::{Output, Sql, Tables};
use puppi_table::{Storage, Value};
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
        let written = sql
            .write(
                &query,
                &tables,
                &Output { staging, progress: Default::default(), declared: None, in_one_piece: false },
            )
            .await?;
        tables.insert(name, &written.table(None));
        return Ok(json!({ "columns": [], "rows": [] }));
    }
    let result = sql.run(&query, &tables, &[]).await?;
    let columns = result.columns()?.into_iter().map(|column| column.name).collect_vec();
    let cell = |value: &Value| value.kind().map(|kind| [kind.name().to_owned(), value.to_string()]);
    let rows = result.collect().await?.iter().map(|row| row.iter().map(cell).collect_vec()).collect_vec();
    Ok(json!({ "columns": columns, "rows": rows }))
}

fn main() -> Result<()> {
    let threads = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(64 << 20)
        .build()
        .context("cannot start threads")?;
    let folder = std::env::temp_dir();
    let (sql, storage, tables) = (Sql::new()?, Storage::scratch(&folder)?, Arc::default());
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
