//! The `ownership` section: the switches of the built-in rules, and users' own.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Resource;
use crate::model::eck;
use crate::model::formats::{
    ApiGroup, ApiVersion, DnsLabel, DnsSubdomain, DurationText, KeyTemplateText, KindName,
    ResourceName, RuleName, UserName,
};
use crate::model::{Action, KeyTemplate, RESERVED_RULE_NAMES};
use crate::object::{Invalid, Kind};
use crate::text::quote;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Ownership {
    pub hive: Action,
    /// Where Hive's controllers run.
    #[schemars(with = "DnsLabel")]
    pub hive_namespace: String,
    pub tapms: Action,
    /// Where TAPMS reads its Tenants.
    #[schemars(with = "DnsLabel")]
    pub tapms_namespace: String,
    pub eck: Action,
    #[schemars(with = "DnsSubdomain")]
    pub eck_config_map: String,
    /// The API server's `--request-timeout`: how long an admitted write can stay in flight.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "DurationText")]
    pub request_limit: Duration,
    pub rules: Vec<OwnershipRule>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct OwnershipRule {
    #[schemars(with = "RuleName")]
    pub name: Arc<str>,
    #[serde(default)]
    pub action: Action,
    #[serde(default)]
    #[schemars(with = "Vec<UserName>")]
    pub warn_users: Vec<String>,
    pub sources: Vec<Source>,
}

/// A resource whose objects hold keys.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Source {
    #[serde(default)]
    #[schemars(with = "ApiGroup")]
    group: String,
    #[schemars(with = "KindName")]
    kind: String,
    #[schemars(with = "ResourceName")]
    resource: String,
    #[schemars(with = "Option<ApiVersion>")]
    version: Option<String>,
    #[serde(default)]
    pub cluster_scoped: bool,
    /// Only objects in this namespace hold keys.
    #[schemars(with = "Option<DnsLabel>")]
    pub namespace: Option<String>,
    #[schemars(with = "Vec<KeyTemplateText>")]
    pub keys: Vec<KeyTemplate>,
    #[serde(default)]
    pub lowercase: bool,
    /// Placeholders that are no key.
    #[serde(default)]
    pub except: Vec<String>,
    /// Absent means the object itself.
    #[schemars(with = "Option<KeyTemplateText>")]
    pub holder: Option<KeyTemplate>,
}

impl Source {
    pub fn kind(&self) -> Kind<'_> {
        Kind::new(&self.group, &self.kind)
    }

    pub fn resource(&self) -> Resource {
        Resource {
            version: self.version.clone(),
            ..Resource::new(self.kind(), &self.resource)
        }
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
    pub(super) fn add_builtin(
        &mut self,
        mut hive: Vec<OwnershipRule>,
        mut tapms: Vec<OwnershipRule>,
    ) {
        for user in hive.iter_mut().flat_map(|rule| &mut rule.warn_users) {
            *user = user.replace(":hive:", &format!(":{}:", self.hive_namespace));
        }
        for source in tapms.iter_mut().flat_map(|rule| &mut rule.sources) {
            source.namespace = Some(self.tapms_namespace.clone());
        }
        let switched = |rules: Vec<OwnershipRule>, switch: Action| {
            rules.into_iter().map(move |rule| OwnershipRule {
                action: rule.action.min(switch),
                ..rule
            })
        };
        self.rules.splice(
            ..0,
            switched(hive, self.hive).chain(switched(tapms, self.tapms)),
        );
        self.rules.retain(|rule| rule.action != Action::Off);
    }

    pub fn action_of(&self, rule: &str) -> Option<Action> {
        let configured = self
            .rules
            .iter()
            .find(|other| *other.name == *rule)
            .map(|rule| rule.action);
        configured.or((rule == eck::RULE).then_some(self.eck))
    }

    pub fn sources(&self) -> impl Iterator<Item = (&OwnershipRule, &Source)> {
        self.rules
            .iter()
            .flat_map(|rule| rule.sources.iter().map(move |source| (rule, source)))
    }

    /// What the schema can't say. The chart's `_checks.tpl` says it too.
    pub(super) fn check<'a>(
        &'a self,
        builtin: impl Iterator<Item = &'a OwnershipRule>,
    ) -> Vec<Invalid> {
        let mut mistakes = Vec::new();
        if !(Duration::from_secs(1)..=Duration::from_hours(1)).contains(&self.request_limit) {
            mistakes.push(Invalid::new(
                "/ownership/requestLimit",
                "must be from 1s to 1h",
            ));
        }
        let mut earlier: Vec<&OwnershipRule> = builtin.collect();
        for (index, rule) in self.rules.iter().enumerate() {
            rule.check(&earlier, |field, problem| {
                mistakes.push(Invalid::new(
                    format!("/ownership/rules/{index}/{field}"),
                    problem,
                ));
            });
            earlier.push(rule);
        }
        mistakes
    }
}

impl OwnershipRule {
    fn check(&self, earlier: &[&Self], mut report: impl FnMut(&str, &str)) {
        if RESERVED_RULE_NAMES.contains(&&*self.name)
            || earlier.iter().any(|rule| rule.name == self.name)
        {
            report(
                "name",
                &format!("another rule is named {}", quote(&self.name)),
            );
        }
        if self.sources.is_empty() {
            report("sources", "a rule needs a source");
        }
        for (index, source) in self.sources.iter().enumerate() {
            if source.keys.is_empty() {
                report(&format!("sources/{index}/keys"), "a source needs a key");
            }
            if source.kind() == Kind::POD {
                report(
                    &format!("sources/{index}/kind"),
                    "pods can't hold keys; put the rule on their workload",
                );
            }
            let mut others = earlier
                .iter()
                .flat_map(|rule| &rule.sources)
                .chain(self.sources.iter().take(index));
            let differs = |other: &Source| {
                other.kind() == source.kind()
                    && (other.resource() != source.resource()
                        || other.cluster_scoped != source.cluster_scoped)
            };
            if others.any(differs) {
                let problem =
                    "another source of this kind has a different resource, version or scope";
                report(&format!("sources/{index}/kind"), problem);
            }
        }
    }
}
