//! A Grant's `allow`: what its pods may have beyond their SCC.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::formats::{AbsolutePath, Line, SeLinuxLevel, SeLinuxName, SysctlOrPrefix};
use crate::model::scc::schema::{Capability, PodId, Port, ProcMount, VolumeField};
use crate::model::{Strippable, names};
use crate::text::matches_prefix_pattern;
use crate::yaml::emit;

/// The most that one key may list, and that Tenure suggests in all.
pub const MAX_ALLOWANCES: usize = 256;

/// Declares each key of `allow` once, for [`Allowance`] and for the document that users write.
macro_rules! allowances {
    (
        flags { $($(#[$flag_doc:meta])* $Flag:ident: $flag:ident = $value:literal,)* }
        lists { $($(#[$list_doc:meta])* $List:ident($type:ty): $list:ident as $schema:tt,)* }
    ) => {
        /// One flag of `allow`, or one item of one of its lists.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Allowance {
            $($Flag,)*
            $($List($type),)*
        }

        #[derive(Default, Deserialize, Serialize, JsonSchema)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        struct Document {
            $(
                $(#[$flag_doc])*
                #[serde(skip_serializing_if = "Option::is_none")]
                $flag: Option<bool>,
            )*
            $(
                $(#[$list_doc])*
                #[serde(skip_serializing_if = "Vec::is_empty")]
                #[schemars(with = $schema, length(max = MAX_ALLOWANCES))]
                $list: Vec<$type>,
            )*
        }

        impl From<Document> for Allow {
            fn from(document: Document) -> Self {
                let mut all = Vec::new();
                $(if document.$flag == Some($value) {
                    all.push(Allowance::$Flag);
                })*
                $(all.extend(document.$list.into_iter().map(Allowance::$List));)*
                all.shrink_to_fit();
                Self(all)
            }
        }

        impl From<Allow> for Document {
            fn from(allow: Allow) -> Self {
                let mut document = Self::default();
                for allowance in allow.0 {
                    match allowance {
                        $(Allowance::$Flag => document.$flag = Some($value),)*
                        $(Allowance::$List(item) => document.$list.push(item),)*
                    }
                }
                document
            }
        }
    };
}

allowances! {
    flags {
        /// If true, containers may be privileged.
        Privileged: privileged = true,
        /// If true, containers may set allowPrivilegeEscalation to true.
        PrivilegeEscalation: allow_privilege_escalation = true,
        /// If true, the pod may use the node's network.
        HostNetwork: host_network = true,
        /// If true, the pod may see the node's processes.
        #[serde(rename = "hostPID")]
        HostPid: host_pid = true,
        /// If true, the pod may share the node's IPC.
        #[serde(rename = "hostIPC")]
        HostIpc: host_ipc = true,
        /// If true, the pod needs no user namespace where its SCC requires one.
        HostUsers: host_users = true,
        /// If true, containers may be Windows host processes.
        HostProcess: host_process = true,
        /// If false, a container that is given no UID may run as root.
        RunAsRoot: run_as_non_root = false,
        /// If false, the root filesystem may be writable where the SCC forbids that.
        WritableRoot: read_only_root_filesystem = false,
    }
    lists {
        /// UIDs. The first is the default.
        RunAsUser(i64): run_as_user as "Vec<PodId>",
        /// The first is the group of containers that are given the first of runAsUser. No SCC refuses a group.
        RunAsGroup(i64): run_as_group as "Vec<PodId>",
        /// Groups that may own the pod's volumes. The first is the default.
        FsGroup(i64): fs_group as "Vec<PodId>",
        /// Groups beyond the SCC's ranges. The first is the default where the SCC has one.
        SupplementalGroup(i64): supplemental_groups as "Vec<PodId>",
        /// Windows accounts that count as root, such as ContainerAdministrator.
        RunAsUserName(Box<str>): run_as_user_name as "Vec<Line>",
        /// Capabilities that containers may add.
        Capability(Box<str>): capabilities as "Vec<Capability>",
        /// Ports that may be opened on the node.
        HostPort(i64): host_port as "Vec<Port>",
        /// Folders of the node that may be mounted, with all that is below them.
        HostPath(Box<HostPath>): host_path as "Vec<HostPath>",
        /// Other types of volume, such as nfs.
        Volume(Box<str>): volumes as "Vec<VolumeField>",
        /// Drivers of flex volumes.
        FlexVolume(Box<str>): flex_volume as "Vec<Line>",
        /// Sysctls, by name or by a prefix and a *.
        Sysctl(Box<str>): sysctls as "Vec<SysctlOrPrefix>",
        /// Seccomp profiles, as a pod writes them.
        SeccompProfile(Box<Profile>): seccomp_profile as "Vec<Profile>",
        /// AppArmor profiles, as a pod writes them.
        AppArmorProfile(Box<Profile>): app_armor_profile as "Vec<Profile>",
        /// SELinux labels. One with no level stands for the SCC's level too.
        SeLinuxOptions(Box<SeLinuxOptions>): se_linux_options as "Vec<SeLinuxOptions>",
        /// Values of procMount.
        ProcMount(Box<str>): proc_mount as "Vec<ProcMount>",
        /// Hosts that probes and lifecycle hooks may name.
        ProbeHost(Box<str>): probe_host as "Vec<Line>",
        /// Fields that get no default, so that they stay as the pod and its image have them.
        Unset(Unset): unset as "Vec<Unset>",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(from = "Document", into = "Document")]
pub struct Allow(Vec<Allowance>);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HostPath {
    /// /var/log covers /var/log/pods, but not /var/logs.
    #[schemars(with = "AbsolutePath")]
    pub path_prefix: String,
    /// If true, every mount of the volume must be read-only.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Profile {
    #[schemars(extend("enum" = ["RuntimeDefault", "Unconfined", "Localhost"]))]
    pub r#type: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(with = "Line")]
    pub localhost_profile: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SeLinuxOptions {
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

// The fields of a security context that an SCC may fill in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Unset {
    RunAsUser,
    FsGroup,
    SupplementalGroups,
    Capabilities,
    AllowPrivilegeEscalation,
    SeccompProfile,
    SeLinuxOptions,
}

impl Unset {
    pub fn field(self) -> &'static str {
        match self {
            Self::RunAsUser => "runAsUser",
            Self::FsGroup => "fsGroup",
            Self::SupplementalGroups => "supplementalGroups",
            Self::Capabilities => "capabilities",
            Self::AllowPrivilegeEscalation => "allowPrivilegeEscalation",
            Self::SeccompProfile => "seccompProfile",
            Self::SeLinuxOptions => "seLinuxOptions",
        }
    }
}

impl Allowance {
    /// Runtimes take a capability in either case, and some take the prefix `CAP_`.
    pub fn capability(written: &str) -> Self {
        let name = written.to_ascii_uppercase();
        Self::Capability(name.strip_prefix("CAP_").unwrap_or(&name).into())
    }

    /// Whether a pod that has this has `wanted` too.
    pub fn covers(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (Self::RunAsUser(0), Self::RunAsRoot) => true,
            (Self::Capability(own), Self::Capability(_)) if &**own == "ALL" => true,
            (Self::Volume(own), Self::FlexVolume(_)) => &**own == "flexVolume",
            (Self::HostPath(own), Self::HostPath(wanted)) => own.covers(wanted),
            (Self::Sysctl(pattern), Self::Sysctl(name)) => matches_prefix_pattern(pattern, name),
            (Self::RunAsUserName(own), Self::RunAsUserName(name)) => own.eq_ignore_ascii_case(name),
            _ => self == wanted,
        }
    }

    /// The field that could be stripped instead.
    pub fn strippable(&self) -> Option<Strippable> {
        match self {
            Self::RunAsUser(1..) => Some(Strippable::RunAsUser),
            Self::FsGroup(_) => Some(Strippable::FsGroup),
            Self::SeLinuxOptions(_) => Some(Strippable::SeLinuxOptions),
            _ => None,
        }
    }

    /// Whether it bears on what a pod is given, and not only on what a pod may ask for.
    pub fn shapes_defaults(&self) -> bool {
        matches!(
            self,
            Self::RunAsUser(_)
                | Self::RunAsGroup(_)
                | Self::FsGroup(_)
                | Self::SupplementalGroup(_)
                | Self::RunAsRoot
                | Self::Unset(_)
        )
    }

    /// Whether it lets a pod be root, reach the node, or out of what keeps it from the node.
    pub fn is_root_or_host_access(&self) -> bool {
        match self {
            Self::Capability(name) => !names::BASELINE_CAPABILITIES.contains(&&**name),
            Self::SeccompProfile(profile) | Self::AppArmorProfile(profile) => {
                profile.r#type == "Unconfined"
            }
            Self::RunAsUser(uid) => *uid == 0,
            Self::PrivilegeEscalation
            | Self::HostUsers
            | Self::WritableRoot
            | Self::RunAsGroup(_)
            | Self::FsGroup(_)
            | Self::SupplementalGroup(_)
            | Self::Volume(_)
            | Self::Unset(_) => false,
            _ => true,
        }
    }
}

impl HostPath {
    fn covers(&self, wanted: &Self) -> bool {
        fn steps(path: &str) -> impl Iterator<Item = &str> {
            path.split('/').filter(|step| !matches!(*step, "" | "."))
        }
        let path = &wanted.path_prefix;
        // Where a path with `..` or with no root leads is unknown, so only `/` covers it.
        let is_plain = path.starts_with('/') && !steps(path).any(|step| step == "..");
        let mut below = steps(path);
        let is_within = steps(&self.path_prefix).all(|step| is_plain && below.next() == Some(step));
        is_within && (wanted.read_only || !self.read_only)
    }
}

impl Allow {
    pub const NOTHING: &Self = &Self(Vec::new());

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Allowance> + Clone {
        self.0.iter()
    }

    pub fn covers(&self, wanted: &Allowance) -> bool {
        self.iter().any(|own| own.covers(wanted))
    }

    /// Adds an allowance, unless it is covered already, and drops those that it covers.
    pub fn add(&mut self, wanted: Allowance) {
        if !self.covers(&wanted) {
            self.0.retain(|own| !wanted.covers(own));
            self.0.push(wanted);
        }
    }

    /// Whether a field of a security context, or a part of one, gets no default.
    pub fn leaves_unset(&self, pointer: &str) -> bool {
        let field = || pointer.split('/').next();
        self.iter()
            .any(|own| matches!(own, Allowance::Unset(unset) if Some(unset.field()) == field()))
    }

    /// One of the lists of IDs, such as [`Allowance::FsGroup`].
    pub fn ids(&self, list: fn(i64) -> Allowance) -> impl Iterator<Item = i64> {
        self.iter().filter_map(move |own| match *own {
            Allowance::RunAsUser(id)
            | Allowance::RunAsGroup(id)
            | Allowance::FsGroup(id)
            | Allowance::SupplementalGroup(id) => (list(id) == *own).then_some(id),
            _ => None,
        })
    }
}

impl FromIterator<Allowance> for Allow {
    fn from_iter<I: IntoIterator<Item = Allowance>>(allowances: I) -> Self {
        Self(allowances.into_iter().collect())
    }
}

/// One line, such as `{capabilities: [CHOWN], runAsUser: [999]}`.
impl fmt::Display for Allow {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let value: Value = serde_json::to_value(self).map_err(|_| fmt::Error)?;
        formatter.write_str(&emit::inline(&value))
    }
}
