//! Judges each stored object, and sums up what `enforce` would do in each namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::engine::Survey;
use crate::facts::Facts;
use crate::k8s::{Api, Listed};
use crate::live::Unlisted;
use crate::model::{Action, Conflict, Finding, Mode, NewClaim};
use crate::object::{Invalid, Item, Kind, ObjectRef};
use crate::report::{Outlook, Readiness, Reported, Verdict, proposals};
use crate::rules::ownership::conflict_findings;
use crate::rules::start::UNREAD_IMAGE;
use crate::rules::{catalog, tenancy};
use crate::settings::Resource;

pub struct Scan<'a> {
    facts: &'a Facts,
    /// Empty means every namespace.
    only: &'a BTreeSet<String>,
    results: Vec<Verdict<'static>>,
    survey: Survey,
    /// By namespace.
    outlooks: BTreeMap<String, Prospects>,
    unreadable: BTreeSet<ObjectRef>,
    /// What is found once every object has its verdict.
    late: BTreeMap<ObjectRef, Vec<Finding>>,
}

/// What stands in the way of `enforce` in one namespace.
#[derive(Default)]
struct Prospects {
    blocked: Vec<String>,
    changes_uids: bool,
    lacks_images: bool,
}

fn verdict(object: &ObjectRef, api_version: &str, findings: Vec<Finding>) -> Verdict<'static> {
    Verdict {
        api_version: api_version.to_owned().into(),
        kind: object.kind().name.to_owned().into(),
        namespace: object.namespace().to_owned().into(),
        name: object.name().to_owned().into(),
        findings: findings.into_iter().map(reported).collect(),
        ..Verdict::default()
    }
}

fn reported(finding: Finding) -> Reported<'static> {
    Reported {
        finding,
        file: None,
        span: 0..0,
    }
}

impl<'a> Scan<'a> {
    /// Advising Grants takes a copy of each sort of pod, so a publisher goes without.
    pub fn new(facts: &'a Facts, only: &'a BTreeSet<String>, advises_grants: bool) -> Self {
        Self {
            facts,
            only,
            results: Vec::new(),
            survey: if advises_grants {
                Survey::for_grants()
            } else {
                Survey::default()
            },
            outlooks: BTreeMap::new(),
            unreadable: BTreeSet::new(),
            late: BTreeMap::new(),
        }
    }

    pub fn visit(&mut self, listed: Listed, api_version: &str) {
        match listed {
            Ok(item) => self.object(item, api_version),
            Err(failed) => {
                self.unreadable(&failed.object, api_version, &failed.invalid.to_string());
            }
        }
    }

    /// Adds the facts that can't be read, the keys that have two owners, and the IDs that would change.
    pub async fn add_facts(&mut self, api: &Api, unlisted: &[Unlisted]) {
        for (object, problem) in self.facts.unreadable() {
            self.unreadable(object, &self.api_version(api, object).await, problem);
        }
        self.duplicates(api).await;
        self.id_changes(unlisted);
        self.add_late_findings(api).await;
    }

    /// Adds what the images say of an object's pods. One that can't start counts as blocked.
    pub fn add_start(
        &mut self,
        object: &ObjectRef,
        api_version: &str,
        start: Result<Vec<Finding>, Invalid>,
    ) {
        let mut findings = match start {
            Ok(findings) if findings.is_empty() => return,
            Ok(findings) => findings,
            Err(invalid) => return self.unreadable(object, api_version, &invalid.to_string()),
        };
        if findings.iter().any(Finding::is_error) {
            self.block(object);
        }
        let prospects = self.outlooks.entry(object.namespace().to_owned());
        prospects.or_default().lacks_images |= findings.iter().any(|own| own.rule == UNREAD_IMAGE);
        let namespace = self.facts.namespace(object.namespace());
        if namespace.is_some_and(|own| own.mode == Mode::Off) {
            findings = findings
                .into_iter()
                .map(|own| own.in_mode(Mode::Off))
                .collect();
        }
        self.late
            .entry(object.clone())
            .or_default()
            .extend(findings);
    }

