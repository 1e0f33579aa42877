//! What `fix` should change in a manifest.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::embedded_pods;
use crate::facts::{Facts, Namespace};
use crate::model::{Strip, Strippable};
use crate::object::{Doubt, Invalid, Item, Template};
use crate::rules::pod_security::evaluator_for;
use crate::rules::pod_security::scc::{Place, Subject};
use crate::yaml::insert::Addition;

/// The changes that rid a manifest of the values that its SCC refuses.
#[derive(Clone, Debug, PartialEq)]
pub struct Repair {
    /// JSON pointers. There is at least one.
    pub removals: Vec<String>,
    /// What keeps the pod from gaining root, or losing a group, through the removals.
    pub additions: Vec<Addition>,
    pub has_persistent_volume: bool,
}

impl Repair {
    /// `None` if the object lacks a place that the repair names.
    pub fn apply(&self, object: &mut Value) -> Option<()> {
        for pointer in &self.removals {
            let (parent, key) = pointer.rsplit_once('/')?;
            object.pointer_mut(parent)?.as_object_mut()?.remove(key)?;
        }
        for Addition { pointer, value, .. } in &self.additions {
            let (parent, key) = pointer.rsplit_once('/')?;
            match (
                object
                    .pointer_mut(parent)?
                    .as_object_mut()?
                    .entry(key)
                    .or_insert(Value::Null),
                value,
            ) {
                (Value::Array(items), Value::Array(added)) => items.extend(added.iter().cloned()),
                (field, _) => *field = value.clone(),
            }
        }
        Some(())
    }
}

/// How to remove the fields of a manifest that its SCC refuses and that `strip` lists, if it has any.
pub fn repair(
    item: Item,
    namespace: &Namespace,
    facts: &Facts,
    strip: Strip,
) -> Result<Option<Repair>, Invalid> {
    if item.is_managed_replica_set() {
        return Ok(None);
    }
    let templates = templates_of(item, facts)?;
    let uids_over_root = templates
        .iter()
        .flat_map(|pod| &pod.embedding.uids_over_root);
    let kept: BTreeSet<&String> = uids_over_root.collect();
    let repairs = pods_of(item, &templates)
        .filter_map(|pod| repair_pod(&pod.not_yet_created(), namespace, facts, strip, &kept));
    let mut repair = repairs.reduce(|mut all, next| {
        all.removals.extend(next.removals);
        all.additions.extend(next.additions);
        all.has_persistent_volume |= next.has_persistent_volume;
        all
    });
    // Pods that share a field each ask for the same edit.
    if let Some(repair) = &mut repair {
        let mut seen = BTreeSet::new();
        repair
            .removals
            .retain(|pointer| seen.insert(pointer.clone()));
        repair
            .additions
            .retain(|addition| seen.insert(addition.pointer.clone()));
    }
    Ok(repair)
}

/// `kept` has the pointers to fields that must stay.
fn repair_pod(
    pod: &Subject,
    namespace: &Namespace,
    facts: &Facts,
    strip: Strip,
    kept: &BTreeSet<&String>,
) -> Option<Repair> {
    let mut evaluator = evaluator_for(namespace, pod, facts, &mut Vec::new())?;
    evaluator.strip = strip;
    let mut outcome = evaluator.admit(strip).map_or_else(
        || evaluator.refusal().outcome,
        |admission| admission.outcome,
    );
    // Without its own UID, a container would run as the pod's root.
    if pod
        .context(Place::Pod)
        .is_some_and(|context| context.run_as_user == Some(0))
    {
        outcome
            .removals
            .retain(|removal| removal.field != Strippable::RunAsUser);
    }
    outcome
        .removals
        .retain(|removal| !kept.contains(&removal.pointer(pod)));
    if outcome.removals.is_empty() {
        return None;
    }

    let removed_uids = outcome
        .removals
        .iter()
        .filter(|removal| removal.field == Strippable::RunAsUser);
    let places = places_to_forbid_root(pod, &removed_uids.map(|removal| removal.place).collect());
    let mut additions: Vec<Addition> = places
        .into_iter()
        .map(|place| forbid_root(pod, place))
        .collect();
    additions.extend(outcome.moved_group.map(|group| Addition {
        pointer: pod.pointer(Place::Pod, "securityContext/supplementalGroups"),
        value: json!([group]),
        replaces: Strippable::FsGroup.field(),
    }));
    let removals = outcome
        .removals
        .iter()
        .map(|removal| removal.pointer(pod))
        .collect();
    Some(Repair {
        removals,
        additions,
        has_persistent_volume: pod.has_persistent_volume(),
    })
}

