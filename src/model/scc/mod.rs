//! One SCC, read from the `security.openshift.io/v1` format with its own defaults applied.
//!
//! Reading is lenient, as a cluster's SCC may be newer than this build. The `schemars` attributes
//! give the stricter schema that an SCC in the config must meet first.

pub mod schema;
mod score;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::formats::{Line, SeLinuxLevel, SeLinuxName, SeccompProfile, SysctlOrPrefix, UserName};
use super::scc::schema::{
    Capability, CapabilityOrAny, FixedOrAny, Id, UserNamespaceLevel, VolumeType,
};
use super::{IdRange, names};
use crate::object::Kind;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Document")]
pub struct Scc {
    pub name: Arc<str>,
    pub priority: i64,
    /// Lower is stricter.
    pub score: i64,
    pub spec: Spec,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["runAsUser", "seLinuxContext"]))]
pub struct Spec {
    pub allow_privileged_container: Flag,
    pub allow_host_dir_volume_plugin: Flag,
    pub allow_host_network: Flag,
    pub allow_host_ports: Flag,
    #[serde(rename = "allowHostPID")]
    pub allow_host_pid: Flag,
    #[serde(rename = "allowHostIPC")]
    pub allow_host_ipc: Flag,
    pub read_only_root_filesystem: Flag,
    pub allow_privilege_escalation: Option<bool>,
    pub default_allow_privilege_escalation: Option<bool>,
    /// After reading: a level that this build doesn't know has become `RequirePodLevel`.
    #[schemars(with = "UserNamespaceLevel")]
    pub user_namespace_level: Option<String>,
    #[schemars(with = "Vec<CapabilityOrAny>")]
    pub allowed_capabilities: Names,
    #[schemars(with = "Vec<Capability>")]
    pub default_add_capabilities: Names,
    #[schemars(with = "Vec<Capability>")]
    pub required_drop_capabilities: Names,
    #[schemars(with = "Vec<SeccompProfile>")]
    pub seccomp_profiles: Names,
    #[schemars(with = "Vec<SysctlOrPrefix>")]
    pub allowed_unsafe_sysctls: Names,
    #[schemars(with = "Vec<SysctlOrPrefix>")]
    pub forbidden_sysctls: Names,
    pub allowed_flex_volumes: OrEmpty<Vec<FlexDriver>>,
    /// After reading: never `None`, and with `hostPath` exactly where the plugin is allowed.
    #[schemars(with = "Vec<VolumeType>")]
    pub volumes: Option<Vec<String>>,
    pub run_as_user: OrEmpty<UserStrategy>,
    pub se_linux_context: OrEmpty<SeLinuxStrategy>,
    pub fs_group: OrEmpty<GroupStrategy>,
    pub supplemental_groups: OrEmpty<GroupStrategy>,
    #[schemars(with = "Vec<UserName>")]
    pub users: Names,
    #[schemars(with = "Vec<Line>")]
    pub groups: Names,
}

pub type Flag = OrEmpty<bool>;
pub type Names = OrEmpty<Vec<String>>;

/// OpenShift writes null for what is empty.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct OrEmpty<T>(T);

impl<T> std::ops::Deref for OrEmpty<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> std::ops::DerefMut for OrEmpty<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl Names {
    pub fn has(&self, wanted: &str) -> bool {
        self.iter().any(|name| name == wanted)
    }
}

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for OrEmpty<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.unwrap_or_default()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Strategy {
    RunAsAny,
    MustRunAsNonRoot,
    MustRunAsRange,
    MustRunAs,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserStrategy {
    #[schemars(with = "Strategy")]
    pub r#type: Option<Strategy>,
    #[schemars(with = "Option<Id>")]
    pub uid: Option<i64>,
    #[schemars(with = "Option<Id>")]
    pub uid_range_min: Option<i64>,
    #[schemars(with = "Option<Id>")]
    pub uid_range_max: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["type"]))]
