//! An install of Elastic's operator: its workloads, their settings, and the namespaces that they manage.

use std::collections::{BTreeMap, BTreeSet};

use super::{ANY_KEY, Claim};
use crate::object::{Kind, MAX_LIST_LENGTH, ObjectRef};
use crate::text::shorten;

/// The key of an operator's settings in its ConfigMap, and the pointer to them.
pub const CONFIG_FILE: &str = "eck.yaml";
pub const CONFIG_POINTER: &str = "/data/eck.yaml";

pub const RULE: &str = "eck-operator-scope";

/// An operator and its ConfigMap are each judged by the other, so their writes take turns. Under
/// this rule, the write whose turn it is reserves its namespace until it has landed.
pub const TURN_RULE: &str = "eck-turn";

/// The holder of a scope: all the operators of one namespace, together with their ConfigMap.
pub const INSTALL: Kind = Kind::new("", "ECK");

pub const OPERATOR_KINDS: [Kind; 2] = [Kind::STATEFUL_SET, Kind::DEPLOYMENT];
pub const OPERATOR_LABELS: [&str; 2] = ["app.kubernetes.io/name", "control-plane"];
pub const OPERATOR_NAME: &str = "elastic-operator";

/// The label selectors that find operators. OLM has ECK's label only on the pod template, which no
/// selector can see, so all of OLM's workloads are looked at.
pub const OPERATOR_SELECTORS: [&str; 3] = [
    "app.kubernetes.io/name=elastic-operator",
    "control-plane=elastic-operator",
    "olm.owner",
];

#[derive(Clone, Debug, Default)]
pub struct Install {
    /// By workload and by the selector that found it, as each selector has its own watch.
    pub operators: BTreeMap<(ObjectRef, &'static str), Operator>,
    /// What the `eck.yaml` of each ConfigMap says, by that ConfigMap's name.
    pub configs: BTreeMap<String, Scope>,
}

impl Install {
    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.operators.values().map(|operator| match operator {
            Operator::Own(scope) => scope,
            Operator::FromConfigMap(names) => names
                .iter()
                .find_map(|name| self.configs.get(name))
                .unwrap_or(&NO_CONFIG_MAP),
        })
    }

    /// The names of the ConfigMaps that its operators mount.
    pub fn config_maps(&self) -> BTreeSet<String> {
        self.operators
            .values()
            .flat_map(Operator::config_maps)
            .cloned()
            .collect()
    }

    pub fn claims(&self, namespace: &str) -> BTreeSet<Claim> {
        let install = ObjectRef::new(INSTALL, namespace, "");
        let keys = self.scopes().flat_map(|scope| match scope {
            Scope::Unknown(_) => Vec::new(),
            Scope::Namespaces(names) if names.is_empty() => vec![ANY_KEY],
            Scope::Namespaces(names) => names
                .iter()
                .map(String::as_str)
                .chain([namespace])
                .collect(),
        });
        keys.map(|key| Claim::by_object(RULE, key, &install))
            .collect()
    }
}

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
    /// The first of these ConfigMaps that has an `eck.yaml` decides.
    FromConfigMap(Vec<String>),
}

static NO_CONFIG_MAP: Scope = Scope::Unknown("no ConfigMap that it mounts has an eck.yaml");

impl Scope {
    pub const ALL: Self = Self::Namespaces(Vec::new());
    pub const SELECTOR: Self = Self::Unknown("it is a namespace-selector");
    pub const NO_LIST: Self = Self::Unknown("it is not a plain list of namespaces");

    pub fn listed(lists: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let lists: Vec<_> = lists.into_iter().collect();
        let names = lists
            .iter()
            .flat_map(|list| list.as_ref().split(','))
            .map(str::trim)
            .filter(|name| !name.is_empty());
        let mut names: Vec<String> = names.take(MAX_LIST_LENGTH + 1).map(str::to_owned).collect();
        if names.len() > MAX_LIST_LENGTH || names.iter().any(|name| name.contains("$(")) {
            return Self::NO_LIST;
        }
        // What can't be a namespace matches none, but a list of only such is not an empty one.
        for name in names
            .iter_mut()
            .filter(|name| name.len() > 63 || *name == ANY_KEY)
        {
            *name = format!("{:?}", shorten(name, 63));
        }
        names.sort_unstable();
        names.dedup();
        names.shrink_to_fit();
        Self::Namespaces(names)
    }
}

impl Operator {
    pub fn config_maps(&self) -> &[String] {
        match self {
            Self::Own(_) => &[],
            Self::FromConfigMap(names) => names,
        }
    }
}
