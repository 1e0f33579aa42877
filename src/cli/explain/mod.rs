//! `tenure explain`.

mod workload;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Context;

use super::printing::PlainFormat;
use super::{Status, installed, output};
use crate::engine::Offline;
use crate::k8s::Api;
use crate::live::snapshot;
use crate::model::{Rule, Scc};
use crate::report::explanation::{RuleDoc, Rules, SccObject, Sccs};
use crate::rules::catalog;
use crate::settings::{Feed, Origin, Settings};
use crate::text::quote;

/// Explain a rule, an SCC, or how a pod gets its SCC
#[derive(clap::Args)]
#[command(after_help = "\
It only reads. For a pod or workload it exits with 0 if enforce admits its next pod, 1 if not, and 2
if it could not tell.

Examples:
  tenure explain scc/runAsUser                 A rule's why and fix; `rules` lists them
  tenure explain -n shop deployment/web        The SCCs tried, and what the next pod gets
  tenure explain sccs/nonroot-v2               An SCC; `sccs` lists them")]
#[group(id = "explain")]
pub struct Arguments {
    /// A rule's ID, KIND/NAME, sccs/NAME, rules or sccs
    #[arg(value_name = "WHAT", default_value = "rules")]
    what: String,
    /// The namespace of the pod or workload [default: the context's]
    #[arg(short, long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    /// The kubeconfig's context to use [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Tenure's config file [default: the installed config]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The format of the answer
    #[arg(long, value_enum, default_value = "text")]
    format: PlainFormat,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let what = arguments.what.as_str();
    let format = arguments.format;
    if let Some(rule) = find_rule(what) {
        format.print(&RuleDoc::new(rule))?;
        return Ok(Status::Admitted);
    }
    let (kind, name) = what.split_once('/').unwrap_or(("", what));
    match (kind.to_lowercase().as_str(), name) {
        ("", "rule" | "rules") => {
            let mut rules: Vec<&Rule> = catalog::documented().collect();
            rules.sort_by_key(|rule| rule.id.to_lowercase());
            let rules = rules.into_iter().map(RuleDoc::new).collect();
            format.print(&Rules { rules })?;
        }
        ("", "scc" | "sccs") => format.print(&Sccs(read_sccs(arguments)?))?,
        ("" | "scc" | "sccs" | "securitycontextconstraints", _) => {
            let sccs = read_sccs(arguments)?;
            // A pod's annotation has the name of the Grant after that of the SCC.
            let base = name.split('+').next().unwrap_or(name);
            let scc = sccs.iter().find(|scc| *scc.name == *base).with_context(|| {
                format!("there is no rule or SCC {}; see `tenure explain rules` and `tenure explain sccs`, or name a workload as KIND/NAME", quote(what))
            })?;
            format.print(&SccObject(scc.to_object()))?;
            if let Some((_, grant)) = name.split_once('+') {
                let grant = crate::text::shell_word(grant);
                super::output::tell(&format!(
                    "note: a Grant widens this; to see how, run: kubectl get grants.tenure.dev {grant} -o yaml"
                ));
            }
        }
        _ if is_like_a_rule(what) => {
            anyhow::bail!(
                "there is no rule {}; see `tenure explain rules`",
                quote(what)
            );
        }
        _ => return super::runtime()?.block_on(workload::explain(arguments, kind, name)),
    }
    Ok(Status::Admitted)
}

/// By its ID as a denial shows it, or by the part after the slash if no other rule has that.
fn find_rule(what: &str) -> Option<&'static Rule> {
    let id = what.trim_matches(['[', ']']);
    let is_short_for = |rule: &&Rule| {
        let short = rule.id.split_once('/').map_or(rule.id, |(_, short)| short);
        short.eq_ignore_ascii_case(id)
    };
    let by_short: Vec<&Rule> = catalog::documented().filter(is_short_for).collect();
    let whole = catalog::documented().find(|rule| rule.id.eq_ignore_ascii_case(id));
    match (whole, &by_short[..]) {
        (Some(rule), _) | (None, &[rule]) => Some(rule),
        // Any other ID of this class is a rule from someone's config.
        _ => id.starts_with("ownership/").then(|| catalog::doc_of(id)),
    }
}

fn is_like_a_rule(what: &str) -> bool {
    let class = |id: &'static str| id.split_inclusive('/').next().unwrap_or(id);
    catalog::documented().any(|rule| what.starts_with(class(rule.id)))
}

/// The cluster's, or with no kubeconfig at all, the standard ones and those of `--config`.
fn read_sccs(arguments: &Arguments) -> anyhow::Result<Vec<Scc>> {
    let read = async {
        let api = match Api::connect(arguments.context.as_deref()).await {
            Ok(api) => api,
            Err(error) if arguments.context.is_some() => return Err(error),
            Err(_) => {
                output::tell("note: there is no usable kubeconfig, so no cluster was read");
                let config = super::load_config(arguments.config.as_deref())?;
                let settings = Settings::resolve(config, Origin::Standalone);
                return Ok(Offline::new(settings, jiff::Timestamp::now));
            }
        };
        let (mut offline, note) = prepare(&api, arguments).await?;
        output::tell(&format!("note: {note}"));
        let everywhere = BTreeSet::new();
        let is_sccs = |feed| feed == Feed::Sccs;
        let unseen = snapshot::load_feeds(&api, &mut offline, &everywhere, is_sccs, |_| {}).await?;
        if let Some(sccs) = unseen.first() {
            anyhow::bail!("{sccs}");
        }
        Ok(offline)
    };
    let offline = super::runtime()?.block_on(read)?;
    Ok(offline.facts.sccs.ordered().cloned().collect())
}

/// Facts with only the config in them yet, and a note on where that came from.
async fn prepare(api: &Api, arguments: &Arguments) -> anyhow::Result<(Offline, String)> {
    let lookup = installed::Lookup {
        file: arguments.config.as_deref(),
        namespaces: arguments.namespace.as_slice(),
        ..installed::Lookup::default()
    };
    let installed = installed::read(api, lookup).await?;
    let settings = Settings::resolve(installed.config, Origin::Cluster);
    Ok((Offline::new(settings, jiff::Timestamp::now), installed.note))
}
