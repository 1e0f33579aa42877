//! `tenure owners`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;

use super::output::Progress;
use super::printing::PlainFormat;
use super::{Status, installed};
use crate::engine::Offline;
use crate::facts::Facts;
use crate::k8s::{self, Api};
use crate::ledger::Entry;
use crate::live::{StoredLedger, snapshot};
use crate::model::{Action, Claim, MODE_RULE, RANGE_RULE, eck};
use crate::report::owners::{Holding, Object, Owners, State};
use crate::rules::ownership::{describe_holder, rule_id};
use crate::settings::{Feed, Origin, Settings};
use crate::sources::inputs;
use crate::text::{list, quote};

/// List who holds which key, in a cluster or in files
#[derive(clap::Args)]
#[command(after_help = "\
It only reads. Exits with 1 if a key that it lists has two holders under a rule that denies, with 2 if
it could not read all that may hold a key, and otherwise with 0.

Examples:
  tenure owners
  tenure owners x3000c0s1b0n0                  Who holds this key?
  tenure owners --facts manifests/ --rule ownership/tapms-xname")]
#[group(id = "owners")]
pub struct Arguments {
    /// Only this key, under any rule
    key: Option<String>,
    /// Only this rule's keys
    #[arg(long, value_name = "ID")]
    rule: Option<String>,
    /// Read these manifests, and no cluster; - is standard input; can be repeated
    #[arg(short, long, value_name = "PATH", conflicts_with = "context")]
    facts: Vec<PathBuf>,
    /// Chooses a scoped install; with --facts, the namespace of objects that name none
    #[arg(short, long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    /// The kubeconfig's context to use [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Tenure's config file [default: the installed config, or with --facts the nearest .tenure.yaml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The format of the list
    #[arg(long, value_enum, default_value = "text")]
    format: PlainFormat,
}

/// All that was read of the keys.
struct Reading {
    facts: Facts,
    ledger: Vec<Entry>,
    notes: Vec<String>,
    /// Something that may hold a key couldn't be read.
    is_partial: bool,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let reading = if arguments.facts.is_empty() {
        super::runtime()?.block_on(read_cluster(arguments))?
    } else {
        read_files(arguments)?
    };
    let mut owners = Owners {
        keys: holdings(arguments, &reading)?,
        notes: reading.notes,
    };
    let duplicates = owners
        .keys
        .iter()
        .filter(|key| key.state == State::Duplicate);
    let (denied, warned): (Vec<&Holding>, Vec<_>) = duplicates.partition(|key| key.denies);
    let has_denied = !denied.is_empty();
    let warned: BTreeSet<&str> = warned.iter().map(|key| key.rule.as_str()).collect();
    if !warned.is_empty() {
        let note = format!("a duplicate is only a warning under {}", list(warned));
        owners.notes.push(note);
    }
    arguments.format.print(&owners)?;
    Ok(if reading.is_partial {
        Status::CouldNotCheck
    } else if has_denied {
        Status::Denied
    } else {
        Status::Admitted
    })
}

fn read_files(arguments: &Arguments) -> anyhow::Result<Reading> {
    let file = arguments
        .config
        .clone()
        .or_else(super::assumptions::find_config);
    let config = super::load_config(file.as_deref())?;
    let mut offline = Offline::new(Settings::resolve(config, Origin::Files), Timestamp::now);
    let namespace = arguments.namespace.as_deref().unwrap_or("default");
    inputs::load_facts(&arguments.facts, namespace, &mut offline)?;
    let note = file.map(|file| format!("used the config file {}", file.display()));
    Ok(Reading {
        facts: offline.facts,
        ledger: Vec::new(),
        notes: note.into_iter().collect(),
        is_partial: false,
    })
}

