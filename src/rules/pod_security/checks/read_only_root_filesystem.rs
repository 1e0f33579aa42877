//! A read-only root filesystem, after
//! <https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go>.

use super::{Check, Evaluation, Explanation};
use crate::model::{Class, Rule};

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "scc/readOnlyRootFilesystem",
        class: Class::PodSecurity,
        what: "A writable root filesystem, where the SCC requires a read-only one",
    },
    apply,
};

fn apply(evaluation: &mut Evaluation) {
    if !*evaluation.scc.read_only_root_filesystem {
        return;
    }
    for &(place, container) in &evaluation.pod.containers {
        match container
            .security_context
            .as_ref()
            .and_then(|context| context.read_only_root_filesystem)
        {
            None => evaluation.set(place, "readOnlyRootFilesystem", true),
            Some(true) => {}
            Some(false) => evaluation.refuse(place, || {
                Explanation::new(
                    "securityContext/readOnlyRootFilesystem",
                    false,
                    "sets readOnlyRootFilesystem: false",
                    "allows only true",
                    "remove it, and mount an emptyDir where the container writes",
                )
            }),
        }
    }
}
