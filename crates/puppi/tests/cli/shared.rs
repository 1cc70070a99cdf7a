//! A catalog on a real PostgreSQL, and files on a real S3 server.

use serde_json::json;

use crate::faults::Fault;
use crate::harness::*;
use crate::servers::*;

const GATED: &str = r#"source({ key: "a", retries: RETRIES, run: (ctx) => gate().then(() => feed("a")(ctx)) });"#;

pub fn gated(retries: u32) -> Project {
    let project = Project::shared(&GATED.replace("RETRIES", &retries.to_string()));
    project.feed("a", json!([{ "v": 1 }]));
    project
}

pub fn start_gated(project: &Project, variable: &str, value: &str) -> Background {
    project.put("closed", "");
    let run = Background::of(project.command("run --json").env(variable, value));
    eventually(|| project.waiting_process().is_some());
    run
}

#[test]
fn a_machine_needs_only_the_config_and_reads_state_with_no_node() {
    let project = gated(0);
    project.json("deploy", 0);
    let other = project.elsewhere();
    other.feed("a", json!([{ "v": 7 }]));
    assert!(!other.cli("run").exits(0).text().contains("warning"));
    Output::of(project.command("query --json select*from\"a\"").env("PUPPI_NODE", "/nowhere")).exits(0).says("7");
    assert!(!project.path(".puppi/catalog.db").exists() && !other.path(".puppi/data").exists());
    assert_has(&project.json("files a", 0)["files"][0], &in_bucket(&format!("{}/data/a/", project.prefix().unwrap())));
}

#[test]
fn assets_that_name_the_same_inputs_in_other_orders_do_not_wait_for_each_other() {
    let project = Project::shared(
        r#"const keys = ["a", "b", "c", "d", "e", "f"];
        for (const key of keys) source({ key, sql: "select 1 as v" });
        for (const key of keys) model({ key: `all_${key}`, sql: `select count(*) as n from ${keys.toReversed().join(", ")}` });
        for (const key of keys) model({ key: `each_${key}`, sql: `select count(*) as n from ${keys.join(", ")}` });"#,
    );
    assert_eq!(project.json("run --jobs 12", 0)["status"], "success");
}

#[test]
fn a_lost_connection_ends_in_a_retry_or_a_clean_failure() {
    for (variable, retries) in itertools::iproduct!(["CATALOG", "AWS_ENDPOINT_URL"], [0, 6]) {
        let project = gated(retries);
        let line = Line::to(&project.setting(variable).unwrap_or_else(|| crate::servers::variable(variable)));
        let mut run = start_gated(&project, variable, &line.url);
        line.cut();
        project.open_gate();
        if retries > 0 {
            run.wait_for_words("trying again");
            line.mend();
        }
        let said = run.finish().exits(i32::from(retries == 0));
        assert!(!said.text().contains(PASSWORD), "{}", said.text());
        if retries == 0 {
            said.says(line.url.split(['@', '/']).find(|part| part.starts_with("127.")).unwrap());
        }
        assert_eq!(project.asset("a")["latest"].is_string(), retries > 0, "{variable}");
        if retries > 0 {
            assert!(!statuses(&project.json("runs r1", 0)).contains("running"));
        }
        project.cli("verify").exits(0);
    }
}

#[test]
fn a_catalog_with_few_connections_is_waited_for_and_one_with_none_says_so() {
    let (database, role) = (Database::new(), unique_name());
    let name = database.url.rsplit('/').next().unwrap();
    database.sql(&format!(
        "create role {role} login password '{PASSWORD}' connection limit 2; grant all on database {name} to {role}"
    ));
    let project = Project::shared(r#"for (let i = 0; i < 12; i++) source({ key: `a${i}`, sql: "select 1 as v" });"#);
    project.set("CATALOG", &database.url.replacen("puppi:", &format!("{role}:"), 1));
    project.json("run --jobs 12", 0);
    database.sql(&format!("alter role {role} connection limit 0"));
    project.cli("assets").exits(1).says("too many connections").says("raise the server's limit");
}

#[test]
fn a_server_that_cannot_be_reached_is_named_by_host_and_port() {
    let project = gated(0);
    project.json("run", 0);
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for port in [free_port(), silent.local_addr().unwrap().port()] {
        for (variable, url, server) in [
            ("CATALOG", format!("postgres://puppi:{PASSWORD}@127.0.0.1:{port}/db"), "the catalog"),
            ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}"), "S3"),
        ] {
            let said = Output::of(project.command("verify").env(variable, url)).exits(1);
            assert!(
                !said.says(&format!("cannot connect to {server} at 127.0.0.1:{port}")).text().contains("not-a-real")
            );
        }
    }
    Output::of(project.command("verify").env("AWS_SECRET_ACCESS_KEY", "wrong")).exits(1).says("SignatureDoesNotMatch");
    Output::of(project.command("assets").env("CATALOG", "")).exits(1).says("CATALOG is not set");
}

