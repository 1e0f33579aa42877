//! Prepares the objects that hold pods in unusual ways: OpenShift's Templates, unknown kinds, and text.

use std::collections::HashMap;
use std::ops::Range;

use json_patch::jsonptr::Token;
use serde_json::Value;

use super::Manifest;
use crate::object::{CONTAINER_LISTS, Kind};
use crate::yaml::{Content, Entry, Node};

/// The most text that parameters may add to one Template. Past it, references stay as written.
const MAX_ADDED_BYTES: usize = 1 << 20;

/// Whether a list of containers stands anywhere outside an object's status.
pub fn has_containers(manifest: &Manifest) -> bool {
    fn is_in(node: &Node) -> bool {
        match &node.content {
            Content::List(items) => items.iter().any(is_in),
            _ => node.entries().iter().any(|entry| {
                let is_list = matches!(entry.value.content, Content::List(_));
                (is_list && CONTAINER_LISTS.contains(&&*entry.key))
                    || (entry.key != "status" && is_in(&entry.value))
            }),
        }
    }
    manifest.kind_name != "CustomResourceDefinition" && is_in(&manifest.node)
}

/// A pointer to the first string that spells out a pod, as in a ConfigMap or a step that applies a manifest.
pub fn pod_in_text(manifest: &Manifest) -> Option<String> {
    fn find(node: &Node) -> Option<String> {
        match &node.content {
            Content::Text(text) => spells_out_pod(text).then(String::new),
            Content::List(items) => (items.iter().enumerate())
                .find_map(|(index, item)| Some(format!("/{index}{}", find(item)?))),
            // An annotation may hold a copy of the object itself.
            _ => (node.entries().iter())
                .filter(|entry| !matches!(&*entry.key, "metadata" | "status"))
                .find_map(|entry| {
                    let below = find(&entry.value)?;
                    Some(format!("/{}{below}", Token::new(&*entry.key).encoded()))
                }),
        }
    }
    // A schema's descriptions have examples.
    (manifest.kind_name != "CustomResourceDefinition").then(|| find(&manifest.node))?
}

fn spells_out_pod(text: &str) -> bool {
    const SHORTEST: usize = "containers: [{image: a}]".len();
    let is_key = |line: &str| line.trim_start().starts_with("containers:");
    text.len() >= SHORTEST
        && text.contains("containers")
        && text.contains("image")
        && (text.contains("\"containers\":") || text.lines().any(is_key))
}

/// Does to a Template's objects what `oc process` would. A parameter with no default stays as written.
pub fn fill_in_parameters(manifest: &mut Manifest) {
    let Kind {
        group: "" | "template.openshift.io",
        name: "Template",
    } = manifest.kind()
    else {
        return;
    };
    let mut parameters = Parameters {
        defaults: HashMap::new(),
        bytes_left: MAX_ADDED_BYTES,
    };
    if let Some(Content::List(items)) = manifest.node.get("parameters").map(|node| &node.content) {
        parameters.defaults = items.iter().filter_map(default_of).collect();
    }
    if let Content::Mapping { entries, .. } = &mut manifest.node.content {
        for entry in entries.iter_mut().filter(|entry| entry.key == "objects") {
            parameters.fill_in(&mut entry.value);
        }
    }
}

fn default_of(parameter: &Node) -> Option<(String, String)> {
    let is_required = parameter
        .get("required")
        .is_some_and(|node| matches!(node.content, Content::Bool(true)));
    let needs_value = is_required || parameter.text("generate").is_some();
    let value = match &parameter.get("value")?.content {
        Content::Text(text) if !(text.is_empty() && needs_value) => text.to_string(),
        Content::Number(number) => number.to_string(),
        Content::Bool(value) => value.to_string(),
        _ => return None,
    };
    Some((parameter.text("name")?.to_string(), value))
}

struct Parameters {
    defaults: HashMap<String, String>,
    bytes_left: usize,
}

impl Parameters {
    fn fill_in(&mut self, node: &mut Node) {
        match &mut node.content {
            Content::List(items) => items.iter_mut().for_each(|item| self.fill_in(item)),
            Content::Mapping { entries, .. } => {
                for entry in entries {
                    self.fill_in(&mut entry.value);
                }
            }
            Content::Text(text) if text.contains("${") => {
                let whole = text
                    .strip_prefix("${{")
                    .and_then(|rest| rest.strip_suffix("}}"));
                // `${{X}}` is the value as JSON, or as a string if it is no JSON.
                node.content = match whole.and_then(|name| self.value_of(name)) {
                    Some(value) => {
                        let parsed = serde_json::from_str(&value).unwrap_or(Value::String(value));
                        content_of(parsed, &node.span)
                    }
                    None => Content::Text(self.in_text(text).into()),
                };
            }
            _ => {}
        }
    }

    /// Replaces each `${X}`.
    fn in_text(&mut self, text: &str) -> String {
        let mut parts = text.split("${");
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let reference = part.split_once('}');
            match reference.and_then(|(name, rest)| Some((self.value_of(name)?, rest))) {
                Some((value, rest)) => filled.extend([&value, rest]),
                None => filled.extend(["${", part]),
            }
        }
        filled
    }

    fn value_of(&mut self, name: &str) -> Option<String> {
        let value = self.defaults.get(name)?;
        self.bytes_left = self.bytes_left.checked_sub(value.len())?;
        Some(value.clone())
    }
}

/// Every part of the value stands where the reference to it does.
fn content_of<'a>(value: Value, span: &Range<usize>) -> Content<'a> {
    let node = |value| Node::new(content_of(value, span), span.clone());
    match value {
        Value::Null => Content::Null,
        Value::Bool(value) => Content::Bool(value),
        Value::Number(number) => Content::Number(number),
        Value::String(text) => Content::Text(text.into()),
        Value::Array(items) => Content::List(items.into_iter().map(node).collect()),
        Value::Object(fields) => {
            let entry = |(key, value): (String, Value)| Entry {
                key: key.into(),
                key_span: span.clone(),
                value: node(value),
                is_merged: false,
            };
            Content::Mapping {
                entries: fields.into_iter().map(entry).collect(),
                is_flow: true,
            }
        }
    }
}
