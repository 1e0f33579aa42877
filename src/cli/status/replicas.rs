//! The Deployment, its pods, their config, and the Service in front of them.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, Service, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::cant_read;
use super::probes::Answers;
use crate::k8s::{self, Api, Labels, Selection, selects};
use crate::live::install::{CHART_LABEL, HOW_TO_RESTORE, Install};
use crate::object::Kind;
use crate::report::status::{Check, Topic};
use crate::settings::Resource;
use crate::text::list;

/// The name of the webhook's port, in the pod and in the Service.
const PORT: &str = "https";

pub(super) struct Workload {
    /// `None` if the Deployment is gone.
    wanted: Option<usize>,
    /// Without those that are ending.
    pods: Vec<Pod>,
}

impl Workload {
    pub async fn read(api: &Api, install: &Install) -> k8s::Result<Self> {
        let deployment: Option<Deployment> = api
            .get_as(Kind::DEPLOYMENT, &install.namespace, &install.name)
            .await?;
        let Some(spec) = deployment.and_then(|deployment| deployment.spec) else {
            return Ok(Self {
                wanted: None,
                pods: Vec::new(),
            });
        };
        let selection = Selection::all(Resource::builtin(Kind::POD))
            .within(&install.namespace)
            .labelled(CHART_LABEL);
        let mut pods: Vec<Pod> = api.list_as(&selection).await?;
        pods.retain(|pod| {
            let phase = pod.status.as_ref().and_then(|own| own.phase.as_deref());
            selects(&spec.selector, &labels_of(pod))
                && pod.metadata.deletion_timestamp.is_none()
                && !matches!(phase, Some("Failed" | "Succeeded"))
        });
        Ok(Self {
            wanted: Some(spec.replicas.unwrap_or(1).try_into().unwrap_or(0)),
            pods,
        })
    }

    pub fn ready(&self) -> usize {
        self.pods.iter().filter(|pod| is_ready(pod)).count()
    }
}

fn labels_of(pod: &Pod) -> Labels {
    pod.metadata.labels.clone().unwrap_or_default()
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|own| &own.conditions).flatten();
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Such as `tenure-abc is CrashLoopBackOff`.
fn why_not_ready(pod: &Pod) -> String {
    let status = pod.status.clone().unwrap_or_default();
    let mut containers = status.container_statuses.into_iter().flatten();
    let waiting = containers.find_map(|container| container.state?.waiting?.reason);
    let mut conditions = status.conditions.into_iter().flatten();
    let unscheduled = conditions
        .find(|condition| condition.type_ == "PodScheduled")
        .and_then(|condition| condition.reason);
    let name = pod.metadata.name.as_deref().unwrap_or_default();
    match waiting.or(unscheduled) {
        Some(reason) => format!("{name} is in {reason}"),
        None => format!("{name} is not ready, and its /readyz says why"),
    }
}

pub(super) fn check(workload: &k8s::Result<Workload>, answers: &Answers) -> Vec<Check> {
    let workload = match workload {
        Ok(workload) => workload,
        Err(error) => return vec![Topic::Replicas.unknown(cant_read("Tenure's pods", error))],
    };
    let Some(wanted) = workload.wanted else {
        return vec![
            Topic::Replicas
                .failed("the Deployment is gone")
                .fix(HOW_TO_RESTORE),
        ];
    };
    let ready = workload.ready();
    let heard = answers.replicas().len();
    let mut message = format!("{ready} of {wanted} are ready");
    if heard > 0 {
        message = format!("{message}, at version {}", answers.versions());
    }
    let waiting = workload.pods.iter().filter(|pod| !is_ready(pod));
    let reasons: Vec<String> = waiting.map(why_not_ready).collect();
    if !reasons.is_empty() {
        message = format!("{message}: {}", list(reasons));
    }
    let mut checks = vec![if ready == 0 && heard == 0 {
        Topic::Replicas.failed(message)
    } else if ready < wanted {
        Topic::Replicas.warning(message)
    } else {
        Topic::Replicas.ok(message)
    }];
    if heard < ready && answers.is_whole() {
        checks.push(Topic::Replicas.unknown(format!(
            "the probes reached only {heard} of the {ready} that are ready, so the others' state is unknown"
        )));
    }
    checks
}

pub(super) fn check_config(install: &Install, digest: &str, answers: &Answers) -> Option<Check> {
    let heard = answers.replicas().len();
    let others = answers.replicas().filter(|own| own.config != digest);
    let names: Vec<&str> = others.map(|replica| replica.name.as_str()).collect();
    if heard == 0 {
        return None;
    }
    if names.is_empty() {
        let message = format!("the replicas run the config in the ConfigMap {install}");
        return Some(Topic::Config.ok(message));
    }
    let mut message = format!(
        "{} of {heard} replicas run another config than the ConfigMap {install} has",
        names.len()
    );
    if !names.contains(&"") {
        message = format!("{message}: {}", list(names));
    }
    let fix = format!("let the rollout end; if there is none, {HOW_TO_RESTORE}");
    Some(Topic::Config.failed(message).fix(fix))
}

/// Looks for the cause of a failed call in the Service.
pub(super) async fn check_service(
    api: &Api,
    install: &Install,
    workload: &k8s::Result<Workload>,
) -> Option<Check> {
    let read = api.get_as::<Service>(Kind::SERVICE, &install.namespace, &install.name);
    let fault = match read.await {
        Err(error) => return Some(Topic::Service.unknown(cant_read("the Service", &error))),
        Ok(None) => "is gone",
        Ok(Some(service)) => fault_of(&service, &workload.as_ref().ok()?.pods)?,
    };
    let message = format!("the Service {install} {fault}");
    Some(Topic::Service.failed(message).fix(HOW_TO_RESTORE))
}

fn fault_of(service: &Service, pods: &[Pod]) -> Option<&'static str> {
    let spec = service.spec.as_ref()?;
    let is_selected = |pod: &Pod| {
        let labels = labels_of(pod);
        let is_on_pod = |(key, value)| labels.get(key) == Some(value);
        spec.selector.iter().any(|own| own.iter().all(is_on_pod))
    };
    let specs = pods.iter().flat_map(|pod| &pod.spec);
    let containers = specs.flat_map(|spec| &spec.containers);
    let mut ports = containers.flat_map(|own| &own.ports).flatten();
    let webhook_port = ports.find(|port| port.name.as_deref() == Some(PORT))?;
    let leads_to_webhook = |port: &ServicePort| match &port.target_port {
        Some(IntOrString::String(name)) => name == PORT,
        Some(IntOrString::Int(number)) => *number == webhook_port.container_port,
        None => port.port == webhook_port.container_port,
    };
    if !pods.iter().any(is_selected) {
        Some("selects none of Tenure's pods, so it has no endpoints")
    } else if !spec.ports.iter().flatten().any(leads_to_webhook) {
        Some("has no port that leads to the pods' port https")
    } else {
        None
    }
}
