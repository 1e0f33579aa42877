//! Which SCCs RBAC lets a service account use.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::model::{Scc, names};
use crate::object::{Invalid, Item, Kind, List, ObjectRef, SCC_ROLE_PREFIXES, Text, view};

const USER_PREFIX: &str = "system:serviceaccount:";
const ALL_ACCOUNTS: &str = "system:serviceaccounts";
const AUTHENTICATED: &str = "system:authenticated";

/// A service account, under the names by which RBAC knows it.
pub struct Account<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub user: String,
    pub namespace_group: String,
}

impl<'a> Account<'a> {
    pub fn new(namespace: &'a str, name: &'a str) -> Self {
        let user = [USER_PREFIX, namespace, ":", name].concat();
        let namespace_group = [ALL_ACCOUNTS, ":", namespace].concat();
        Self {
            namespace,
            name,
            user,
            namespace_group,
        }
    }

    /// The namespace of a service account's user name, or of the group of a namespace's accounts.
    pub fn namespace_of(subject: &str) -> Option<&str> {
        match subject.strip_prefix(USER_PREFIX) {
            Some(account) => account.split(':').next(),
            None => subject.strip_prefix(ALL_ACCOUNTS)?.strip_prefix(':'),
        }
    }

    /// The name in a service account's user name.
    pub fn name_of(subject: &str) -> Option<&str> {
        Some(subject.strip_prefix(USER_PREFIX)?.split_once(':')?.1)
    }

    /// Whether a user or a group can stand for a service account.
    pub fn may_be(subject: &str) -> bool {
        Self::namespace_of(subject).is_some() || [ALL_ACCOUNTS, AUTHENTICATED].contains(&subject)
    }

    pub fn groups(&self) -> [&str; 3] {
        [ALL_ACCOUNTS, &self.namespace_group, AUTHENTICATED]
    }

    pub(super) fn is_listed_by(&self, scc: &Scc) -> bool {
        let is_own = |group: &String| self.groups().contains(&group.as_str());
        scc.spec.users.has(&self.user) || scc.spec.groups.iter().any(is_own)
    }
}

/// The SCCs that a role grants.
#[derive(Debug, PartialEq)]
pub enum Granted {
    All,
    Named(Vec<String>),
}

impl Granted {
    pub fn includes(&self, scc: &str) -> bool {
        match self {
            Self::All => true,
            Self::Named(names) => names.iter().any(|name| name == scc),
        }
    }
}

/// What a role grants. `None` if that is neither an SCC nor the guard's permission.
pub struct Role(Option<Granted>);

#[derive(Clone)]
pub struct Binding {
    role: ObjectRef,
    /// Only those that can be a service account, each prefixed by the binding's namespace.
    subjects: Box<[Box<str>]>,
}

/// A binding that gives service accounts an SCC, or did until its role was deleted.
pub struct SccBinding<'a> {
    pub name: &'a ObjectRef,
    /// `None` for every SCC.
    pub sccs: Option<Vec<String>>,
    pub subjects: Vec<String>,
    /// Its role, if that wasn't seen to give anything.
    pub missing_role: Option<&'a ObjectRef>,
}

#[derive(Clone)]
pub struct Rbac {
    /// Without a cluster, well-known ClusterRoles are taken to exist.
    assumes_standard_roles: bool,
    /// Only the roles that grant an SCC or the guard's permission, which are few.
    roles: HashMap<ObjectRef, Arc<Granted>>,
    /// Every binding of a service account, since its role may come to grant one.
    bindings: HashMap<ObjectRef, Binding>,
    /// Each of those as its role and its name.
    by_role: BTreeSet<(ObjectRef, ObjectRef)>,
    /// By subject, what the bindings of those roles grant.
    effective: HashMap<Box<str>, Vec<(ObjectRef, Arc<Granted>)>>,
}

view! {
    struct Rule<'a> {
        verbs: List<Text<'a>>,
        api_groups: List<Text<'a>>,
        resources: List<Text<'a>>,
        resource_names: List<Text<'a>>,
    }
}

view! {
    /// A subject, or a binding's `roleRef`.
    struct Reference<'a> {
        kind: Text<'a>,
        name: Text<'a>,
        namespace: Text<'a>,
    }
}

