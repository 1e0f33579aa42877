//! Privilege escalation.

use super::{Check, Evaluation, forbidden};
use crate::model::grant::Allowance;
use crate::model::{Class, Example, Input, Rule};

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "scc/allowPrivilegeEscalation",
        class: Class::PodSecurity,
        what: "Privilege escalation, where the SCC forbids it",
        why: "A setuid program in the image could make the process root.",
        fix: "Remove the field, or set it to `false`. If the image needs a setuid program, a \
              Grant can allow `{allowPrivilegeEscalation: true}`.",
        example: Example {
            input: Input::Container,
            config: &[],
            diff: &[
                "- securityContext: {allowPrivilegeEscalation: true}",
                "+ securityContext: {allowPrivilegeEscalation: false}",
            ],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go",
        ),
    },
    apply,
};

fn apply(evaluation: &mut Evaluation) {
    let is_forbidden = evaluation.scc.allow_privilege_escalation == Some(false);
    for &(place, container) in &evaluation.pod.containers {
        let context = container.security_context.as_deref();
        let written = context.and_then(|context| context.allow_privilege_escalation);
        // The API server refuses `false` beside either of these.
        let always_escalates = context.is_some_and(|context| {
            context.privileged == Some(true)
                || context
                    .capabilities
                    .as_ref()
                    .is_some_and(|capabilities| capabilities.add.has("CAP_SYS_ADMIN"))
        });
        // If it is a Grant that lets such a container in, the default would only get the pod refused.
        let is_granted = || {
            [Allowance::Privileged, Allowance::capability("SYS_ADMIN")]
                .iter()
                .any(|allowance| evaluation.allow.covers(allowance))
        };
        if always_escalates && written.is_none() && is_granted() {
            continue;
        }
        let preferred = if always_escalates {
            None
        } else {
            evaluation.scc.default_allow_privilege_escalation
        };
        let value = written.or(preferred).or(is_forbidden.then_some(false));
        if let (None, Some(default)) = (written, value) {
            evaluation.set(place, "allowPrivilegeEscalation", default);
        }
        if is_forbidden
            && value == Some(true)
            && !evaluation.is_granted(Allowance::PrivilegeEscalation)
        {
            evaluation.refuse(place, || {
                forbidden("securityContext/allowPrivilegeEscalation")
            });
        }
    }
}
