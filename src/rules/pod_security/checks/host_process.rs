//! Windows host processes.

use super::{Check, Evaluation, forbidden};
use crate::model::grant::Allowance;
use crate::model::{Class, Example, Input, Rule};

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "baseline/hostProcess",
        class: Class::PodSecurity,
        what: "A Windows host process",
        why: "It runs directly on the node, as Windows' counterpart of a privileged container.",
        fix: "Remove `hostProcess`. For an agent that needs it, a Grant can allow `{hostProcess: \
              true}`.",
        example: Example {
            input: Input::Container,
            config: &[],
            diff: &["- securityContext: {windowsOptions: {hostProcess: true}}"],
        },
        upstream: Some(
            "https://github.com/kubernetes/kubernetes/blob/master/staging/src/k8s.io/pod-security-admission/policy/check_windowsHostProcess.go",
        ),
    },
    apply,
};

fn apply(evaluation: &mut Evaluation) {
    for (place, context) in evaluation.pod.contexts() {
        if context.is_host_process() && !evaluation.is_granted(Allowance::HostProcess) {
            evaluation.refuse(place, || {
                forbidden("securityContext/windowsOptions/hostProcess")
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::tests::assert_example;

    #[test]
    fn the_pod_may_not_set_it_either() {
        let example = Example {
            input: Input::Pod,
            config: &[],
            diff: &[
                "- spec: {securityContext: {windowsOptions: {hostProcess: true}}}",
                "+ spec: {securityContext: {windowsOptions: {hostProcess: false}}}",
            ],
        };
        assert_example(CHECK.rule, &example);
    }
}
