//! One pod against one SCC. Rules read the evaluation and record what they find in its outcome.

use std::cell::OnceCell;

use serde_json::Value;

use super::copied::OldIds;
use super::{Evaluator, Place, Quota, Subject, mesh};
use crate::facts::{Facts, UsableScc};
use crate::model::grant::{Allow, Allowance, GrantSpec, MAX_ALLOWANCES};
use crate::model::scc::Spec;
use crate::model::{Finding, Ranges, Rule, Strip, Strippable};
use crate::rules::pod_security::checks;
use crate::settings::Settings;
use crate::text::shorten;

/// Longer than any real value that a warning quotes.
const MAX_VALUE_CHARACTERS: usize = 200;

pub struct Evaluation<'a> {
    pub name: &'a str,
    pub scc: &'a Spec,
    /// What a Grant adds to the SCC.
    pub allow: &'a Allow,
    pub grant: Option<&'a GrantSpec>,
    pub pod: &'a Subject<'a>,
    pub ranges: &'a Ranges,
    pub settings: &'a Settings,
    facts: &'a Facts,
    strip: Strip,
    /// For advice: judge as if `sidecars` listed each container of a service mesh.
    pub assumes_sidecars: bool,
    /// Worked out only when an ID is refused.
    old_ids: OnceCell<Option<OldIds>>,
    detail: Detail,
    rule: &'static Rule,
    quota: Quota,
    outcome: Outcome,
    /// Set only while finding out what a Grant would have to allow.
    needed: Option<Allow>,
}

/// How much an evaluation records. Most only need a yes or no, and wording is the dear part.
#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Verdict,
    Count,
    Changes,
    Wording,
}

/// What a pod has to give up of what it wrote, from the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    #[default]
    Nothing,
    /// IDs that it was given in another namespace.
    OldIds,
    StrippedFields,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub is_refused: bool,
    /// Filled only when the evaluation explains itself.
    pub violations: Vec<Finding>,
    /// How many there are, which for a huge pod is more than were worded.
    pub violation_count: usize,
    pub loss: Loss,
    pub removals: Vec<Removal>,
    /// A stripped `fsGroup` that the pod keeps, by adding it to its `supplementalGroups`.
    pub moved_group: Option<i64>,
    pub defaults: Vec<FieldDefault>,
    /// Set even by an evaluation that doesn't record `defaults`.
    lacks_defaults: bool,
    /// The containers, with their UIDs, that passed only as assumed sidecars.
    pub assumed_sidecars: Vec<(Place, i64)>,
}

/// A refused value that is stripped instead.
#[derive(Debug)]
pub struct Removal {
    pub rule: &'static Rule,
    pub place: Place,
    pub field: Strippable,
    pub value: String,
}

/// A default for a security context. `field` is a relative JSON pointer.
#[derive(Debug)]
pub struct FieldDefault {
    pub rule: &'static Rule,
    pub place: Place,
    pub field: &'static str,
    pub value: Value,
    /// The ID from another namespace's range that it overwrites.
    pub replaces: Option<Box<str>>,
}

/// The wording of a violation: "{place} {does}, but {SCC} {allows}", and then the fix.
pub struct Explanation {
    /// Relative to the place, or to the pod if it starts with `/`.
    pub field: String,
    /// What the pod has there.
    pub value: String,
    pub does: String,
    pub allows: String,
    pub fix: &'static str,
}

impl Explanation {
    pub fn new(
        field: impl Into<String>,
        value: impl std::fmt::Display,
        does: impl Into<String>,
        allows: impl Into<String>,
        fix: &'static str,
    ) -> Self {
        Self {
            field: field.into(),
            value: value.to_string(),
            does: does.into(),
            allows: allows.into(),
            fix,
        }
    }
}

impl Outcome {
    /// Whether `violations` leaves some out.
    pub fn is_truncated(&self) -> bool {
        self.violations.len() < self.violation_count
    }

