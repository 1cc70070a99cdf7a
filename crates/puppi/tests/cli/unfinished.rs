//! Rows that `run` returns are stored, and a function that returns while it is still at work fails.

use serde_json::{Value, json};

use crate::harness::*;

/// Runs one source for each function, and gives its rows' ids or its error.
fn outcomes(functions: &[&str], options: &str) -> Vec<Value> {
    let prelude = r#"import { execFile } from "node:child_process"; import { pbkdf2 } from "node:crypto";
        import * as http from "node:http"; import * as net from "node:net"; import { setTimeout as sleep } from "node:timers/promises";
        const page = (id, ms = 300) => new Promise((done) => setTimeout(() => done({ id }), ms));
        const listen = (server) => new Promise((go) => server.listen(0, "127.0.0.1", () => go(server.address().port)));
        const site = async (ms) => `http://127.0.0.1:${await listen(http.createServer((_, answer) => ms ?? answer.end("1")))}`;
        const client = async (answers) => {
          const socket = net.connect(await listen(net.createServer((peer) => answers && peer.pipe(peer))), "127.0.0.1");
          await new Promise((go) => socket.on("connect", go));
          return () => new Promise((go) => socket.once("data", () => go({ id: 1 })).write("?"));
        };
        source({ key: "in", sql: "select 1 as id" });"#;
    let declare = |(index, run)| format!("source({{ key: \"s{index}\", deps: [\"in\"], {options} run: {run} }});\n");
    let project = Project::new(&format!("{prelude}{}", functions.iter().enumerate().map(declare).collect::<String>()));
    let run = project.cli("run --json").json();
    let outcome = |key: String| match &attempt(&run, &key)["error"] {
        Value::Null => crate::incremental::column(&project, &key, "id"),
        error => error.clone(),
    };
    (0..functions.len()).map(|index| outcome(format!("s{index}"))).collect()
}

#[test]
fn work_that_nothing_awaits_fails_the_attempt() {
    let functions = [
        "(ctx) => { [1, 2].forEach(async (id) => ctx.emit(await page(id, 60000))); }",
        "(ctx) => { const all = []; [1, 2].forEach(async (id) => all.push(await page(id, 60000))); ctx.emit(all); }",
        "(ctx) => { const all = []; [1, 2].forEach(async (id) => all.push(await { id })); ctx.emit(all); }",
        "(ctx) => { sleep(60000).then(() => ctx.emit({ id: 1 })); }",
        "(ctx) => { setTimeout(() => ctx.emit({ id: 1 }), 50); }",
        "(ctx) => { setTimeout(() => ctx.emit({ id: 1 }), 60000); }",
        "(ctx) => { setImmediate(() => setImmediate(() => setImmediate(() => ctx.emit({ id: 1 })))); }",
        "(ctx) => { fs.promises.readFile('puppi.config.ts').then(() => ctx.emit({ id: 1 })); }",
        "(ctx) => { fs.createReadStream('puppi.config.ts').on('data', () => ctx.emit({ id: 1 })); }",
        "(ctx) => { execFile('sleep', ['60'], () => ctx.emit({ id: 1 })); }",
        "(ctx) => { ctx.input('in').rows().then(ctx.emit); }",
        "async (ctx) => { fetch(await site(60000)).then(() => ctx.emit({ id: 1 })); }",
        "async (ctx) => { (await client(false))().then(ctx.emit); }",
        "(ctx) => { client(false).then((ask) => ask()).then(ctx.emit); }",
        "async (ctx) => { const port = await listen(net.createServer()); net.connect(port, 'localhost', function () { this.write('?'); }).on('data', ctx.emit); }",
        "(ctx) => { pbkdf2('a', 'b', 200000, 8, 'sha512', () => ctx.emit({ id: 1 })); }",
        "(ctx) => { pbkdf2('a', 'b', 2000000000, 8, 'sha512', () => ctx.emit({ id: 1 })); }",
        "async (ctx) => { await Promise.race([1, 2].map(async (id) => ctx.emit(await page(id, id * 200)))); }",
    ];
    for (function, outcome) in functions.iter().zip(outcomes(&functions, "")) {
        assert!(outcome.as_str().is_some_and(|error| error.contains("is an await missing?")), "{function}: {outcome}");
    }
}

