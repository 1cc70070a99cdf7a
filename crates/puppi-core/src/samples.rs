//! Short ways to write the values that tests need.

use crate::columns::encoding::Encoding;
use crate::columns::observed::{Observed, ObservedColumn, Tally};
use crate::declare::asset::{Asset, Role};
use crate::declare::check::{Check, CheckKind, Severity};
use crate::declare::producer::Producer;
use crate::declare::schema::{Column, Contract, Schema};
use crate::state::materialization::{Materialization, Write};
use crate::state::reads::Reads;
use crate::{AssetKey, Digest, MaterializationId, Timestamp};

pub fn key(text: &str) -> AssetKey {
    text.parse().unwrap()
}

pub fn schema(columns: &[(&str, &str)]) -> Schema {
    Schema { columns: columns.iter().map(|(name, kind)| Column::parse(name, kind).unwrap()).collect() }
}

/// A source; with no columns, it has no contract.
pub fn asset(name: &str, columns: &[(&str, &str)]) -> Asset {
    Asset {
        key: key(name),
        role: Role::Source,
        producer: Producer::Sql(String::new()),
        language: "typescript".into(),
        inputs: Vec::new(),
        declared_at: String::new(),
        declaration: Digest(0),
        code: Default::default(),
        description: None,
        tags: Vec::new(),
        labels: Vec::new(),
        casts: Vec::new(),
        contract: (!columns.is_empty()).then(|| Contract { schema: schema(columns), severity: Severity::Block }),
        checks: Vec::new(),
        set_aside: None,
        incremental: None,
        existing_keys: None,
        partition: None,
        on_code_change: None,
        always: false,
        timeout: None,
        retries: 0,
        retention: None,
        schedule: None,
        compute: None,
        dialect: Default::default(),
        packages: None,
    }
}

pub fn model(name: &str, inputs: &[&str]) -> Asset {
    Asset { role: Role::Model, inputs: inputs.iter().map(|input| key(input)).collect(), ..asset(name, &[]) }
}

pub fn unique(column: &str) -> Check {
    let kind = CheckKind::Unique { columns: vec![column.into()] };
    Check { name: "unique".into(), severity: Severity::Block, kind, on_batch: false }
}

/// Each column is given as the types of its rows: `"integer null"`.
pub fn observed(columns: &[(&str, &str)]) -> Observed {
    let column = |(name, values): &(&str, &str)| {
        let mut column = ObservedColumn {
            name: name.to_string(),
            encoding: Encoding::Null,
            types: [].into(),
            nulls: Tally::default(),
        };
        for (row, value) in (0..).zip(values.split(' ')) {
            let tally = value.parse().map_or(&mut column.nulls, |kind| column.types.entry(kind).or_default());
            tally.append(&Tally::new(1, 0), row);
        }
        if !column.types.is_empty() {
            column.encoding = column.kind().map_or(Encoding::Tagged, Encoding::plain);
        }
        column
    };
    Observed::new(2, columns.iter().map(column).collect())
}

/// An unjudged write of one column, `v`, made `id` seconds into 1970.
pub fn written(id: i64, values: &str) -> Materialization {
    let write = Write {
        at: Timestamp::from_timestamp(id, 0).unwrap(),
        observed: observed(&[("v", values)]),
        content: Digest(id as u128),
        reads: Some(Reads { digest: Some(Digest(0)), ..Reads::default() }),
        ..Write::default()
    };
    Materialization { id: MaterializationId(id), write, status: Default::default() }
}
