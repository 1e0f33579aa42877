//! Chooses a pod's SCC among those that its service account may use.

use super::evaluation::Evaluation;
use super::{Loss, Outcome, Subject};
use crate::facts::{Facts, Namespace, UsableScc};
use crate::model::grant::Grant;
use crate::model::{Advice, Class, Example, Finding, Input, Mode, Ranges, Rule, Scc, Strip, names};
use crate::object::annotation_pointer;
use crate::rules::pod_security::checks;
use crate::rules::{Access, Ask, Asked, Lookups};
use crate::text::quote;

pub const REQUIRED_SCC: &Rule = &Rule {
    id: "scc/required-scc",
    class: Class::PodSecurity,
    what: "A required SCC that doesn't exist, that the service account may not use, or that is \
           changed",
    why: "The annotation pins a pod to one SCC, so no other is tried.",
    fix: "Remove the annotation, correct the name, or have the SCC granted. To change it on a \
          pod that exists, create the pod again.",
    example: Example {
        input: Input::Pod,
        config: &["+ grants: [{scc: nonroot-v2, namespace: app}]"],
        diff: &["  metadata: {annotations: {openshift.io/required-scc: nonroot-v2}}"],
    },
    upstream: Some(
        "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccadmission/admission.go",
    ),
};

pub const NO_USABLE_SCC: &Rule = &Rule {
    id: "scc/none-usable",
    class: Class::PodSecurity,
    what: "A service account that may use no SCC at all",
    why: "A pod that no SCC has judged is never admitted. This is a safeguard: Tenure lets \
          everyone use `restricted-v2`, and no config removes that.",
    fix: "Grant the service account an SCC, and report it as a bug in Tenure.",
    example: Example {
        input: Input::Situation,
        config: &[],
        diff: &[
            "- a pod whose service account may use none of the known SCCs",
            "+ the same pod, once it is granted one",
        ],
    },
    upstream: Some(
        "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccadmission/admission.go",
    ),
};

#[derive(Clone)]
pub struct Evaluator<'a> {
    pub pod: &'a Subject<'a>,
    pub namespace: &'a Namespace,
    pub ranges: &'a Ranges,
    pub facts: &'a Facts,
    pub strip: Strip,
    /// For advice: whether a wider `strip` would reach the pod before an SCC judges it.
    pub can_strip: bool,
    /// In the order in which they are tried.
    pub usable: Vec<UsableScc<'a>>,
    /// The Grants that select the pod, expired or not.
    pub grants: Vec<&'a Grant>,
    /// For advice: judge as if `sidecars` listed each container of a service mesh.
    pub assumes_sidecars: bool,
}

