//! Chooses a pod's SCC among those that its service account may use.

use super::trial::Trial;
use super::{Outcome, Ranges, Scc, Subject};
use crate::config::Strip;
use crate::facts::Facts;
use crate::names;
use crate::policy::{Access, Advice, Asked, Finding, Lookups, annotation_pointer, catalog};
use crate::text::quote;

pub struct Judge<'a> {
    pub pod: &'a Subject<'a>,
    pub namespace: &'a str,
    pub ranges: &'a Ranges,
    pub facts: &'a Facts,
    pub strip: Strip,
    /// In the order in which they are tried.
    pub(super) usable: Vec<&'a Scc>,
}

#[derive(Debug)]
pub struct Admission<'a> {
    pub scc: &'a Scc,
    pub outcome: Outcome,
}

#[derive(Debug)]
pub struct Refusal {
    /// Against the closest SCC, after stripping.
    pub outcome: Outcome,
    pub advice: Option<Advice>,
}

impl<'a> Judge<'a> {
    pub fn new(pod: &'a Subject<'a>, namespace: &'a str, ranges: &'a Ranges, facts: &'a Facts, strip: Strip) -> Self {
        let usable = facts.usable_sccs(namespace, pod.spec.account());
        Self { pod, namespace, ranges, facts, strip, usable }
    }

    pub(super) fn required(&self) -> Option<&'a str> {
        self.pod.meta.annotation(names::REQUIRED_SCC).filter(|name| !name.is_empty())
    }

    pub(super) fn is_usable(&self, scc: &Scc) -> bool {
        self.usable.iter().any(|usable| usable.name == scc.name)
    }

    fn is_wanted(&self, scc: &Scc) -> bool {
        self.required().is_none_or(|name| *name == *scc.name)
    }

    pub(super) fn trial(&self, scc: &'a Scc, strip: Strip) -> Trial<'a> {
        Trial::new(scc, self.pod, self.ranges, &self.facts.config, strip)
    }

    /// Each candidate that admits the pod, in order.
    pub fn admissions(&self, strip: Strip) -> impl Iterator<Item = Admission<'a>> {
        let candidates = self.usable.iter().copied().filter(|scc| self.is_wanted(scc));
        let tried = candidates.map(move |scc| Admission { scc, outcome: self.trial(scc, strip).run() });
        tried.filter(|admission| !admission.outcome.is_refused)
    }

    /// The first candidate that admits the pod as written, or else the first that does after stripping.
    pub fn admit(&self, strip: Strip) -> Option<Admission<'a>> {
        let mut after_stripping = None;
        for admission in self.admissions(strip) {
            if admission.outcome.removals.is_empty() {
                return Some(admission);
            }
            after_stripping.get_or_insert(admission);
        }
        after_stripping
    }

    /// [`Self::admit`], but it confirms the grants before a refusal, and with `before_stripping`
    /// also before anything is removed.
    pub fn admit_confirmed(&mut self, lookups: &dyn Lookups, before_stripping: bool) -> Asked<Option<Admission<'a>>> {
        let admission = self.admit(self.strip);
        let strip = match &admission {
            None => self.strip,
            Some(found) if before_stripping && !found.outcome.removals.is_empty() => Strip::NONE,
            Some(_) => return Ok(admission),
        };
        Ok(if self.confirm_grants(lookups, strip)? { self.admit(self.strip) } else { admission })
    }

    /// Asks about each other SCC that would admit the pod, as its grant may be too new for the
    /// watches to have brought. Says whether one became usable.
    pub fn confirm_grants(&mut self, lookups: &dyn Lookups, strip: Strip) -> Asked<bool> {
        if !self.facts.is_live() {
            return Ok(false);
        }
        let would_admit = |scc: &&'a Scc| !self.is_usable(scc) && self.is_wanted(scc) && self.passes(scc, strip);
        let others: Vec<&Scc> = self.facts.sccs.ordered().filter(would_admit).collect();
        let question = |scc: &&Scc| Access::UseScc {
            scc: scc.name.clone(),
            namespace: self.namespace.to_owned(),
            account: self.pod.spec.account().to_owned(),
        };
        let answers = lookups.allowed(&others.iter().map(question).collect::<Vec<_>>())?;
        let granted: Vec<&Scc> = others.into_iter().zip(answers).filter_map(|(scc, yes)| yes.then_some(scc)).collect();
        let is_granted = |scc: &&Scc| self.is_usable(scc) || granted.iter().any(|other| other.name == scc.name);
        self.usable = self.facts.sccs.ordered().filter(is_granted).collect();
        Ok(!granted.is_empty())
    }

    pub(super) fn passes(&self, scc: &'a Scc, strip: Strip) -> bool {
        !self.trial(scc, strip).run().is_refused
    }

    /// What one SCC says of the pod as written.
    pub fn violations(&self, scc: &'a Scc) -> Vec<Finding> {
        self.trial(scc, Strip::NONE).explain().violations
    }

    /// What every usable SCC holds against the pod, after stripping.
    pub fn all_violations(&self, strip: Strip) -> impl Iterator<Item = Finding> {
        let by_usable = self.usable.iter().flat_map(move |scc| self.trial(scc, strip).explain().violations);
        by_usable.chain(self.required().into_iter().flat_map(|name| self.against_required(name).violations))
    }

    /// Why no candidate admits the pod, and the way out.
    pub fn refusal(&self) -> Refusal {
        let outcome = match self.required() {
            Some(name) => self.against_required(name),
            None => self.against_closest(),
        };
        Refusal { outcome, advice: self.advice() }
    }

    fn against_closest(&self) -> Outcome {
        let has_user_namespace = self.pod.spec.host_users == Some(false);
        let mut candidates = self.usable.clone();
        candidates.retain(|scc| &*scc.name != "restricted-v3" || has_user_namespace);
        // On a tie, the one that everyone knows.
        candidates.sort_by_key(|scc| &*scc.name != "restricted-v2");
        let outcomes = candidates.into_iter().map(|scc| self.trial(scc, self.strip).explain());
        outcomes.min_by_key(|outcome| outcome.violations.len()).unwrap_or_default()
    }

    fn against_required(&self, name: &str) -> Outcome {
        let scc = self.facts.sccs.get(name);
        let mut outcome = scc.map(|scc| self.trial(scc, self.strip).explain()).unwrap_or_default();
        let (problem, help) = match scc {
            Some(scc) if self.is_usable(scc) => return outcome,
            Some(_) => (
                format!("service account {} may not use it", quote(self.pod.spec.account())),
                "remove the annotation, or have the SCC granted",
            ),
            None => ("there is no such SCC".to_owned(), "remove the annotation, or correct the name"),
        };
        let path = [self.pod.path, &annotation_pointer(names::REQUIRED_SCC)].concat();
        let message = format!("the pod requires the SCC {}, but {problem}", quote(name));
        outcome.violations.insert(0, Finding::error(catalog::REQUIRED_SCC, path, message).help(help));
        outcome
    }
}
