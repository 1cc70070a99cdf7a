//! Python's lists and dicts, which can change, and the rows that a query gives.

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use minijinja::value::{Enumerator, Object, ObjectRepr, Tuple, ValueKind};
use minijinja::{ErrorKind, State, Value};
use parking_lot::Mutex;
use serde_json::Value as Json;

use super::objects::{Arguments, NONE, Outcome, fault, pairs};

#[derive(Debug)]
struct List(Mutex<Vec<Value>>);

#[derive(Debug)]
struct Dict(Mutex<IndexMap<Value, Value>>);

pub fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    Value::from_object(List(Mutex::new(items.into_iter().map(Into::into).collect())))
}

pub fn dict(pairs: impl IntoIterator<Item = (impl Into<Value>, Value)>) -> Value {
    Value::from_object(Dict(Mutex::new(pairs.into_iter().map(|(key, value)| (key.into(), value)).collect())))
}

/// A set is a list in order, so that two with the same items are equal.
pub fn set(items: impl Iterator<Item = Value>) -> Value {
    list(items.sorted().dedup())
}

pub fn tuple(items: impl IntoIterator<Item = Value>) -> Value {
    Tuple::new(items.into_iter().collect()).into()
}

pub fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

/// A sequence that a filter or a method gave becomes a list.
pub fn own(value: Value) -> Outcome {
    let is_ours = value.downcast_object_ref::<List>().is_some() || value.downcast_object_ref::<Named>().is_some();
    if is_ours || value.is_tuple() || !is_list(&value) { Ok(value) } else { Ok(list(value.try_iter()?)) }
}

/// What `dict(…)` and `update(…)` take.
pub fn given_pairs(Arguments { listed, named }: Arguments) -> Outcome<Vec<(Value, Value)>> {
    let mut all = Vec::new();
    for value in &listed {
        match pairs(value).filter(|_| value.kind() == ValueKind::Map) {
            Some(own) => all.extend(own),
            None => {
                for pair in value.try_iter()? {
                    all.push((pair.get_item_by_index(0)?, pair.get_item_by_index(1)?));
                }
            }
        }
    }
    Ok(all.into_iter().chain(named.into_iter().map(|(name, value)| (name.into(), value))).collect())
}

pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Array(items) => list(items.iter().map(from_json)),
        Json::Object(members) => dict(members.iter().map(|(name, value)| (name.as_str(), from_json(value)))),
        other => minijinja::value::Serde(other).into(),
    }
}

pub fn to_json(value: &Value) -> Json {
    serde_json::to_value(value).unwrap_or_else(|_| value.to_string().into())
}

impl Object for List {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.lock().get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.0.lock().len())
    }

    fn call_method(self: &Arc<Self>, _: &mut State, name: &str, values: &[Value]) -> Outcome {
        let (given, length) = (Arguments::of(values), self.0.lock().len() as i64);
        let place = |at: i64| (if at < 0 { at + length } else { at }).max(0) as usize;
        let found = || {
            let (wanted, items) = (given.value(0, "value")?, self.0.lock().clone());
            items.iter().position(|own| *own == wanted).ok_or_else(|| fault(format!("{wanted:?} is not in the list")))
        };
        match name {
            "append" => own(given.value(0, "value")?).map(|item| self.0.lock().push(item))?,
            "extend" => given
                .value(0, "values")?
                .try_iter()
                .map(Iterator::collect)
                .map(|all: Vec<_>| self.0.lock().extend(all))?,
            "insert" => {
                let at = place(given.number(0, "index")?.unwrap_or(0).min(length));
                self.0.lock().insert(at, given.value(1, "value")?)
            }
            "remove" => found().map(|at| _ = self.0.lock().remove(at))?,
            "add" => {
                let (item, mut items) = (given.value(0, "value")?, self.0.lock());
                items.binary_search(&item).err().into_iter().for_each(|at| items.insert(at, item.clone()))
            }
            "clear" => self.0.lock().clear(),
            "reverse" => self.0.lock().reverse(),
            "sort" if given.named.keys().all(|own| own == "reverse") => {
                let (mut items, is_reversed) = (self.0.lock(), given.named.values().any(Value::is_true));
                items.sort_by(|one, other| if is_reversed { other.cmp(one) } else { one.cmp(other) })
            }
            "pop" => {
                return match given.number(0, "index")?.unwrap_or(-1) {
                    at if (-length..length).contains(&at) => Ok(self.0.lock().remove(place(at))),
                    at => Err(fault(format!("the list has no item {at}"))),
                };
            }
            "index" => return found().map(Value::from),
            "copy" => return Ok(list(self.0.lock().clone())),
            _ => return Err(ErrorKind::UnknownMethod.into()),
        }
        Ok(NONE())
    }
}

