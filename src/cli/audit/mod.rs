//! `tenure audit`.

mod publish;
mod scan;
mod sight;
mod starts;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Context;

use super::installed::{self, Installed};
use super::output::{self, Progress};
use super::{Status, roles, start};
use crate::engine::Offline;
use crate::engine::grants::Usage;
use crate::facts::Facts;
use crate::k8s::{Api, Listed};
use crate::live::install::Install;
use crate::live::probe::{Outcome, Probe};
use crate::live::{self, Extent, Unlisted, snapshot};
use crate::model::{Action, Finding, Mode, Phase, Strip};
use crate::report::{self, ListedGrant, Outlook, Readiness, Report};
use crate::rules::catalog;
use crate::rules::start::UNREAD_IMAGE;
use crate::settings::{Origin, Settings};
use publish::{Audited, Subjects};
use scan::Scan;
use sight::Seen;
use starts::Starts;

/// Read a live cluster, and say what enforce would do in each namespace, and who needs each grant
#[derive(clap::Args)]
#[command(after_help = "\
Without --publish, it changes nothing. Exits with 0 if nothing would be blocked, no key has two owners
under a rule that denies, and no webhook is missing or unreachable, 1 otherwise, and 2 if it could not
list some resource, read some object or publish some finding.

Examples:
  tenure audit
  tenure audit -n shop --strip fsGroup,runAsUser
  tenure audit -n shop --images
  tenure audit --format json | jq '.grants[] | select(.marks != [])'")]
#[group(id = "audit")]
pub struct Arguments {
    /// Only this namespace; can be repeated
    #[arg(short, long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Vec<String>,
    /// Every namespace, which is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// The kubeconfig's context to use [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Tenure's config file [default: the installed config]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The fields that Tenure strips: any of fsGroup,runAsUser,seLinuxOptions, or none
    #[arg(long, value_name = "LIST")]
    strip: Option<Strip>,
    /// Write the findings to Events and PolicyReports, and list no grants
    #[arg(long, conflicts_with_all = ["strip", "images"])]
    publish: bool,
    #[command(flatten)]
    start: start::Arguments,
    /// Exit with 0 in place of 1
    #[arg(long)]
    exit_zero: bool,
    #[command(flatten)]
    report: super::printing::Arguments,
}

impl Arguments {
    fn lookup(&self) -> installed::Lookup<'_> {
        installed::Lookup {
            file: self.config.as_deref(),
            namespaces: &self.namespace,
            ..installed::Lookup::default()
        }
    }
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let (report, at_best) = super::runtime()?.block_on(audit(arguments))?;
    // A job's log would repeat every finding on each run.
    let status = if arguments.publish && arguments.report.is_text() {
        output::print(report::closing(&report).as_bytes())?;
        arguments.report.status(&report)
    } else {
        arguments.report.print(&report)?
    };
    Ok(match status.max(at_best) {
        Status::Denied if arguments.exit_zero => Status::Admitted,
        status => status,
    })
}

