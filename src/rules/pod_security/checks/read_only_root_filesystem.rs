//! A read-only root filesystem.

use super::{Check, Evaluation, Explanation};
use crate::model::grant::Allowance;
use crate::model::{Class, Example, Input, Rule};

pub const CHECK: Check = Check {
    rule: &Rule {
        id: "scc/readOnlyRootFilesystem",
        class: Class::PodSecurity,
        what: "A writable root filesystem, where the SCC requires a read-only one",
        why: "An intruder could replace the container's programs. No standard SCC requires this.",
        fix: "Remove the field, and mount an `emptyDir` where the container writes.",
        example: Example {
            input: Input::Container,
            config: &[
                "  sccs:",
                "  - metadata: {name: restricted-v2}",
                "    readOnlyRootFilesystem: true",
                "    runAsUser: {type: MustRunAsRange}",
                "    seLinuxContext: {type: MustRunAs}",
                "    volumes: [emptyDir, projected]",
            ],
            diff: &["- securityContext: {readOnlyRootFilesystem: false}"],
        },
        upstream: Some(
            "https://github.com/openshift/apiserver-library-go/blob/master/pkg/securitycontextconstraints/sccmatching/provider.go",
        ),
    },
    apply,
};

fn apply(evaluation: &mut Evaluation) {
    if !*evaluation.scc.read_only_root_filesystem
        || evaluation.allow.covers(&Allowance::WritableRoot)
    {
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
            Some(false) if evaluation.is_granted(Allowance::WritableRoot) => {}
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
