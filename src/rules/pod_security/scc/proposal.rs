//! The smallest Grant that admits a pod.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Evaluator, Outcome, Place, Subject, Target, has_release_placeholder, openshift};
use crate::facts::UsableScc;
use crate::model::grant::{Allow, Allowance, Grant, GrantSpec};
use crate::model::{Finding, Scc, Strip, names};
use crate::rules::pod_security::{checks, standards};
use crate::settings::check_grant_spec;
use crate::text::stable_hash;

#[derive(Clone, Debug)]
pub struct Proposal {
    pub target: Target,
    pub grant: Grant,
    /// Where OpenShift enforces, the SCC that stands in for the Grant.
    pub scc: Option<Box<Scc>>,
    /// What Pod Security Admission would refuse the pod for all the same.
    pub still_refused: Vec<Finding>,
    /// Why the pod won't start even so, or what else to know before applying it. In words.
    pub cautions: Vec<String>,
    /// If so, the first caution says why.
    pub never_starts: bool,
    /// Which of the input's charts, Kustomizations and releases it is for.
    pub reach: Reach,
}

/// All empty for a workload in a cluster.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// The charts and Kustomizations that need it.
    pub roots: BTreeSet<Arc<str>>,
    /// Those that deploy the same workload, and need another Grant or none.
    pub other_roots: BTreeSet<Arc<str>>,
    pub releases: Option<Releases>,
}

/// What became of a Grant that held Helm's placeholder for the release's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Releases {
    /// It does without.
    Any,
    OnlyPlaceholder,
}

impl Proposal {
    /// What an administrator applies.
    pub fn objects(&self) -> Vec<Value> {
        match &self.scc {
            Some(scc) => openshift::objects(scc, &self.grant.spec),
            None => vec![self.grant.to_object()],
        }
    }

    /// On OpenShift, the new SCC that the pods must name in their annotation.
    pub fn scc_to_require(&self) -> Option<&str> {
        let scc = self.scc.as_ref()?;
        (*scc.name != *self.grant.spec.scc()).then_some(&scc.name)
    }

    /// Whether what is applied depends on Helm's placeholder. Its own name doesn't count.
    pub fn has_release_placeholder(&self) -> bool {
        let Target {
            namespace, account, ..
        } = &self.target;
        match self.scc {
            Some(_) => has_release_placeholder(namespace) || has_release_placeholder(account),
            None => has_release_placeholder(&json!(self.grant.spec).to_string()),
        }
    }

    /// Adds to its name, to tell it from another for the same workload.
    pub fn rename(&mut self) {
        let name = distinct_name(&self.grant.name, &self.grant.spec);
        if self.scc_to_require().is_some()
            && let Some(scc) = &mut self.scc
        {
            scc.name = openshift::scc_name(&name);
        }
        self.grant = Grant::new(&name, self.grant.spec.clone());
    }
}

fn distinct_name(name: &str, spec: &GrantSpec) -> String {
    format!("{name}.{:08x}", stable_hash(&json!(spec).to_string()))
}

/// What the kubelet or the API server refuses, whatever is granted.
fn reasons_not_to_start(pod: &Subject) -> Vec<String> {
    let unmappable = checks::unmappable_written_id(pod).map(|id| {
        let most = checks::MAX_MAPPED_ID;
        format!("It will never start with the ID {id}, as its user namespace maps IDs only up to {most}.")
    });
    let contradiction = pod.containers.iter().find_map(|&(place, _)| {
        let contexts = || {
            pod.context(place)
                .into_iter()
                .chain(pod.context(Place::Pod))
        };
        let is_root = contexts().find_map(|own| own.run_as_user) == Some(0);
        let fields = if is_root && contexts().find_map(|own| own.run_as_non_root) == Some(true) {
            "runAsUser: 0 and runAsNonRoot: true"
        } else if pod.context(place).is_some_and(|own| {
            own.privileged == Some(true) && own.allow_privilege_escalation == Some(false)
        }) {
            "privileged: true and allowPrivilegeEscalation: false"
        } else {
            return None;
        };
        Some(format!(
            "It will never start, as {} has both {fields}.",
            pod.describe(place)
        ))
    });
    unmappable.into_iter().chain(contradiction).collect()
}

