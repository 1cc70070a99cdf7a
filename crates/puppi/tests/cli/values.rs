//! What is observed, and that what is read back is what was written.

use serde_json::json;

use crate::harness::*;

/// Random tables from a fixed seed, each judged against an observation worked out in JavaScript.
#[test]
fn any_rows_are_read_back_equal_and_observed_rightly_however_they_are_split() {
    let project = Project::new(include_str!("random_rows.ts"));
    let run = project.json("run", 0);
    let attempts = run["attempts"].as_array().unwrap();
    assert_eq!(attempts.len(), 40);
    for made in attempts {
        let key = made["asset"].as_str().unwrap();
        assert_eq!(results(made), "equal:pass", "{key}");
        assert_eq!(
            pairs(&project.asset(key)["materializations"][0]["columns"], "name", "type"),
            made["checks"][0]["detail"],
            "{key}"
        );
    }
}

#[test]
fn declared_types_that_json_cannot_spell_are_exact_and_survive_a_round_trip() {
    let project = Project::new(
        r#"const schema = { t: "timestamp", d: "date", m: "decimal", j: "json", f: "float", at: "time", gap: "interval", b: "binary" };
        source({ key: "a", schema, run: (ctx) => ctx.emit([
          { t: "2024-01-31T10:00:00.123456789+01:00", d: new Date(0), m: "1.5", j: "text", f: 7, at: "10:00:00", gap: "P1M", b: new Uint8Array([1]) },
          { t: new Date(5), d: "2024-02-29", m: 10n ** 40n, j: { n: 2n ** 63n }, f: NaN, at: "23:59:59.5", gap: "PT1S", b: Buffer.from("") }]) });
        model({ key: "b", schema, run: async (ctx) => ctx.emit(await ctx.input("a").rows()) });
        model({ key: "c", schema, sql: "select * from a" });"#,
    );
    project.json("run", 0);
    let expected = r#"{"t":"2024-01-31T09:00:00.123456789Z","d":"1970-01-01","m":"1.5","j":"text","f":7.0,"at":"10:00:00","gap":"P1M","b":"AQ=="}
{"t":"1970-01-01T00:00:00.005Z","d":"2024-02-29","m":"10000000000000000000000000000000000000000.0","j":{"n":9223372036854775808},"f":"NaN","at":"23:59:59.500","gap":"PT1S","b":""}
"#;
    let lines = |key| project.cli_with("query --format jsonl", &format!("select * from {key}")).exits(0).stdout;
    assert_eq!([lines("a"), lines("b"), lines("c")], [expected; 3]);
}

#[test]
fn only_what_no_table_can_hold_fails_the_attempt() {
    let project = Project::new(
        r#"const loop = {}; loop.self = loop;
        let deep = 1; for (let i = 0; i < 200; i++) deep = [deep];
        const bad = { text: () => "row", fn: () => ({ f() {} }), loop: () => ({ loop }), deep: () => ({ deep }), big: () => ({ s: "x".repeat(65 << 20) }),
          half: () => ({ s: "a🙂".slice(0, 2) }), inner: () => ({ j: ["🙂".slice(1)] }),
          wide: () => Object.fromEntries(Array.from({ length: 10001 }, (_, i) => [`c${i}`, i])) };
        for (const [key, row] of Object.entries(bad)) source({ key, run: (ctx) => { try { ctx.emit([{ ok: 1 }, row()]); } catch {} } });"#,
    );
    let run = project.json("run", 1);
    for (key, words) in [
        ("text", "row 2: a row must be an object"),
        ("fn", "row 2: column \"f\" holds a function"),
        ("loop", "row 2: column \"loop\" holds a cycle"),
        ("deep", "nested more than 128 deep"),
        ("big", "row 2: it is larger than 64 MiB"),
        ("half", "column \"s\" holds half of a surrogate pair"),
        ("inner", "row 2: column \"j\" holds half of a surrogate pair"),
        ("wide", "more than 10000 columns"),
    ] {
        assert_has(&attempt(&run, key)["error"], words);
    }
}

#[test]
fn an_empty_write_keeps_the_declared_columns_and_an_optional_one_reads_as_null() {
    let code = |kind| {
        format!(
            r#"source({{ key: "a", run: feed("a"), schema: {{ columns: [{{ name: "v", type: "{kind}" }}, {{ name: "o", type: "date", optional: true }}] }} }});"#
        )
    };
    let project = Project::new(&code("integer"));
    project.feed("a", json!([{ "v": 1 }]));
    project.json("run", 0);
    assert_eq!(project.rows("a"), json!([{ "v": 1, "o": null }]));
    project.feed("a", json!([]));
    project.json("run", 0);
    assert_eq!(project.query("select count(v) as n from a"), json!([{ "n": 0 }]));
    assert_eq!(project.deploy(&code("string"))["quarantined"], json!(["a"]));
}

