//! `tenure audit`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;

use super::Status;
use super::assumptions::unseen_note;
use super::installed;
use super::output::Progress;
use crate::engine::{Offline, Survey};
use crate::facts::Facts;
use crate::k8s::{Api, Listed, Selection};
use crate::live::snapshot;
use crate::model::{Action, Conflict, Finding, Mode, NewClaim, Strip};
use crate::object::{Item, Kind, ObjectRef};
use crate::report::{Outlook, Readiness, Report, Reported, Verdict};
use crate::rules::ownership::conflict_findings;
use crate::rules::{catalog, tenancy};
use crate::settings::{Origin, Resource, Settings};

/// Read a live cluster, and say what enforce would do in each namespace
#[derive(clap::Args)]
#[command(after_help = "\
It only reads. Exits with 0 if nothing would be blocked and no key has two owners, 1 otherwise, and
2 if it could not read the workloads or some object.

Examples:
  tenure audit
  tenure audit -n shop --strip fsGroup,runAsUser
  tenure audit --format json | jq -r '.namespaces[].grants' | kubectl apply -f -")]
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
    let report = super::runtime()?.block_on(audit(arguments))?;
    let status = arguments.report.print(&report)?;
    let mut findings = report.results.iter().flat_map(|result| &result.findings);
    let is_partial = findings.any(|reported| reported.finding.rule == catalog::INVALID);
    Ok(if is_partial {
        Status::CouldNotCheck
    } else {
        status
    })
}

async fn audit(arguments: &Arguments) -> anyhow::Result<Report<'static>> {
    let api = Api::connect(arguments.context.as_deref()).await?;
    let progress = Progress::new();
    let installed = installed::read(&api, arguments.lookup()).await?;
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
    let mut unseen = snapshot::load_readable(&api, &mut offline, &only, |what| {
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

    let mut audit = Audit {
        facts: &offline.facts,
        only: &only,
        results: Vec::new(),
        survey: Survey::default(),
        outlooks: BTreeMap::new(),
        unreadable: BTreeSet::new(),
    };
    let scopes = if only.is_empty() {
        vec![""]
    } else {
        only.iter().map(String::as_str).collect()
    };
    let only_labelled = settings
        .kinds
        .rows()
        .filter(|row| row.is_labelled && !row.describes_pods());
    let of_operators = api.installed(settings.kinds.of_operators()).await?;
    let rows = settings.kinds.with_pods().chain(of_operators);
    for row in rows.chain(only_labelled) {
        let resource = &row.resource;
        let api_version = api.api_version(resource).await?;
        let mut read = 0_usize;
        for scope in &scopes {
            let selection = Selection::all(resource.clone()).within(scope);
            let each = |listed: Listed| {
                if read.is_multiple_of(250) {
                    progress.show(&format!("reading {resource}: {read}"));
                }
                read += 1;
                match listed {
                    Ok(item) => audit.object(item, &api_version),
                    Err(unreadable) => audit.unreadable(
                        &unreadable.object,
                        &api_version,
                        &unreadable.invalid.to_string(),
                    ),
                }
            };
            match api.list(&selection, each).await {
                // Without every workload, "safe" would be a guess.
                Err(error) if error.is_forbidden() && !row.has_pods() => {
                    unseen.push(selection.to_string())
                }
                listed => listed.with_context(|| format!("can't list {selection}"))?,
            }
        }
    }
    for (object, problem) in offline.facts.unreadable() {
        audit.unreadable(object, &audit.api_version(&api, object).await?, problem);
    }
    audit.duplicates(&api).await?;
    let namespaces = audit.namespaces();
    audit
        .results
        .sort_by(|one, other| one.namespace.cmp(&other.namespace));
    let platform = settings.profile.platform().as_str();
    let notes = std::iter::once(format!("platform {platform}, strip {}", settings.strip))
        .chain([installed.note])
        .chain(unseen_note(&unseen))
        .collect();
    Ok(Report {
        results: audit.results,
        notes,
        namespaces: Some(namespaces),
        ..Report::default()
    })
}

struct Audit<'a> {
    facts: &'a Facts,
    /// Empty means every namespace.
    only: &'a BTreeSet<String>,
    results: Vec<Verdict<'static>>,
    survey: Survey,
    /// By namespace.
    outlooks: BTreeMap<String, Prospects>,
    unreadable: BTreeSet<ObjectRef>,
}

/// What stands in the way of `enforce` in one namespace.
#[derive(Default)]
struct Prospects {
    blocked: Vec<String>,
    changes_uids: bool,
    grants: BTreeSet<String>,
}

fn verdict(object: &ObjectRef, api_version: &str, findings: Vec<Finding>) -> Verdict<'static> {
    Verdict {
        api_version: api_version.to_owned().into(),
        kind: object.kind().name.to_owned().into(),
        namespace: object.namespace().to_owned().into(),
        name: object.name().to_owned().into(),
        findings: findings
            .into_iter()
            .map(|finding| Reported {
                finding,
                file: None,
                span: 0..0,
            })
            .collect(),
        ..Verdict::default()
    }
}