impl Object for Dict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.lock().get(key).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.lock().keys().cloned().collect())
    }

    fn call_method(self: &Arc<Self>, _: &mut State, name: &str, values: &[Value]) -> Outcome {
        let given = Arguments::of(values);
        let (key, other) = (given.value(0, "key"), given.get(1, "default"));
        Ok(match name {
            "update" => given_pairs(given).map(|all| self.0.lock().extend(all)).map(|()| NONE())?,
            "__setitem__" => {
                self.0.lock().insert(key?, other.unwrap_or_default());
                NONE()
            }
            "clear" => {
                self.0.lock().clear();
                NONE()
            }
            "pop" => self.0.lock().shift_remove(&key?).or(other).ok_or_else(|| fault("the dict has no such key"))?,
            "get" => self.0.lock().get(&key?).cloned().or(other).unwrap_or_else(NONE),
            "setdefault" => self.0.lock().entry(key?).or_insert(other.unwrap_or_else(NONE)).clone(),
            "copy" => dict(self.0.lock().clone()),
            _ => return Err(ErrorKind::UnknownMethod.into()),
        })
    }
}

/// Items that are known by their place or by their name: a row's values, a column's, or a table's rows or columns.
#[derive(Debug, Default)]
struct Named {
    names: Arc<[String]>,
    items: Vec<Value>,
    members: Vec<(&'static str, Value)>,
}

/// The result of `run_query`.
pub fn table(names: Vec<String>, rows: Vec<Vec<Value>>) -> Value {
    let names: Arc<[String]> = names.into();
    let column = |(at, name): (usize, &String)| {
        let items = rows.iter().map(|row| row[at].clone()).collect();
        Value::from_object(Named { items, members: vec![("name", name.into())], ..Named::default() })
    };
    let named = |items| Value::from_object(Named { names: names.clone(), items, members: Vec::new() });
    let columns = named(names.iter().enumerate().map(column).collect());
    let items = rows.into_iter().map(named).collect_vec();
    let rows = Value::from_object(Named { items: items.clone(), ..Named::default() });
    let members = vec![("columns", columns), ("rows", rows), ("column_names", tuple(names.iter().map(Value::from)))];
    Value::from_object(Named { items, members, ..Named::default() })
}

impl Object for Named {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let Some(name) = key.as_str() else { return self.items.get(key.as_usize()?).cloned() };
        let member = || self.members.iter().find(|(own, _)| *own == name).map(|(_, value)| value.clone());
        self.names.iter().position(|own| own == name).map(|at| self.items[at].clone()).or_else(member)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.items.len())
    }

    fn call_method(self: &Arc<Self>, _: &mut State, name: &str, values: &[Value]) -> Outcome {
        let (names, items) = (self.names.iter().map(Value::from), self.items.iter().cloned());
        Ok(match name {
            "values" => tuple(items),
            "values_distinct" => tuple(items.unique()),
            "values_without_nulls" => tuple(items.filter(|own| !own.is_none())),
            "keys" => tuple(names),
            "items" => tuple(names.zip(items).map(|(name, item)| tuple([name, item]))),
            "dict" => dict(names.zip(items)),
            "get" => values.first().and_then(|key| self.get_value(key)).or(values.get(1).cloned()).unwrap_or_else(NONE),
            "print_table" => NONE(),
            _ => return Err(ErrorKind::UnknownMethod.into()),
        })
    }
}
