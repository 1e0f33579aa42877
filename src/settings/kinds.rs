//! The table of kinds: all that Tenure knows of each kind of object, in one row.
//!
//! Workloads, labelled kinds and holders of keys come from `builtin.yaml` and the config. The kinds
//! that the code names are added here, and operators' kinds from `operators.yaml`.

use json_patch::jsonptr::PointerBuf;

use super::{Config, OwnershipRule, Profile, Resource, Source};
use crate::model::{Action, eck};
use crate::object::{Kind, Layout, PodPlaces};

/// The well-known kinds that live outside any namespace, for manifests that name none.
pub const CLUSTER_SCOPED: [Kind; 17] = [
    Kind::CAPSULE_TENANT,
    Kind::CLUSTER_ROLE,
    Kind::CLUSTER_ROLE_BINDING,
    Kind::GRANT,
    Kind::MUTATING_WEBHOOKS,
    Kind::NAMESPACE,
    Kind::SCC,
    Kind::VALIDATING_WEBHOOKS,
    Kind::new("", "Node"),
    Kind::new("", "PersistentVolume"),
    Kind::new("apiextensions.k8s.io", "CustomResourceDefinition"),
    Kind::new("apiregistration.k8s.io", "APIService"),
    Kind::new("networking.k8s.io", "IngressClass"),
    Kind::new("node.k8s.io", "RuntimeClass"),
    Kind::new("scheduling.k8s.io", "PriorityClass"),
    Kind::new("storage.k8s.io", "CSIDriver"),
    Kind::new("storage.k8s.io", "StorageClass"),
];

/// The index that a stream of objects goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feed {
    Namespaces,
    Sccs,
    Roles,
    Bindings,
    Grants,
    Claims,
    /// The ECK operators among the workloads that match this label selector. Empty matches all.
    EckOperators(&'static str),
    EckConfigs,
}

impl Feed {
    /// Whether its objects hold keys.
    pub fn is_ownership(self) -> bool {
        matches!(
            self,
            Self::Claims | Self::EckOperators(_) | Self::EckConfigs
        )
    }
}

/// The objects of a kind that the facts are kept current with.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    pub feeds: Vec<Feed>,
    pub namespace: Option<String>,
    pub labels: Option<&'static str>,
    pub name: Option<String>,
}

#[derive(Debug)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "these are the table's columns"
)]
pub struct KindRow {
    pub resource: Resource,
    pub is_cluster_scoped: bool,
    /// Where its pods are. Empty for a pod itself.
    pub pod_paths: Vec<PointerBuf>,
    /// Where an operator's kind has its pods. These don't make it a workload, and get it no labels.
    pub embedded: Option<PodPlaces>,
    /// The paths come from the config alone, and so may be mistyped.
    pub has_unproven_paths: bool,
    /// It takes the tenant label, and follows its namespace's mode.
    pub is_labelled: bool,
    /// The rules under which it holds keys, each with how it does.
    pub claims: Vec<(OwnershipRule, Source)>,
    /// The indexes that any object of the kind goes to.
    pub feeds: Vec<Feed>,
    pub watches: Vec<Watch>,
    /// A rule looks it up by name, or needs it to tell an update from a creation.
    pub is_looked_up: bool,
    /// Only an object with a value at this pointer matters.
    pub matters_with: Option<&'static str>,
}

impl KindRow {
    pub fn is_workload(&self) -> bool {
        !self.pod_paths.is_empty()
    }

    pub fn has_pods(&self) -> bool {
        self.is_workload() || self.resource.kind() == Kind::POD
    }

    /// Whether it has pods of its own, or an operator's.
    pub fn describes_pods(&self) -> bool {
        self.has_pods() || self.embedded.is_some()
    }

    /// Whether any rule reads more of it than its metadata.
    pub fn is_read_whole(&self) -> bool {
        self.describes_pods() || self.is_looked_up || !self.feeds.is_empty()
    }

