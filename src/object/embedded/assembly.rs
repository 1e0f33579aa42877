//! Puts a pod together from parts that are written in different places, and remembers where.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Cursor, with_operators_containers};
use crate::object::{Container, Invalid, Metadata, Pod, PodSpec, SecurityContext, Template};

#[derive(Default)]
pub(super) struct Assembly<'a> {
    pub metadata: Option<Metadata<'a>>,
    pub spec: PodSpec<'a>,
    origins: BTreeMap<String, String>,
    volume_names: BTreeSet<String>,
}

impl<'a> Assembly<'a> {
    /// The pod that `at` stands for. `whole` holds all of its parts. Each of the pod's own fields
    /// comes from the first of `sources` that has it, and `fill` adds containers and volumes.
    pub fn build(
        at: &Cursor<'a>,
        whole: &Cursor<'a>,
        sources: &[&Cursor<'a>],
        fill: impl FnOnce(&mut Self) -> Result<(), Invalid>,
    ) -> Result<Template<'a>, Invalid> {
        let mut pod = Self::default();
        pod.spec = PodSpec {
            security_context: pod.first(sources, "securityContext")?,
            service_account_name: pod.first(sources, "serviceAccountName")?,
            automount_service_account_token: pod.first(sources, "automountServiceAccountToken")?,
            host_network: pod.first(sources, "hostNetwork")?,
            host_users: pod.first(sources, "hostUsers")?,
            node_selector: pod.first(sources, "nodeSelector")?,
            affinity: pod.first(sources, "affinity")?,
            ..PodSpec::default()
        };
        fill(&mut pod)?;
        let mut template = at.holding(Pod {
            metadata: pod.metadata,
            spec: Some(Box::new(pod.spec)),
        });
        template.json = whole.json;
        template.embedding.origins = pod.origins;
        Ok(with_operators_containers(template))
    }

    /// `name` is for a container that has none. `defaults` fills the gaps in its security context.
    pub fn add_container(
        &mut self,
        at: &Cursor<'a>,
        name: &str,
        defaults: Option<&Cursor<'a>>,
    ) -> Result<(), Invalid> {
        let place = format!("containers/{}", self.spec.containers.len());
        let mut container = self.read_container(at, name, &place)?;
        if let Some(defaults) = defaults.filter(|defaults| defaults.has("securityContext")) {
            let inherited = defaults.get("securityContext")?;
            let place = place + "/securityContext";
            if let Some(own) = &mut container.security_context {
                let written = at.get("securityContext")?;
                for (field, _) in inherited.entries().filter(|(key, _)| !written.has(key)) {
                    let origin = inherited.get(field)?.path;
                    self.origins.insert(format!("{place}/{field}"), origin);
                }
                inherit(own, inherited.read()?);
            } else {
                container.security_context = inherited.read()?;
                self.origins.insert(place, inherited.path);
            }
        }
        self.spec.containers.push(container);
        Ok(())
    }

    pub fn add_init_container(&mut self, at: &Cursor<'a>, name: &str) -> Result<(), Invalid> {
        let place = format!("initContainers/{}", self.spec.init_containers.len());
        let container = self.read_container(at, name, &place)?;
        self.spec.init_containers.push(container);
        Ok(())
    }

    /// Of two volumes with one name, the first counts.
    pub fn add_volume(&mut self, at: &Cursor<'a>) -> Result<(), Invalid> {
        if self.volume_names.insert(at.text("name")) {
            let place = format!("volumes/{}", self.spec.volumes.len());
            self.origins.insert(place, at.path.clone());
            self.spec.volumes.push(at.read()?);
        }
        Ok(())
    }

    pub fn add_volumes_of(&mut self, holder: &Cursor<'a>) -> Result<(), Invalid> {
        let volumes = holder.find("/volumes/*")?;
        volumes.iter().try_for_each(|at| self.add_volume(at))
    }

    fn read_container(
        &mut self,
        at: &Cursor<'a>,
        name: &str,
        place: &str,
    ) -> Result<Container<'a>, Invalid> {
        let mut container: Container = at.read()?;
        if container.name.is_empty() {
            container.name = name.to_owned().into();
        }
        self.origins.insert(place.to_owned(), at.path.clone());
        Ok(container)
    }

    fn first<T: Deserialize<'a> + Default>(
        &mut self,
        sources: &[&Cursor<'a>],
        field: &str,
    ) -> Result<T, Invalid> {
        for source in sources {
            let value = source.get(field)?;
            if value.is_present() && value.json != "\"\"" {
                self.origins.insert(field.to_owned(), value.path.clone());
                return value.read();
            }
        }
        Ok(T::default())
    }
}

/// Gives a container each field that it lacks.
fn inherit<'a>(own: &mut SecurityContext<'a>, defaults: SecurityContext<'a>) {
    fn fill<T>(own: &mut Option<T>, default: Option<T>) {
        *own = own.take().or(default);
    }
    fill(&mut own.run_as_user, defaults.run_as_user);
    fill(&mut own.run_as_non_root, defaults.run_as_non_root);
    fill(&mut own.se_linux_options, defaults.se_linux_options);
    fill(&mut own.seccomp_profile, defaults.seccomp_profile);
    fill(&mut own.app_armor_profile, defaults.app_armor_profile);
    fill(&mut own.windows_options, defaults.windows_options);
    fill(&mut own.privileged, defaults.privileged);
    fill(&mut own.capabilities, defaults.capabilities);
    fill(
        &mut own.allow_privilege_escalation,
        defaults.allow_privilege_escalation,
    );
    fill(
        &mut own.read_only_root_filesystem,
        defaults.read_only_root_filesystem,
    );
    if own.proc_mount.is_empty() {
        own.proc_mount = defaults.proc_mount;
    }
}
