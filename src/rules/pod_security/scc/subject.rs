//! The pod under judgement, and the places in it where a security context can stand.

use std::collections::BTreeSet;

use super::{mesh, windows};
use crate::model::grant::PodIdentity;
use crate::object::{Container, Embedding, Item, Metadata, PodSpec, SecurityContext, Template};
use crate::text::quote;

/// The types of volume whose files outlive the pod.
pub const PERSISTENT_VOLUMES: [&str; 22] = [
    "awsElasticBlockStore",
    "azureDisk",
    "azureFile",
    "cephfs",
    "cinder",
    "csi",
    "fc",
    "flexVolume",
    "flocker",
    "gcePersistentDisk",
    "glusterfs",
    "hostPath",
    "iscsi",
    "nfs",
    "persistentVolumeClaim",
    "photonPersistentDisk",
    "portworxVolume",
    "quobyte",
    "rbd",
    "scaleIO",
    "storageos",
    "vsphereVolume",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Pod,
    /// The name of a list of containers, and an index into it.
    Container(&'static str, usize),
}

/// How much of a pod can still be changed.
#[derive(Clone, Debug)]
enum Stage {
    New,
    /// It is stored already. Only the ephemeral containers that are being added can be changed.
    Running {
        added: BTreeSet<Place>,
    },
}

#[derive(Clone, Debug)]
pub struct Subject<'a> {
    /// A JSON pointer to the pod: empty, or that of a workload's template.
    pub path: &'a str,
    spec_path: &'a str,
    embedding: Option<&'a Embedding>,
    /// The pod itself, or the object that has the template.
    pub holder: Item<'a>,
    /// The `selector` beside a template, as JSON.
    pub selector: Option<&'a str>,
    pub meta: &'a Metadata<'a>,
    pub spec: &'a PodSpec<'a>,
    /// The containers to judge.
    pub containers: Vec<(Place, &'a Container<'a>)>,
    stage: Stage,
    /// It can run on no other operating system.
    pub is_windows: bool,
    /// The API server has yet to add the service account's token volume.
    pub gets_token: bool,
    /// A StatefulSet's controller will add volumes for its claim templates.
    pub gets_claims: bool,
}

impl<'a> Subject<'a> {
    pub fn pod(holder: Item<'a>, spec: &'a PodSpec<'a>) -> Self {
        let lists = [
            ("initContainers", &spec.init_containers),
            ("containers", &spec.containers),
            ("ephemeralContainers", &spec.ephemeral_containers),
        ];
        let containers = lists.into_iter().flat_map(|(list, containers)| {
            containers
                .iter()
                .enumerate()
                .map(move |(index, container)| (Place::Container(list, index), container))
        });
        let containers = containers.collect();
        Self {
            path: "",
            spec_path: "/spec",
            embedding: None,
            holder,
            selector: None,
            meta: holder.meta(),
            spec,
            containers,
            stage: Stage::New,
            is_windows: windows::runs_only_on_windows(spec),
            gets_token: false,
            gets_claims: false,
        }
    }

    /// The pods that a template will make.
    pub fn template(holder: Item<'a>, template: &'a Template<'a>) -> Option<Self> {
        let claims = template.siblings.get("volumeClaimTemplates");
        let mut pod = Self::pod(holder, template.pod.spec.as_deref()?).not_yet_created();
        let after_last = Place::Container("containers", pod.spec.containers.len());
        pod.containers.extend(
            template
                .implied_container
                .iter()
                .map(|implied| (after_last, implied)),
        );
        Some(Self {
            meta: template.meta(),
            selector: template.siblings.get("selector").map(|json| json.get()),
            path: &template.path,
            spec_path: &template.spec_path,
            embedding: Some(&template.embedding)
                .filter(|embedding| !embedding.origins.is_empty() || embedding.gets_storage),
            gets_claims: claims.is_some_and(|claims| claims.get().contains('{')),
            ..pod
        })
    }

    #[must_use]
    pub fn not_yet_created(self) -> Self {
        Self {
            gets_token: self.spec.automount_service_account_token != Some(false),
            ..self
        }
    }

    /// The pod as it would start again: without the containers that were added to debug it.
    #[must_use]
    pub fn restarted(mut self) -> Self {
        self.containers.retain(|(place, _)| !is_ephemeral(*place));
        self
    }

    /// The pod without what `kubectl debug` is adding to it or to its copy. `None` if that is nothing.
    pub fn without_debugger(&self) -> Option<Self> {
        let is_debugger = |place: Place, container: &Container| {
            self.can_change(place)
                && (is_ephemeral(place) || container.name.starts_with("debugger-"))
        };
        let mut rest = self.clone();
        rest.containers
            .retain(|(place, own)| !is_debugger(*place, own));
        (!rest.containers.is_empty() && rest.containers.len() < self.containers.len())
            .then_some(rest)
    }

