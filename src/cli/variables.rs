//! Placeholders such as `${UID}`, which `envsubst` or Flux fills in after the check.

use json_patch::jsonptr::Token;
use memchr::memmem;
use serde::Deserialize;
use serde_json::Value;

use crate::engine::embedded_pods;
use crate::object::Template;
use crate::raw_json::RawJson;
use crate::settings::Settings;
use crate::sources::inputs::Read;

/// A rule reads all that lies under these keys.
const READ_WHOLE: [&str; 1] = ["securityContext"];
/// A rule reads these keys' values, or something inside them, and a string can't stand for that.
const NEVER_TEXT: [&str; 13] = [
    "automountServiceAccountToken",
    "containerPort",
    "containers",
    "ephemeralContainers",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "hostUsers",
    "initContainers",
    "ports",
    "spec",
    "volumes",
];

/// An object with pods, less the fields whose values aren't known yet.
pub struct WithoutVariables {
    pub object: Value,
    /// A JSON pointer to each such field.
    pub removed: Vec<String>,
}

/// `None` if no rule would read a placeholder. The rest of the object can still be found wanting.
pub fn remove(read: &Read, settings: &Settings) -> Option<WithoutVariables> {
    if !read.describes_pods(settings) || !may_have_one(&read.json) {
        return None;
    }
    let mut object = read.value().ok()?;
    let removed = remove_below(&mut object, false);
    (!removed.is_empty()).then_some(WithoutVariables { object, removed })
}

/// Many pods have `${` in a script. This spares them a tree. `json` has no white space between its tokens.
fn may_have_one(json: &str) -> bool {
    let values_of = |key: &str| {
        let lead = format!("\"{key}\":");
        let starts = memmem::find_iter(json.as_bytes(), &lead);
        let values = starts.filter_map(|start| json.get(start + lead.len()..));
        values.collect::<Vec<_>>()
    };
    let holds_one = |rest: &str| {
        let value = RawJson::deserialize(&mut serde_json::Deserializer::from_str(rest));
        value.map_or(true, |value| value.get().contains("${"))
    };
    let is_text = |rest: &str| rest.starts_with('"');
    memmem::find(json.as_bytes(), b"${").is_some()
        && (READ_WHOLE.into_iter().flat_map(values_of).any(holds_one)
            || NEVER_TEXT.into_iter().flat_map(values_of).any(is_text))
}

impl WithoutVariables {
    /// How many of the object's pods have lost no field.
    pub fn whole_pods(&self, read: &Read, settings: &Settings) -> usize {
        let count = read.view(&self.object.to_string(), |item| {
            let mut pods = embedded_pods(item, settings).found;
            if let Some(row) = settings.kinds.get(item.kind) {
                pods.extend(Template::find_all(item.object, &row.pod_paths)?);
            }
            // A field outside every pod may be a default for any of them, unless it was a PodSpec.
            let is_shared = |field: &String| {
                !field.ends_with("/spec") && !pods.iter().any(|pod| is_part_of(pod, field))
            };
            if self.removed.iter().any(is_shared) {
                return Ok(0);
            }
            pods.retain(|pod| !self.removed.iter().any(|field| is_part_of(pod, field)));
            Ok(pods.len())
        });
        count.unwrap_or(0)
    }
}

fn is_part_of(pod: &Template, field: &str) -> bool {
    let mut parts = pod.embedding.origins.values().chain([&pod.path]);
    parts.any(|part| {
        let below = field.strip_prefix(part.as_str());
        below.is_some_and(|below| below.is_empty() || below.starts_with('/'))
    })
}

/// Gives the pointers, from `value`, to the fields that it removed.
fn remove_below(value: &mut Value, is_read: bool) -> Vec<String> {
    let mut removed = Vec::new();
    let mut keeps = |step: Token, inner: &mut Value, is_read: bool, is_never_text: bool| {
        let is_variable = inner.as_str().is_some_and(|text| text.contains("${"));
        let is_removed = is_variable && (is_read || is_never_text);
        let below = if is_removed {
            vec![String::new()]
        } else {
            remove_below(inner, is_read)
        };
        removed.extend(
            below
                .iter()
                .map(|below| format!("/{}{below}", step.encoded())),
        );
        // An empty `seLinuxOptions` would be refused, though the one that is deployed may not be.
        let is_emptied = is_read
            && step.encoded() != "securityContext"
            && !below.is_empty()
            && inner.as_object().is_some_and(serde_json::Map::is_empty);
        !is_removed && !is_emptied
    };
    match value {
        Value::Object(fields) => fields.retain(|key, inner| {
            let is_read = is_read || READ_WHOLE.contains(&key.as_str());
            keeps(
                Token::new(key),
                inner,
                is_read,
                NEVER_TEXT.contains(&key.as_str()),
            )
        }),
        Value::Array(items) => {
            let mut indexes = 0_usize..;
            items.retain_mut(|inner| {
                keeps(indexes.next().unwrap_or(0).into(), inner, is_read, false)
            });
        }
        _ => {}
    }
    removed
}
