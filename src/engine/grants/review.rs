//! Lists every grant, and marks those that want attention.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::usage::{Use, is_open_scc};
use super::{Need, Source, Usage};
use crate::facts::{Account, Facts};
use crate::model::grant::{Allow, Grant, GrantSpec, Validity};
use crate::object::ObjectRef;

/// How much of the cluster was read.
pub trait Sight {
    /// Whether the namespace was asked about. `None` stands for the whole cluster.
    fn covers(&self, namespace: Option<&str>) -> bool;
    /// Whether all of its pods and facts were read too.
    fn is_whole(&self, namespace: Option<&str>) -> bool;
    /// Whether a service account is known not to exist.
    fn lacks_account(&self, namespace: &str, name: &str) -> bool;
}

pub struct Review<'a> {
    pub source: Source,
    /// For a [`Source::Grant`].
    pub grant: Option<&'a Grant>,
    /// `None` for a role that covers every SCC.
    pub sccs: Option<Vec<String>>,
    /// The users and groups that it is for, as RBAC names them.
    pub subjects: Vec<String>,
    /// The namespaces whose pods can use it. `None` for all.
    pub namespaces: Option<BTreeSet<String>>,
    pub needed_by: Vec<NeededBy>,
    pub marks: Vec<Mark>,
    missing_role: Option<&'a ObjectRef>,
}

#[derive(serde::Serialize)]
pub struct NeededBy {
    pub namespace: String,
    /// Such as `Deployment/web`.
    pub workload: String,
    pub pods: BTreeSet<String>,
    #[serde(rename = "for")]
    pub need: Need,
}

pub enum Mark {
    /// What it names, and is gone.
    Orphaned(Vec<String>),
    Expired(Timestamp),
    Expiring(Timestamp),
    /// With the grants that admit its pods in its place.
    Unused(Vec<Source>),
    /// A Grant that would do with only `enough` in its `allow`.
    Spare {
        spare: Allow,
        enough: Allow,
    },
    /// These would do in its place, together.
    Replaceable(Vec<GrantSpec>),
    /// Some of the pods that may need it weren't seen, or can't be foreseen.
    Unknown,
}

impl Usage {
    /// Every grant that applies to a namespace that was asked about, with no marks yet.
    pub fn every_grant<'a>(facts: &'a Facts, sight: &impl Sight) -> Vec<Review<'a>> {
        let mut reviews = every_grant(facts);
        reviews.retain(|review| match &review.namespaces {
            Some(namespaces) => namespaces.iter().any(|own| sight.covers(Some(own))),
            None => true,
        });
        reviews
    }

    /// Gives each its marks, and the pods that need it.
    pub fn review<'a>(
        mut self,
        mut reviews: Vec<Review<'a>>,
        facts: &Facts,
        sight: &impl Sight,
    ) -> Vec<Review<'a>> {
        for review in &mut reviews {
            let used = self.uses.remove(&review.source).unwrap_or_default();
            let is_whole = match &review.namespaces {
                Some(namespaces) => namespaces
                    .iter()
                    .all(|own| sight.is_whole(Some(own)) && !self.doubted.contains(own)),
                None => sight.is_whole(None) && self.doubted.is_empty(),
            };
            review.mark(&used, is_whole, facts, sight);
            let needed_by = used.workloads.into_iter();
            review.needed_by = needed_by
                .map(|((namespace, workload), dependent)| NeededBy {
                    namespace,
                    workload,
                    pods: dependent.pods,
                    need: dependent.need,
                })
                .collect();
        }
        reviews
    }
}

fn every_grant(facts: &Facts) -> Vec<Review<'_>> {
    let mut reviews: Vec<Review> = facts.grants.iter().map(Review::of_grant).collect();
    let bindings = facts.scc_bindings().map(|binding| {
        let source = Source::Binding(binding.name.clone());
        let scope = Some(binding.name.namespace()).filter(|name| !name.is_empty());
        Review {
            missing_role: binding.missing_role,
            ..Review::new(source, binding.sccs, binding.subjects, scope)
        }
    });
    let listings = facts.sccs.ordered().map(|scc| {
        let subjects = scc.spec.users.iter().chain(scc.spec.groups.iter());
        let subjects = subjects.filter(|subject| Account::may_be(subject)).cloned();
        let sccs = Some(vec![scc.name.to_string()]);
        Review::new(
            Source::Scc(scc.name.clone()),
            sccs,
            subjects.collect(),
            None,
        )
    });
    // The system's own accounts have dozens of bindings, which are none of Tenure's business.
    let matters = |review: &Review| {
        let mut sccs = review.sccs.iter().flatten();
        let mut namespaces = review.namespaces.iter().flatten();
        (review.sccs.is_none() || sccs.any(|scc| !is_open_scc(scc)))
            && (review.namespaces.is_none() || namespaces.any(|own| !facts.is_exempt(own)))
    };
    reviews.extend(bindings.chain(listings).filter(matters));
    reviews.sort_by(|one, other| one.source.cmp(&other.source));
    reviews
}

