//! What policy knows: compact indexes with `apply` and `delete`, fed alike by watches and by files.

mod fact;
mod grants;
mod namespace;
mod owners;
mod sccs;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use fact::Fact;
pub use grants::Account;
pub use namespace::{Expected, Namespace, mode_of};
pub use owners::Owners;

use crate::model::{Action, IdRange, Item, Scc};
use crate::object::{Invalid, Kind, ObjectRef};
use crate::rules::ownership::eck;
use crate::settings::Config;

/// Where the objects under judgement come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// An API server, which can be asked for more.
    Cluster,
    /// Reviews posted to a server that has no cluster.
    Standalone,
    /// Manifests, which no API server has filled in.
    Files,
}

#[derive(Clone, Copy, Debug)]
pub struct Assumptions {
    pub origin: Origin,
    /// For namespaces with no range of their own.
    pub uid_range: Option<IdRange>,
    /// Ask what OpenShift would say with no Tenure installed.
    pub is_stock: bool,
}

impl From<Origin> for Assumptions {
    fn from(origin: Origin) -> Self {
        Self { origin, uid_range: None, is_stock: false }
    }
}

/// The index that a stream of objects goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feed {
    Namespaces,
    Sccs,
    Roles,
    Bindings,
    Claims,
    /// The ECK operators among the workloads that match this label selector. Empty matches all.
    EckOperators(&'static str),
    EckConfigs,
}

impl Feed {
    /// The indexes that objects of a kind can go to.
    pub fn all_of(config: &Config, kind: Kind) -> Vec<Self> {
        let has_eck = config.ownership.eck != Action::Off;
        let mut feeds = match kind {
            Kind::NAMESPACE => vec![Self::Namespaces],
            Kind::SCC => vec![Self::Sccs],
            Kind::CLUSTER_ROLE => vec![Self::Roles],
            Kind::CLUSTER_ROLE_BINDING => vec![Self::Bindings],
            // Elsewhere, any tenant with a wildcard Role could grant themselves `privileged`.
            Kind::ROLE if config.is_openshift() => vec![Self::Roles],
            Kind::ROLE_BINDING if config.is_openshift() => vec![Self::Bindings],
            Kind::CONFIG_MAP if has_eck => vec![Self::EckConfigs],
            _ if has_eck && eck::OPERATOR_KINDS.contains(&kind) => vec![Self::EckOperators("")],
            _ => Vec::new(),
        };
        if kind == Kind::NAMESPACE || config.ownership.sources_of(kind).next().is_some() {
            feeds.push(Self::Claims);
        }
        feeds
    }

    /// Whether its objects hold keys.
    pub fn is_ownership(self) -> bool {
        matches!(self, Self::Claims | Self::EckOperators(_) | Self::EckConfigs)
    }
}

pub struct Facts {
    pub config: Arc<Config>,
    pub assumptions: Assumptions,
    pub sccs: sccs::Sccs,
    pub owners: Owners,
    namespaces: HashMap<Arc<str>, Arc<Namespace>>,
    grants: grants::Grants,
    eck: HashMap<String, eck::Install>,
    /// The objects that exist but can't be read, and why.
    unreadable: BTreeMap<(ObjectRef, Feed), String>,
}

impl Facts {
    pub fn new(config: Arc<Config>, assumptions: Assumptions) -> Self {
        Self {
            sccs: sccs::Sccs::new(&config.sccs, assumptions.origin == Origin::Cluster),
            grants: grants::Grants::new(assumptions.origin != Origin::Cluster),
            owners: Owners::default(),
            namespaces: HashMap::new(),
            eck: HashMap::new(),
            unreadable: BTreeMap::new(),
            config,
            assumptions,
        }
    }

    /// Adds or replaces an object.
    pub fn apply(&mut self, feed: Feed, item: Item) -> Result<(), Invalid> {
        let fact = Fact::read(&self.config, feed, item);
        let fact = fact.inspect_err(|invalid| self.mark_unreadable(feed, item.reference(), invalid))?;
        self.insert(feed, item.reference(), fact);
        Ok(())
    }

    pub fn insert(&mut self, feed: Feed, object: ObjectRef, fact: Fact) {
        self.unreadable.remove(&(object.clone(), feed));
        match fact {
            Fact::Namespace(meta) => {
                let namespace = Namespace::new(meta, self);
                self.namespaces.insert(namespace.name.clone(), Arc::new(namespace));
            }
            Fact::Scc(scc) => self.sccs.apply(*scc),
            Fact::Role(role) => self.grants.apply_role(&object, role),
            Fact::Binding(binding) => self.grants.apply_binding(object, binding),
            Fact::Claims(claims) => self.owners.set(object, claims),
            Fact::EckOperator(selector, operator) => self.change_eck(object.namespace(), |install| {
                install.operators.insert((object.clone(), selector), operator);
            }),
            Fact::EckConfig(scope) => self.change_eck(object.namespace(), |install| {
                install.configs.insert(object.name().to_owned(), scope);
            }),
            Fact::Nothing => self.delete(feed, &object),
        }
    }