pub struct SeLinuxStrategy {
    #[schemars(with = "FixedOrAny")]
    pub r#type: Option<Strategy>,
    pub se_linux_options: OrEmpty<SeLinuxLabel>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct SeLinuxLabel {
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(with = "SeLinuxName")]
    pub user: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(with = "SeLinuxName")]
    pub role: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(with = "SeLinuxName")]
    pub r#type: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schemars(with = "SeLinuxLevel")]
    pub level: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct GroupStrategy {
    #[schemars(with = "FixedOrAny")]
    pub r#type: Option<Strategy>,
    #[schemars(with = "Vec<schema::Range>")]
    pub ranges: OrEmpty<Vec<IdRange>>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct FlexDriver {
    #[schemars(with = "Line")]
    pub driver: String,
}

#[derive(Deserialize, JsonSchema)]
struct Document {
    #[serde(rename = "apiVersion")]
    #[schemars(with = "Option<String>", extend("enum" = ["security.openshift.io/v1"]))]
    _api_version: Option<IgnoredAny>,
    #[serde(rename = "kind")]
    #[schemars(with = "Option<String>", extend("enum" = ["SecurityContextConstraints"]))]
    _kind: Option<IgnoredAny>,
    #[schemars(with = "schema::Metadata")]
    metadata: Name,
    #[schemars(range(min = i32::MIN, max = i32::MAX))]
    priority: Option<i64>,
    #[serde(flatten)]
    spec: Spec,
}

#[derive(Deserialize)]
struct Name {
    name: Arc<str>,
}

impl TryFrom<Document> for Scc {
    type Error = &'static str;

    fn try_from(document: Document) -> Result<Self, Self::Error> {
        document.spec.check()?;
        let priority = document.priority.unwrap_or(0);
        Ok(Self::new(document.metadata.name, priority, document.spec))
    }
}

impl Scc {
    pub fn new(name: Arc<str>, priority: i64, mut spec: Spec) -> Self {
        spec.settle_volumes();
        spec.settle_user_namespace_level();
        Self {
            name,
            priority,
            score: score::of(&spec),
            spec,
        }
    }

    /// The object, ready to apply.
    pub fn to_object(&self) -> Value {
        let mut object = json!({
            "apiVersion": format!("{}/v1", names::SECURITY_GROUP),
            "kind": Kind::SCC.name,
            "metadata": {"name": &*self.name},
            "priority": self.priority,
        });
        let mut spec = self.spec.clone();
        for groups in [&mut spec.fs_group, &mut spec.supplemental_groups] {
            groups.r#type.get_or_insert(Strategy::RunAsAny);
        }
        // A merge leaves out what is null.
        json_patch::merge(&mut object, &json!(spec));
        object
    }
}

/// How SCCs spell a field of a pod's volume.
pub fn volume_type(field: &str) -> &str {
    match field {
        "cephfs" => "cephFS",
        "storageos" => "storageOS",
        "vsphereVolume" => "vsphere",
        other => other,
    }
}

impl Spec {
    fn check(&self) -> Result<(), &'static str> {
        let any_or_fixed = |strategy| matches!(strategy, Strategy::RunAsAny | Strategy::MustRunAs);
        let user = &self.run_as_user;
        match user.r#type {
            None => return Err("runAsUser.type is required"),
            Some(Strategy::MustRunAs) if user.uid.is_none() => {
                return Err("runAsUser.type MustRunAs needs a uid");
            }
            Some(_) => {}
        }
        if !self.se_linux_context.r#type.is_some_and(any_or_fixed) {
            return Err("seLinuxContext.type must be MustRunAs or RunAsAny");
        }
        if ![&self.fs_group, &self.supplemental_groups]
            .iter()
            .all(|groups| groups.r#type.is_none_or(any_or_fixed))
        {
            return Err("the type of fsGroup and supplementalGroups must be MustRunAs or RunAsAny");
        }
        Ok(())
    }

    /// `allowHostDirVolumePlugin` overrules the list.
    fn settle_volumes(&mut self) {
        let volumes = self.volumes.get_or_insert_with(|| vec!["*".to_owned()]);
        volumes.retain(|name| name != "hostPath" && name != "none");
        if *self.allow_host_dir_volume_plugin {
            volumes.push("hostPath".to_owned());
        }
    }

    /// Such an SCC may allow root because it counts on a user namespace, so assume that it does.
    fn settle_user_namespace_level(&mut self) {
        if let Some(level) = &mut self.user_namespace_level
            && !matches!(level.as_str(), "" | "AllowHostLevel")
        {
            "RequirePodLevel".clone_into(level);
        }
    }

    pub fn volume_types(&self) -> impl Iterator<Item = &str> {
        self.volumes.iter().flatten().map(String::as_str)
    }

    pub fn lists_volume(&self, name: &str) -> bool {
        self.volume_types().any(|listed| listed == name)
    }
}
