//! What the fields of an SCC may hold in the config, and those of a Grant anywhere.
//!
//! These types only describe, through `#[schemars(with = "...")]`. An SCC from a cluster or a
//! manifest is not held to them, as it may be newer than this build.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde_json::{Map, Value};

use crate::model::formats::DnsSubdomain;

#[rustfmt::skip]
const CAPABILITIES: [&str; 42] = [
    "ALL", "AUDIT_CONTROL", "AUDIT_READ", "AUDIT_WRITE", "BLOCK_SUSPEND", "BPF", "CHECKPOINT_RESTORE", "CHOWN",
    "DAC_OVERRIDE", "DAC_READ_SEARCH", "FOWNER", "FSETID", "IPC_LOCK", "IPC_OWNER", "KILL", "LEASE",
    "LINUX_IMMUTABLE", "MAC_ADMIN", "MAC_OVERRIDE", "MKNOD", "NET_ADMIN", "NET_BIND_SERVICE", "NET_BROADCAST",
    "NET_RAW", "PERFMON", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYSLOG", "SYS_ADMIN", "SYS_BOOT", "SYS_CHROOT",
    "SYS_MODULE", "SYS_NICE", "SYS_PACCT", "SYS_PTRACE", "SYS_RAWIO", "SYS_RESOURCE", "SYS_TIME", "SYS_TTY_CONFIG",
    "WAKE_ALARM",
];

/// As SCCs spell them. A pod writes `cephfs`, `storageos` and `vsphereVolume`.
#[rustfmt::skip]
const VOLUME_TYPES: [&str; 32] = [
    "*", "none", "awsElasticBlockStore", "azureDisk", "azureFile", "cephFS", "cinder", "configMap", "csi",
    "downwardAPI", "emptyDir", "ephemeral", "fc", "flexVolume", "flocker", "gcePersistentDisk", "gitRepo",
    "glusterfs", "hostPath", "image", "iscsi", "nfs", "persistentVolumeClaim", "photonPersistentDisk",
    "portworxVolume", "projected", "quobyte", "rbd", "scaleIO", "secret", "storageOS", "vsphere",
];

/// As pods spell them, but for `hostPath`. These are what an SCC's `*` stands for where it excludes that.
#[rustfmt::skip]
pub const VOLUME_FIELDS: [&str; 29] = [
    "awsElasticBlockStore", "azureDisk", "azureFile", "cephfs", "cinder", "configMap", "csi", "downwardAPI",
    "emptyDir", "ephemeral", "fc", "flexVolume", "flocker", "gcePersistentDisk", "gitRepo", "glusterfs", "image",
    "iscsi", "nfs", "persistentVolumeClaim", "photonPersistentDisk", "portworxVolume", "projected", "quobyte",
    "rbd", "scaleIO", "secret", "storageos", "vsphereVolume",
];

#[derive(JsonSchema)]
#[schemars(extend("enum" = VOLUME_FIELDS))]
pub struct VolumeField(pub String);

#[derive(JsonSchema)]
pub enum ProcMount {
    Unmasked,
}

#[derive(JsonSchema)]
pub struct Port(#[schemars(range(min = 1))] pub u16);

#[derive(JsonSchema)]
#[schemars(extend("enum" = CAPABILITIES.as_slice()))]
pub struct Capability(pub String);

#[derive(JsonSchema)]
#[schemars(extend("enum" = [["*"].as_slice(), &CAPABILITIES].concat()))]
pub struct CapabilityOrAny(pub String);

#[derive(JsonSchema)]
#[schemars(extend("enum" = VOLUME_TYPES))]
pub struct VolumeType(pub String);

/// The strategies for groups and for SELinux.
#[derive(JsonSchema)]
pub enum FixedOrAny {
    MustRunAs,
    RunAsAny,
}

#[derive(JsonSchema)]
pub enum UserNamespaceLevel {
    AllowHostLevel,
    RequirePodLevel,
}

/// A UID or a GID.
#[derive(JsonSchema)]
pub struct Id(#[schemars(range(max = u32::MAX))] pub u32);

/// A UID or a GID that the API server takes in a pod.
#[derive(JsonSchema)]
pub struct PodId(#[schemars(range(max = i32::MAX))] pub u32);

#[derive(JsonSchema)]
pub struct Range {
    pub min: Id,
    pub max: Id,
}

/// Only the name has an effect. The rest lets the output of `kubectl get` be pasted in.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Metadata {
    pub name: DnsSubdomain,
    pub annotations: Option<BTreeMap<String, Option<String>>>,
    pub labels: Option<BTreeMap<String, Option<String>>>,
    pub creation_timestamp: Option<String>,
    pub finalizers: Option<Vec<String>>,
    pub generation: Option<i64>,
    pub managed_fields: Option<Vec<Map<String, Value>>>,
    pub namespace: Option<String>,
    pub owner_references: Option<Vec<Map<String, Value>>>,
    pub resource_version: Option<String>,
    pub self_link: Option<String>,
    pub uid: Option<String>,
}
