//! The Grants, from objects and from the config, indexed so that a pod is held against few of them.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::model::grant::{Grant, GrantSpec, PodIdentity};
use crate::text::stable_hash;

#[derive(Clone, Default)]
pub struct Grants {
    by_name: BTreeMap<Arc<str>, Arc<Grant>>,
    /// Each list is in the order of its keys.
    by_namespace: HashMap<Box<str>, Vec<(Key, Arc<Grant>)>>,
}

/// The hash of one thing that every pod of a Grant has: a label, its workload or its service account.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    AnyPod,
    Account(u32),
    Label(u32),
    Workload(u32),
}

/// With so few in a namespace, trying each is quicker than hashing a pod's labels.
const MAX_UNINDEXED: usize = 8;

fn hash(value: impl Hash) -> u32 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    u32::try_from(hasher.finish() >> 32).unwrap_or_default()
}

impl Key {
    /// Those that a Grant can be filed under. There is at least one.
    fn all_for(spec: &GrantSpec) -> impl Iterator<Item = Self> {
        let labels = spec.pod_selector.iter().flat_map(|own| &own.labels);
        let whole_name = spec.workload.as_deref().filter(|name| !name.ends_with('*'));
        let account = spec.service_account.as_deref();
        labels
            .map(|(key, value)| Self::Label(hash((key.as_str(), value.as_str()))))
            .chain(whole_name.and_then(|name| Some(Self::Workload(hash(name.split_once('/')?)))))
            .chain([account.map_or(Self::AnyPod, |account| Self::Account(hash(account)))])
    }

    fn all_of(pod: PodIdentity) -> impl Iterator<Item = Self> {
        [Self::AnyPod, Self::Account(hash(pod.account))]
            .into_iter()
            .chain(
                pod.meta
                    .label_entries()
                    .map(|label| Self::Label(hash(label))),
            )
            .chain(
                pod.workloads()
                    .map(|workload| Self::Workload(hash(workload))),
            )
    }
}

fn with_key(list: &[(Key, Arc<Grant>)], key: Key) -> &[(Key, Arc<Grant>)] {
    let start = list.partition_point(|(other, _)| *other < key);
    let end = list.partition_point(|(other, _)| *other <= key);
    list.get(start..end).unwrap_or_default()
}

impl Grants {
    /// Adds a Grant, or replaces the one of its name.
    pub fn insert(&mut self, grant: Grant) {
        self.remove(&grant.name);
        let grant = Arc::new(grant);
        let list = self
            .by_namespace
            .entry(grant.spec.namespace.as_str().into())
            .or_insert_with(|| Vec::with_capacity(1));
        // Many Grants may share one label, such as their component's.
        let rarest = Key::all_for(&grant.spec).min_by_key(|key| with_key(list, *key).len());
        let key = rarest.unwrap_or(Key::AnyPod);
        let position = list.partition_point(|(other, _)| *other <= key);
        list.insert(position, (key, grant.clone()));
        self.by_name.insert(grant.name.clone(), grant);
    }

    pub fn remove(&mut self, name: &str) {
        let Some(grant) = self.by_name.remove(name) else {
            return;
        };
        let namespace = grant.spec.namespace.as_str();
        if let Some(list) = self.by_namespace.get_mut(namespace) {
            list.retain(|(_, other)| !Arc::ptr_eq(other, &grant));
            if list.is_empty() {
                self.by_namespace.remove(namespace);
            }
        }
    }

    /// Is the same, in every process, for the same Grant objects in any order.
    pub fn digest<'a>(grants: impl Iterator<Item = &'a Grant>) -> u32 {
        let objects = grants.filter(|grant| !grant.is_from_config());
        objects.fold(0, |sum, grant| {
            sum.wrapping_add(stable_hash(&grant.to_object().to_string()))
        })
    }

    pub fn get(&self, name: &str) -> Option<&Grant> {
        self.by_name.get(name).map(|grant| &**grant)
    }

    /// By name, expired or not.
    pub fn iter(&self) -> impl Iterator<Item = &Grant> {
        self.by_name.values().map(|grant| &**grant)
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &Grant> {
        let list = self.by_namespace.get(namespace).into_iter().flatten();
        list.map(|(_, grant)| &**grant)
    }

    /// Those that select a pod, by name, expired or not.
    pub fn selecting(&self, pod: PodIdentity) -> Vec<&Grant> {
        let Some(list) = self.by_namespace.get(pod.namespace) else {
            return Vec::new();
        };
        let selects = |(_, grant): &&(Key, Arc<Grant>)| grant.spec.selects(pod);
        let mut found: Vec<_> = if list.len() <= MAX_UNINDEXED {
            list.iter().filter(selects).collect()
        } else {
            let near = Key::all_of(pod).flat_map(|key| with_key(list, key));
            near.filter(selects).collect()
        };
        found.sort_by_key(|(_, grant)| &grant.name);
        // Two of a pod's labels may have one hash.
        found.dedup_by_key(|(_, grant)| &grant.name);
        found.into_iter().map(|(_, grant)| &**grant).collect()
    }
}