/// The pointer to a pod's `runAsUser` if no container inherits it, so that no SCC has judged it.
pub fn unused_uid(item: Item, facts: &Facts) -> Result<Option<String>, Invalid> {
    let is_unused = |pod: &Subject| {
        let has_uid = |place| {
            pod.context(place)
                .is_some_and(|context| context.run_as_user.is_some())
        };
        has_uid(Place::Pod) && pod.containers.iter().all(|(place, _)| has_uid(*place))
    };
    let templates = templates_of(item, facts)?;
    Ok(pods_of(item, &templates)
        .find(is_unused)
        .map(|pod| pod.pointer(Place::Pod, "securityContext/runAsUser")))
}

/// Where `runAsNonRoot: true` must be written once the places in `removed` lose their `runAsUser`.
///
/// Outside `enforce` nothing assigns a UID, so a container with none runs as its image's user.
fn places_to_forbid_root(pod: &Subject, removed: &BTreeSet<Place>) -> Vec<Place> {
    // Windows ignores UIDs, so removing one doesn't change who the pod runs as.
    if pod.is_windows {
        return Vec::new();
    }
    let written_uid = |place| pod.context(place).and_then(|context| context.run_as_user);
    let kept_uid = |place| {
        if removed.contains(&place) {
            None
        } else {
            written_uid(place)
        }
    };
    let non_root = |place| {
        pod.context(place)
            .and_then(|context| context.run_as_non_root)
    };
    let containers = || pod.containers.iter().map(|(place, _)| *place);

    let mut places = Vec::new();
    let mut pod_forbids_root = non_root(Place::Pod) == Some(true);
    // The kubelet won't start a container with UID 0 that inherits `runAsNonRoot: true`.
    let has_root_heir =
        containers().any(|place| kept_uid(place) == Some(0) && non_root(place).is_none());
    if removed.contains(&Place::Pod) && !pod_forbids_root && !has_root_heir {
        places.push(Place::Pod);
        pod_forbids_root = true;
    }
    for place in containers() {
        let had_uid = written_uid(place).or(written_uid(Place::Pod)).is_some();
        let keeps_uid = kept_uid(place).or(kept_uid(Place::Pod)).is_some();
        if had_uid && !keeps_uid && !non_root(place).unwrap_or(pod_forbids_root) {
            places.push(place);
        }
    }
    places
}

fn forbid_root(pod: &Subject, place: Place) -> Addition {
    let (field, value) = match pod.context(place) {
        Some(_) => ("securityContext/runAsNonRoot", json!(true)),
        None => ("securityContext", json!({"runAsNonRoot": true})),
    };
    Addition {
        pointer: pod.pointer(place, field),
        value,
        replaces: Strippable::RunAsUser.field(),
    }
}

/// Those that may be edited.
pub(super) fn templates_of<'a>(
    item: Item<'a>,
    facts: &Facts,
) -> Result<Vec<Template<'a>>, Invalid> {
    let mut templates = every_template_of(item, facts)?;
    // An object that grants its own pods an SCC means them to keep their IDs.
    templates
        .retain(|pod| !pod.embedding.is_read_only && pod.embedding.doubt != Some(Doubt::OwnGrant));
    Ok(templates)
}

pub(super) fn every_template_of<'a>(
    item: Item<'a>,
    facts: &Facts,
) -> Result<Vec<Template<'a>>, Invalid> {
    let mut templates = match facts.settings.kinds.workload(item.kind) {
        Some(row) => Template::find_all(item.object, &row.pod_paths)?,
        None => Vec::new(),
    };
    templates.extend(embedded_pods(item, &facts.settings).found);
    Ok(templates)
}

/// The object itself if it is a pod, and else those of its templates.
pub(super) fn pods_of<'a>(
    item: Item<'a>,
    templates: &'a [Template<'a>],
) -> impl Iterator<Item = Subject<'a>> {
    let pod = item
        .object
        .pod_spec
        .as_deref()
        .map(|spec| Subject::pod(item, spec));
    pod.into_iter().chain(
        templates
            .iter()
            .filter_map(move |template| Subject::template(item, template)),
    )
}
