//! Which SCCs a pod may use, by RBAC and by Grants.

use std::sync::Arc;

use super::{Account, Facts, SccBinding};
use crate::model::grant::{Allow, Grant};
use crate::model::{Scc, names};
use crate::object::ObjectRef;

/// An SCC as a pod may use it: as it is, or through a Grant, which may widen it.
#[derive(Clone, Copy, Debug)]
pub struct UsableScc<'a> {
    pub base: &'a Scc,
    pub grant: Option<&'a Grant>,
}

/// What, other than a Grant, lets a service account use an SCC.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GrantedBy {
    Binding(ObjectRef),
    /// The SCC lists the account or one of its groups.
    Scc,
}

impl std::fmt::Display for GrantedBy {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Binding(binding) => binding.fmt(formatter),
            Self::Scc => formatter.write_str("the SCC's own users or groups"),
        }
    }
}

impl<'a> From<&'a Scc> for UsableScc<'a> {
    fn from(base: &'a Scc) -> Self {
        Self { base, grant: None }
    }
}

impl<'a> UsableScc<'a> {
    pub fn through(grant: &'a Grant, base: &'a Scc) -> Self {
        let grant = Some(grant);
        Self { base, grant }
    }

    pub fn name(self) -> &'a Arc<str> {
        self.grant.map_or(&self.base.name, |grant| &grant.scc_name)
    }

    pub fn is(self, other: Self) -> bool {
        let grant = |scc: Self| scc.grant.map(|grant| &grant.name);
        self.base.name == other.base.name && grant(self) == grant(other)
    }

    pub fn allow(self) -> &'a Allow {
        self.grant.map_or(Allow::NOTHING, |grant| &grant.spec.allow)
    }
}

impl Facts {
    /// The SCCs that a service account may use with no Grant, in the order in which they are tried.
    pub fn bound_sccs(&self, namespace: &str, account: &str) -> Vec<&Scc> {
        let account = Account::new(namespace, account);
        let bound = self.rbac.of(&account);
        let is_usable = |scc: &&Scc| {
            names::OPEN_SCCS.contains(&&*scc.name)
                || (self.is_under_ceiling(&scc.name)
                    && (bound.iter().any(|(_, granted)| granted.includes(&scc.name))
                        || account.is_listed_by(scc)))
        };
        self.sccs.ordered().filter(is_usable).collect()
    }

    /// All that a pod may use, in the order in which it is tried, given the Grants that select it.
    ///
    /// A Grant that picks out pods comes first. One that only names an SCC takes that SCC's place.
    /// Any other comes last, so that it changes no pod that is admitted without it.
    pub fn usable_sccs<'a>(
        &'a self,
        bound: &[&'a Scc],
        grants: &[&'a Grant],
    ) -> Vec<UsableScc<'a>> {
        if grants.is_empty() {
            return bound.iter().map(|scc| (*scc).into()).collect();
        }
        let granted: Vec<(&Grant, UsableScc)> = grants
            .iter()
            .filter(|grant| !grant.is_expired(self.clock))
            .filter_map(|grant| Some((*grant, self.scc_of(grant)?)))
            .collect();
        let those = |test: fn(&Grant) -> bool| {
            let passing = granted.iter().filter(move |(grant, _)| test(grant));
            passing.map(|(_, usable)| *usable)
        };
        let in_order = self.sccs.ordered().filter_map(|scc| {
            if bound.iter().any(|other| other.name == scc.name) {
                return Some(scc.into());
            }
            those(|grant| grant.spec.is_plain()).find(|usable| usable.base.name == scc.name)
        });
        those(|grant| grant.spec.is_targeted())
            .chain(in_order)
            .chain(those(|grant| {
                !grant.spec.is_targeted() && !grant.spec.is_plain()
            }))
            .collect()
    }

    /// The SCC that a Grant makes. `None` if it starts from one that doesn't exist.
    pub fn scc_of<'a>(&'a self, grant: &'a Grant) -> Option<UsableScc<'a>> {
        let base = self.sccs.get(grant.spec.scc())?;
        self.is_under_ceiling(&grant.scc_name)
            .then_some(UsableScc::through(grant, base))
    }

    /// Everything but Grants that lets a service account use an SCC.
    pub fn granted_by(&self, namespace: &str, account: &str, scc: &str) -> Vec<GrantedBy> {
        let account = Account::new(namespace, account);
        let bound = self.rbac.of(&account).into_iter();
        let bindings = bound
            .filter(|(_, granted)| granted.includes(scc))
            .map(|(binding, _)| GrantedBy::Binding(binding.clone()));
        let listing = self.sccs.get(scc).filter(|scc| account.is_listed_by(scc));
        bindings.chain(listing.map(|_| GrantedBy::Scc)).collect()
    }

    pub fn scc_bindings(&self) -> impl Iterator<Item = SccBinding<'_>> {
        self.rbac.scc_bindings()
    }

    /// Whether a binding's role covers every SCC, as cluster-admin does.
    pub fn binds_every_scc(&self, binding: &ObjectRef) -> bool {
        self.rbac.binds_every_scc(binding)
    }

    fn is_under_ceiling(&self, scc: &str) -> bool {
        let ceiling = self.scc_ceiling.as_deref();
        ceiling.is_none_or(|ceiling| ceiling == scc)
    }
}
