//! Placeholders such as `${UID}`, which `envsubst` or Flux fills in after the check.

use json_patch::jsonptr::Token;
use serde_json::Value;

use crate::engine::Offline;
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
    /// A JSON pointer to the first such field.
    pub first: String,
}

/// `None` if no rule would read a placeholder. The rest of the object can still be found wanting.
pub fn remove(read: &Read, offline: &Offline) -> Option<WithoutVariables> {
    let row = offline.facts.settings.kinds.get(read.manifest.kind())?;
    if !row.describes_pods() || !may_have_variable(&read.json) {
        return None;
    }
    let mut object: Value = serde_json::from_str(&read.json).ok()?;
    let first = remove_below(&mut object, false)?;
    Some(WithoutVariables { object, first })
}

/// Scripts and settings are full of `${`, so this looks only for one in a string's first word, and
/// not under the keys that hold those. It spares most objects a tree.
fn may_have_variable(json: &str) -> bool {
    const KEYS_OF_TEXT: [&str; 2] = [r#""value":""#, r#""image":""#];
    let is_in_word =
        |character: char| character.is_ascii_alphanumeric() || "_-./:,".contains(character);
    memchr::memmem::find_iter(json.as_bytes(), "${").any(|start| {
        let before = json
            .get(..start)
            .unwrap_or_default()
            .trim_end_matches(is_in_word);
        before.ends_with('"')
            && !before.ends_with("\\\"")
            && !KEYS_OF_TEXT.iter().any(|key| before.ends_with(key))
    })
}

/// Gives the pointer, from `value`, to the first field that it removed.
fn remove_below(value: &mut Value, is_read: bool) -> Option<String> {
    let mut first = None;
    let mut keeps = |step: Token, inner: &mut Value, is_read: bool, is_never_text: bool| {
        let is_variable = inner.as_str().is_some_and(|text| text.contains("${"));
        let is_removed = is_variable && (is_read || is_never_text);
        let below = if is_removed {
            Some(String::new())
        } else {
            remove_below(inner, is_read)
        };
        if let Some(below) = below {
            first.get_or_insert_with(|| format!("/{}{below}", step.encoded()));
        }
        !is_removed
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
    first
}
