//! The Grant under which a pod runs as the user that its image needs.

use super::launch::Scope;
use super::pod::{AdmittedContainer, AdmittedPod};
use super::process::{Bounding, HANDOVER, Process};
use super::{Images, command, image_of, port, unread, with_image};
use crate::facts::UsableScc;
use crate::model::Finding;
use crate::model::grant::{Allow, Allowance, Unset};
use crate::model::image::Image;
use crate::rules::pod_security::scc::{Evaluator, Proposal};
use crate::text::list;

/// Each costs an evaluation of the whole pod.
const MAX_SEEDS: usize = 8;

pub enum Remedy {
    Grant(Box<Proposal>),
    /// A Grant will mend the finding once the manifest has this edit, which is in words.
    EditFirst {
        finding: Box<Finding>,
        edit: String,
    },
    /// What no user of the image's would change, or the images that couldn't be read. It may be nothing.
    Unmended(Vec<Finding>),
}

/// How a pod comes to run as its images need.
enum Way {
    /// With the pod as that Grant admits it.
    Grant(Box<Proposal>, Box<AdmittedPod>),
    /// The edit, in words.
    EditFirst(String),
}

/// A container that fails as its user, by its place in the pod, and the Grants to try for it.
struct Failing {
    index: usize,
    seeds: Vec<Allow>,
}

fn depends_on_user(finding: &Finding) -> bool {
    finding.rule != port::LOW_PORT && finding.rule != command::FILE_CAPABILITIES
}

/// The Grant under which a pod is admitted and runs as its images need.
pub fn remedy(evaluator: &Evaluator, images: &Images) -> Remedy {
    let unread = unread(evaluator, images);
    if !unread.is_empty() {
        return Remedy::Unmended(unread);
    }
    let Some(pod) = once_admitted(evaluator) else {
        return Remedy::Unmended(Vec::new());
    };
    let findings = pod.predict(Some(images));
    let Some(first) = findings.iter().find(|own| depends_on_user(own)) else {
        return Remedy::Unmended(findings);
    };
    match search(evaluator, &pod, images) {
        Some(Way::Grant(proposal, _)) => Remedy::Grant(proposal),
        Some(Way::EditFirst(edit)) => Remedy::EditFirst {
            finding: Box::new(first.clone()),
            edit,
        },
        None => Remedy::Unmended(findings),
    }
}

/// Ends the help of each finding that a Grant would lift. `findings` has a list for each container.
pub(super) fn advise(
    evaluator: &Evaluator,
    pod: &AdmittedPod,
    images: &Images,
    findings: &mut [Vec<Finding>],
) {
    const GRANT: &str = "the Grant that `tenure grant --images` prints";
    let is_read = |container| image_of(container, images).is_ok();
    if !findings.iter().flatten().any(depends_on_user) || !pod.containers().all(is_read) {
        return;
    }
    let as_granted = |container: AdmittedContainer| {
        let user = match Process::of(container, image_of(container, images).ok()) {
            Some(process) => process.to_string(),
            None => "its image's user".to_owned(),
        };
        format!("; or run it as {user}, with {GRANT}")
    };
    let endings = match search(evaluator, pod, images) {
        Some(Way::Grant(_, granted)) => granted.containers().map(as_granted).collect(),
        Some(Way::EditFirst(edit)) => {
            vec![format!("; or {edit}, and then apply {GRANT}"); findings.len()]
        }
        None => Vec::new(),
    };
    for (own, ending) in findings.iter_mut().zip(endings) {
        let lifted = own.iter_mut().filter(|finding| depends_on_user(finding));
        for help in lifted.filter_map(|finding| finding.help.as_mut()) {
            help.to_mut().push_str(&ending);
        }
    }
}

/// Tries the users that the images suggest. Root comes last.
fn search(evaluator: &Evaluator, pod: &AdmittedPod, images: &Images) -> Option<Way> {
    let failing = failing(pod, images);
    let mut seeds: Vec<&Allow> = Vec::new();
    for seed in failing.iter().flat_map(|own| &own.seeds) {
        if !seeds.contains(&seed) {
            seeds.push(seed);
        }
    }
    let (as_root, as_user): (Vec<&Allow>, Vec<&Allow>) =
        (seeds.iter()).partition(|seed| seed.covers(&Allowance::RunAsRoot));
    let granted = |seed: &Allow| {
        let proposal = evaluator.propose(seed, evaluator.strip)?;
        Some((as_granted(evaluator, &proposal)?, Box::new(proposal)))
    };
    let is_mended = |pod: &AdmittedPod| {
        let left = pod.predict(Some(images));
        !(left.iter()).any(|own| own.is_error() || depends_on_user(own))
    };

    let mut tried = as_user.into_iter().filter_map(granted);
    if let Some((granted, proposal)) = tried.find(|(pod, _)| is_mended(pod)) {
        return Some(Way::Grant(proposal, Box::new(granted)));
    }
    // An SCC gives a pod no UID of ours unless the pod asks for it.
    if pod.is_on_openshift
        && let Some((edited, edit)) = with_needed_uids(pod, &failing, images)
        && is_mended(&edited)
    {
        return Some(Way::EditFirst(edit));
    }
    let (rooted, proposal) = granted(as_root.first()?)?;
    let (capable, edits) = with_handover(rooted, &failing);
    if !is_mended(&capable) {
        None
    } else if edits.is_empty() {
        Some(Way::Grant(proposal, Box::new(capable)))
    } else {
        Some(Way::EditFirst(edits.join(", and ")))
    }
}

fn failing(pod: &AdmittedPod, images: &Images) -> Vec<Failing> {
    let check = |(index, container)| {
        let image = image_of(container, images).ok()?;
        let findings = with_image(container, image, Scope::ForGrant);
        findings.iter().any(depends_on_user).then(|| Failing {
            index,
            seeds: seeds(container, image),
        })
    };
    let containers = pod.containers().enumerate();
    containers.filter_map(check).take(MAX_SEEDS).collect()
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
    failing: &[Failing],
    images: &Images,
) -> Option<(AdmittedPod, String)> {
    let mut pod = pod.clone();
    let mut edits = Vec::new();
    for Failing { index, seeds } in failing {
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
fn with_handover(mut pod: AdmittedPod, failing: &[Failing]) -> (AdmittedPod, Vec<String>) {
    let mut edits = Vec::new();
    for Failing { index, .. } in failing {
        let Some(container) = pod.containers().nth(*index) else {
            continue;
        };
        let missing = Bounding::of(container).lacks_for_handover();
        if missing.is_empty() || container.uid().is_some_and(|uid| uid != 0) {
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
