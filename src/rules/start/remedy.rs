//! The user that an image needs: the Grant that keeps it, and the UID that `fix` must leave.

use super::command::Scope;
use super::owners::HANDOVER;
use super::pod::{AdmittedContainer, AdmittedPod};
use super::process::{Bounding, Process};
use super::{Images, command, image_of, port, unread, with_image};
use crate::facts::UsableScc;
use crate::model::grant::{Allow, Allowance, Unset};
use crate::model::image::Image;
use crate::model::{Finding, Strip, Strippable};
use crate::rules::pod_security::scc::{Evaluator, Place, Proposal};
use crate::text::list;

/// Each costs an evaluation of the whole pod.
const MAX_SEEDS: usize = 8;

pub enum Remedy {
    /// The images ask for nothing, or nothing can be told.
    None,
    Grant(Box<Proposal>),
    /// A Grant will mend the finding once the manifest has this edit, which is in words.
    EditFirst {
        finding: Box<Finding>,
        edit: String,
    },
    /// What no user of the image's would change, or the images that couldn't be read.
    Unmended(Vec<Finding>),
}

pub(super) fn depends_on_user(finding: &Finding) -> bool {
    finding.rule != port::LOW_PORT && finding.rule != command::FILE_CAPABILITIES
}

/// The Grant under which a pod is admitted and runs as its images need. Root comes last.
pub fn remedy(evaluator: &Evaluator, images: &Images) -> Remedy {
    let unread = unread(evaluator, images);
    if !unread.is_empty() {
        return Remedy::Unmended(unread);
    }
    let Some(pod) = once_admitted(evaluator) else {
        return Remedy::None;
    };
    let findings = pod.predict(Some(images));
    let Some(first) = findings
        .iter()
        .find(|own| depends_on_user(own))
        .or(findings.first())
    else {
        return Remedy::None;
    };
    let edit_first = |edit| Remedy::EditFirst {
        finding: Box::new(first.clone()),
        edit,
    };
    let failing = pod
        .containers()
        .enumerate()
        .filter_map(|(index, container)| {
            let image = image_of(container, images).ok()?;
            let fails = with_image(container, image, Scope::ForGrant)
                .iter()
                .any(depends_on_user);
            fails.then(|| (index, seeds(container, image)))
        });
    let failing: Vec<(usize, Vec<Allow>)> = failing.take(MAX_SEEDS).collect();
    let (as_root, as_user): (Vec<&Allow>, Vec<&Allow>) = (failing.iter())
        .flat_map(|(_, seeds)| seeds)
        .partition(|seed| seed.covers(&Allowance::RunAsRoot));
    let granted = |seed: &Allow| {
        let proposal = evaluator.propose(seed, evaluator.strip)?;
        Some((as_granted(evaluator, &proposal)?, Box::new(proposal)))
    };
    let is_mended = |pod: &AdmittedPod| {
        let left = pod.predict(Some(images));
        !left
            .iter()
            .any(|own| own.is_error() || depends_on_user(own))
    };

    if let Some((_, proposal)) = as_user
        .into_iter()
        .filter_map(granted)
        .find(|(pod, _)| is_mended(pod))
    {
        return Remedy::Grant(proposal);
    }
    // An SCC gives a pod no UID of ours unless the pod asks for it.
    if pod.is_on_openshift
        && let Some((edited, edit)) = with_needed_uids(&pod, &failing, images)
        && is_mended(&edited)
    {
        return edit_first(edit);
    }
    if let Some((rooted, proposal)) = as_root.into_iter().next().and_then(granted) {
        let (capable, edits) = with_handover(rooted, &failing);
        match (is_mended(&capable), edits.is_empty()) {
            (true, true) => return Remedy::Grant(proposal),
            (true, false) => return edit_first(edits.join(", and ")),
            (false, _) => {}
        }
    }
    Remedy::Unmended(findings)
}

/// The pod as it is admitted, or else as it would be with the least Grant.
pub(super) fn once_admitted(evaluator: &Evaluator) -> Option<AdmittedPod> {
    match evaluator.admit(evaluator.strip) {
        Some(admission) => AdmittedPod::new(evaluator, admission.outcome),
        None => as_granted(
            evaluator,
            &evaluator.propose(Allow::NOTHING, evaluator.strip)?,
        ),
    }
}

/// The pod with a UID for each failing container under which it works, and that edit in words.
fn with_needed_uids(
    pod: &AdmittedPod,
    failing: &[(usize, Vec<Allow>)],
    images: &Images,
) -> Option<(AdmittedPod, String)> {
    let mut pod = pod.clone();
    let mut edits = Vec::new();
    for (index, seeds) in failing {
        let mut uids = seeds.iter().flat_map(|seed| seed.ids(Allowance::RunAsUser));
        pod = uids.find_map(|uid| {
            let edited = pod.edited(*index, |context| context.run_as_user = Some(uid));
            let container = edited.containers().nth(*index)?;
            let left = with_image(container, image_of(container, images).ok()?, Scope::All);
            if uid == 0 || left.iter().any(depends_on_user) {
                return None;
            }
            if container.written_uid() != Some(uid) {
                edits.push(format!("set runAsUser: {uid} in {}", container.title()));
            }
            Some(edited)
        })?;
    }
    (!edits.is_empty()).then(|| (pod, edits.join(", and ")))
}

/// A server that starts as root counts on handing over to another user. Gives the pod with the
/// capabilities for that, and the edits that it takes in words.
fn with_handover(
    mut pod: AdmittedPod,
    failing: &[(usize, Vec<Allow>)],
) -> (AdmittedPod, Vec<String>) {
    let mut edits = Vec::new();
    for (index, _) in failing {
        let Some(container) = pod.containers().nth(*index) else {
            continue;
        };
        let mut missing = HANDOVER.to_vec();
        missing.retain(|name| !Bounding::of(container).has(name));
        let uid = container.inherited(|context| context.run_as_user);
        if missing.is_empty() || uid.is_some_and(|uid| uid != 0) {
            continue;
        }
        let (names, title) = (list(&missing), container.title());
        edits.push(format!(
            "to run {title} as root, let it keep {names} in its capabilities"
        ));
        pod = pod.edited(*index, |context| {
            let capabilities = &mut context.capabilities;
            capabilities
                .drop
                .retain(|name| !HANDOVER.contains(&name.as_str()));
            capabilities.add.extend(HANDOVER.map(String::from));
        });
    }
    (pod, edits)
}

fn as_granted(evaluator: &Evaluator, proposal: &Proposal) -> Option<AdmittedPod> {
    let base = evaluator.facts.sccs.get(proposal.grant.spec.scc())?;
    let through_grant = UsableScc::through(&proposal.grant, base);
    let scc = proposal
        .scc
        .as_deref()
        .map_or(through_grant, UsableScc::from);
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
            let uid =
                |container: AdmittedContainer| container.inherited(|context| context.run_as_user);
            if uid(with) == uid(without) {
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
    // The same fault reads the same for both, but for the user.
    let fault = |container: AdmittedContainer, finding: &Finding| {
        let user = Process::of(container, Some(image)).map(|own| own.to_string());
        finding.message.replace(&user.unwrap_or_default(), "")
    };
    let old = with_image(before, image, excused);
    let mut new = with_image(after, image, Scope::All).into_iter();
    // An error hides what comes after it.
    if old.iter().any(Finding::is_error) {
        return None;
    }
    new.find(|own| {
        !old.iter()
            .any(|other| fault(before, other) == fault(after, own))
    })
}
