//! The kinds that the code names.

const SECURITY_GROUP: &str = "security.openshift.io";
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// An API group and a kind in it. Versions never bear on a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind<'a> {
    pub group: &'a str,
    pub name: &'a str,
}

impl<'a> Kind<'a> {
    pub const POD: Self = Self::new("", "Pod");
    pub const NAMESPACE: Self = Self::new("", "Namespace");
    pub const BINDING: Self = Self::new("", "Binding");
    pub const CONFIG_MAP: Self = Self::new("", "ConfigMap");
    pub const SERVICE: Self = Self::new("", "Service");
    pub const SECRET: Self = Self::new("", "Secret");
    pub const MUTATING_WEBHOOKS: Self = Self::new(
        "admissionregistration.k8s.io",
        "MutatingWebhookConfiguration",
    );
    pub const VALIDATING_WEBHOOKS: Self = Self::new(
        "admissionregistration.k8s.io",
        "ValidatingWebhookConfiguration",
    );
    pub const REPLICATION_CONTROLLER: Self = Self::new("", "ReplicationController");
    pub const REPLICA_SET: Self = Self::new("apps", "ReplicaSet");
    pub const DEPLOYMENT: Self = Self::new("apps", "Deployment");
    pub const STATEFUL_SET: Self = Self::new("apps", "StatefulSet");
    pub const JOB: Self = Self::new("batch", "Job");
    pub const CLUSTER_POOL: Self = Self::new("hive.openshift.io", "ClusterPool");
    pub const CLUSTER_CLAIM: Self = Self::new("hive.openshift.io", "ClusterClaim");
    pub const CAPSULE_TENANT: Self = Self::new("capsule.clastix.io", "Tenant");
    pub const GRANT: Self = Self::new("tenure.dev", "Grant");
    pub const SCC: Self = Self::new(SECURITY_GROUP, "SecurityContextConstraints");
    pub const ROLE: Self = Self::new(RBAC_GROUP, "Role");
    pub const CLUSTER_ROLE: Self = Self::new(RBAC_GROUP, "ClusterRole");
    pub const ROLE_BINDING: Self = Self::new(RBAC_GROUP, "RoleBinding");
    pub const CLUSTER_ROLE_BINDING: Self = Self::new(RBAC_GROUP, "ClusterRoleBinding");

    pub const fn new(group: &'a str, name: &'a str) -> Self {
        Self { group, name }
    }

    pub fn of(api_version: &'a str, name: &'a str) -> Self {
        Self::new(
            api_version.split_once('/').map_or("", |(group, _)| group),
            name,
        )
    }
}
