//! Schedules, on a clock that the test sets.

use std::fs;
use std::path::Path;

use puppi_engine::{Project, Schedules, Started};

use crate::open;

async fn deploy(folder: &Path, schedule: &str) {
    let code = format!(
        r#"import {{ model, source }} from "@puppi/sdk";
        source({{ key: "a", sql: "select 1 as v", schedule: {schedule} }});
        source({{ key: "other", sql: "select 1 as v" }});
        model({{ key: "b", sql: "select v from a" }});"#
    );
    fs::write(folder.join("main.ts"), code).unwrap();
    fs::write(folder.join("puppi.config.ts"), "export default { entry: \"main.ts\" };").unwrap();
    open(folder).deploy(true, None).await.unwrap();
}

struct Server(Project, Schedules);

impl Server {
    fn on(folder: &Path) -> Self {
        Self(open(folder), Schedules::default())
    }

    async fn start(&mut self, now: &str) -> Option<Started> {
        let now = format!("2025-{now}:00Z").parse().unwrap();
        let key = self.0.due(&mut self.1, now).await.unwrap().pop()?;
        self.0.fire(&key, now, Default::default()).await.unwrap()
    }

    /// Those of these moments at which a run starts.
    async fn fires(&mut self, moments: &str) -> String {
        let mut fired = Vec::new();
        for now in moments.split(' ') {
            if let Some(started) = self.start(now).await {
                let built =
                    started.finish().await.unwrap().attempts.into_iter().map(|attempt| attempt.asset.to_string());
                assert_eq!(built.collect::<Vec<_>>(), ["a", "b"]);
                fired.push(now);
            }
        }
        fired.join(" ")
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_fires_once_after_downtime_and_once_in_an_hour_that_comes_twice() {
    let folder = tempfile::tempdir().unwrap();
    deploy(folder.path(), r#"{ cron: "30 2 * * *", timezone: "Europe/Paris" }"#).await;
    assert_eq!(Server::on(folder.path()).fires("10-20T12:00 10-21T00:29 10-21T00:30 10-21T00:31").await, "10-21T00:30");
    let moments = "10-25T12:00 10-25T12:01 10-26T00:30 10-26T01:00 10-26T01:30 10-27T00:30 10-27T01:30";
    assert_eq!(Server::on(folder.path()).fires(moments).await, "10-25T12:00 10-26T00:30 10-27T01:30");
}

#[tokio::test(flavor = "multi_thread")]
async fn two_servers_fire_a_tick_once_and_it_never_overlaps_itself() {
    let folder = tempfile::tempdir().unwrap();
    deploy(folder.path(), r#"{ every: "15m" }"#).await;
    let (mut one, mut other) = (Server::on(folder.path()), Server::on(folder.path()));
    assert_eq!(one.fires("01-01T00:01").await, "");
    let (first, second) = tokio::join!(one.start("01-01T00:15"), other.start("01-01T00:15"));
    let running = first.xor(second).unwrap();
    assert_eq!((one.fires("01-01T00:30").await, other.fires("01-01T00:45").await), ("".into(), "".into()));
    running.finish().await.unwrap();
    assert_eq!((other.fires("01-01T00:46").await, one.fires("01-01T00:46").await), ("01-01T00:46".into(), "".into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_deployment_takes_effect_at_once() {
    let folder = tempfile::tempdir().unwrap();
    deploy(folder.path(), r#"{ every: "15m" }"#).await;
    let mut server = Server::on(folder.path());
    assert_eq!(server.fires("01-01T00:01").await, "");
    deploy(folder.path(), r#"{ cron: "20 * * * *" }"#).await;
    assert_eq!(server.fires("01-01T00:15 01-01T00:20 01-01T00:30").await, "01-01T00:20");
    deploy(folder.path(), "undefined").await;
    assert_eq!(server.fires("01-01T01:20").await, "");
}
