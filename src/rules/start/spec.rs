//! The parts of a PodSpec that decide whether it starts.
//!
//! This is not `object::PodSpec`, for two reasons. The webhook parses that view for every pod, and
//! would pay for commands, variables and mounts that it never reads. And that view borrows from the
//! request as it was written, while this one is the pod after its SCC's changes, and is edited to
//! try other users.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

/// Declares a part of a PodSpec, in which any field may be missing or null.
macro_rules! part {
    ($name:ident { $($field:ident: $type:ty,)* }) => {
        #[derive(Clone, Default, Deserialize)]
        #[allow(clippy::struct_field_names, reason = "they are Kubernetes' names")]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct $name {
            $(#[serde(deserialize_with = "or_default")] pub $field: $type,)*
        }
    };
}

fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

part!(Spec {
    security_context: Context,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    volumes: Vec<Volume>,
    runtime_class_name: String,
    node_selector: BTreeMap<String, Value>,
    affinity: Value,
});
part!(Container {
    name: String,
    image: String,
    command: Vec<String>,
    args: Vec<String>,
    working_dir: String,
    env: Vec<Variable>,
    env_from: Vec<IgnoredAny>,
    ports: Vec<Port>,
    resources: Resources,
    volume_mounts: Vec<Mount>,
    termination_message_path: String,
    security_context: Context,
});
part!(Context {
    run_as_user: Option<i64>,
    run_as_group: Option<i64>,
    run_as_non_root: Option<bool>,
    fs_group: Option<i64>,
    supplemental_groups: Vec<i64>,
    supplemental_groups_policy: String,
    sysctls: Vec<Variable>,
    privileged: bool,
    allow_privilege_escalation: Option<bool>,
    read_only_root_filesystem: bool,
    capabilities: Capabilities,
});
part!(Capabilities { add: Vec<String>, drop: Vec<String>, });
part!(Variable { name: String, value: String, value_from: Option<IgnoredAny>, });
part!(Resources { limits: BTreeMap<String, Value>, claims: Vec<IgnoredAny>, });
part!(Port {
    container_port: i64,
});
part!(Mount {
    name: String,
    mount_path: String,
    read_only: bool,
});
part!(Volume {
    name: String,
    empty_dir: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
    config_map: Option<Projection>,
    secret: Option<Projection>,
    projected: Option<Projection>,
    persistent_volume_claim: Option<IgnoredAny>,
});
part!(Projection { default_mode: Option<i64>, items: Vec<Item>, sources: Vec<BTreeMap<String, Option<Projection>>>, });
part!(Item { mode: Option<i64>, });

impl Volume {
    /// Of a ConfigMap, a Secret or a projected volume.
    pub fn projection(&self) -> Option<&Projection> {
        let kinds = [&self.config_map, &self.secret, &self.projected];
        kinds.into_iter().flatten().next()
    }
}