impl Role {
    pub fn read(role: Item) -> Result<Self, Invalid> {
        let rules: List<Rule> = role.object.field("rules")?;
        let granting: Vec<&Rule> = rules
            .iter()
            .filter(|rule| rule.allows("use", names::SECURITY_GROUP, names::SCC_RESOURCE))
            .collect();
        if granting.iter().any(|rule| rule.resource_names.is_empty()) {
            return Ok(Self(Some(Granted::All)));
        }
        let sccs = granting
            .iter()
            .flat_map(|rule| rule.resource_names.iter())
            .map(|name| name.to_string());
        let matters = !granting.is_empty()
            || rules
                .iter()
                .any(|rule| rule.allows("manage", "tenure.dev", "namespaces"));
        Ok(Self(matters.then(|| Granted::Named(sccs.collect()))))
    }
}

impl Rule<'_> {
    fn allows(&self, verb: &str, group: &str, resource: &str) -> bool {
        let covers = |listed: &List<Text>, wanted: &str| listed.has(wanted) || listed.has("*");
        covers(&self.verbs, verb)
            && covers(&self.api_groups, group)
            && covers(&self.resources, resource)
    }
}

impl Binding {
    pub fn read(binding: Item) -> Result<Self, Invalid> {
        let role: Reference = binding.object.field("roleRef")?;
        let role = match role.kind.as_str() {
            "Role" => ObjectRef::new(Kind::ROLE, binding.namespace, &role.name),
            _ => ObjectRef::new(Kind::CLUSTER_ROLE, "", &role.name),
        };
        let subjects: List<Reference> = binding.object.field("subjects")?;
        let names = subjects
            .iter()
            .filter_map(|subject| subject_name(subject, binding.namespace));
        Ok(Self {
            role,
            subjects: names
                .map(|name| [binding.namespace, "/", &name].concat().into())
                .collect(),
        })
    }
}

impl Rbac {
    pub fn new(assumes_standard_roles: bool) -> Self {
        Self {
            assumes_standard_roles,
            roles: HashMap::new(),
            bindings: HashMap::new(),
            by_role: BTreeSet::new(),
            effective: HashMap::new(),
        }
    }

    /// The bindings that give an account any SCC, each with what it gives.
    pub fn of(&self, account: &Account) -> Vec<&(ObjectRef, Arc<Granted>)> {
        let mut granted = Vec::new();
        if self.effective.is_empty() {
            return granted;
        }
        let mut key = String::with_capacity(account.namespace.len() + 1 + account.user.len());
        for scope in ["", account.namespace] {
            for subject in account.groups().into_iter().chain([account.user.as_str()]) {
                key.clear();
                key.extend([scope, "/", subject]);
                granted.extend(self.effective.get(key.as_str()).into_iter().flatten());
            }
        }
        granted
    }