    /// Adds a violation that is of no SCC's rule, ahead of the others.
    pub fn refuse_outright(&mut self, finding: Finding) {
        self.is_refused = true;
        self.violation_count += 1;
        self.violations.insert(0, finding);
    }
}

impl<'a> Evaluation<'a> {
    pub fn new(evaluator: &Evaluator<'a>, scc: UsableScc<'a>, strip: Strip) -> Self {
        Self {
            name: scc.name(),
            scc: &scc.base.spec,
            allow: scc.allow(),
            grant: scc.grant.map(|grant| &grant.spec),
            pod: evaluator.pod,
            ranges: evaluator.ranges,
            settings: &evaluator.facts.settings,
            facts: evaluator.facts,
            strip,
            assumes_sidecars: evaluator.assumes_sidecars,
            old_ids: OnceCell::new(),
            detail: Detail::Changes,
            rule: super::NO_USABLE_SCC,
            quota: Quota::default(),
            outcome: Outcome::default(),
            needed: None,
        }
    }

    /// Judges the pod with no ID replaced.
    #[must_use]
    pub fn keeping_old_ids(self) -> Self {
        Self {
            old_ids: OnceCell::from(None),
            ..self
        }
    }

    /// What the pod would lose, or `None` if it is refused.
    pub fn verdict(self) -> Option<Loss> {
        let outcome = Self {
            detail: Detail::Verdict,
            ..self
        }
        .run();
        (!outcome.is_refused).then_some(outcome.loss)
    }

    /// Whether the SCC admits the pod with no change at all.
    pub fn admits_unchanged(self) -> bool {
        let outcome = Self {
            detail: Detail::Verdict,
            ..self
        }
        .run();
        !outcome.is_refused && !outcome.lacks_defaults && outcome.loss == Loss::Nothing
    }

    pub fn count_violations(self) -> usize {
        Self {
            detail: Detail::Count,
            ..self
        }
        .run()
        .violation_count
    }

    /// Runs every rule and words the violations.
    pub fn explain(self) -> Outcome {
        Self {
            detail: Detail::Wording,
            ..self
        }
        .run()
    }

    /// What `allow` would have to be for the pod to pass. `None` if no Grant can lift what refuses it.
    pub fn needed_allow(mut self) -> Option<Allow> {
        self.detail = Detail::Verdict;
        self.needed = Some(self.allow.clone());
        self.run_checks();
        if self.outcome.is_refused {
            return None;
        }
        self.needed
    }

    /// Records the changes that the pod needs, and stops at the first rule that refuses it.
    pub fn run(mut self) -> Outcome {
        self.run_checks();
        self.outcome
    }

    fn run_checks(&mut self) {
        // OpenShift has no such extras, and an SCC that allows privileged containers allows anything.
        let has_baseline =
            self.settings.profile.extends_sccs() && !*self.scc.allow_privileged_container;
        let baseline = if has_baseline { checks::BASELINE } else { &[] };
        for check in checks::SCC.iter().chain(baseline) {
            self.rule = check.rule;
            (check.apply)(self);
            if self.outcome.is_refused && matches!(self.detail, Detail::Verdict | Detail::Changes) {
                break;
            }
        }
        // Last and alone, so that a pod with other faults is told of the same ones as on OpenShift.
        if !self.outcome.is_refused {
            self.rule = checks::MAPPABLE_IDS.rule;
            (checks::MAPPABLE_IDS.apply)(self);
        }
    }

    /// Whether the Grant lifts a refusal of the SCC. A rule asks this last, just before it would refuse.
    pub fn is_granted(&mut self, allowance: Allowance) -> bool {
        let Some(needed) = &mut self.needed else {
            return self.allow.covers(&allowance);
        };
        needed.add(allowance);
        if needed.iter().count() > MAX_ALLOWANCES {
            self.needed = None;
        }
        true
    }

    /// What a Grant would have to allow so far, if this evaluation is finding that out.
    pub fn needed(&self) -> Option<&Allow> {
        self.needed.as_ref()
    }

