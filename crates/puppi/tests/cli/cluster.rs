//! SQL on a real Ballista scheduler with two executors, each a process of its own.

use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::*;
use crate::servers::*;

struct Cluster {
    port: u16,
    scheduler: Option<Background>,
    executors: Vec<Background>,
    folder: tempfile::TempDir,
}

fn node(arguments: &str) -> Background {
    let mut command =
        Command::new(std::path::Path::new(env!("CARGO_BIN_EXE_puppi")).with_file_name("examples/ballista-node"));
    command.args(arguments.split(' ')).args(["--bind-host", "127.0.0.1", "--external-host", "127.0.0.1"]);
    Background::quiet(command.env("AWS_ALLOW_HTTP", "true").stdin(Stdio::null()))
}

impl Cluster {
    fn start() -> Self {
        let mut cluster =
            Self { port: free_port(), scheduler: None, executors: Vec::new(), folder: tempfile::tempdir().unwrap() };
        cluster.start_scheduler();
        (0..2).for_each(|_| cluster.add_executor());
        cluster
    }

    fn start_scheduler(&mut self) {
        let timeouts = "--executor-timeout-seconds 8 --expire-dead-executor-interval-seconds 1 --executor-termination-grace-period 1";
        self.scheduler = Some(node(&format!("scheduler --bind-port {} {timeouts}", self.port)));
        eventually(|| TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    fn add_executor(&mut self) {
        let [flight, grpc, health] = [(); 3].map(|()| free_port());
        self.executors.push(node(&format!(
            "executor --scheduler-host 127.0.0.1 --scheduler-port {} --bind-port {flight} --bind-grpc-port {grpc} \
             --bind-health-port {health} --vcores 2 --executor-heartbeat-interval-seconds 1 --work-dir {}",
            self.port,
            tempfile::tempdir_in(self.folder.path()).unwrap().keep().display()
        )));
        eventually(|| TcpStream::connect(("127.0.0.1", flight)).is_ok());
    }

    fn take(&self, project: &Project) {
        project.share();
        project.configure(&format!("{SHARED} compute: {{ ballista: \"df://127.0.0.1:{}\" }}", self.port));
    }
}

/// Each asset's status, verdicts, observed columns and rows, whatever their order.
fn outcome(project: &Project, code: i32) -> Vec<Value> {
    let of = |attempt: &Value| {
        let key = attempt["asset"].as_str().unwrap();
        let stored = attempt["materialization"].as_str().map(|id| {
            let mut rows = project.rows(&format!("{key}@{id}")).as_array().unwrap().clone();
            rows.sort_by_key(Value::to_string);
            (project.asset(key)["materializations"][0]["columns"].clone(), rows)
        });
        json!([key, attempt["status"], attempt["checks"], stored])
    };
    project.json("run", code)["attempts"].as_array().unwrap().iter().map(of).collect()
}

fn where_it_ran(project: &Project, key: &str) -> String {
    let lines = project.json(&format!("logs {key}"), 0);
    itertools::join(
        lines.as_array().unwrap().iter().filter_map(|line| line["message"].as_str()?.strip_prefix("SQL ")),
        "; ",
    )
}

#[test]
fn the_shop_gives_the_same_rows_and_verdicts_with_a_bad_write_held() {
    let cluster = Cluster::start();
    let both = [(); 2].map(|()| Project::copy_of(&repository().join("examples/shop")));
    both.iter().for_each(|project| drop(std::fs::remove_dir_all(project.path(".puppi"))));
    cluster.take(&both[1]);
    assert_eq!(outcome(&both[1], 0), outcome(&both[0], 0));
    let product_here_and_rule_there =
        "runs locally, since the cluster lacks puppi's arithmetic, casts and functions; ran on the Ballista cluster";
    assert_eq!(where_it_ran(&both[1], "core/sale"), product_here_and_rule_there);
    for project in &both {
        std::fs::copy(project.path("deliveries/2025-03-05.csv"), project.path("data/orders/2025-03-05.csv")).unwrap();
    }
    let held = outcome(&both[1], 1);
    assert_eq!(held, outcome(&both[0], 1));
    assert!(held.iter().any(|asset| asset[1] == "failed_by_check"));
    both[1].cli("verify").exits(0);
}

const MODELS: &str = r#"
source({ key: "a", mode: "incremental", cursor: "id", schema: { id: "integer", f: "float", d: "decimal", o: "date|null" }, run: feed("a") });
const sql = (key, sql, options) => model({ key, sql, ...options });
sql("types", `select id, f as "Half.x", d, o, doc, id > 1 as b, md5(t) as t, null as nothing,
  timestamp '2025-01-01 01:02:03' as ts, time '01:02:03' as tm, bytea 'a' as bytes from a`);
sql("sorted", "select id, id as n from a order by id desc");
sql("none", "select id from a where false", { schema: { id: "integer" } });
sql("held", "select nullif(id, 1) as id, t from a", { schema: { id: "integer", t: "integer" } });
sql("checked", "select nullif(id, 1) as id, d from a", { checks: { unique: { columns: "id", severity: "warn" },
  rules: { small: { expect: "id < 3", severity: "warn" } }, references: { id: { asset: "a", column: "id", severity: "warn" } } } });
sql("grown", "select id, d from a where id > coalesce($cursorFrom, 0)", { mode: "incremental", cursor: "id" });
sql("windowed", "select id, lag(f) over (partition by id % 2 order by id) as before from a where f <= (select max(f) from a)");
sql("joined", "select x.id, count(distinct y.d) as n, min(y.t) as t from a x full join a y on x.id = y.id and y.id > 1 group by x.id");
sql("totals", "select count(*) as n, count(o) as dated, min(t) as t, max(d) as d from a");
sql("computed", "select id * 2 as id, f / 2 as half, sum(d) over () as total from a");
sql("both", "select count(*) as n from a union all select max(id) from a order by 1");
sql("accessor", "select doc->>'k' as k from a");
sql("list", "select make_array(id) as ids from a");
sql("series", "select value from range(3)");
sql("here", "select id from a", { compute: "local" });"#;

#[test]
fn verdicts_and_rows_equal_the_local_ones_and_what_the_cluster_lacks_runs_here() {
    let cluster = Cluster::start();
    let both = [(); 2].map(|()| Project::new(MODELS));
    cluster.take(&both[1]);
    for rows in [
        json!([{ "id": 1, "f": 1, "d": 1, "o": null, "t": "é", "doc": { "k": 1 } }, { "id": 2, "f": 3, "d": 2, "o": null, "t": "b", "doc": null }]),
        json!([{ "id": 3, "f": 0.5, "d": "1.25", "o": "2025-01-02", "t": "c", "doc": [1], "new": true }]),
    ] {
        both.iter().for_each(|project| project.feed("a", rows.clone()));
        outcome(&both[1], 1).into_iter().zip(outcome(&both[0], 1)).for_each(|(there, here)| assert_eq!(there, here));
    }
    let there = &both[1];
    assert_eq!(pairs(&there.rows("sorted"), "id", "n"), "3:3 2:2 1:1");
    for key in ["types", "sorted", "none", "held", "checked", "grown", "joined", "totals"] {
        assert_eq!(where_it_ran(there, key), "ran on the Ballista cluster", "{key}");
    }
    for (key, why) in [
        ("both", "`union`"),
        ("accessor", "puppi's"),
        ("computed", "puppi's"),
        ("windowed", "puppi's"),
        ("list", "the nested column"),
        ("series", "the table function range"),
    ] {
        assert_has(&json!(where_it_ran(there, key)), why);
    }
    assert_eq!(where_it_ran(there, "here"), "");

    there.cli("verify").exits(0);
    let file = there.json("files sorted", 0)["files"][0].as_str().unwrap().replace(&in_bucket(""), "");
    let size = s3(&file, &["-o", "/dev/null", "-w", "%{size_download}"]).parse().unwrap();
    put_object(&file, &"x".repeat(size));
    there.cli("verify").exits(1).says("the store's checksum of it has changed");
}

#[test]
fn a_killed_executor_or_a_restarted_scheduler_never_leaves_a_partial_publish() {
    let mut cluster = Cluster::start();
    let project = Project::new(
        r#"source({ key: "a", sql: "select value as v, value::text as t from range(1500)", compute: "local" });
        model({ key: "b", retries: 5, sql: "select x.v, max(md5(md5(md5(greatest(x.t, y.t))))) as m from a x, a y where y.v < 300 group by x.v" });"#,
    );
    cluster.take(&project);
    project.json("run a", 0);
    let is_working = |cluster: &Cluster| {
        !Output::of(project.program("find").arg(cluster.folder.path()).args(["-mindepth", "2", "-newer", "started"]))
            .stdout
            .is_empty()
    };
    for restarts_scheduler in [false, true] {
        project.put("started", "");
        let run = project.start("run b --force");
        eventually(|| is_working(&cluster));
        cluster.executors.clear();
        if restarts_scheduler {
            cluster.scheduler = None;
            cluster.start_scheduler();
        }
        cluster.add_executor();
        let said = run.finish().exits(0);
        assert!(!restarts_scheduler || said.text().contains("trying again"), "{}", said.text());
        assert_eq!(
            project.query("select count(distinct v) as n, count(m) as m from b"),
            json!([{ "n": 1500, "m": 1500 }])
        );
    }
    cluster.scheduler = None;
    project.deploy(r#"source({ key: "a", sql: "select 1 as v" });"#);
    project
        .cli("run")
        .exits(1)
        .says(&format!("cannot connect to the Ballista scheduler at 127.0.0.1:{}", cluster.port));
    project.cli("verify").exits(0);
}

#[test]
fn rows_are_those_that_postgres_gives() {
    let (cluster, project) = (Cluster::start(), crate::sql::project());
    cluster.take(&project);
    crate::sql::assert_rows_are_those_of_postgres(&project);
    assert_eq!(where_it_ran(&project, "q0"), "ran on the Ballista cluster");
}

#[test]
fn types_are_kept_as_on_one_machine() {
    let (cluster, project) = (Cluster::start(), crate::types::project());
    cluster.take(&project);
    crate::types::assert_types_are_kept(&project);
    assert_eq!(where_it_ran(&project, "flat"), "ran on the Ballista cluster");
}
