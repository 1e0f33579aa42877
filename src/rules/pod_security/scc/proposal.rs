//! The smallest Grant that admits a pod.

use serde_json::{Value, json};

use super::{Evaluator, Outcome, Target, openshift};
use crate::facts::UsableScc;
use crate::model::grant::{Allow, Grant, GrantSpec};
use crate::model::{Finding, Scc, Strip, names};
use crate::rules::pod_security::{checks, standards};
use crate::settings::check_grant_spec;
use crate::text::stable_hash;

#[derive(Clone, Debug)]
pub struct Proposal {
    pub target: Target,
    pub grant: Grant,
    /// Where OpenShift enforces, the SCC that stands in for the Grant.
    pub scc: Option<Scc>,
    /// What Pod Security Admission would refuse the pod for all the same.
    pub still_refused: Vec<Finding>,
    /// An ID that the pod names, and with which it can't start, as its user namespace doesn't map it.
    pub unmappable_id: Option<i64>,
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

    /// Why the pod won't start even so.
    pub fn caution(&self) -> Option<String> {
        Some(format!(
            "It will never start with the ID {}, as its user namespace maps IDs only up to {}.",
            self.unmappable_id?,
            checks::MAX_MAPPED_ID
        ))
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

impl Evaluator<'_> {
    pub fn target(&self) -> Target {
        Target::of(self.pod, &self.namespace.name, &self.facts.settings.tenancy)
    }

    /// The smallest Grant that admits the pod once `strip` is applied, and that has all of `seed`.
    /// `None` if no Grant can, as when the pod requires an SCC that doesn't exist.
    ///
    /// If a Grant picks out the pod already, this one goes on from it, as that may be what keeps the
    /// pod's IDs. It has the same name, and so replaces it, only if it was made for this workload.
    pub fn propose(&self, seed: &Allow, strip: Strip) -> Option<Proposal> {
        let target = self.target();
        let mut name = target.name.clone();
        let mut spec = target.spec();
        let base = self.required().unwrap_or(match self.pod.spec.host_users {
            Some(false) => "restricted-v3",
            _ => names::DEFAULT_SCC,
        });
        spec.scc = (base != names::DEFAULT_SCC).then(|| base.to_owned());
        if let Some(present) = self.present_grant(&name) {
            if *present.name == name {
                spec = present.spec.clone();
                if present.is_expired(self.facts.clock) {
                    spec.expires = None;
                }
            } else {
                spec.scc.clone_from(&present.spec.scc);
                spec.allow = present.spec.allow.clone();
            }
        } else if self.facts.grants.get(&name).is_some() {
            // That one is for other pods, which replacing it would stop.
            name = distinct_name(&name, &spec);
        }
        seed.iter().for_each(|own| spec.allow.add(own.clone()));

        let base = self.facts.sccs.get(spec.scc())?;
        let start = Grant::new(&name, spec.clone());
        let evaluation = self.evaluation(UsableScc::through(&start, base), strip);
        spec.allow = evaluation.needed_allow()?;
        let grant = Grant::new(&name, spec);
        // A value that no Grant can hold, such as a misspelt capability, is for the pod's author to mend.
        check_grant_spec(&json!(grant.spec)).ok()?;

        let mut scc = None;
        if !self.facts.settings.profile.admits_pods() {
            scc = Some(openshift::scc_for(&grant, base, self.pod));
        }
        let as_granted = UsableScc::through(&grant, base);
        let proposed = scc.as_ref().map_or(as_granted, UsableScc::from);
        if !self.passes(proposed, strip) {
            return None;
        }
        let changes = || self.evaluation(proposed, strip).run();
        let still_refused = self.refused_by_standard(changes);
        Some(Proposal {
            target,
            grant,
            scc,
            still_refused,
            unmappable_id: checks::unmappable_written_id(self.pod),
        })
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
