//! Transactions and format versions.

use puppi_catalog::Catalog;
use puppi_core::attempt::{Run, RunStatus};
use sqlx::Connection;

#[tokio::test]
async fn only_what_is_committed_is_kept() {
    let folder = tempfile::Builder::new().prefix("a?b#c%20 é").tempdir().unwrap();
    let file = folder.path().join("catalog.db");
    let catalog = Catalog::open(&file, "tester").await.unwrap();
    let run = Run {
        id: None,
        deployment: None,
        status: RunStatus::Running,
        selectors: vec![],
        trigger: Default::default(),
        started_at: chrono::Utc::now(),
        finished_at: None,
    };
    catalog.write().await.unwrap().add_run(&run, "dropped").await.unwrap();
    let mut kept = catalog.write().await.unwrap();
    let id = kept.add_run(&run, "kept").await.unwrap();
    kept.commit("test").await.unwrap();
    catalog.close().await;

    let reopened = Catalog::open(&file, "tester").await.unwrap();
    assert_eq!(reopened.read().await.unwrap().unfinished_runs().await.unwrap(), [(id, "kept".into())]);
    assert!(file.is_file());
}

#[tokio::test]
async fn a_newer_format_and_a_file_that_is_no_catalog_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("catalog.db");
    Catalog::open(&file, "tester").await.unwrap().close().await;
    let mut raw = sqlx::SqliteConnection::connect(&format!("sqlite://{}", file.display())).await.unwrap();
    sqlx::query("insert into format (version) values (99)").execute(&mut raw).await.unwrap();
    assert!(Catalog::open(&file, "tester").await.err().unwrap().message.contains("format 99, from a newer puppi"));

    let other = folder.path().join("other.db");
    std::fs::write(&other, "words ".repeat(1000)).unwrap();
    assert!(Catalog::open(&other, "tester").await.err().unwrap().message.contains("not a database"));
}
