//! What an audit has seen of the cluster, and whether what it has not seen matters.

use std::collections::{BTreeSet, HashSet};

use crate::engine::grants::Sight;
use crate::facts::Facts;
use crate::k8s::{self, Api, Selection};
use crate::live::Unlisted;
use crate::model::{Claim, eck};
use crate::object::{Item, Kind, ObjectRef};
use crate::settings::{Feed, Resource};

const SERVICE_ACCOUNT: Kind = Kind::new("", "ServiceAccount");

/// Takes out the gaps that can't change the verdict on `only`, as a team may not list the rest of the
/// cluster. Gives a note on the one warning that may be lost with them.
pub fn set_aside_what_is_beyond(
    unlisted: &mut Vec<Unlisted>,
    only: &BTreeSet<String>,
    facts: &Facts,
) -> Option<String> {
    let is_own = |claim: &&Claim| only.contains(claim.object.home());
    let own: Vec<&Claim> = facts
        .owners
        .all()
        .map(|claim| &**claim)
        .filter(is_own)
        .collect();
    let is_beyond = |gap: &mut Unlisted| {
        gap.is_elsewhere
            && !only.iter().any(|name| gap.affects(name))
            && !own.iter().any(|claim| may_hide_rival(gap, claim, facts))
    };
    let beyond: Vec<Unlisted> = unlisted.extract_if(.., is_beyond).collect();
    let hides_ranges = beyond
        .iter()
        .any(|gap| gap.resource.kind() == Kind::NAMESPACE);
    hides_ranges
        .then(|| "you may not list namespaces, so no range was compared with theirs".to_owned())
}

fn may_hide_rival(gap: &Unlisted, claim: &Claim, facts: &Facts) -> bool {
    if *claim.rule == *eck::RULE {
        let is_of_eck = |feed: &Feed| matches!(feed, Feed::EckOperators(_) | Feed::EckConfigs);
        return gap.feeds.iter().any(is_of_eck);
    }
    let mut sources = facts.settings.ownership.sources();
    sources.any(|(rule, source)| *rule.name == *claim.rule && source.kind() == gap.resource.kind())
}

pub struct Seen<'a> {
    /// Empty means every namespace.
    only: &'a BTreeSet<String>,
    unlisted: &'a [Unlisted],
    /// Some SCC, role or binding can't be read, and may bear on any pod.
    lacks_facts: bool,
    accounts: HashSet<ObjectRef>,
    /// The lists of service accounts that failed.
    pub unlisted_accounts: Vec<Unlisted>,
}

impl<'a> Seen<'a> {
    pub fn new(only: &'a BTreeSet<String>, unlisted: &'a [Unlisted], facts: &Facts) -> Self {
        let mut unreadable = facts.unreadable().map(|(object, _)| object.kind());
        let is_for_pods = |kind| {
            let feeds = facts.settings.kinds.feeds(kind);
            feeds.iter().any(|feed| !feed.is_ownership())
        };
        // Such an install's facts have no ClusterRoles, and only the config's SCCs.
        let profile = &facts.settings.profile;
        let is_scoped_on_openshift = profile.is_scoped() && profile.counts_role_bindings();
        Self {
            only,
            unlisted,
            lacks_facts: is_scoped_on_openshift || unreadable.any(is_for_pods),
            accounts: HashSet::new(),
            unlisted_accounts: Vec::new(),
        }
    }

    pub async fn read_accounts(&mut self, api: &Api) -> k8s::Result<()> {
        let whole = Selection::all(Resource::builtin(SERVICE_ACCOUNT));
        for selection in whole.in_each(self.only) {
            let listed = api.list(&selection, |listed| {
                let account = listed.map_or_else(|failed| failed.object, Item::reference);
                self.accounts.insert(account);
            });
            if let Err(error) = listed.await {
                let unlisted = Unlisted::new(&selection, error)?;
                self.unlisted_accounts.push(unlisted);
            }
        }
        Ok(())
    }
}

impl Sight for Seen<'_> {
    fn covers(&self, namespace: Option<&str>) -> bool {
        self.only.is_empty() || namespace.is_some_and(|name| self.only.contains(name))
    }

    fn is_whole(&self, namespace: Option<&str>) -> bool {
        let is_in_doubt = |one: &Unlisted| match namespace {
            Some(name) => one.affects(name),
            None => one.bears_on_pods(),
        };
        self.covers(namespace) && !self.lacks_facts && !self.unlisted.iter().any(is_in_doubt)
    }

    fn lacks_account(&self, namespace: &str, name: &str) -> bool {
        let account = ObjectRef::new(SERVICE_ACCOUNT, namespace, name);
        self.covers(Some(namespace))
            && !self
                .unlisted_accounts
                .iter()
                .any(|one| one.affects(namespace))
            && !self.accounts.contains(&account)
    }
}