impl Audit<'_> {
    fn covers(&self, namespace: &str) -> bool {
        self.only.is_empty() || self.only.contains(namespace)
    }

    /// Whatever it is, nothing can be said to be safe beside it.
    fn unreadable(&mut self, object: &ObjectRef, api_version: &str, problem: &str) {
        let is_new = self.unreadable.insert(object.clone());
        if is_new && (object.home().is_empty() || self.covers(object.home())) {
            let finding =
                Finding::error(catalog::INVALID, "", format!("it can't be read: {problem}"));
            self.results
                .push(verdict(object, api_version, vec![finding]));
            self.block(object);
        }
    }

    fn block(&mut self, object: &ObjectRef) {
        let name = format!("{} {}", object.kind().name, object.name());
        self.outlooks
            .entry(object.home().to_owned())
            .or_default()
            .blocked
            .push(name);
    }

    async fn api_version(&self, api: &Api, object: &ObjectRef) -> anyhow::Result<String> {
        let source = self
            .facts
            .settings
            .kinds
            .get(object.kind())
            .map(|row| row.resource.clone());
        let resource = source.unwrap_or_else(|| Resource::builtin(object.kind()));
        Ok(api.api_version(&resource).await?)
    }

    fn object(&mut self, item: Item, api_version: &str) {
        if self.facts.is_exempt(item.namespace) {
            return;
        }
        let Some(namespace) = self.facts.namespace(item.namespace) else {
            return;
        };
        let assessment = match self.survey.assess(item, namespace, self.facts) {
            Ok(assessment) => assessment,
            Err(invalid) => {
                return self.unreadable(&item.reference(), api_version, &invalid.to_string());
            }
        };
        if assessment.is_blocked() {
            self.block(&item.reference());
        }
        let grant: Option<String> = None;
        let changes_uids = assessment.volume_owner_change().is_some();
        if changes_uids || grant.is_some() {
            let prospects = self.outlooks.entry(item.namespace.to_owned()).or_default();
            prospects.changes_uids |= changes_uids;
            prospects.grants.extend(grant);
        }
        let mut findings = assessment.findings;
        if namespace.mode == Mode::Off {
            findings = findings
                .into_iter()
                .map(|finding| finding.in_mode(Mode::Off))
                .collect();
        } else if self
            .facts
            .settings
            .kinds
            .get(item.kind)
            .is_some_and(|row| row.is_labelled)
        {
            findings.extend(tenancy::drift(item, namespace, &self.facts.settings));
        }
        if item.kind == Kind::POD || assessment.scc.is_some() || !findings.is_empty() {
            self.results.push(Verdict {
                scc: assessment.scc,
                advice: assessment.advice,
                ..verdict(&item.reference(), api_version, findings)
            });
        }
    }

    async fn duplicates(&mut self, api: &Api) -> anyhow::Result<()> {
        let ownership = &self.facts.settings.ownership;
        let mut by_object: BTreeMap<&ObjectRef, Vec<Conflict>> = BTreeMap::new();
        for (claim, rival) in self.facts.owners.duplicates() {
            let object = &claim.object;
            if self.covers(object.home()) {
                let denies = ownership.action_of(&claim.rule) == Some(Action::Deny);
                let wanted = NewClaim {
                    claim: claim.clone(),
                    path: Arc::default(),
                    is_recorded: denies,
                    denies,
                };
                by_object.entry(object).or_default().push(Conflict {
                    wanted,
                    rival: rival.clone(),
                    retry_in: None,
                });
            }
        }
        for (object, conflicts) in by_object {
            let api_version = self.api_version(api, object).await?;
            self.results
                .push(verdict(object, &api_version, conflict_findings(&conflicts)));
        }
        Ok(())
    }

    fn namespaces(&mut self) -> Vec<Readiness> {
        let mut namespaces = Vec::new();
        for namespace in self.facts.namespaces() {
            let name = namespace.name.to_string();
            if !self.covers(&name) {
                continue;
            }
            let mut prospects = self.outlooks.remove(&name).unwrap_or_default();
            let is_exempt = self.facts.is_exempt(&name);
            if let (Err(disagreement), false) = (&namespace.labels, is_exempt) {
                prospects
                    .blocked
                    .insert(0, "every new object, as its tenant is unclear".to_owned());
                let finding = tenancy::unclear_tenant(&name, disagreement);
                self.results.push(verdict(
                    &ObjectRef::new(Kind::NAMESPACE, "", &name),
                    "v1",
                    vec![finding],
                ));
            }
            let outlook = match &prospects {
                _ if is_exempt => Outlook::Exempt,
                Prospects { blocked, .. } if !blocked.is_empty() => Outlook::Blocks,
                Prospects {
                    changes_uids: true, ..
                } => Outlook::ChangesUids,
                _ => Outlook::Safe,
            };
            let grants = prospects.grants.into_iter().collect();
            namespaces.push(Readiness {
                name,
                mode: namespace.mode,
                outlook,
                blocked: prospects.blocked,
                grants,
            });
        }
        namespaces.sort_by(|one, other| one.name.cmp(&other.name));
        namespaces
    }
}
