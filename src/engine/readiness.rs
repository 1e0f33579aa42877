//! What `enforce` would do to a workload or pod that exists already, or to its manifest.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::facts::{Facts, Namespace};
use crate::model::{Advice, Finding, Item, Strip, Strippable};
use crate::object::{Invalid, Kind, Template};
use crate::rules::pod_security::scc::{Admission, Place, Subject};
use crate::rules::pod_security::{judge_in, volume_owner_change};
use crate::rules::{catalog, tenancy};
use crate::text::list;

#[derive(Debug, Default)]
pub struct Assessment {
    /// The SCC that would admit it.
    pub scc: Option<Arc<str>>,
    /// Errors if it would not restart, and a warning if the IDs on its volumes would change.
    pub findings: Vec<Finding>,
    pub advice: Option<Advice>,
    /// Its controller is a workload, which answers for whether it restarts.
    pub is_managed: bool,
}

#[derive(Default, serde::Deserialize)]
struct Scale {
    replicas: Option<i64>,
}

pub fn assess(item: Item, namespace: &Namespace, facts: &Facts) -> Result<Assessment, Invalid> {
    let is_managed = item.meta().controller().is_some_and(|owner| facts.config.workload(owner).is_some());
    let mut assessment = Assessment { is_managed, ..Assessment::default() };
    // Under a controller that we don't know, a ReplicaSet has to answer for its pods, unless it is an old one.
    if item.is_managed_replica_set() && (is_managed || item.object.field::<Scale>("spec")?.replicas == Some(0)) {
        return Ok(assessment);
    }
    let template = template_of(item, facts)?;
    assessment
        .findings
        .extend(template.iter().flat_map(|template| tenancy::contradictions(template, namespace, &facts.config)));
    let pod = subject(item, template.as_ref()).map(Subject::restarted);
    let Some(pod) = &pod else { return Ok(assessment) };
    let Some(judge) = judge_in(namespace, pod, facts, &mut assessment.findings) else {
        return Ok(assessment);
    };
    if let Some(Admission { scc, outcome }) = judge.admit(judge.strip) {
        assessment.scc = Some(scc.name.clone());
        // On OpenShift the IDs are OpenShift's in every mode.
        assessment.findings.extend(volume_owner_change(pod, &outcome).filter(|_| !facts.config.is_openshift()));
    } else {
        let refusal = judge.refusal();
        assessment.findings.extend(refusal.outcome.violations);
        assessment.advice = refusal.advice;
    }
    Ok(assessment)
}

/// The changes that rid a manifest of the values that its SCC refuses.
#[derive(Debug)]
pub struct Repair {
    /// JSON pointers. There is at least one.
    pub removals: Vec<String>,
    /// What keeps the pod from gaining root, or losing a group, through the removals.
    pub additions: Vec<Addition>,
    pub has_persistent_volume: bool,
}

/// A value for a field of a mapping. A list extends the list that is there.
#[derive(Debug)]
pub struct Addition {
    pub pointer: String,
    pub value: Value,
    /// The removed field that it makes up for. It takes that field's place, if they share a mapping.
    pub replaces: &'static str,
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
            match (object.pointer_mut(parent)?.as_object_mut()?.entry(key).or_insert(Value::Null), value) {
                (Value::Array(items), Value::Array(added)) => items.extend(added.iter().cloned()),
                (field, _) => *field = value.clone(),
            }
        }
        Some(())
    }
}

