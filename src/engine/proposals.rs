//! Gathers the Grants that several workloads need, so that none of them selects another's pods.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::repair::{every_template_of, pods_of};
use super::start::with_evaluators;
use crate::facts::{Facts, Namespace};
use crate::model::Finding;
use crate::model::grant::{Allow, GrantSpec, PodSelector};
use crate::object::{Invalid, Item};
use crate::rules::pod_security::evaluator_for;
use crate::rules::pod_security::scc::{Proposal, Releases, Target};
use crate::rules::start::{Images, Remedy, remedy};

/// Stands for a label that every pod has, for selectors that name none.
const ANY_LABEL: (&str, &str) = ("", "");

#[derive(Default)]
pub struct Proposals {
    /// By the Grant's name.
    proposed: BTreeMap<Arc<str>, Box<Proposal>>,
    /// Every sort of pod that was seen, whether or not it needs a Grant, with its root.
    neighbours: Vec<(Target, Option<Arc<str>>)>,
    /// The chart or the Kustomization that is being read.
    root: Option<Arc<str>>,
    minds_placeholder: bool,
}

impl Proposals {
    /// For manifests in which `release-name` stands for a name that Helm wasn't told.
    pub fn for_unnamed_releases() -> Self {
        Self {
            minds_placeholder: true,
            ..Self::default()
        }
    }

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
            let known = self.proposed.get_mut(&grant.name);
            let Some(known) = known.filter(|known| known.grant.spec == grant.spec) else {
                continue;
            };
            // Another root may still need it, with another image.
            (known.reach.roots).retain(|root| Some(root) != self.root.as_ref());
            if known.reach.roots.is_empty() {
                self.proposed.remove(&grant.name);
            }
        }
    }

    pub fn add_neighbour(&mut self, target: Target) {
        self.neighbours.push((target, self.root.clone()));
    }

    /// Says which chart or Kustomization the next objects come from, if any.
    pub fn set_root(&mut self, root: Option<&str>) {
        self.root = root.map(Arc::from);
    }

    /// By name, each narrowed to its own pods.
    pub fn finish(self) -> Vec<Proposal> {
        let targets = || self.neighbours.iter().map(|(target, _)| target);
        let by_account = ByLabel::new(targets(), |target| &target.account);
        let by_namespace = LazyCell::new(|| ByLabel::new(targets(), |_| ""));
        let mut in_roots: HashMap<&str, Vec<(&Target, &Arc<str>)>> = HashMap::new();
        for (target, root) in &self.neighbours {
            if let Some(root) = root {
                let namesakes = in_roots.entry(&target.name).or_default();
                namesakes.push((target, root));
            }
        }
        let narrow = |mut proposal: Proposal| {
            let wide = proposal.grant.spec.clone();
            let Proposal { target, grant, .. } = &mut proposal;
            for neighbour in by_account.near(target, wide.pod_selector.as_ref()) {
                // A workload's name picks out its pods alone.
                if grant.spec.workload.is_some() {
                    break;
                }
                target.exclude(neighbour, &mut grant.spec);
            }
            if self.minds_placeholder && proposal.has_release_placeholder() {
                free_from_placeholder(&mut proposal, &wide, &by_namespace);
            }
            for (namesake, root) in in_roots.get(&*proposal.target.name).into_iter().flatten() {
                let reach = &mut proposal.reach;
                if !reach.roots.contains(*root) && namesake.is_selected_by(&proposal.grant.spec) {
                    reach.other_roots.insert(Arc::clone(root));
                }
            }
            proposal
        };
        self.proposed
            .into_values()
            .map(|proposal| narrow(*proposal))
            .collect()
    }
}

/// `wide` is its spec before that was narrowed.
fn free_from_placeholder(proposal: &mut Proposal, wide: &GrantSpec, neighbours: &ByLabel) {
    proposal.reach.releases = Some(Releases::OnlyPlaceholder);
    // An SCC's binding has no selector to go by instead of the account.
    if proposal.scc.is_some() {
        return;
    }
    let target = &proposal.target;
    let Some(spec) = target.without_placeholder(wide) else {
        return;
    };
    let near = neighbours.near(target, spec.pod_selector.as_ref());
    if let Some(spec) = target.exclude_in_any_release(near, spec.clone()) {
        proposal.grant.spec = spec;
        proposal.reach.releases = Some(Releases::Any);
    }
}

/// Finds the pods that a selector may match, without a look at all the others.
struct ByLabel<'a> {
    /// By namespace, scope, key and value.
    targets: HashMap<[&'a str; 4], Vec<&'a Target>>,
    /// What pods must share, beyond their namespace, to be each other's neighbours.
    scope: fn(&Target) -> &str,
}

impl<'a> ByLabel<'a> {
    fn new(all: impl Iterator<Item = &'a Target>, scope: fn(&Target) -> &str) -> Self {
        let mut targets: HashMap<_, Vec<_>> = HashMap::new();
        // Pods with the same labels narrow a selector alike. Two are kept, as one may be the pod itself.
        let mut alike = HashMap::new();
        for target in all {
            let sort = (&target.namespace, &target.account, &target.labels);
            let names: &mut Vec<&String> = alike.entry(sort).or_default();
            if names.len() == 2 || names.contains(&&target.name) {
                continue;
            }
            names.push(&target.name);
            let labels = target.labels.iter().map(|(key, value)| (&**key, &**value));
            for (key, value) in labels.chain([ANY_LABEL]) {
                let label = [&target.namespace, scope(target), key, value];
                targets.entry(label).or_default().push(target);
            }
        }
        Self { targets, scope }
    }

    fn near<'s>(
        &'s self,
        target: &'s Target,
        selector: Option<&'s PodSelector>,
    ) -> &'s [&'s Target] {
        // A pod that the selector matches has each of its labels, so the rarest one finds them all.
        let labels = selector.into_iter().flat_map(|own| &own.labels);
        let labels = labels.map(|(key, value)| (&**key, &**value));
        let sharing = labels.chain([ANY_LABEL]).map(|(key, value)| {
            let label = [&target.namespace, (self.scope)(target), key, value];
            self.targets.get(&label).map_or(&[][..], Vec::as_slice)
        });
        let rarest = sharing.min_by_key(|sharing| sharing.len());
        rarest.unwrap_or_default()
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
            if let Some(same) = self.proposed.remove(&proposal.grant.name) {
                proposal.reach = same.reach;
            }
            proposal.reach.roots.extend(self.root.clone());
            self.proposed
                .insert(proposal.grant.name.clone(), Box::new(proposal));
        }
    }
}
