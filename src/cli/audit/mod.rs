//! `tenure audit`.

mod scan;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Context;

use super::Status;
use super::installed;
use super::output::Progress;
use crate::engine::Offline;
use crate::k8s::Api;
use crate::live::{self, Extent, snapshot};
use crate::model::Strip;
use crate::report::{self, Outlook, Report};
use crate::rules::catalog;
use crate::settings::{Origin, Settings};
use scan::Scan;

/// Read a live cluster, and say what enforce would do in each namespace
#[derive(clap::Args)]
#[command(after_help = "\
It only reads. Exits with 0 if nothing would be blocked, no key has two owners and no webhook
configuration is missing, 1 otherwise, and 2 if it could not list some resource or read some object.

Examples:
  tenure audit
  tenure audit -n shop --strip fsGroup,runAsUser
  tenure audit --format json | jq '.namespaces[] | select(.enforce != \"safe\")'")]
#[group(id = "audit")]
pub struct Arguments {
    /// Only this namespace; can be repeated
    #[arg(short, long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Vec<String>,
    /// The kubeconfig's context to use [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Tenure's config file [default: the installed config]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The fields that Tenure strips: any of fsGroup,runAsUser,seLinuxOptions, or none
    #[arg(long, value_name = "LIST")]
    strip: Option<Strip>,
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
    let (report, lacks_webhooks) = super::runtime()?.block_on(audit(arguments))?;
    let status = arguments.report.print(&report)?;
    let mut findings = report.results.iter().flat_map(|result| &result.findings);
    let is_partial = findings.any(|reported| reported.finding.rule == catalog::INVALID);
    Ok(if is_partial {
        Status::CouldNotCheck
    } else if lacks_webhooks {
        status.max(Status::Denied)
    } else {
        status
    })
}

/// Also tells whether the install's webhook configurations are missing.
async fn audit(arguments: &Arguments) -> anyhow::Result<(Report<'static>, bool)> {
    let api = Api::connect(arguments.context.as_deref()).await?;
    let progress = Progress::new();
    let installed = installed::read(&api, arguments.lookup()).await?;
    let missing = installed::missing_webhooks(&api, installed.install.as_ref()).await?;
    // A scoped install is audited before its webhooks are first applied, so it gets only the note.
    let lacks_webhooks =
        missing.is_some() && installed.install.is_some_and(|own| own.scope.is_empty());
    let mut config = installed.config;
    config.strip = arguments.strip.unwrap_or(config.strip);
    let only: BTreeSet<String> = if arguments.namespace.is_empty() {
        &config.namespaces
    } else {
        &arguments.namespace
    }
    .iter()
    .cloned()
    .collect();
    let settings = Settings::resolve(config, Origin::Cluster);
    let mut offline = Offline::new(settings.clone(), jiff::Timestamp::now);
    let mut unlisted = snapshot::load_readable(&api, &mut offline, &only, |what| {
        progress.show(&format!("reading {what}"))
    })
    .await?;
    if let Some(missing) = only
        .iter()
        .find(|name| offline.facts.namespace(name).is_none())
    {
        anyhow::bail!("the namespace {missing} doesn't exist, or you may not read it");
    }

    anyhow::ensure!(
        offline.facts.namespaces().next().is_some(),
        "you may not list namespaces; name yours with -n"
    );

    let mut scan = Scan::new(&offline.facts, &only);
    let extent = Extent {
        kinds: &settings.kinds,
        namespaces: &only,
        with_labelled: true,
    };
    let walked = live::walk(
        &api,
        extent,
        |line| progress.show(line),
        |listed, api_version| scan.visit(listed, api_version),
    );
    unlisted.extend(walked.await.context("can't reach the cluster")?);
    scan.add_facts(&api).await;
    let mut namespaces = scan.namespaces(&unlisted);
    for namespace in &mut namespaces {
        if lacks_webhooks && namespace.outlook == Outlook::Safe {
            namespace.outlook = Outlook::Unknown;
        }
    }
    let mut results = scan.results;
    results.sort_by(|one, other| one.namespace.cmp(&other.namespace));

    let platform = settings.profile.platform().as_str();
    let mut notes = vec![
        format!("platform {platform}, strip {}", settings.strip),
        installed.note,
    ];
    notes.extend(missing);
    let mut unlisted: Vec<_> = unlisted
        .iter()
        .map(|one| report::Unlisted {
            resource: one.subject(),
            reason: one.reason(),
        })
        .collect();
    unlisted.sort();
    unlisted.dedup();
    let report = Report {
        results,
        notes,
        namespaces: Some(namespaces),
        unlisted,
        ..Report::default()
    };
    Ok((report, lacks_webhooks))
}
