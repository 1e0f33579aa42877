//! `tenure pin`.

use std::path::PathBuf;

use super::output::{self, Progress};
use super::stored::Stored;
use super::{Status, installed};
use crate::engine::{Pin, Pins};
use crate::facts::Facts;
use crate::k8s::{self, Api, Impersonation, Listed};
use crate::model::names;
use crate::report::adoption::Format;
use crate::report::pins;

/// Write today's IDs into the templates of workloads with persistent volumes
#[derive(clap::Args)]
#[command(after_help = "\
Run it before break-glass or an uninstall, so that pods keep their IDs without Tenure. If Tenure is
down, it impersonates the group tenure:break-glass. A changed template starts a rollout. Exits with 0
if all is pinned, 1 if some workload needs your help, and 2 if it could not read or write something.

Examples:
  tenure pin -n shop --dry-run
  tenure pin --all-namespaces")]
#[group(id = "pin")]
pub struct Arguments {
    /// The namespace; can be repeated [default: the kubeconfig's]
    #[arg(short, long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Vec<String>,
    /// Every namespace that isn't exempt
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Print what it would write, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The group that gives it its rights while it impersonates
    #[arg(long, value_name = "GROUP", default_value = "system:masters")]
    as_group: String,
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
    super::runtime()?.block_on(pin(arguments))
}

async fn pin(arguments: &Arguments) -> anyhow::Result<Status> {
    let api = Api::connect(arguments.context.as_deref()).await?;
    let mut namespaces = arguments.namespace.clone();
    if namespaces.is_empty() && !arguments.all_namespaces {
        namespaces.push(api.own_namespace().to_owned());
    }
    let lookup = installed::Lookup {
        file: arguments.config.as_deref(),
        namespaces: &namespaces,
        ..installed::Lookup::default()
    };
    let progress = Progress::new();
    let stored = Stored::read(&api, lookup, &progress).await?;
    let facts = &stored.offline.facts;
    let (mut found, mut errors) = (Vec::new(), Vec::new());
    if facts.settings.profile.admits_pods() {
        (found, errors) = find(&api, &stored, &progress).await?;
    }
    drop(progress);

    let mut writer = Writer {
        api: &api,
        facts,
        group: &arguments.as_group,
        is_tenure_down: false,
    };
    let mut has_failed = !errors.is_empty();
    for pin in found.iter_mut().filter(|_| !arguments.dry_run) {
        if let Err(error) = writer.write(pin).await {
            pin.patch = None;
            pin.problem = Some(format!("can't write it: {error}"));
            has_failed = true;
        }
    }
    output::print(pins::write(&found, arguments.format, arguments.dry_run).as_bytes())?;

    output::tell(&format!("note: {}", stored.note));
    if !facts.settings.profile.admits_pods() {
        output::tell(
            "note: OpenShift gives pods their IDs with or without Tenure, so there is nothing to pin",
        );
    } else if found.is_empty() && errors.is_empty() {
        // With no -n it reads one namespace, and must not seem to speak for the cluster.
        let place = if namespaces.is_empty() {
            "any namespace".to_owned()
        } else {
            format!("namespace {}", namespaces.join(" or "))
        };
        output::tell(&format!(
            "note: no template with a persistent volume lacks its IDs in {place}"
        ));
    } else if writer.is_tenure_down && found.iter().any(|pin| pin.patch.is_some()) {
        output::tell(
            "note: Tenure is down, and the rollouts that this started can create no pod under enforce; break the glass now",
        );
    }
    for error in &errors {
        output::tell(&format!("error: {error}"));
    }
    Ok(if has_failed {
        Status::CouldNotCheck
    } else if found.iter().any(|pin| pin.problem.is_some()) {
        Status::Denied
    } else {
        Status::Admitted
    })
}

/// Also gives what couldn't be read. That keeps nothing else from being pinned.
async fn find(
    api: &Api,
    stored: &Stored,
    progress: &Progress,
) -> anyhow::Result<(Vec<Pin>, Vec<String>)> {
    let facts = &stored.offline.facts;
    let mut pins = Pins::default();
    let mut errors = Vec::new();
    let visit = |listed: Listed| {
        let (object, invalid) = match listed {
            Ok(item) if facts.is_exempt(item.namespace) => return,
            Ok(item) => match pins.add(item, facts) {
                Ok(()) => return,
                Err(invalid) => (item.reference(), invalid),
            },
            Err(failed) => (failed.object, failed.invalid),
        };
        errors.push(format!("{object} can't be read: {invalid}"));
    };
    let unlisted = stored.walk(api, false, progress, visit).await?;
    // With its pods unseen, a workload would seem to have none.
    if let Some(gap) = unlisted.iter().find(|gap| gap.is_of_pods) {
        anyhow::bail!("{gap}");
    }
    let grants = stored.unlisted.iter().filter(|gap| gap.may_grant());
    errors.extend(
        unlisted
            .iter()
            .chain(grants.clone())
            .map(ToString::to_string),
    );
    Ok((pins.finish(facts, grants.count() == 0), errors))
}

struct Writer<'a> {
    api: &'a Api,
    facts: &'a Facts,
    group: &'a str,
    is_tenure_down: bool,
}

impl Writer<'_> {
    /// It goes past Tenure only once Tenure has failed to answer, and never past a refusal.
    async fn write(&mut self, pin: &Pin) -> k8s::Result<()> {
        let row = self.facts.settings.kinds.get(pin.object.kind());
        let (Some(patch), Some(row)) = (&pin.patch, row) else {
            return Ok(());
        };
        let send = |as_whom| {
            self.api
                .patch(&row.resource, &pin.object, patch.clone(), as_whom)
        };
        let break_glass = Impersonation {
            user: "break-glass".to_owned(),
            groups: vec![names::BREAK_GLASS.to_owned(), self.group.to_owned()],
        };
        if !self.is_tenure_down {
            match send(None).await {
                Err(error) if is_outage(&error) => self.is_tenure_down = true,
                answer => return answer.map(drop),
            }
        }
        send(Some(&break_glass)).await.map(drop)
    }
}

/// The API server names the webhook that it couldn't call, and a replica that can't decide gives 503.
fn is_outage(error: &k8s::Error) -> bool {
    matches!(error, k8s::Error::TimedOut)
        || (error.status().is_some_and(|status| status >= 500)
            && error.to_string().contains(".tenure.dev"))
}
