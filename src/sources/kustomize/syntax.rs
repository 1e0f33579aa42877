//! Reads kustomization files and the files that they name, as leniently as Kustomize does.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::sources::paths::canonical;
use crate::sources::walk::kustomization_in;
use crate::yaml::{Content, Node, split};

/// Kustomize matches its own keys in any case.
pub fn field<'n, 'a>(node: &'n Node<'a>, key: &str) -> Option<&'n Node<'a>> {
    node.entries()
        .iter()
        .find(|entry| entry.key.eq_ignore_ascii_case(key))
        .map(|entry| &entry.value)
}

/// The same, to change it. A missing field is added, as null.
pub fn entry<'v>(fields: &'v mut Map<String, Value>, key: &str) -> &'v mut Value {
    let written = fields.keys().find(|own| own.eq_ignore_ascii_case(key));
    let key = written.map_or(key, String::as_str).to_owned();
    fields.entry(key).or_insert(Value::Null)
}

pub fn items<'n, 'a>(node: &'n Node<'a>, key: &str) -> std::slice::Iter<'n, Node<'a>> {
    match field(node, key).map(|list| &list.content) {
        Some(Content::List(items)) => items.iter(),
        _ => [].iter(),
    }
}

pub fn text<'n>(node: &'n Node) -> Option<&'n str> {
    if let Content::Text(text) = &node.content {
        Some(text)
    } else {
        None
    }
}

/// `None` for what is not on this disk, such as a URL or an inline patch.
pub fn resolve(folder: &Path, path: &str) -> Option<PathBuf> {
    canonical(&folder.join(path)).ok()
}

/// `None` if the folder has none that can be read. An empty one is null.
pub fn read_kustomization(folder: &Path) -> Option<Value> {
    let mut first = None;
    let is_read = read_documents(&kustomization_in(folder)?, |root| {
        if first.is_none() && !root.is_null() {
            first = Some(serde_json::to_value(root));
        }
    });
    match first {
        Some(kustomization) => kustomization.ok(),
        None => is_read.then_some(Value::Null),
    }
}

/// Whether a file with a kustomization's name holds objects for a cluster instead, as it does
/// when Flux's Kustomization is saved under its kind.
pub fn holds_objects(file: &Path) -> bool {
    let mut has_object = false;
    let mut has_kustomization = false;
    read_documents(file, |root| {
        let is_own_kind = |kind: &str| matches!(kind, "Kustomization" | "Component");
        match (root.text("apiVersion"), root.text("kind")) {
            (Some(_), Some(kind)) if !is_own_kind(kind) || root.get("spec").is_some() => {
                has_object |= root.get("metadata").is_some();
            }
            _ => has_kustomization |= !root.is_null(),
        }
    });
    has_object && !has_kustomization
}

/// Says whether all of the file could be read.
pub fn read_documents(file: &Path, read: impl FnMut(&Node)) -> bool {
    // Opening a named pipe would block.
    file.is_file()
        && crate::sources::read_file(file).is_ok_and(|source| parse_documents(&source.text, read))
}

pub fn parse_documents(text: &str, mut read: impl FnMut(&Node)) -> bool {
    let Ok(documents) = split(text) else {
        return false;
    };
    documents
        .into_iter()
        .all(|document| document.parse().map(|parsed| read(&parsed.root)).is_ok())
}
