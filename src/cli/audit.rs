//! `tenure audit`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;

use super::Status;
use super::assumptions::unseen_note;
use super::output::Progress;
use crate::engine::{Offline, readiness};
use crate::facts::{Facts, Origin};
use crate::k8s::{Api, Listed, Selection, status_code};
use crate::live::snapshot;
use crate::model::{Action, Conflict, Finding, Item, Mode, NewClaim, Strip, conflict_findings};
use crate::object::{Kind, ObjectRef};
use crate::report::{self, Outlook, Readiness, Report, Reported, Verdict};
use crate::rules::catalog;
use crate::rules::pod_security::scc::GrantNeeded;
use crate::rules::tenancy::{self, sources};
use crate::settings::{Config, Resource};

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
    /// Tenure's config file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The fields that Tenure strips: any of fsGroup,runAsUser,seLinuxOptions, or none
    #[arg(long, value_name = "LIST")]
    strip: Option<Strip>,
    #[command(flatten)]
    report: report::Arguments,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let report = super::runtime()?.block_on(audit(arguments))?;
    let status = arguments.report.print(&report)?;
    let mut findings = report.results.iter().flat_map(|result| &result.findings);
    let is_partial = findings.any(|reported| reported.finding.rule == catalog::INVALID);
    Ok(if is_partial { Status::CouldNotCheck } else { status })
}

