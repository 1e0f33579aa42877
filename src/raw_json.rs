//! A JSON value that is kept as its text, to be parsed later or never.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

/// Asked for a newtype of this name, serde_json checks the next value and hands over its text.
const AS_TEXT: &str = "$serde_json::private::RawValue";

/// Like serde_json's `&RawValue`, which takes twice as long, as it checks that text a second time.
#[derive(Clone, Copy, Debug)]
pub struct RawJson<'a>(&'a str);

impl<'a> RawJson<'a> {
    pub const NULL: Self = Self("null");

    /// One well-formed value, with no white space around it.
    pub fn get(self) -> &'a str {
        self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for RawJson<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(AS_TEXT, TextVisitor)
    }
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = RawJson<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    /// The text comes as the value of a mapping's only entry.
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        match map.next_entry::<IgnoredAny, &str>()? {
            Some((_, text)) => Ok(RawJson(text)),
            None => Err(A::Error::invalid_length(0, &self)),
        }
    }

    /// The name is not part of serde_json's API. A release that doesn't know it ends up here.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Self::Value, D::Error> {
        <&RawValue>::deserialize(inner).map(|raw| RawJson(raw.get()))
    }
}

impl Serialize for RawJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_str(self.0).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    #![allow(clippy::unwrap_used)]

    use super::*;

    const LIST: &str = r#"[ 1e3 ,{"a": ["\"]"]},"\u00e9", null ]"#;
    const ITEMS: [&str; 4] = ["1e3", r#"{"a": ["\"]"]}"#, r#""\u00e9""#, "null"];

    #[test]
    fn values_are_kept_as_written_and_must_be_well_formed() {
        let items: [RawJson; 4] = serde_json::from_str(LIST).unwrap();
        assert_eq!(items.map(RawJson::get), ITEMS);
        let written = serde_json::to_string(&items).unwrap();
        assert_eq!(written, format!("[{}]", ITEMS.join(",")));
        for broken in ["[1,]", r#"{"a" 1}"#, r#""\x""#, "[}", "nul", ""] {
            assert!(serde_json::from_str::<RawJson>(broken).is_err(), "{broken}");
        }
    }

    #[test]
    fn a_serde_json_that_doesnt_know_the_name_gives_the_same() {
        for item in ITEMS {
            let mut deserializer = serde_json::Deserializer::from_str(item);
            let read = deserializer.deserialize_newtype_struct("another name", TextVisitor);
            assert_eq!(read.unwrap().get(), item);
        }
    }
}
