use super::{Check, Trial, forbidden};
use crate::model::{Class, Rule};

pub const CHECK: Check = Check {
    rule: &Rule { id: "baseline/hostProcess", class: Class::PodSecurity, what: "A Windows host process" },
    apply,
};

fn apply(trial: &mut Trial) {
    for (place, context) in trial.pod.contexts() {
        if context.windows_options.as_ref().is_some_and(|options| options.host_process == Some(true)) {
            trial.refuse(place, || forbidden("securityContext/windowsOptions/hostProcess"));
        }
    }
}
