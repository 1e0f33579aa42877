//! The labels, annotations and groups that Tenure reads or writes.

pub const MODE: &str = "tenure.dev/mode";
/// When `tenure adopt` last switched a namespace, or wrote Grants for it.
pub const ADOPTED: &str = "tenure.dev/adopted";
/// The digest of the namespace's Grants at that time, if it wrote any.
pub const ADOPTED_GRANTS: &str = "tenure.dev/adopted-grants";
pub const STAMPED_MODE: &str = "tenure.dev/stamped-mode";
pub const TENANT: &str = "tenure.dev/tenant";
pub const GRANT: &str = "tenure.dev/grant";
/// On what `tenure grant` prints as JSON: where it may be applied, in words.
pub const NOTE: &str = "tenure.dev/note";
pub const STRIP: &str = "tenure.dev/strip";
pub const CLAIMABLE_BY: &str = "tenure.dev/claimable-by";
pub const BREAK_GLASS: &str = "tenure:break-glass";
/// How the names of all of Tenure's webhooks end.
pub const WEBHOOK_SUFFIX: &str = ".tenure.dev";
/// The one for creations in `enforce`. The names of that mode's other webhooks end in it.
pub const ENFORCING_WEBHOOK: &str = "enforce.tenure.dev";
pub const NAMESPACE_WEBHOOK: &str = "namespaces.tenure.dev";
pub const PROBE_WEBHOOK: &str = "probe.tenure.dev";
pub const OWNERSHIP_WEBHOOK_SUFFIX: &str = ".ownership.tenure.dev";

/// The label that the API server gives each namespace.
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

pub const SCC: &str = "openshift.io/scc";
pub const REQUIRED_SCC: &str = "openshift.io/required-scc";
pub const RANGE_PREFIX: &str = "openshift.io/sa.scc.";
pub const UID_RANGE: &str = "openshift.io/sa.scc.uid-range";
pub const GROUP_RANGE: &str = "openshift.io/sa.scc.supplemental-groups";
pub const LEVEL: &str = "openshift.io/sa.scc.mcs";
pub const RUN_LEVEL: &str = "openshift.io/run-level";
pub const FS_GROUP_CHANGE_POLICY: &str = "storage.openshift.io/fsgroup-change-policy";

pub const POD_SECURITY_LEVEL: &str = "pod-security.kubernetes.io/enforce";
pub const POD_SECURITY_VERSION: &str = "pod-security.kubernetes.io/enforce-version";

pub const CAPSULE_TENANT: &str = "capsule.clastix.io/tenant";
pub const HNC_DEPTH_SUFFIX: &str = ".tree.hnc.x-k8s.io/depth";
pub const HNC_PARENT: &str = "hnc.x-k8s.io/subnamespace-of";
pub const VELERO_RESTORE: &str = "velero.io/restore-name";
pub const PROW_JOB: &str = "prow.k8s.io/job";

pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
pub const SECURITY_GROUP: &str = "security.openshift.io";
pub const SCC_RESOURCE: &str = "securitycontextconstraints";

pub const DEFAULT_SCC: &str = "restricted-v2";
/// The SCCs that take no grant.
pub const OPEN_SCCS: [&str; 2] = [DEFAULT_SCC, "restricted-v3"];

/// What Pod Security's `baseline` lets a container add.
pub const BASELINE_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
