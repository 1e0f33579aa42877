//! The pod under judgement, and the places in it where a security context can stand.

use std::collections::BTreeSet;

use crate::policy::view::{Container, Metadata, PodSpec, SecurityContext, Template};
use crate::text::quote;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Pod,
    /// The name of a list of containers, and an index into it.
    Container(&'static str, usize),
}

#[derive(Debug)]
pub struct Subject<'a> {
    /// A JSON pointer to the pod: empty, or that of a workload's template.
    pub path: &'a str,
    pub meta: &'a Metadata<'a>,
    pub spec: &'a PodSpec<'a>,
    /// The containers to judge.
    pub containers: Vec<(Place, &'a Container<'a>)>,
    /// False when the pod runs already and only added containers are judged.
    pub is_whole: bool,
    /// The API server has yet to add the service account's token volume.
    pub gets_token: bool,
    /// A StatefulSet's controller will add volumes for its claim templates.
    pub gets_claims: bool,
}

impl<'a> Subject<'a> {
    pub fn pod(meta: &'a Metadata<'a>, spec: &'a PodSpec<'a>) -> Self {
        let lists = [
            ("initContainers", &spec.init_containers),
            ("containers", &spec.containers),
            ("ephemeralContainers", &spec.ephemeral_containers),
        ];
        let containers = lists.into_iter().flat_map(|(list, containers)| {
            containers.iter().enumerate().map(move |(index, container)| (Place::Container(list, index), container))
        });
        let containers = containers.collect();
        Self { path: "", meta, spec, containers, is_whole: true, gets_token: false, gets_claims: false }
    }

    /// The pods that a template will make.
    pub fn template(template: &'a Template<'a>) -> Option<Self> {
        let claims = template.siblings.get("volumeClaimTemplates");
        Some(Self {
            path: template.path,
            gets_claims: claims.is_some_and(|claims| claims.get().contains('{')),
            ..Self::pod(template.meta(), template.pod.spec.as_deref()?).not_yet_created()
        })
    }

    #[must_use]
    pub fn not_yet_created(self) -> Self {
        Self { gets_token: self.spec.automount_service_account_token != Some(false), ..self }
    }

    /// The pod as it would start again: without the containers that were added to debug it.
    #[must_use]
    pub fn restarted(mut self) -> Self {
        self.containers.retain(|(place, _)| !is_ephemeral(*place));
        self
    }

    #[must_use]
    pub fn only_added_to(mut self, old: &PodSpec) -> Self {
        let known: BTreeSet<&str> = old.ephemeral_containers.iter().map(|c| c.name.as_str()).collect();
        self.containers.retain(|(place, c)| is_ephemeral(*place) && !known.contains(c.name.as_str()));
        Self { is_whole: false, ..self }
    }

    pub fn container(&self, place: Place) -> Option<&'a Container<'a>> {
        let Place::Container(list, index) = place else { return None };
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
        self.containers.iter().filter_map(|(place, c)| Some((*place, c.security_context.as_deref()?)))
    }

    /// The pod's security context, which containers inherit from, and then theirs.
    pub fn contexts(&self) -> impl Iterator<Item = (Place, &'a SecurityContext<'a>)> {
        let pod = self.context(Place::Pod).filter(|_| self.is_whole);
        pod.map(|context| (Place::Pod, context)).into_iter().chain(self.container_contexts())
    }

    /// A JSON pointer to `field`, which is relative to the place, or to the pod if it starts with `/`.
    pub fn pointer(&self, place: Place, field: &str) -> String {
        match place {
            _ if field.starts_with('/') => [self.path, field].concat(),
            Place::Pod => [self.path, "/spec/", field].concat(),
            Place::Container(list, index) => format!("{}/spec/{list}/{index}/{field}", self.path),
        }
    }

    pub fn describe(&self, place: Place) -> String {
        let Some(container) = self.container(place) else { return "the pod".to_owned() };
        let role = match place {
            Place::Container("initContainers", _) => "init ",
            _ if is_ephemeral(place) => "ephemeral ",
            _ => "",
        };
        format!("{role}container {}", quote(&container.name))
    }

    pub fn has_persistent_volume(&self) -> bool {
        let is_claim = |name| self.spec.volumes.iter().filter_map(|v| v.get(name)).any(|v| v.get() != "null");
        self.gets_claims || is_claim("persistentVolumeClaim")
    }
}

fn is_ephemeral(place: Place) -> bool {
    matches!(place, Place::Container("ephemeralContainers", _))
}
