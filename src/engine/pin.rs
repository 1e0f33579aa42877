//! The patches that write the IDs which Tenure gives pods into their templates.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::{Value, json};

use super::revisions::{HeldBack, makes_no_more_pods};
use crate::facts::{Facts, Namespace};
use crate::model::{Mode, Strippable, names};
use crate::object::{
    Invalid, Item, Kind, LinuxUser, Object, ObjectRef, Patch, PodStatus, Template, json,
};
use crate::rules::pod_security::ids::{Effect, ID_FIELDS, written_gid, written_uid};
use crate::rules::pod_security::scc::{FieldDefault, Outcome, Place, Subject};
use crate::rules::pod_security::{VOLUME_OWNER, evaluator_for};
use crate::text::{list, quote};

/// Takes every workload, and then the pods.
#[derive(Default)]
pub struct Pins {
    top_owners: HashMap<ObjectRef, ObjectRef>,
    /// By the topmost owner, which may be of a kind that isn't known.
    workloads: BTreeMap<ObjectRef, Workload>,
}

#[derive(Default)]
struct Workload {
    /// It and its ReplicaSets or Jobs, as JSON, if they can still make pods with persistent volumes.
    makers: Vec<(ObjectRef, String)>,
    /// Of its pods with persistent volumes, those that Tenure admitted.
    admitted: BTreeSet<PodIds>,
    /// The UIDs of the others, by container.
    other_uids: BTreeSet<(String, i64)>,
    /// With persistent volumes.
    has_pods: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PodIds {
    fs_group: Option<i64>,
    supplemental_groups: Vec<i64>,
    /// The UID that its spec has, and the group, by container.
    users: BTreeMap<String, (i64, Option<i64>)>,
    containers: BTreeSet<String>,
}

/// One workload whose template lacks its IDs.
pub struct Pin {
    pub object: ObjectRef,
    /// The IDs to write, in words.
    pub ids: Vec<String>,
    /// A JSON patch. `None` if it can't be pinned.
    pub patch: Option<Value>,
    pub problem: Option<String>,
}

impl Pins {
    pub fn add(&mut self, item: Item, facts: &Facts) -> Result<(), Invalid> {
        let meta = item.meta();
        let controller = meta.controller().zip(meta.controller_name());
        let top = match controller {
            Some((kind, name)) => {
                let controller = ObjectRef::new(kind, item.namespace, name);
                self.top_owners
                    .get(&controller)
                    .cloned()
                    .unwrap_or(controller)
            }
            // A bare pod holds its IDs itself.
            None if item.kind == Kind::POD => return Ok(()),
            None => item.reference(),
        };
        if let Some(spec) = item.object.pod_spec.as_deref() {
            let pod = Subject::pod(item, spec).restarted();
            let status = PodStatus::of(item.object)?;
            if !status.is_finished() && top.kind().name != "Node" {
                self.workloads
                    .entry(top)
                    .or_default()
                    .add_pod(&pod, &status);
            }
        } else if let Some(row) = facts.settings.kinds.workload(item.kind) {
            let templates = Template::find_all(item.object, &row.pod_paths)?;
            let mut pods = templates
                .iter()
                .filter_map(|own| Subject::template(item, own));
            // An operator would undo a change to what it owns.
            if facts.settings.kinds.workload(top.kind()).is_some()
                && pods.any(|pod| pod.has_persistent_volume())
                && !makes_no_more_pods(item)?
            {
                let workload = self.workloads.entry(top.clone()).or_default();
                workload
                    .makers
                    .push((item.reference(), item.object.to_json()));
            }
            self.top_owners.insert(item.reference(), top);
        }
        Ok(())
    }

    /// Owners come first. Without `sees_grants`, it writes only what pods have.
    pub fn finish(self, facts: &Facts, sees_grants: bool) -> Vec<Pin> {
        let mut pins = Vec::new();
        for (top, workload) in &self.workloads {
            let Some(namespace) = facts.namespace(top.namespace()) else {
                continue;
            };
            let pinner = Pinner {
                workload,
                namespace,
                facts,
                sees_grants,
            };
            for (object, json) in &workload.makers {
                let result = pinner.pin(object, json);
                pins.extend(result.unwrap_or_else(|problem| Some(Pin::failed(object, problem))));
            }
            if workload.makers.is_empty() && !workload.admitted.is_empty() {
                let problem = if facts.settings.kinds.workload(top.kind()).is_some() {
                    "its pods have persistent volumes that its template lacks".to_owned()
                } else {
                    let ids = list(workload.admitted.iter().map(PodIds::describe));
                    format!("its operator makes the pods, so set their IDs in it: {ids}")
                };
                pins.push(Pin::failed(top, problem));
            }
        }
        pins
    }
}

impl Pin {
    fn failed(object: &ObjectRef, problem: String) -> Self {
        Self {
            object: object.clone(),
            ids: Vec::new(),
            patch: None,
            problem: Some(problem),
        }
    }
}

impl Workload {
    fn add_pod(&mut self, pod: &Subject, status: &PodStatus) {
        if !pod.has_persistent_volume() {
            return;
        }
        self.has_pods = true;
        let reported: BTreeMap<&str, LinuxUser> = status.users().collect();
        if pod.meta.annotation(names::SCC).is_none() {
            let uids = reported
                .iter()
                .map(|(name, user)| ((*name).to_owned(), user.uid));
            return self.other_uids.extend(uids);
        }
        let context = pod.context(Place::Pod);
        let users = pod.containers.iter().filter_map(|&(place, container)| {
            let name = container.name.as_str();
            let gid = written_gid(pod, place).or(reported.get(name).map(|user| user.gid));
            Some((name.to_owned(), (written_uid(pod, place)?, gid)))
        });
        self.admitted.insert(PodIds {
            fs_group: context.and_then(|own| own.fs_group),
            supplemental_groups: context
                .map_or_else(Vec::new, |own| own.supplemental_groups.to_vec()),
            users: users.collect(),
            containers: (pod.containers.iter().map(|(_, own)| own.name.to_string())).collect(),
        });
    }
}

struct Pinner<'a> {
    workload: &'a Workload,
    namespace: &'a Namespace,
    facts: &'a Facts,
    sees_grants: bool,
}

