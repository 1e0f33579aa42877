use super::{Breach, Rule, Trial};
use crate::text::quote;

pub const RULE: Rule =
    Rule { id: "baseline/procMount", summary: "An unmasked `/proc` outside a user namespace", apply };

fn apply(trial: &mut Trial) {
    if trial.pod.spec.host_users == Some(false) {
        return;
    }
    for (place, context) in trial.pod.container_contexts() {
        if !matches!(context.proc_mount.as_str(), "" | "Default") {
            trial.refuse(place, || {
                Breach::new(
                    "securityContext/procMount",
                    format!("sets procMount: {}", quote(&context.proc_mount)),
                    "allows only Default outside a user namespace",
                    "remove procMount, or set hostUsers to false",
                )
            });
        }
    }
}
