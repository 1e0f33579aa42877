//! `tenure grant`.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::ensure;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::assumptions;
use super::{Status, check, groups, output, start, verdicts};
use crate::engine::{Offline, Proposals};
use crate::model::{Class, Finding, Strip, duration};
use crate::report::Verdict;
use crate::report::proposals::{Format, cautions_on_reach, pieces};
use crate::rules::catalog;
use crate::rules::pod_security::scc::{Proposal, has_release_placeholder};
use crate::rules::start::{Images, UNREAD_IMAGE};
use crate::sources::inputs::{Input, Read};
use crate::sources::paths;
use crate::sources::repository::Parts;
use crate::text::{count, printable};

const RENAMED_SCC: &str = "Apply the SCC and its role outside any Kustomization with a namePrefix or a nameSuffix. Kustomize would rename the SCC, but not the role's resourceNames.";

/// Print the smallest Grants that admit what is refused
#[derive(clap::Args)]
#[command(after_help = "\
With --images, a Grant also keeps the user that an image needs. On OpenShift it prints an SCC and
its binding instead. Exits with 0 if the Grants admit all that is refused, 1 if something stays
refused or, with --images, can't start, and 2 if it could not check.

Examples:
  tenure grant -n shop postgres.yaml --reason 'The image owns its data as 999' > grants.yaml
  tenure grant -n shop ./chart --release-name shop --values prod.yaml --expires 90d
  tenure grant -n shop --images redis.yaml")]
#[group(id = "grant")]
pub struct Arguments {
    #[command(flatten)]
    assumptions: assumptions::Arguments,
    /// The fields that Tenure strips: any of fsGroup,runAsUser,seLinuxOptions, or none
    #[arg(long, value_name = "LIST", conflicts_with = "stock")]
    strip: Option<Strip>,
    #[command(flatten)]
    start: start::Arguments,
    #[command(flatten)]
    terms: Terms,
    /// How to print the objects
    #[arg(long, value_name = "F", default_value = "yaml")]
    format: Format,
}

/// What a user writes into each new Grant.
#[derive(clap::Args)]
pub struct Terms {
    /// Why the pods need it
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// When it ends: a time, a date in UTC, or a duration from now such as 90d
    #[arg(long, value_name = "WHEN", value_parser = future_time)]
    pub expires: Option<Timestamp>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let assumptions = &arguments.assumptions;
    let context = assumptions.settle(arguments.strip)?;
    let profile = &context.settings.profile;
    let Terms { reason, expires } = &arguments.terms;
    ensure!(
        profile.admits_pods() || expires.is_none(),
        "--expires: OpenShift's SCCs and bindings can't expire"
    );
    let repository = context.repository()?;
    let (groups, mut gaps) = groups::parse(&repository, &context);
    let inputs: Vec<&Input> = groups.iter().map(|group| &group.input).collect();
    gaps.retain(|gap| gap.reason.hides_pods());
    if gaps.is_empty() {
        check::ensure_something(inputs.iter().copied())?;
    }
    let (existing, notes) = context.existing(&inputs)?;

    let is_real_name = (assumptions.release_name.as_deref()).is_some_and(has_release_placeholder);
    let mut gathered = Gathered {
        proposals: if is_real_name {
            Proposals::default()
        } else {
            Proposals::for_unnamed_releases()
        },
        unseen: gaps.len(),
        images: arguments.start.read_images(&inputs, &existing),
        ..Gathered::default()
    };
    let mut kustomizations = BTreeSet::new();
    for group in &groups {
        let root = group.root.map(|root| paths::name(&root.path));
        gathered.proposals.set_root(root.as_deref());
        gathered.add(&group.input, existing.clone());
        if group
            .root
            .is_some_and(|root| matches!(root.parts, Parts::Bases(_)))
        {
            kustomizations.extend(root);
        }
    }
    let mut cautions = BTreeSet::new();
    let mut proposals = gathered.proposals.finish();
    for proposal in &mut proposals {
        let spec = &mut proposal.grant.spec;
        spec.reason = reason.clone().or(spec.reason.take());
        spec.expires = expires.or(spec.expires);
        cautions.extend(warn_of_reach(proposal, &kustomizations));
        let workload = &proposal.target.workload;
        if let (true, Some(why)) = (proposal.never_starts, proposal.cautions.first()) {
            // As for `check`, the exit code speaks of starting only with --images.
            let told = if arguments.start.images {
                &mut gathered.refused
            } else {
                &mut gathered.doubts
            };
            told.insert(format!("{workload}: {why}"));
        }
        if let Some(first) = proposal.still_refused.first() {
            let problem = format!("{workload} stays refused: {}", first.message);
            gathered.refused.insert(problem);
        }
    }
    let mut out = output::stream();
    for piece in pieces(&proposals, arguments.format, profile) {
        out.write_all(piece.as_bytes())?;
    }
    out.flush()?;

    for note in notes.iter().chain(&gathered.unsure).chain(&gathered.doubts) {
        output::tell(&format!("note: {note}"));
    }
    for caution in cautions {
        output::tell(&format!("warning: {}", printable(&caution)));
    }
    if gathered.unseen > 0 {
        let places = count(gathered.unseen, "place");
        output::tell(&format!(
            "note: pods in {places} were not judged; `tenure check` lists them"
        ));
    }
    for problem in gathered.unreadable.iter().chain(&gathered.refused) {
        output::tell(&format!("error: {}", printable(problem)));
    }
    if !gathered.unreadable.is_empty() || (gathered.unseen > 0 && gathered.pods == 0) {
        return Ok(Status::CouldNotCheck);
    }
    if !gathered.refused.is_empty() {
        return Ok(Status::Denied);
    }
    if proposals.is_empty() {
        output::tell(if gathered.unseen > 0 || !gathered.unsure.is_empty() {
            "no Grant was printed, but the pods noted above may need one"
        } else if gathered.doubts.is_empty() {
            "no pod needs a Grant"
        } else {
            "every pod is admitted, and Tenure knows of no Grant that mends the above"
        });
    }
    Ok(Status::Admitted)
}

