//! Privileged containers, after
//! <https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go>.

use super::{Check, Evaluation, forbidden};
use crate::model::{Class, Rule};

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "scc/privileged",
        class: Class::PodSecurity,
        what: "A privileged container",
    },
    apply,
};

fn apply(evaluation: &mut Evaluation) {
    for (place, context) in evaluation.pod.container_contexts() {
        if context.privileged == Some(true) && !*evaluation.scc.allow_privileged_container {
            evaluation.refuse(place, || forbidden("securityContext/privileged"));
        }
    }
}
