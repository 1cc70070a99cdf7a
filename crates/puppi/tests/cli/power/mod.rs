//! The power fails after each system call of a command, and takes what was not synced.

mod disk;

use std::collections::BTreeMap;
use std::fs;

use self::disk::{CALLS, Disk, Early, Files};
use crate::harness::*;

/// Each state that a cut can leave, and whether the command had by then reported its work.
fn cuts(project: &Project, line: &str, is_honoured: impl Fn(&str) -> bool) -> BTreeMap<Files, bool> {
    let (root, trace) = (project.path("").canonicalize().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let (mut disk, mut strace) = (Disk::of(&root), project.program("strace"));
    strace.args(["-f", "-y", "-xx", "-qq", "-s", "9000000", "-e", &format!("trace={CALLS}"), "-o"]).arg(trace.path());
    assert!(Output::of(strace.arg(binary()).args(line.split(' '))).code <= 1);
    let mut cuts = BTreeMap::new();
    for call in fs::read_to_string(trace.path()).unwrap().lines().filter(|call| is_honoured(call)) {
        disk.apply(call);
        // SQLite's own pages are many, and each sync or removal follows the last of a group.
        for early in
            [Early::Nothing, Early::FolderEntries, Early::Catalog].into_iter().filter(|_| !call.contains("pwrite64"))
        {
            let mut files = disk.after_a_cut(early);
            files.retain(|path, _| {
                !["/pins", "/locks", "/reserve"].iter().any(|own| path.to_string_lossy().contains(own))
            });
            *cuts.entry(files).or_default() |= disk.has_reported;
        }
    }
    assert!(disk.has_reported);
    assert!(
        disk.after_a_cut(Early::Everything) == Disk::of(&root).after_a_cut(Early::Everything),
        "a call was not traced"
    );
    cuts
}

/// What a user can see, or else what is wrong.
fn seen(project: &Project, queries: &[&str]) -> Result<Vec<String>, String> {
    let verified = project.cli("verify --json");
    if verified.code != 0 || verified.json()["past"] != serde_json::json!([]) {
        return Err(verified.text());
    }
    let delivered = fs::read_to_string(project.path("out/deep/a.csv")).unwrap_or_default();
    Ok(queries.iter().map(|query| project.cli_with("query --format csv", query).stdout).chain([delivered]).collect())
}

/// After any cut, each thing that is seen is as it was before the command or after it. Once it has reported, all are as after.
fn faults(project: &Project, line: &str, queries: &[&str], is_honoured: impl Fn(&str) -> bool) -> Vec<String> {
    let before = seen(&Project::copy_of(&project.path("")), queries).unwrap();
    let cuts = cuts(project, line, is_honoured);
    let after = seen(project, queries).unwrap();
    assert!(cuts.len() > 2);
    let fault = |(files, has_reported): (Files, bool)| {
        let project = Project::empty();
        for (path, bytes) in files {
            let path = project.path("").join(path);
            bytes.map_or_else(|| fs::create_dir_all(&path), |bytes| fs::write(&path, bytes)).unwrap();
        }
        let is_right = |now: &Vec<String>| {
            itertools::izip!(now, &before, &after)
                .all(|(now, before, after)| now == after || now == before && !has_reported)
        };
        Some(seen(&project, queries))
            .filter(|now| !now.as_ref().is_ok_and(is_right))
            .map(|now| format!("{line}, reported {has_reported}: {now:?}"))
    };
    cuts.into_iter().filter_map(fault).collect()
}

const CODE: &str = r#"source({ key: "x/a", file: "a.csv", schema: { v: "integer" }, retention: { keep: 0 } });
destination({ key: "out", from: "x/a", file: "out/deep/a.csv" });"#;
const TABLES: &[&str] = &["select * from x.a", r#"select * from "x/a@held""#];

fn deployed() -> Project {
    let project = Project::new(CODE);
    project.json("deploy", 0);
    project
}

#[test]
fn a_write_a_delivery_a_release_and_gc_lose_nothing_that_they_reported() {
    let project = deployed();
    for (rows, line) in [
        ("1", "run x/a"),
        ("1", "run out"),
        ("2", "run x/a"),
        ("3\nx", "run x/a --quiet --json"),
        ("", "release x/a --drop-offending"),
        ("", "gc"),
    ] {
        project.put("a.csv", format!("v\n{rows}\n"));
        assert_eq!(faults(&project, line, TABLES, |_| true), [""; 0]);
    }
}

#[test]
fn the_migration_of_format_1_loses_nothing() {
    let project = Project::copy_of(&repository().join("crates/puppi/tests/fixtures/format-1"));
    fs::rename(project.path("store"), project.path(".puppi")).unwrap();
    assert_eq!(faults(&project, "assets", &["select * from every"], |_| true), [""; 0]);
}

#[test]
fn a_disk_that_syncs_no_data_file_is_found_out() {
    let project = deployed();
    project.put("a.csv", "v\n1\n");
    let parquet: String = b".parquet".iter().map(|byte| format!("\\x{byte:02x}")).collect();
    assert!(
        !faults(&project, "run x/a", TABLES, |call| !(call.contains("sync(") && call.contains(&parquet))).is_empty()
    );
}
