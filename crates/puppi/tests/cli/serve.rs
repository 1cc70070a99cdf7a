//! `puppi serve`, over HTTP. The page has its own tests, in a browser.

use reqwest::blocking::{Client, RequestBuilder};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;
use crate::servers::Line;

pub struct Served {
    pub url: String,
    token: String,
    pub process: Background,
}

impl Served {
    pub fn start(project: &Project) -> Self {
        Self::of(&mut project.command("serve --port 0 --json --allow-host proxy.test --allow-host other.test:8443"))
    }

    pub fn of(command: &mut std::process::Command) -> Self {
        let mut process = Background::of(command);
        let link = serde_json::from_str::<Value>(&process.first_line()).unwrap()["link"].as_str().unwrap().to_owned();
        let (url, token) = link.split_once("/#token=").unwrap_or((&link, ""));
        Self { url: url.into(), token: token.into(), process }
    }

    fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.bare_request(method, path).bearer_auth(&self.token)
    }

    fn bare_request(&self, method: &str, path: &str) -> RequestBuilder {
        Client::builder().no_proxy().build().unwrap().request(method.parse().unwrap(), format!("{}{path}", self.url))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        answer(self.request("GET", &format!("/api/v1/{path}")), 200)
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value, status: u16) -> Value {
        answer(self.request("POST", &format!("/api/v1/{path}")).json(&body), status)
    }

    #[track_caller]
    fn run(&self) -> Value {
        let path = format!("runs/{}", self.post("runs", json!({}), 202)["id"].as_str().unwrap());
        eventually(|| self.get(&path)["status"] != "running");
        self.get(&path)
    }
}

#[track_caller]
fn answer(request: RequestBuilder, status: u16) -> Value {
    let answer = request.send().unwrap();
    let (given, text) = (answer.status().as_u16(), answer.text().unwrap());
    assert_eq!(given, status, "{text}");
    serde_json::from_str(&text).unwrap()
}

const CODE: &str = r#"source({ key: "x/a", schema: { v: "integer" }, retention: { keep: 0 }, run: (ctx) => gate().then(() => feed("a")(ctx)) });
model({ key: "b", sql: 'select v from "x/a"' });"#;

#[test]
fn the_api_gives_what_the_commands_give_and_they_work_beside_it() {
    let project = Project::new(CODE);
    let served = Served::start(&project);
    assert_eq!((served.get("assets"), &served.get("project")["deployment"]), (json!([]), &json!(null)));
    project.feed("a", json!([{ "v": 1 }]));
    assert_eq!(statuses(&served.run()), "x/a:success b:success");
    project.feed("a", json!([{ "v": 2 }, { "v": "<b>" }]));
    project.json("run", 1);
    for (path, command) in [
        ("assets", "assets"),
        ("assets/x/a", "assets x/a"),
        ("quarantine", "quarantine"),
        ("quarantine/x/a", "quarantine x/a"),
        ("diff/x/a?key=v", "diff x/a --key v"),
        ("runs", "runs"),
        ("runs/r2", "runs r2"),
        ("runs/r2/logs", "logs r2"),
        ("deployments", "deployments"),
    ] {
        assert_eq!(served.get(path), project.json(command, 0), "{path}");
    }
    assert_eq!(served.get("preview/x/a?materialization=m3&offset=1")["rows"], json!([["\"<b>\""]]));
    let page = served.request("GET", "/api/v1/assets?limit=1&offset=1").send().unwrap();
    assert_eq!(page.headers()["x-total-count"], "2");
    assert_eq!(pairs(&page.json().unwrap(), "key", "staleness"), "b:current");
    assert_eq!(pairs(&served.get("graph")["edges"], "from", "to"), "x/a:b");

    assert_has(&served.post("release/x/a", json!({}), 409)["error"]["message"], "still does not pass");
    assert_eq!(served.post("release/x/a", json!({ "id": "m3", "drop_offending": true }), 200)["dropped"], 1);
    assert_eq!(served.post("rollback/x/a", json!({}), 200)["latest"], "m1");
    assert_eq!(
        project.json("gc", 0)["removed"].as_array().unwrap().len(),
        1,
        "what a request read is let go when it ends"
    );

    project.code(&CODE.replace("integer", "string"));
    project.json("deploy --no-activate", 0);
    assert_eq!(served.get("deployments/d2")["changes"]["changed"][0]["schema"][0]["breaking"], true);
    assert_eq!(served.get("deployments/d2/forecast")["quarantined"], json!(["x/a"]));
    assert_eq!(served.post("deployments/d2/activate", json!({}), 200)["quarantined"], json!(["x/a"]));
}

#[test]
fn mistaken_and_foreign_requests_are_refused_in_json() {
    let project = Project::new(CODE);
    project.json("deploy", 0);
    let served = Served::start(&project);
    let (get, post) = (|path| served.request("GET", path), || served.request("POST", "/api/v1/runs"));
    for (request, status) in [
        (get("/api/v1/assets/nope"), 404),
        (get("/api/v1/nope"), 404),
        (get("/api/v1/runs/r9"), 404),
        (get("/api/v1/runs/nine"), 400),
        (get("/api/v1/assets?limit=-1"), 400),
        (get("/api/v1/release/b"), 405),
        (get("/static/..%2f..%2fCargo.toml"), 404),
        (get("/api/v1/assets").header("host", "elsewhere.test"), 403),
        (get("/").header("host", "127.0.0.1.elsewhere.test"), 403),
        (post().json(&json!({})).header("origin", "http://elsewhere.test"), 403),
        (post().json(&json!({})).header("origin", "null"), 403),
        (post().body("{}"), 415),
        (post().json(&json!({ "selector": "b" })), 422),
        (post().json(&json!({ "selectors": ["nope"] })), 404),
        (post().json(&json!({ "selectors": ["b".repeat(300_000)] })), 413),
    ] {
        assert!(answer(request, status)["error"]["message"].is_string());
    }
    for host in ["proxy.test", "proxy.test:80", "other.test:8443"] {
        assert_eq!(answer(get("/healthz").header("host", host), 200)["status"], "ok");
    }
    for path in ["/api/v1/", "/api/v2/assets"] {
        answer(get(path), 404);
    }
    assert_eq!(served.get("runs"), json!([]));
}

