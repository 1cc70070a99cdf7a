//! A list whose items are found by their names, in a time that does not grow with its length.

use std::collections::HashMap;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A shorter list is searched sooner than it is indexed.
const INDEXED_FROM: usize = 32;

pub trait Named {
    /// Its name, and any that it had before.
    fn all_names(&self) -> impl Iterator<Item = &String>;
}

#[derive(Clone)]
pub struct ByName<T> {
    items: Vec<T>,
    /// Made when it is first needed, and forgotten when the items change.
    places: OnceLock<Arc<HashMap<String, usize>>>,
}

impl<T: Named> ByName<T> {
    /// Of the first item that has this name.
    pub fn position(&self, name: &str) -> Option<usize> {
        if self.items.len() < INDEXED_FROM {
            return self.items.iter().position(|item| item.all_names().any(|own| own == name));
        }
        let names = self
            .items
            .iter()
            .enumerate()
            .rev()
            .flat_map(|(place, item)| item.all_names().map(move |own| (own.clone(), place)));
        self.places.get_or_init(|| Arc::new(names.collect())).get(name).copied()
    }

    pub fn named(&self, name: &str) -> Option<&T> {
        self.position(name).map(|place| &self.items[place])
    }
}

impl<T> Deref for ByName<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.items
    }
}

impl<T> DerefMut for ByName<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        self.places.take();
        &mut self.items
    }
}

impl<T> From<Vec<T>> for ByName<T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, places: OnceLock::new() }
    }
}

impl<T> Default for ByName<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> FromIterator<T> for ByName<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T> IntoIterator for ByName<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a ByName<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.iter()
    }
}

impl<T: PartialEq> PartialEq for ByName<T> {
    fn eq(&self, other: &Self) -> bool {
        self.items == other.items
    }
}

impl<T: Eq> Eq for ByName<T> {}

impl<T: fmt::Debug> fmt::Debug for ByName<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.items.fmt(f)
    }
}

impl<T: Serialize> Serialize for ByName<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.items.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ByName<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Named for String {
        fn all_names(&self) -> impl Iterator<Item = &String> {
            [self].into_iter()
        }
    }

    #[test]
    fn the_first_of_a_name_is_found_in_a_short_or_a_long_list_and_after_a_change() {
        for length in [4, 100] {
            let mut list: ByName<_> = (0..length).chain([2]).map(|number| number.to_string()).collect();
            assert_eq!([list.position("2"), list.position("none")], [Some(2), None]);
            list.remove(0);
            assert_eq!([list.position("2"), list.position("0")], [Some(1), None]);
        }
    }
}
