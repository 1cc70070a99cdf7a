//! Damage, `gc`, and stores made by other releases.

use std::fs;

use serde_json::json;

use crate::harness::*;

#[test]
fn damage_is_named_by_verify_and_never_read_as_rows() {
    let project = Project::new(
        r#"source({ key: "a", sql: "select value, md5(cast(value as varchar)) as hash from range(10000)" });"#,
    );
    project.json("run", 0);
    project.cli("verify").exits(0);
    let file = project.data_files().remove(0);
    let (whole, name) = (fs::read(&file).unwrap(), file.file_name().unwrap().to_str().unwrap());
    let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat();
    for content in [
        Some(flipped(9)),
        Some(flipped(whole.len() / 2)),
        Some(flipped(whole.len() - 20)),
        Some(whole[..100].to_vec()),
        None,
    ] {
        content.map_or_else(|| fs::remove_file(&file), |content| fs::write(&file, content)).unwrap();
        project.cli("verify").exits(1).says(name);
        project.cli_with("query", "select max(value), max(hash) from a").exits(1).says(name);
    }
}

#[test]
fn gc_keeps_everything_by_default_and_what_recovery_needs_always() {
    let code =
        |retention| format!(r#"source({{ key: "a", schema: {{ v: "integer" }}, run: feed("a"), {retention} }});"#);
    let project = Project::new(&code(""));
    for (value, exit) in [(json!(1), 0), (json!(2), 0), (json!(3), 0), (json!(3), 0), (json!(null), 1)] {
        project.feed("a", json!([{ "v": value }]));
        project.json("run", exit);
    }
    assert_eq!(project.json("gc", 0)["files"], 0);
    project.deploy(&code("retention: { keep: 0 }"));
    assert_eq!(pairs(&project.json("gc --dry-run", 0)["removed"], "key", "materialization"), "a:m3 a:m1");
    assert_eq!(project.data_files().len(), 4);
    project.json("gc", 0);
    assert_eq!(project.data_files().len(), 3);
    project.cli_with("query", "select * from \"a@m1\"").exits(1).says("removed");
    project.json("rollback a", 0);
    assert_eq!(project.rows("a"), json!([{ "v": 2 }]));
    project.cli("verify").exits(0);
}

#[test]
fn gc_spares_what_a_running_attempt_reads() {
    let project = Project::new(
        r#"source({ key: "a", run: feed("a") });
        model({ key: "b", run: async (ctx) => { await gate(); await ctx.emit(await ctx.input("a").rows()); } });"#,
    );
    project.put("puppi.config.ts", "export default { retention: { keep: 1 } };");
    let publish = |v| {
        project.feed("a", json!([{ "v": v }]));
        project.json("run a", 0);
    };
    publish(1);
    let reader = project.start_gated("run b");
    (2..5).for_each(publish);
    assert_eq!(pairs(&project.json("gc", 0)["removed"], "key", "materialization"), "a:m2");
    project.open_gate();
    reader.finish().exits(0);
    assert_eq!((project.rows("b"), &project.asset("b")["staleness"]), (json!([{ "v": 1 }]), &json!("stale")));
}

/// `fixtures/format-1` was made by `fixtures/make-store`, and is never made again: later releases must open it.
#[test]
fn a_store_of_format_1_opens_whole() {
    let project = Project::copy_of(&repository().join("crates/puppi/tests/fixtures/format-1"));
    fs::rename(project.path("store"), project.path(".puppi")).unwrap();
    project.cli("verify").exits(0);
    assert_eq!(pairs(&project.json("assets", 0), "key", "staleness"), "every:current sum:stale");
    assert_eq!(
        pairs(&project.asset("every")["history"], "event", "materialization"),
        "held:m4 released:m2 held:m2 published:m1"
    );
    insta::assert_snapshot!(project.cli_with("query --format jsonl", "select * from \"every@held\"").exits(0).stdout);
    assert_eq!(statuses(&project.json("run", 0)), "every:success sum:success");
    assert_eq!(project.asset("sum")["staleness"], "current", "SQL that the first release ran is stale only once");
    project.json("rollback every --to m2", 0);
}
