//! Gathers one namespace's stored templates and pods under the workload that they come from.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};

use serde_json::value::to_raw_value;

use crate::facts::{Facts, Namespace};
use crate::model::{Finding, Strip, names};
use crate::object::{Fields, Invalid, Item, Kind, ObjectRef, PodStatus};
use crate::rules::pod_security::ids::{Effect, Users};
use crate::rules::pod_security::scc::{Evaluator, Place, Subject, Target};
use crate::rules::pod_security::{ID_CHANGE, VOLUME_OWNER};
use crate::text::shell_word;

/// The kubelet runs a static pod from a file, whatever becomes of its mirror in the API.
const MIRROR: &str = "kubernetes.io/config.mirror";
const MAX_CHANGES_SHOWN: usize = 4;

#[derive(Default)]
pub(super) struct Workloads {
    pub is_enforced: bool,
    /// Whether to hold on to the objects, so that Grants can be made for them.
    keeps_samples: bool,
    /// By the topmost owner that is known.
    by_owner: BTreeMap<ObjectRef, Workload>,
    top_owners: HashMap<ObjectRef, ObjectRef>,
    /// Operators' objects, with what they say of their pods.
    described: BTreeMap<ObjectRef, Workload>,
    /// The controllers that aren't workloads.
    other_controllers: BTreeSet<ObjectRef>,
}

#[derive(Default)]
#[expect(clippy::struct_excessive_bools, reason = "these are independent facts")]
pub(super) struct Workload {
    /// The stored object that stands for it in reports.
    pub object: ObjectRef,
    pub users: Users,
    effects: BTreeSet<Effect>,
    is_refused: bool,
    /// It describes a pod that Tenure can't read.
    is_unread: bool,
    has_persistent_volume: bool,
    /// Tenure admitted it, and would do so in the same way again.
    has_settled_pod: bool,
    has_unsettled_pod: bool,
    /// One object for each sort of template and pod.
    pub samples: Vec<Sample>,
    sorts: BTreeSet<u64>,
    /// What another workload's Grant must not select.
    pub targets: Vec<Target>,
    /// An unknown controller's latest ReplicaSet at zero, with its time. It stands in if nothing runs.
    newest_idle: Option<(String, Box<Workload>)>,
}

pub(super) struct Sample {
    pub object: ObjectRef,
    pub json: String,
}

/// A pod or a template, with what its SCC would do to it. `effects` is `None` if it is refused.
pub(super) struct Judged<'a> {
    pub evaluator: Evaluator<'a>,
    pub effects: Option<Vec<Effect>>,
}

impl Workloads {
    pub fn new(is_enforced: bool, keeps_samples: bool) -> Self {
        Self {
            is_enforced,
            keeps_samples,
            ..Self::default()
        }
    }

