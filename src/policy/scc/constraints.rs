//! One SCC, read from the `security.openshift.io/v1` format with its own defaults applied.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};

use super::IdRange;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Document")]
pub struct Scc {
    pub name: Arc<str>,
    pub priority: i64,
    /// Lower is stricter.
    pub score: i64,
    pub spec: Spec,
    /// Live SCCs may have newer fields; in the config one is a typing error.
    pub unknown_key: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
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
    pub user_namespace_level: Option<String>,
    pub allowed_capabilities: Names,
    pub default_add_capabilities: Names,
    pub required_drop_capabilities: Names,
    pub seccomp_profiles: Names,
    pub allowed_unsafe_sysctls: Names,
    pub forbidden_sysctls: Names,
    pub allowed_flex_volumes: OrEmpty<Vec<FlexDriver>>,
    /// After reading: never `None`, and with `hostPath` exactly where the plugin is allowed.
    pub volumes: Option<Vec<String>>,
    pub run_as_user: OrEmpty<UserStrategy>,
    pub se_linux_context: OrEmpty<SeLinuxStrategy>,
    pub fs_group: OrEmpty<GroupStrategy>,
    pub supplemental_groups: OrEmpty<GroupStrategy>,
    pub users: Names,
    pub groups: Names,
}

pub type Flag = OrEmpty<bool>;
pub type Names = OrEmpty<Vec<String>>;

/// OpenShift writes null for what is empty.
#[derive(Clone, Debug, Default)]
pub struct OrEmpty<T>(T);

impl<T> std::ops::Deref for OrEmpty<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Strategy {
    RunAsAny,
    MustRunAsNonRoot,
    MustRunAsRange,
    MustRunAs,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UserStrategy {
    pub r#type: Option<Strategy>,
    pub uid: Option<i64>,
    pub uid_range_min: Option<i64>,
    pub uid_range_max: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SeLinuxStrategy {
    pub r#type: Option<Strategy>,
    pub se_linux_options: OrEmpty<SeLinuxLabel>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct SeLinuxLabel {
    pub user: String,
    pub role: String,
    pub r#type: String,
    pub level: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct GroupStrategy {
    pub r#type: Option<Strategy>,
    pub ranges: OrEmpty<Vec<IdRange>>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct FlexDriver {
    pub driver: String,
}

#[derive(Deserialize)]
struct Document {
    metadata: Name,
    priority: Option<i64>,
    #[serde(flatten)]
    spec: Spec,
    #[serde(flatten)]
    rest: BTreeMap<String, serde_json::Value>,
}

#[derive(Deserialize)]
struct Name {
    name: Arc<str>,
}

impl TryFrom<Document> for Scc {
    type Error = &'static str;

    fn try_from(document: Document) -> Result<Self, Self::Error> {
        let mut spec = document.spec;
        spec.check()?;
        spec.settle_volumes();
        Ok(Self {
            name: document.metadata.name,
            priority: document.priority.unwrap_or(0),
            score: super::score::of(&spec),
            spec,
            unknown_key: document.rest.into_keys().find(|key| key != "apiVersion" && key != "kind"),
        })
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
        if ![&self.fs_group, &self.supplemental_groups].iter().all(|groups| groups.r#type.is_none_or(any_or_fixed)) {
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

    pub fn volume_types(&self) -> impl Iterator<Item = &str> {
        self.volumes.iter().flatten().map(String::as_str)
    }

    pub fn lists_volume(&self, name: &str) -> bool {
        self.volume_types().any(|listed| listed == name)
    }
}