/// Also gives the best status that the run can have, whatever its findings.
async fn audit(arguments: &Arguments) -> anyhow::Result<(Report<'static>, Status)> {
    let api = Api::connect(arguments.context.as_deref()).await?;
    let progress = Progress::new();
    let Installed {
        mut config,
        presence,
        note,
    } = installed::read(&api, arguments.lookup()).await?;
    let install = presence.install();
    let mut missing = presence.missing_webhooks();
    // A scoped install is audited before its webhooks are first applied, so for it that is no fault.
    let mut is_broken = missing.is_some() && install.is_some_and(|own| own.scope.is_empty());
    if let (None, Some(install), false) = (&missing, install, arguments.publish) {
        missing = unreachable(&api, install, &config.instance).await;
        is_broken = missing.is_some();
    }
    config.strip = arguments.strip.unwrap_or(config.strip);
    if arguments.publish {
        // Finding ECK's keys takes the right to read any ConfigMap, and they belong to no one object.
        config.ownership.eck = Action::Off;
    }
    let mut only: BTreeSet<String> = arguments.namespace.iter().cloned().collect();
    if only.is_empty() {
        only.extend(config.namespaces.iter().cloned());
    }
    let settings = Settings::resolve(config, Origin::Cluster);
    let mut offline = Offline::new(settings.clone(), jiff::Timestamp::now);
    let mut unlisted = read_facts(&api, &mut offline, &only, &progress).await?;
    let facts = &offline.facts;
    let beyond = sight::set_aside_what_is_beyond(&mut unlisted, &only, facts);

    let mut scan = Scan::new(facts, &only, !arguments.publish);
    let mut usage = Usage::default();
    let mut subjects = Subjects::default();
    let mut starts = Starts::default();
    let extent = Extent {
        kinds: &settings.kinds,
        namespaces: &only,
        // The config may label Secrets, which the publisher has no business reading.
        with_labelled: !arguments.publish,
    };
    let each = |listed: Listed, api_version: &str| {
        match &listed {
            Ok(item) if arguments.publish => subjects.add(*item, api_version),
            Ok(item) => usage.add(*item, facts),
            Err(failed) => usage.doubt(failed.object.namespace()),
        }
        if let (Ok(item), true) = (&listed, arguments.start.images) {
            starts.add(*item, api_version, facts);
        }
        scan.visit(listed, api_version);
    };
    let walked = live::walk(&api, extent, |line| progress.show(line), each).await;
    unlisted.extend(walked.context("can't reach the cluster")?);
    if arguments.start.images {
        starts.judge(&arguments.start, facts, &mut scan);
    }
    scan.add_facts(&api, &unlisted).await;
    let mut namespaces = scan.namespaces(&unlisted);
    withhold_safe(&mut namespaces, presence.is_unregistered(), is_broken);

    let platform = settings.profile.platform().as_str();
    let assumed = format!("platform {platform}, strip {}", settings.strip);
    let mut report = Report {
        results: scan.into_results(),
        notes: [assumed, note]
            .into_iter()
            .chain(missing)
            .chain(beyond)
            .collect(),
        namespaces: Some(namespaces),
        ..Report::default()
    };
    let mut findings = report.results.iter().flat_map(|result| &result.findings);
    // A warning that a pod wasn't judged goes to its tenant, who must not be able to fail the Job with it.
    let is_a_job = arguments.publish && arguments.exit_zero;
    let is_unread = |finding: &Finding| {
        (finding.rule == catalog::INVALID && (finding.is_error() || !is_a_job))
            || finding.rule == UNREAD_IMAGE
    };
    let mut is_whole = !findings.any(|reported| is_unread(&reported.finding));
    if arguments.publish {
        let audited = Audited {
            report: &report,
            subjects: &subjects,
            unlisted: &unlisted,
            only: &only,
            settings: &settings,
        };
        let published = publish::publish(&api, &audited, |line| progress.show(line)).await;
        is_whole &= published.is_whole;
        report.notes.extend(published.notes);
    } else {
        report.grants = Some(list_grants(&api, usage, facts, &only, &mut unlisted).await?);
    }
    report.notes.extend(roles::advice(&unlisted, &settings));
    report.unlisted = for_report(&unlisted);
    let at_best = match (is_whole, is_broken) {
        (false, _) => Status::CouldNotCheck,
        (true, true) => Status::Denied,
        (true, false) => Status::Admitted,
    };
    Ok((report, at_best))
}

async fn read_facts(
    api: &Api,
    offline: &mut Offline,
    only: &BTreeSet<String>,
    progress: &Progress,
) -> anyhow::Result<Vec<Unlisted>> {
    let show = |what: &str| progress.show(&format!("reading {what}"));
    let unlisted = snapshot::load_readable(api, offline, only, show).await?;
    let facts = &offline.facts;
    if let Some(missing) = only.iter().find(|name| facts.namespace(name).is_none()) {
        anyhow::bail!("the namespace {missing} doesn't exist, or you may not read it");
    }
    anyhow::ensure!(
        facts.namespaces().next().is_some(),
        "you may not list namespaces; name yours with -n"
    );
    Ok(unlisted)
}

/// Says so if the API server can't call Tenure. Only a user who may make the dry run finds out.
async fn unreachable(api: &Api, install: &Install, instance: &str) -> Option<String> {
    let probe = Probe::new(api, &install.namespace, instance);
    match probe.apply(Phase::Validate).await {
        Outcome::Unreachable(cause) => Some(format!(
            "the API server can't reach Tenure, so see `tenure status`: {cause}"
        )),
        _ => None,
    }
}

/// With no webhooks, the label `enforce` keeps nothing out. If they are lost or unreachable, no switch can be trusted.
fn withhold_safe(namespaces: &mut [Readiness], is_unregistered: bool, is_broken: bool) {
    for namespace in namespaces {
        namespace.outlook = match namespace.outlook {
            Outlook::Safe if is_unregistered && namespace.mode == Mode::Enforce => {
                Outlook::NotEnforced
            }
            Outlook::Safe if is_broken => Outlook::Unknown,
            outlook => outlook,
        };
    }
}

async fn list_grants(
    api: &Api,
    usage: Usage,
    facts: &Facts,
    only: &BTreeSet<String>,
    unlisted: &mut Vec<Unlisted>,
) -> anyhow::Result<Vec<ListedGrant>> {
    let mut seen = Seen::new(only, unlisted, facts);
    let reviews = Usage::every_grant(facts, &seen);
    if !reviews.is_empty() {
        let read = seen.read_accounts(api).await;
        read.context("can't list the service accounts")?;
    }
    let reviews = usage.review(reviews, facts, &seen);
    let listed = |review| ListedGrant::new(review, &facts.settings.profile);
    let grants = reviews.into_iter().map(listed).collect();
    let unlisted_accounts = seen.unlisted_accounts;
    unlisted.extend(unlisted_accounts);
    Ok(grants)
}

fn for_report(unlisted: &[Unlisted]) -> Vec<report::Unlisted> {
    let in_words = |one: &Unlisted| report::Unlisted {
        resource: one.subject(),
        reason: one.reason(),
    };
    let distinct: BTreeSet<_> = unlisted.iter().map(in_words).collect();
    distinct.into_iter().collect()
}
