//! Lists, structs and maps as JSON text.

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field};
use puppi_core::Result;

use super::{Column, Value, flat, from_flat};

pub(super) fn to_json(array: &ArrayRef) -> Result<StringArray> {
    let node = Node::new(&Field::new("", array.data_type().clone(), true), array)?;
    let json = |row| {
        array.is_valid(row).then(|| {
            let mut out = String::new();
            node.write(row, &mut out);
            out
        })
    };
    Ok((0..array.len()).map(json).collect())
}

struct Node {
    nulls: Option<NullBuffer>,
    shape: Shape,
}

enum Shape {
    Leaf(Column),
    List { offsets: Vec<usize>, items: Box<Node> },
    Struct(Vec<(String, Node)>),
    Map { offsets: Vec<usize>, keys: Box<Node>, values: Box<Node> },
}

impl Node {
    fn new(field: &Field, array: &ArrayRef) -> Result<Self> {
        let array = &from_flat::expanded(array)?;
        let shape = match array.data_type() {
            DataType::List(item)
            | DataType::LargeList(item)
            | DataType::ListView(item)
            | DataType::LargeListView(item)
            | DataType::FixedSizeList(item, _) => {
                let list = flat::cast(array, &DataType::LargeList(item.clone()))?;
                let list = list.as_list::<i64>();
                let offsets = list.value_offsets().iter().map(|at| *at as usize).collect();
                Shape::List { offsets, items: Box::new(Self::new(item, list.values())?) }
            }
            DataType::Struct(fields) => {
                let members = fields.iter().zip(array.as_struct().columns());
                let member = |(field, array): (&std::sync::Arc<Field>, _)| {
                    Ok((Value::Text(field.name().into()).to_json(), Self::new(field, array)?))
                };
                Shape::Struct(members.map(member).collect::<Result<_>>()?)
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let (key, value) = map.entries_fields();
                Shape::Map {
                    offsets: map.value_offsets().iter().map(|at| *at as usize).collect(),
                    keys: Box::new(Self::new(key, map.keys())?),
                    values: Box::new(Self::new(value, map.values())?),
                }
            }
            _ => Shape::Leaf(from_flat::observe(field, array, None)?),
        };
        Ok(Self { nulls: array.nulls().cloned(), shape })
    }

    /// A value as the name of a member.
    fn text(&self, row: usize) -> String {
        let mut json = String::new();
        match &self.shape {
            Shape::Leaf(column) => return flat::value_at(&column.array, column.observed.encoding, row).to_string(),
            _ => self.write(row, &mut json),
        }
        json
    }

    fn write(&self, row: usize, out: &mut String) {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return out.push_str("null");
        }
        match &self.shape {
            Shape::Leaf(column) => flat::value_at(&column.array, column.observed.encoding, row).write_json(out),
            Shape::List { offsets, items } => {
                join(out, ['[', ']'], offsets[row]..offsets[row + 1], |item, out| items.write(item, out))
            }
            Shape::Struct(members) => join(out, ['{', '}'], members, |(name, member), out| {
                out.extend([name, ":"]);
                member.write(row, out);
            }),
            Shape::Map { offsets, keys, values } => {
                join(out, ['{', '}'], offsets[row]..offsets[row + 1], |entry, out| {
                    Value::Text(keys.text(entry).into()).write_json(out);
                    out.push(':');
                    values.write(entry, out);
                })
            }
        }
    }
}

fn join<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    write: impl Fn(T, &mut String),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        write(item, out);
    }
    out.push(close);
}
