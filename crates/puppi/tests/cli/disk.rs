//! A disk that is full or read-only, and what a killed process leaves on one.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

/// Runs a script in a copy of the project, on a disk of 8 MB that only the script sees.
#[track_caller]
fn on_a_small_disk(project: &Project, script: &str) -> String {
    let disk = tempfile::tempdir().unwrap();
    let start = r#"set -e; mount -t tmpfs -o size=8m small "$1"; cp -R . "$1"; cd "$1"
        puppi() { "$0" "$@" 2>&1; }
        fill() { head -c 9000000 /dev/zero >> filler 2>/dev/null || true; }"#;
    let mut shell = project.program("unshare");
    Output::of(shell.args(["-Urm", "sh", "-c", &format!("{start}\n{script}")]).arg(binary()).arg(disk.path()))
        .exits(0)
        .stdout
}

const CODE: &str = r#"source({ key: "a", retention: { keep: 0 }, sql: "select random() as v from range(30000)" });"#;
const COUNT: &str = "puppi query 'select count(v) as stored from a' --format csv | tr -d '\\n'";

#[test]
fn a_full_disk_is_named_and_can_be_read_and_gc_frees_it() {
    let project = Project::new(CODE);
    project.json("run", 0);
    let said = on_a_small_disk(&project, "fill; puppi gc; fill; puppi gc; wc -c .puppi/reserve");
    assert!(said.ends_with("1048576 .puppi/reserve\n"), "with nothing to remove, gc keeps its reserve:\n{said}");
    (1..6).for_each(|_| _ = project.json("run", 0));
    let said = on_a_small_disk(
        &project,
        &format!(
            r#"fill; puppi assets; {COUNT}; puppi run && exit 9; fill; puppi gc; puppi run; puppi verify; ls .puppi"#
        ),
    );
    for words in
        ["stored30000", "the disk is full", "`puppi gc` frees space", "Removed 4 materializations", "all is whole"]
    {
        assert!(said.contains(words), "expected {words:?} in:\n{said}");
    }
}

#[test]
fn a_read_only_disk_can_be_read_even_after_a_crash() {
    for crash in ["", "FAILPOINTS='store.after_commit=return(kill)' puppi run || rm .puppi/catalog.db-shm"] {
        let project = Project::new(CODE);
        project.json("run", 0);
        let said = on_a_small_disk(
            &project,
            &format!(
                r#"{crash}
            mount -o remount,ro "$1"; puppi assets a; {COUNT}; puppi files a; puppi verify; ! puppi run"#
            ),
        );
        for words in [
            if crash.is_empty() { "Latest m1" } else { "Latest m2" },
            "stored30000",
            "all is whole",
            "Read-only file system",
        ] {
            assert!(said.contains(words), "expected {words:?} in:\n{said}");
        }
    }
}

#[test]
fn a_killed_query_leaves_no_spill_file() {
    let (project, spills) = (Project::new(r#"source({ key: "a", sql: "select 1" });"#), tempfile::tempdir().unwrap());
    project.json("run", 0);
    let mut command = project.command("query --format csv");
    command.arg("select repeat('x', 400) || value as v from range(300000) order by v");
    let query = Background::of(command.env("TMPDIR", spills.path()).env("PUPPI_SQL_MEMORY", "32M"));
    let is_spill = |file: std::fs::DirEntry| file.path().read_link().is_ok_and(|file| file.starts_with(spills.path()));
    eventually(|| std::fs::read_dir(format!("/proc/{}/fd", query.id())).unwrap().flatten().any(is_spill));
    query.signal(Signal::KILL);
    query.finish();
    assert_eq!(spills.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_advice_of_verify_mends_a_lost_file() {
    for mode in ["", r#"mode: "incremental""#] {
        let project = Project::new(&format!(r#"source({{ key: "a", file: "a.csv", {mode} }});"#));
        project.put("a.csv", "id\n1\n");
        project.json("run", 0);
        std::fs::remove_file(&project.data_files()[0]).unwrap();
        let said = project.cli("verify").exits(1).stdout;
        project.cli(said.split("Next: puppi ").nth(1).unwrap().split("  ").next().unwrap()).exits(0);
        assert_eq!(project.rows("a"), json!([{ "id": 1 }]));
        assert_eq!(pairs(&project.json("verify", 0)["past"], "key", "materialization"), "a:m1");
    }
}
