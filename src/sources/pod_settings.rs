//! Finds the pod settings in a custom resource that no rule reads, as they are in no pod that Tenure knows.

use json_patch::jsonptr::Token;

use super::Manifest;
use crate::object::{CONTAINER_LISTS, Kind};
use crate::settings::KindRow;
use crate::yaml::{Content, Entry, Node};

/// The kinds in these groups and their subgroups only speak of other objects' pods.
const GROUPS_WITHOUT_PODS: [&str; 9] = [
    "admissionregistration.k8s.io",
    "apiextensions.crossplane.io",
    "apiextensions.k8s.io",
    "gatekeeper.sh",
    "kyverno.io",
    "policy.open-cluster-management.io",
    "security.openshift.io",
    "tenure.dev",
    "toolkit.fluxcd.io",
];
/// Under these keys stand a report, a schema, a chart's values or a change to another object.
const NOT_SETTINGS: [&str; 9] = [
    "metadata",
    "openAPIV3Schema",
    "patch",
    "patches",
    "schema",
    "status",
    "values",
    "valuesInline",
    "valuesObject",
];
/// The fields of a container's `securityContext` that a pod's doesn't have, and that a rule may refuse.
const OF_CONTAINERS: [&str; 4] = [
    "allowPrivilegeEscalation",
    "capabilities",
    "privileged",
    "procMount",
];

/// A pointer to the first such setting. `row` is the kind's, if it has one.
pub fn unread(manifest: &Manifest, row: Option<&KindRow>) -> Option<String> {
    let is_configured = row.is_some_and(|row| row.has_unproven_paths);
    if (row.is_some_and(KindRow::describes_pods) && !is_configured)
        || !may_make_pods(manifest.kind())
    {
        return None;
    }
    // The config file of a tool may have a kind too.
    manifest.node.get("metadata")?;
    find(&manifest.node, is_configured)
}

fn may_make_pods(kind: Kind) -> bool {
    let is_under = |group: &&str| {
        let subgroup = kind.group.strip_suffix(group);
        subgroup.is_some_and(|start| start.is_empty() || start.ends_with('.'))
    };
    kind.group.contains('.')
        && !kind.name.ends_with("Policy")
        && !GROUPS_WITHOUT_PODS.iter().any(is_under)
}

/// Where the config names a kind's pods, a PodSpec's own fields are taken to be read.
fn find(node: &Node, is_configured: bool) -> Option<String> {
    if let Content::List(items) = &node.content {
        let in_item = |(index, item)| Some(format!("/{index}{}", find(item, is_configured)?));
        return items.iter().enumerate().find_map(in_item);
    }
    let is_judged = is_configured || node.entries().iter().any(is_container_list);
    node.entries().iter().find_map(|entry| {
        if NOT_SETTINGS.contains(&&*entry.key) || is_container_list(entry) {
            return None;
        }
        let below = if is_foreign_setting(entry) || (!is_judged && is_pod_spec_setting(entry)) {
            String::new()
        } else if entry.key == "securityContext" {
            return None;
        } else {
            find(&entry.value, is_configured)?
        };
        Some(format!("/{}{below}", Token::new(&*entry.key).encoded()))
    })
}

/// The engine finds such a list by its shape, and judges it with the fields beside it.
fn is_container_list(entry: &Entry) -> bool {
    CONTAINER_LISTS.contains(&&*entry.key)
        && has_item_with(entry, &["name", "image", "securityContext"])
}

fn is_pod_spec_setting(entry: &Entry) -> bool {
    match &*entry.key {
        "hostIPC" | "hostNetwork" | "hostPID" => matches!(entry.value.content, Content::Bool(true)),
        "securityContext" => !entry.value.entries().is_empty(),
        "volumes" => has_item_with(entry, &["hostPath"]),
        _ => false,
    }
}

/// A setting in a place where no PodSpec has it.
fn is_foreign_setting(entry: &Entry) -> bool {
    let value = &entry.value;
    match &*entry.key {
        "fsGroup" | "runAsUser" => matches!(value.content, Content::Number(_)),
        "ports" => has_item_with(entry, &["hostPort"]),
        "privileged" => matches!(value.content, Content::Bool(true)),
        "securityContext" => OF_CONTAINERS.iter().any(|key| value.get(key).is_some()),
        key if key.ends_with("SecurityContext") => !value.entries().is_empty(),
        key if key == "sidecars" || key.ends_with("Containers") => {
            has_item_with(entry, &["image", "securityContext"])
        }
        _ => false,
    }
}

fn has_item_with(entry: &Entry, keys: &[&str]) -> bool {
    let has_key = |item: &Node| keys.iter().any(|key| item.get(key).is_some());
    matches!(&entry.value.content, Content::List(items) if items.iter().any(has_key))
}
