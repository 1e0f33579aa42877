//! Whether a pod that is admitted will start. Only the commands ask this, and never the webhook.
//!
//! An error is for what a runtime is sure to refuse, and a warning for what will probably fail.

mod access;
mod arguments;
mod command;
mod files;
mod folders;
mod launch;
mod needed;
mod obstacle;
mod owners;
mod pod;
mod port;
mod process;
mod program;
mod projected;
mod remedy;
mod scripts;
mod spec;
mod user;
mod words;
mod writes;

use std::cell::LazyCell;
use std::collections::BTreeMap;

pub use needed::{NeededUid, needed_uids};
pub use remedy::{Remedy, remedy};

use super::pod_security::scc::{Evaluator, Outcome, Place};
use crate::model::image::{Image, ImageResult};
use crate::model::{Class, Example, Finding, Input, Rule};
use crate::object::Container;
use crate::settings::Profile;
use crate::text::quote;
use files::Files;
use launch::{Launch, Scope};
use pod::{AdmittedContainer, AdmittedPod};
use process::Process;

pub(super) const RULES: &[&Rule] = &[
    command::COMMAND,
    command::FILE_CAPABILITIES,
    arguments::UNREADABLE,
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
pub fn unread(evaluator: &Evaluator, images: &Images) -> Vec<Finding> {
    let pod = evaluator.pod;
    let as_written = LazyCell::new(|| AdmittedPod::new(evaluator, Outcome::default()));
    let warning = |(place, container): &(Place, &Container)| {
        let problem = find_image(&container.image, images, || as_written.as_ref()).err()?;
        let message = format!("{} was not judged: {problem}", pod.describe(*place));
        let finding = Finding::warning(UNREAD_IMAGE, pod.pointer(*place, "image"), message);
        Some(finding.about(Some(&container.name), "image", &container.image))
    };
    pod.containers.iter().filter_map(warning).collect()
}

/// Whether [`predict`] could find anything in an object with no images. This decides no finding:
/// it only spares most objects a second parse and evaluation, which would slow every `check`. It
/// goes by the text, as the views of the first evaluation hold no commands.
pub fn may_fail_without_images(json: &str, profile: &Profile) -> bool {
    owners::may_be_in_init(json) || (!profile.admits_pods() && port::may_be_in(json))
}

/// What will keep a pod from starting, as far as its manifest and any `images` show.
/// `None` if no SCC admits it, or it has a malformed field.
pub fn predict(evaluator: &Evaluator, images: Option<&Images>) -> Option<Vec<Finding>> {
    let outcome = evaluator.admit(evaluator.strip)?.outcome;
    let pod = AdmittedPod::new(evaluator, outcome)?;
    let each = pod.containers().map(|container| check(container, images));
    let mut findings: Vec<Vec<Finding>> = each.collect();
    if let Some(images) = images {
        remedy::advise(evaluator, &pod, images, &mut findings);
    }
    Some(findings.into_iter().flatten().collect())
}

/// What will keep a refused pod from starting even with the Grant that admits it.
pub fn errors_once_granted(evaluator: &Evaluator, images: &Images) -> Vec<Finding> {
    let pod = remedy::once_admitted(evaluator);
    let mut findings = pod.map_or_else(Vec::new, |pod| pod.predict(Some(images)));
    findings.retain(Finding::is_error);
    findings
}

impl AdmittedPod {
    fn predict(&self, images: Option<&Images>) -> Vec<Finding> {
        let each = self.containers().map(|container| check(container, images));
        each.flatten().collect()
    }
}

fn check(container: AdmittedContainer, images: Option<&Images>) -> Vec<Finding> {
    let image = images.and_then(|images| image_of(container, images).ok());
    let mut findings = Vec::from_iter(port::check(container, image));
    match image {
        Some(image) => findings.extend(with_image(container, image, Scope::All)),
        None => findings.extend(owners::check_init(container)),
    }
    findings
}

fn image_of<'a>(container: AdmittedContainer, images: &'a Images) -> Result<&'a Image, String> {
    find_image(container.image(), images, || Some(container.pod))
}

/// The error is in words.
fn find_image<'a, 'p>(
    name: &str,
    images: &'a Images,
    pod: impl FnOnce() -> Option<&'p AdmittedPod>,
) -> Result<&'a Image, String> {
    let reason = match images.get(name) {
        Some(Ok(image)) if image.config.os == "linux" => {
            let own = &image.config.architecture;
            match &image.config.lacks_architecture {
                // Its label may be wrong, or the nodes may be of that kind, so this is no error.
                Some(wanted) if !pod().is_some_and(|pod| pod.asks_for(own, wanted)) => &format!(
                    "it is only for {}, and won't run on {wanted}; if the nodes are of its kind, \
                     say so with a nodeSelector or --image-platform",
                    quote(own)
                ),
                _ => return Ok(image),
            }
        }
        Some(Ok(_)) => "it is not for Linux",
        Some(Err(reason)) => reason,
        None if name.is_empty() => "it has no name",
        None => "it was not among those that were asked for",
    };
    Err(format!("can't read the image {}: {reason}", quote(name)))
}

/// In the order in which a container meets them. What follows an error is never reached.
fn with_image(container: AdmittedContainer, image: &Image, scope: Scope) -> Vec<Finding> {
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
        scope,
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
