//! Turning the JSON of format 1, which left out every default, into the strict records of format 2.
//!
//! It works on plain JSON, so that it stays true to both formats whatever becomes of the types.

use heck::ToLowerCamelCase;
use puppi_core::{Context, Digest, Result};
use serde_json::{Value, json};

use crate::Transaction;
use crate::records::DAMAGED;
use crate::statement::query;

/// A table, the columns that tell its rows apart, a column of JSON, and how to convert that.
type Conversion = (&'static str, &'static [&'static str], &'static str, fn(&mut Value));

const CONVERSIONS: &[Conversion] = &[
    ("deployments", &["id"], "json", manifest),
    ("runs", &["id"], "json", run),
    ("attempts", &["run", "place", "number"], "json", attempt),
    ("materializations", &["id"], "json", write),
    ("materializations", &["id"], "status", status),
    ("statuses", &["materialization"], "json", status),
    ("materializations", &["id"], "origins", contents),
    ("events", &["id"], "json", event),
];
/// A page is this many values of the first column that tells rows apart.
const PAGE: i64 = 200;

pub(super) async fn convert(catalog: &mut Transaction) -> Result<()> {
    for (table, key, column, convert) in CONVERSIONS {
        let (first, rest) = (key[0], [key.get(1).unwrap_or(&"0"), key.get(2).unwrap_or(&"0")]);
        let [second, third] = rest.map(|name| format!("cast({name} as bigint)"));
        let select =
            format!("select {first}, {second}, {third}, {column} from {table} where {first} between $1 and $2");
        let update = format!("update {table} set {column} = $1 where {first} = $2 and {second} = $3 and {third} = $4");
        let last = catalog.number(query(format!("select coalesce(max({first}), 0) from {table}"))).await?;
        for from in (1..=last).step_by(PAGE as usize) {
            let page = query(select.clone()).bind(from).bind(from + PAGE - 1);
            for (first, second, third, text) in catalog.all::<(i64, i64, i64, String)>(page).await? {
                let mut record = serde_json::from_str(&text).context(DAMAGED)?;
                convert(&mut record);
                let update = query(update.clone()).bind(record.to_string());
                catalog.execute(update.bind(first).bind(second).bind(third)).await?;
            }
        }
    }
    Ok(())
}

/// Gives an object the fields that it lacks.
fn fill(record: &mut Value, defaults: Value) {
    if let (Value::Object(fields), Value::Object(defaults)) = (record, defaults) {
        defaults.into_iter().for_each(|(name, default)| _ = fields.entry(name).or_insert(default));
    }
}

/// Converts what is at a JSON pointer, if anything but null is.
fn at(record: &mut Value, pointer: &str, convert: impl FnOnce(&mut Value)) {
    record.pointer_mut(pointer).filter(|found| !found.is_null()).map(convert);
}

fn each(record: &mut Value, pointer: &str, convert: impl Fn(&mut Value)) {
    record.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten().for_each(convert);
}

/// Turns an object into a list of its names and converted values.
fn pairs(record: &mut Value, pointer: &str, convert: impl Fn(&mut Value)) {
    at(record, pointer, |map| {
        let entries = map.as_object_mut().into_iter().flatten();
        *map = entries.map(|(name, value)| (convert(value), json!([name, value.take()])).1).collect();
    });
}

fn rename(record: &mut Value, old: &str, new: &str) {
    if let Some(value) = record.as_object_mut().and_then(|fields| fields.shift_remove(old)) {
        record[new] = value;
    }
}

fn manifest(record: &mut Value) {
    fill(record, json!({ "variables": [], "left_out": [] }));
    record["config"]["dialect"] = json!("postgres");
    record["code"] = json!([["typescript", record["code"]]]);
    pairs(record, "/sources", |_| {});
    each(record, "/assets", asset);
}

fn asset(record: &mut Value) {
    let defaults = json!({
        "description": null, "contract": null, "checks": [], "incremental": null, "always": false, "timeout": null,
        "retention": null, "schedule": null, "compute": null, "packages": null, "dialect": "postgres",
        "set_aside": null, "existing_keys": null, "partition": null, "on_code_change": null, "tags": [],
        "labels": [], "casts": [],
    });
    fill(record, defaults);
    at(record, "/incremental", incremental);
    each(record, "/contract/schema/columns", |column| {
        rename(column, "type", "kind");
        fill(column, json!({ "nullable": false, "optional": false, "renamed_from": [] }));
    });
    each(record, "/checks", |check| fill(check, json!({ "on_batch": false })));
    at(record, "/code", fingerprint);
    record["language"] = json!("typescript");
    record["producer"] = producer(&record["producer"]);
}

/// Format 1 had a record for each kind of source and destination. Format 2 has the options as they are declared.
fn producer(old: &Value) -> Value {
    let source = |kind: &str, options: Value, mending: &str| json!({ "source": { "connector": { "kind": kind, "options": options }, "mending": mending } });
    let sink = |kind: &str, options: Value, write: &Value| json!({ "sink": { "connector": { "kind": kind, "options": options }, "write": write, "adds_columns": false } });
    let (file, table) = (&old["delivery"]["file"], &old["delivery"]["postgres"]);
    match old {
        _ if old == "script" => json!("code"),
        _ if old["file"].is_object() => source("file", options(&old["file"]), "file_options"),
        _ if old["postgres"].is_object() => source("postgres", options(&old["postgres"]), "postgres_cast"),
        _ if file.is_object() => sink("file", options(file), &json!("replace")),
        _ if table.is_object() => sink("postgres", options(table), &table["write"]),
        sql => sql.clone(),
    }
}

fn options(record: &Value) -> Value {
    let option = |(name, value): (&String, &Value)| {
        Some(match (name.as_str(), value) {
            (_, Value::Null) | ("write", _) => return None,
            ("nulls", Value::Array(none)) if none.is_empty() => return None,
            ("url", url) => (name.clone(), url.get("text").cloned().unwrap_or_else(|| json!({ "$env": url["env"] }))),
            ("delimiter" | "decimal_mark", byte) => {
                (name.to_lower_camel_case(), json!(char::from(byte.as_u64()? as u8)))
            }
            _ => (name.to_lower_camel_case(), value.clone()),
        })
    };
    record.as_object().into_iter().flatten().filter_map(option).collect()
}

fn incremental(record: &mut Value) {
    fill(record, json!({ "deleted": null, "is_history": false }));
}

fn fingerprint(code: &mut Value) {
    *code = json!({ "version_1": code.take(), "version_2": null });
}

fn result(record: &mut Value) {
    fill(record, json!({ "waived": false }));
}

fn run(record: &mut Value) {
    fill(
        record,
        json!({ "trigger": "cli", "force": false, "full_refresh": false, "warnings": [], "from": null, "to": null }),
    );
    fill(record, json!({ "environment": "prod", "exclude": [], "stale": [], "atomic": false }));
}

fn attempt(record: &mut Value) {
    fill(record, json!({ "batch": null, "files": null, "delivered": false, "steps": [], "retry_at": null }));
    fill(record, json!({ "set_aside": null, "partitions": null, "note": null }));
    each(record, "/checks", result);
}

fn write(record: &mut Value) {
    fill(record, json!({ "volatile": false, "reads": null, "increment": null, "derived_from": null }));
    fill(record, json!({ "arrivals": [], "is_copy": false, "part": null, "part_change": null }));
    let none = json!({ "rows": 0, "read": 0, "new": 0, "newest_with": null, "decisions": Digest::default() });
    fill(record, json!({ "set_aside": none }));
    at(record, "/increment", |own| {
        fill(own, json!({ "removed": 0, "last_delivery": own["batch"], "safe_point": null }))
    });
    at(record, "/code", fingerprint);
    at(record, "/increment/declared", incremental);
    pairs(record, "/inputs", |_| {});
    at(record, "/increment/cursor", |cursor| rename(cursor, "type", "kind"));
    at(record, "/observed", |observed| fill(observed, json!({ "absent": [], "joint_nulls": [] })));
    each(record, "/observed/columns", observed_column);
}

fn observed_column(record: &mut Value) {
    let tally = |tally: &mut Value| {
        fill(tally, json!({ "first": null }));
        at(tally, "/first", |first| fill(first, json!({ "origin": null })));
    };
    fill(record, json!({ "nulls": { "rows": 0 } }));
    at(record, "/nulls", tally);
    pairs(record, "/types", tally);
}

fn status(record: &mut Value) {
    fill(record, json!({ "rolled_back": false, "overwritten": false }));
    record.as_object_mut().map(|fields| fields.shift_remove("removed"));
    rename(record, "judgement", "verdicts");
    at(record, "/verdicts", |verdicts| {
        rename(verdicts, "waived_breaches", "waived_faults");
        fill(verdicts, json!({ "fingerprints": {}, "waived_faults": [] }));
        pairs(verdicts, "/fingerprints", |_| {});
        each(verdicts, "/checks", result);
    });
}

fn contents(record: &mut Value) {
    fill(record, json!({ "origins": [], "read": {}, "arrived": null }));
    pairs(record, "/read", |stamp| fill(stamp, json!({ "digest": null })));
    at(record, "/arrived", contents);
    each(record, "/files", |file| {
        fill(file, json!({ "etag": null, "columns": null, "statistics": [] }));
        each(file, "/columns", |column| {
            let flags = ["unsafe_integer", "needs_nanos", "beyond_nanos", "calendar_interval", "tagged"];
            at(column, "/0", observed_column);
            at(column, "/1", |extent| fill(extent, json!({ "form": "general" })));
            at(column, "/1", |extent| fill(extent, flags.into_iter().map(|flag| (flag, false)).collect()));
        });
    });
}

/// Format 1 had the event's name and fields beside `materialization`.
fn event(record: &mut Value) {
    ["/checks", "/waived"].into_iter().for_each(|results| each(record, results, result));
    at(record, "/contract", result);
    let Some(fields) = record.as_object_mut() else { return };
    let [materialization, name] =
        ["materialization", "event"].map(|name| fields.shift_remove(name).unwrap_or_default());
    let kind = if fields.is_empty() { name } else { json!({ name.as_str().unwrap_or_default(): fields }) };
    *record = json!({ "materialization": materialization, "kind": kind });
}
