//! What the kubelet reports of a stored pod. Admission never reads it.

use super::{Invalid, List, Object, Text, parse};

view! {
    pub struct PodStatus<'a> {
        phase: Text<'a>,
        init_container_statuses: List<ContainerStatus<'a>>,
        container_statuses: List<ContainerStatus<'a>>,
    }
}

view! {
    struct ContainerStatus<'a> {
        name: Text<'a>,
        user: Option<ContainerUser>,
    }
}

view! {
    struct WithStatus<'a> {
        status: Option<PodStatus<'a>>,
    }
}

#[derive(Debug, serde::Deserialize)]
struct ContainerUser {
    linux: Option<LinuxUser>,
}

/// The IDs of a container's first process.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
pub struct LinuxUser {
    pub uid: i64,
    pub gid: i64,
}

impl<'a> PodStatus<'a> {
    pub fn of(pod: &Object<'a>) -> Result<Self, Invalid> {
        let read: WithStatus = parse(pod.pod_json.unwrap_or("{}"), "")?;
        Ok(read.status.unwrap_or_default())
    }

    /// Whether none of its containers will start again.
    pub fn is_finished(&self) -> bool {
        self.phase == "Succeeded" || self.phase == "Failed"
    }

    /// By the container's name. The kubelet has it from the runtime, so it is missing until the container
    /// is created. It is also missing if the runtime doesn't tell, or `SupplementalGroupsPolicy` is off.
    pub fn users(&self) -> impl Iterator<Item = (&str, LinuxUser)> {
        let statuses = self.init_container_statuses.iter();
        statuses
            .chain(self.container_statuses.iter())
            .filter_map(|status| Some((status.name.as_str(), status.user.as_ref()?.linux?)))
    }
}
