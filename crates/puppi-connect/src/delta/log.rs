//! A table's log: a file of JSON actions for each version, and now and then a checkpoint that has the sum of them.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use arrow::error::ArrowError;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use puppi_core::{Context, Error, Result};
use serde_json::{Value, json};

use super::Action;
use super::folder::Folder;

const LOG: &str = "_delta_log";
const CHECKPOINT_EVERY: u64 = 20;
/// A checkpoint tells a `vacuum` of the files that were removed as lately as this.
const REMOVED_MILLIS: i64 = 30 * 86_400_000;
const READS_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Log {
    pub version: Option<u64>,
    /// What puppi marked the last change with. `None` if somebody else made it.
    pub stamp: Option<String>,
    /// The action that added each file, by its path.
    pub files: BTreeMap<String, Value>,
    removed: BTreeMap<String, Value>,
    metadata: Value,
    protocol: Value,
}

fn commit_file(version: u64) -> String {
    format!("{LOG}/{version:020}.json")
}

fn checkpoint_file(version: u64) -> String {
    format!("{LOG}/{version:020}.checkpoint.parquet")
}

fn actions_in(lines: &[u8]) -> Result<Vec<Action>> {
    serde_json::Deserializer::from_slice(lines).into_iter().try_collect().context("the table's log is damaged")
}

impl Log {
    pub async fn read(folder: &Folder) -> Result<Self> {
        let names = folder.names(LOG).await?;
        let last = |ending: &str| names.iter().filter_map(|name| name.strip_suffix(ending)?.parse::<u64>().ok()).max();
        let (checkpoint, mut log) = (last(".checkpoint.parquet"), Self::default());
        if let Some(version) = checkpoint {
            let batches = ParquetRecordBatchReader::try_new(folder.read(&checkpoint_file(version)).await?, 8192);
            let mut lines = arrow::json::LineDelimitedWriter::new(Vec::new());
            let read =
                batches.map_err(ArrowError::from).and_then(|mut all| all.try_for_each(|batch| lines.write(&batch?)));
            read.context("the table's checkpoint is damaged")?;
            log.apply(version, actions_in(&lines.into_inner())?);
        }
        // The checkpoint's own version is read too, since only that says who made it.
        let versions = last(".json").map(|last| checkpoint.unwrap_or(0)..=last).into_iter().flatten();
        let reads = versions.map(async |version| Ok::<_, Error>((version, folder.read(&commit_file(version)).await?)));
        let mut commits = futures::stream::iter(reads.collect_vec()).buffered(READS_AT_ONCE);
        while let Some((version, lines)) = commits.try_next().await? {
            log.apply(version, actions_in(&lines)?);
        }
        Ok(log)
    }

    fn apply(&mut self, version: u64, actions: Vec<Action>) {
        let own = actions.iter().map(|action| &action["commitInfo"]["puppi"]).find(|own| !own.is_null()).cloned();
        // A `vacuum` makes a version too, which changes nothing.
        if own.is_some() || actions.iter().any(|action| action.get("commitInfo").is_none()) {
            self.stamp = own.and_then(|own| own["stamp"].as_str().map(String::from));
        }
        for (kind, body) in actions.iter().filter_map(Value::as_object).flatten() {
            let (body, path) = (body.clone(), body["path"].as_str().unwrap_or_default().to_owned());
            match kind.as_str() {
                "add" => _ = (self.removed.remove(&path), self.files.insert(path, body)),
                "remove" => _ = (self.files.remove(&path), self.removed.insert(path, body)),
                "metaData" => self.metadata = body,
                "protocol" => self.protocol = body,
                _ => {}
            }
        }
        self.version = Some(version);
    }

    pub fn check_writable(&self) -> Result<()> {
        let is_plain = self.protocol["minWriterVersion"].as_u64().is_none_or(|own| own <= 2)
            && self.metadata["partitionColumns"].as_array().is_none_or(Vec::is_empty)
            && self.metadata["configuration"]["delta.appendOnly"] != "true";
        let refusal = || {
            Error::invalid("the table is partitioned, or has a feature of Delta that puppi does not write")
                .hint("give the destination a path of its own")
        };
        is_plain.then_some(()).ok_or_else(refusal)
    }