    pub fn refuse(&mut self, place: Place, explain: impl FnOnce() -> Explanation) {
        self.outcome.is_refused = true;
        self.outcome.violation_count += 1;
        if self.detail == Detail::Wording {
            self.outcome
                .violations
                .extend(self.quota.word(self.rule, || {
                    let Explanation {
                        field,
                        value,
                        does,
                        allows,
                        fix,
                    } = explain();
                    let message = format!(
                        "{} {does}, but {} {allows}",
                        self.pod.describe(place),
                        self.name
                    );
                    let container = self
                        .pod
                        .container(place)
                        .map(|container| container.name.as_str());
                    Finding::error(self.rule, self.pod.pointer(place, &field), message)
                        .help(fix)
                        .about(container, &field, &value)
                }));
        }
    }

    /// Removes a refused value if `strip` lists its field, and says whether it did.
    pub fn strip(
        &mut self,
        place: Place,
        field: Strippable,
        value: impl FnOnce() -> String,
    ) -> bool {
        if !self.strip.contains(field) || !self.pod.can_change(place) {
            return false;
        }
        // With no default in its place, a stripped UID could become root.
        if field == Strippable::RunAsUser
            && (mesh::owns_uid_at(self.pod, place) || self.allow.leaves_unset("runAsUser"))
        {
            return false;
        }
        self.outcome.loss = Loss::StrippedFields;
        if self.records_changes() {
            let value = shorten(&value(), MAX_VALUE_CHARACTERS).into_owned();
            self.outcome.removals.push(Removal {
                rule: self.rule,
                place,
                field,
                value,
            });
        }
        true
    }

    /// What the pod may have been given in another namespace, if it is a copy of a stored pod.
    pub fn old_ids(&self) -> Option<OldIds> {
        *self
            .old_ids
            .get_or_init(|| OldIds::of(self.pod, self.ranges, self.facts))
    }

    /// Overwrites one of [`Self::old_ids`].
    pub fn replace(
        &mut self,
        place: Place,
        field: &'static str,
        old: &str,
        value: impl Into<Value>,
    ) {
        self.outcome.loss = self.outcome.loss.max(Loss::OldIds);
        if self.records_changes() {
            let replaces = Some(shorten(old, MAX_VALUE_CHARACTERS).into());
            self.outcome.defaults.push(FieldDefault {
                rule: self.rule,
                place,
                field,
                value: value.into(),
                replaces,
            });
        }
    }

    pub fn move_group(&mut self, group: i64) {
        self.outcome.moved_group = Some(group);
    }

    pub fn moved_group(&self) -> Option<i64> {
        self.outcome.moved_group
    }

    pub fn assume_sidecar(&mut self, place: Place, uid: i64) {
        self.outcome.assumed_sidecars.push((place, uid));
    }

    /// Fills in a default. A pod that lacks one and can no longer be given it is refused.
    pub fn set(&mut self, place: Place, field: &'static str, value: impl Into<Value>) {
        if !self.has_linux_defaults() || self.allow.leaves_unset(field) {
            return;
        }
        self.outcome.lacks_defaults = true;
        if !self.pod.can_change(place) {
            self.refuse(place, || {
                let field = field.trim_end_matches("/-");
                let requires = format!("requires {}", value.into());
                let fix = "create the pod again, and it gets the default";
                Explanation::new(
                    ["securityContext/", field].concat(),
                    "null",
                    format!("lacks the default for {field}"),
                    requires,
                    fix,
                )
            });
        } else if self.records_changes() {
            self.outcome.defaults.push(FieldDefault {
                rule: self.rule,
                place,
                field,
                value: value.into(),
                replaces: None,
            });
        }
    }

    /// Every default is a Linux setting. OpenShift goes by `spec.os` alone, and such a pod has no evaluation there.
    pub fn has_linux_defaults(&self) -> bool {
        !self.pod.is_windows || !self.settings.profile.extends_sccs()
    }

    fn records_changes(&self) -> bool {
        matches!(self.detail, Detail::Changes | Detail::Wording)
    }
}