    fn feed(&mut self, feed: Feed, is_watched: bool) -> &mut Self {
        self.feeds.push(feed);
        if is_watched {
            self.watches.push(Watch {
                feeds: vec![feed],
                ..Watch::default()
            });
        }
        self
    }
}

#[derive(Debug)]
pub struct Kinds(Vec<KindRow>);

impl Kinds {
    pub(super) fn new(config: &Config, profile: &Profile) -> Self {
        let mut kinds = Self(Vec::new());
        // Pods are most of all requests, so theirs is the first row.
        kinds.named(Kind::POD).is_labelled = true;
        kinds.add_workloads(config);
        for resource in config.tenancy.resources.iter().flatten() {
            kinds.row(resource.clone()).is_labelled = true;
        }
        kinds.add_holders(config);
        kinds.add_facts(profile);
        if config.ownership.eck != Action::Off {
            kinds.add_eck(config);
        }
        kinds.add_operators(config, profile);
        kinds
    }

    pub fn get(&self, kind: Kind) -> Option<&KindRow> {
        self.0.iter().find(|row| row.resource.kind() == kind)
    }

    pub fn rows(&self) -> impl Iterator<Item = &KindRow> + Clone {
        self.0.iter()
    }

    pub fn workload(&self, kind: Kind) -> Option<&KindRow> {
        self.get(kind).filter(|row| row.is_workload())
    }

    /// Every workload, and then pods, so that an owner is seen before what it owns.
    pub fn with_pods(&self) -> impl Iterator<Item = &KindRow> {
        self.rows()
            .filter(|row| row.is_workload())
            .chain(self.get(Kind::POD))
    }

    /// The operators' kinds that aren't among [`Self::with_pods`].
    pub fn of_operators(&self) -> impl Iterator<Item = &KindRow> {
        self.rows()
            .filter(|row| row.embedded.is_some() && !row.has_pods())
    }

    /// Where an object inside an OpenShift Template has its pods.
    pub fn places_of(&self, kind: Kind) -> Option<PodPlaces> {
        // `oc` also takes a workload with an old group, or none, such as `v1` for a DeploymentConfig.
        let is_old_name = |row: &&KindRow| {
            !kind.group.contains('.') && row.has_pods() && row.resource.kind == kind.name
        };
        let row = self.get(kind).or_else(|| self.rows().find(is_old_name))?;
        let mut places = row.embedded.clone().unwrap_or_default();
        if kind == Kind::POD {
            places.pods.insert(String::new(), Layout::Template);
        } else if row.embedded.is_none() {
            let paths = row.pod_paths.iter();
            places.pods = paths
                .map(|path| (path.to_string(), Layout::Template))
                .collect();
        }
        Some(places)
    }

    pub fn feeds(&self, kind: Kind) -> &[Feed] {
        self.get(kind).map_or(&[], |row| &row.feeds)
    }

    pub fn claims(&self, kind: Kind) -> &[(OwnershipRule, Source)] {
        self.get(kind).map_or(&[], |row| &row.claims)
    }

    pub fn is_cluster_scoped(&self, kind: Kind) -> bool {
        CLUSTER_SCOPED.contains(&kind) || self.get(kind).is_some_and(|row| row.is_cluster_scoped)
    }

    fn add_workloads(&mut self, config: &Config) {
        let built_in = config
            .built_in_workloads
            .iter()
            .map(|workload| (workload, true));
        for (workload, is_built_in) in
            built_in.chain(config.workloads.iter().map(|workload| (workload, false)))
        {
            let row = self.row(workload.resource());
            row.has_unproven_paths |= !is_built_in && row.pod_paths.is_empty();
            row.is_labelled = true;
            if !row.pod_paths.contains(&workload.template) {
                row.pod_paths.push(workload.template.clone());
            }
        }
    }

