use super::{Check, Evaluation, Explanation};
use crate::model::{Class, Rule};
use crate::text::quote;

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "baseline/procMount",
        class: Class::PodSecurity,
        what: "An unmasked `/proc` outside a user namespace",
    },
    apply,
};

fn apply(evaluation: &mut Evaluation) {
    if evaluation.pod.spec.host_users == Some(false) {
        return;
    }
    for (place, context) in evaluation.pod.container_contexts() {
        if !matches!(context.proc_mount.as_str(), "" | "Default") {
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
