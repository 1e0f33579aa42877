//! Gathers the Grants that several workloads need, so that none of them selects another's pods.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::repair::{every_template_of, pods_of};
use super::start::with_evaluators;
use crate::facts::{Facts, Namespace};
use crate::model::Finding;
use crate::model::grant::Allow;
use crate::object::{Invalid, Item};
use crate::rules::pod_security::evaluator_for;
use crate::rules::pod_security::scc::{Proposal, Target};
use crate::rules::start::{Images, Remedy, remedy};

/// Stands for a label that every pod has, for selectors that name none.
const ANY_LABEL: (&str, &str) = ("", "");

#[derive(Default)]
pub struct Proposals {
    /// By the Grant's name.
    proposed: BTreeMap<Arc<str>, Box<Proposal>>,
    /// Every sort of pod that was seen, whether or not it needs a Grant.
    neighbours: Vec<Target>,
}

impl Proposals {
    /// Proposes a Grant for each pod of an object that is refused. Says whether that covers them all.
    pub fn add_refused(
        &mut self,
        item: Item,
        namespace: &Namespace,
        facts: &Facts,
    ) -> Result<bool, Invalid> {
        if item.is_managed_replica_set() {
            return Ok(true);
        }
        let mut templates = every_template_of(item, facts)?;
        // A Grant would be for an account that the pod may not have.
        templates.retain(|template| template.embedding.doubt.is_none());
        let mut is_covered = true;
        for pod in pods_of(item, &templates) {
            let pod = pod.not_yet_created();
            let Some(evaluator) = evaluator_for(namespace, &pod, facts, &mut Vec::new()) else {
                continue;
            };
            self.add_neighbour(evaluator.target());
            if evaluator.admit(evaluator.strip).is_none() {
                let proposal = evaluator.propose(Allow::NOTHING, evaluator.strip);
                is_covered &= proposal.is_some();
                self.extend(proposal);
            }
        }
        Ok(is_covered)
    }

    pub fn is_empty(&self) -> bool {
        self.proposed.is_empty()
    }

    /// Proposes a Grant for each pod of an object whose image needs its own user. It takes the
    /// place of one that only admits the pod. Gives what no Grant mends.
    pub fn add_for_images(
        &mut self,
        item: Item,
        namespace: &Namespace,
        facts: &Facts,
        images: &Images,
    ) -> Result<Vec<Finding>, Invalid> {
        let mut left = Vec::new();
        with_evaluators(item, namespace, facts, |evaluator| {
            match remedy(evaluator, images) {
                Remedy::Grant(proposal) => {
                    if let Some(plain) = evaluator.propose(Allow::NOTHING, evaluator.strip) {
                        self.remove(plain);
                    }
                    self.extend([*proposal]);
                }
                Remedy::EditFirst { mut finding, edit } => {
                    finding.message = format!("{}; {edit}, and run this again", finding.message);
                    left.push(finding.error_if(true));
                }
                Remedy::Unmended(findings) => left.extend(findings),
            }
        })?;
        Ok(left)
    }

    /// It is under its own name, or under the one that it got because that was taken.
    fn remove(&mut self, proposal: Proposal) {
        let mut renamed = proposal.clone();
        renamed.rename();
        for Proposal { grant, .. } in [proposal, renamed] {
            let known = self.proposed.get(&grant.name);
            if known.is_some_and(|known| known.grant.spec == grant.spec) {
                self.proposed.remove(&grant.name);
            }
        }
    }

    pub fn add_neighbour(&mut self, target: Target) {
        self.neighbours.push(target);
    }

    /// By name, each narrowed to its own pods.
    pub fn finish(self) -> Vec<Proposal> {
        let mut by_label: HashMap<[&str; 4], Vec<&Target>> = HashMap::new();
        // Pods with the same labels narrow a selector alike. Two are kept, as one may be the pod itself.
        let mut alike = HashMap::new();
        for target in &self.neighbours {
            let sort = (&target.namespace, &target.account, &target.labels);
            let names: &mut Vec<&String> = alike.entry(sort).or_default();
            if names.len() == 2 || names.contains(&&target.name) {
                continue;
            }
            names.push(&target.name);
            let labels = target.labels.iter().map(|(key, value)| (&**key, &**value));
            for (key, value) in labels.chain([ANY_LABEL]) {
                let label = [&target.namespace, &target.account, key, value];
                by_label.entry(label).or_default().push(target);
            }
        }
        let narrow = |mut proposal: Proposal| {
            let Proposal { target, grant, .. } = &mut proposal;
            let selector = grant.spec.pod_selector.iter();
            // A pod that the Grant selects has each of its labels, so the rarest one finds them all.
            let labels = selector
                .flat_map(|own| &own.labels)
                .map(|(key, value)| (&**key, &**value));
            let sharing = labels.chain([ANY_LABEL]).map(|(key, value)| {
                let label = [&target.namespace, &target.account, key, value];
                by_label.get(&label).map_or(&[][..], Vec::as_slice)
            });
            let rarest = sharing.min_by_key(|sharing| sharing.len());
            let mut spec = grant.spec.clone();
            for neighbour in rarest.unwrap_or_default() {
                // A workload's name picks out its pods alone.
                if spec.workload.is_some() {
                    break;
                }
                target.exclude(neighbour, &mut spec);
            }
            grant.spec = spec;
            proposal
        };
        self.proposed
            .into_values()
            .map(|proposal| narrow(*proposal))
            .collect()
    }
}

/// Two overlays of one base may need different Grants for one workload. Then both are kept.
impl Extend<Proposal> for Proposals {
    fn extend<I: IntoIterator<Item = Proposal>>(&mut self, proposals: I) {
        for mut proposal in proposals {
            let known = self.proposed.get(&proposal.grant.name);
            if known.is_some_and(|known| known.grant.spec != proposal.grant.spec) {
                proposal.rename();
            }
            self.proposed
                .insert(proposal.grant.name.clone(), Box::new(proposal));
        }
    }
}
