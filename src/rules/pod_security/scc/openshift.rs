//! What stands in for a Grant on OpenShift: an SCC of the workload's own, and its binding.
//!
//! An SCC is coarser. It allows all host paths or none, all host ports or none, and one range of UIDs.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::Subject;
use crate::model::grant::{Allowance, Grant, GrantSpec, Unset};
use crate::model::scc::{
    FlexDriver, GroupStrategy, SeLinuxStrategy, Spec, Strategy, UserStrategy, volume_type,
};
use crate::model::{IdRange, Scc, names};
use crate::object::Kind;
use crate::text::matches_prefix_pattern;

/// Its name sorts after the standard ones, and it is no stricter than `base`. So OpenShift tries it after
/// `base`, and the service account's other pods keep their SCC.
pub(super) fn scc_for(grant: &Grant, base: &Scc, pod: &Subject) -> Scc {
    // Binding an SCC with a priority, such as `anyuid`, would give it to the other pods too.
    if grant.spec.allow.is_empty() && base.priority <= 0 {
        return base.clone();
    }
    let mut spec = base.spec.clone();
    spec.users.clear();
    spec.groups.clear();
    for allowance in grant.spec.allow.iter() {
        widen(&mut spec, allowance, pod);
    }
    Scc::new(scc_name(&grant.name), 0, spec)
}

pub(super) fn scc_name(grant: &str) -> Arc<str> {
    format!("tenure.{grant}").into()
}

fn widen(spec: &mut Spec, allowance: &Allowance, pod: &Subject) {
    match allowance {
        Allowance::Privileged => {
            *spec.allow_privileged_container = true;
            allow_escalation(spec);
        }
        Allowance::PrivilegeEscalation => allow_escalation(spec),
        Allowance::HostNetwork => *spec.allow_host_network = true,
        Allowance::HostPid => *spec.allow_host_pid = true,
        Allowance::HostIpc => *spec.allow_host_ipc = true,
        Allowance::HostPort(_) => *spec.allow_host_ports = true,
        Allowance::HostPath(_) => *spec.allow_host_dir_volume_plugin = true,
        Allowance::HostUsers => spec.user_namespace_level = None,
        Allowance::WritableRoot => *spec.read_only_root_filesystem = false,
        Allowance::RunAsUser(_) => *spec.run_as_user = users_of(pod),
        Allowance::RunAsRoot => *spec.run_as_user = any_user(),
        Allowance::FsGroup(group) => {
            spec.fs_group.r#type = Some(Strategy::MustRunAs);
            *spec.fs_group.ranges = vec![IdRange::only(*group)];
        }
        Allowance::SupplementalGroup(_) => *spec.supplemental_groups = GroupStrategy::default(),
        Allowance::Capability(_) => allow_capability(spec, allowance, pod),
        Allowance::Volume(field) => allow_volume(spec, volume_type(field)),
        Allowance::FlexVolume(driver) => {
            allow_volume(spec, "flexVolume");
            let driver = driver.to_string();
            spec.allowed_flex_volumes.push(FlexDriver { driver });
        }
        Allowance::Sysctl(name) => allow_sysctl(spec, name),
        Allowance::SeccompProfile(profile) => {
            spec.seccomp_profiles.push(match profile.r#type.as_str() {
                "Localhost" => format!("localhost/{}", profile.localhost_profile),
                "Unconfined" => "unconfined".to_owned(),
                _ => "runtime/default".to_owned(),
            });
        }
        Allowance::SeLinuxOptions(_) => {
            *spec.se_linux_context = SeLinuxStrategy::default();
            spec.se_linux_context.r#type = Some(Strategy::RunAsAny);
        }
        Allowance::Unset(Unset::Capabilities) => spec.required_drop_capabilities.clear(),
        // OpenShift's SCCs refuse none of these, and leave no other default unset.
        Allowance::HostProcess
        | Allowance::RunAsGroup(_)
        | Allowance::RunAsUserName(_)
        | Allowance::AppArmorProfile(_)
        | Allowance::ProcMount(_)
        | Allowance::ProbeHost(_)
        | Allowance::Unset(_) => {}
    }
}

/// Containers that don't ask for it still don't get it.
fn allow_escalation(spec: &mut Spec) {
    if spec.allow_privilege_escalation == Some(false) {
        spec.allow_privilege_escalation = Some(true);
        spec.default_allow_privilege_escalation = Some(false);
    }
}

fn any_user() -> UserStrategy {
    UserStrategy {
        r#type: Some(Strategy::RunAsAny),
        ..UserStrategy::default()
    }
}

