//! Every rule ID that is not a config's own, with what it reports.

use super::pod_security::checks;

pub const REQUIRED_SCC: &str = "scc/required-scc";
pub const NO_USABLE_SCC: &str = "scc/none-usable";
pub const POD_ANNOTATION: &str = "scc/annotation";
pub const CHANGE_POLICY: &str = "scc/fsGroupChangePolicy";
pub const HOST_USERS: &str = "scc/hostUsers";
pub const RUN_AS_USER: &str = "scc/runAsUser";
pub const SCC_RANGE: &str = "scc/namespace-range";
pub const STRIP: &str = "scc/strip";
pub const VOLUME_OWNER: &str = "scc/volume-owner";
pub const LABEL: &str = "tenancy/label";
pub const SELECTOR: &str = "tenancy/selector";
pub const SOURCES: &str = "tenancy/sources";
pub const GUARD: &str = "tenancy/namespace-guard";
pub const MODE: &str = "tenancy/mode";
pub const RANGE: &str = "tenancy/namespace-range";
pub const ENFORCE: &str = "tenancy/enforce";
pub const POOL_APPROVAL: &str = "ownership/hive-pool-approval";
pub const ECK_SCOPE: &str = "ownership/eck-operator-scope";
pub const INVALID: &str = "input/invalid";
pub const IGNORED: &str = "input/ignored";
pub const DUPLICATE_KEY: &str = "input/duplicate-key";
pub const UNSAFE_EDIT: &str = "input/unsafe-edit";
pub const ALREADY_EXISTS: &str = "tenure/already-exists";
pub const UNAVAILABLE: &str = "tenure/unavailable";

const OTHERS: &[(&str, &str)] = &[
    (REQUIRED_SCC, "A required SCC that doesn't exist, that the service account may not use, or that is changed"),
    (NO_USABLE_SCC, "A service account that may use no SCC at all"),
    (POD_ANNOTATION, "An update or a Binding that forges `openshift.io/scc`, or a Binding that sets a profile"),
    (CHANGE_POLICY, "A namespace's `storage.openshift.io/fsgroup-change-policy` that is no policy (warning)"),
    (SCC_RANGE, "A namespace whose range is malformed or holds only 0, or that OpenShift has yet to give one"),
    (STRIP, "A `tenure.dev/strip` annotation that can't be read (warning)"),
    (VOLUME_OWNER, "A pod with a persistent volume whose UID or `fsGroup` would change (warning)"),
    (LABEL, "A tenant label or copied label that differs from the namespace's"),
    (SELECTOR, "A selector or template that contradicts such a label"),
    (SOURCES, "Tenant sources that disagree"),
    (GUARD, "A change to a namespace that takes the guard's permission"),
    (MODE, "A missing or unknown `tenure.dev/mode`"),
    (RANGE, "A range that is malformed, or that another namespace has"),
    (ENFORCE, "What a switch to `enforce` would stop or change (warning)"),
    (POOL_APPROVAL, "A claim on a pool by someone whom `tenure.dev/claimable-by` doesn't list"),
    (ECK_SCOPE, "Two ECK operators that manage one namespace"),
    (INVALID, "A value of the wrong type, or input past a limit"),
    (IGNORED, "Text that kubectl would ignore (warning)"),
    (DUPLICATE_KEY, "A key that stands twice in a mapping (warning)"),
    (UNSAFE_EDIT, "A field that `tenure fix` left, as it can't tell that an edit is safe"),
    (ALREADY_EXISTS, "The creation of an object that exists, which reserves nothing"),
    (UNAVAILABLE, "A request that can't be judged just now, and should be retried"),
];

/// Each rule's ID and summary.
pub fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    checks::SCC.iter().chain(checks::BASELINE).map(|rule| (rule.id, rule.summary)).chain(OTHERS.iter().copied())
}

/// Whether the rule is about a pod's security, so that a wider `strip` or a grant may answer it.
pub fn is_pod_security(rule: &str) -> bool {
    rule.starts_with("scc/") || rule.starts_with("baseline/")
}