    /// `is_done` is for what makes no more pods, such as a finished Job or an old ReplicaSet.
    pub fn add(
        &mut self,
        item: Item,
        pods: Vec<Judged>,
        status: &PodStatus,
        mut is_done: bool,
        facts: &Facts,
    ) -> Result<(), Invalid> {
        let top = self.top_owner(item, facts);
        if item.kind != Kind::POD {
            self.top_owners.insert(item.reference(), top.clone());
        }
        let is_top = top == item.reference();
        let is_of_unknown_kind = facts.settings.kinds.workload(top.kind()).is_none();
        let mut workload = self.by_owner.entry(top).or_default();
        if is_done && is_of_unknown_kind && item.is_managed_replica_set() {
            let created = item.meta().creation_timestamp.as_str();
            let newest = workload.newest_idle.as_ref();
            if newest.is_none_or(|(other, _)| other.as_str() < created) {
                let replacement = (created.to_owned(), Box::default());
                workload = &mut workload.newest_idle.insert(replacement).1;
                is_done = false;
            }
        }
        if is_top || (workload.object == ObjectRef::default() && !is_done) {
            workload.object = item.reference();
        }
        let mut is_new_sort = false;
        for judged in pods {
            let evaluator = &judged.evaluator;
            let mut is_settled = false;
            if item.kind == Kind::POD {
                let is_unchanged = judged.effects.as_ref().is_some_and(Vec::is_empty);
                let is_refused_now = self.is_enforced && judged.effects.is_none();
                let is_as_admitted = item.meta().annotation(names::SCC).is_some()
                    && (is_unchanged || is_refused_now);
                workload.users.add(evaluator.pod, status, is_as_admitted);
                is_settled = is_as_admitted || item.meta().annotation(MIRROR).is_some();
                workload.has_settled_pod |= is_settled;
                workload.has_unsettled_pod |= !is_settled && !is_done;
            }
            if is_done {
                continue;
            }
            if self.keeps_samples {
                let may_need_grant = !is_settled || judged.effects.is_none() || workload.drifts();
                let is_new = may_need_grant && workload.sorts.insert(sort_of(evaluator));
                is_new_sort |= is_new;
                // A template speaks for its pods.
                let has_template = item.kind == Kind::POD && workload.object.kind() != Kind::POD;
                if !has_template && (is_new || workload.targets.is_empty()) {
                    workload.targets.push(evaluator.target());
                }
            }
            if !is_settled {
                workload.add_effects(judged);
            }
        }
        if is_new_sort {
            workload.samples.push(Sample::of(item)?);
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Workload> {
        self.by_owner.values().map(|own| match &own.newest_idle {
            Some((_, newest)) if own.object == ObjectRef::default() => newest,
            _ => own,
        })
    }

    pub fn add_described(&mut self, item: Item, pod: Option<Judged>) {
        let workload = self.described.entry(item.reference()).or_default();
        workload.object = item.reference();
        if let Some(judged) = pod {
            workload.add_effects(judged);
        }
    }

    pub fn add_unread(&mut self, item: Item) {
        let workload = self.described.entry(item.reference()).or_default();
        workload.object = item.reference();
        workload.is_unread = true;
    }

    fn top_owner(&mut self, item: Item, facts: &Facts) -> ObjectRef {
        let meta = item.meta();
        let Some((kind, name)) = meta.controller().zip(meta.controller_name()) else {
            return item.reference();
        };
        let controller = ObjectRef::new(kind, item.namespace, name);
        if facts.settings.kinds.workload(kind).is_some() {
            return self
                .top_owners
                .get(&controller)
                .cloned()
                .unwrap_or(controller);
        }
        if meta.annotation(MIRROR).is_some() {
            return item.reference();
        }
        self.other_controllers.insert(controller.clone());
        if item.kind == Kind::POD || item.is_managed_replica_set() {
            controller
        } else {
            item.reference()
        }
    }

    /// Whether its pods have the IDs that Tenure gives them already, so that there are no others to keep.
    pub fn is_settled(&self, workload: &Workload) -> bool {
        !workload.has_unsettled_pod
            && (self.is_enforced || workload.has_settled_pod)
            && !workload.drifts()
    }

    /// The operators' objects whose pods may stop or change, and that have no pod to go by.
    pub fn idle(&self) -> impl Iterator<Item = &Workload> {
        // An operator may put a kind of its own between its object and the pods.
        let mut controllers = self.other_controllers.iter();
        let is_traced = controllers.all(|controller| self.described.contains_key(controller));
        self.described.values().filter(move |workload| {
            is_traced
                && !self.is_enforced
                && !self.other_controllers.contains(&workload.object)
                && (workload.is_refused
                    || workload.is_unread
                    || workload.changes().next().is_some())
        })
    }

    /// Whether one of the [`Self::idle`] may make a pod that is refused, though its findings are warnings.
    pub fn is_in_doubt(&self) -> bool {
        self.idle().any(|own| own.is_refused || own.is_unread)
    }

    pub fn id_changes(&self, namespace: &Namespace) -> Vec<(ObjectRef, Finding)> {
        let unsettled = self.iter().filter(|own| !self.is_settled(own));
        let adopt = format!("tenure adopt -n {}", shell_word(&namespace.name));
        let finding = |workload: &Workload, when: &str| {
            let mut changes = workload.changes();
            let mut shown: Vec<String> = changes.by_ref().take(MAX_CHANGES_SHOWN).collect();
            if shown.is_empty() {
                return None;
            }
            match changes.count() {
                0 => {}
                rest => shown.push(format!("and {rest} more")),
            }
            let mut rule = ID_CHANGE;
            if workload.has_persistent_volume {
                rule = VOLUME_OWNER;
                shown.insert(0, "it has a persistent volume".to_owned());
            }
            let finding = Finding::warning(rule, "", shown.join("; "))
                .help(format!("to keep them, {when}run: {adopt}"));
            Some((workload.object.clone(), finding))
        };
        let of_idle = self
            .idle()
            .filter_map(|own| finding(own, "wait until it has a pod, and "));
        unsettled
            .filter_map(|own| finding(own, ""))
            .chain(of_idle)
            .collect()
    }
}

impl Workload {
    fn add_effects(&mut self, judged: Judged) {
        self.has_persistent_volume |= judged.evaluator.pod.has_persistent_volume();
        self.is_refused |= judged.effects.is_none();
        self.effects.extend(judged.effects.into_iter().flatten());
    }

    fn drifts(&self) -> bool {
        self.effects.iter().any(|own| own.drifts(&self.users))
    }

    fn changes(&self) -> impl Iterator<Item = String> {
        let mut seen = BTreeSet::new();
        let changes = self
            .effects
            .iter()
            .filter_map(|own| own.change(&self.users));
        changes.filter(move |change| seen.insert(change.clone()))
    }
}

impl Sample {
    /// Leaves out what is large and bears on no verdict.
    fn of(item: Item) -> Result<Self, Invalid> {
        let invalid = |error: serde_json::Error| Invalid::new("", error.to_string());
        let whole = item.object.stored_json();
        let fields: Fields = crate::object::parse(&whole, "")?;
        let mut kept = BTreeMap::new();
        for (key, value) in fields.iter().filter(|(key, _)| **key != "status") {
            let value = if *key == "metadata" {
                let metadata: Fields = crate::object::parse(value.get(), "/metadata")?;
                let rest = metadata.iter().filter(|(key, _)| **key != "managedFields");
                to_raw_value(&rest.collect::<BTreeMap<_, _>>()).map_err(invalid)?
            } else {
                to_raw_value(value).map_err(invalid)?
            };
            kept.insert(key, value);
        }
        Ok(Self {
            object: item.reference(),
            json: serde_json::to_string(&kept).map_err(invalid)?,
        })
    }
}

/// Is the same for two pods or templates of one workload if one Grant does the same for both.
fn sort_of(evaluator: &Evaluator) -> u64 {
    let pod: &Subject = evaluator.pod;
    let needed = evaluator.facts.sccs.get(names::DEFAULT_SCC).map(|scc| {
        let evaluation = evaluator.evaluation(scc.into(), Strip::NONE);
        evaluation.needed_allow()
    });
    let mut text = format!(
        "{:?}",
        (
            (
                pod.holder.kind,
                pod.path,
                pod.holder.meta().controller_name()
            ),
            (evaluator.target().spec(), evaluator.required(), needed),
            (
                pod.context(Place::Pod),
                pod.spec.host_users,
                pod.spec.volumes.len()
            ),
        )
    );
    for &(place, container) in &pod.containers {
        // Writing to a String can't fail.
        let _ = write!(
            text,
            "{:?}",
            (&container.name, &container.image, pod.context(place))
        );
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(text.as_bytes());
    hasher.finish()
}
