//! The text of a Kustomize component.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::cli::fix::proof::at;
use crate::cli::fix::rendered::Object;
use crate::cli::fix::root::{inline, word};
use crate::engine::Repair;
use crate::text::printable;

/// What the overlay adds to each name after its components have applied.
#[derive(Default)]
pub struct Renaming<'a> {
    pub prefix: &'a str,
    pub suffix: &'a str,
}

/// One JSON patch for each object that has a repair. Unlike a merge, it works on any kind's lists.
pub fn write(objects: &[Object], renaming: &Renaming, usage: &str) -> String {
    let mut lines = vec![
        "# Written by tenure fix.".to_owned(),
        format!("# To use it, {}", printable(usage)),
        "apiVersion: kustomize.config.k8s.io/v1alpha1".to_owned(),
        "kind: Component".to_owned(),
        "patches:".to_owned(),
    ];
    for object in objects {
        if let Some(repair) = &object.repair {
            lines.push(format!("- target: {}", target(object, objects, renaming)));
            lines.push("  patch: |-".to_owned());
            let operations = operations(&object.value, repair).into_iter();
            lines.extend(operations.map(|operation| format!("    - {{{operation}}}")));
        }
    }
    lines.join("\n") + "\n"
}

fn target(object: &Object, all: &[Object], renaming: &Renaming) -> String {
    let name = object.name().strip_prefix(renaming.prefix);
    let name = name.and_then(|name| name.strip_suffix(renaming.suffix));
    let mut fields = vec![
        ("kind", object.kind()),
        ("name", name.unwrap_or(object.name())),
    ];
    let is_namesake =
        |other: &&Object| other.kind() == object.kind() && other.name() == object.name();
    if all.iter().filter(is_namesake).count() > 1 {
        let namespace = Some(object.text("/metadata/namespace")).filter(|name| !name.is_empty());
        fields.push(("namespace", namespace.unwrap_or("default")));
    }
    let field = |(key, text)| format!("{key}: {}", word(&as_pattern(text)));
    let fields: Vec<String> = fields.into_iter().map(field).collect();
    format!("{{{}}}", fields.join(", "))
}

/// Kustomize reads a target as regular expressions.
fn as_pattern(text: &str) -> String {
    let mut pattern = String::new();
    for character in text.chars() {
        if r"\.+*?()|[]{}^$".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    pattern
}

fn operations(object: &Value, repair: &Repair) -> Vec<String> {
    let mut operations = Vec::new();
    let mut push = |verb: &str, pointer: &str, value: Option<&Value>| {
        let value = value.map_or_else(String::new, |value| format!(", value: {}", inline(value)));
        operations.push(format!("op: {verb}, path: {}{value}", word(pointer)));
    };
    // If the base gains a container, the build fails instead of changing the wrong one.
    let added = repair.additions.iter().map(|addition| &addition.pointer);
    let names: BTreeSet<String> = (repair.removals.iter().chain(added))
        .filter_map(|pointer| {
            Some(format!(
                "{}/name",
                pointer.split_once("/securityContext")?.0
            ))
        })
        .filter(|name| at(object, name).is_string())
        .collect();
    for name in &names {
        push("test", name, Some(at(object, name)));
    }
    for pointer in &repair.removals {
        push("remove", pointer, None);
    }
    for addition in &repair.additions {
        match (at(object, &addition.pointer), &addition.value) {
            (Value::Array(_), Value::Array(items)) => {
                for item in items {
                    push("add", &format!("{}/-", addition.pointer), Some(item));
                }
            }
            (_, value) => push("add", &addition.pointer, Some(value)),
        }
    }
    operations
}
