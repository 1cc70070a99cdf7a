//! Which tables there are and who is asking, as rows for the system's views to read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema as ArrowSchema;
use datafusion::catalog::MemTable;
use itertools::Itertools;
use puppi_core::columns::encoding::{Encoding, ReadColumn};
use puppi_core::columns::observed::Observed;
use puppi_core::columns::reading::read_columns;
use puppi_core::declare::schema::{ColumnType, Schema};
use puppi_core::{Context, Digest, Result};
use puppi_table::Value;
use puppi_table::values::arrays;

use super::types::{self, ClientType};
use crate::errors::explain;
use crate::tables::fields::{sql_array, sql_field};

/// Who is asking.
#[derive(Debug, Clone, Default)]
pub struct Client {
    pub database: String,
    pub user: String,
    pub process: i32,
    pub settings: Vec<(String, String)>,
}

impl Client {
    pub fn setting(&self, name: &str) -> Option<&(String, String)> {
        self.settings.iter().find(|(own, _)| own.eq_ignore_ascii_case(name))
    }

    /// The schemas in which a name with none is looked up.
    pub fn search_path(&self) -> Vec<&str> {
        let path = self.setting("search_path").map_or("public", |(_, path)| path);
        path.split(',')
            .map(|schema| schema.trim().trim_matches('"'))
            .filter(|own| !["", "$user"].contains(own))
            .collect()
    }
}

#[derive(Debug, Clone)]
pub struct ListedTable {
    /// The key `core/sale` is the table `sale` in the schema `core`, and one with no slash is in `public`.
    pub(super) schema: String,
    pub(super) name: String,
    pub(super) description: Option<String>,
    rows: u64,
    /// With whether each may have a null.
    columns: Vec<(ReadColumn, bool)>,
}

impl ListedTable {
    pub fn new(key: &str, description: Option<&str>, rows: u64, columns: Vec<(ReadColumn, bool)>) -> Self {
        let (schema, name) = key.rsplit_once('/').unwrap_or(("public", key));
        Self { schema: schema.into(), name: name.into(), description: description.map(String::from), rows, columns }
    }

    pub fn stored(key: &str, description: Option<&str>, observed: &Observed, schema: Option<&Schema>) -> Self {
        let renamed = observed.renamed(schema);
        let column = |own: ReadColumn| {
            let is_declared_so = schema.and_then(|schema| schema.column(&own.name)).is_some_and(|own| own.nullable);
            let has_nulls = renamed.column(&own.name).is_none_or(|own| own.nulls.rows > 0);
            (own, is_declared_so || has_nulls)
        };
        Self::new(key, description, observed.rows, read_columns(observed, schema).into_iter().map(column).collect())
    }
}

/// The tables, by their oids. An oid follows from a name, since a tool asks for it in one query and uses it in the next.
#[derive(Debug, Default)]
pub struct Listing(pub(super) HashMap<i64, ListedTable>);

fn oid_of(name: &impl serde::Serialize) -> i64 {
    (Digest::of_value(name).0 % (1 << 30)) as i64 + (1 << 14)
}

pub(super) fn schema_oid(name: &str) -> i64 {
    [("pg_catalog", 11), ("public", 2200), ("information_schema", 13000)]
        .iter()
        .find(|(own, _)| *own == name)
        .map_or_else(|| oid_of(&name), |own| own.1)
}

impl FromIterator<ListedTable> for Listing {
    fn from_iter<T: IntoIterator<Item = ListedTable>>(tables: T) -> Self {
        let mut taken = HashSet::new();
        let sorted = tables.into_iter().sorted_by(|a, b| (&a.schema, &a.name).cmp(&(&b.schema, &b.name)));
        Self(
            sorted
                .filter_map(|own| Some(((oid_of(&(&own.schema, &own.name))..).find(|oid| taken.insert(*oid))?, own)))
                .collect(),
        )
    }
}