impl Evaluator<'_> {
    pub fn target(&self) -> Target {
        Target::of(self.pod, &self.namespace.name, &self.facts.settings.tenancy)
    }

    /// The smallest Grant that admits the pod once `strip` is applied, and that has all of `seed`.
    /// `None` if no Grant can, as when the pod requires an SCC that doesn't exist.
    pub fn propose(&self, seed: &Allow, strip: Strip) -> Option<Proposal> {
        let target = self.target();
        let (name, mut spec) = self.starting_point(&target);
        seed.iter().for_each(|own| spec.allow.add(own.clone()));
        let has_default_user = spec.allow.ids(Allowance::RunAsUser).next().is_some();

        let base = self.facts.sccs.get(spec.scc())?;
        let start = Grant::new(&name, spec.clone());
        let evaluation = self.evaluation(UsableScc::through(&start, base), strip);
        spec.allow = evaluation.needed_allow()?;
        if !has_default_user && let Some(first) = spec.allow.ids(Allowance::RunAsUser).next() {
            spec.keep_default_user = !self.pod.runs_only_as(first) || first == 0;
        }
        let grant = Grant::new(&name, spec);
        // A value that no Grant can hold, such as a misspelt capability, is for the pod's author to mend.
        check_grant_spec(&json!(grant.spec)).ok()?;

        let mut scc = None;
        if !self.facts.settings.profile.admits_pods() {
            scc = Some(Box::new(openshift::scc_for(&grant, base, self.pod)));
        }
        let as_granted = UsableScc::through(&grant, base);
        let proposed = scc.as_deref().map_or(as_granted, UsableScc::from);
        if !self.passes(proposed, strip) {
            return None;
        }
        let changes = || self.evaluation(proposed, strip).run();
        let still_refused = self.refused_by_standard(changes);
        let mut cautions = reasons_not_to_start(self.pod);
        let never_starts = !cautions.is_empty();
        cautions.extend(
            scc.iter()
                .flat_map(|scc| openshift::cautions(scc, &grant.spec)),
        );
        Some(Proposal {
            target,
            grant,
            scc,
            still_refused,
            cautions,
            never_starts,
            reach: Reach::default(),
        })
    }

    /// The name and spec to go on from. A Grant that picks out the pod already may be what keeps its IDs.
    fn starting_point(&self, target: &Target) -> (String, GrantSpec) {
        let name = target.name.clone();
        let mut spec = target.spec();
        // On OpenShift, the SCC that Tenure printed before is made anew.
        let required = self
            .required()
            .filter(|scc| **scc != *openshift::scc_name(&name));
        let base = required.unwrap_or(match self.pod.spec.host_users {
            Some(false) => "restricted-v3",
            _ => names::DEFAULT_SCC,
        });
        spec.scc = (base != names::DEFAULT_SCC).then(|| base.to_owned());

        let Some(present) = self.present_grant(&name) else {
            // One of this name is for other pods, which replacing it would stop.
            let is_taken = self.facts.grants.get(&name).is_some();
            return (
                if is_taken {
                    distinct_name(&name, &spec)
                } else {
                    name
                },
                spec,
            );
        };
        let is_in_force = !present.is_expired(self.facts.clock);
        if is_in_force && *present.name == name {
            return (name, present.spec.clone());
        }
        let shaping = present
            .spec
            .allow
            .iter()
            .filter(|own| own.shapes_defaults());
        spec.allow = shaping.cloned().collect();
        spec.keep_default_user = present.spec.keep_default_user;
        if is_in_force && !spec.allow.is_empty() {
            spec.expires = present.spec.expires;
        }
        (name, spec)
    }

    /// What Pod Security Admission says of the pod once it has these changes.
    pub fn refused_by_standard(&self, changes: impl FnOnce() -> Outcome) -> Vec<Finding> {
        let check = |standard| standards::check_once_changed(self.pod, standard, &changes());
        self.namespace.standard.map(check).unwrap_or_default()
    }

    /// Of the Grants that pick out the pod, the one of this name, or else the first that is in force.
    fn present_grant(&self, name: &str) -> Option<&Grant> {
        let usable = self.grants.iter().copied().filter(|grant| {
            let scc = grant.spec.scc();
            self.required().is_none_or(|required| required == scc)
                && self.facts.sccs.get(scc).is_some()
        });
        let is_in_force =
            |grant: &&Grant| grant.spec.is_targeted() && !grant.is_expired(self.facts.clock);
        let mut by_name = usable.clone();
        by_name
            .find(|grant| *grant.name == *name)
            .or_else(|| usable.clone().find(is_in_force))
    }
}
