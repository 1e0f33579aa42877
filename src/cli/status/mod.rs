//! `tenure status`. Each file beside this one makes the checks of one topic or a few.

mod certificates;
mod deadlocks;
mod dry_runs;
mod grants;
mod ledger;
mod namespaces;
mod probes;
mod replicas;
mod rights;
mod webhooks;

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Status;
use super::output::Progress;
use super::printing::PlainFormat;
use crate::k8s::{self, Api, WebhookConfiguration};
use crate::live::install::{self, HOW_TO_RESTORE, Install, Search};
use crate::live::probe::config_digest;
use crate::model::Platform;
use crate::report::status::{Check, Checkup, Level, Topic};
use crate::settings::{Origin, Settings};
use crate::text::list;
use namespaces::Namespaces;
use probes::Answers;
use replicas::Workload;

/// Say whether this cluster is protected right now
#[derive(clap::Args)]
#[command(after_help = "\
It reads, and sends dry runs through the API server; nothing is stored. Exits with 0 if no check
failed, 1 if one did, and 2 if it could not tell.

Examples:
  tenure status
  tenure status -n team-a                      The scoped install that serves team-a
  tenure status --format json | jq .protected")]
#[group(id = "status")]
pub struct Arguments {
    /// A namespace that the install serves or runs in, where there are several
    #[arg(short, long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    /// The kubeconfig's context to use [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Only probe the install whose Service has this name in the namespace, as `helm test` does
    #[arg(long, value_name = "NAME")]
    probe: Option<String>,
    /// The format of the report
    #[arg(long, value_enum, default_value = "text")]
    format: PlainFormat,
    /// Exit with 1 on a warning too
    #[arg(long)]
    deny_warnings: bool,
}

/// The install under examination.
struct Subject<'a> {
    api: &'a Api,
    install: &'a Install,
    settings: Arc<Settings>,
}

impl Subject<'_> {
    /// For what only an administrator can read. A scoped install's team is expected to go without, and
    /// has a dry run in each of its namespaces instead.
    fn unreadable(&self, topic: Topic, what: &str, error: &k8s::Error) -> Check {
        let level = if error.is_forbidden() && self.settings.profile.is_scoped() {
            Level::Warning
        } else {
            Level::Unknown
        };
        topic.check(level, cant_read(what, error))
    }
}

fn cant_read(what: &str, error: &k8s::Error) -> String {
    if error.is_forbidden() {
        format!("not checked, as you may not read {what}")
    } else {
        format!("can't read {what}: {error}")
    }
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let checkup = super::runtime()?.block_on(examine(arguments))?;
    arguments.format.print(&checkup)?;
    Ok(checkup.status(arguments.deny_warnings))
}

async fn examine(arguments: &Arguments) -> anyhow::Result<Checkup> {
    let context = arguments.context.as_deref();
    let dry = Api::connect_without_retries(context).await?;
    if let Some(name) = &arguments.probe {
        let namespace = arguments.namespace.as_deref();
        let install = Install {
            namespace: namespace.unwrap_or(dry.own_namespace()).to_owned(),
            name: name.clone(),
            scope: BTreeSet::new(),
        };
        let answers = Answers::gather(&dry, &install, None).await;
        return Ok(Checkup::of_probe(answers.checks()));
    }
    let api = Api::connect(context).await?;
    let check = match install::find(&api, arguments.namespace.as_slice())
        .await?
        .search
    {
        Search::Found(install) => {
            let named = arguments.namespace.as_deref();
            return Ok(examine_install(&api, &dry, &install, named).await);
        }
        Search::Absent => Topic::Install
            .failed("found no install of Tenure")
            .fix("install it, or name a scoped install's namespace with -n"),
        Search::Forbidden => Topic::Install
            .unknown("you may not look for an install of Tenure")
            .fix("name a scoped install's namespace with -n, or ask an administrator"),
    };
    Ok(Checkup::new(vec![check], None))
}

