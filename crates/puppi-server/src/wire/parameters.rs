//! The values that a client binds to a statement.

use bytes::Bytes;
use postgres_protocol::types::array_from_sql;
use puppi_postgres::driver::fallible_iterator::FallibleIterator;
use puppi_sql::system::types::{ClientType, write_list};
use puppi_table::Value;

use super::{Fault, Outcome};

/// Whether the value at a position is binary. One code stands for all the values.
pub fn is_binary(codes: &[i16], position: usize) -> bool {
    codes.get(if codes.len() == 1 { 0 } else { position }) == Some(&1)
}

/// Text stays text, which the query casts.
pub fn values(given: &[Option<Bytes>], codes: &[i16], types: &[Option<ClientType>]) -> Outcome<Vec<Value<'static>>> {
    let value = |(position, bytes): (usize, &Option<Bytes>)| {
        let Some(bytes) = bytes else { return Ok(Value::Null) };
        let kind = types
            .get(position)
            .copied()
            .flatten()
            .filter(|_| is_binary(codes, position))
            .unwrap_or(ClientType::named("text"));
        let value = if kind.is_list {
            list(bytes, kind)
        } else {
            puppi_connect::binary_value(bytes, kind.oid()).map(Value::into_owned)
        };
        value.ok_or_else(|| Fault::said("22P03", format!("${} is no valid {}", position + 1, kind.spelling())))
    };
    given.iter().enumerate().map(value).collect()
}

fn list(bytes: &[u8], kind: ClientType) -> Option<Value<'static>> {
    let array = array_from_sql(bytes).ok().filter(|own| own.dimensions().count().is_ok_and(|count| count <= 1))?;
    let items: Vec<_> = array.values().collect().ok()?;
    let item =
        |bytes: Option<_>| bytes.map_or(Some(Value::Null), |bytes| puppi_connect::binary_value(bytes, kind.item.oid));
    let (items, mut text) = (items.into_iter().map(item).collect::<Option<Vec<_>>>()?, String::new());
    write_list(&mut text, items.into_iter(), kind.item).ok()?;
    Some(Value::Text(text.into()))
}