/// The file is large, and goes up in parts.
pub fn while_a_file_is_uploaded(faults: Vec<Fault>) {
    let project =
        Project::shared(r#"source({ key: "é/a", sql: "select random() as x, random() as y from range(700000)" });"#);
    for fault in faults {
        fault.fail(project.command("run").env("PUPPI_LEASE_SECONDS", "5"));
        assert_eq!((&project.asset("é/a")["latest"], project.data_files().len()), (&json!(null), 0));
    }
    project.json("run", 0);
    assert!(project.json("verify", 0)["bytes"].as_u64() > Some(9 << 20));
    let listing = s3(&format!("?list-type=2&prefix={}%2Fdata", project.prefix().unwrap()), &[]);
    assert!(regex::Regex::new(r"<ETag>[^<]*-2").unwrap().is_match(&listing), "{listing}");
    assert_eq!(project.query("select count(x) as n from \"é/a\"")[0]["n"], 700000);
}

#[test]
fn verify_finds_damage_and_gc_keeps_to_its_own_files() {
    let project = Project::shared(r#"source({ key: "a", run: feed("a"), retention: { keep: 0 } });"#);
    for v in 1..=3 {
        project.feed("a", json!([{ "v": v }]));
        project.json("run", 0);
    }
    let (prefix, debris) = (project.prefix().unwrap(), "a/0123456789abcdef-1.parquet");
    let foreign =
        [format!("{prefix}x/data/{debris}"), format!("{prefix}/{debris}"), format!("{prefix}/data/a/mine-1.parquet")];
    foreign.iter().for_each(|key| put_object(key, "x"));
    project.feed("a", json!([{ "v": 4 }]));
    let mut killed = project.command("run");
    Output::of(killed.env("FAILPOINTS", "store.before_commit=return(kill)").env("PUPPI_LEASE_SECONDS", "2")).exits(137);
    eventually(|| project.json("runs", 0)[0]["status"] == "interrupted");
    let collected = project.json("gc", 0);
    assert_eq!((&collected["files"], &collected["debris"]), (&json!(2), &json!(1)));
    assert!(foreign.iter().all(|key| objects(key).len() == 1));

    let latest = project.json("files a", 0)["files"][0].as_str().unwrap().to_owned();
    put_object(latest.strip_prefix(&in_bucket("")).unwrap(), "damaged");
    project.cli("verify").exits(1).says(&latest);
    project.cli_with("query", "select * from a").exits(1).says(&latest);

    let stranger = Project::shared(r#"source({ key: "a", sql: "select 1" });"#);
    stranger.set("STORAGE", &project.setting("STORAGE").unwrap());
    stranger.cli("gc").exits(1).says("holds the data of another catalog");
    project.set("STORAGE", &in_bucket(&unique_name()));
    project.cli("gc").exits(1).says(&format!("data files are in {}", in_bucket(&prefix)));
}

#[test]
fn file_sources_and_destinations_take_s3() {
    let name = unique_name();
    let project = Project::new(&format!(
        r#"source({{ key: "a", mode: "incremental", file: "{}", schema: {{ v: "integer" }} }});
        destination({{ key: "out", from: "a", file: "{}" }});"#,
        in_bucket(&format!("{name}/in/*.csv")),
        in_bucket(&format!("{name}/out/a.csv"))
    ));
    project.cli("run").exits(1).says("no file matches");
    for (key, content) in [("2.csv", "v\n2\n"), ("deep/9.csv", "v\n9\n"), ("9.txt", "v\n9\n")] {
        put_object(&format!("{name}/in/{key}"), content);
    }
    project.json("run", 0);
    put_object(&format!("{name}/in/1.csv"), "v\nx\n");
    project.cli("run").exits(1).says(&in_bucket(&format!("{name}/in/1.csv:2")));
    put_object(&format!("{name}/in/1.csv"), "v\n1\n");
    put_object(&format!("{name}/in/2.csv"), "v\n3\n");
    project.cli("run").exits(1).says("2.csv has changed");
    project.json("release a --as replace", 0);
    project.json("run", 0);
    assert_eq!(s3(&format!("{name}/out/a.csv"), &[]), "v\n1\n3\n");
    assert_eq!(statuses(&project.json("run out", 0)), "out:skipped");
}

#[test]
fn a_config_that_hides_its_catalog_is_refused() {
    let project = Project::new("");
    for (options, words) in [
        ("catalog: process.env.CATALOG", "cannot be computed"),
        ("[\"cata\" + \"log\"]: env(\"CATALOG\")", "cannot be computed"),
        ("catalog: \"postgres://me:secret@db/x\"", "write env("),
        ("storage: \"gs://bucket\"", "s3://bucket/prefix"),
        ("compute: { ballista: \"http://host\" }", "df://"),
    ] {
        project.configure(options);
        project.cli("deploy").exits(2).says(words);
    }
}