/// `dry` sends the dry runs. `named` is the namespace that the user asked about.
async fn examine_install(api: &Api, dry: &Api, install: &Install, named: Option<&str>) -> Checkup {
    let progress = Progress::new();
    progress.show("probing");
    let (workload, config, configurations) = tokio::join!(
        Workload::read(api, install),
        read_config(api, install),
        WebhookConfiguration::list(api)
    );
    let ready = workload.as_ref().ok().map(Workload::ready);
    let mut answers = Answers::gather(dry, install, ready).await;
    if configurations
        .as_ref()
        .is_ok_and(|all| webhooks::predate_probes(install, all))
    {
        answers.excuse_missing(install);
    }
    let mut checks = answers.checks();
    checks.extend(replicas::check(&workload, &answers));
    if answers.is_unreachable() {
        checks.extend(replicas::check_service(api, install, &workload).await);
    }
    let (settings, digest) = match config {
        Ok(config) => config,
        Err(check) => {
            let skipped = "without the config, there were no dry runs of the rules";
            checks.extend([check, Topic::DryRuns.unknown(skipped)]);
            return Checkup::new(checks, None);
        }
    };
    checks.push(describe(api, install, &settings).await);
    checks.extend(replicas::check_config(install, &digest, &answers));

    progress.show("reading the cluster");
    let subject = Subject {
        api,
        install,
        settings,
    };
    let (namespaces, ledger, rights, grants) = tokio::join!(
        Namespaces::read(&subject),
        ledger::check(&subject),
        rights::check(&subject),
        grants::check(&subject)
    );
    checks.extend(rights.into_iter().chain([ledger]).chain(grants));
    let namespaces = namespaces.unwrap_or_else(|error| {
        checks.push(Topic::Namespaces.unknown(cant_read("the namespaces", &error)));
        Namespaces::default()
    });
    checks.extend(namespaces.check());
    let named = named.filter(|name| *name != install.namespace);
    checks.extend(named.and_then(|name| namespaces.check_named(name)));
    match &configurations {
        Ok(all) => {
            checks.extend(webhooks::check(&subject, all, &namespaces));
            checks.extend(deadlocks::check(&subject, all).await);
        }
        Err(error) => checks.extend(
            [Topic::Webhooks, Topic::Deadlocks]
                .map(|topic| subject.unreadable(topic, "the webhook configurations", error)),
        ),
    }
    // Otherwise each would only wait for the webhook's timeout, to name the same cause.
    if !answers.is_unreachable() {
        progress.show("sending dry runs");
        checks.extend(dry_runs::check(dry, &subject.settings, &namespaces).await);
    }
    Checkup::new(without_outvoted(checks), namespaces.modes())
}

/// Drops a topic's "ok" where another of its checks says otherwise.
fn without_outvoted(mut checks: Vec<Check>) -> Vec<Check> {
    let failed = checks.iter().filter(|check| check.level == Level::Failed);
    let topics: BTreeSet<Topic> = failed.map(|check| check.topic).collect();
    checks.retain(|check| check.level != Level::Ok || !topics.contains(&check.topic));
    checks
}

/// The installed settings and their digest, or the check that says why there are none.
async fn read_config(api: &Api, install: &Install) -> Result<(Arc<Settings>, String), Check> {
    let text = match install.config_text(api).await {
        Ok(Some(text)) => text,
        Ok(None) => {
            let message = format!("the config is gone from the ConfigMap {install}");
            return Err(Topic::Config.failed(message).fix(HOW_TO_RESTORE));
        }
        Err(error) => {
            let what = format!("the ConfigMap {install}");
            return Err(Topic::Config.unknown(cant_read(&what, &error)));
        }
    };
    let digest = config_digest(&text);
    let mut config = install
        .parse_config(text)
        .map_err(|error| Topic::Config.failed(error.to_string()))?;
    config.platform = api
        .platform(config.platform)
        .await
        .map_err(|error| Topic::Config.unknown(format!("{error:#}")))?;
    config.exempt(&install.namespace);
    Ok((Settings::resolve(config, Origin::Cluster), digest))
}

async fn describe(api: &Api, install: &Install, settings: &Settings) -> Check {
    let scope = if settings.profile.is_scoped() {
        list(&settings.namespaces)
    } else {
        "the whole cluster".to_owned()
    };
    let platform = settings.profile.platform().as_str();
    let message = format!("{install}, on {platform}, for {scope}");
    let looks_like_openshift = api.platform(Platform::Auto).await.ok() == Some(Platform::OpenShift);
    if looks_like_openshift && settings.profile.platform() != Platform::OpenShift {
        return Topic::Install
            .warning(format!("{message}, but this cluster looks like OpenShift"))
            .fix("if it is, set config.platform");
    }
    Topic::Install.ok(message)
}