/// Rows that are in memory.
#[derive(Debug, Clone)]
pub struct MemoryTable(pub(crate) Arc<MemTable>);

impl MemoryTable {
    /// From names and types, as in `key rows:integer`. A column with no type is a string.
    pub fn columns(spelt: &str) -> Vec<ReadColumn> {
        let column = |own: &str| {
            let (name, kind) = own.split_once(':').unwrap_or((own, "string"));
            ReadColumn { name: name.into(), encoding: Encoding::plain(kind.parse().unwrap_or(ColumnType::String)) }
        };
        spelt.split_whitespace().map(column).collect()
    }

    pub fn new<'a>(columns: &str, rows: impl IntoIterator<Item = Vec<Value<'a>>>) -> Result<Self> {
        let (columns, rows) = (Self::columns(columns), rows.into_iter().collect_vec());
        let schema =
            Arc::new(ArrowSchema::new(columns.iter().map(|own| sql_field(&own.name, own.encoding)).collect_vec()));
        let array = |(at, own): (usize, &ReadColumn)| {
            sql_array(&arrays::build(&rows.iter().map(|row| row[at].clone()).collect_vec(), own.encoding), own.encoding)
        };
        let batch = RecordBatch::try_new(schema.clone(), columns.iter().enumerate().map(array).try_collect()?);
        Ok(Self(Arc::new(
            MemTable::try_new(schema, vec![vec![batch.context("cannot list the rows")?]]).map_err(explain)?,
        )))
    }
}

impl Listing {
    /// One of the tables that the views read.
    pub(crate) fn table(&self, name: &str, client: &Client) -> Option<Result<MemoryTable>> {
        fn text(own: &str) -> Value<'_> {
            Value::Text(own.into())
        }
        let (number, tables) = (Value::Integer, self.0.iter().sorted_by_key(|(_, own)| (&own.schema, &own.name)));
        Some(match name.strip_prefix("pg_catalog/_")? {
            "client" => MemoryTable::new("database name", [vec![text(&client.database), text(&client.user)]]),
            "settings" => MemoryTable::new(
                "name setting",
                client.settings.iter().map(|(name, value)| vec![text(name), text(value)]),
            ),
            "tables" => MemoryTable::new(
                "oid:integer schema_oid:integer schema name description rows:integer width:integer",
                tables.map(|(oid, own)| {
                    let description = own.description.as_deref().map_or(Value::Null, text);
                    let [rows, width] = [own.rows as i64, own.columns.len() as i64].map(number);
                    vec![
                        number(*oid),
                        number(schema_oid(&own.schema)),
                        text(&own.schema),
                        text(&own.name),
                        description,
                        rows,
                        width,
                    ]
                }),
            ),
            "columns" => MemoryTable::new(
                "oid:integer name place:integer type_oid:integer modifier:integer nullable:boolean",
                tables.flat_map(|(oid, table)| {
                    table.columns.iter().zip(1..).map(move |((own, nullable), place)| {
                        let kind = ClientType::of(own.encoding);
                        vec![
                            number(*oid),
                            text(&own.name),
                            number(place),
                            number(kind.oid().into()),
                            number(kind.modifier.into()),
                            Value::Boolean(*nullable),
                        ]
                    })
                }),
            ),
            "types" => MemoryTable::new(
                "oid:integer item:integer list:integer length:integer name spelling category",
                types::ALL.iter().flat_map(|own| {
                    let [oid, list, length] = [own.oid.into(), own.list.into(), own.length.into()].map(number);
                    let (name, spelling) = (
                        Value::Text(format!("_{}", own.name).into()),
                        Value::Text(format!("{}[]", own.spelling).into()),
                    );
                    [
                        vec![
                            oid.clone(),
                            number(0),
                            list.clone(),
                            length,
                            text(own.name),
                            text(own.spelling),
                            text(own.category),
                        ],
                        vec![list, oid, number(0), number(-1), name, spelling, text("A")],
                    ]
                }),
            ),
            _ => return None,
        })
    }
}
