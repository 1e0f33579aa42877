//! Asks of each pod in an object whether it will start.

use std::collections::BTreeSet;

use super::repair::{pods_of, templates_of};
use super::revisions::makes_no_more_pods;
use crate::facts::{Facts, Namespace};
use crate::model::{Finding, Strip};
use crate::object::{Invalid, Item, Kind, ObjectRef, PodStatus};
use crate::rules::pod_security::evaluator_for;
use crate::rules::pod_security::scc::{Evaluator, Subject};
use crate::rules::start::{self, Images, NeededUid};

/// What is known of the start of an object's pods.
#[derive(Default)]
pub struct Start {
    pub findings: Vec<Finding>,
    /// How many pods or templates were judged whole.
    pub pods: usize,
}

impl Start {
    /// The finding about the first image that couldn't be read.
    pub fn first_unread(&self) -> Option<&Finding> {
        (self.findings.iter()).find(|finding| finding.rule == start::UNREAD_IMAGE)
    }
}

/// What `enforce` would lead to. With no `images`, only what the object itself shows.
pub fn predict_start(
    item: Item,
    namespace: &Namespace,
    facts: &Facts,
    images: Option<&Images>,
) -> Result<Start, Invalid> {
    let mut start = Start::default();
    with_evaluators(item, namespace, facts, |evaluator| {
        let unread = images.map_or_else(Vec::new, |images| start::unread(evaluator, images));
        let predicted = start::predict(evaluator, images);
        start.pods += usize::from(predicted.is_some() && unread.is_empty());
        start.findings.extend(unread);
        let once_granted = || Some(start::errors_once_granted(evaluator, images?));
        start
            .findings
            .extend(predicted.or_else(once_granted).into_iter().flatten());
    })?;
    Ok(start)
}

/// The UIDs that `strip` would take from containers whose images need them.
pub fn needed_uids(
    item: Item,
    namespace: &Namespace,
    facts: &Facts,
    strip: Strip,
    images: &Images,
) -> Result<Vec<NeededUid>, Invalid> {
    let mut found = Vec::new();
    with_evaluators(item, namespace, facts, |evaluator| {
        found.extend(start::needed_uids(evaluator, strip, images));
    })?;
    Ok(found)
}

/// The images that those two ask about.
pub fn image_names(item: Item, facts: &Facts) -> Result<BTreeSet<String>, Invalid> {
    let mut names = BTreeSet::new();
    with_whole_pods(item, facts, |pod| {
        let images = pod.containers.iter().map(|(_, own)| own.image.as_str());
        names.extend(images.filter(|name| !name.is_empty()).map(str::to_owned));
    })?;
    Ok(names)
}

/// Whether a stored object will start containers again. A pod is left to its workload.
pub fn answers_for_start(item: Item, facts: &Facts) -> Result<bool, Invalid> {
    let is_done = PodStatus::of(item.object)?.is_finished() || makes_no_more_pods(item)?;
    Ok(!is_done && (item.kind != Kind::POD || controlling_workload(item, facts).is_none()))
}

/// The workload that has made an object, if Tenure knows its kind.
pub fn controlling_workload(item: Item, facts: &Facts) -> Option<ObjectRef> {
    let meta = item.meta();
    let (kind, name) = meta.controller().zip(meta.controller_name())?;
    facts.settings.kinds.workload(kind)?;
    Some(ObjectRef::new(kind, item.namespace, name))
}

/// Visits each pod that an SCC applies to.
pub(super) fn with_evaluators(
    item: Item,
    namespace: &Namespace,
    facts: &Facts,
    mut visit: impl FnMut(&Evaluator),
) -> Result<(), Invalid> {
    with_whole_pods(item, facts, |pod| {
        if let Some(evaluator) = evaluator_for(namespace, pod, facts, &mut Vec::new()) {
            visit(&evaluator);
        }
    })
}

/// Leaves out Windows pods, and those to which an operator may add commands, mounts or users.
fn with_whole_pods(
    item: Item,
    facts: &Facts,
    mut visit: impl FnMut(&Subject),
) -> Result<(), Invalid> {
    let mut templates = templates_of(item, facts)?;
    templates.retain(|template| !template.is_embedded() && template.implied_container.is_none());
    for pod in pods_of(item, &templates).filter(|pod| !pod.is_windows) {
        visit(&pod.not_yet_created().restarted());
    }
    Ok(())
}
