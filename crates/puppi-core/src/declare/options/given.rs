//! A declared value as a serde deserializer. Unlike that of `serde_json`, it tells its errors apart by type.

use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserializer, IntoDeserializer, Visitor};
use serde_json::{Map, Value};

#[derive(Debug)]
pub enum Mistake {
    Unknown {
        name: String,
        known: &'static [&'static str],
    },
    Missing(&'static str),
    NotAmong(&'static [&'static str]),
    /// What the value should have been, such as "a list".
    Expected(String),
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Mistake {}

impl de::Error for Mistake {
    fn custom<T: fmt::Display>(expected: T) -> Self {
        Self::Expected(expected.to_string())
    }

    fn invalid_type(_: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::custom(expected)
    }

    fn missing_field(name: &'static str) -> Self {
        Self::Missing(name)
    }
}

/// The members of an object, unless it stands for something that JSON cannot spell.
pub fn members(value: &Value) -> Option<&Map<String, Value>> {
    value.as_object().filter(|object| !["$function", "$env", "$other"].iter().any(|mark| object.contains_key(*mark)))
}

#[derive(Clone, Copy)]
pub struct Given<'a>(pub &'a Value);

/// The name of the newtype whose content may be one value in place of a list.
pub const ONE_OR_LIST: &str = "OneOrList";

impl<'a> Given<'a> {
    fn expect<T>(self, what: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Result<T, Mistake> {
        read(self.0).ok_or_else(|| Mistake::Expected(what.into()))
    }
}

fn map<'a>(members: impl Iterator<Item = (&'a String, &'a Value)>) -> impl de::MapAccess<'a, Error = Mistake> {
    MapDeserializer::new(members.map(|(name, value)| (name.as_str(), Given(value))))
}

impl<'a> IntoDeserializer<'a, Mistake> for Given<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Given<'a> {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Mistake> {
        self.0.deserialize_any(visitor).map_err(de::Error::custom)
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_bool(self.expect("true or false", Value::as_bool)?)
    }

    fn deserialize_u64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_u64(self.expect("a whole number, 0 or more", Value::as_u64)?)
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_str(self.expect("a string", Value::as_str)?)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Mistake> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_seq(SeqDeserializer::new(self.expect("a list", Value::as_array)?.iter().map(Given)))
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(self, name: &str, visitor: V) -> Result<V::Value, Mistake> {
        if name == ONE_OR_LIST && self.0.is_array() {
            self.deserialize_seq(visitor)
        } else {
            visitor.visit_newtype_struct(self)
        }
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Mistake> {
        visitor.visit_map(map(self.expect("an object", members)?.iter()))
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        let members = self.expect("an object", members)?;
        if let Some(name) = members.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(Mistake::Unknown { name: name.clone(), known });
        }
        visitor.visit_map(map(members.iter().filter(|(_, value)| !value.is_null())))
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        let chosen = self.0.as_str().filter(|chosen| choices.contains(chosen)).ok_or(Mistake::NotAmong(choices))?;
        visitor.visit_enum(chosen.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        <V: Visitor<'a>>
        i8 i16 i32 i64 u8 u16 u32 f32 f64 char str bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}
