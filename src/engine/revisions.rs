//! Which of a workload's revisions can still make pods, and which one a pod comes from.

use crate::object::{Invalid, Item, Kind, List, Metadata, Text, view};

const STATEFUL_SET_REVISION: &str = "controller-revision-hash";

/// Tells whether a pod was made from its owner's present template.
#[derive(Default)]
pub(super) enum Revision {
    /// The template is never changed.
    Only,
    /// The label and value of the pods that were.
    Labelled(&'static str, String),
    #[default]
    Unknown,
}

/// Why a StatefulSet makes some lost pods again from its old template, after `newVersionedStatefulSetPod` in
/// <https://github.com/kubernetes/kubernetes/blob/master/pkg/controller/statefulset/stateful_set_utils.go>.
#[derive(Clone, Copy, Default)]
pub(super) struct HeldBack {
    /// The ordinals below this.
    end: i64,
    pub partition: i64,
    /// It has the type `RollingUpdate` and no block of that name. Then each pod waits for its turn.
    pub lacks_partition: bool,
    pub has_old_revision: bool,
}

view! {
    struct StatefulSetSpec<'a> {
        update_strategy: Option<UpdateStrategy<'a>>,
        ordinals: Option<Ordinals>,
    }
}

view! {
    struct UpdateStrategy<'a> {
        r#type: Text<'a>,
        rolling_update: Option<RollingUpdate>,
    }
}

#[derive(Debug, serde::Deserialize)]
struct RollingUpdate {
    partition: Option<i64>,
}

#[derive(Debug, serde::Deserialize)]
struct Ordinals {
    start: Option<i64>,
}

view! {
    struct StatefulSetStatus<'a> {
        current_revision: Text<'a>,
        update_revision: Text<'a>,
        current_replicas: Option<i64>,
    }
}

view! {
    struct JobStatus<'a> {
        conditions: List<Condition<'a>>,
    }
}

view! {
    struct Condition<'a> {
        r#type: Text<'a>,
        status: Text<'a>,
    }
}

#[derive(Default, serde::Deserialize)]
struct Scale {
    replicas: Option<i64>,
}

impl Revision {
    pub fn of(workload: Item) -> Result<Self, Invalid> {
        Ok(match workload.kind {
            Kind::REPLICA_SET | Kind::REPLICATION_CONTROLLER | Kind::JOB => Self::Only,
            Kind::STATEFUL_SET => {
                let status: StatefulSetStatus = workload.object.field("status")?;
                Self::Labelled(STATEFUL_SET_REVISION, status.update_revision.to_string())
            }
            _ => match workload
                .meta()
                .annotation("deprecated.daemonset.template.generation")
            {
                Some(generation) => {
                    Self::Labelled("pod-template-generation", generation.to_owned())
                }
                None => Self::Unknown,
            },
        })
    }

    pub fn is_that_of(&self, pod: &Metadata) -> bool {
        match self {
            Self::Only => true,
            Self::Labelled(label, value) => pod.label(label) == Some(value),
            Self::Unknown => false,
        }
    }
}

impl HeldBack {
    pub fn of(workload: Item) -> Result<Self, Invalid> {
        if workload.kind != Kind::STATEFUL_SET {
            return Ok(Self::default());
        }
        let spec: StatefulSetSpec = workload.object.field("spec")?;
        let status: StatefulSetStatus = workload.object.field("status")?;
        let strategy = spec.update_strategy.unwrap_or_default();
        let lacks_partition =
            strategy.r#type == "RollingUpdate" && strategy.rolling_update.is_none();
        let partition = strategy.rolling_update.and_then(|own| own.partition);
        let count = if lacks_partition {
            status.current_replicas
        } else {
            partition
        };
        let start = spec.ordinals.and_then(|own| own.start).unwrap_or(0);
        Ok(Self {
            end: start.saturating_add(count.unwrap_or(0)),
            partition: partition.unwrap_or(0),
            lacks_partition,
            has_old_revision: status.current_revision != status.update_revision,
        })
    }

    /// Whether this pod would come back from the old template.
    pub fn holds(self, pod: &Metadata) -> bool {
        let ordinal = pod.name.rsplit('-').next().and_then(|end| end.parse().ok());
        self.has_old_revision && ordinal.is_some_and(|ordinal: i64| ordinal < self.end)
    }
}

/// An old ReplicaSet, or a Job that has ended.
pub(super) fn makes_no_more_pods(item: Item) -> Result<bool, Invalid> {
    if item.is_managed_replica_set() {
        return Ok(item.object.field::<Scale>("spec")?.replicas == Some(0));
    }
    if item.kind != Kind::JOB {
        return Ok(false);
    }
    let status: JobStatus = item.object.field("status")?;
    let has_ended = |own: &Condition| {
        own.status == "True" && matches!(own.r#type.as_str(), "Complete" | "Failed")
    };
    Ok(status.conditions.iter().any(has_ended))
}