/// A range from 0 would make root of each container that names no UID.
fn users_of(pod: &Subject) -> UserStrategy {
    let uids: BTreeSet<i64> = pod
        .contexts()
        .filter_map(|(_, own)| own.run_as_user)
        .collect();
    if uids.contains(&0) {
        return any_user();
    }
    UserStrategy {
        r#type: Some(Strategy::MustRunAsRange),
        uid: None,
        uid_range_min: uids.first().copied(),
        uid_range_max: uids.last().copied(),
    }
}

/// Where the SCC has to allow much more than the pod needs.
pub(super) fn cautions(scc: &Scc, grant: &GrantSpec) -> Vec<String> {
    let of_sysctls = grant.allow.iter().filter_map(|allowance| {
        let Allowance::Sysctl(name) = allowance else {
            return None;
        };
        let pattern = sysctl_pattern(name);
        (pattern != **name).then(|| format!(
            "An SCC can't name {name}, so it allows {pattern}. For a narrower one, write the sysctl with dots."
        ))
    });
    caution_on_users(scc, grant)
        .into_iter()
        .chain(of_sysctls)
        .collect()
}

/// OpenShift refuses an SCC with a slash in a sysctl, and matches a pod's sysctls as they are spelt.
fn sysctl_pattern(name: &str) -> String {
    match name.split_once('/') {
        Some((before, _)) => format!("{before}*"),
        None => name.to_owned(),
    }
}

fn allow_sysctl(spec: &mut Spec, name: &str) {
    let pattern = sysctl_pattern(name);
    // OpenShift refuses an SCC whose two lists overlap.
    spec.forbidden_sysctls.retain(|forbidden| {
        !matches_prefix_pattern(forbidden, &pattern) && !matches_prefix_pattern(&pattern, forbidden)
    });
    if !spec.allowed_unsafe_sysctls.has(&pattern) {
        spec.allowed_unsafe_sysctls.push(pattern);
    }
}

/// An SCC has one range of UIDs.
fn caution_on_users(scc: &Scc, grant: &GrantSpec) -> Option<String> {
    grant.allow.ids(Allowance::RunAsUser).next()?;
    let user = &scc.spec.run_as_user;
    match user.uid_range_min.zip(user.uid_range_max) {
        Some((min, max)) if min == max => None,
        Some((min, max)) => Some(format!("The SCC allows every UID from {min} to {max}.")),
        None => Some(
            "The SCC allows any UID, and a container that names none runs as its image's user."
                .to_owned(),
        ),
    }
}

/// An SCC must spell it as the pod does.
fn allow_capability(spec: &mut Spec, allowance: &Allowance, pod: &Subject) {
    let contexts = pod.container_contexts();
    let lists = contexts.filter_map(|(_, context)| context.capabilities.as_ref());
    for name in lists.flat_map(|capabilities| capabilities.add.iter()) {
        if allowance.covers(&Allowance::capability(name)) && !spec.allowed_capabilities.has(name) {
            spec.allowed_capabilities.push(name.to_string());
            // OpenShift refuses an SCC that both allows a capability and requires dropping it.
            let required = &mut spec.required_drop_capabilities;
            required.retain(|dropped| dropped != name.as_str());
            if name == "CAP_SYS_ADMIN" {
                allow_escalation(spec);
            }
        }
    }
}

fn allow_volume(spec: &mut Spec, name: &str) {
    if !spec.lists_volume(name) {
        spec.volumes.get_or_insert_default().push(name.to_owned());
    }
}

/// The SCC, a ClusterRole that may use it, and the RoleBinding of that.
pub(super) fn objects(scc: &Scc, grant: &GrantSpec) -> Vec<Value> {
    let rbac = format!("{}/v1", names::RBAC_GROUP);
    let role = format!("tenure:use:{}", scc.name);
    let mut document = scc.to_object();
    if let Some(reason) = &grant.reason {
        let description =
            json!({"metadata": {"annotations": {"kubernetes.io/description": reason}}});
        json_patch::merge(&mut document, &description);
    }
    let new_scc = (*scc.name != *grant.scc()).then_some(document);
    let account = grant.service_account.as_deref().unwrap_or("default");
    let binding = [
        json!({
            "apiVersion": rbac,
            "kind": Kind::CLUSTER_ROLE.name,
            "metadata": {"name": role},
            "rules": [{
                "apiGroups": [names::SECURITY_GROUP],
                "resources": [names::SCC_RESOURCE],
                "resourceNames": [&*scc.name],
                "verbs": ["use"],
            }],
        }),
        json!({
            "apiVersion": rbac,
            "kind": Kind::ROLE_BINDING.name,
            "metadata": {"name": format!("{role}:{account}"), "namespace": grant.namespace},
            "roleRef": {"apiGroup": names::RBAC_GROUP, "kind": Kind::CLUSTER_ROLE.name, "name": role},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": grant.namespace}],
        }),
    ];
    new_scc.into_iter().chain(binding).collect()
}
