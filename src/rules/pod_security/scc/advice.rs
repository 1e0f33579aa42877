//! The one step that would get a refused pod admitted: `sidecars` entries, a wider `strip`, or a grant.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::{Evaluator, Place, mesh};
use crate::model::names::{self, RBAC_GROUP};
use crate::model::{Advice, Scc, Strip};
use crate::settings::Settings;
use crate::text::{list, quote, shell_word};

/// A service account that needs an SCC.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct GrantNeeded {
    pub scc: Arc<str>,
    pub namespace: String,
    pub account: String,
}

impl GrantNeeded {
    fn role(&self, settings: &Settings) -> String {
        format!(
            "{}{}",
            if settings.profile.counts_role_bindings() {
                "system:openshift:scc:"
            } else {
                "tenure:scc:"
            },
            self.scc
        )
    }

    fn binding_name(&self, settings: &Settings) -> String {
        format!(
            "{}:{}:{}",
            self.role(settings),
            self.namespace,
            self.account
        )
    }

    /// The RoleBinding or ClusterRoleBinding that makes the grant.
    fn to_yaml(&self, settings: &Settings) -> String {
        let [name, role, namespace, account] = [
            &self.binding_name(settings),
            &self.role(settings),
            &self.namespace,
            &self.account,
        ]
        .map(|text| Value::from(text.as_str()));
        let (kind, scope) = if settings.profile.counts_role_bindings() {
            ("RoleBinding", format!(", namespace: {namespace}"))
        } else {
            ("ClusterRoleBinding", String::new())
        };
        format!(
            "---\n\
             apiVersion: {RBAC_GROUP}/v1\n\
             kind: {kind}\n\
             metadata: {{name: {name}{scope}}}\n\
             roleRef: {{apiGroup: {RBAC_GROUP}, kind: ClusterRole, name: {role}}}\n\
             subjects: [{{kind: ServiceAccount, name: {account}, namespace: {namespace}}}]\n"
        )
    }

