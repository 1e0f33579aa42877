//! `--images`, and the part of a check that says whether admitted pods will start.

use std::collections::BTreeSet;
use std::sync::Arc;

use rayon::prelude::*;

use super::output::Progress;
use super::verdicts;
use crate::engine::{self, Offline};
use crate::images::{self, Options, Platform};
use crate::model::{Advice, Mode, Strip};
use crate::report::{Gap, Reason, Reported, Verdict};
use crate::rules::start::{Images, UNREAD_IMAGE, may_fail_without_images};
use crate::settings::KindRow;
use crate::sources::inputs::{Input, Read};

#[derive(clap::Args)]
#[group(id = "start")]
pub struct Arguments {
    /// Also read each image from its registry, and hold it against the IDs that its pod will get
    #[arg(long)]
    pub images: bool,
    /// Which image to take from an index [default: linux/amd64]
    #[arg(long, value_name = "OS/ARCH", requires = "images")]
    image_platform: Option<Platform>,
}

impl Arguments {
    /// With `--images`, reads the image of every pod that may be judged.
    pub fn read_images(&self, inputs: &[&Input], existing: &Offline) -> Option<Images> {
        let facts = &existing.facts;
        let names_in = |read: &Read| {
            let row = facts.settings.kinds.get(read.manifest.kind());
            if !row.is_some_and(KindRow::describes_pods) || existing.passes_over(&read.namespace) {
                return BTreeSet::new();
            }
            let names = verdicts::view(read, existing, |item| {
                // In a manifest, these are not judged.
                if item.is_managed_replica_set() {
                    return Ok(BTreeSet::new());
                }
                engine::image_names(item, facts)
            });
            // The report tells of an object that is invalid.
            names.unwrap_or_default()
        };
        let objects = inputs.par_iter().flat_map(|input| &input.objects);
        self.images
            .then(|| self.fetch(&objects.flat_map(names_in).collect()))
    }

    pub fn fetch(&self, names: &BTreeSet<String>) -> Images {
        let options = Options {
            platform: self.image_platform.clone().unwrap_or_default(),
            ..Options::default()
        };
        let progress = Progress::new();
        let mut images = images::read(names, &options, |line| progress.show(line));
        for image in images.values_mut().flatten() {
            if let Some(wanted) = options.platform.other_than(&image.config.architecture) {
                Arc::make_mut(image).config.lacks_architecture = Some(wanted.to_owned());
            }
        }
        images
    }
}

/// Adds to an object's verdict whether its pods will start.
pub fn predict<'a>(
    read: &'a Read<'a>,
    verdict: &mut Verdict<'a>,
    offline: &Offline,
    images: Option<&Images>,
) {
    let profile = &offline.facts.settings.profile;
    if verdict.pods == 0 || (images.is_none() && !may_fail_without_images(&read.json, profile)) {
        return;
    }
    let namespace = offline.namespace(&read.namespace);
    let start = verdicts::view(read, offline, |item| {
        engine::predict_start(item, &namespace, &offline.facts, images)
    });
    let start = start.unwrap_or_default();

    let gap = |reason, pointer| Some(Box::new(Gap { reason, pointer }));
    if let Some(unread) = start.first_unread() {
        verdict.gap = gap(Reason::UnreadImage, unread.path.clone());
        verdict.pods = verdict.pods.min(start.pods);
    } else if images.is_some() && verdict.is_allowed() && start.pods < verdict.pods {
        let other = verdict.gap.take();
        verdict.gap = other.or_else(|| gap(Reason::UnknownStart, String::new()));
        verdict.pods = start.pods;
    }

    // Elsewhere, Kubernetes runs the pod as it is written.
    let is_enforced = namespace.mode == Mode::Enforce || !profile.admits_pods();
    let locate = read.locator();
    for mut finding in start.findings {
        if !is_enforced && finding.rule != UNREAD_IMAGE {
            finding.message.insert_str(0, "in enforce mode, ");
            finding = finding.error_if(false);
        }
        verdict.findings.push(Reported {
            file: None,
            span: locate(&finding.path),
            finding,
        });
    }
    verdict.findings.sort_by_key(|reported| reported.span.start);
}

/// The usual advice for a refused UID is to remove it or to strip it, which would break an image that
/// needs it. `may_grant` is false if the command rules out Grants.
pub fn keep_needed_uids(
    read: &Read,
    verdict: &mut Verdict,
    offline: &Offline,
    images: &Images,
    may_grant: bool,
) {
    let is_about_uid = |reported: &Reported| &*reported.finding.rule == "scc/runAsUser";
    if !verdict.findings.iter().any(is_about_uid) {
        return;
    }
    let namespace = offline.namespace(&read.namespace);
    let needed = verdicts::view(read, offline, |item| {
        engine::needed_uids(item, &namespace, &offline.facts, Strip::ALL, images)
    });
    let needed = needed.unwrap_or_default();
    for reported in verdict.findings.iter_mut().filter(|own| is_about_uid(own)) {
        let finding = &mut reported.finding;
        let mut certain = needed.iter().filter(|own| own.is_certain);
        if let Some(needed) = certain.find(|own| own.pointer == finding.path) {
            let otherwise = needed.help.as_deref().unwrap_or("mend the image");
            let help = format!(
                "the image needs this UID: {}. Before you remove or strip it, {otherwise}",
                needed.reason
            );
            finding.help = Some(help.into());
            if may_grant {
                let text = "Or keep the UID, with the Grant that `tenure grant --images` prints.";
                verdict.advice = Some(Advice::text(text));
            }
        }
    }
}
