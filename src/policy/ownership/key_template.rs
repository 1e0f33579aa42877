//! Text with JSONPath placeholders, such as `{.spec.clusterName}.{.spec.baseDomain}`.

use std::sync::Arc;

use jsonpath_rust::parser::model::JpQuery;
use jsonpath_rust::parser::parse_json_path;
use jsonpath_rust::query::js_path_process;
use serde::Deserialize;
use serde_json::Value;

use super::{MAX_KEY_BYTES, MAX_KEYS};
use crate::policy::view::Invalid;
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
    Path { root: String, query: JpQuery },
}

impl TryFrom<String> for KeyTemplate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (mut parts, mut pointer, mut rest) = (Vec::new(), None, text.as_str());
        while let Some((literal, after)) = rest.split_once('{') {
            let (path, after) = after.split_once('}').ok_or("a { is never closed")?;
            let path = path.trim().trim_start_matches('$');
            let plain =
                path.split(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c)).next().unwrap_or_default();
            // The chart finds what a key depends on from this plain start.
            let root =
                plain.strip_prefix('.').and_then(|fields| fields.split('.').next()).filter(|root| !root.is_empty());
            let root =
                root.ok_or_else(|| format!("{} must start with a field, as {{.spec.name}} does", quote(path)))?;
            if path.contains('$') {
                return Err(format!("{} may refer only to @ in a filter", quote(path)));
            }
            let query = parse_json_path(&format!("${path}")).map_err(|_| {
                format!(
                    "{} is not JSONPath; write a key with dots, dashes or slashes as ['example.com/name']",
                    quote(path)
                )
            })?;
            parts.extend([Part::Literal(literal.to_owned()), Part::Path { root: root.to_owned(), query }]);
            pointer.get_or_insert_with(|| plain.trim_end_matches('.').replace('.', "/"));
            rest = after;
        }
        let pointer = pointer.ok_or("expected a placeholder such as {.spec.name}")?.into();
        parts.push(Part::Literal(rest.to_owned()));
        Ok(Self { parts, pointer })
    }
}

impl KeyTemplate {
    /// A JSON pointer to the first field that it reads.
    pub fn pointer(&self) -> &Arc<str> {
        &self.pointer
    }

    /// The top-level fields that it reads.
    pub fn roots(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Path { root, .. } => Some(root.as_str()),
            Part::Literal(_) => None,
        })
    }

    /// Every combination of the placeholders' values: none if one is empty, and at most `room`.
    pub fn expand(&self, document: &Value, room: usize) -> Result<Vec<String>, Invalid> {
        let invalid = |problem: String| Invalid::new(&*self.pointer, problem);
        let mut choices = Vec::with_capacity(self.parts.len());
        for part in &self.parts {
            choices.push(match part {
                Part::Literal(text) => vec![text.clone()],
                Part::Path { query, .. } => {
                    let found = js_path_process(query, document).map_err(|error| invalid(error.to_string()))?;
                    found.into_iter().flat_map(|found| items(found.val())).filter_map(text).collect()
                }
            });
        }
        let count = choices.iter().fold(1_usize, |count, values| count.saturating_mul(values.len()));
        let longest: usize = choices.iter().filter_map(|values| values.iter().map(String::len).max()).sum();
        if count == 0 {
            return Ok(Vec::new());
        }
        if count > room {
            return Err(invalid(format!("the object is past the limit of {MAX_KEYS} keys")));
        }
        if longest > MAX_KEY_BYTES {
            return Err(invalid(format!("a key is past the limit of {MAX_KEY_BYTES} bytes")));
        }
        Ok(choices.iter().fold(vec![String::new()], |starts, values| {
            starts.iter().flat_map(|start| values.iter().map(move |value| [start.as_str(), value].concat())).collect()
        }))
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