/// How to remove the fields of a manifest that its SCC refuses and that `strip` lists, if it has any.
pub fn repair(item: Item, namespace: &Namespace, facts: &Facts, strip: Strip) -> Result<Option<Repair>, Invalid> {
    let template = template_of(item, facts)?.filter(|_| !item.is_managed_replica_set());
    let Some(pod) = subject(item, template.as_ref()).map(Subject::not_yet_created) else { return Ok(None) };
    let Some(mut judge) = judge_in(namespace, &pod, facts, &mut Vec::new()) else { return Ok(None) };
    judge.strip = strip;
    let mut outcome = judge.admit(strip).map_or_else(|| judge.refusal().outcome, |admission| admission.outcome);
    // Without its own UID, a container would run as the pod's root.
    if pod.context(Place::Pod).is_some_and(|context| context.run_as_user == Some(0)) {
        outcome.removals.retain(|removal| removal.field != Strippable::RunAsUser);
    }
    if outcome.removals.is_empty() {
        return Ok(None);
    }

    let removed_uids = outcome.removals.iter().filter(|removal| removal.field == Strippable::RunAsUser);
    let places = places_to_forbid_root(&pod, &removed_uids.map(|removal| removal.place).collect());
    let mut additions: Vec<Addition> = places.into_iter().map(|place| forbid_root(&pod, place)).collect();
    additions.extend(outcome.moved_group.map(|group| Addition {
        pointer: pod.pointer(Place::Pod, "securityContext/supplementalGroups"),
        value: json!([group]),
        replaces: Strippable::FsGroup.field(),
    }));
    let removals = outcome.removals.iter().map(|removal| removal.pointer(&pod)).collect();
    Ok(Some(Repair { removals, additions, has_persistent_volume: pod.has_persistent_volume() }))
}

/// The pointer to a pod's `runAsUser` if no container inherits it, so that no SCC has judged it.
pub fn unused_uid(item: Item, facts: &Facts) -> Result<Option<String>, Invalid> {
    let template = template_of(item, facts)?;
    let Some(pod) = subject(item, template.as_ref()) else { return Ok(None) };
    let has_uid = |place| pod.context(place).is_some_and(|context| context.run_as_user.is_some());
    let is_unused = has_uid(Place::Pod) && pod.containers.iter().all(|(place, _)| has_uid(*place));
    Ok(is_unused.then(|| pod.pointer(Place::Pod, "securityContext/runAsUser")))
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
    let kept_uid = |place| if removed.contains(&place) { None } else { written_uid(place) };
    let non_root = |place| pod.context(place).and_then(|context| context.run_as_non_root);
    let containers = || pod.containers.iter().map(|(place, _)| *place);

    let mut places = Vec::new();
    let mut pod_forbids_root = non_root(Place::Pod) == Some(true);
    // The kubelet won't start a container with UID 0 that inherits `runAsNonRoot: true`.
    let has_root_heir = containers().any(|place| kept_uid(place) == Some(0) && non_root(place).is_none());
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
    Addition { pointer: pod.pointer(place, field), value, replaces: Strippable::RunAsUser.field() }
}

fn template_of<'a>(item: Item<'a>, facts: &'a Facts) -> Result<Option<Template<'a>>, Invalid> {
    let workload = facts.config.workload(item.kind);
    workload.map_or(Ok(None), |workload| Template::find(item.object, &workload.template))
}

fn subject<'a>(item: Item<'a>, template: Option<&'a Template<'a>>) -> Option<Subject<'a>> {
    let pod = item.object.pod_spec.as_deref().map(|spec| Subject::pod(item.meta(), spec));
    pod.or_else(|| Subject::template(template?))
}

impl Assessment {
    /// The short form, for whoever switches the namespace to `enforce`.
    pub fn warning(&self, item: Item) -> Option<Finding> {
        let name = format!("{} {}", item.kind.name, item.meta().name.as_str());
        let mut broken: Vec<&str> = self.findings.iter().filter(|f| f.is_error()).map(|f| &*f.rule).collect();
        broken.dedup();
        if !broken.is_empty() && !self.is_managed {
            let message = format!("{name} would not restart: it breaks {}", list(broken));
            return Some(Finding::warning(catalog::ENFORCE, "", message));
        }
        let change = self.findings.iter().find(|finding| finding.rule == catalog::VOLUME_OWNER)?;
        (item.kind == Kind::POD || !self.is_managed)
            .then(|| Finding::warning(catalog::VOLUME_OWNER, "", format!("{name}: {}", change.message)))
    }
}
