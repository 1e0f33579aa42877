//! The UIDs that images need, and that `fix` must therefore leave.

use super::launch::Scope;
use super::pod::{AdmittedContainer, AdmittedPod};
use super::{Images, image_of, with_image};
use crate::model::image::Image;
use crate::model::{Finding, Strip, Strippable};
use crate::rules::pod_security::scc::{Evaluator, Place};

/// A `runAsUser` that must not be removed.
pub struct NeededUid {
    pub pointer: String,
    /// In words.
    pub reason: String,
    /// If not, its image couldn't be read.
    pub is_certain: bool,
    /// How the container could do without it.
    pub help: Option<String>,
}

/// The UIDs that `strip` would remove from containers that have a new fault without them.
pub fn needed_uids(evaluator: &Evaluator, strip: Strip, images: &Images) -> Vec<NeededUid> {
    const FIELD: &str = "securityContext/runAsUser";
    let mut evaluator = evaluator.clone();
    evaluator.strip = strip;
    let admission = evaluator.admit(strip);
    let outcome = admission.map_or_else(|| evaluator.refusal().outcome, |found| found.outcome);
    if !(outcome.removals.iter()).any(|removal| removal.field == Strippable::RunAsUser) {
        return Vec::new();
    }
    let Some(stripped) = AdmittedPod::new(&evaluator, outcome) else {
        return Vec::new();
    };
    let pod = evaluator.pod;
    let as_written = stripped.with_written_uids();
    let pairs = stripped.containers().zip(as_written.containers());
    let needed = pairs
        .zip(&pod.containers)
        .filter_map(|((without, with), &(place, _))| {
            if with.uid() == without.uid() {
                return None;
            }
            let (reason, is_certain, help) = match image_of(without, images) {
                Err(problem) => (problem, false, None),
                Ok(image) => {
                    // A claim may belong to the written UID already, so a guess that it doesn't is no excuse.
                    let excused = if pod.has_persistent_volume() {
                        Scope::ForGrant
                    } else {
                        Scope::All
                    };
                    let fault = new_fault(with, without, image, excused)?;
                    (
                        format!("without it, {}", fault.message),
                        true,
                        fault.help.map(String::from),
                    )
                }
            };
            let is_own = pod
                .context(place)
                .is_some_and(|own| own.run_as_user.is_some());
            Some(NeededUid {
                pointer: pod.pointer(if is_own { place } else { Place::Pod }, FIELD),
                reason,
                is_certain,
                help,
            })
        });
    needed.collect()
}

/// The first finding that a container has only after a change of its user.
fn new_fault(
    before: AdmittedContainer,
    after: AdmittedContainer,
    image: &Image,
    excused: Scope,
) -> Option<Finding> {
    let old = with_image(before, image, excused);
    // An error hides what comes after it.
    if old.iter().any(Finding::is_error) {
        return None;
    }
    let mut new = with_image(after, image, Scope::All).into_iter();
    new.find(|own| !old.iter().any(|other| other.violation == own.violation))
}