#[test]
fn what_finished_work_leaves_behind_does_not() {
    let functions = [
        "async (ctx) => ctx.emit(await Promise.race([page(1, 5), page(0, 60000).then(() => { throw 1; })]))",
        "async (ctx) => { const late = sleep(60000); await page(0, 5); await Promise.race([late, page(0, 5)]); [1].forEach((id) => ctx.emit({ id })); }",
        "async (ctx) => ctx.emit(await new Promise((done, fail) => { setTimeout(() => fail(1), 60000); page(1, 5).then(done); }))",
        "(ctx) => { const stop = new AbortController(); setTimeout(() => stop.abort(), 60000); [1].forEach((id) => ctx.emit({ id })); }",
        "(ctx) => { setInterval(() => ctx.log('alive'), 60000); ctx.emit({ id: 1 }); }",
        "(ctx) => { setTimeout(() => ctx.emit({ id: 2 }), 60000).unref(); ctx.emit({ id: 1 }); }",
        "(ctx) => { setTimeout(function closeIdleConnections() { fs.existsSync('x'); }, 60000); ctx.emit({ id: 1 }); }",
        "async (ctx) => ctx.emit({ id: await (await fetch(await site())).json() })",
        "async (ctx) => ctx.emit(await (await client(true))())",
        "async (ctx) => { for await (const _ of fs.createReadStream('puppi.config.ts')) return ctx.emit({ id: 1 }); }",
        "async (ctx) => { await new Promise((go) => execFile('true', go)); ctx.emit({ id: 1 }); }",
        "async (ctx) => { for await (const rows of ctx.input('in').batches()) return ctx.emit(rows); }",
    ];
    for (function, outcome) in functions.iter().zip(outcomes(&functions, "")) {
        assert_eq!(outcome, json!([1]), "{function}");
    }
}

#[test]
fn a_check_that_is_still_at_work_is_no_pass() {
    let check = r#"checks: { custom: { late: { run: () => { page(1, 60000); return { result: "pass" }; } } } },"#;
    assert_has(&outcomes(&["() => [{ id: 1 }]"], check)[0], "is an await missing?");
}

#[test]
fn rows_that_are_returned_or_yielded_are_stored_once() {
    let (functions, expected): (Vec<_>, Vec<_>) = [
        ("() => [{ id: 1 }, { id: 2 }]", json!([1, 2])),
        ("() => [1, 2].map((id) => page(id, 5))", json!([1, 2])),
        ("() => [[{ id: 1 }], [], [{ id: 2 }]]", json!([1, 2])),
        ("() => new Map([[1, { id: 1 }]]).values()", json!([1])),
        ("async function* () { yield { id: 1 }; yield [await page(2, 5)]; }", json!([1, 2])),
        ("(ctx) => ctx.query('select 1 as id')", json!([1])),
        ("(ctx) => ctx.input('in')", json!([1])),
        ("() => ({ id: 1 })", json!([1])),
        ("() => ({ fetched: 0 })", json!([])),
        ("(ctx) => { const rows = [{ id: 1 }]; ctx.emit(rows); return rows; }", json!([1])),
        ("(ctx) => [{ id: 1 }, { id: 2 }].map((row) => (ctx.emit(row), row))", json!([1, 2])),
        ("(ctx) => Promise.all([1, 2].map((id) => ctx.emit({ id })))", json!([1, 2])),
    ]
    .into_iter()
    .unzip();
    assert_eq!(outcomes(&functions, r#"schema: { id: "integer" },"#), expected);

    let unclear = outcomes(&["(ctx) => { ctx.emit({ id: 1 }); return [{ id: 2 }]; }", "() => ({ id: 1 })"], "");
    assert_has(&unclear[0], "emitted some rows and returned others");
    assert_has(&unclear[1], "return the rows in an array");
    let wrapped =
        outcomes(&["() => new Response('[]')", "() => ({ items: [{ id: 1 }] })"], r#"schema: { id: "integer" },"#);
    wrapped.iter().for_each(|error| assert_has(error, "return the rows in an array"));
}
