//! The parts of a pod that bear on its SCC.

use super::{Fields, List, Metadata, Text};
use crate::raw_json::RawJson;

view! {
    /// A pod, or a workload's template for one.
    pub struct Pod<'a> {
        pub metadata: Option<Metadata<'a>>,
        pub spec: Option<Box<PodSpec<'a>>>,
    }
}

view! {
    pub struct PodSpec<'a> {
        pub service_account_name: Text<'a>,
        /// The old spelling, which the API server still honours.
        pub service_account: Text<'a>,
        pub automount_service_account_token: Option<bool>,
        pub host_network: Option<bool>,
        #[serde(rename = "hostPID")]
        pub host_pid: Option<bool>,
        #[serde(rename = "hostIPC")]
        pub host_ipc: Option<bool>,
        pub host_users: Option<bool>,
        pub os: Option<Named<'a>>,
        /// This and `affinity` are parsed only if they mention Windows.
        pub node_selector: Option<RawJson<'a>>,
        pub affinity: Option<RawJson<'a>>,
        pub security_context: Option<SecurityContext<'a>>,
        pub init_containers: List<Container<'a>>,
        pub containers: List<Container<'a>>,
        pub ephemeral_containers: List<Container<'a>>,
        /// Kept as fields, so that a type of volume that we don't know is still seen.
        pub volumes: List<Fields<'a>>,
    }
}

impl PodSpec<'_> {
    pub fn account(&self) -> &str {
        let written = [&self.service_account_name, &self.service_account];
        written
            .into_iter()
            .find(|name| !name.is_empty())
            .map_or("default", Text::as_str)
    }

    pub fn names_account(&self) -> bool {
        !self.service_account_name.is_empty() || !self.service_account.is_empty()
    }

    /// By `os` alone. `Subject::is_windows` also goes by where the pod can be scheduled.
    pub fn is_windows(&self) -> bool {
        self.os.as_ref().is_some_and(|os| os.name == "windows")
    }
}

view! {
    pub struct Container<'a> {
        pub name: Text<'a>,
        pub image: Text<'a>,
        pub security_context: Option<Box<SecurityContext<'a>>>,
        pub ports: List<Port<'a>>,
        /// Parsed only for a pod with a `hostPath`.
        pub volume_mounts: Option<RawJson<'a>>,
        pub liveness_probe: Option<Handler<'a>>,
        pub readiness_probe: Option<Handler<'a>>,
        pub startup_probe: Option<Handler<'a>>,
        pub lifecycle: Option<Box<Lifecycle<'a>>>,
    }
}

view! {
    /// A pod's or a container's. Each rule reads only the fields that exist at its level.
    #[derive(PartialEq)]
    pub struct SecurityContext<'a> {
        pub run_as_user: Option<i64>,
        pub run_as_group: Option<i64>,
        pub run_as_non_root: Option<bool>,
        pub se_linux_options: Option<SeLinuxOptions<'a>>,
        pub seccomp_profile: Option<Profile<'a>>,
        pub app_armor_profile: Option<Profile<'a>>,
        pub windows_options: Option<WindowsOptions<'a>>,
        pub fs_group: Option<i64>,
        pub fs_group_change_policy: Option<Text<'a>>,
        pub supplemental_groups: List<i64>,
        pub sysctls: List<Named<'a>>,
        pub privileged: Option<bool>,
        pub allow_privilege_escalation: Option<bool>,
        pub read_only_root_filesystem: Option<bool>,
        pub capabilities: Option<Capabilities<'a>>,
        pub proc_mount: Text<'a>,
    }
}

impl SecurityContext<'_> {
    pub fn is_host_process(&self) -> bool {
        self.windows_options
            .as_ref()
            .is_some_and(|options| options.host_process == Some(true))
    }

    pub fn windows_user(&self) -> Option<&str> {
        self.windows_options
            .as_ref()
            .map(|options| options.run_as_user_name.as_str())
            .filter(|name| !name.is_empty())
    }
}

/// So that an update's security contexts can be compared with the stored ones.
impl<T: PartialEq> PartialEq for List<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

view! {
    #[derive(PartialEq)]
    pub struct SeLinuxOptions<'a> {
        pub user: Text<'a>,
        pub role: Text<'a>,
        pub r#type: Text<'a>,
        pub level: Text<'a>,
    }
}

view! {
    #[derive(PartialEq)]
    pub struct Profile<'a> {
        pub r#type: Text<'a>,
        pub localhost_profile: Text<'a>,
    }
}

view! {
    #[derive(PartialEq)]
    pub struct WindowsOptions<'a> {
        pub run_as_user_name: Text<'a>,
        pub host_process: Option<bool>,
    }
}

view! {
    #[derive(PartialEq)]
    pub struct Capabilities<'a> {
        pub add: List<Text<'a>>,
        pub drop: List<Text<'a>>,
    }
}

view! {
    pub struct Port<'a> {
        pub name: Text<'a>,
        pub container_port: Option<i64>,
        pub host_port: Option<i64>,
    }
}

view! {
    pub struct VolumeMount<'a> {
        pub name: Text<'a>,
        pub read_only: Option<bool>,
    }
}

view! {
    pub struct Lifecycle<'a> {
        pub post_start: Option<Handler<'a>>,
        pub pre_stop: Option<Handler<'a>>,
    }
}

view! {
    /// A probe or a lifecycle hook.
    pub struct Handler<'a> {
        pub http_get: Option<Endpoint<'a>>,
        pub tcp_socket: Option<Endpoint<'a>>,
    }
}

view! {
    pub struct Endpoint<'a> {
        pub host: Text<'a>,
    }
}

view! {
    #[derive(PartialEq)]
    pub struct Named<'a> {
        pub name: Text<'a>,
    }
}

view! {
    /// One of the `matchExpressions` of a label selector or a node selector.
    pub struct Requirement<'a> {
        pub key: Text<'a>,
        pub operator: Text<'a>,
        pub values: List<Text<'a>>,
    }
}
