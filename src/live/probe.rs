//! A dry run that shows whether the API server reaches Tenure, and that stores nothing.
//!
//! Each webhook configuration has a `probe` webhook, which matches only ConfigMaps with its label in
//! Tenure's own namespace. Whichever replica is called refuses the dry run, and describes itself in the
//! message. The webhook fails closed, so the API server names the cause if the call fails, and admits
//! the dry run only if the webhook is gone.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use serde::{Deserialize, Serialize};

use crate::k8s::{Api, Error};
use crate::model::{Phase, names};

const BEFORE_REPLICA: &str = "denied the request: ";
const BEFORE_ADDRESS: &str = " the probe came from ";

/// What a replica says of itself. Its admin port tells anyone as much.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Replica {
    /// Tells replicas apart, as those on one host's network share a name.
    pub id: u32,
    pub name: String,
    pub version: String,
    /// The [`config_digest`] of the config that it started with.
    pub config: String,
    /// When its certificate was issued and when it expires, in seconds since the Unix epoch.
    pub certificate: (u64, u64),
    pub certificate_problem: Option<String>,
    pub degraded_watches: Vec<String>,
    pub unreadable_objects: usize,
    pub ledger_problem: Option<String>,
}

pub enum Outcome {
    Answered {
        replica: Box<Replica>,
        /// The address that the replica saw the API server call from.
        caller: IpAddr,
    },
    /// The API server tried to call the webhook, and failed for this cause.
    Unreachable(String),
    /// No webhook was called.
    Missing,
    /// The dry run didn't get as far as the webhook.
    Failed(Error),
}

/// A pod's copy of the config lacks the ConfigMap's last line break.
pub fn config_digest(text: &str) -> String {
    crate::text::stable_digest(text.trim())
}

/// The message with which a replica refuses a probe.
pub fn answer(replica: &Replica, caller: IpAddr) -> String {
    let replica = serde_json::json!(replica);
    format!("{replica}{BEFORE_ADDRESS}{caller}")
}

/// Why the API server couldn't call one of Tenure's webhooks, if that is what an error says.
pub fn failed_call(error: &Error) -> Option<&str> {
    let Error::Refused(status) = error else {
        return None;
    };
    let (_, rest) = status.message.split_once("failed calling webhook \"")?;
    let (webhook, cause) = rest.split_once("\": ")?;
    let cause = cause.trim_start_matches("failed to call webhook: ");
    webhook.ends_with(names::WEBHOOK_SUFFIX).then_some(cause)
}

pub struct Probe {
    config_maps: kube::Api<ConfigMap>,
    instance: String,
}

impl Probe {
    pub fn new(api: &Api, namespace: &str, instance: &str) -> Self {
        Self {
            config_maps: kube::Api::namespaced(api.client.clone(), namespace),
            instance: instance.to_owned(),
        }
    }

    /// For a replica, which may create any ConfigMap in its namespace.
    pub async fn create(&self, phase: Phase) -> Outcome {
        let dry_run = PostParams {
            dry_run: true,
            ..PostParams::default()
        };
        outcome(Api::timed(self.config_maps.create(&dry_run, &self.object(phase))).await)
    }

    /// The same as an apply, which unlike a creation can be allowed for one name alone.
    pub async fn apply(&self, phase: Phase) -> Outcome {
        let dry_run = PatchParams::apply("tenure").dry_run();
        let patch = Patch::Apply(self.object(phase));
        outcome(Api::timed(self.config_maps.patch(&self.name(), &dry_run, &patch)).await)
    }

    fn name(&self) -> String {
        format!("{}-probe", self.instance)
    }

    /// Each phase has a label of its own, as nothing is called after a mutating webhook has refused.
    fn object(&self, phase: Phase) -> ConfigMap {
        let label = match phase {
            Phase::Mutate => "tenure.dev/mutating-probe",
            Phase::Validate => "tenure.dev/probe",
        };
        ConfigMap {
            metadata: ObjectMeta {
                name: Some(self.name()),
                labels: Some([(label.to_owned(), self.instance.clone())].into()),
                ..ObjectMeta::default()
            },
            ..ConfigMap::default()
        }
    }
}

fn outcome(reply: Result<ConfigMap, Error>) -> Outcome {
    let Err(error) = reply else {
        return Outcome::Missing;
    };
    if let Some(cause) = failed_call(&error) {
        return Outcome::Unreachable(cause.to_owned());
    }
    read_answer(&error).unwrap_or(Outcome::Failed(error))
}

fn read_answer(error: &Error) -> Option<Outcome> {
    let Error::Refused(status) = error else {
        return None;
    };
    let (_, answer) = status.message.split_once(BEFORE_REPLICA)?;
    let (replica, caller) = answer.rsplit_once(BEFORE_ADDRESS)?;
    Some(Outcome::Answered {
        replica: serde_json::from_str(replica).ok()?,
        caller: caller.parse().ok()?,
    })
}
