//! The rules about input that can't be read as it is. The layers that read it report them.

use crate::model::{Class, Example, Finding, Input, Rule};
use crate::object::Invalid;

pub(super) const RULES: &[&Rule] = &[INVALID, IGNORED, DUPLICATE_KEY, UNSAFE_EDIT, POD_PATH];

pub const INVALID: &Rule = &Rule {
    id: "input/invalid",
    class: Class::Input,
    what: "A value of the wrong type, or input past a limit",
    why: "Tenure can't judge what it can't read, and doesn't admit it unjudged.",
    fix: "Correct the value that the message names, or bring the input within the limit that it \
          gives.",
    example: Example {
        input: Input::Command("check -"),
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Pod",
            "  metadata: {name: web}",
            "  spec:",
            r#"-   hostPID: "false""#,
            "+   hostPID: false",
            "    containers: [{name: app, image: app}]",
        ],
    },
    upstream: None,
};

pub const IGNORED: &Rule = &Rule {
    id: "input/ignored",
    class: Class::Input,
    what: "Text that kubectl would ignore (warning)",
    why: "What follows the end of a document, up to the next `---`, never reaches the cluster.",
    fix: "Start each object with a line of `---`, or delete the text.",
    example: Example {
        input: Input::Command("check -"),
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: ServiceAccount",
            "  metadata: {name: web}",
            "- ...",
            "+ ---",
            "  apiVersion: v1",
            "  kind: ServiceAccount",
            "  metadata: {name: worker}",
        ],
    },
    upstream: None,
};

pub const DUPLICATE_KEY: &Rule = &Rule {
    id: "input/duplicate-key",
    class: Class::Input,
    what: "A key that stands twice in a mapping (warning)",
    why: "Only the last value counts, and a reader may see only the first.",
    fix: "Keep one of them. If they belong to two objects, put a line of `---` between those.",
    example: Example {
        input: Input::Command("check -"),
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Pod",
            "  metadata: {name: web}",
            "  spec:",
            "-   hostPID: true",
            "    hostPID: false",
            "    containers: [{name: app, image: app}]",
        ],
    },
    upstream: None,
};

pub const UNSAFE_EDIT: &Rule = &Rule {
    id: "input/unsafe-edit",
    class: Class::Input,
    what: "A field that `tenure fix` left, as it can't tell that an edit is safe",
    why: "The IDs may own the data on a volume, or the edit could change a Kustomize overlay or \
          a value that shares an anchor.",
    fix: "Do as the message says: pass `--cluster` or `-n`, use `--component-out`, change the \
          chart, or edit the field by hand.",
    example: Example {
        input: Input::Command("fix -"),
        config: &[],
        diff: &[
            "  apiVersion: v1",
            "  kind: Pod",
            "  metadata: {name: web}",
            "  spec:",
            "-   securityContext: {fsGroup: 999}",
            "+   securityContext: {supplementalGroups: [999]}",
            "    containers: [{name: app, image: app}]",
            "    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]",
        ],
    },
    upstream: None,
};

pub const POD_PATH: &Rule = &Rule {
    id: "input/pod-path",
    class: Class::Input,
    what: "A `workloads` entry whose pointer finds no pod in an object",
    why: "The workload would pass with its pods unjudged.",
    fix: "Correct the entry's `template` in Tenure's config.",
    example: Example {
        input: Input::Object,
        config: &[
            "  workloads:",
            "- - {group: argoproj.io, kind: Rollout, resource: rollouts, template: /spec/pod}",
            "+ - {group: argoproj.io, kind: Rollout, resource: rollouts, template: /spec/template}",
        ],
        diff: &[
            "  apiVersion: argoproj.io/v1alpha1",
            "  kind: Rollout",
            "  metadata: {name: web}",
            "  spec: {template: {spec: {containers: [{name: app, image: app}]}}}",
        ],
    },
    upstream: None,
};

pub fn invalid(invalid: &Invalid) -> Finding {
    Finding::error(INVALID, invalid.path.clone(), invalid.to_string())
}
