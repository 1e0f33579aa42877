use super::{Check, Evaluation, forbidden};
use crate::model::{Class, Rule};

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "baseline/hostProcess",
        class: Class::PodSecurity,
        what: "A Windows host process",
    },
    apply,
};

fn apply(evaluation: &mut Evaluation) {
    for (place, context) in evaluation.pod.contexts() {
        if context
            .windows_options
            .as_ref()
            .is_some_and(|options| options.host_process == Some(true))
        {
            evaluation.refuse(place, || {
                forbidden("securityContext/windowsOptions/hostProcess")
            });
        }
    }
}
