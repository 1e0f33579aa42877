//! All the values that a chart is rendered with, and settings on top of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::object::json::items;
use crate::sources::chart::{self, CHART_FILE, REQUIREMENTS_FILE};
use crate::sources::read_file;
use crate::yaml;

const VALUES_FILE: &str = "values.yaml";

/// The keys and list indexes that lead to a value.
pub type Key = Vec<String>;
/// What a values file sets. A null removes a value.
pub type Settings = BTreeMap<Key, Value>;

/// The defaults of a chart and its subcharts, under the user's files, as Helm merges them.
pub struct Tree(Value);

impl Tree {
    pub fn read(chart: &Path, values_files: &[PathBuf]) -> anyhow::Result<Self> {
        let is_wanted = |path: &str| {
            let names = [CHART_FILE, VALUES_FILE, REQUIREMENTS_FILE];
            names.iter().any(|name| Path::new(path).ends_with(name))
        };
        let files = chart::files(chart, &is_wanted).into_iter();
        let files = files.map(|file| (file.path_in_chart, parse(&file.source.text)));
        let mut values = defaults("", &files.collect());
        for path in values_files {
            merge(&mut values, &parse(&read_file(path)?.text));
        }
        Ok(Self(values))
    }

    /// Null if there is none.
    pub fn get(&self, key: &[String]) -> &Value {
        key.iter()
            .fold(&self.0, |value, step| match step.parse::<usize>() {
                Ok(index) if value.is_array() => &value[index],
                _ => &value[step],
            })
    }

    /// Every value at any depth, mappings and lists too.
    pub fn all(&self) -> Vec<(Key, &Value)> {
        let mut found = Vec::new();
        let mut pending = vec![(Key::new(), &self.0)];
        while let Some((key, value)) = pending.pop() {
            let entries = value.as_object().into_iter().flatten();
            pending.extend(entries.map(|(name, inner)| (child(&key, name), inner)));
            let list = value.as_array().into_iter().flatten().enumerate();
            pending.extend(list.map(|(index, item)| (child(&key, &index.to_string()), item)));
            found.push((key, value));
        }
        found.sort_by(|one, other| one.0.cmp(&other.0));
        found
    }

    /// The same settings with no key that leads into a list. Helm replaces a list as a whole.
    pub fn with_whole_lists(&self, settings: &Settings) -> Settings {
        let mut whole = Settings::new();
        for (key, value) in settings {
            let mut splits = (0..key.len()).map(|length| key.split_at(length));
            match splits.find(|(above, _)| self.get(above).is_array()) {
                Some((list, below)) => {
                    let copy = whole.entry(list.to_vec());
                    set(copy.or_insert_with(|| self.get(list).clone()), below, value);
                }
                None => {
                    whole.insert(key.clone(), value.clone());
                }
            }
        }
        whole
    }
}

pub fn child(parent: &[String], name: &str) -> Key {
    [parent, &[name.to_owned()]].concat()
}

fn set(target: &mut Value, key: &[String], value: &Value) {
    let Some((step, below)) = key.split_first() else {
        *target = value.clone();
        return;
    };
    match target {
        Value::Array(list) => {
            if let Some(item) = step.parse().ok().and_then(|at: usize| list.get_mut(at)) {
                set(item, below, value);
            }
        }
        Value::Object(entries) if below.is_empty() && value.is_null() => {
            entries.remove(step);
        }
        Value::Object(entries) => set(entries.entry(step).or_insert(json!({})), below, value),
        _ => {}
    }
}

/// The values of the chart in `folder`, which is empty or ends with a slash.
fn defaults(folder: &str, files: &BTreeMap<String, Value>) -> Value {
    let file = |name: &str| files.get(&format!("{folder}{name}"));
    let dependencies: Vec<&Value> = [CHART_FILE, REQUIREMENTS_FILE]
        .into_iter()
        .filter_map(file)
        .flat_map(|file| items(file, "/dependencies"))
        .collect();
    let mut values = json!({});
    for (path, subchart) in files {
        let Some(subfolder) = path.strip_suffix(CHART_FILE) else {
            continue;
        };
        let below = subfolder.strip_prefix(&format!("{folder}charts/"));
        if below.is_none_or(|below| below.matches('/').count() != 1) {
            continue;
        }
        let name = subchart["name"].as_str().unwrap_or_default();
        let uses = dependencies.iter().filter(|used| used["name"] == name);
        let aliases = uses.map(|used| used["alias"].as_str().unwrap_or(name));
        let mut keys: Vec<&str> = aliases.collect();
        if keys.is_empty() {
            keys.push(name);
        }
        let own = defaults(subfolder, files);
        for key in keys {
            merge(&mut values, &json!({key: own}));
        }
    }
    if let Some(own) = file(VALUES_FILE) {
        merge(&mut values, own);
    }
    values
}

fn merge(values: &mut Value, above: &Value) {
    if above.is_object() {
        json_patch::merge(values, above);
    }
}

/// What can't be read is left out. Helm has accepted the file, and each result is rendered.
fn parse(text: &str) -> Value {
    let mut values = json!({});
    for document in yaml::split(text).unwrap_or_default() {
        let root = document.parse().ok();
        if let Some(Value::Object(entries)) =
            root.and_then(|parsed| serde_json::to_value(&parsed.root).ok())
            && let Some(all) = values.as_object_mut()
        {
            all.extend(entries);
        }
    }
    values
}
