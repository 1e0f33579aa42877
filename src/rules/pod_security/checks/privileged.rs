//! Privileged containers, after
//! <https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go>.

use super::{Check, Trial, forbidden};
use crate::model::{Class, Rule};

pub const CHECK: Check =
    Check { rule: &Rule { id: "scc/privileged", class: Class::PodSecurity, what: "A privileged container" }, apply };

fn apply(trial: &mut Trial) {
    for (place, context) in trial.pod.container_contexts() {
        if context.privileged == Some(true) && !*trial.scc.allow_privileged_container {
            trial.refuse(place, || forbidden("securityContext/privileged"));
        }
    }
}
