//! Guarded labels that Capsule and Rancher write under the name of a tenant, who has no permission.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::{User, names};
use crate::object::{Kind, ObjectRef, json};
use crate::rules::{Asked, Review};

const RANCHER_PROJECT: &str = "field.cattle.io/projectId";

/// Rancher's webhook checks that the requester may use the project in the annotation, which is
/// `CLUSTER:PROJECT`. Nothing checks the label, so it has to say the same.
pub(super) fn remove_ranchers(review: &Review, labels: &mut BTreeSet<&str>) {
    let meta = review.new.meta();
    let checked = meta
        .annotation(RANCHER_PROJECT)
        .and_then(|value| value.split_once(':'))
        .map(|(_, project)| project);
    if checked.is_some() && meta.label(RANCHER_PROJECT) == checked {
        labels.remove(RANCHER_PROJECT);
    }
}

/// Capsule's webhook adds its own label and those that the Tenant prescribes to an owner's namespace.
pub(super) fn remove_capsules(review: &Review, labels: &mut BTreeSet<&str>) -> Asked<()> {
    let meta = review.new.meta();
    let Some(name) = meta.label(names::CAPSULE_TENANT) else {
        return Ok(());
    };
    // The mode and our own tenant label are never Capsule's to give.
    let is_candidate =
        |key: &str| !key.starts_with("tenure.dev/") && !key.ends_with(names::HNC_DEPTH_SUFFIX);
    if !labels.iter().any(|key| is_candidate(key)) {
        return Ok(());
    }
    let tenant = review
        .lookups
        .object(&ObjectRef::new(Kind::CAPSULE_TENANT, "", name))?
        .unwrap_or_default();
    if is_owner(&tenant, &review.request.user) {
        let fill = |template: &str| {
            template
                .replace("{{ tenant.name }}", name)
                .replace("{{ namespace }}", &meta.name)
        };
        let is_prescribed =
            |key: &str| prescribed(&tenant, key).any(|value| meta.label(key) == Some(&fill(value)));
        labels.retain(|key| {
            *key != names::CAPSULE_TENANT && !(is_candidate(key) && is_prescribed(key))
        });
    }
    Ok(())
}

fn is_owner(tenant: &Value, user: &User) -> bool {
    let mut owners = json::items(tenant, "/spec/owners")
        .iter()
        .chain(json::items(tenant, "/status/owners"));
    owners.any(
        |owner| match (json::text(owner, "/kind"), json::text(owner, "/name")) {
            (Some("Group"), Some(group)) => user.groups.has(group),
            (Some("User" | "ServiceAccount"), Some(name)) => user.username == name,
            _ => false,
        },
    )
}

/// The values that a Tenant gives a label, in each of the three forms that Capsule has had.
fn prescribed<'a>(tenant: &'a Value, key: &'a str) -> impl Iterator<Item = &'a str> {
    let label = move |metadata: &'a Value| metadata.get("labels")?.get(key);
    let single = tenant.pointer("/spec/namespaceOptions/additionalMetadata");
    let listed = json::items(tenant, "/spec/namespaceOptions/additionalMetadataList");
    let rules = json::items(tenant, "/spec/rules")
        .iter()
        .flat_map(|rule| json::items(rule, "/enforce/metadata"));
    let from_rules = rules
        .filter_map(label)
        .flat_map(|rule| [rule.get("managed"), rule.get("default")])
        .flatten();
    single
        .into_iter()
        .chain(listed)
        .filter_map(label)
        .chain(from_rules)
        .filter_map(Value::as_str)
}
