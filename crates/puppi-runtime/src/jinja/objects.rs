//! Functions and objects that Rust gives to templates.

use std::fmt::{self, Display};
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::value::{Object, ObjectRepr};
use minijinja::{Error, ErrorKind, State, Value};

pub type Outcome<T = Value> = Result<T, Error>;

pub const NONE: fn() -> Value = || Value::from(());

pub fn fault(message: impl Display) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

pub fn is_given(value: &Value) -> bool {
    !value.is_none() && !value.is_undefined()
}

/// Of a dict, or of anything else that has them.
pub fn pairs(value: &Value) -> Option<Vec<(Value, Value)>> {
    Some(value.as_object()?.try_iter_pairs()?.collect())
}

/// As in Python, each can be given by its place or by its name.
#[derive(Default)]
pub struct Arguments {
    pub listed: Vec<Value>,
    pub named: IndexMap<String, Value>,
}

impl Arguments {
    pub fn of(values: &[Value]) -> Self {
        let Some((named, listed)) = values.split_last().filter(|(last, _)| last.is_kwargs()) else {
            return Self { listed: values.to_vec(), named: IndexMap::new() };
        };
        let named = pairs(named).into_iter().flatten().map(|(name, value)| (name.to_string(), value));
        Self { listed: listed.to_vec(), named: named.collect() }
    }

    pub fn get(&self, place: usize, name: &str) -> Option<Value> {
        self.listed.get(place).or_else(|| self.named.get(name)).cloned()
    }

    pub fn value(&self, place: usize, name: &str) -> Outcome {
        self.get(place, name).ok_or_else(|| fault(format!("the argument `{name}` is missing")))
    }

    pub fn text(&self, place: usize, name: &str) -> Outcome<String> {
        self.value(place, name).map(|own| own.to_string())
    }

    /// `none` counts as left out.
    pub fn given_text(&self, place: usize, name: &str) -> Option<String> {
        self.get(place, name).filter(is_given).map(|own| own.to_string())
    }

    pub fn number(&self, place: usize, name: &str) -> Outcome<Option<i64>> {
        self.get(place, name).filter(is_given).map(i64::try_from).transpose()
    }
}

struct Function(Box<dyn Fn(Arguments) -> Outcome + Send + Sync>);

pub fn function(body: impl Fn(Arguments) -> Outcome + Send + Sync + 'static) -> Value {
    Value::from_object(Function(Box::new(body)))
}

/// A function that always gives this.
pub fn giving(value: impl Into<Value>) -> Value {
    let value = value.into();
    function(move |_| Ok(value.clone()))
}

pub fn refusing(why: impl Display) -> Value {
    let why = why.to_string();
    function(move |_| Err(fault(&why)))
}

pub fn is_function(value: &Value) -> bool {
    value.downcast_object_ref::<Function>().is_some()
}

/// Calls a function of ours.
pub fn call(callee: &Value, arguments: Arguments) -> Outcome {
    callee.downcast_object_ref::<Function>().map_or_else(|| Err(fault("it is no function")), |own| own.0(arguments))
}

impl Object for Function {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call(self: &Arc<Self>, state: &mut State, values: &[Value]) -> Outcome {
        let mut arguments = Arguments::of(values);
        // The body of a `call` block can only be rendered in its own template.
        if let Some(caller) = arguments.named.get_mut("caller") {
            let text = caller.call(state, &[])?;
            *caller = function(move |own| match own.listed.len() + own.named.len() {
                0 => Ok(text.clone()),
                _ => Err(fault("a `call` block cannot take arguments here")),
            });
        }
        self.0(arguments)
    }
}

/// The member by which an object can be called.
pub const CALL: &str = "__call__";

type Lookup = dyn Fn(&str) -> Option<Value> + Send + Sync;

struct Members(String, Box<Lookup>);

/// It prints as `text`.
pub fn object(text: impl Display, members: impl Fn(&str) -> Option<Value> + Send + Sync + 'static) -> Value {
    Value::from_object(Members(text.to_string(), Box::new(members)))
}

impl Object for Members {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.1(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        self.1(key)
    }

    fn call(self: &Arc<Self>, state: &mut State, values: &[Value]) -> Outcome {
        self.1(CALL).ok_or_else(|| fault(format!("{} is no function", self.0)))?.call(state, values)
    }

    fn call_method(self: &Arc<Self>, state: &mut State, name: &str, values: &[Value]) -> Outcome {
        self.1(name).ok_or_else(|| fault(format!("{}.{name} is unknown", self.0)))?.call(state, values)
    }
}

impl fmt::Debug for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<function>")
    }
}
