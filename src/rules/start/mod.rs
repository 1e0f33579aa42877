//! Whether a pod that is admitted will start. Only the commands ask this, and never the webhook.
//!
//! An error is for what a runtime is sure to refuse, and a warning for what will probably fail.

mod command;
mod files;
mod folders;
mod owners;
mod pod;
mod port;
mod process;
mod remedy;
mod scripts;
mod user;
mod writes;

use std::collections::BTreeMap;

pub use port::may_have_low_port;
pub use remedy::{NeededUid, Remedy, needed_uid, remedy};

use super::pod_security::scc::{Evaluator, Place, Subject};
use crate::model::grant::Allowance;
use crate::model::image::{Image, ImageResult};
use crate::model::{Class, Example, Finding, Input, Rule};
use crate::object::Container;
use crate::text::quote;
use command::Launch;
use files::Files;
use pod::{AdmittedContainer, AdmittedPod};
use process::Process;

pub(super) const RULES: &[&Rule] = &[
    command::COMMAND,
    command::FILE_CAPABILITIES,
    command::UNREADABLE,
    writes::UNWRITABLE,
    port::LOW_PORT,
    owners::CHOWN,
    owners::SWITCH_USER,
    user::USER,
    UNREAD_IMAGE,
];

/// By each image's name, as a pod writes it.
pub type Images = BTreeMap<String, ImageResult>;

pub const UNREAD_IMAGE: &Rule = &Rule {
    id: "start/unread-image",
    class: Class::Start,
    what: "With `--images`, an image that can't be read (warning)",
    why: "Its pod is not judged, so the command exits with 2.",
    fix: "Correct the image's name, or log in to its registry. Tenure takes Docker's credentials, \
          and not the pod's `imagePullSecrets`.",
    example: Example {
        input: Input::Situation,
        config: &[],
        diff: &[
            "- an image whose registry asks for a password",
            "+ the same image, after `docker login`",
        ],
    },
    upstream: None,
};

/// A warning for each container whose image is not among those that were read.
pub fn unread(pod: &Subject, images: &Images) -> Vec<Finding> {
    let warning = |(place, container): &(Place, &Container)| {
        let problem = image_of(&container.image, images).err()?;
        let message = format!("{} was not judged: {problem}", pod.describe(*place));
        Some(Finding::warning(
            UNREAD_IMAGE,
            pod.pointer(*place, "image"),
            message,
        ))
    };
    pod.containers.iter().filter_map(warning).collect()
}

/// What will keep a pod from starting, as far as its manifest and any `images` show.
/// `None` if no SCC admits it, or it has a malformed field.
pub fn predict(evaluator: &Evaluator, images: Option<&Images>) -> Option<Vec<Finding>> {
    let outcome = evaluator.admit(evaluator.strip)?.outcome;
    let mut findings = AdmittedPod::new(evaluator, outcome)?.predict(images);
    if let Some(images) = images
        && findings.iter().any(remedy::depends_on_user)
        && let Remedy::Grant(proposal) = remedy(evaluator, images)
    {
        let user = match proposal.grant.spec.allow.ids(Allowance::RunAsUser).next() {
            Some(uid @ 1..) => format!("UID {uid}"),
            _ => "root".to_owned(),
        };
        let advice =
            format!("; or run it as {user}, with the Grant that `tenure grant --images` prints");
        let lifted = findings
            .iter_mut()
            .filter(|own| remedy::depends_on_user(own));
        for help in lifted.filter_map(|finding| finding.help.as_mut()) {
            help.to_mut().push_str(&advice);
        }
    }
    Some(findings)
}

impl AdmittedPod {
    fn predict(&self, images: Option<&Images>) -> Vec<Finding> {
        let mut findings = Vec::new();
        for container in self.containers() {
            findings.extend(port::check(container));
            match images.and_then(|images| image_of(container.image(), images).ok()) {
                Some(image) => findings.extend(with_image(container, image)),
                None => findings.extend(owners::check_init(container)),
            }
        }
        findings
    }
}

/// The error is in words.
fn image_of<'a>(name: &str, images: &'a Images) -> Result<&'a Image, String> {
    let reason = match images.get(name) {
        Some(Ok(image)) if image.config.os == "linux" => return Ok(image),
        Some(Ok(_)) => "it is not for Linux",
        Some(Err(reason)) => reason,
        None if name.is_empty() => "it has no name",
        None => "it was not among those that were asked for",
    };
    Err(format!("can't read the image {}: {reason}", quote(name)))
}

/// In the order in which a container meets them. What follows an error is never reached.
fn with_image(container: AdmittedContainer, image: &Image) -> Vec<Finding> {
    if let Some(error) = user::check(container, image) {
        return vec![error];
    }
    let Some(process) = Process::of(container, Some(image)) else {
        return Vec::new();
    };
    let files = Files::new(container, image);
    let launch = Launch {
        container,
        image,
        files: &files,
        process: &process,
        words: &container.words(Some(image)),
    };
    if let Some(finding) = launch.check_command() {
        return vec![finding];
    }
    let mut findings = Vec::from_iter(launch.check_arguments());
    let sources = launch.sources();
    findings.extend(owners::check(&launch, &sources));
    findings.extend(writes::check(&launch, &sources));
    findings
}