    fn id_changes(&mut self, unlisted: &[Unlisted]) {
        // With its pods unseen, every workload's user would seem to be unknown.
        let is_seen = |name: &str| {
            !unlisted
                .iter()
                .any(|gap| gap.is_of_pods && gap.affects(name))
        };
        let namespaces = self.facts.namespaces().filter(|own| is_seen(&own.name));
        let changes: BTreeMap<ObjectRef, Finding> = namespaces
            .flat_map(|namespace| self.survey.id_changes(namespace))
            .collect();
        for (object, finding) in changes {
            let prospects = self.outlooks.entry(object.namespace().to_owned());
            prospects.or_default().changes_uids = true;
            self.late.entry(object).or_default().push(finding);
        }
    }

    async fn add_late_findings(&mut self, api: &Api) {
        let mut late = std::mem::take(&mut self.late);
        for result in &mut self.results {
            let kind = Kind::of(&result.api_version, &result.kind);
            let own = late.remove(&ObjectRef::new(kind, &result.namespace, &result.name));
            result
                .findings
                .extend(own.into_iter().flatten().map(reported));
        }
        for (object, findings) in late {
            let api_version = self.api_version(api, &object).await;
            self.results.push(verdict(&object, &api_version, findings));
        }
    }

    /// By namespace.
    pub fn into_results(mut self) -> Vec<Verdict<'static>> {
        let results = &mut self.results;
        results.sort_by(|one, other| one.namespace.cmp(&other.namespace));
        self.results
    }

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

    /// The object has been listed, so its version is known without a call.
    async fn api_version(&self, api: &Api, object: &ObjectRef) -> String {
        let source = self
            .facts
            .settings
            .kinds
            .get(object.kind())
            .map(|row| row.resource.clone());
        let resource = source.unwrap_or_else(|| Resource::builtin(object.kind()));
        api.api_version(&resource).await.unwrap_or_default()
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

    async fn duplicates(&mut self, api: &Api) {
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
            let api_version = self.api_version(api, object).await;
            self.results
                .push(verdict(object, &api_version, conflict_findings(&conflicts)));
        }
    }

    pub fn namespaces(&mut self, unlisted: &[Unlisted]) -> Vec<Readiness> {
        // What is outside every namespace, such as an SCC or a Grant, may bear on any of them.
        let has_unreadable_grant = self.unreadable.iter().any(|object| {
            let feeds = self.facts.settings.kinds.feeds(object.kind());
            object.home().is_empty() && feeds.iter().any(|feed| !feed.is_ownership())
        });
        let mut namespaces = Vec::new();
        let mut with_grants = self.facts.clone();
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
            let mut gaps = unlisted.iter().filter(|one| one.affects(&name));
            let outlook = match &prospects {
                _ if is_exempt => Outlook::Exempt,
                _ if has_unreadable_grant || gaps.clone().any(Unlisted::may_grant) => {
                    Outlook::Unknown
                }
                Prospects { blocked, .. } if !blocked.is_empty() => Outlook::Blocks,
                _ if gaps.next().is_some() || prospects.lacks_images => Outlook::Unknown,
                Prospects {
                    changes_uids: true, ..
                } => Outlook::ChangesUids,
                _ if self.survey.is_in_doubt(namespace) => Outlook::Unknown,
                _ => Outlook::Safe,
            };
            let mut grants = String::new();
            let mut unkept = Vec::new();
            if matches!(outlook, Outlook::Blocks | Outlook::ChangesUids) {
                let keeping = self.survey.keep(namespace, &mut with_grants, true);
                let profile = &self.facts.settings.profile;
                grants = proposals::write(&keeping.proposals, proposals::Format::Yaml, profile);
                // Elsewhere `adopt` has no switch to hold back, or makes no Grants.
                if namespace.mode != Mode::Enforce && profile.admits_pods() {
                    let in_words = |(object, problem): &(ObjectRef, String)| {
                        format!("{} {}: {problem}", object.kind().name, object.name())
                    };
                    unkept.extend(keeping.unkept.iter().map(in_words));
                }
            }
            namespaces.push(Readiness {
                name,
                tenant: namespace.tenant().map(str::to_owned),
                mode: namespace.mode,
                outlook,
                blocked: prospects.blocked,
                grants,
                unkept,
            });
        }
        namespaces.sort_by(|one, other| one.name.cmp(&other.name));
        namespaces
    }
}