#[test]
fn any_address_but_loopback_needs_a_token_and_a_token_guards_the_api() {
    let project = Project::new(CODE);
    project.cli("serve --host 0.0.0.0").exits(2).says("PUPPI_TOKEN");
    project.put(".env", "PUPPI_TOKEN=open-sesame");
    let served = Served::start(&project);
    for (token, status) in [("", 401), ("open", 401), ("open-sesame", 200)] {
        answer(served.bare_request("GET", "/api/v1/assets").bearer_auth(token), status);
    }
    answer(served.bare_request("GET", "/api/v1/assets").header("authorization", "bearer open-sesame"), 200);
    answer(served.bare_request("GET", "/healthz"), 200);
    assert_eq!(served.token, "", "a token that the user set is not printed");
    project.cli(&format!("serve --port {}", served.url.rsplit(':').next().unwrap())).exits(1).says("cannot listen");
}

#[test]
fn with_no_token_set_the_server_makes_one_and_keeps_it() {
    let project = Project::new(CODE);
    let (first, second) = (Served::start(&project), Served::start(&project));
    answer(first.bare_request("GET", "/api/v1/assets"), 401);
    answer(first.bare_request("POST", "/api/v1/runs").json(&json!({})), 401);
    answer(first.bare_request("GET", "/api/v1/assets").bearer_auth(&second.token), 200);
    assert_eq!((std::fs::read_to_string(project.path(".puppi/token")).unwrap(), first.token.len()), (first.token, 32));
    assert_eq!(std::fs::read_to_string(project.path(".puppi/.gitignore")).unwrap(), "*\n");
}

#[test]
fn a_catalog_that_is_down_is_a_503_until_it_is_back() {
    let project = Project::shared(CODE);
    let line = Line::to(&project.setting("CATALOG").unwrap());
    project.set("CATALOG", &line.url);
    let served = Served::start(&project);
    line.cut();
    assert_eq!(answer(served.request("GET", "/api/v1/assets"), 503)["error"]["kind"], "unavailable");
    answer(served.request("GET", "/healthz"), 503);
    assert_eq!(project.json("assets", 1)["error"]["kind"], "unavailable");
    line.mend();
    assert_eq!(served.get("assets"), json!([]));
}

#[test]
fn a_run_is_cancelled_from_any_process_and_when_its_server_stops() {
    let project = Project::new(CODE);
    let run = project.start_gated("run");
    let served = Served::start(&project);
    served.post("runs/r1/cancel", json!({}), 200);
    run.finish().exits(130);
    project.cli("cancel r1").exits(1).says("already ended");
    served.post("runs", json!({}), 202);
    project.json("cancel r2", 0);
    eventually(|| served.get("runs/r2")["status"] == "cancelled");
    served.post("runs", json!({}), 202);
    served.process.signal(Signal::TERM);
    served.process.finish().exits(0);
    assert_eq!(pairs(&project.json("runs", 0), "status", "trigger"), "cancelled:api cancelled:api cancelled:cli");
}

#[test]
fn a_deployment_starts_a_schedule_in_a_running_server() {
    let project = Project::new(CODE);
    project.feed("a", json!([{ "v": 1 }]));
    let served = Served::start(&project);
    project.deploy(&CODE.replace("retention", "schedule: { every: \"1s\" }, retention"));
    eventually(|| served.get("runs").as_array().unwrap().iter().filter(|run| run["status"] == "success").count() >= 2);
    assert_eq!(
        (pairs(&served.get("schedules"), "asset", "schedule"), project.rows("b")),
        ("x/a:every 1s".into(), json!([{ "v": 1 }]))
    );
    project.deploy(CODE);
    assert_eq!(project.asset("x/a")["staleness"], "current", "a schedule is no part of the code");
}

#[test]
fn a_tangle_of_assets_is_laid_out_left_to_right_with_no_overlap() {
    let project = Project::new(
        r#"let seed = 1;
        const below = (bound) => (seed = (seed * 48271) % 2147483647) % bound;
        for (let i = 0; i < 2000; i++) model({ key: `a${i}`, sql: "select 1", deps: i < 200 ? [] : [`a${below(i)}`, `a${below(i)}`] });"#,
    );
    project.json("deploy", 0);
    let graph = Served::start(&project).get("graph");
    let place =
        |node: &Value| (node["key"].to_string(), [&node["x"], &node["y"]].map(|at| at.as_f64().unwrap() as i64));
    let places: std::collections::HashMap<_, _> = graph["nodes"].as_array().unwrap().iter().map(place).collect();
    assert_eq!(itertools::Itertools::unique(places.values()).count(), 2000);
    assert!(
        graph["edges"]
            .as_array()
            .unwrap()
            .iter()
            .all(|edge| places[&edge["from"].to_string()][0] < places[&edge["to"].to_string()][0])
    );
}
