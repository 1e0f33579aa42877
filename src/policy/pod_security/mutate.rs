//! Strips and defaults a pod, or on OpenShift strips a template.

use super::removal_warnings;
use crate::names;
use crate::policy::scc::{Admission, Judge, Outcome, Subject};
use crate::policy::view::Kind;
use crate::policy::{Asked, Decision, Review, Templates};

/// Repairs what it can. It refuses nothing, since a later webhook may yet mend the pod.
pub(super) fn repair(review: &Review, mut judge: Judge, templates: &Templates, decision: &mut Decision) -> Asked<()> {
    // What a template loses is lost for good, so a grant made a moment ago must count.
    let is_template = templates.new.is_some();
    let Some(Admission { scc, mut outcome }) = judge.admit_confirmed(review.lookups, is_template)? else {
        return Ok(());
    };
    let pod = judge.pod;
    if is_template {
        outcome.defaults.clear();
        keep_stored_template(review, pod, templates, &mut outcome);
    } else if pod.is_whole && pod.meta.annotation(names::SCC) != Some(&scc.name) {
        decision.patch.set_annotation(names::SCC, &scc.name);
    }
    decision.findings.extend(removal_warnings(pod, &scc.name, &outcome, "was removed"));
    decision.stripped = outcome.removals.len();
    decision.scc = Some(scc.name.clone());
    outcome.write_to(&mut decision.patch, pod);
    Ok(())
}

/// An update must not start a rollout that it didn't ask for, nor change a Job's immutable template.
fn keep_stored_template(review: &Review, pod: &Subject, templates: &Templates, outcome: &mut Outcome) {
    let Some(new) = templates.new.as_ref().filter(|_| !outcome.removals.is_empty()) else { return };
    let Some(old) = templates.old() else { return };
    if new.same_as(&old) {
        outcome.removals.clear();
    } else if review.new.kind == Kind::JOB {
        let stored: serde_json::Value = serde_json::from_str(old.json).unwrap_or_default();
        outcome.removals.retain(|removal| {
            removal.pointer(pod).strip_prefix(pod.path).and_then(|field| stored.pointer(field)).is_none()
        });
    }
}
