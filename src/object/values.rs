//! Strings, lists and maps as the API server reads them: null is the same as empty.

use std::borrow::{Borrow, Cow};
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::budget::charge;
use crate::raw_json::RawJson;

/// The most containers, volumes, ports or other items in one list that a rule reads.
pub const MAX_LIST_LENGTH: usize = 10_000;

pub type StringMap<'a> = Map<'a, Text<'a>>;

/// A mapping whose values are parsed only when a rule asks for them.
pub type Fields<'a> = Map<'a, RawJson<'a>>;

/// A string that borrows from the request unless it holds an escape.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Text<'a>(Cow<'a, str>);

impl Text<'_> {
    pub const EMPTY: Self = Self(Cow::Borrowed(""));

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl PartialEq<str> for Text<'_> {
    fn eq(&self, other: &str) -> bool {
        self.0 == other
    }
}

impl PartialEq<&str> for Text<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Text<'_> {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextVisitor)
    }
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = Text<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Text(text.to_owned().into()))
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Text::EMPTY)
    }
}

/// A list of at most [`MAX_LIST_LENGTH`] items.
#[derive(Debug)]
pub struct List<T>(Vec<T>);

impl<T> List<T> {
    pub const EMPTY: Self = Self(Vec::new());

    pub(super) fn push(&mut self, item: T) {
        self.0.push(item);
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl List<Text<'_>> {
    pub fn has(&self, wanted: &str) -> bool {
        self.iter().any(|item| item == wanted)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = List<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(List::EMPTY)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element()? {
            if items.len() == MAX_LIST_LENGTH {
                return Err(A::Error::custom(past_the_list_limit()));
            }
            charge(size_of::<T>())?;
            items.push(item);
        }
        Ok(List(items))
    }
}

pub(super) fn past_the_list_limit() -> String {
    format!("the list is past the limit of {MAX_LIST_LENGTH} items")
}

/// A mapping with string keys, whose entries count against the budget.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Map<'a, V>(BTreeMap<Text<'a>, V>);

impl<V> Default for Map<'_, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<'a, V> Map<'a, V> {
    /// Says whether the key is new.
    pub(super) fn insert<E: Error>(&mut self, key: Text<'a>, value: V) -> Result<bool, E> {
        // A node has room for eleven entries, and later ones stay about half full.
        let slots = if self.0.is_empty() { 11 } else { 2 };
        charge(slots * size_of::<(Text, V)>())?;
        Ok(self.0.insert(key, value).is_none())
    }

    /// Adds the entries of `defaults` whose keys it lacks.
    pub(super) fn fill_from(&mut self, defaults: Self) {
        for (key, value) in defaults.0 {
            self.0.entry(key).or_insert(value);
        }
    }
}

impl<'a, V> Deref for Map<'a, V> {
    type Target = BTreeMap<Text<'a>, V>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'de: 'a, 'a, V: Deserialize<'de>> Deserialize<'de> for Map<'a, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MapVisitor(PhantomData))
    }
}

struct MapVisitor<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> Visitor<'de> for MapVisitor<V> {
    type Value = Map<'de, V>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Map::default();
        while let Some((key, value)) = map.next_entry()? {
            entries.insert(key, value)?;
        }
        Ok(entries)
    }
}

/// Makes a derived struct refuse a list, which serde would read as its fields in order.
pub struct MappingOnly<D>(pub D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for MappingOnly<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_map(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
