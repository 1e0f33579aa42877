//! Puts a pod together from parts that are written in different places, and remembers where.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Cursor, with_operators_containers};
use crate::object::{Container, Invalid, List, Metadata, Pod, PodSpec, SecurityContext, Template};

#[derive(Default)]
pub(super) struct Assembly<'a> {
    pub metadata: Option<Metadata<'a>>,
    pub spec: PodSpec<'a>,
    origins: BTreeMap<String, String>,
    volume_names: BTreeSet<String>,
    uids_over_root: BTreeSet<String>,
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
        // Tekton can't tell `false` from no value, so it overrides nothing.
        let mut on_host = sources.to_vec();
        on_host.retain(|source| source.raw("hostNetwork") != "false");
        pod.spec = PodSpec {
            security_context: pod.first(sources, "securityContext")?,
            service_account_name: pod.first(sources, "serviceAccountName")?,
            automount_service_account_token: pod.first(sources, "automountServiceAccountToken")?,
            host_network: pod.first(&on_host, "hostNetwork")?,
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
        template.embedding.uids_over_root = pod.uids_over_root;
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
        let container = self.read_container(at, name, &place, defaults)?;
        self.spec.containers.push(container);
        Ok(())
    }

    pub fn add_init_container(
        &mut self,
        at: &Cursor<'a>,
        name: &str,
        defaults: Option<&Cursor<'a>>,
    ) -> Result<(), Invalid> {
        let place = format!("initContainers/{}", self.spec.init_containers.len());
        let container = self.read_container(at, name, &place, defaults)?;
        self.spec.init_containers.push(container);
        Ok(())
    }

    /// Fills the gaps in the pod's security context, which is `holder`'s if that has one.
    pub fn inherit_context(
        &mut self,
        holder: &Cursor<'a>,
        defaults: &Cursor<'a>,
    ) -> Result<(), Invalid> {
        if holder.has("securityContext") && defaults.has("securityContext") {
            let mut own = self.spec.security_context.take().unwrap_or_default();
            self.inherit(&mut own, "securityContext", holder, defaults)?;
            self.spec.security_context = Some(own);
        }
        Ok(())
    }

    /// Adds the labels and annotations that the pod has no value for yet.
    pub fn add_metadata(&mut self, at: &Cursor<'a>) -> Result<(), Invalid> {
        let Some(added) = at.read::<Option<Metadata>>()? else {
            return Ok(());
        };
        let own = self.metadata.get_or_insert_default();
        for (own, added) in [
            (&mut own.labels, added.labels),
            (&mut own.annotations, added.annotations),
        ] {
            if let Some(added) = added {
                own.get_or_insert_default().fill_from(added);
            }
        }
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
        defaults: Option<&Cursor<'a>>,
    ) -> Result<Container<'a>, Invalid> {
        let mut container: Container = at.read()?;
        if container.name.is_empty() {
            container.name = name.to_owned().into();
        }
        self.origins.insert(place.to_owned(), at.path.clone());
        if let Some(defaults) = defaults.filter(|defaults| defaults.has("securityContext")) {
            let place = format!("{place}/securityContext");
            if let Some(own) = &mut container.security_context {
                self.inherit(own, &place, at, defaults)?;
            } else {
                let inherited = defaults.get("securityContext")?;
                container.security_context = inherited.read()?;
                self.origins.insert(place, inherited.path);
            }
        }
        Ok(container)
    }

    /// Merges the security context of `defaults` under `own`, which was read from `holder`'s and
    /// stands at `place` in the pod. Argo and Tekton both do so with a strategic merge.
    fn inherit(
        &mut self,
        own: &mut SecurityContext<'a>,
        place: &str,
        holder: &Cursor<'a>,
        defaults: &Cursor<'a>,
    ) -> Result<(), Invalid> {
        let written = holder.get("securityContext")?;
        let inherited = defaults.get("securityContext")?;
        let values: SecurityContext = inherited.read()?;
        if values.run_as_user == Some(0) && own.run_as_user.is_some() {
            self.uids_over_root.insert(written.get("runAsUser")?.path);
        }
        self.note_inherited(place, &written, &inherited)?;
        if written.has("capabilities") {
            let place = format!("{place}/capabilities");
            self.note_inherited(
                &place,
                &written.get("capabilities")?,
                &inherited.get("capabilities")?,
            )?;
        }
        fill_gaps(own, values);
        Ok(())
    }

    fn note_inherited(
        &mut self,
        place: &str,
        written: &Cursor<'a>,
        inherited: &Cursor<'a>,
    ) -> Result<(), Invalid> {
        let is_unset = |key: &str| matches!(written.raw(key), "null" | "[]");
        for (field, _) in inherited.entries().filter(|(key, _)| is_unset(key)) {
            let origin = inherited.get(field)?.path;
            self.origins.insert(format!("{place}/{field}"), origin);
        }
        Ok(())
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

/// Gives a security context each field that it lacks.
fn fill_gaps<'a>(own: &mut SecurityContext<'a>, defaults: SecurityContext<'a>) {
    fn fill<T>(own: &mut Option<T>, default: Option<T>) {
        *own = own.take().or(default);
    }
    fn fill_list<T>(own: &mut List<T>, default: List<T>) {
        if own.is_empty() {
            *own = default;
        }
    }
    fill(&mut own.fs_group, defaults.fs_group);
    fill(
        &mut own.fs_group_change_policy,
        defaults.fs_group_change_policy,
    );
    fill_list(&mut own.supplemental_groups, defaults.supplemental_groups);
    fill_list(&mut own.sysctls, defaults.sysctls);
    fill(&mut own.run_as_user, defaults.run_as_user);
    fill(&mut own.run_as_non_root, defaults.run_as_non_root);
    fill(&mut own.se_linux_options, defaults.se_linux_options);
    fill(&mut own.seccomp_profile, defaults.seccomp_profile);
    fill(&mut own.app_armor_profile, defaults.app_armor_profile);
    fill(&mut own.windows_options, defaults.windows_options);
    fill(&mut own.privileged, defaults.privileged);
    if let Some(defaults) = defaults.capabilities {
        let own = own.capabilities.get_or_insert_default();
        fill_list(&mut own.add, defaults.add);
        fill_list(&mut own.drop, defaults.drop);
    }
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
