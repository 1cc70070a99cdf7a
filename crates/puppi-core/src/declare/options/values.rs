//! Kinds of value that several options take.

use std::marker::PhantomData;
use std::time::Duration;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, SeqAccess, Visitor};
use serde_json::Value;

use super::given::ONE_OR_LIST;

/// Reads a value by hand. Where `read` gives nothing, the error says what was `expected`.
pub fn read_as<'de, D: Deserializer<'de>, T>(
    given: D,
    expected: &str,
    read: impl FnOnce(&Value) -> Option<T>,
) -> Result<T, D::Error> {
    read(&Value::deserialize(given)?).ok_or_else(|| de::Error::custom(expected))
}

/// Makes a type an option's value, by [`read_as`].
#[macro_export]
macro_rules! option_value {
    ($name:ty, $expected:expr, $read:expr) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(given: D) -> std::result::Result<Self, D::Error> {
                $crate::declare::options::values::read_as(given, $expected, $read)
            }
        }
    };
}

/// A length of time.
#[derive(Debug, Clone, Copy)]
pub struct Length(pub Duration);

option_value!(Length, r#"a duration such as "90s", "10m", "24h" or "30d""#, |value| {
    humantime::parse_duration(value.as_str()?).ok().filter(|length| !length.is_zero()).map(Self)
});

/// A share of a whole.
#[derive(Debug, Clone, Copy, Default)]
pub struct Share(pub f64);

option_value!(Share, "a fraction, from 0 to 1 (0.1 is 10%)", |value| {
    value.as_f64().filter(|share| (0.0..=1.0).contains(share)).map(Self)
});

/// One of the user's functions, which only its runtime can call.
#[derive(Debug)]
pub struct Function;

option_value!(Function, "a function", |value| value.get("$function").map(|_| Self));

/// SQL, which a language may have got by calling a function.
#[derive(Debug)]
pub struct SqlText(pub String);

option_value!(SqlText, "a function that returns SQL text", |value| value.as_str().map(|text| Self(text.into())));

/// One column's name, or a list of them.
#[derive(Debug, Default)]
pub struct Columns(pub Vec<String>);

option_value!(Columns, "a column's name, or a list with at least one", |value| {
    let names = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let names: Option<Vec<_>> = names.iter().map(|name| name.as_str().map(String::from)).collect();
    names.filter(|names| !names.is_empty()).map(Self)
});

/// A list, or its one item alone.
#[derive(Debug)]
pub struct OneOrList<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OneOrList<T> {
    fn deserialize<D: Deserializer<'de>>(given: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = Vec<T>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("one value or a list")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<T>, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list))
            }

            fn visit_newtype_struct<D: Deserializer<'de>>(self, one: D) -> Result<Vec<T>, D::Error> {
                T::deserialize(one).map(|one| vec![one])
            }
        }

        given.deserialize_newtype_struct(ONE_OR_LIST, Either(PhantomData)).map(Self)
    }
}
