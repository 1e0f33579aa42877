//! Works out which namespaces an ECK operator manages, the way that the operator does.

use serde_json::Value;

use crate::config::Config;
use crate::manifests::{self, SourceFile};
use crate::policy::Item;
use crate::policy::ownership::ANY_KEY;
use crate::policy::view::json::{items, text};
use crate::policy::view::{Invalid, MAX_LIST_LENGTH};
use crate::text::shorten;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Empty means all.
    Namespaces(Vec<String>),
    Unknown(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operator {
    /// A flag or an environment variable decides.
    Own(Scope),
    FromConfigMap,
}

pub static NO_CONFIG_MAP: Scope = Scope::Unknown("the ConfigMap that it mounts doesn't exist");
const ALL: Scope = Scope::Namespaces(Vec::new());
const SELECTOR: Scope = Scope::Unknown("it is a namespace-selector");

impl Scope {
    fn listed(lists: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let lists: Vec<_> = lists.into_iter().collect();
        let names =
            lists.iter().flat_map(|list| list.as_ref().split(',')).map(str::trim).filter(|name| !name.is_empty());
        let mut names: Vec<String> = names.take(MAX_LIST_LENGTH + 1).map(str::to_owned).collect();
        if names.len() > MAX_LIST_LENGTH || names.iter().any(|name| name.contains("$(")) {
            return Self::Unknown("it is not a plain list of namespaces");
        }
        // What can't be a namespace matches none, but a list of only such is not an empty one.
        for name in names.iter_mut().filter(|name| name.len() > 63 || *name == ANY_KEY) {
            *name = format!("{:?}", shorten(name, 63));
        }
        names.sort_unstable();
        Self::Namespaces(names)
    }

    pub fn of_config_map(item: Item) -> Result<Self, Invalid> {
        let data: Value = item.object.field("data")?;
        let Some(text) = data.get("eck.yaml").and_then(Value::as_str) else {
            return Ok(Self::Unknown("its ConfigMap has no eck.yaml"));
        };
        let Ok(settings) = manifests::read_settings::<Value, _>(&SourceFile::new("eck.yaml", text.to_owned()), Ok)
        else {
            return Ok(Self::Unknown("its eck.yaml is not YAML"));
        };
        let is_empty =
            |value: &Value| value.is_null() || value == "" || value.as_object().is_some_and(serde_json::Map::is_empty);
        Ok(match settings.get("namespaces") {
            _ if settings.get("namespace-selector").is_some_and(|selector| !is_empty(selector)) => SELECTOR,
            Some(Value::Array(names)) => {
                Self::listed(names.iter().map(|name| name.as_str().map_or_else(|| name.to_string(), str::to_owned)))
            }
            Some(Value::String(names)) => Self::listed([names.as_str()]),
            Some(other) if !other.is_null() => Self::Unknown("it is not a plain list of namespaces"),
            _ => ALL,
        })
    }
}

impl Operator {
    pub fn of_workload(config: &Config, item: Item) -> Result<Self, Invalid> {
        let spec: Value = item.object.field("spec")?;
        let containers = items(&spec, "/template/spec/containers");
        let manager = containers.iter().find(|container| text(container, "/name") == Some("manager"));
        let manager = manager.or(containers.first()).unwrap_or(&Value::Null);
        let words: Vec<&str> =
            items(manager, "/command").iter().chain(items(manager, "/args")).filter_map(Value::as_str).collect();
        let variable = |name| items(manager, "/env").iter().rfind(|variable| text(variable, "/name") == Some(name));

        let listed = flag_values(&words, "--namespaces");
        if !listed.is_empty() {
            return Ok(Self::Own(Scope::listed(listed)));
        }
        let from_variable =
            variable("NAMESPACE_SELECTOR").map(|variable| variable_value(variable, &spec, item.namespace));
        let mut selectors = flag_values(&words, "--namespace-selector").into_iter().map(Some).chain(from_variable);
        if selectors.any(|selector| selector != Some("")) {
            return Ok(Self::Own(SELECTOR));
        }
        if let Some(variable) = variable("NAMESPACES") {
            let value = variable_value(variable, &spec, item.namespace);
            return Ok(Self::Own(
                value.map_or(Scope::Unknown("NAMESPACES comes from elsewhere"), |value| Scope::listed([value])),
            ));
        }
        let volumes = items(&spec, "/template/spec/volumes");
        let sources = volumes.iter().chain(volumes.iter().flat_map(|volume| items(volume, "/projected/sources")));
        let mounted: Vec<&str> = sources.filter_map(|source| text(source, "/configMap/name")).collect();
        Ok(if mounted.contains(&config.ownership.eck_config_map.as_str()) {
            Self::FromConfigMap
        } else if mounted.is_empty()
            && flag_values(&words, "--config").is_empty()
            && items(manager, "/envFrom").is_empty()
        {
            Self::Own(ALL)
        } else {
            Self::Own(Scope::Unknown("its settings are not in the ConfigMap that ownership.eckConfigMap names"))
        })
    }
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
    let annotation = field.strip_prefix("metadata.annotations['")?.strip_suffix("']")?;
    spec.pointer("/template/metadata/annotations")?.get(annotation)?.as_str()
}

/// Each value of `--flag=value` or `--flag value`.
fn flag_values<'a>(words: &[&'a str], flag: &str) -> Vec<&'a str> {
    let value = |(index, word): (usize, &&'a str)| match word.strip_prefix(flag)? {
        "" => words.get(index + 1).copied(),
        rest => rest.strip_prefix('='),
    };
    words.iter().enumerate().filter_map(value).collect()
}
