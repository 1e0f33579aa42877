//! One pod against one SCC. Rules read the trial and record what they find in its outcome.

use serde_json::Value;

use super::constraints::Spec;
use super::{Place, Ranges, Scc, Subject, rules};
use crate::config::{Config, Strip, Strippable};
use crate::policy::Finding;
use crate::policy::view::MAX_LIST_LENGTH;

pub struct Trial<'a> {
    pub name: &'a str,
    pub scc: &'a Spec,
    pub pod: &'a Subject<'a>,
    pub ranges: &'a Ranges,
    pub config: &'a Config,
    strip: Strip,
    /// Most trials only need a yes or no, and wording is the dear part.
    explains: bool,
    rule: &'static str,
    breaches_of_rule: usize,
    outcome: Outcome,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub is_refused: bool,
    /// Filled only when the trial explains itself.
    pub violations: Vec<Finding>,
    pub removals: Vec<Removal>,
    /// A stripped `fsGroup` that the pod keeps, by adding it to its `supplementalGroups`.
    pub moved_group: Option<i64>,
    pub defaults: Vec<Setting>,
}

/// A refused value that is stripped instead.
#[derive(Debug)]
pub struct Removal {
    pub rule: &'static str,
    pub place: Place,
    pub field: Strippable,
    pub value: String,
}

/// A default for a security context. `field` is a relative JSON pointer.
#[derive(Debug)]
pub struct Setting {
    pub rule: &'static str,
    pub place: Place,
    pub field: &'static str,
    pub value: Value,
}

/// The wording of a violation: "{place} {does}, but {SCC} {allows}", and then the fix.
pub struct Breach {
    /// Relative to the place, or to the pod if it starts with `/`.
    pub field: String,
    pub does: String,
    pub allows: String,
    pub fix: &'static str,
}

impl Breach {
    pub fn new(
        field: impl Into<String>,
        does: impl Into<String>,
        allows: impl Into<String>,
        fix: &'static str,
    ) -> Self {
        Self { field: field.into(), does: does.into(), allows: allows.into(), fix }
    }
}

impl<'a> Trial<'a> {
    pub fn new(scc: &'a Scc, pod: &'a Subject<'a>, ranges: &'a Ranges, config: &'a Config, strip: Strip) -> Self {
        let outcome = Outcome::default();
        Self {
            name: &scc.name,
            scc: &scc.spec,
            pod,
            ranges,
            config,
            strip,
            explains: false,
            rule: "",
            breaches_of_rule: 0,
            outcome,
        }
    }

    /// Runs every rule and words each violation.
    pub fn explain(self) -> Outcome {
        Self { explains: true, ..self }.run()
    }

    pub fn run(mut self) -> Outcome {
        // OpenShift has no such extras, and an SCC that allows privileged containers allows anything.
        let has_baseline = !self.config.is_openshift() && !*self.scc.allow_privileged_container;
        for rule in rules::SCC.iter().chain(rules::BASELINE.iter().filter(|_| has_baseline)) {
            (self.rule, self.breaches_of_rule) = (rule.id, 0);
            (rule.apply)(&mut self);
            if self.outcome.is_refused && !self.explains {
                break;
            }
        }
        self.outcome
    }

    pub fn refuse(&mut self, place: Place, breach: impl FnOnce() -> Breach) {
        self.outcome.is_refused = true;
        self.breaches_of_rule += 1;
        if self.explains && self.breaches_of_rule <= MAX_LIST_LENGTH {
            let Breach { field, does, allows, fix } = breach();
            let message = format!("{} {does}, but {} {allows}", self.pod.describe(place), self.name);
            let path = self.pod.pointer(place, &field);
            self.outcome.violations.push(Finding::error(self.rule, path, message).help(fix));
        }
    }

    /// Removes a refused value if `strip` lists its field, and says whether it did.
    pub fn strip(&mut self, place: Place, field: Strippable, value: impl FnOnce() -> String) -> bool {
        let strips = self.strip.contains(field) && self.can_change(place);
        if strips {
            self.outcome.removals.push(Removal { rule: self.rule, place, field, value: value() });
        }
        strips
    }

    pub fn move_group(&mut self, group: i64) {
        self.outcome.moved_group = Some(group);
    }

    pub fn moved_group(&self) -> Option<i64> {
        self.outcome.moved_group
    }

    pub fn set(&mut self, place: Place, field: &'static str, value: impl Into<Value>) {
        // Every default is a Linux setting, which the API server refuses on a Windows pod.
        if self.can_change(place) && !self.pod.spec.is_windows() {
            self.outcome.defaults.push(Setting { rule: self.rule, place, field, value: value.into() });
        }
    }

    fn can_change(&self, place: Place) -> bool {
        self.pod.is_whole || place != Place::Pod
    }
}
