//! Every rule that is part of the program, beside the checks that an SCC makes.

use super::pod_security::checks;
use crate::model::{Class, Finding, Rule};
use crate::object::Invalid;
use crate::settings::Resource;
use crate::text::quote;

pub const REQUIRED_SCC: &Rule = &Rule {
    id: "scc/required-scc",
    class: Class::PodSecurity,
    what: "A required SCC that doesn't exist, that the service account may not use, or that is changed",
};

pub const NO_USABLE_SCC: &Rule = &Rule {
    id: "scc/none-usable",
    class: Class::PodSecurity,
    what: "A service account that may use no SCC at all",
};

pub const POD_ANNOTATION: &Rule = &Rule {
    id: "scc/annotation",
    class: Class::PodSecurity,
    what: "An update or a Binding that forges `openshift.io/scc`, or a Binding that sets a profile",
};

pub const CHANGE_POLICY: &Rule = &Rule {
    id: "scc/fsGroupChangePolicy",
    class: Class::PodSecurity,
    what: "A namespace's `storage.openshift.io/fsgroup-change-policy` that is no policy (warning)",
};

pub const HOST_USERS: &Rule = &Rule {
    id: "scc/hostUsers",
    class: Class::PodSecurity,
    what: "A pod outside a user namespace where the SCC requires one, or with IDs that its user namespace can't map",
};

pub const RUN_AS_USER: &Rule = &Rule {
    id: "scc/runAsUser",
    class: Class::PodSecurity,
    what: "A UID outside the range, or root or a Windows administrator where the SCC forbids root",
};

pub const SCC_RANGE: &Rule = &Rule {
    id: "scc/namespace-range",
    class: Class::PodSecurity,
    what: "A namespace whose range is malformed or holds only 0, or that OpenShift has yet to give one",
};

pub const STRIP: &Rule = &Rule {
    id: "scc/strip",
    class: Class::PodSecurity,
    what: "A `tenure.dev/strip` annotation that can't be read (warning)",
};

pub const VOLUME_OWNER: &Rule = &Rule {
    id: "scc/volume-owner",
    class: Class::PodSecurity,
    what: "A pod with a persistent volume whose UID or `fsGroup` would change (warning)",
};

pub const LABEL: &Rule = &Rule {
    id: "tenancy/label",
    class: Class::Tenancy,
    what: "A tenant label or copied label that differs from the namespace's",
};

pub const SELECTOR: &Rule = &Rule {
    id: "tenancy/selector",
    class: Class::Tenancy,
    what: "A selector or template that contradicts such a label",
};

pub const SOURCES: &Rule = &Rule {
    id: "tenancy/sources",
    class: Class::Tenancy,
    what: "Tenant sources that disagree",
};

pub const GUARD: &Rule = &Rule {
    id: "tenancy/namespace-guard",
    class: Class::Tenancy,
    what: "A change to a namespace that takes the guard's permission",
};

pub const MODE: &Rule = &Rule {
    id: "tenancy/mode",
    class: Class::Tenancy,
    what: "A missing or unknown `tenure.dev/mode`",
};

pub const RANGE: &Rule = &Rule {
    id: "tenancy/namespace-range",
    class: Class::Tenancy,
    what: "A range that is malformed, or that another namespace has",
};

pub const ENFORCE: &Rule = &Rule {
    id: "tenancy/enforce",
    class: Class::Tenancy,
    what: "What a switch to `enforce` would stop or change (warning)",
};

pub const POOL_APPROVAL: &Rule = &Rule {
    id: "ownership/hive-pool-approval",
    class: Class::Ownership,
    what: "A claim on a pool by someone whom `tenure.dev/claimable-by` doesn't list",
};

pub const ECK_SCOPE: &Rule = &Rule {
    id: "ownership/eck-operator-scope",
    class: Class::Ownership,
    what: "Two ECK operators that manage one namespace",
};

pub const INVALID: &Rule = &Rule {
    id: "input/invalid",
    class: Class::Input,
    what: "A value of the wrong type, or input past a limit",
};

pub const IGNORED: &Rule = &Rule {
    id: "input/ignored",
    class: Class::Input,
    what: "Text that kubectl would ignore (warning)",
};

pub const DUPLICATE_KEY: &Rule = &Rule {
    id: "input/duplicate-key",
    class: Class::Input,
    what: "A key that stands twice in a mapping (warning)",
};

pub const UNSAFE_EDIT: &Rule = &Rule {
    id: "input/unsafe-edit",
    class: Class::Input,
    what: "A field that `tenure fix` left, as it can't tell that an edit is safe",
};

pub const ALREADY_EXISTS: &Rule = &Rule {
    id: "tenure/already-exists",
    class: Class::AlreadyExists,
    what: "The creation of an object that exists, which reserves nothing",
};

pub const UNAVAILABLE: &Rule = &Rule {
    id: "tenure/unavailable",
    class: Class::Unavailable,
    what: "A request that can't be judged just now, and should be retried",
};

pub const POD_PATH: &Rule = &Rule {
    id: "input/pod-path",
    class: Class::Input,
    what: "A `workloads` entry whose pointer finds no pod in an object",
};

const OTHERS: &[&Rule] = &[
    REQUIRED_SCC,
    NO_USABLE_SCC,
    POD_ANNOTATION,
    CHANGE_POLICY,
    SCC_RANGE,
    STRIP,
    VOLUME_OWNER,
    LABEL,
    SELECTOR,
    SOURCES,
    GUARD,
    MODE,
    RANGE,
    ENFORCE,
    POOL_APPROVAL,
    ECK_SCOPE,
    INVALID,
    IGNORED,
    DUPLICATE_KEY,
    UNSAFE_EDIT,
    ALREADY_EXISTS,
    UNAVAILABLE,
    POD_PATH,
];

pub fn all() -> impl Iterator<Item = &'static Rule> {
    checks::SCC
        .iter()
        .chain(checks::BASELINE)
        .map(|check| check.rule)
        .chain(OTHERS.iter().copied())
}

pub fn invalid(invalid: &Invalid) -> Finding {
    Finding::error(INVALID, invalid.path.clone(), invalid.to_string())
}

/// For a creation that the API server would refuse anyway, in its words, which scripts look for.
pub fn already_exists(resource: &Resource, name: &str) -> Finding {
    Finding::error(
        ALREADY_EXISTS,
        "",
        format!("{resource} {} already exists", quote(name)),
    )
}
