//! Text with JSONPath placeholders, such as `{.spec.clusterName}.{.spec.baseDomain}`.

use std::sync::Arc;

use jsonpath_rust::parser::model::JpQuery;
use jsonpath_rust::parser::parse_json_path;
use jsonpath_rust::query::js_path_process;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{MAX_BYTES_OF_KEYS, MAX_KEY_BYTES, MAX_KEYS};
use crate::object::json::tree;
use crate::object::{Fields, Invalid, Item, parse};
use crate::text::quote;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct KeyTemplate {
    parts: Vec<Part>,
    pointer: Arc<str>,
}

#[derive(Clone, Debug)]
enum Part {
    Literal(String),
    Path {
        /// The plain fields that the query starts with. Nothing outside them is read.
        fields: Vec<String>,
        query: JpQuery,
    },
}

impl TryFrom<String> for KeyTemplate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut pointer = None;
        let mut rest = text.as_str();
        while let Some((literal, after)) = rest.split_once('{') {
            let (path, after) = after.split_once('}').ok_or("a { is never closed")?;
            let path = path.trim().trim_start_matches('$');
            let fields = leading_fields(path);
            if fields.is_empty() {
                return Err(format!(
                    "{} must start with a field, as {{.spec.name}} does",
                    quote(path)
                ));
            }
            if path.contains('$') {
                return Err(format!("{} may refer only to @ in a filter", quote(path)));
            }
            let query = parse_json_path(&format!("${path}")).map_err(|_| {
                format!(
                    "{} is not JSONPath; write a key with dots, dashes or slashes as ['example.com/name']",
                    quote(path)
                )
            })?;
            pointer.get_or_insert_with(|| format!("/{}", fields.join("/")));
            parts.extend([
                Part::Literal(literal.to_owned()),
                Part::Path { fields, query },
            ]);
            rest = after;
        }
        let pointer = pointer
            .ok_or("expected a placeholder such as {.spec.name}")?
            .into();
        parts.push(Part::Literal(rest.to_owned()));
        Ok(Self { parts, pointer })
    }
}

/// `spec` and `items` for `.spec.items[*].name`. The chart finds what a key depends on the same way.
fn leading_fields(path: &str) -> Vec<String> {
    let ends_fields = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && !"._".contains(c);
    let plain = path
        .split(ends_fields)
        .next()
        .and_then(|plain| plain.strip_prefix('.'))
        .unwrap_or_default();
    plain
        .split('.')
        .take_while(|field| !field.is_empty())
        .map(str::to_owned)
        .collect()
}

/// What is left of one object's limits on its keys.
pub struct Room {
    keys: usize,
    bytes: usize,
}

impl Default for Room {
    fn default() -> Self {
        Self {
            keys: MAX_KEYS,
            bytes: MAX_BYTES_OF_KEYS,
        }
    }
}

impl KeyTemplate {
    /// A JSON pointer to the first field that it reads.
    pub fn pointer(&self) -> &Arc<str> {
        &self.pointer
    }

    /// Every combination of the placeholders' values, and none if one is empty.
    pub fn expand(&self, item: Item, room: &mut Room) -> Result<Vec<String>, Invalid> {
        let past = |limit: String| Invalid::new(&*self.pointer, limit);
        let mut choices = Vec::with_capacity(self.parts.len());
        for part in &self.parts {
            choices.push(match part {
                Part::Literal(text) => vec![text.clone()],
                Part::Path { fields, query } => {
                    let document = cut_down_to(item, fields)?;
                    let found = js_path_process(query, &document)
                        .map_err(|error| past(error.to_string()))?;
                    found
                        .into_iter()
                        .flat_map(|found| items(found.val()))
                        .filter_map(text)
                        .collect()
                }
            });
        }
        let count = choices
            .iter()
            .fold(1_usize, |count, values| count.saturating_mul(values.len()));
        let longest: usize = choices
            .iter()
            .filter_map(|values| values.iter().map(String::len).max())
            .sum();
        if count == 0 {
            return Ok(Vec::new());
        }
        if count > room.keys {
            return Err(past(format!(
                "the object is past the limit of {MAX_KEYS} keys"
            )));
        }
        if longest > MAX_KEY_BYTES {
            return Err(past(format!(
                "a key is past the limit of {MAX_KEY_BYTES} bytes"
            )));
        }
        // Each value is part of an equal share of the keys.
        let bytes_from = |values: &Vec<String>| {
            values.iter().map(String::len).sum::<usize>() * (count / values.len())
        };
        let bytes: usize = choices.iter().map(bytes_from).sum();
        if bytes > room.bytes {
            return Err(past(format!(
                "its keys are past the limit of {} MiB in all",
                MAX_BYTES_OF_KEYS >> 20
            )));
        }
        room.keys -= count;
        room.bytes -= bytes;
        Ok(choices.iter().fold(vec![String::new()], |starts, values| {
            starts
                .iter()
                .flat_map(|start| {
                    values
                        .iter()
                        .map(move |value| [start.as_str(), value].concat())
                })
                .collect()
        }))
    }
}

/// The object with only what stands under `fields`, so that padding elsewhere can't make it unreadable.
fn cut_down_to(item: Item, fields: &[String]) -> Result<Value, Invalid> {
    if fields == ["metadata", "namespace"] {
        // A manifest may leave it out.
        return Ok(json!({"metadata": {"namespace": item.namespace}}));
    }
    let mut found = None;
    let mut path = String::new();
    for field in fields {
        found = match found {
            None => item
                .object
                .fields
                .get(field.as_str())
                .map(|value| value.get()),
            Some(parent) if str::starts_with(parent, '{') => parse::<Fields>(parent, &path)?
                .get(field.as_str())
                .map(|value| value.get()),
            Some(_) => None,
        };
        if found.is_none() {
            return Ok(Value::Null);
        }
        path.extend(["/", field]);
    }
    let mut value = tree(found.unwrap_or("null"), &path)?;
    if let (Value::Object(metadata), "/metadata") = (&mut value, path.as_str()) {
        metadata.insert("namespace".to_owned(), item.namespace.into());
    }
    Ok(fields.iter().rev().fold(value, |inner, field| {
        Value::from_iter([(field.as_str(), inner)])
    }))
}

fn items(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
