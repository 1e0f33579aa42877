//! `tenure adopt`.

mod apply;
mod labels;
mod plan;

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{bail, ensure};

use super::grant::Terms;
use super::output::{self, Progress};
use super::stored::Stored;
use super::{Status, installed};
use crate::k8s::Api;
use crate::live::install::{self, Presence, Search};
use crate::report::adoption::{self, Adoption, Format};
use crate::settings::Profile;

/// Move running namespaces to enforce, with Grants that keep their workloads as they are
#[derive(clap::Args)]
#[command(after_help = "\
It edits no template and restarts nothing. Pods keep their IDs and capabilities, but get seccomp's
RuntimeDefault and the namespace's SELinux level when they next start. On a terminal, it asks before
it grants root or access to the node. Exits with 0 if all is enforced, 1 if a namespace had to be
left as it was, and 2 if it could not read or write something.

Examples:
  tenure adopt -n shop --dry-run
  tenure adopt -n shop --expires 180d
  tenure adopt --yes")]
#[group(id = "adopt")]
pub struct Arguments {
    /// Only this namespace; can be repeated [default: all but those that are off or exempt]
    #[arg(short, long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Vec<String>,
    /// Print what it would apply, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Don't ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    terms: Terms,
    /// The kubeconfig's context to use [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Tenure's config file [default: the installed config]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The format of the report
    #[arg(long, value_name = "F", default_value = "text")]
    format: Format,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    super::runtime()?.block_on(adopt(arguments))
}

async fn adopt(arguments: &Arguments) -> anyhow::Result<Status> {
    let api = Api::connect(arguments.context.as_deref()).await?;
    let may_ask = !arguments.yes && !arguments.dry_run && std::io::stdin().is_terminal();
    let mut listed = BTreeSet::new();
    let (stored, mut adoptions) = loop {
        let (stored, adoptions) = read(&api, arguments).await?;
        let mut powerful: Vec<String> = adoptions.iter().flat_map(Adoption::powerful).collect();
        powerful.retain(|line| listed.insert(line.clone()));
        if powerful.is_empty() {
            break (stored, adoptions);
        }
        output::tell("These keep root or access to the node, or may run as root:");
        for line in &powerful {
            output::tell(&format!("  {line}"));
        }
        if !may_ask {
            break (stored, adoptions);
        }
        if !is_confirmed()? {
            output::tell("nothing was changed");
            return Ok(Status::Denied);
        }
        // The cluster may have changed while the question was open, so it is read again.
    };

    let facts = &stored.offline.facts;
    if !arguments.dry_run {
        apply::all(&api, facts, &mut adoptions).await;
    }
    let profile = &facts.settings.profile;
    let report = adoption::write(&adoptions, arguments.format, arguments.dry_run, profile);
    output::print(report.as_bytes())?;
    output::tell(&format!("note: {}", stored.note));
    if let Some(note) = closing_note(&adoptions, profile) {
        output::tell(&format!("note: {note}"));
    }
    let statuses = adoptions.iter().map(Adoption::status);
    Ok(statuses.max().unwrap_or(Status::Admitted))
}

async fn read(api: &Api, arguments: &Arguments) -> anyhow::Result<(Stored, Vec<Adoption>)> {
    let progress = Progress::new();
    let lookup = installed::Lookup {
        file: arguments.config.as_deref(),
        namespaces: &arguments.namespace,
        needs_install: true,
        ..installed::Lookup::default()
    };
    let stored = Stored::read(api, lookup, &progress).await?;
    if !arguments.dry_run {
        ensure_it_would_enforce(&stored.presence)?;
    }
    let adoptions = plan::all(api, &stored, arguments, &progress).await?;
    Ok((stored, adoptions))
}

fn ensure_it_would_enforce(presence: &Presence) -> anyhow::Result<()> {
    ensure!(
        !matches!(presence.search, Search::Absent),
        "found no install of Tenure here, so nothing would enforce; install it first, or pass --dry-run"
    );
    // A scoped install is adopted before its webhooks are first applied.
    if presence.install().is_some_and(|own| own.scope.is_empty())
        && let Some(missing) = presence.missing_webhooks()
    {
        bail!("{missing}; {}", install::HOW_TO_RESTORE);
    }
    Ok(())
}

fn is_confirmed() -> std::io::Result<bool> {
    output::print_aside("Grant them that? [y/N] ");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn closing_note(adoptions: &[Adoption], profile: &Profile) -> Option<&'static str> {
    if !profile.admits_pods() {
        return Some("OpenShift has these pods under SCCs already, so they need no Grants");
    }
    adoptions.iter().any(Adoption::is_switched).then_some(
        "under enforce, pods that name none get seccomp's RuntimeDefault and their namespace's SELinux level when they next start",
    )
}