    /// The pod as an update of `old`.
    #[must_use]
    pub fn running(self, old: &PodSpec) -> Self {
        let known: BTreeSet<&str> = old
            .ephemeral_containers
            .iter()
            .map(|c| c.name.as_str())
            .collect();
        let added = self
            .containers
            .iter()
            .filter(|(place, c)| is_ephemeral(*place) && !known.contains(c.name.as_str()));
        Self {
            stage: Stage::Running {
                added: added.map(|(place, _)| *place).collect(),
            },
            ..self
        }
    }

    /// The pod as if it were deleted and created again.
    #[must_use]
    pub fn recreated(&self) -> Self {
        Self {
            stage: Stage::New,
            ..self.clone()
        }
    }

    pub fn identity(&self, namespace: &'a str) -> PodIdentity<'a> {
        PodIdentity {
            namespace,
            account: self.spec.account(),
            meta: self.meta,
            holder: self.holder,
        }
    }

    /// Whether it was put together from the fields of an operator's kind.
    pub fn is_embedded(&self) -> bool {
        self.embedding.is_some()
    }

    pub fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running { .. })
    }

    pub fn has_added_containers(&self) -> bool {
        matches!(&self.stage, Stage::Running { added } if !added.is_empty())
    }

    pub fn can_change(&self, place: Place) -> bool {
        match &self.stage {
            Stage::New => true,
            Stage::Running { added } => added.contains(&place),
        }
    }

    pub fn container(&self, place: Place) -> Option<&'a Container<'a>> {
        let Place::Container(list, index) = place else {
            return None;
        };
        match list {
            "initContainers" => self.spec.init_containers.get(index),
            "containers" => self.spec.containers.get(index),
            _ => self.spec.ephemeral_containers.get(index),
        }
    }

    pub fn context(&self, place: Place) -> Option<&'a SecurityContext<'a>> {
        match place {
            Place::Pod => self.spec.security_context.as_ref(),
            Place::Container(..) => self.container(place)?.security_context.as_deref(),
        }
    }

    /// Each container that has a security context of its own.
    pub fn container_contexts(&self) -> impl Iterator<Item = (Place, &'a SecurityContext<'a>)> {
        self.containers
            .iter()
            .filter_map(|(place, c)| Some((*place, c.security_context.as_deref()?)))
    }

    /// The pod's security context, which containers inherit from, and then theirs.
    pub fn contexts(&self) -> impl Iterator<Item = (Place, &'a SecurityContext<'a>)> {
        let pod = self.context(Place::Pod);
        pod.map(|context| (Place::Pod, context))
            .into_iter()
            .chain(self.container_contexts())
    }

    /// Whether some containers inherit the pod's `runAsUser`, and all that do pass the test.
    pub fn is_pod_uid_only_for(&self, test: impl Fn(&Container) -> bool) -> bool {
        let mut heirs = self.heirs_of_pod_uid().peekable();
        heirs.peek().is_some() && heirs.all(test)
    }

    /// Whether every container names this UID, or inherits it, and none is a mesh's.
    pub fn runs_only_as(&self, uid: i64) -> bool {
        let written = |place| self.context(place).and_then(|own| own.run_as_user);
        self.containers.iter().all(|&(place, _)| {
            written(place).or(written(Place::Pod)) == Some(uid) && !mesh::owns_uid_at(self, place)
        })
    }

    pub fn heirs_of_pod_uid(&self) -> impl Iterator<Item = &'a Container<'a>> {
        let containers = self.containers.iter().map(|(_, container)| *container);
        containers.filter(|c| {
            c.security_context
                .as_ref()
                .is_none_or(|context| context.run_as_user.is_none())
        })
    }

    /// A JSON pointer to `field`, which is relative to the place, or to the pod if it starts with `/`.
    pub fn pointer(&self, place: Place, field: &str) -> String {
        let origin = self.embedding.and_then(|embedding| match place {
            Place::Pod => embedding.locate(field),
            Place::Container(list, index) => embedding.locate(&format!("{list}/{index}/{field}")),
        });
        if let Some(origin) = origin {
            return origin;
        }
        match place {
            _ if field.starts_with('/') => [self.path, field].concat(),
            Place::Pod => [self.spec_path, "/", field].concat(),
            Place::Container(list, index) => format!("{}/{list}/{index}/{field}", self.spec_path),
        }
    }

    pub fn describe(&self, place: Place) -> String {
        let Some(container) = self.container(place) else {
            return "the pod".to_owned();
        };
        let role = match place {
            Place::Container("initContainers", _) => "init ",
            _ if is_ephemeral(place) => "ephemeral ",
            _ => "",
        };
        format!("{role}container {}", quote(&container.name))
    }

    /// Whether it mounts files that outlive it, and so may belong to the IDs that it has today.
    pub fn has_persistent_volume(&self) -> bool {
        let mut sources = self.spec.volumes.iter().flat_map(|volume| volume.iter());
        self.gets_claims
            || self
                .embedding
                .is_some_and(|embedding| embedding.gets_storage)
            || sources.any(|(field, source)| {
                PERSISTENT_VOLUMES.contains(&field.as_str()) && source.get() != "null"
            })
    }
}

fn is_ephemeral(place: Place) -> bool {
    matches!(place, Place::Container("ephemeralContainers", _))
}