impl Pinner<'_> {
    fn pin(&self, reference: &ObjectRef, json: &str) -> Result<Option<Pin>, String> {
        let Self {
            namespace, facts, ..
        } = *self;
        let unreadable = |invalid: Invalid| format!("it can't be read: {invalid}");
        let object = Object::parse(reference.kind(), json).map_err(unreadable)?;
        let item = Item::new(reference.kind(), &object);
        let mut patch = Patch::to(&object);
        let mut operations = Vec::new();
        let mut ids = Vec::new();
        let templates = templates_of(item, facts).map_err(unreadable)?;
        for template in &templates {
            let pod = Subject::template(item, template);
            let Some(pod) = pod.filter(Subject::has_persistent_volume) else {
                continue;
            };
            let changes = self.changes(&pod)?;
            for default in &changes.defaults {
                let place = pod.describe(default.place);
                ids.push(format!("{}: {} on {place}", default.field, default.value));
            }
            changes.write_to(&mut patch, &pod);
            // A list's indexes are right only for the template that was read.
            let read = json::tree(template.json, &template.path).map_err(unreadable)?;
            operations.push(json!({"op": "test", "path": template.path, "value": read}));
        }
        patch.ensure_whole().map_err(unreadable)?;
        let held_back = HeldBack::of(item).map_err(unreadable)?;
        let partition = held_back.partition;
        let partitioned = (partition > 0).then(|| {
            format!("its first {partition} pods are made from its old template; set spec.updateStrategy.rollingUpdate.partition to 0")
        });
        if patch.operations().is_empty() {
            let is_at_risk = held_back.has_old_revision && !self.workload.admitted.is_empty();
            return partitioned.filter(|_| is_at_risk).map_or(Ok(None), Err);
        }
        let is_enforced = namespace.mode == Mode::Enforce;
        if !self.workload.has_pods && !is_enforced {
            return Err(format!(
                "it has no pod, and its namespace is no longer enforced; if it last ran under enforce, set {}",
                list(ids)
            ));
        }
        if item.kind == Kind::JOB {
            return Err(format!(
                "a Job's template is fixed, so let it end first, or create it again with {}",
                list(ids)
            ));
        }
        operations.extend(patch.operations().iter().map(|operation| json!(operation)));
        if held_back.lacks_partition {
            // This is the default, and without it a lost pod comes back from the old template.
            let pointer = "/spec/updateStrategy/rollingUpdate";
            operations.push(json!({"op": "add", "path": pointer, "value": {"partition": 0}}));
        }
        let patched = patch.applied_to(&object).map_err(unreadable)?;
        let needs_grant = self.sees_grants
            && !keeps_its_ids(item.kind, &patched, namespace, facts).map_err(unreadable)?;
        let lacks_grant = needs_grant.then(|| {
            "under enforce, it now needs a Grant to keep these IDs; `tenure audit` prints it"
                .to_owned()
        });
        Ok(Some(Pin {
            object: reference.clone(),
            ids,
            patch: Some(operations.into()),
            problem: partitioned.or(lacks_grant),
        }))
    }

    /// The IDs that a template's pods have, and where there is no pod to go by, those that they would get.
    fn changes(&self, template: &Subject) -> Result<Outcome, String> {
        let Workload {
            admitted, has_pods, ..
        } = self.workload;
        let predicted = predicted_changes(template, self.namespace, self.facts);
        // A Grant that wasn't seen may give other IDs, and a namespace with no range has never given any.
        let may_predict = self.sees_grants && self.namespace.has_range;
        if admitted.is_empty() {
            // Pods from before `enforce` run as they would without Tenure.
            let is_wanted = may_predict && !has_pods;
            return Ok(if is_wanted {
                predicted
            } else {
                Outcome::default()
            });
        }
        let mut changes = self.workload.changes_by_pods(template, &predicted)?;
        let is_new = |place| {
            let container = template.container(place);
            container.is_some_and(|own| {
                let name = own.name.as_str();
                admitted.iter().all(|pod| !pod.containers.contains(name))
            })
        };
        let for_new = predicted.defaults.into_iter();
        (changes.defaults).extend(for_new.filter(|own| may_predict && is_new(own.place)));
        Ok(changes)
    }
}

