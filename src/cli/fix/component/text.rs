//! The text of a Kustomize component.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::cli::fix::proof::at;
use crate::cli::fix::rendered::Object;
use crate::engine::Repair;
use crate::object::Kind;
use crate::text::{printable, quote};
use crate::yaml::emit::{json, word};

/// What the overlay adds to each name after its components have applied.
#[derive(Default)]
pub struct Renaming<'a> {
    pub prefix: &'a str,
    pub suffix: &'a str,
}

/// How the patches are written.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    /// Each can be applied twice. Kustomize also matches a target against the name and namespace
    /// that an object first had, so one copy of a base may get the patch of another as well.
    Repeatable,
}

/// One JSON patch for each object that has a repair. Unlike a merge, it works on any kind's lists.
pub fn write(objects: &[Object], renaming: &Renaming, style: Style, usage: &str) -> String {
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
            let operations = operations(&object.value, repair, style).into_iter();
            lines.extend(operations.map(|operation| format!("    - {{{operation}}}")));
        }
    }
    lines.join("\n") + "\n"
}

/// Two objects, in words, of which the second may once have had the first one's name, and can't take its patch.
pub fn unlike_copies(objects: &[Object]) -> Option<String> {
    let edits = |object: &Object| {
        let repair = object.repair.as_ref()?;
        Some(operations(&object.value, repair, Style::Plain))
    };
    let title = |object: &Object| {
        let namespace = match object.text("/metadata/namespace") {
            "" => String::new(),
            name => format!(" in {}", quote(name)),
        };
        format!("{} {}{namespace}", object.kind(), quote(object.name()))
    };
    objects.iter().find_map(|first| {
        let own = Some(edits(first)?);
        let second = objects.iter().find(|other| {
            other.kind() == first.kind()
                && other.name().contains(first.name())
                && edits(other) != own
        })?;
        Some(format!("{} and {}", title(first), title(second)))
    })
}

fn target(object: &Object, all: &[Object], renaming: &Renaming) -> String {
    let name = object.name().strip_prefix(renaming.prefix);
    let name = name.and_then(|name| name.strip_suffix(renaming.suffix));
    let mut fields = vec![
        ("kind", as_pattern(object.kind())),
        ("name", as_pattern(name.unwrap_or(object.name()))),
    ];
    let of_kind = || all.iter().filter(|other| other.kind() == object.kind());
    if of_kind().any(|other| group_of(other) != group_of(object)) {
        // An empty pattern would match every group.
        let pattern = match group_of(object) {
            "" => "^$".to_owned(),
            group => as_pattern(group),
        };
        fields.insert(0, ("group", pattern));
    }
    let is_namesake =
        |other: &&Object| other.name() == object.name() && group_of(other) == group_of(object);
    if of_kind().filter(is_namesake).count() > 1 {
        let namespace = Some(object.text("/metadata/namespace")).filter(|name| !name.is_empty());
        fields.push(("namespace", as_pattern(namespace.unwrap_or("default"))));
    }
    let field = |(key, pattern): &(&str, String)| format!("{key}: {}", word(pattern));
    let fields: Vec<String> = fields.iter().map(field).collect();
    format!("{{{}}}", fields.join(", "))
}

fn group_of(object: &Object) -> &str {
    Kind::of(object.text("/apiVersion"), object.kind()).group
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

fn operations(object: &Value, repair: &Repair, style: Style) -> Vec<String> {
    let mut operations = Vec::new();
    let mut push = |verb: &str, pointer: &str, value: Option<&Value>| {
        let value = value.map_or_else(String::new, |value| format!(", value: {}", json(value)));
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
        if style == Style::Repeatable {
            push("add", pointer, Some(at(object, pointer)));
        }
        push("remove", pointer, None);
    }
    for addition in &repair.additions {
        match (at(object, &addition.pointer), &addition.value) {
            (Value::Array(old), Value::Array(items)) if style == Style::Repeatable => {
                let all = old.iter().chain(items).cloned().collect();
                push("add", &addition.pointer, Some(&all));
            }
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