async fn audit(arguments: &Arguments) -> anyhow::Result<Report<'static>> {
    let (api, progress) = (Api::connect().await?, Progress::new());
    let mut config = Config::load(arguments.config.as_deref())?;
    config.strip = arguments.strip.unwrap_or(config.strip);
    config.platform = api.platform(config.platform).await?;
    let only: BTreeSet<String> = if arguments.namespace.is_empty() { &config.namespaces } else { &arguments.namespace }
        .iter()
        .cloned()
        .collect();
    let config = Arc::new(config);
    let mut offline = Offline::new(Facts::new(config.clone(), Origin::Cluster.into()));
    let mut unseen =
        snapshot::load_readable(&api, &mut offline, &only, |what| progress.show(&format!("reading {what}"))).await?;
    if let Some(missing) = only.iter().find(|name| offline.facts.namespace(name).is_none()) {
        anyhow::bail!("the namespace {missing} doesn't exist, or you may not read it");
    }

    anyhow::ensure!(offline.facts.namespaces().next().is_some(), "you may not list namespaces; name yours with -n");

    let mut audit = Audit {
        facts: &offline.facts,
        only: &only,
        results: Vec::new(),
        grants: BTreeSet::new(),
        unreadable: BTreeSet::new(),
    };
    let (essential, scopes) =
        (config.pod_resources(), if only.is_empty() { vec![""] } else { only.iter().map(String::as_str).collect() });
    for resource in essential.iter().chain(config.labelled_resources()) {
        let (api_version, mut read) = (api.api_version(resource).await?, 0_usize);
        for scope in &scopes {
            let selection = Selection::all(resource.clone()).within(scope);
            let each = |listed: Listed| {
                if read.is_multiple_of(250) {
                    progress.show(&format!("reading {resource}: {read}"));
                }
                read += 1;
                match listed {
                    Ok(item) => audit.object(item, &api_version),
                    Err(unreadable) => {
                        audit.unreadable(&unreadable.object, &api_version, &unreadable.invalid.to_string())
                    }
                }
            };
            match api.list(&selection, each).await {
                // Without every workload, "safe" would be a guess.
                Err(error) if status_code(&error) == Some(403) && !essential.contains(resource) => {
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
    audit.results.sort_by(|one, other| one.namespace.cmp(&other.namespace));
    let platform = if config.is_openshift() { "openshift" } else { "kubernetes" };
    let notes =
        std::iter::once(format!("platform {platform}, strip {}", config.strip)).chain(unseen_note(&unseen)).collect();
    Ok(Report { results: audit.results, broken: &[], skipped: 0, notes, namespaces: Some(namespaces) })
}

struct Audit<'a> {
    facts: &'a Facts,
    /// Empty means every namespace.
    only: &'a BTreeSet<String>,
    results: Vec<Verdict<'static>>,
    grants: BTreeSet<GrantNeeded>,
    unreadable: BTreeSet<ObjectRef>,
}

fn verdict(object: &ObjectRef, api_version: &str, findings: Vec<Finding>) -> Verdict<'static> {
    Verdict {
        api_version: api_version.to_owned().into(),
        kind: object.kind().name.to_owned().into(),
        namespace: object.namespace().to_owned().into(),
        name: object.name().to_owned().into(),
        findings: findings.into_iter().map(|finding| Reported { finding, span: 0..0 }).collect(),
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
            let finding = Finding::error(catalog::INVALID, "", format!("it can't be read: {problem}"));
            self.results.push(verdict(object, api_version, vec![finding]));
        }
    }

    async fn api_version(&self, api: &Api, object: &ObjectRef) -> anyhow::Result<String> {
        let source = self.facts.config.ownership.sources_of(object.kind()).next().map(|(_, source)| source.resource());
        api.api_version(&source.unwrap_or_else(|| Resource::builtin(object.kind()))).await
    }

    fn object(&mut self, item: Item, api_version: &str) {
        let Some(namespace) = self.facts.namespace(item.namespace).filter(|_| !self.facts.is_exempt(item.namespace))
        else {
            return;
        };
        let mut assessment = match readiness::assess(item, namespace, self.facts) {
            Ok(assessment) => assessment,
            Err(invalid) => return self.unreadable(&item.reference(), api_version, &invalid.to_string()),
        };
        // Its workload answers for it, and may have been mended since.
        if assessment.is_managed {
            assessment.findings.retain(|finding| !finding.is_error() && item.kind == Kind::POD);
            assessment.advice = None;
        }
        self.grants.extend(assessment.advice.iter().filter_map(|advice| advice.grant.clone()));
        let mut findings = assessment.findings;
        if namespace.mode == Mode::Off {
            findings = findings.into_iter().map(|finding| finding.in_mode(Mode::Off)).collect();
        } else {
            findings.extend(tenancy::drift(item, namespace, &self.facts.config));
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
        let ownership = &self.facts.config.ownership;
        let mut by_object: BTreeMap<&ObjectRef, Vec<Conflict>> = BTreeMap::new();
        for (claim, rival) in self.facts.owners.duplicates() {
            let object = &claim.object;
            if self.covers(object.home()) {
                let denies = ownership.action_of(&claim.rule) == Some(Action::Deny);
                let wanted = NewClaim { claim: claim.clone(), path: Arc::default(), is_recorded: denies, denies };
                by_object.entry(object).or_default().push(Conflict { wanted, rival: rival.clone(), retry_in: None });
            }
        }
        for (object, conflicts) in by_object {
            let api_version = self.api_version(api, object).await?;
            self.results.push(verdict(object, &api_version, conflict_findings(&conflicts)));
        }
        Ok(())
    }

    fn namespaces(&mut self) -> Vec<Readiness> {
        let mut namespaces = BTreeMap::new();
        for namespace in
            self.facts.namespaces().filter(|namespace| self.only.is_empty() || self.only.contains(&*namespace.name))
        {
            let name = namespace.name.to_string();
            let outlook = if self.facts.is_exempt(&name) { Outlook::Exempt } else { Outlook::Safe };
            let mut readiness = Readiness {
                name: name.clone(),
                mode: namespace.mode,
                outlook,
                blocked: Vec::new(),
                grants: String::new(),
            };
            if let (Err(disagreement), Outlook::Safe) = (&namespace.labels, outlook) {
                readiness.outlook = Outlook::Blocks;
                readiness.blocked.push("every new object, as its tenant is unclear".to_owned());
                self.results.push(verdict(
                    &ObjectRef::new(Kind::NAMESPACE, "", &name),
                    "v1",
                    vec![sources::finding(&name, disagreement)],
                ));
            }
            namespaces.insert(name, readiness);
        }
        for result in &self.results {
            let Some(readiness) = namespaces.get_mut(&*result.namespace) else { continue };
            let mut rules = result.findings.iter().map(|reported| &*reported.finding.rule);
            let is_refused =
                |rule: &str| result.scc.is_none() && catalog::is_pod_security(rule) && rule != catalog::STRIP;
            if rules.clone().any(|rule| is_refused(rule) || [catalog::SELECTOR, catalog::INVALID].contains(&rule)) {
                readiness.outlook = Outlook::Blocks;
                readiness.blocked.push(format!("{} {}", result.kind, result.name));
            } else if rules.any(|rule| rule == catalog::VOLUME_OWNER) {
                readiness.outlook = readiness.outlook.max(Outlook::ChangesUids);
            }
        }
        for grant in &self.grants {
            if let Some(readiness) = namespaces.get_mut(&grant.namespace) {
                readiness.grants.push_str(&grant.to_yaml(&self.facts.config));
            }
        }
        namespaces.into_values().collect()
    }
}
