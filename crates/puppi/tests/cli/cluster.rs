//! SQL on a scheduler and two executors, each a process of its own.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;
use crate::servers::*;

struct Cluster {
    url: String,
    scheduler: Option<Background>,
    executors: Vec<Background>,
    folder: tempfile::TempDir,
}

impl Cluster {
    fn of(executors: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut cluster = Self { url: "df://127.0.0.1:0".into(), scheduler: None, executors: Vec::new(), folder };
        cluster.start_scheduler();
        (0..executors).for_each(|_| cluster.add_executor(&[]));
        cluster
    }

    fn start() -> Self {
        Self::of(2)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(binary());
        command.args(line.split(' ')).env("TMPDIR", self.folder.path()).stdin(Stdio::null());
        command
    }

    fn start_scheduler(&mut self) {
        let port = self.url.rsplit(':').next().unwrap();
        let mut scheduler = Background::of(&mut self.command(&format!("cluster scheduler --port {port} --json")));
        self.url = serde_json::from_str::<Value>(&scheduler.first_line()).unwrap()["url"].as_str().unwrap().into();
        self.scheduler = Some(scheduler);
    }

    fn add_executor(&mut self, variables: &[(&str, &str)]) {
        let mut command = self.command(&format!("cluster executor --scheduler {}", self.url));
        let mut executor = Background::of(command.envs(variables.iter().copied()));
        executor.wait_for_words("Working for");
        self.executors.push(executor);
    }

    fn take(&self, project: &Project) {
        project.share();
        project.configure(&format!("{SHARED} compute: {{ ballista: \"{}\" }}", self.url));
    }

    /// Whether each executor is computing.
    fn are_busy(&self) -> Vec<bool> {
        let ticks = |executor: &Background| {
            let status = std::fs::read_to_string(format!("/proc/{}/stat", executor.id())).unwrap();
            status.split(' ').skip(13).take(2).map(|own| own.parse::<u64>().unwrap()).sum::<u64>()
        };
        let before: Vec<_> = self.executors.iter().map(ticks).collect();
        std::thread::sleep(Duration::from_millis(500));
        self.executors.iter().zip(before).map(|(executor, before)| ticks(executor) > before + 5).collect()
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
    assert_eq!(where_it_ran(&both[1], "core/sale"), "ran on the Ballista cluster");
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
sql("filtered", "select sum(f) filter (where id > 1) over () as total, lag(o) ignore nulls over (order by id) as o from a");
sql("several", "select id from a where id = (select id from a)");
sql("here", "select id from a", { compute: "local" });"#;

#[test]
fn verdicts_and_rows_equal_the_local_ones() {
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
    for key in MODELS.split("sql(\"").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert_eq!(where_it_ran(there, key), if key == "here" { "" } else { "ran on the Ballista cluster" }, "{key}");
    }
    there.cli("verify").exits(0);
}

const LARGE: &str = r#"
source({ key: "a", sql: "select value as v, value % 7 as k from range(300000)", compute: "local" });
source({ key: "names", sql: "select value as k, 'n' || value as name from range(5)" });"#;

#[test]
fn each_executor_writes_the_rows_of_its_slice_in_the_types_that_they_need() {
    let cluster = Cluster::start();
    let code = format!(
        r#"{LARGE}
        model({{ key: "b", sql: "select v, name, (case when v < 1000 then 1 else 0.25 end)::numeric / 1 as d from a left join names using (k)",
          checks: {{ unique: {{ columns: "v" }}, rules: {{ named: {{ expect: "name is not null", severity: "warn" }} }} }} }});
        model({{ key: "first", sql: "select v from a where v < 3" }});
        model({{ key: "scales", sql: "select (case when v < 1000 then 1 else 0.25 end)::numeric / 1 as d from a where v in (1, 299999)" }});
        model({{ key: "total", sql: "select name, sum(d) as d, count(distinct v) as n from b where v < (select max(v) from a) group by name" }});"#
    );
    let both = [(); 2].map(|()| Project::new(&code));
    cluster.take(&both[1]);
    let [here, there] = both.each_ref().map(|project| {
        let run = project.json("run", 0);
        let rows = ["first", "scales"].map(|key| project.rows(key));
        json!([attempt(&run, "b")["checks"], rows, project.query("select * from total order by name")])
    });
    assert_eq!(there, here);
    for key in ["b", "first", "scales", "total"] {
        assert_has(&json!(where_it_ran(&both[1], key)), "split between 2 executors");
    }
    assert_eq!(both[1].json("files first", 0)["files"].as_array().unwrap().len(), 1);
    both[1].cli("verify").exits(0);
}

#[test]
fn an_input_that_is_damaged_or_in_another_store_fails_the_attempt() {
    let (mut cluster, project) = (
        Cluster::of(1),
        Project::new(
            r#"source({ key: "a", sql: "select 7 as v", compute: "local" });
            model({ key: "b", sql: "select * from a" });"#,
        ),
    );
    cluster.take(&project);
    project.set("STORAGE", &format!("\"{}/a%20b#c\"", project.setting("STORAGE").unwrap()));
    project.json("run", 0);
    assert_eq!(project.rows("b"), json!([{ "v": 7 }]));

    let file = project.json("files a", 0)["files"][0].as_str().unwrap().replace(&in_bucket(""), "");
    let file = file.replace('%', "%25").replace('#', "%23");
    let copy = project.path("copy").display().to_string();
    s3(&file, &["-o", &copy]);
    let mut bytes = std::fs::read(&copy).unwrap();
    bytes[10] ^= 1;
    project.put("copy", bytes);
    s3(&file, &["--upload-file", &copy]);
    project.cli("run b --force").exits(1).says("does not match its checksum");
    project.put("copy", "");
    s3(&file, &["--upload-file", &copy]);
    project.cli("run b --force").exits(1).says("is damaged: it has 0 bytes");
    s3(&file, &["-X", "DELETE"]);
    project.cli("run b --force").exits(1).says("is missing");

    cluster.executors.pop().unwrap().stop();
    let elsewhere = answering("HTTP/1.1 404 Not Found");
    cluster.add_executor(&[("AWS_ENDPOINT_URL", &format!("http://{elsewhere}"))]);
    project.cli("run --force").exits(1).says("the executors reach another store");
    assert_eq!(project.rows("b"), json!([{ "v": 7 }]));
}

/// The address of a server that gives every request this head.
fn answering(head: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let answer = move |mut near: std::net::TcpStream| {
        near.read_exact(&mut [0])?;
        write!(near, "{head}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")?;
        near.read_to_end(&mut Vec::new())
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|near| _ = std::thread::spawn(move || answer(near)))
    });
    address
}

