//! Warns of a Grant's end, before it and after it.

use super::scc::Evaluator;
use crate::facts::UsableScc;
use crate::model::grant::{Grant, Validity};
use crate::model::{Class, Example, Finding, Input, Rule};

pub const EXPIRING: &Rule = &Rule {
    id: "grant/expiring",
    class: Class::PodSecurity,
    what: "A pod whose Grant ends within 14 days (warning)",
    why: "From then on its new pods are refused, or start with other IDs.",
    fix: "Mend the workload so that it needs no Grant, or have `expires` moved.",
    example: Example {
        input: Input::Pod,
        config: &[
            "  # On 2027-05-25:",
            "  grants:",
            "  - namespace: app",
            "    allow: {runAsUser: [999]}",
            r#"-   expires: "2027-06-01T00:00:00Z""#,
            r#"+   expires: "2027-12-01T00:00:00Z""#,
        ],
        diff: &["  spec: {securityContext: {runAsUser: 999}}"],
    },
    upstream: None,
};

pub const EXPIRED: &Rule = &Rule {
    id: "grant/expired",
    class: Class::PodSecurity,
    what: "A pod that is admitted without the Grant that it had, as that has ended (warning)",
    why: "It gets the SCC's own defaults now, so it may run under IDs that can't use its files.",
    fix: "Have the Grant renewed, or deleted if the pod works without it.",
    example: Example {
        input: Input::Pod,
        config: &[
            "- grants:",
            "- - namespace: app",
            "-   podSelector: {matchLabels: {app: web}}",
            "-   allow: {runAsUser: [999]}",
            r#"-   expires: "2026-01-01T00:00:00Z""#,
        ],
        diff: &["  metadata: {labels: {app: web}}"],
    },
    upstream: None,
};

/// For a pod that `scc` admits.
pub(super) fn warning(evaluator: &Evaluator, scc: UsableScc) -> Option<Finding> {
    let clock = evaluator.facts.clock;
    let path = evaluator.pod.path;
    if let Some(grant) = scc.grant {
        let Validity::Expiring(end) = grant.validity(clock) else {
            return None;
        };
        let message = format!("{grant} admits it only until {end}");
        let help = "mend the workload, or have the Grant renewed";
        return Some(Finding::warning(EXPIRING, path, message).help(help));
    }
    // Any other Grant would have been tried after the SCC that admits the pod.
    let mut targeted = evaluator.grants.iter().filter(|own| own.spec.is_targeted());
    let ended = |grant: &&Grant| match grant.validity(clock) {
        Validity::Expired(end) => Some(format!("{grant} ended at {end}")),
        Validity::Valid | Validity::Expiring(_) => None,
    };
    let message = format!(
        "{}, so it gets the IDs and other defaults of {}",
        targeted.find_map(ended)?,
        scc.name()
    );
    let help = "have the Grant renewed, or deleted if the pod works without it";
    Some(Finding::warning(EXPIRED, path, message).help(help))
}
