//! A parsed document in which every value knows where it stands.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use json_patch::jsonptr::Pointer;
use serde::{Serialize, Serializer};

use super::Problem;
use crate::text::quote;

#[derive(Clone, Debug)]
pub struct Node<'a> {
    pub content: Content<'a>,
    /// Its bytes in the file.
    pub span: Range<usize>,
    /// Not zero where the text has an anchor, or came through an alias of one.
    pub anchor: usize,
}

#[derive(Clone, Debug)]
pub enum Content<'a> {
    Null,
    Bool(bool),
    Number(serde_json::Number),
    Text(Cow<'a, str>),
    List(Vec<Node<'a>>),
    Mapping {
        entries: Vec<Entry<'a>>,
        is_flow: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub key: Cow<'a, str>,
    pub key_span: Range<usize>,
    pub value: Node<'a>,
    /// It came from another mapping, through `<<`.
    pub is_merged: bool,
}

impl<'a> Node<'a> {
    pub fn new(content: Content<'a>, span: Range<usize>) -> Self {
        Self {
            content,
            span,
            anchor: 0,
        }
    }

    /// A mapping in which the last of two equal keys wins, with a warning for each that loses.
    pub fn mapping(
        mut entries: Vec<Entry<'a>>,
        is_flow: bool,
        span: Range<usize>,
        duplicates: &mut Vec<Problem>,
    ) -> Self {
        let is_repeated = |(index, entry): (usize, &Entry)| {
            entries
                .iter()
                .take(index)
                .any(|other| other.key == entry.key)
        };
        if entries.len() > 16 || entries.iter().enumerate().any(is_repeated) {
            let mut last: HashMap<&str, usize> = HashMap::with_capacity(entries.len());
            let mut is_kept = vec![true; entries.len()];
            for (index, entry) in entries.iter().enumerate() {
                let Some(loser) = last.insert(&entry.key, index) else {
                    continue;
                };
                if let Some(is_kept) = is_kept.get_mut(loser) {
                    *is_kept = false;
                }
                if !entry.is_merged && entries.get(loser).is_some_and(|loser| !loser.is_merged) {
                    let message = format!(
                        "the key {} stands twice, and only this value counts",
                        quote(&entry.key)
                    );
                    duplicates.push(Problem::new(entry.key_span.start, message));
                }
            }
            let mut is_kept = is_kept.into_iter();
            entries.retain(|_| is_kept.next().unwrap_or(true));
        }
        Self::new(Content::Mapping { entries, is_flow }, span)
    }

    pub fn entries(&self) -> &[Entry<'a>] {
        if let Content::Mapping { entries, .. } = &self.content {
            entries
        } else {
            &[]
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry<'a>> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).map(|entry| &entry.value)
    }

    /// The string at a key, unless it is absent, empty or something else.
    pub fn text(&self, key: &str) -> Option<&Cow<'a, str>> {
        match &self.get(key)?.content {
            Content::Text(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    /// The steps of a JSON pointer that exist: each one's node and, in a mapping, its entry.
    pub fn descend<'n>(
        &'n self,
        pointer: &'n str,
    ) -> impl Iterator<Item = (&'n Self, Option<&'n Entry<'a>>)> {
        let tokens = Pointer::parse(pointer)
            .into_iter()
            .flat_map(Pointer::tokens);
        tokens.scan(self, |node, token| {
            let step = if let Content::List(items) = &node.content {
                (items.get(token.encoded().parse::<usize>().ok()?)?, None)
            } else {
                node.entry(&token.decoded())
                    .map(|entry| (&entry.value, Some(entry)))?
            };
            *node = step.0;
            Some(step)
        })
    }

    /// The bytes to point at for a JSON pointer: a scalar, or else the key of what is nearest.
    pub fn locate(&self, pointer: &str) -> Range<usize> {
        match self.descend(pointer).last().unwrap_or((self, None)) {
            (
                Self {
                    content: Content::Null | Content::List(_) | Content::Mapping { .. },
                    ..
                },
                Some(entry),
            ) => entry.key_span.clone(),
            (node, _) => node
                .entries()
                .first()
                .map_or(&node.span, |first| &first.key_span)
                .clone(),
        }
    }

    pub fn to_json(&self) -> String {
        // Keys are strings and numbers are finite, so this can't fail.
        serde_json::to_string(self).unwrap_or_default()
    }

    /// A copy of a mapping with only these keys.
    #[must_use]
    pub fn with_only(&self, keys: &[&str]) -> Self {
        let entries = self
            .entries()
            .iter()
            .filter(|entry| keys.contains(&&*entry.key));
        let content = Content::Mapping {
            entries: entries.cloned().collect(),
            is_flow: false,
        };
        Self::new(content, self.span.clone())
    }
}

impl Serialize for Node<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.content {
            Content::Null => serializer.serialize_unit(),
            Content::Bool(value) => value.serialize(serializer),
            Content::Number(number) => number.serialize(serializer),
            Content::Text(text) => text.serialize(serializer),
            Content::List(items) => items.serialize(serializer),
            Content::Mapping { entries, .. } => {
                serializer.collect_map(entries.iter().map(|entry| (&entry.key, &entry.value)))
            }
        }
    }
}