async fn read_cluster(arguments: &Arguments) -> anyhow::Result<Reading> {
    let api = Api::connect(arguments.context.as_deref()).await?;
    let lookup = installed::Lookup {
        file: arguments.config.as_deref(),
        namespaces: arguments.namespace.as_slice(),
        ..installed::Lookup::default()
    };
    let installed = installed::read(&api, lookup).await?;
    // The ledger comes first, so that a write that lands meanwhile shows in one or the other.
    let ledger = match installed.presence.install() {
        Some(install) => k8s::permitted(StoredLedger::read(&api, install).await)
            .context("can't read the ledger")?,
        None => Some(StoredLedger::default()),
    };
    let mut offline = Offline::new(
        Settings::resolve(installed.config, Origin::Cluster),
        Timestamp::now,
    );
    let home = arguments
        .namespace
        .as_deref()
        .unwrap_or(api.own_namespace());
    let progress = Progress::new();
    let unlisted = snapshot::load_feeds(
        &api,
        &mut offline,
        &BTreeSet::from([home.to_owned()]),
        Feed::is_ownership,
        |what| progress.show(&format!("reading {what}")),
    )
    .await?;
    let ledger = ledger.unwrap_or_else(|| StoredLedger {
        problem: Some("couldn't list the ledger's pending reservations: you may not".to_owned()),
        ..StoredLedger::default()
    });
    let unreadable = offline.facts.unreadable();
    let gaps: Vec<String> = unreadable
        .map(|(object, problem)| format!("can't read {object}: {problem}"))
        .chain(ledger.problem)
        .chain(unlisted.iter().map(ToString::to_string))
        .collect();
    Ok(Reading {
        facts: offline.facts,
        ledger: ledger.entries,
        is_partial: !gaps.is_empty(),
        notes: [vec![installed.note], gaps].concat(),
    })
}

/// The name of the rule that `--rule` gives, by its ID or its name.
fn rule_named<'a>(wanted: &str, settings: &'a Settings) -> anyhow::Result<&'a str> {
    let configured = settings.ownership.rules.iter().map(|rule| &*rule.name);
    let names: Vec<&str> = configured.chain([eck::RULE, RANGE_RULE]).collect();
    let is_wanted = |name: &&str| *name == wanted || *rule_id(name) == *wanted;
    names.iter().copied().find(is_wanted).with_context(|| {
        let ids = list(names.iter().map(|name| rule_id(name)));
        format!(
            "there is no ownership rule {}; there are {ids}",
            quote(wanted)
        )
    })
}

/// Whether a claim would stand in the way of an object that wrote this key.
fn is_on_key(claim: &Claim, key: &str, settings: &Settings) -> bool {
    let folds_case = || {
        let mut sources = settings.ownership.sources();
        sources.any(|(rule, source)| *rule.name == *claim.rule && source.lowercase)
    };
    *claim.key == *key || claim.is_wildcard() || (*claim.key == key.to_lowercase() && folds_case())
}

fn holdings(arguments: &Arguments, reading: &Reading) -> anyhow::Result<Vec<Holding>> {
    let Facts {
        owners, settings, ..
    } = &reading.facts;
    let rule = arguments.rule.as_deref();
    let rule = rule.map(|rule| rule_named(rule, settings)).transpose()?;
    let is_wanted = |claim: &Claim| {
        let key = arguments.key.as_deref();
        // These two rules take turns and keep notes, and hold no keys.
        ![MODE_RULE, eck::TURN_RULE].contains(&&*claim.rule)
            && rule.is_none_or(|rule| *rule == *claim.rule)
            && key.is_none_or(|key| is_on_key(claim, key, settings))
    };
    let now = k8s::now();
    // With how long a reservation has left.
    let mut claims: BTreeMap<&Claim, Option<Duration>> = BTreeMap::new();
    for entry in &reading.ledger {
        if let Some(left) = entry.time_left(now, settings.ownership.request_limit) {
            let longest = claims.entry(&entry.claim).or_default();
            *longest = Some(left).max(*longest);
        }
    }
    claims.extend(owners.all().map(|claim| (&**claim, None)));
    claims.retain(|claim, _| is_wanted(claim));

    let holding = |(claim, left): (&Claim, Option<Duration>)| Holding {
        rule: rule_id(&claim.rule).to_string(),
        key: claim.key.to_string(),
        holder: describe_holder(claim),
        object: Object {
            group: claim.object.kind().group.to_owned(),
            kind: claim.object.kind().name.to_owned(),
            namespace: claim.object.namespace().to_owned(),
            name: claim.object.name().to_owned(),
        },
        state: match left {
            Some(_) => State::Pending,
            None if owners.rivals(claim).next().is_some() => State::Duplicate,
            None => State::Held,
        },
        denies: settings.ownership.action_of(&claim.rule) == Some(Action::Deny),
        seconds_left: left.map(|left| left.as_secs() + 1),
    };
    Ok(claims.into_iter().map(holding).collect())
}
