//! The `ownership` section: the switches of the built-in rules, and users' own.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::{Action, Resource, is_lowercase_name};
use crate::policy::ownership::{KeyTemplate, RESERVED_RULE_NAMES, eck};
use crate::policy::view::{Invalid, Kind};
use crate::text::quote;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Ownership {
    pub hive: Action,
    /// Where Hive's controllers run.
    pub hive_namespace: String,
    pub tapms: Action,
    /// Where TAPMS reads its Tenants.
    pub tapms_namespace: String,
    pub eck: Action,
    pub eck_config_map: String,
    /// The API server's `--request-timeout`: how long an admitted write can stay in flight.
    #[serde(with = "humantime_serde")]
    pub request_limit: Duration,
    pub rules: Vec<OwnershipRule>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct OwnershipRule {
    pub name: Arc<str>,
    #[serde(default)]
    pub action: Action,
    #[serde(default)]
    pub warn_users: Vec<String>,
    pub sources: Vec<Source>,
}

/// A resource whose objects hold keys.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Source {
    #[serde(default)]
    group: String,
    kind: String,
    resource: String,
    version: Option<String>,
    #[serde(default)]
    pub cluster_scoped: bool,
    /// Only objects in this namespace hold keys.
    pub namespace: Option<String>,
    pub keys: Vec<KeyTemplate>,
    #[serde(default)]
    pub lowercase: bool,
    /// Placeholders that are no key.
    #[serde(default)]
    pub except: Vec<String>,
    /// Absent means the object itself.
    pub holder: Option<KeyTemplate>,
}

impl Source {
    pub fn kind(&self) -> Kind<'_> {
        Kind::new(&self.group, &self.kind)
    }

    pub fn resource(&self) -> Resource {
        Resource { version: self.version.clone(), ..Resource::new(self.kind(), &self.resource) }
    }
}

impl Default for Ownership {
    fn default() -> Self {
        Self {
            hive: Action::Deny,
            hive_namespace: "hive".to_owned(),
            tapms: Action::Deny,
            tapms_namespace: "tenants".to_owned(),
            eck: Action::Deny,
            eck_config_map: "elastic-operator".to_owned(),
            request_limit: Duration::from_mins(1),
            rules: Vec::new(),
        }
    }
}

impl Ownership {
    pub(super) fn add_builtin(&mut self, mut hive: Vec<OwnershipRule>, mut tapms: Vec<OwnershipRule>) {
        for user in hive.iter_mut().flat_map(|rule| &mut rule.warn_users) {
            *user = user.replace(":hive:", &format!(":{}:", self.hive_namespace));
        }
        for source in tapms.iter_mut().flat_map(|rule| &mut rule.sources) {
            source.namespace = Some(self.tapms_namespace.clone());
        }
        let switched = |rules: Vec<OwnershipRule>, switch: Action| {
            rules.into_iter().map(move |rule| OwnershipRule { action: rule.action.min(switch), ..rule })
        };
        self.rules.splice(..0, switched(hive, self.hive).chain(switched(tapms, self.tapms)));
        self.rules.retain(|rule| rule.action != Action::Off);
    }

    pub fn action_of(&self, rule: &str) -> Option<Action> {
        let configured = self.rules.iter().find(|other| *other.name == *rule).map(|rule| rule.action);
        configured.or((rule == eck::RULE).then_some(self.eck))
    }

    pub fn sources(&self) -> impl Iterator<Item = (&OwnershipRule, &Source)> {
        self.rules.iter().flat_map(|rule| rule.sources.iter().map(move |source| (rule, source)))
    }

    pub fn sources_of(&self, kind: Kind) -> impl Iterator<Item = (&OwnershipRule, &Source)> {
        self.sources().filter(move |(_, source)| source.kind() == kind)
    }

    pub(super) fn check<'a>(&'a self, builtin: impl Iterator<Item = &'a OwnershipRule>) -> Result<(), Invalid> {
        if !(Duration::from_secs(1)..=Duration::from_hours(1)).contains(&self.request_limit) {
            return Err(Invalid::new("/ownership/requestLimit", "must be from 1s to 1h"));
        }
        let mut earlier: Vec<&OwnershipRule> = builtin.collect();
        for (index, rule) in self.rules.iter().enumerate() {
            if let Some((field, problem)) = rule.problem(&earlier) {
                return Err(Invalid::new(format!("/ownership/rules/{index}/{field}"), problem));
            }
            earlier.push(rule);
        }
        Ok(())
    }
}

impl OwnershipRule {
    fn problem(&self, earlier: &[&Self]) -> Option<(String, String)> {
        if !is_lowercase_name(&self.name, "-") || self.name.len() > 63 {
            return Some(("name".into(), "expected up to 63 lower-case letters, digits and dashes".into()));
        }
        if RESERVED_RULE_NAMES.contains(&&*self.name) || earlier.iter().any(|rule| rule.name == self.name) {
            return Some(("name".into(), format!("another rule is named {}", quote(&self.name))));
        }
        if self.sources.is_empty() {
            return Some(("sources".into(), "a rule needs a source".into()));
        }
        let others = || earlier.iter().flat_map(|rule| &rule.sources).chain(&self.sources);
        self.sources.iter().enumerate().find_map(|(index, source)| {
            let differs = |other: &Source| {
                other.kind() == source.kind()
                    && (other.resource() != source.resource() || other.cluster_scoped != source.cluster_scoped)
            };
            let (field, problem) = if !is_lowercase_name(&source.resource, "-") {
                ("resource", "expected a lower-case plural, such as clusterclaims")
            } else if !source.group.is_empty() && !is_lowercase_name(&source.group, "-.") {
                ("group", "expected an API group without a version, such as hive.openshift.io")
            } else if !source.kind.starts_with(char::is_uppercase) || source.kind.contains(['.', '/']) {
                ("kind", "expected a kind, such as ClusterClaim")
            } else if source.kind() == Kind::POD {
                ("kind", "pods can't hold keys; put the rule on their workload")
            } else if source.keys.is_empty() {
                ("keys", "a source needs a key")
            } else if others().any(differs) {
                ("kind", "another source of this kind has a different resource, version or scope")
            } else {
                return None;
            };
            Some((format!("sources/{index}/{field}"), problem.to_owned()))
        })
    }
}
