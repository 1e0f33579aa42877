//! Builds the tree of one JSON value. Each raw value borrows the file's text, which gives its place.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};

use super::builder::check_depth;
use super::documents::Parsed;
use super::list::Layout;
use super::{Content, Entry, Node, Problem, scalar};
use crate::raw_json::RawJson;
use crate::text::without_position;

/// The value stands `depth` levels deep in its file.
pub fn parse(text: &str, start: usize, depth: usize) -> Result<Parsed<'_>, Problem> {
    let mut builder = Builder {
        base: text.as_ptr().addr() - start,
        parsed: Parsed::empty(start),
    };
    builder.parsed.root = builder.node(text, depth)?;
    Ok(builder.parsed)
}

/// Finds the values in a mapping's `items`, and builds no tree.
pub fn layout(text: &str) -> Option<Layout> {
    const KEY: &str = "\"items\"";
    // This spares most documents a second pass.
    memchr::memmem::find(text.as_bytes(), KEY.as_bytes())?;
    let span = |value: RawJson| {
        let start = value.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + value.get().len()
    };
    let Pairs(pairs) = serde_json::from_str(text).ok()?;
    let (key, value) = pairs.into_iter().find(|(key, _)| key.get() == KEY)?;
    let items: Vec<RawJson> = serde_json::from_str(value.get()).ok()?;
    Some(Layout {
        key: span(key).start,
        value: span(value),
        items: items.into_iter().map(span).collect(),
    })
}

struct Builder<'a> {
    /// The address of the file's first byte.
    base: usize,
    parsed: Parsed<'a>,
}

impl<'a> Builder<'a> {
    fn node(&mut self, json: &'a str, depth: usize) -> Result<Node<'a>, Problem> {
        let start = json.as_ptr().addr() - self.base;
        let span = start..start + json.len();
        check_depth(depth, start)?;
        let problem = |error: serde_json::Error| Problem::new(start, without_position(&error));
        let content = match json.bytes().next() {
            Some(b'{') => {
                let mut entries = Vec::new();
                for (key, value) in serde_json::from_str::<Pairs>(json).map_err(problem)?.0 {
                    let Node {
                        content: Content::Text(key),
                        span: key_span,
                        ..
                    } = self.node(key.get(), depth)?
                    else {
                        continue;
                    };
                    entries.push(Entry {
                        key,
                        key_span,
                        value: self.node(value.get(), depth + 1)?,
                        is_merged: false,
                    });
                }
                return Ok(Node::mapping(
                    entries,
                    true,
                    span,
                    &mut self.parsed.duplicates,
                ));
            }
            Some(b'[') => {
                let items: Vec<RawJson> = serde_json::from_str(json).map_err(problem)?;
                Content::List(
                    items
                        .into_iter()
                        .map(|item| self.node(item.get(), depth + 1))
                        .collect::<Result<_, _>>()?,
                )
            }
            Some(b'"') if json.contains('\\') => {
                Content::Text(Cow::Owned(serde_json::from_str(json).map_err(problem)?))
            }
            Some(b'"') => Content::Text(Cow::Borrowed(json.trim_matches('"'))),
            Some(b'n') => Content::Null,
            Some(first @ (b't' | b'f')) => Content::Bool(first == b't'),
            _ => {
                let number: serde_json::Number = serde_json::from_str(json).map_err(problem)?;
                let as_sent = match number.as_f64() {
                    Some(value) if number.is_f64() => scalar::float(value),
                    _ => None,
                };
                Content::Number(as_sent.unwrap_or(number))
            }
        };
        Ok(Node::new(content, span))
    }
}

/// A mapping in order, duplicates included.
struct Pairs<'a>(Vec<(RawJson<'a>, RawJson<'a>)>);

impl<'de> Deserialize<'de> for Pairs<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Pairs<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(pair) = map.next_entry()? {
            self.0.push(pair);
        }
        Ok(self)
    }
}
