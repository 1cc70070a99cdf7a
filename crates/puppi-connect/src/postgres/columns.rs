//! The columns of a query or a table, with their types.

use itertools::Itertools;
use puppi_core::{Error, Result};
use puppi_postgres::driver::Row;
use puppi_postgres::driver::types::Type;

use super::session::Session;

/// Follows each row of `given (place, name, kind, modifier)` through its domains to their base type.
const TYPES: &str = "
    , typed as (
      table given union all
      select place, name, typbasetype, typtypmod from typed join pg_type on oid = kind where typtype = 'd')
    select name, kind, typname::text, typcategory::text, typcollation <> 0, format_type(kind, -1), format_type(kind, modifier)
    from typed join pg_type on oid = kind where typtype <> 'd' order by place";

pub struct Column {
    pub name: String,
    /// `None` for a type that is not built in.
    pub kind: Option<Type>,
    /// With no schema.
    pub short_type: String,
    /// PostgreSQL's letter for the sort of type, such as `A` for arrays.
    pub category: String,
    pub is_text: bool,
    /// Its type in SQL, without and with its length or precision.
    pub plain_type: String,
    pub full_type: String,
}

impl Column {
    fn of(row: &Row) -> Self {
        Self {
            name: row.get(0),
            kind: Type::from_oid(row.get(1)),
            short_type: row.get(2),
            category: row.get(3),
            is_text: row.get(4),
            plain_type: row.get(5),
            full_type: row.get(6),
        }
    }
}

pub async fn of_table(session: &Session, table: &str) -> Result<Vec<Column>> {
    let select = format!(
        "with recursive given (place, name, kind, modifier) as (
           select attnum, attname::text, atttypid, atttypmod from pg_attribute
           where attrelid = $1::regclass and attnum > 0 and not attisdropped) {TYPES}"
    );
    Ok(session.fetch(&select, &[table]).await?.iter().map(Column::of).collect())
}

/// The query is not run. Joined to nothing, it gives one row of nulls, which have its names and types.
pub async fn of_query(session: &Session, query: &str) -> Result<Vec<Column>> {
    let nulls =
        format!("(select own.* from (select) one left join (select * from ({query}\n) own limit 0) own on false)");
    let names = format!("array(select json_object_keys(row_to_json(nulls.*)) from {nulls} nulls)");
    let names: Vec<String> = session.value(&names, &[]).await?;
    if names.is_empty() {
        return Err(Error::failed("the query gives no columns").hint("it must be one `select`"));
    }
    if let Some(name) = names.iter().duplicates().next() {
        return Err(Error::failed(format!("the query gives two columns named \"{name}\"")).hint("rename one with `as`"));
    }
    let places = || (0..names.len()).map(|place| format!("c{place}"));
    let kinds = places().map(|place| format!("pg_typeof({place})::oid")).join(", ");
    let kinds: String =
        session.value(&format!("array[{kinds}]::text from {nulls} nulls ({})", places().join(", ")), &[]).await?;
    let select = format!(
        "with recursive given (place, name, kind, modifier) as (
           select place, '', kind, -1 from unnest($1::oid[]) with ordinality own (kind, place)) {TYPES}"
    );
    let found = session.fetch(&select, &[&kinds]).await?;
    Ok(found.iter().zip(names).map(|(row, name)| Column { name, ..Column::of(row) }).collect())
}
