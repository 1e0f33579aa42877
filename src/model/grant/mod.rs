//! Which pods may depart from `restricted-v2`, how, why and until when.

mod allow;
mod selector;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use allow::{Allow, Allowance, HostPath, MAX_ALLOWANCES, Profile, SeLinuxOptions, Unset};
pub use selector::{Expression, Operator, PodSelector};

use super::formats::{DnsLabel, DnsSubdomain, TimeText, WorkloadName};
use super::names;
use crate::object::{Item, Kind, Metadata};
use crate::text::matches_prefix_pattern;

pub const API_VERSION: &str = "tenure.dev/v1alpha1";
/// How long before its end a Grant is warned of.
pub const NOTICE: SignedDuration = SignedDuration::from_hours(14 * 24);

/// Gives the present time, which nothing below the engine may look up for itself.
pub type Clock = fn() -> Timestamp;

/// A `Grant` object, or an entry of the config's `grants`.
#[derive(Clone, Debug)]
pub struct Grant {
    /// The object's name. An entry of the config has one that no object can: `config:INDEX`.
    pub name: Arc<str>,
    /// The name of the SCC that it makes, such as `restricted-v2+shop-postgres`.
    pub scc_name: Arc<str>,
    pub spec: GrantSpec,
}

/// Which pods may depart from an SCC, how, why and until when.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GrantSpec {
    /// The namespace of the pods. Whoever can create pods there can use the Grant.
    #[schemars(with = "DnsLabel")]
    pub namespace: String,
    /// Only pods with this service account. Absent means any.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<DnsSubdomain>")]
    pub service_account: Option<String>,
    /// Only pods with these labels. The Grant is then tried before any SCC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_selector: Option<PodSelector>,
    /// Only the pods of this workload, such as CronJob/backup. The Grant is then tried before any SCC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<WorkloadName>")]
    pub workload: Option<String>,
    /// The SCC to start from. Absent means restricted-v2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scc: Option<String>,
    /// What the pods may have beyond that SCC.
    #[serde(default, skip_serializing_if = "Allow::is_empty")]
    pub allow: Allow,
    /// If true, allow.runAsUser gives no default: a container that names no UID gets the SCC's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep_default_user: bool,
    /// Why the pods need it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// From this time on, it admits no new pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<TimeText>")]
    pub expires: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Validity {
    Valid,
    /// It ends within [`NOTICE`].
    Expiring(Timestamp),
    Expired(Timestamp),
}

/// What a Grant can tell a pod by.
#[derive(Clone, Copy)]
pub struct PodIdentity<'a> {
    pub namespace: &'a str,
    pub account: &'a str,
    /// Of the pod, or of the template that it will be made from.
    pub meta: &'a Metadata<'a>,
    /// The pod itself, or the workload that has the template.
    pub holder: Item<'a>,
}

impl Grant {
    const CONFIG_PREFIX: &str = "config:";

    pub fn new(name: &str, spec: GrantSpec) -> Self {
        let scc_name = if spec.allow.is_empty() {
            spec.scc().into()
        } else {
            [spec.scc(), "+", name].concat().into()
        };
        Self {
            name: name.into(),
            scc_name,
            spec,
        }
    }

    pub fn from_config(index: usize, spec: GrantSpec) -> Self {
        Self::new(&format!("{}{index}", Self::CONFIG_PREFIX), spec)
    }

    pub fn is_from_config(&self) -> bool {
        self.name.starts_with(Self::CONFIG_PREFIX)
    }

    pub fn validity(&self, clock: Clock) -> Validity {
        let Some(end) = self.spec.expires else {
            return Validity::Valid;
        };
        let left = clock().duration_until(end);
        if !left.is_positive() {
            Validity::Expired(end)
        } else if left <= NOTICE {
            Validity::Expiring(end)
        } else {
            Validity::Valid
        }
    }

    pub fn is_expired(&self, clock: Clock) -> bool {
        matches!(self.validity(clock), Validity::Expired(_))
    }

    /// The object, ready to apply.
    pub fn to_object(&self) -> Value {
        json!({
            "apiVersion": API_VERSION,
            "kind": Kind::GRANT.name,
            "metadata": {"name": &*self.name},
            "spec": self.spec,
        })
    }
}

impl std::fmt::Display for Grant {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.name.strip_prefix(Self::CONFIG_PREFIX) {
            Some(index) => write!(formatter, "grants[{index}] in Tenure's config"),
            None => write!(formatter, "Grant {}", self.name),
        }
    }
}

impl GrantSpec {
    pub fn scc(&self) -> &str {
        self.scc.as_deref().unwrap_or(names::DEFAULT_SCC)
    }

    /// Whether it picks out some pods, and so is tried first for them.
    pub fn is_targeted(&self) -> bool {
        self.pod_selector.is_some() || self.workload.is_some()
    }

    /// Whether all that it does is to make an SCC usable, as a binding does.
    pub fn is_plain(&self) -> bool {
        !self.is_targeted() && self.allow.is_empty()
    }

    pub fn selects(&self, pod: PodIdentity) -> bool {
        let is_its_workload = |wanted: &str| {
            let (kind, pattern) = wanted.split_once('/').unwrap_or_default();
            pod.workloads()
                .any(|own| own.0 == kind && matches_prefix_pattern(pattern, own.1))
        };
        self.namespace == pod.namespace
            && (self.service_account.as_deref()).is_none_or(|account| account == pod.account)
            && (self.pod_selector.as_ref()).is_none_or(|own| own.matches(|key| pod.meta.label(key)))
            && self.workload.as_deref().is_none_or(is_its_workload)
    }
}

impl<'a> PodIdentity<'a> {
    /// The kind and name of its holder, of that one's controller, and of the controller's own.
    pub fn workloads(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let meta = self.holder.meta();
        let own = (self.holder.kind.name, meta.display_name().as_str());
        let controller = meta
            .controller()
            .map(|kind| kind.name)
            .zip(meta.controller_name());
        // A pod doesn't name its controller's controller, but these name what they make after themselves.
        let above = controller.and_then(|(kind, name)| {
            let (stem, suffix) = name.rsplit_once('-')?;
            let is_number = suffix.bytes().all(|byte| byte.is_ascii_digit());
            match kind {
                "ReplicaSet" if self.meta.label("pod-template-hash") == Some(suffix) => {
                    Some(("Deployment", stem))
                }
                // The time of the run, in minutes.
                "Job" if is_number && suffix.len() >= 8 => Some(("CronJob", stem)),
                "ReplicationController" if is_number => Some(("DeploymentConfig", stem)),
                _ => None,
            }
        });
        [own].into_iter().chain(controller).chain(above)
    }
}
