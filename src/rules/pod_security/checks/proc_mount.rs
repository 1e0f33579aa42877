//! The masks over `/proc`.

use super::{Check, Evaluation, Explanation};
use crate::model::grant::Allowance;
use crate::model::{Class, Example, Input, Rule};
use crate::text::quote;

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "baseline/procMount",
        class: Class::PodSecurity,
        what: "An unmasked `/proc` outside a user namespace",
        why: "The runtime hides the parts of `/proc` that expose or control the node's kernel.",
        fix: "Remove `procMount`, or set `hostUsers: false`.",
        example: Example {
            input: Input::Pod,
            config: &[],
            diff: &[
                "  spec:",
                "+   hostUsers: false",
                "    containers: [{name: app, image: app, securityContext: {procMount: Unmasked}}]",
            ],
        },
        upstream: Some(
            "https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/pod-security-admission/policy/check_procMount_baseline.go",
        ),
    },
    apply,
};

fn apply(evaluation: &mut Evaluation) {
    if evaluation.pod.spec.host_users == Some(false) {
        return;
    }
    for (place, context) in evaluation.pod.container_contexts() {
        if !matches!(context.proc_mount.as_str(), "" | "Default")
            && !evaluation.is_granted(Allowance::ProcMount(context.proc_mount.as_str().into()))
        {
            evaluation.refuse(place, || {
                Explanation::new(
                    "securityContext/procMount",
                    context.proc_mount.as_str(),
                    format!("sets procMount: {}", quote(&context.proc_mount)),
                    "allows only Default outside a user namespace",
                    "remove procMount, or set hostUsers to false",
                )
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::tests::assert_example;

    #[test]
    fn the_default_may_be_written_out() {
        let example = Example {
            input: Input::Container,
            config: &[],
            diff: &[
                "- securityContext: {procMount: Unmasked}",
                "+ securityContext: {procMount: Default}",
            ],
        };
        assert_example(CHECK.rule, &example);
    }
}
