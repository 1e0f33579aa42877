//! What the rules know: compact indexes with `insert` and `delete`, fed alike by watches and by files.

mod fact;
mod grants;
mod namespace;
mod owners;
mod rbac;
mod sccs;
pub mod tenant;
mod usable;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use fact::Fact;
pub use grants::Grants;
pub use namespace::{Expected, Namespace, mode_of};
pub use owners::Owners;
pub use rbac::{Account, Binding, Role, SccBinding};
pub use usable::{GrantedBy, UsableScc};

use crate::model::eck;
use crate::model::grant::{Clock, Grant};
use crate::model::names;
use crate::object::{Invalid, Kind, Metadata, ObjectRef};
use crate::settings::{Feed, Settings};

#[derive(Clone)]
pub struct Facts {
    pub settings: Arc<Settings>,
    pub sccs: sccs::Sccs,
    pub grants: Grants,
    pub clock: Clock,
    pub owners: Owners,
    /// If set, the grants of all other SCCs are disregarded.
    pub scc_ceiling: Option<Arc<str>>,
    namespaces: HashMap<Arc<str>, Arc<Namespace>>,
    rbac: rbac::Rbac,
    eck: HashMap<String, eck::Install>,
    /// The objects that exist but can't be read, and why.
    unreadable: BTreeMap<(ObjectRef, Feed), String>,
}

impl Facts {
    pub fn new(settings: Arc<Settings>, clock: Clock) -> Self {
        let profile = &settings.profile;
        let mut grants = Grants::default();
        for (index, spec) in settings.grants.iter().enumerate() {
            // Where OpenShift enforces, an entry can only stand for a binding that Tenure may not read.
            if profile.counts_configured_grants() && (profile.admits_pods() || spec.is_plain()) {
                grants.insert(Grant::from_config(index, spec.clone()));
            }
        }
        Self {
            sccs: sccs::Sccs::new(&settings.sccs, settings.profile.is_live()),
            grants,
            clock,
            rbac: rbac::Rbac::new(!settings.profile.is_live()),
            owners: Owners::default(),
            scc_ceiling: None,
            namespaces: HashMap::new(),
            eck: HashMap::new(),
            unreadable: BTreeMap::new(),
            settings,
        }
    }

    pub fn insert(&mut self, feed: Feed, object: ObjectRef, fact: Fact) {
        self.unreadable.remove(&(object.clone(), feed));
        match fact {
            Fact::Namespace(meta) => {
                let namespace = Namespace::new(meta, self);
                self.namespaces
                    .insert(namespace.name.clone(), Arc::new(namespace));
            }
            Fact::Scc(scc) => self.sccs.apply(*scc),
            Fact::Role(role) => self.rbac.apply_role(&object, role),
            Fact::Binding(binding) => self.rbac.apply_binding(object, binding),
            Fact::Grant(grant) => self.grants.insert(*grant),
            Fact::Claims(claims) => self.owners.set(object, claims),
            Fact::EckOperator(selector, operator) => {
                self.change_eck(object.namespace(), |install| {
                    install
                        .operators
                        .insert((object.clone(), selector), operator);
                })
            }
            Fact::EckConfig(scope) => self.change_eck(object.namespace(), |install| {
                install.configs.insert(object.name().to_owned(), scope);
            }),
            Fact::Nothing => self.delete(feed, &object),
        }
    }

    /// Adds a namespace that has yet to be created, in the mode that it will be given.
    pub fn insert_new_namespace(&mut self, meta: &Metadata) {
        let namespace = Namespace {
            mode: mode_of(meta.label(names::MODE), self.settings.new_namespaces),
            ..Namespace::new(meta, self)
        };
        self.namespaces
            .insert(namespace.name.clone(), Arc::new(namespace));
    }

    /// An object that can't be read grants nothing, but keeps the keys that it was known to hold.
    pub fn mark_unreadable(&mut self, feed: Feed, object: ObjectRef, invalid: &Invalid) {
        if !feed.is_ownership() {
            self.delete(feed, &object);
        }
        self.unreadable.insert((object, feed), invalid.to_string());
    }

    pub fn unreadable(&self) -> impl Iterator<Item = (&ObjectRef, &str)> {
        self.unreadable
            .iter()
            .map(|((object, _), problem)| (object, problem.as_str()))
    }

    pub fn delete(&mut self, feed: Feed, object: &ObjectRef) {
        self.unreadable.remove(&(object.clone(), feed));
        match feed {
            Feed::Namespaces => drop(self.namespaces.remove(object.name())),
            Feed::Sccs => self.sccs.delete(object.name(), &self.settings.sccs),
            Feed::Roles => self.rbac.delete_role(object),
            Feed::Bindings => self.rbac.delete_binding(object),
            Feed::Grants => self.grants.remove(object.name()),
            Feed::Claims => self.owners.set(object.clone(), []),
            Feed::EckOperators(label) => {
                self.change_eck(object.namespace(), |install| {
                    drop(install.operators.remove(&(object.clone(), label)))
                });
            }
            Feed::EckConfigs => self.change_eck(object.namespace(), |install| {
                drop(install.configs.remove(object.name()))
            }),
        }
    }

    fn change_eck(&mut self, namespace: &str, change: impl FnOnce(&mut eck::Install)) {
        let mut install = self.eck.remove(namespace).unwrap_or_default();
        change(&mut install);
        self.owners.set(
            ObjectRef::new(eck::INSTALL, namespace, ""),
            install.claims(namespace),
        );
        if !install.configs.is_empty() || !install.operators.is_empty() {
            self.eck.insert(namespace.to_owned(), install);
        }
    }

    pub fn namespace(&self, name: &str) -> Option<&Arc<Namespace>> {
        self.namespaces.get(name)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Arc<Namespace>> {
        self.namespaces.values()
    }

    pub fn eck(&self, namespace: &str) -> eck::Install {
        self.eck.get(namespace).cloned().unwrap_or_default()
    }

    pub fn has_eck_operator(&self, namespace: &str) -> bool {
        self.eck
            .get(namespace)
            .is_some_and(|install| !install.operators.is_empty())
    }

    /// The ConfigMaps that ECK operators mount.
    pub fn eck_config_maps(&self) -> impl Iterator<Item = ObjectRef> {
        self.eck.iter().flat_map(|(namespace, install)| {
            install
                .config_maps()
                .into_iter()
                .map(|name| ObjectRef::new(Kind::CONFIG_MAP, namespace, &name))
        })
    }

    /// Whether something outside a namespace gives its service accounts an SCC or the guard's
    /// permission. That outlives the namespace, and would go to whoever takes its name next.
    pub fn empowers(&self, namespace: &str) -> bool {
        let is_its = |subject: &String| Account::namespace_of(subject) == Some(namespace);
        self.grants.in_namespace(namespace).next().is_some()
            || self.sccs.ordered().any(|scc| {
                scc.spec
                    .users
                    .iter()
                    .chain(scc.spec.groups.iter())
                    .any(is_its)
            })
            || self.rbac.empowers(namespace)
    }

    /// Objects outside any namespace are never exempt.
    pub fn is_exempt(&self, namespace: &str) -> bool {
        self.settings.profile.has_webhook()
            && !namespace.is_empty()
            && self.settings.is_exempt(namespace)
    }
}