#[test]
fn sql_is_observed_by_its_types_and_json_stays_json_only_as_it_is() {
    let project = Project::new(
        r#"source({ key: "j", run: (ctx) => ctx.emit({ doc: { k: [1, "x"] }, userId: 1 }) });
        model({ key: "a", sql: `select doc, doc as renamed, upper(doc) as upper, coalesce(doc, 'x') as either, cast(doc as varchar) as text, doc->>'k' as k,
          unnest(json_get_array(doc, 'k')) as item, [1, 2] as list, named_struct('d', date '2024-01-01') as struct, cast(1 as tinyint) as small,
          cast(null as real) as nothing, time '10:00:00' as time, interval '1 day' as gap, userId from j` });"#,
    );
    project.json("run", 0);
    assert_eq!(
        pairs(&project.asset("a")["materializations"][0]["columns"], "name", "type"),
        "doc:json renamed:json upper:string either:string text:string k:string item:json list:json struct:json small:integer \
         nothing:float|null time:time gap:interval userId:integer"
    );
    assert_eq!(
        project.query("select item, \"struct\" from a"),
        json!([{ "item": 1, "struct": { "d": "2024-01-01" } }, { "item": "x", "struct": { "d": "2024-01-01" } }])
    );
    let accessed = "select doc->'k'->>1 || '!' as s from j where j.doc->'k'->>1 = 'x' and (doc)->>'none' is null";
    assert_eq!(project.query(accessed), json!([{ "s": "x!" }]));
    assert_eq!(project.query("select doc from j where false union all select '42'"), json!([{ "doc": 42 }]));
    assert_eq!(project.query("select userid from J"), json!([{ "userId": 1 }]));
}

#[test]
fn a_large_write_keeps_its_order_and_its_check_sees_a_paged_array() {
    let project = Project::new(
        r#"source({ key: "a", sql: "select value as v from range(300000)" });
        model({ key: "b", sql: "select v * 2 as v from a where v <> 7", checks: { custom: { look: { run: async ({ rows, query, output }) => {
          let ordered = true, before = -1;
          for (const { v } of rows) { ordered &&= v > before; before = v; }
          let frozen = false; try { rows.push({}); } catch { frozen = true; }
          const counted = await query(`select count(*) as n from ${output} where v < $1`, [10]);
          return { result: "pass", detail: JSON.stringify([Array.isArray(rows), rows.length, rows.at(-1).v, rows[8].v, rows[rows.length], ordered, frozen,
            rows.filter((row) => row.v < 4).length, counted.rows]) };
        } } } } });"#,
    );
    assert_eq!(
        attempt(&project.json("run", 0), "b")["checks"][0]["detail"],
        r#"[true,299999,599998,18,null,true,true,2,[{"n":5}]]"#
    );
}

#[test]
fn sql_cannot_write_and_refuses_what_nests_too_far() {
    let project = Project::new("");
    for (sql, words) in [
        ("copy (select 1) to 'out.csv'".to_owned(), "read-only"),
        ("explain analyze copy (select 1) to 'out.csv'".into(), "read-only"),
        ("create external table t stored as csv location 'a.json'".into(), "read-only"),
        (format!("select {}1{}", "(".repeat(200), ")".repeat(200)), "nests more than 100"),
        (format!("select 1{}", "+1".repeat(5000)), "chains more than 2000"),
    ] {
        project.cli_with("query", &sql).exits(1).says(words);
    }
    assert!(!project.path("out.csv").exists());
}

#[test]
fn a_column_of_nulls_gives_nulls_with_a_declared_type_or_with_none() {
    let code = |schema| format!(r#"source({{ key: "a", {schema} run: (ctx) => ctx.emit({{ doc: null }}) }});"#);
    let project = Project::new(&code(""));
    project.json("run", 0);
    for expression in ["doc->>'name'", "sum(doc)", "max(doc)", "upper(doc)", "doc + 1", "doc = 'a'"] {
        assert_eq!(project.query(&format!("select {expression} as v from a")), json!([{ "v": null }]));
    }
    project.deploy(&code(r#"schema: { doc: "json|null" },"#));
    assert_eq!(project.query("select doc->>'name' as name from a"), json!([{ "name": null }]));
}
