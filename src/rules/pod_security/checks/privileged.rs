//! Privileged containers.

use super::{Check, Evaluation, forbidden};
use crate::model::grant::Allowance;
use crate::model::{Class, Example, Input, Rule};

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "scc/privileged",
        class: Class::PodSecurity,
        what: "A privileged container",
        why: "It has every capability and the node's devices, so it can take over the node.",
        fix: "Remove `privileged`. For an agent that needs it, a Grant can allow `{privileged: \
              true}`.",
        example: Example {
            input: Input::Container,
            config: &[],
            diff: &["- securityContext: {privileged: true}"],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go",
        ),
    },
    apply,
};

fn apply(evaluation: &mut Evaluation) {
    for (place, context) in evaluation.pod.container_contexts() {
        if context.privileged == Some(true)
            && !*evaluation.scc.allow_privileged_container
            && !evaluation.is_granted(Allowance::Privileged)
        {
            evaluation.refuse(place, || forbidden("securityContext/privileged"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::tests::assert_example;

    #[test]
    fn false_may_be_written_out() {
        let example = Example {
            input: Input::Container,
            config: &[],
            diff: &[
                "- securityContext: {privileged: true}",
                "+ securityContext: {privileged: false}",
            ],
        };
        assert_example(CHECK.rule, &example);
    }
}