#[derive(Debug)]
pub struct Admission<'a> {
    pub scc: UsableScc<'a>,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub struct Refusal {
    /// Against the closest SCC, after stripping.
    pub outcome: Outcome,
    pub advice: Option<Advice>,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        pod: &'a Subject<'a>,
        namespace: &'a Namespace,
        ranges: &'a Ranges,
        facts: &'a Facts,
        strip: Strip,
    ) -> Self {
        let grants = facts.grants.selecting(pod.identity(&namespace.name));
        let bound = facts.bound_sccs(&namespace.name, pod.spec.account());
        Self {
            pod,
            namespace,
            ranges,
            facts,
            strip,
            can_strip: facts.settings.profile.can_strip(!pod.path.is_empty()),
            usable: facts.usable_sccs(&bound, &grants),
            grants,
            assumes_sidecars: false,
        }
    }

    pub fn required(&self) -> Option<&'a str> {
        self.pod
            .meta
            .annotation(names::REQUIRED_SCC)
            .filter(|name| !name.is_empty())
    }

    /// Whether the SCC is usable as it is, and not only as a Grant widens it.
    pub fn is_usable(&self, scc: &Scc) -> bool {
        self.usable.iter().any(|usable| *usable.name() == scc.name)
    }

    /// Whether the pod requires no other SCC.
    pub fn is_wanted(&self, scc: &Scc) -> bool {
        self.required().is_none_or(|name| *name == *scc.name)
    }

    pub fn evaluation(&self, scc: UsableScc<'a>, strip: Strip) -> Evaluation<'a> {
        Evaluation::new(self, scc, strip)
    }

    pub fn candidates(&self) -> impl Iterator<Item = UsableScc<'a>> {
        self.usable
            .iter()
            .copied()
            .filter(|scc| self.is_wanted(scc.base))
    }

    /// The first candidate that admits the pod with no change at all.
    pub fn admit_unchanged(&self) -> Option<UsableScc<'a>> {
        self.candidates()
            .find(|scc| self.evaluation(*scc, Strip::NONE).admits_unchanged())
    }

    /// Of the candidates that admit the pod, the first among those that cost it the least.
    pub fn admit(&self, strip: Strip) -> Option<Admission<'a>> {
        let mut best: Option<Admission> = None;
        for scc in self.candidates() {
            if let Some(found) = &best {
                if self
                    .evaluation(scc, Strip::NONE)
                    .verdict()
                    .is_none_or(|loss| loss >= found.outcome.loss)
                {
                    continue;
                }
                // A huge pod's defaults take megabytes, so only one set is held at a time.
                best = None;
            }
            let outcome = self.evaluation(scc, strip).run();
            if outcome.is_refused {
                continue;
            }
            if outcome.loss == Loss::Nothing {
                return Some(Admission { scc, outcome });
            }
            best = Some(Admission { scc, outcome });
        }
        best
    }

    /// [`Self::admit`], but it confirms the grants before a refusal, and with `before_stripping`
    /// also before anything is removed. With no `lookups`, the facts are taken to be current.
    pub fn admit_confirmed(
        &mut self,
        lookups: Option<&'a dyn Lookups>,
        before_stripping: bool,
    ) -> Asked<Option<Admission<'a>>> {
        let Some(lookups) = lookups else {
            return Ok(self.admit(self.strip));
        };
        self.read_adopted_grants(lookups)?;
        let admission = self.admit(self.strip);
        let strip = match &admission {
            None => self.strip,
            Some(found) if before_stripping && !found.outcome.removals.is_empty() => Strip::NONE,
            Some(_) => return Ok(admission),
        };
        Ok(if self.confirm_grants(lookups, strip)? {
            self.admit(self.strip)
        } else {
            admission
        })
    }

    /// Without the Grant that `adopt` made for it a moment ago, a pod would be admitted with other IDs.
    fn read_adopted_grants(&mut self, lookups: &'a dyn Lookups) -> Asked<()> {
        let facts = self.facts;
        let namespace = &*self.namespace.name;
        if self.namespace.awaits_grants(facts)
            && facts.settings.profile.counts_grant_objects()
            && let Some(listed) = lookups.grants(namespace)?
        {
            self.grants = listed.selecting(self.pod.identity(namespace));
            let bound = facts.bound_sccs(namespace, self.pod.spec.account());
            self.usable = facts.usable_sccs(&bound, &self.grants);
        }
        Ok(())
    }

    /// Asks for the namespace's Grants, and about each other SCC that would admit the pod, as a grant
    /// may be too new for the watches to have brought. Says whether what is usable may have changed.
    pub fn confirm_grants(&mut self, lookups: &'a dyn Lookups, strip: Strip) -> Asked<bool> {
        let facts = self.facts;
        let namespace = &*self.namespace.name;
        if !facts.settings.profile.is_live() {
            return Ok(false);
        }
        let would_admit = |scc: &&'a Scc| {
            !self.is_usable(scc) && self.is_wanted(scc) && self.passes((*scc).into(), strip)
        };
        let others: Vec<&Scc> = facts.sccs.ordered().filter(would_admit).collect();
        let question = |scc: &&Scc| Access::UseScc {
            scc: scc.name.clone(),
            namespace: namespace.to_owned(),
            account: self.pod.spec.account().to_owned(),
        };
        let allowed = lookups.allowed(&others.iter().map(question).collect::<Vec<_>>());
        let is_at_stake = self.namespace.mode == Mode::Enforce;
        let listed = if is_at_stake && facts.settings.profile.counts_grant_objects() {
            lookups.grants(namespace)
        } else {
            Ok(None)
        };
        let (allowed, listed) = match (allowed, listed) {
            (Err(Ask(mut questions)), Err(Ask(more))) => {
                questions.extend(more);
                return Err(Ask(questions));
            }
            (allowed, listed) => (allowed?, listed?),
        };

        let mut bound = facts.bound_sccs(namespace, self.pod.spec.account());
        let confirmed = others.into_iter().zip(&allowed).filter(|(_, yes)| **yes);
        bound.extend(confirmed.map(|(scc, _)| scc));
        let is_bound = |scc: &&Scc| bound.iter().any(|other| other.name == scc.name);
        let bound: Vec<&Scc> = facts.sccs.ordered().filter(is_bound).collect();
        if let Some(listed) = listed {
            self.grants = listed.selecting(self.pod.identity(namespace));
        }
        self.usable = facts.usable_sccs(&bound, &self.grants);
        Ok(allowed.contains(&true) || !self.grants.is_empty())
    }

    pub fn passes(&self, scc: UsableScc<'a>, strip: Strip) -> bool {
        self.evaluation(scc, strip).verdict().is_some()
    }

    /// All that one SCC would change in the pod and hold against it, whether or not it is usable.
    pub fn explain(&self, scc: UsableScc<'a>) -> Outcome {
        self.evaluation(scc, self.strip).explain()
    }

    /// What one SCC says of the pod as written.
    pub fn violations(&self, scc: UsableScc<'a>) -> Outcome {
        self.evaluation(scc, Strip::NONE)
            .keeping_old_ids()
            .explain()
    }

    /// What every usable SCC holds against the pod, after stripping.
    pub fn all_violations(&self, strip: Strip) -> impl Iterator<Item = Finding> {
        let by_usable = self
            .usable
            .iter()
            .flat_map(move |scc| self.evaluation(*scc, strip).explain().violations);
        by_usable.chain(
            self.required()
                .into_iter()
                .flat_map(|name| self.against_required(name).violations),
        )
    }

    /// Why no candidate admits the pod, and the way out. There is always at least one violation.
    pub fn refusal(&self) -> Refusal {
        let advice = self.advice();
        let mut outcome = match self.required() {
            Some(name) => self.against_required(name),
            None => self
                .closest()
                .map(|scc| self.explain(scc))
                .unwrap_or_default(),
        };
        if outcome.violations.is_empty() {
            let message = format!(
                "service account {} may use no SCC that admits it",
                quote(self.pod.spec.account())
            );
            outcome.refuse_outright(Finding::error(NO_USABLE_SCC, self.pod.path, message).about(
                None,
                "serviceAccountName",
                self.pod.spec.account(),
            ));
        }
        Refusal { outcome, advice }
    }

    /// The usable SCC that the pod is closest to passing.
    pub fn closest(&self) -> Option<UsableScc<'a>> {
        self.closest_of(self.usable.iter().copied())
    }

    fn closest_of(&self, sccs: impl Iterator<Item = UsableScc<'a>>) -> Option<UsableScc<'a>> {
        let has_user_namespace = self.pod.spec.host_users == Some(false);
        let is_dead_end = |scc: UsableScc| {
            if !has_user_namespace {
                return &**scc.name() == "restricted-v3";
            }
            self.facts.settings.profile.extends_sccs()
                && checks::unmappable_id(self.pod, &scc.base.spec, scc.allow(), self.ranges)
                    .is_some()
        };
        sccs.min_by_key(|&scc| {
            // On a tie, the one that everyone knows.
            (
                is_dead_end(scc),
                self.evaluation(scc, self.strip).count_violations(),
                &**scc.name() != "restricted-v2",
            )
        })
    }

    fn against_required(&self, name: &str) -> Outcome {
        if let Some(usable) = self.closest_of(self.candidates()) {
            return self.explain(usable);
        }
        let scc = self.facts.sccs.get(name);
        let mut outcome = scc.map(|scc| self.explain(scc.into())).unwrap_or_default();
        let (problem, help) = match scc {
            Some(_) => (
                format!(
                    "service account {} may not use it",
                    quote(self.pod.spec.account())
                ),
                "remove the annotation, or have the SCC granted",
            ),
            None => (
                "there is no such SCC".to_owned(),
                "remove the annotation, or correct the name",
            ),
        };
        let path = [self.pod.path, &annotation_pointer(names::REQUIRED_SCC)].concat();
        let message = format!("the pod requires the SCC {}, but {problem}", quote(name));
        outcome.refuse_outright(
            Finding::error(REQUIRED_SCC, path, message)
                .help(help)
                .about(None, names::REQUIRED_SCC, name),
        );
        outcome
    }
}
