//! Every field in which a kustomization names a file or a folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::syntax::{parse_documents, read_documents, read_kustomization, resolve};
use crate::yaml::Node;

/// What Kustomize does with a file or a folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    /// A file of objects, or the folder of another kustomization.
    Resource,
    /// It changes those objects.
    Change,
    /// The settings of a transformer, a generator or a validator, which may name more files.
    Settings,
    /// Its content is no object of the build, whatever it looks like.
    Data,
    /// Data that is written as `PATH` or `KEY=PATH`.
    KeyedData,
}

/// From `api/types` in Kustomize. `*` stands for each item of a list.
const IN_KUSTOMIZATION: [(&str, Usage); 22] = [
    ("components/*", Usage::Resource),
    ("resources/*", Usage::Resource),
    ("bases/*", Usage::Resource),
    ("patches/*", Usage::Change),
    ("patches/*/path", Usage::Change),
    ("patchesStrategicMerge/*", Usage::Change),
    ("patchesJson6902/*/path", Usage::Change),
    ("replacements/*/path", Usage::Change),
    ("transformers/*", Usage::Settings),
    ("generators/*", Usage::Settings),
    ("validators/*", Usage::Settings),
    ("configurations/*", Usage::Data),
    ("crds/*", Usage::Data),
    ("openapi/path", Usage::Data),
    ("configMapGenerator/*/files/*", Usage::KeyedData),
    ("configMapGenerator/*/envs/*", Usage::Data),
    ("configMapGenerator/*/env", Usage::Data),
    ("secretGenerator/*/files/*", Usage::KeyedData),
    ("secretGenerator/*/envs/*", Usage::Data),
    ("secretGenerator/*/env", Usage::Data),
    ("helmCharts/*/valuesFile", Usage::Data),
    ("helmCharts/*/additionalValuesFiles/*", Usage::Data),
];
/// From `api/internal/builtins` in Kustomize.
const IN_SETTINGS: [(&str, Usage); 9] = [
    ("path", Usage::Change),
    ("paths/*", Usage::Change),
    ("replacements/*/path", Usage::Change),
    ("targetFilePath", Usage::Data),
    ("files/*", Usage::KeyedData),
    ("envs/*", Usage::Data),
    ("env", Usage::Data),
    ("valuesFile", Usage::Data),
    ("additionalValuesFiles/*", Usage::Data),
];

/// Is shown a path as it is written, which may also be a URL or an inline patch. It may give
/// another one to take its place.
type Visitor<'v> = dyn FnMut(Usage, &str) -> Option<String> + 'v;

pub fn visit(kustomization: &mut Value, visitor: &mut Visitor) {
    visit_fields(kustomization, &IN_KUSTOMIZATION, visitor);
}

/// The paths in the settings of the built-in transformers and generators that the kustomization in
/// `folder` lists. They start from that folder, wherever the settings are.
pub fn in_settings(folder: &Path, kustomization: &mut Value) -> Vec<(Usage, String)> {
    let mut paths = Vec::new();
    let mut read = |settings: &Node| {
        if settings.text("apiVersion").is_some_and(|v| v == "builtin")
            && let Ok(mut settings) = serde_json::to_value(settings)
        {
            visit_fields(&mut settings, &IN_SETTINGS, &mut |usage, path| {
                paths.push((usage, path.to_owned()));
                None
            });
        }
    };
    let mut pending: Vec<PathBuf> = Vec::new();
    visit(kustomization, &mut |usage, written| {
        if usage == Usage::Settings {
            match resolve(folder, written) {
                Some(path) => pending.push(path),
                None => _ = parse_documents(written, &mut read),
            }
        }
        None
    });
    let mut seen = BTreeSet::new();
    while let Some(path) = pending.pop() {
        if !seen.insert(path.clone()) {
            continue;
        }
        // In a folder, the settings are the resources of its kustomization.
        if let Some(mut inner) = read_kustomization(&path) {
            visit(&mut inner, &mut |usage, written| {
                if usage == Usage::Resource {
                    pending.extend(resolve(&path, written));
                }
                None
            });
        } else {
            read_documents(&path, &mut read);
        }
    }
    paths
}

fn visit_fields(root: &mut Value, fields: &[(&str, Usage)], visitor: &mut Visitor) {
    for (field, usage) in fields {
        let steps: Vec<&str> = field.split('/').collect();
        descend(root, &steps, &mut |written| {
            let start = match written.find('=') {
                Some(end_of_key) if *usage == Usage::KeyedData => end_of_key + 1,
                _ => 0,
            };
            if let Some(other) = written.get(start..).and_then(|path| visitor(*usage, path)) {
                written.replace_range(start.., &other);
            }
        });
    }
}

fn descend(value: &mut Value, steps: &[&str], found: &mut dyn FnMut(&mut String)) {
    match (value, steps) {
        (Value::String(text), []) => found(text),
        (Value::Array(items), ["*", rest @ ..]) => {
            for item in items {
                descend(item, rest, found);
            }
        }
        (Value::Object(entries), [step, rest @ ..]) => {
            for (key, inner) in entries {
                if key.eq_ignore_ascii_case(step) {
                    descend(inner, rest, found);
                }
            }
        }
        _ => {}
    }
}