    fn command(&self, settings: &Settings) -> String {
        let name = self.binding_name(settings);
        let role = format!("--clusterrole={}", self.role(settings));
        let account = format!("--serviceaccount={}:{}", self.namespace, self.account);
        let namespace = format!("--namespace={}", self.namespace);
        let user = format!("--serviceaccount={}", self.account);
        let words: &[&str] = if !settings.profile.counts_role_bindings() {
            &[
                "kubectl",
                "create",
                "clusterrolebinding",
                &name,
                &role,
                &account,
            ]
        } else if settings
            .sccs
            .iter()
            .any(|standard| standard.name == self.scc)
        {
            &[
                "kubectl",
                "create",
                "rolebinding",
                &name,
                &role,
                &account,
                &namespace,
            ]
        } else {
            // A custom SCC has no ClusterRole until `oc` makes one.
            &[
                "oc",
                "adm",
                "policy",
                "add-scc-to-user",
                &self.scc,
                &user,
                &namespace,
            ]
        };
        words
            .iter()
            .map(|word| shell_word(word))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

impl Evaluator<'_> {
    pub fn advice(&self) -> Option<Advice> {
        if !self.pod.is_running() {
            return self.way_out();
        }
        let rule = "A running pod takes a new image or container only if an SCC admits all of it as it is.";
        let recreated = self.pod.recreated();
        let recreated = Evaluator {
            pod: &recreated,
            ..self.clone()
        };
        let way_out = self.wider_strip().or_else(|| {
            if recreated.is_admitted() {
                return Some(only_text("It would be admitted if it were created again."));
            }
            self.way_out()
        });
        Some(preceded_by(rule, way_out))
    }

    fn is_admitted(&self) -> bool {
        self.admit(self.strip).is_some()
    }

    fn way_out(&self) -> Option<Advice> {
        self.wider_strip()
            .or_else(|| self.sidecars())
            .or_else(|| self.grant())
    }

    /// For a pod that needs the UIDs of its service mesh allowed.
    fn sidecars(&self) -> Option<Advice> {
        let is_mesh = |place| mesh::owns_uid_at(self.pod, place);
        if !self
            .pod
            .contexts()
            .any(|(place, context)| context.run_as_user.is_some() && is_mesh(place))
        {
            return None;
        }
        if !self.facts.settings.profile.extends_sccs() {
            let text = "A service mesh's containers keep their UIDs, and `sidecars` don't apply on OpenShift. \
                        Have the mesh use a UID from the namespace's range other than the first, or use another SCC.";
            let closest = self
                .closest()
                .map(|scc| self.explain(scc).violations)
                .unwrap_or_default();
            let is_uid_refused = closest
                .iter()
                .any(|finding| finding.help.as_deref() == Some(mesh::FIX));
            return is_uid_refused.then(|| preceded_by(text, self.grant()));
        }
        let assuming = Evaluator {
            assumes_sidecars: true,
            ..self.clone()
        };
        let admission = assuming
            .admit(self.strip)
            .or_else(|| assuming.admit(Strip::ALL));
        let entries = self.sidecar_entries(&admission?.outcome.assumed_sidecars);
        let text = format!(
            "A service mesh's containers keep their UIDs. Add [{}] to `sidecars` in Tenure's config.",
            list(entries)
        );
        let then = if assuming.is_admitted() {
            None
        } else {
            assuming.wider_strip()
        };
        Some(preceded_by(&text, then))
    }

    fn sidecar_entries(&self, uids: &[(Place, i64)]) -> BTreeSet<String> {
        let mut entries = BTreeSet::new();
        for &(place, uid) in uids {
            let users = self
                .pod
                .container(place)
                .map_or_else(|| self.pod.heirs_of_pod_uid().collect(), |own| vec![own]);
            entries.extend(
                users
                    .iter()
                    .map(|user| format!("{{name: {}, uid: {uid}}}", user.name.as_str())),
            );
        }
        entries
    }

    fn wider_strip(&self) -> Option<Advice> {
        let removals = self.admit(Strip::ALL)?.outcome.removals;
        let wider = removals
            .iter()
            .fold(self.strip, |strip, removal| strip.with(removal.field));
        let is_template = !self.pod.path.is_empty();
        let caution = "The image must then work under any UID.";
        if !self.can_strip {
            let text = format!(
                "It would be admitted without those fields, which `tenure fix` removes. {caution}"
            );
            return Some(Advice {
                text,
                command: None,
                grant: None,
            });
        }
        let annotation = format!("{}={wider}", names::STRIP);
        let holder = if is_template { "pod template" } else { "pod" };
        let text = format!(
            "A wider strip would admit it. {caution} Annotate the {holder} with {annotation}"
        );
        if self.pod.meta.annotation(names::STRIP).is_some() {
            return Some(Advice {
                text: format!("{text}."),
                command: None,
                grant: None,
            });
        }
        let command = format!(
            "kubectl annotate namespace {} {annotation} --overwrite",
            shell_word(self.namespace)
        );
        Some(Advice {
            text: format!("{text}, or the whole namespace:"),
            command: Some(command),
            grant: None,
        })
    }

    fn grant(&self) -> Option<Advice> {
        let is_required = |scc: &Scc| self.required() == Some(&scc.name);
        let mut strictest_first: Vec<&Scc> = self.facts.sccs.ordered().collect();
        strictest_first.sort_by_key(|scc| (!is_required(scc), scc.score));
        let scc = strictest_first
            .into_iter()
            .find(|scc| self.passes(scc, self.strip))?;

        let mut text = if is_required(scc) {
            format!("{} would admit it.", scc.name)
        } else {
            format!(
                "The least permissive SCC that would admit it is {}.",
                scc.name
            )
        };
        if self.required().is_some() && !is_required(scc) {
            text = format!("{text} Name it in the annotation {}.", names::REQUIRED_SCC);
        }
        if self.is_usable(scc) {
            return Some(Advice {
                text,
                command: None,
                grant: None,
            });
        }
        let settings = &self.facts.settings;
        let account = self.pod.spec.account();
        let grant = GrantNeeded {
            scc: scc.name.clone(),
            namespace: self.namespace.to_owned(),
            account: account.to_owned(),
        };
        if settings.profile.grants_by_config_only() {
            let entry = format!(
                "{{scc: {}, namespace: {}, serviceAccount: {}}}",
                scc.name,
                quote(self.namespace),
                quote(account)
            );
            return Some(Advice {
                text: format!("{text} Add {entry} to `grants` in Tenure's config."),
                command: None,
                grant: None,
            });
        }
        let text = format!("{text} An administrator can grant it:");
        Some(Advice {
            text,
            command: Some(grant.command(settings)),
            grant: Some(grant.to_yaml(settings)),
        })
    }
}

fn only_text(text: &str) -> Advice {
    Advice {
        text: text.to_owned(),
        command: None,
        grant: None,
    }
}

fn preceded_by(text: &str, advice: Option<Advice>) -> Advice {
    advice.map_or_else(
        || only_text(text),
        |advice| Advice {
            text: format!("{text} {}", advice.text),
            ..advice
        },
    )
}
