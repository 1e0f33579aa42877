//! Works out which namespaces an ECK operator manages, the way that the operator does.

use serde_json::Value;

use crate::model::eck::{CONFIG_FILE, Operator, Scope};
use crate::object::json::{items, text};
use crate::object::{Invalid, Item};

/// Each one is read from the API server.
const MAX_CONFIG_MAPS: usize = 8;

pub(super) fn of_workload(item: Item) -> Result<Operator, Invalid> {
    let spec = item.object.tree("spec")?;
    let containers = items(&spec, "/template/spec/containers");
    let manager = containers
        .iter()
        .find(|container| text(container, "/name") == Some("manager"));
    let manager = manager.or(containers.first()).unwrap_or(&Value::Null);
    let words: Vec<&str> = items(manager, "/command")
        .iter()
        .chain(items(manager, "/args"))
        .filter_map(Value::as_str)
        .collect();
    let variable = |name| {
        items(manager, "/env")
            .iter()
            .rfind(|variable| text(variable, "/name") == Some(name))
    };

    let listed = flag_values(&words, "--namespaces");
    if !listed.is_empty() {
        return Ok(Operator::Own(Scope::listed(listed)));
    }
    let from_variable = variable("NAMESPACE_SELECTOR")
        .map(|variable| variable_value(variable, &spec, item.namespace));
    let mut selectors = flag_values(&words, "--namespace-selector")
        .into_iter()
        .map(Some)
        .chain(from_variable);
    if selectors.any(|selector| selector != Some("")) {
        return Ok(Operator::Own(Scope::SELECTOR));
    }
    let from_variable =
        variable("NAMESPACES").map(|variable| variable_value(variable, &spec, item.namespace));
    match from_variable {
        Some(None) => {
            return Ok(Operator::Own(Scope::Unknown(
                "NAMESPACES comes from elsewhere",
            )));
        }
        // An empty variable counts as unset.
        None | Some(Some("")) => {}
        Some(Some(names)) => return Ok(Operator::Own(Scope::listed([names]))),
    }
    let file = flag_values(&words, "--config").pop();
    let config_maps = config_maps_holding(file, manager, &spec);
    let is_usual_file = file.is_none_or(|path| path.rsplit('/').next() == Some(CONFIG_FILE));
    if is_usual_file && (1..=MAX_CONFIG_MAPS).contains(&config_maps.len()) {
        return Ok(Operator::FromConfigMap(config_maps));
    }
    // Under OLM the file is the image's own, which names no namespace.
    let is_under_olm = from_variable.is_some();
    let has_no_settings = file.is_none() && items(manager, "/envFrom").is_empty();
    if config_maps.is_empty() && (is_under_olm || has_no_settings) {
        return Ok(Operator::Own(Scope::ALL));
    }
    Ok(Operator::Own(Scope::Unknown(
        "its settings are not in a ConfigMap's eck.yaml",
    )))
}

/// The ConfigMaps of the volume that is mounted over `file`, or of all where the mounts don't tell.
fn config_maps_holding(file: Option<&str>, manager: &Value, spec: &Value) -> Vec<String> {
    let mounts = items(manager, "/volumeMounts");
    let mut volumes: Vec<&Value> = items(spec, "/template/spec/volumes").iter().collect();
    if let Some(file) = file
        && !mounts.is_empty()
    {
        let mount_path = |mount| text(mount, "/mountPath").unwrap_or_default();
        let above = mounts
            .iter()
            .filter(|mount| std::path::Path::new(file).starts_with(mount_path(mount)));
        let nearest = above
            .max_by_key(|mount| mount_path(mount).len())
            .and_then(|mount| text(mount, "/name"));
        volumes.retain(|volume| nearest.is_some() && text(volume, "/name") == nearest);
    }
    let sources = volumes
        .into_iter()
        .flat_map(|volume| std::iter::once(volume).chain(items(volume, "/projected/sources")));
    sources
        .filter_map(|source| text(source, "/configMap/name"))
        .map(str::to_owned)
        .collect()
}

/// Under OLM, the value comes from the pod's annotation `olm.targetNamespaces`.
fn variable_value<'a>(variable: &'a Value, spec: &'a Value, namespace: &'a str) -> Option<&'a str> {
    if variable.get("valueFrom").is_none_or(Value::is_null) {
        return Some(text(variable, "/value").unwrap_or_default());
    }
    let field = text(variable, "/valueFrom/fieldRef/fieldPath")?;
    if field == "metadata.namespace" {
        return Some(namespace);
    }
    let annotation = field
        .strip_prefix("metadata.annotations['")?
        .strip_suffix("']")?;
    spec.pointer("/template/metadata/annotations")?
        .get(annotation)?
        .as_str()
}

/// Each value of `--flag=value` or `--flag value`.
fn flag_values<'a>(words: &[&'a str], flag: &str) -> Vec<&'a str> {
    let value = |(index, word): (usize, &&'a str)| match word.strip_prefix(flag)? {
        "" => words.get(index + 1).copied(),
        rest => rest.strip_prefix('='),
    };
    words.iter().enumerate().filter_map(value).collect()
}
