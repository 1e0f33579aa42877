use super::{Breach, Check, Trial};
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

fn apply(trial: &mut Trial) {
    if trial.pod.spec.host_users == Some(false) {
        return;
    }
    for (place, context) in trial.pod.container_contexts() {
        if !matches!(context.proc_mount.as_str(), "" | "Default") {
            trial.refuse(place, || {
                Breach::new(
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