    fn add_operators(&mut self, config: &Config, profile: &Profile) {
        for entry in &config.operators {
            if !entry.files_only || profile.is_from_files() {
                for resource in entry.resources() {
                    self.row(resource).embedded = Some(entry.places.clone());
                }
            }
        }
    }

    fn add_holders(&mut self, config: &Config) {
        for (rule, source) in config.ownership.sources() {
            let row = self.row(source.resource());
            // A source may name the version to read.
            row.resource = source.resource();
            row.is_cluster_scoped |= source.cluster_scoped;
            row.claims.push((rule.clone(), source.clone()));
            match row.watches.first_mut() {
                None => {
                    row.feeds.push(Feed::Claims);
                    let namespace = source.namespace.clone();
                    row.watches.push(Watch {
                        feeds: vec![Feed::Claims],
                        namespace,
                        ..Watch::default()
                    });
                }
                Some(watch) if watch.namespace != source.namespace => watch.namespace = None,
                Some(_) => {}
            }
        }
    }

    fn add_facts(&mut self, profile: &Profile) {
        // A namespace holds its block of IDs as a key.
        let namespaces = self.named(Kind::NAMESPACE);
        namespaces.feeds = vec![Feed::Namespaces, Feed::Claims];
        namespaces.watches = vec![Watch {
            feeds: namespaces.feeds.clone(),
            ..Watch::default()
        }];
        namespaces.is_looked_up = true;
        self.named(Kind::CLUSTER_ROLE).feed(Feed::Roles, true);
        self.named(Kind::CLUSTER_ROLE_BINDING)
            .feed(Feed::Bindings, true);
        self.named(Kind::SCC)
            .feed(Feed::Sccs, profile.watches_sccs());
        if profile.counts_role_bindings() {
            self.named(Kind::ROLE).feed(Feed::Roles, true);
            self.named(Kind::ROLE_BINDING).feed(Feed::Bindings, true);
        }
        if profile.counts_grant_objects() {
            self.named(Kind::GRANT).feed(Feed::Grants, true);
        }
        self.named(Kind::CLUSTER_POOL).is_looked_up = true;
        self.named(Kind::CAPSULE_TENANT).is_looked_up = true;
    }

    fn add_eck(&mut self, config: &Config) {
        for kind in eck::OPERATOR_KINDS {
            let watch = |selector| Watch {
                feeds: vec![Feed::EckOperators(selector)],
                labels: Some(selector),
                ..Watch::default()
            };
            self.named(kind)
                .feed(Feed::EckOperators(""), false)
                .watches
                .extend(eck::OPERATOR_SELECTORS.map(watch));
        }
        let config_maps = self.named(Kind::CONFIG_MAP);
        if !config_maps.is_read_whole() {
            config_maps.matters_with = Some(eck::CONFIG_POINTER);
        }
        let name = Some(config.ownership.eck_config_map.clone());
        config_maps
            .feed(Feed::EckConfigs, false)
            .watches
            .push(Watch {
                feeds: vec![Feed::EckConfigs],
                name,
                ..Watch::default()
            });
    }

    fn named(&mut self, kind: Kind) -> &mut KindRow {
        self.row(Resource::builtin(kind))
    }

    #[expect(
        clippy::indexing_slicing,
        reason = "the index is that of a row that was just found or added"
    )]
    fn row(&mut self, resource: Resource) -> &mut KindRow {
        let index = self
            .0
            .iter()
            .position(|row| row.resource.kind() == resource.kind())
            .unwrap_or(self.0.len());
        if index == self.0.len() {
            self.0.push(KindRow {
                is_cluster_scoped: CLUSTER_SCOPED.contains(&resource.kind()),
                resource,
                pod_paths: Vec::new(),
                embedded: None,
                has_unproven_paths: false,
                is_labelled: false,
                claims: Vec::new(),
                feeds: Vec::new(),
                watches: Vec::new(),
                is_looked_up: false,
                matters_with: None,
            });
        }
        &mut self.0[index]
    }
}