impl Workload {
    /// What the pods that Tenure admitted have, and their template lacks. An ID that the template has
    /// written stays, unless admission would strip it.
    fn changes_by_pods(&self, template: &Subject, predicted: &Outcome) -> Result<Outcome, String> {
        let is_stripped = |field, places: &[Place]| {
            let mut removals = predicted.removals.iter();
            removals.any(|own| own.field == field && places.contains(&own.place))
        };
        let mut changes = Outcome::default();
        let mut set = |place, field, value: Value| {
            changes.defaults.push(FieldDefault {
                rule: VOLUME_OWNER,
                place,
                field,
                value,
                replaces: None,
            });
        };
        let context = template.context(Place::Pod);
        let fs_group = only(
            "fsGroup",
            self.admitted.iter().filter_map(|own| own.fs_group),
        )?;
        let written = context.and_then(|own| own.fs_group);
        if fs_group.is_some()
            && fs_group != written
            && (written.is_none() || is_stripped(Strippable::FsGroup, &[Place::Pod]))
        {
            set(Place::Pod, "fsGroup", json!(fs_group));
        }
        let written: &[i64] = context.map_or(&[], |own| &own.supplemental_groups);
        let groups = self
            .admitted
            .iter()
            .flat_map(|own| &own.supplemental_groups);
        let added: BTreeSet<&i64> = groups.filter(|group| !written.contains(group)).collect();
        if !added.is_empty() {
            let all: Value = written.iter().chain(added).copied().collect();
            set(Place::Pod, "supplementalGroups", all);
        }
        for &(place, container) in &template.containers {
            let name = container.name.as_str();
            let users = || self.admitted.iter().filter_map(|own| own.users.get(name));
            let is_chosen = written_uid(template, place).is_some()
                && !is_stripped(Strippable::RunAsUser, &[place, Place::Pod]);
            if is_chosen || users().next().is_none() {
                continue;
            }
            let others = self.other_uids.iter().filter(|(own, _)| own == name);
            let uids = users()
                .map(|user| user.0)
                .chain(others.map(|other| other.1));
            let uid = only(&format!("the UID of container {}", quote(name)), uids)?;
            if uid == written_uid(template, place) {
                continue;
            }
            set(place, "runAsUser", json!(uid));
            if written_gid(template, place).is_none()
                && let Some(gid) = only("their group", users().filter_map(|user| user.1))?
            {
                set(place, "runAsGroup", gid.into());
            }
        }
        Ok(changes)
    }
}

impl PodIds {
    fn describe(&self) -> String {
        let uids: BTreeSet<i64> = self.users.values().map(|user| user.0).collect();
        format!(
            "runAsUser {} and fsGroup {}",
            list(uids),
            list(self.fs_group)
        )
    }
}

fn only(what: &str, ids: impl Iterator<Item = i64>) -> Result<Option<i64>, String> {
    let ids: BTreeSet<i64> = ids.collect();
    if ids.len() > 1 {
        return Err(format!("its pods differ in {what}: {}", list(ids)));
    }
    Ok(ids.first().copied())
}

/// The IDs that a template's next pod would get under `enforce`.
fn predicted_changes(pod: &Subject, namespace: &Namespace, facts: &Facts) -> Outcome {
    let evaluator = evaluator_for(namespace, pod, facts, &mut Vec::new());
    let admission = evaluator.and_then(|evaluator| evaluator.admit(evaluator.strip));
    let Some(admission) = admission else {
        return Outcome::default();
    };
    let mut changes = admission.outcome;
    changes
        .defaults
        .retain(|default| ID_FIELDS.contains(&default.field));
    changes
        .removals
        .retain(|removal| removal.field != Strippable::SeLinuxOptions);
    changes
}

fn templates_of<'a>(item: Item<'a>, facts: &Facts) -> Result<Vec<Template<'a>>, Invalid> {
    let row = facts.settings.kinds.workload(item.kind);
    Template::find_all(item.object, row.map_or(&[], |row| &row.pod_paths))
}

/// Whether `enforce` would admit a patched workload's pods, and leave them the IDs that are written.
fn keeps_its_ids(
    kind: Kind,
    patched: &Value,
    namespace: &Namespace,
    facts: &Facts,
) -> Result<bool, Invalid> {
    let json = patched.to_string();
    let object = Object::parse(kind, &json)?;
    let item = Item::new(kind, &object);
    let templates = templates_of(item, facts)?;
    let mut pods = templates
        .iter()
        .filter_map(|own| Subject::template(item, own));
    Ok(pods.all(|pod| {
        let evaluator = evaluator_for(namespace, &pod, facts, &mut Vec::new());
        let admission = evaluator.and_then(|evaluator| evaluator.admit(evaluator.strip));
        admission.is_some_and(|own| {
            !Effect::all(&pod, &own.outcome)
                .iter()
                .any(Effect::overwrites)
        })
    }))
}
