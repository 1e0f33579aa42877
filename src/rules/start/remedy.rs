//! The user that an image needs: the Grant that keeps it, and the UID that `fix` must leave.

use super::pod::{AdmittedContainer, AdmittedPod};
use super::process::Process;
use super::{Images, command, image_of, port, unread, with_image};
use crate::facts::UsableScc;
use crate::model::grant::{Allow, Allowance, Unset};
use crate::model::image::Image;
use crate::model::{Finding, Strip, Strippable};
use crate::rules::pod_security::scc::{Evaluator, Proposal};

/// Each costs an evaluation of the whole pod.
const MAX_SEEDS: usize = 8;

pub enum Remedy {
    /// The images ask for nothing, or nothing can be told.
    None,
    Grant(Box<Proposal>),
    /// What no user of the image's would change, or the images that couldn't be read.
    Unmended(Vec<Finding>),
}

pub(super) fn depends_on_user(finding: &Finding) -> bool {
    finding.rule != port::LOW_PORT && finding.rule != command::FILE_CAPABILITIES
}

/// The Grant under which a pod is admitted and runs as its images need. Root comes last.
pub fn remedy(evaluator: &Evaluator, images: &Images) -> Remedy {
    let unread = unread(evaluator.pod, images);
    if !unread.is_empty() {
        return Remedy::Unmended(unread);
    }
    let strip = evaluator.strip;
    let as_it_is = match evaluator.admit(strip) {
        Some(admission) => AdmittedPod::new(evaluator, admission.outcome),
        None => (evaluator.propose(Allow::NOTHING, strip))
            .and_then(|proposal| as_granted(evaluator, &proposal)),
    };
    let Some(pod) = as_it_is else {
        return Remedy::None;
    };
    let findings = pod.predict(Some(images));
    if findings.is_empty() {
        return Remedy::None;
    }
    let failing = pod.containers().filter_map(|container| {
        let image = image_of(container.image(), images).ok()?;
        let fails = with_image(container, image).iter().any(depends_on_user);
        fails.then(|| seeds(container, image))
    });
    let mut seeds: Vec<Allow> = failing.take(MAX_SEEDS).flatten().collect();
    seeds.sort_by_key(|seed| seed.covers(&Allowance::RunAsRoot));
    let mends = |seed: &Allow| {
        let proposal = evaluator.propose(seed, strip)?;
        let left = as_granted(evaluator, &proposal)?.predict(Some(images));
        let is_mended = !left
            .iter()
            .any(|left| left.is_error() || depends_on_user(left));
        is_mended.then_some(proposal)
    };
    match seeds.iter().find_map(mends) {
        Some(proposal) => Remedy::Grant(Box::new(proposal)),
        None => Remedy::Unmended(findings),
    }
}

fn as_granted(evaluator: &Evaluator, proposal: &Proposal) -> Option<AdmittedPod> {
    let base = evaluator.facts.sccs.get(proposal.grant.spec.scc())?;
    let through_grant = UsableScc::through(&proposal.grant, base);
    let scc = proposal.scc.as_ref().map_or(through_grant, UsableScc::from);
    AdmittedPod::new(evaluator, evaluator.evaluation(scc, evaluator.strip).run())
}

/// The users to try: the manifest's, the image's, and the owners of its volumes and its working directory.
fn seeds(container: AdmittedContainer, image: &Image) -> Vec<Allow> {
    let own = Process::of_image(image);
    let mut seeds = Vec::new();
    if let Some(uid @ 1..) = container.written_uid() {
        seeds.push(vec![Allowance::RunAsUser(uid)]);
    }
    let volumes = image
        .config
        .volumes
        .iter()
        .chain([&image.config.working_dir]);
    let folders = volumes.filter_map(|path| image.get(path));
    let owners = folders.map(|folder| Process::with_uid(folder.uid.into(), Some(image)));
    for user in own.clone().into_iter().chain(owners).take(MAX_SEEDS) {
        if user.uid != 0 {
            let group = user.groups.first().copied().filter(|group| *group != 0);
            let uid = [Allowance::RunAsUser(user.uid)].into_iter();
            seeds.push(uid.chain(group.map(Allowance::RunAsGroup)).collect());
        }
    }
    if own.is_some_and(|own| own.uid == 0) {
        // A server that starts as root also counts on the runtime's usual capabilities.
        let unset = [Unset::RunAsUser, Unset::Capabilities].map(Allowance::Unset);
        seeds.push([Allowance::RunAsRoot].into_iter().chain(unset).collect());
    }
    seeds.into_iter().map(Allow::from_iter).collect()
}

/// A `runAsUser` that must not be removed.
pub struct NeededUid {
    pub pointer: String,
    /// In words.
    pub reason: String,
    /// If not, its image couldn't be read.
    pub is_certain: bool,
}

/// The first UID that `strip` would remove from a container that does worse without it.
pub fn needed_uid(evaluator: &Evaluator, strip: Strip, images: &Images) -> Option<NeededUid> {
    let mut evaluator = evaluator.clone();
    evaluator.strip = strip;
    let admission = evaluator.admit(strip);
    let outcome = admission.map_or_else(|| evaluator.refusal().outcome, |found| found.outcome);
    let mut removals = outcome.removals.iter();
    let removal = removals.find(|removal| removal.field == Strippable::RunAsUser)?;
    let pointer = removal.pointer(evaluator.pod);
    let stripped = AdmittedPod::new(&evaluator, outcome)?;
    let as_written = stripped.with_written_uids();
    let mut pairs = stripped.containers().zip(as_written.containers());
    pairs.find_map(|(without, with)| {
        let uid = |container: AdmittedContainer| container.inherited(|context| context.run_as_user);
        if uid(with) == uid(without) {
            return None;
        }
        let (reason, is_certain) = match image_of(without.image(), images) {
            Err(problem) => (problem, false),
            Ok(image) => {
                let weight =
                    |findings: &[Finding]| (findings.iter().any(Finding::is_error), findings.len());
                let findings = with_image(without, image);
                if weight(&findings) <= weight(&with_image(with, image)) {
                    return None;
                }
                (format!("without it, {}", findings.first()?.message), true)
            }
        };
        let own = with.pointer("securityContext/runAsUser");
        let is_own = evaluator.pod.container_contexts().any(|(place, context)| {
            context.run_as_user.is_some()
                && evaluator.pod.pointer(place, "securityContext/runAsUser") == own
        });
        let pointer = if is_own { own } else { pointer.clone() };
        Some(NeededUid {
            pointer,
            reason,
            is_certain,
        })
    })
}
