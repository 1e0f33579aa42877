//! Compares two renders, to prove that a values file or a component does nothing but the repairs.

use std::collections::BTreeSet;

use json_patch::jsonptr::Token;
use serde_json::Value;

use super::rendered::Object;
use super::users;
use crate::object::field_name;
use crate::text::quote;

/// An object's index in a render, and a JSON pointer into it.
pub type Field = (usize, String);

/// What is rendered with no fix.
pub struct Original {
    pub objects: Vec<Object>,
    /// What differs from one render to the next, such as a random password.
    random: BTreeSet<Field>,
}

/// Why a render won't do.
#[derive(Debug, thiserror::Error)]
pub enum Harm {
    #[error("would add or remove objects")]
    Objects,
    #[error("would also change {field} of {object}")]
    Change { object: String, field: String },
    #[error("would let {0} run as root, as runAsNonRoot can't be set in its place")]
    Root(String),
}

impl Original {
    /// `again` is a second render of the same input, or empty if nothing in it is random.
    pub fn new(objects: Vec<Object>, again: &[Object]) -> Self {
        let mut random = BTreeSet::new();
        for (index, (one, other)) in objects.iter().zip(again).enumerate() {
            let pointers = differences(&one.value, &other.value);
            random.extend(pointers.into_iter().map(|pointer| (index, pointer)));
        }
        Self { objects, random }
    }

    /// The fields that should go, each with its value.
    pub fn refused(&self) -> impl Iterator<Item = (Field, &Value)> {
        self.objects.iter().enumerate().flat_map(|(index, object)| {
            let pointers = object.removals().iter();
            pointers.map(move |pointer| ((index, pointer.clone()), at(&object.value, pointer)))
        })
    }

    /// The refused fields that another render still has, if it differs by nothing but repairs.
    pub fn compare(&self, render: &[Object]) -> Result<BTreeSet<Field>, Harm> {
        if render.len() != self.objects.len() {
            return Err(Harm::Objects);
        }
        for (index, (old, new)) in self.objects.iter().zip(render).enumerate() {
            let object = || format!("{} {}", old.kind(), quote(old.name()));
            for pointer in differences(&old.value, &new.value) {
                if !is_repair(old, &new.value, &pointer)
                    && !is_checksum(&pointer)
                    && !self.random.contains(&(index, pointer.clone()))
                {
                    // The keys of a Secret are as private as its values.
                    let field = match old.kind() {
                        "Secret" => "the content".to_owned(),
                        _ => field_name(&pointer),
                    };
                    let object = object();
                    return Err(Harm::Change { object, field });
                }
            }
            if old.repair.is_some()
                && !is_exactly_repaired(old, &new.value)
                && (users::gets_worse(&old.value, &new.value)
                    || has_unguarded_removal(old, &new.value))
            {
                return Err(Harm::Root(object()));
            }
        }
        let fields = self.refused().map(|(field, _)| field);
        Ok(fields
            .filter(|field| !value_of(render, field).is_null())
            .collect())
    }
}

/// Null if there is none.
pub fn value_of<'a>(render: &'a [Object], (index, pointer): &Field) -> &'a Value {
    let object = render.get(*index);
    object.map_or(&Value::Null, |object| at(&object.value, pointer))
}

/// Null if there is none.
pub fn at<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    value.pointer(pointer).unwrap_or(&Value::Null)
}

/// The repair itself keeps root out, and knows better which containers an operator gives which pod.
fn is_exactly_repaired(old: &Object, new: &Value) -> bool {
    let mut expected = old.value.clone();
    let repair = old.repair.as_ref();
    repair.is_some_and(|repair| repair.apply(&mut expected).is_some()) && expected == *new
}

/// Whether a difference removes a refused field, or stands in for one.
fn is_repair(old: &Object, new: &Value, pointer: &str) -> bool {
    let is_removed = |removal: &String| {
        let below = pointer.strip_prefix(removal.as_str());
        below.is_some_and(|below| below.is_empty() || below.starts_with('/'))
            && at(new, removal).is_null()
    };
    match pointer.rsplit_once('/') {
        _ if old.repair.is_none() => false,
        Some((_, "runAsNonRoot")) => at(new, pointer) == true,
        Some((context, "supplementalGroups")) => {
            let groups = at(&old.value, pointer).as_array();
            let mut groups = groups.cloned().unwrap_or_default();
            groups.push(at(&old.value, context)["fsGroup"].clone());
            at(new, pointer).as_array() == Some(&groups)
        }
        _ => old.removals().iter().any(is_removed),
    }
}

/// An operator may have its own name for a security context. Who inherits from that is unknown,
/// so it must forbid root itself once it has lost its UID.
fn has_unguarded_removal(old: &Object, new: &Value) -> bool {
    let removals = old.removals().iter();
    removals
        .filter_map(|pointer| pointer.strip_suffix("/runAsUser"))
        .filter(|context| !context.ends_with("/securityContext"))
        .map(|context| at(new, context))
        .any(|context| context["runAsUser"].is_null() && context["runAsNonRoot"] != true)
}

/// Charts put a hash of their values in an annotation, so that a change restarts the pods.
fn is_checksum(pointer: &str) -> bool {
    let annotation = pointer.split_once("/template/metadata/annotations/");
    annotation.is_some_and(|(_, key)| key.starts_with("checksum"))
}

/// The pointers to the deepest values that differ. As in Kubernetes, a null is no value.
fn differences(old: &Value, new: &Value) -> Vec<String> {
    let mut found = Vec::new();
    collect_differences(old, new, "", &mut found);
    found
}

fn collect_differences(old: &Value, new: &Value, pointer: &str, found: &mut Vec<String>) {
    if old == new {
        return;
    }
    // An empty security context says the same as none. That isn't so of `emptyDir: {}`.
    let is_mapping = |value: &Value| {
        value.is_object() || (value.is_null() && pointer.ends_with("ecurityContext"))
    };
    match (old, new) {
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                collect_differences(old, new, &format!("{pointer}/{index}"), found);
            }
        }
        _ if is_mapping(old) && is_mapping(new) => {
            let mappings = [old, new].into_iter().filter_map(Value::as_object);
            let keys: BTreeSet<&String> = mappings.flat_map(serde_json::Map::keys).collect();
            for key in keys {
                let pointer = format!("{pointer}/{}", Token::new(key).encoded());
                collect_differences(&old[key], &new[key], &pointer, found);
            }
        }
        _ => found.push(pointer.to_owned()),
    }
}