/// Gives the warnings on where to apply a proposal. `kustomizations` are the roots that are no charts.
fn warn_of_reach(proposal: &mut Proposal, kustomizations: &BTreeSet<String>) -> Vec<String> {
    let with_name = |caution| format!("{}: {caution}", proposal.grant.name);
    let mut warnings: Vec<String> = cautions_on_reach(proposal)
        .into_iter()
        .map(with_name)
        .collect();
    let mut roots = proposal.reach.roots.iter();
    if proposal.scc_to_require().is_some() && roots.any(|root| kustomizations.contains(&**root)) {
        proposal.cautions.push(RENAMED_SCC.to_owned());
        warnings.push(RENAMED_SCC.to_owned());
    }
    warnings
}

#[derive(Default)]
struct Gathered {
    proposals: Proposals,
    /// What no Grant lifts, in words.
    refused: BTreeSet<String>,
    unreadable: Vec<String>,
    images: Option<Images>,
    /// What will probably fail whatever is granted, in words.
    doubts: BTreeSet<String>,
    /// The pods that seem to need a Grant, of which too little is known to make one. In words.
    unsure: BTreeSet<String>,
    pods: usize,
    /// How many places hide pods.
    unseen: usize,
}

impl Gathered {
    fn add(&mut self, input: &Input, mut offline: Offline) {
        self.unreadable.extend(
            input
                .broken
                .iter()
                .map(|broken| broken.file.locate(&broken.problem).to_string()),
        );
        verdicts::judge_each(&input.objects, &mut offline, |read, verdict, offline| {
            self.pods += verdict.pods;
            let gap = verdict.gap.as_ref();
            self.unseen += usize::from(gap.is_some_and(|gap| gap.reason.hides_pods()));
            self.add_object(read, verdict, offline);
            self.add_for_images(read, verdict, offline);
        });
    }

    fn add_for_images(&mut self, read: &Read, verdict: &Verdict, offline: &Offline) {
        let (Some(images), 1..) = (&self.images, verdict.pods) else {
            return;
        };
        let namespace = offline.namespace(&read.namespace);
        let left = verdicts::view(read, offline, |item| {
            self.proposals
                .add_for_images(item, &namespace, &offline.facts, images)
        });
        // An object that is invalid is reported already.
        let left = left.unwrap_or_default();
        let title = verdict.full_title();
        for finding in left {
            let problem = format!("{title}: {}", finding.message);
            let pointed = format!("{problem}; see `tenure check --images`");
            if finding.rule == UNREAD_IMAGE {
                self.unreadable.push(problem);
            } else if finding.is_error() {
                self.refused.insert(pointed);
            } else {
                self.doubts.insert(pointed);
            }
        }
    }

    fn add_object(&mut self, read: &Read, verdict: &Verdict, offline: &Offline) {
        let title = verdict.full_title();
        let mut is_covered = true;
        if verdict.pods > 0 {
            let namespace = offline.namespace(&read.namespace);
            let added = verdicts::view(read, offline, |item| {
                self.proposals.add_refused(item, &namespace, &offline.facts)
            });
            is_covered = added.unwrap_or(false);
        }
        let findings = verdict.findings.iter().map(|reported| &reported.finding);
        let is_doubted = |finding: &&Finding| {
            verdict.doubted_errors > 0
                && !finding.is_error()
                && catalog::is_lifted_by_grants(&finding.rule)
        };
        if let Some(finding) = findings.clone().find(is_doubted) {
            self.unsure.insert(format!(
                "{title} gets no Grant for this: {}",
                finding.message
            ));
        }
        let mut errors = findings.filter(|finding| finding.is_error());
        let stays =
            errors.find(|finding| !is_covered || !catalog::is_lifted_by_grants(&finding.rule));
        match stays {
            Some(finding) if finding.rule.class() == Class::Input => {
                self.unreadable
                    .push(format!("{title}: {}", finding.message));
            }
            Some(finding) if is_covered => {
                self.refused
                    .insert(format!("{title} stays refused: {}", finding.message));
            }
            _ if !is_covered => {
                let problem = "it requires an SCC that doesn't exist, or has a value that no Grant can hold, such as a ${VAR} in its namespace or selector";
                self.refused.insert(format!(
                    "{title} stays refused: {problem}; see `tenure check`"
                ));
            }
            _ => {}
        }
    }
}

fn future_time(text: &str) -> Result<Timestamp, String> {
    let now = Timestamp::now();
    let from_now = || {
        let seconds = humantime::parse_duration(text).ok()?.as_secs();
        Timestamp::from_second(now.as_second().checked_add_unsigned(seconds)?).ok()
    };
    let time = if duration::is_valid(text) {
        from_now()
    } else if text.contains(':') {
        text.parse().ok()
    } else {
        let midnight = |date: Date| date.to_zoned(TimeZone::UTC).ok();
        text.parse()
            .ok()
            .and_then(midnight)
            .map(|time| time.timestamp())
    };
    match time {
        Some(time) if time > now => Ok(time),
        Some(_) => Err("that time has passed".to_owned()),
        None => Err("expected 2027-06-01T00:00:00Z, 2027-06-01 or 90d".to_owned()),
    }
}