#[test]
fn a_scheduler_of_another_version_or_none_is_refused() {
    let project = Project::shared(r#"source({ key: "a", sql: "select 1 as v" });"#);
    for (address, words) in [
        (answering("HTTP/1.1 409 Conflict\r\npuppi-version: 9.9.9"), "is puppi 9.9.9"),
        (answering("HTTP/1.1 404 Not Found"), "is not puppi's scheduler"),
    ] {
        project.configure(&format!("{SHARED} compute: {{ ballista: \"df://{address}\" }}"));
        project.json("deploy", 0);
        project.cli("run").exits(1).says(words);
        project.cli(&format!("cluster executor --scheduler df://{address}")).exits(1).says(words);
    }
    let cluster = Cluster::of(0);
    let jobs = cluster.url.replace("df:", "http:") + "/puppi/jobs";
    let answer = reqwest::blocking::Client::builder().no_proxy().build().unwrap().post(jobs).body("{}").send().unwrap();
    assert_eq!(answer.status(), 409);
}

#[test]
fn with_no_executor_a_run_says_so_and_gives_up() {
    let (mut cluster, project) = (Cluster::of(0), Project::new(r#"source({ key: "a", sql: "select 1 as v" });"#));
    cluster.take(&project);
    project
        .cli("run")
        .exits(1)
        .says("SQL waits, since the cluster has no executor")
        .says("has had no executor for 20s");
    let mut run = project.start("run");
    run.wait_for_words("SQL waits");
    cluster.add_executor(&[]);
    run.finish().exits(0);
}

/// A model whose time grows with `effort`.
fn slow(effort: u32, options: &str) -> Project {
    let sql =
        format!("select k, count(*) as n, max(md5(v::text || i::text)) as m from a, range({effort}) r(i) group by k");
    Project::new(&format!(r#"{LARGE} model({{ key: "b", {options} sql: "{sql}" }});"#))
}

#[test]
fn a_timeout_a_cancel_or_a_kill_stops_the_job() {
    let cluster = Cluster::start();
    for (options, signal) in [("timeout: \"3s\",", None), ("", Some(Signal::INT)), ("", Some(Signal::KILL))] {
        let project = slow(100_000, options);
        cluster.take(&project);
        project.json("run a", 0);
        let run = project.start("run b");
        if let Some(signal) = signal {
            eventually(|| cluster.are_busy() == [true, true]);
            run.signal(signal);
        }
        let said = run.finish();
        assert!(signal.is_some() || said.text().contains("timed out"), "{}", said.text());
        eventually(|| cluster.are_busy() == [false, false]);
        assert!(objects(&format!("{}/data/b/", project.prefix().unwrap())).is_empty());
    }
}

#[test]
fn a_join_in_which_nothing_matches_can_be_stopped() {
    let cluster = Cluster::start();
    for compute in ["", r#"compute: "local","#] {
        let sql = "select count(*) as n from a, range(5000000) r(i) where v + i < 0";
        let project =
            Project::new(&format!(r#"{LARGE} model({{ key: "b", {compute} timeout: "3s", sql: "{sql}" }});"#));
        cluster.take(&project);
        project.cli("run").exits(1).says("timed out");
        eventually(|| cluster.are_busy() == [false, false]);
    }
}

#[test]
fn a_lost_executor_or_a_restarted_scheduler_never_leaves_a_partial_publish() {
    let (mut cluster, project) = (Cluster::start(), slow(4, ""));
    cluster.take(&project);
    project.json("run", 0);
    let whole = project.query("select * from b order by k");
    for signal in [Signal::KILL, Signal::STOP] {
        let run = project.start("run b --force");
        eventually(|| cluster.are_busy() == [true, true]);
        let lost = cluster.executors.pop().unwrap();
        lost.signal(signal);
        run.finish().exits(0);
        if signal == Signal::STOP {
            lost.signal(Signal::CONT);
            cluster.executors.push(lost);
        } else {
            cluster.add_executor(&[]);
        }
        assert_eq!(project.query("select * from b order by k"), whole);
    }

    let run = project.start("run b --force");
    eventually(|| cluster.are_busy().contains(&true));
    cluster.scheduler = None;
    run.finish().exits(1).says(&format!("cannot connect to the Ballista scheduler at {}", &cluster.url[5..]));
    cluster.start_scheduler();
    project.json("run b --force", 0);
    assert_eq!(project.query("select * from b order by k"), whole);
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