impl<'a> Review<'a> {
    /// `scope` is the namespace of a RoleBinding, outside which it gives nothing.
    fn new(
        source: Source,
        sccs: Option<Vec<String>>,
        mut subjects: Vec<String>,
        scope: Option<&str>,
    ) -> Self {
        if let Some(scope) = scope {
            subjects.retain(|own| Account::namespace_of(own).is_none_or(|own| own == scope));
        }
        let homes = subjects
            .iter()
            .map(|own| Account::namespace_of(own).or(scope));
        Self {
            source,
            grant: None,
            sccs,
            namespaces: homes.map(|home| home.map(str::to_owned)).collect(),
            subjects,
            needed_by: Vec::new(),
            marks: Vec::new(),
            missing_role: None,
        }
    }

    fn of_grant(grant: &'a Grant) -> Self {
        let spec = &grant.spec;
        let account = Account::new(
            &spec.namespace,
            spec.service_account.as_deref().unwrap_or_default(),
        );
        let subject = match spec.service_account {
            Some(_) => account.user,
            None => account.namespace_group,
        };
        let source = Source::Grant(grant.name.clone());
        let sccs = Some(vec![spec.scc().to_owned()]);
        Self {
            grant: Some(grant),
            ..Self::new(source, sccs, vec![subject], None)
        }
    }

    fn mark(&mut self, used: &Use, is_whole: bool, facts: &Facts, sight: &impl Sight) {
        let (gone, is_all_gone) = self.gone(facts, sight);
        if !gone.is_empty() {
            self.marks.push(Mark::Orphaned(gone));
        }
        let validity = self.grant.map(|grant| grant.validity(facts.clock));
        self.marks.extend(match validity {
            Some(Validity::Expired(end)) => Some(Mark::Expired(end)),
            Some(Validity::Expiring(end)) => Some(Mark::Expiring(end)),
            Some(Validity::Valid) | None => None,
        });
        if is_all_gone {
            return;
        }
        self.marks
            .extend(match (used.workloads.is_empty(), is_whole) {
                (true, true) => Some(Mark::Unused(used.stand_ins.iter().cloned().collect())),
                (true, false) => Some(Mark::Unknown),
                (false, true) => self.replacement(used).or_else(|| self.spare(used)),
                (false, false) => None,
            });
    }

    /// What it names and doesn't exist, and whether that leaves it with no effect at all.
    fn gone(&self, facts: &Facts, sight: &impl Sight) -> (Vec<String>, bool) {
        let of_subject = |subject: &String| {
            let namespace = Account::namespace_of(subject)?;
            if facts.namespace(namespace).is_none() {
                let is_known = sight.is_whole(Some(namespace));
                return is_known.then(|| format!("namespace {namespace}"));
            }
            let name = Account::name_of(subject)?;
            sight
                .lacks_account(namespace, name)
                .then(|| format!("service account {namespace}/{name}"))
        };
        let mut gone: Vec<String> = self.subjects.iter().filter_map(of_subject).collect();
        let mut is_all_gone = gone.len() == self.subjects.len();

        let mut homes = self.namespaces.iter().flatten();
        let knows_sccs = sight.is_whole(None) || homes.any(|own| sight.is_whole(Some(own)));
        if let Some(sccs) = self.sccs.as_ref().filter(|_| knows_sccs) {
            let missing = sccs.iter().filter(|scc| facts.sccs.get(scc).is_none());
            is_all_gone |= missing.clone().count() == sccs.len() || self.missing_role.is_some();
            gone.extend(self.missing_role.map(ToString::to_string));
            gone.extend(missing.map(|scc| format!("SCC {scc}")));
        }
        gone.sort();
        gone.dedup();
        (gone, is_all_gone)
    }

    fn replacement(&self, used: &Use) -> Option<Mark> {
        let own = self.grant.map(|grant| &grant.spec);
        let specs = used.workloads.values().map(|dependent| {
            if !dependent.is_needed_at_top {
                return None;
            }
            Some(GrantSpec {
                reason: own.and_then(|own| own.reason.clone()),
                expires: own.and_then(|own| own.expires),
                ..dependent.narrower.clone()?
            })
        });
        specs.collect::<Option<_>>().map(Mark::Replaceable)
    }

    fn spare(&self, used: &Use) -> Option<Mark> {
        let spec = &self.grant?.spec;
        let allow = &spec.allow;
        let shares = || used.used.iter().flat_map(Allow::iter);
        let (mut enough, spare): (Vec<_>, Vec<_>) = allow
            .iter()
            .cloned()
            .partition(|own| shares().any(|share| share == own));
        // The Grant's own come first and in their order, as the first ID is the default.
        for share in shares() {
            if !enough.iter().any(|own| own.covers(share)) {
                enough.push(share.clone());
            }
        }
        // With no `allow` left, a Grant for all pods would be tried sooner, and take pods from others.
        let keeps_its_turn = spec.is_targeted() || !enough.is_empty();
        (keeps_its_turn && !spare.is_empty()).then(|| Mark::Spare {
            spare: spare.into_iter().collect(),
            enough: enough.into_iter().collect(),
        })
    }
}