    pub fn scc_bindings(&self) -> impl Iterator<Item = SccBinding<'_>> {
        self.bindings.iter().filter_map(|(name, binding)| {
            let sccs = match self.roles.get(&binding.role).map(|granted| &**granted) {
                Some(Granted::All) => None,
                Some(Granted::Named(sccs)) => Some(sccs.clone()),
                None => Some(vec![scc_of_standard_role(&binding.role)?.to_owned()]),
            };
            let subjects = binding.subjects.iter();
            let subjects = subjects.filter_map(|own| Some(own.split_once('/')?.1.to_owned()));
            Some(SccBinding {
                name,
                sccs,
                subjects: subjects.collect(),
                missing_role: Some(&binding.role).filter(|role| !self.roles.contains_key(*role)),
            })
        })
    }

    pub fn binds_every_scc(&self, binding: &ObjectRef) -> bool {
        let binding = self.bindings.get(binding);
        let granted = binding.and_then(|binding| self.roles.get(&binding.role));
        granted.is_some_and(|granted| **granted == Granted::All)
    }

    /// Whether a ClusterRoleBinding of one of those roles names this namespace or one of its accounts.
    pub fn empowers(&self, namespace: &str) -> bool {
        let mut cluster_wide = self
            .effective
            .keys()
            .filter_map(|subject| subject.strip_prefix('/'));
        cluster_wide.any(|subject| Account::namespace_of(subject) == Some(namespace))
    }

    pub fn apply_role(&mut self, name: &ObjectRef, Role(granted): Role) {
        // A role that is seen replaces what was assumed of it, even if it grants nothing.
        let nothing = || self.assumed(name).map(|_| Granted::Named(Vec::new()));
        self.set_role(name, granted.or_else(nothing));
    }

    pub fn delete_role(&mut self, role: &ObjectRef) {
        self.set_role(role, None);
    }

    fn set_role(&mut self, role: &ObjectRef, granted: Option<Granted>) {
        if self.roles.get(role).map(|known| &**known) == granted.as_ref() {
            return;
        }
        match granted {
            Some(granted) => self.roles.insert(role.clone(), Arc::new(granted)),
            None => self.roles.remove(role),
        };
        let affected: Vec<ObjectRef> = self
            .bindings_of(role)
            .map(|(_, name)| name.clone())
            .collect();
        for name in affected {
            if let Some(binding) = self.unlink(&name) {
                self.link(name, binding);
            }
        }
    }

    fn bindings_of(&self, role: &ObjectRef) -> impl Iterator<Item = &(ObjectRef, ObjectRef)> {
        self.by_role
            .range((role.clone(), ObjectRef::default())..)
            .take_while(move |(other, _)| other == role)
    }

    fn assumed(&self, role: &ObjectRef) -> Option<Granted> {
        if !self.assumes_standard_roles || role.kind() != Kind::CLUSTER_ROLE {
            return None;
        }
        let name = role.name();
        if name == "cluster-admin" {
            return Some(Granted::All);
        }
        Some(Granted::Named(vec![scc_of_standard_role(role)?.to_owned()]))
    }

    pub fn apply_binding(&mut self, name: ObjectRef, mut binding: Binding) {
        // Most bindings share a few roles, and can share their names too.
        let known = self
            .bindings_of(&binding.role)
            .next()
            .map(|(known, _)| known.clone());
        binding.role = known.unwrap_or(binding.role);
        self.delete_binding(&name);
        if !binding.subjects.is_empty() {
            self.link(name, binding);
        }
    }

    pub fn delete_binding(&mut self, name: &ObjectRef) {
        self.unlink(name);
    }

    fn link(&mut self, name: ObjectRef, binding: Binding) {
        if let Some(granted) = self
            .roles
            .get(&binding.role)
            .cloned()
            .or_else(|| self.assumed(&binding.role).map(Arc::new))
        {
            for subject in &binding.subjects {
                let links = self
                    .effective
                    .entry(subject.clone())
                    .or_insert_with(|| Vec::with_capacity(1));
                links.push((name.clone(), granted.clone()));
            }
        }
        self.by_role.insert((binding.role.clone(), name.clone()));
        self.bindings.insert(name, binding);
    }

    fn unlink(&mut self, name: &ObjectRef) -> Option<Binding> {
        let binding = self.bindings.remove(name)?;
        self.by_role.remove(&(binding.role.clone(), name.clone()));
        for subject in &binding.subjects {
            let Some(links) = self.effective.get_mut(subject) else {
                continue;
            };
            links.retain(|(other, _)| other != name);
            if links.is_empty() {
                self.effective.remove(subject);
            }
        }
        Some(binding)
    }
}

fn scc_of_standard_role(role: &ObjectRef) -> Option<&str> {
    if role.kind() != Kind::CLUSTER_ROLE {
        return None;
    }
    (SCC_ROLE_PREFIXES.iter()).find_map(|prefix| role.name().strip_prefix(prefix))
}

fn subject_name(subject: &Reference, binding_namespace: &str) -> Option<String> {
    let name = subject.name.as_str();
    match subject.kind.as_str() {
        "ServiceAccount" => {
            let namespace = if subject.namespace.is_empty() {
                binding_namespace
            } else {
                &subject.namespace
            };
            Some(Account::new(namespace, name).user)
        }
        "User" if name.starts_with(USER_PREFIX) => Some(name.to_owned()),
        "Group" if name == AUTHENTICATED || name.starts_with(ALL_ACCOUNTS) => Some(name.to_owned()),
        _ => None,
    }
}