    /// An object that can't be read grants nothing, but keeps the keys that it was known to hold.
    pub fn mark_unreadable(&mut self, feed: Feed, object: ObjectRef, invalid: &Invalid) {
        if !feed.is_ownership() {
            self.delete(feed, &object);
        }
        self.unreadable.insert((object, feed), invalid.to_string());
    }

    pub fn unreadable(&self) -> impl Iterator<Item = (&ObjectRef, &str)> {
        self.unreadable.iter().map(|((object, _), problem)| (object, problem.as_str()))
    }

    pub fn delete(&mut self, feed: Feed, object: &ObjectRef) {
        self.unreadable.remove(&(object.clone(), feed));
        match feed {
            Feed::Namespaces => drop(self.namespaces.remove(object.name())),
            Feed::Sccs => self.sccs.delete(object.name(), &self.config.sccs),
            Feed::Roles => self.grants.delete_role(object),
            Feed::Bindings => self.grants.delete_binding(object),
            Feed::Claims => self.owners.set(object.clone(), []),
            Feed::EckOperators(label) => {
                self.change_eck(object.namespace(), |install| drop(install.operators.remove(&(object.clone(), label))));
            }
            Feed::EckConfigs => {
                self.change_eck(object.namespace(), |install| drop(install.configs.remove(object.name())))
            }
        }
    }

    fn change_eck(&mut self, namespace: &str, change: impl FnOnce(&mut eck::Install)) {
        let mut install = self.eck.remove(namespace).unwrap_or_default();
        change(&mut install);
        self.owners.set(ObjectRef::new(eck::INSTALL, namespace, ""), install.claims(namespace));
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

    /// The ConfigMaps that ECK operators mount.
    pub fn eck_config_maps(&self) -> impl Iterator<Item = ObjectRef> {
        self.eck.iter().flat_map(|(namespace, install)| {
            install.config_maps().into_iter().map(|name| ObjectRef::new(Kind::CONFIG_MAP, namespace, &name))
        })
    }

    /// Whether something outside a namespace gives its service accounts an SCC or the guard's
    /// permission. That outlives the namespace, and would go to whoever takes its name next.
    pub fn empowers(&self, namespace: &str) -> bool {
        let is_its = |subject: &String| Account::namespace_of(subject) == Some(namespace);
        self.config.grants.iter().any(|grant| grant.namespace == namespace)
            || self.sccs.ordered().any(|scc| scc.spec.users.iter().chain(scc.spec.groups.iter()).any(is_its))
            || self.grants.empowers(namespace)
    }

    /// The SCCs that a service account may use, in the order in which they are tried.
    pub fn usable_sccs(&self, namespace: &str, account: &str) -> Vec<&Scc> {
        let account = Account::new(namespace, account);
        let bound = self.grants.of(&account);
        // On OpenShift only OpenShift's own grants count. A scoped install can't read them all.
        let counts_config = !self.config.is_openshift() || self.config.is_scoped();
        let configured = |scc: &Scc| {
            self.config.grants.iter().any(|grant| {
                *grant.scc == *scc.name
                    && grant.namespace == namespace
                    && grant.service_account.as_deref().is_none_or(|name| name == account.name)
            })
        };
        let is_usable = |scc: &&Scc| {
            matches!(&*scc.name, "restricted-v2" | "restricted-v3")
                || bound.iter().any(|granted| granted.includes(&scc.name))
                || account.is_listed_by(scc)
                || (counts_config && configured(scc))
        };
        self.sccs.ordered().filter(is_usable).collect()
    }

    pub fn is_live(&self) -> bool {
        self.assumptions.origin == Origin::Cluster
    }

    /// Objects outside any namespace are never exempt.
    pub fn is_exempt(&self, namespace: &str) -> bool {
        !self.assumptions.is_stock && !namespace.is_empty() && self.config.is_exempt(namespace)
    }

    /// Whether Tenure gets to strip a template, or a bare pod, before an SCC judges it.
    pub fn strips(&self, is_template: bool) -> bool {
        !self.assumptions.is_stock && (is_template || !self.config.is_openshift())
    }
}