    pub fn fields(&self) -> Vec<Value> {
        let schema: Value =
            serde_json::from_str(self.metadata["schemaString"].as_str().unwrap_or_default()).unwrap_or_default();
        schema["fields"].as_array().cloned().unwrap_or_default()
    }

    /// The actions that give the table these columns.
    pub fn metadata_for(&self, fields: &[Value], now: i64) -> Vec<Action> {
        let (mut metadata, mut actions) = (self.metadata.clone(), Vec::new());
        if self.version.is_none() {
            let (id, format) = (uuid::Uuid::new_v4().to_string(), json!({ "provider": "parquet", "options": {} }));
            metadata =
                json!({ "id": id, "format": format, "partitionColumns": [], "configuration": {}, "createdTime": now });
            actions.push(json!({ "protocol": { "minReaderVersion": 1, "minWriterVersion": 2 } }));
        }
        metadata["schemaString"] = json!({ "type": "struct", "fields": fields }).to_string().into();
        actions.extend((self.fields() != fields).then(|| json!({ "metaData": metadata })));
        actions
    }

    /// Makes the next version, unless another process has.
    pub async fn commit(
        &mut self,
        folder: &Folder,
        (stamp, write, now): (String, String, i64),
        mut actions: Vec<Action>,
        last_check: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let (version, engine) = (self.version.map_or(0, |own| own + 1), concat!("puppi ", env!("CARGO_PKG_VERSION")));
        let own = json!({ "stamp": stamp, "write": write });
        let about = json!({ "timestamp": now, "operation": "WRITE", "operationParameters": {}, "engineInfo": engine, "puppi": own });
        actions.insert(0, json!({ "commitInfo": about }));
        let name = commit_file(version);
        let mut draft = folder.draft(&name)?;
        draft.write_all((actions.iter().join("\n") + "\n").as_bytes()).context("cannot write the table's log")?;
        folder.put_new(&name, draft, stamp, last_check).await?;
        self.apply(version, actions);
        if version > 0 && version % CHECKPOINT_EVERY == 0 {
            let name = checkpoint_file(version);
            let draft = folder.draft(&name)?;
            self.write_checkpoint(draft.as_file(), now).context("cannot write the table's checkpoint")?;
            folder.put(&name, draft).await?;
        }
        Ok(())
    }

    fn write_checkpoint(&self, file: &std::fs::File, now: i64) -> Result<(), ArrowError> {
        let is_recent = |remove: &&Value| remove["deletionTimestamp"].as_i64() > Some(now - REMOVED_MILLIS);
        let actions = [json!({ "protocol": self.protocol }), json!({ "metaData": self.metadata })].into_iter();
        let actions = actions.chain(self.files.values().map(|add| json!({ "add": add })));
        let actions = actions
            .chain(self.removed.values().filter(is_recent).map(|remove| json!({ "remove": remove })))
            .collect_vec();
        let schema = Arc::new(checkpoint_schema());
        let mut rows = arrow::json::ReaderBuilder::new(schema.clone()).build_decoder()?;
        let mut writer = ArrowWriter::try_new(file, schema, None)?;
        rows.serialize(&actions)?;
        rows.flush()?.iter().try_for_each(|batch| writer.write(batch))?;
        Ok(writer.close().map(drop)?)
    }
}

fn checkpoint_schema() -> Schema {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let of = |name: &str, kind| Field::new(name, kind, true);
    let record = |name: &str, fields: Vec<Field>| Field::new_struct(name, fields, true);
    let map =
        |name: &str| Field::new_map(name, "key_value", Field::new("key", Utf8, false), of("value", Utf8), false, true);
    let file = [of("path", Utf8), of("dataChange", Boolean)];
    let added =
        [map("partitionValues"), of("size", Int64), of("modificationTime", Int64), of("stats", Utf8), map("tags")];
    Schema::new(vec![
        record("add", [&file[..], &added].concat()),
        record("remove", [&file[..], &[of("deletionTimestamp", Int64)]].concat()),
        record(
            "metaData",
            vec![
                of("id", Utf8),
                of("name", Utf8),
                of("description", Utf8),
                record("format", vec![of("provider", Utf8), map("options")]),
                of("schemaString", Utf8),
                Field::new_list("partitionColumns", of("element", Utf8), true),
                map("configuration"),
                of("createdTime", Int64),
            ],
        ),
        record("protocol", vec![of("minReaderVersion", Int32), of("minWriterVersion", Int32)]),
    ])
}
