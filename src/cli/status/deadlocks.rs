//! Finds other webhooks that would deadlock with Tenure if all of them lost their pods.
//!
//! A pod can't start while a webhook that fails closed for it is down. So this follows what Tenure's
//! pods wait for, and what those webhooks' pods wait for, and looks for one that waits for Tenure.

use std::collections::{BTreeSet, VecDeque};

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Namespace, Pod, Service};

use super::Subject;
use crate::k8s::{self, Api, Labels, Selection, Webhook, WebhookConfiguration};
use crate::model::names;
use crate::object::Kind;
use crate::report::status::{Check, Topic};
use crate::settings::Resource;
use crate::text::shell_word;

/// The pods behind one webhook's Service, as selectors see them.
struct Pods {
    namespace: Labels,
    own: Labels,
}

impl Pods {
    /// The scheduler's Binding has none of its pod's labels.
    fn wait_for(&self, webhook: &Webhook) -> bool {
        let gets = |resource, labels| {
            webhook.covers_creating("", resource, true) && webhook.selects(&self.namespace, labels)
        };
        webhook.fails_closed() && (gets("pods", &self.own) || gets("pods/binding", &Labels::new()))
    }
}

/// Pods that Tenure's pods wait for, directly or not.
struct Step {
    pods: Pods,
    /// The webhooks on the way to them.
    chain: Vec<String>,
    /// A webhook on the way has `matchConditions`, which may leave the pods out.
    is_conditional: bool,
}

pub(super) async fn check(subject: &Subject<'_>, all: &[WebhookConfiguration]) -> Vec<Check> {
    match search(subject, all).await {
        Ok(found) if found.is_empty() => {
            vec![Topic::Deadlocks.ok("no other webhook and Tenure wait for each other's pods")]
        }
        Ok(found) => found,
        Err(error) => vec![subject.unreadable(Topic::Deadlocks, "other webhooks' pods", &error)],
    }
}

async fn search(subject: &Subject<'_>, all: &[WebhookConfiguration]) -> k8s::Result<Vec<Check>> {
    let Subject { api, install, .. } = subject;
    let name = install.cluster_name();
    let (own, others): (Vec<_>, Vec<_>) = all.iter().partition(|one| one.name() == name);
    let waits_for_tenure = |pods: &Pods| {
        let mut webhooks = own.iter().flat_map(|own| own.webhooks());
        webhooks.any(|webhook| webhook.name == names::ENFORCING_WEBHOOK && pods.wait_for(webhook))
    };
    let mut others: Vec<(&WebhookConfiguration, &Webhook)> = others
        .into_iter()
        .flat_map(|other| other.webhooks().iter().map(move |webhook| (other, webhook)))
        .collect();
    // What is certain comes first, as each Service is looked at only once.
    others.sort_by_key(|(_, webhook)| !webhook.match_conditions.is_empty());

    let mut steps = VecDeque::from([Step {
        pods: tenures_pods(subject).await?,
        chain: Vec::new(),
        is_conditional: false,
    }]);
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    while let Some(step) = steps.pop_front() {
        for (configuration, webhook) in &others {
            // One that is called by its URL has no pods that can be found.
            let Some(service) = &webhook.client_config.service else {
                continue;
            };
            if !step.pods.wait_for(webhook) || !seen.insert((&service.namespace, &service.name)) {
                continue;
            }
            let Some(pods) = pods_behind(api, &service.namespace, &service.name).await? else {
                continue;
            };
            let mut chain = step.chain.clone();
            chain.push(format!(
                "the webhook {} of {}",
                webhook.name,
                configuration.name()
            ));
            let next = Step {
                pods,
                chain,
                is_conditional: step.is_conditional || !webhook.match_conditions.is_empty(),
            };
            if waits_for_tenure(&next.pods) && !subject.settings.is_exempt(&service.namespace) {
                found.push(describe(&next, &service.namespace, &install.namespace));
            }
            steps.push_back(next);
        }
    }
    Ok(found)
}

fn describe(step: &Step, namespace: &str, own_namespace: &str) -> Check {
    let message = format!(
        "Tenure's pods wait for {}, whose pods in {namespace} wait for Tenure: if all of them were lost, none could start",
        step.chain.join(", whose pods wait for ")
    );
    let check = if step.is_conditional {
        Topic::Deadlocks.warning(format!(
            "{message}, unless its matchConditions leave them out"
        ))
    } else {
        Topic::Deadlocks.failed(message)
    };
    check
        .fix(format!(
            "leave the namespace {own_namespace} out of the first webhook, in its own settings. Or keep {namespace} in warn, where no pod waits for Tenure and none is refused:"
        ))
        .command(format!(
            "kubectl label namespace {} {}=warn --overwrite",
            shell_word(namespace),
            names::MODE
        ))
}

async fn namespace_labels(api: &Api, name: &str) -> k8s::Result<Labels> {
    let namespace: Option<Namespace> = api.get_as(Kind::NAMESPACE, "", name).await?;
    let labels = namespace.and_then(|namespace| namespace.metadata.labels);
    Ok(labels.unwrap_or_default())
}

async fn tenures_pods(subject: &Subject<'_>) -> k8s::Result<Pods> {
    let Subject { api, install, .. } = subject;
    let deployment: Option<Deployment> = api
        .get_as(Kind::DEPLOYMENT, &install.namespace, &install.name)
        .await?;
    let own = deployment.and_then(|deployment| deployment.spec?.template.metadata?.labels);
    Ok(Pods {
        namespace: namespace_labels(api, &install.namespace).await?,
        own: own.unwrap_or_default(),
    })
}

/// `None` if the Service leads outside the cluster. Where it has no pod just now, its selector stands in.
async fn pods_behind(api: &Api, namespace: &str, name: &str) -> k8s::Result<Option<Pods>> {
    let service: Option<Service> = api.get_as(Kind::SERVICE, namespace, name).await?;
    let spec = service.and_then(|service| service.spec).unwrap_or_default();
    if spec.external_name.is_some() {
        return Ok(None);
    }
    let mut own = spec.selector.unwrap_or_default();
    if !own.is_empty() {
        let terms: Vec<String> = own
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let selection = Selection::all(Resource::builtin(Kind::POD))
            .within(namespace)
            .labelled(&terms.join(","));
        let pods: Vec<Pod> = api.list_as(&selection).await?;
        own.extend(
            pods.into_iter()
                .find_map(|pod| pod.metadata.labels)
                .into_iter()
                .flatten(),
        );
    }
    Ok(Some(Pods {
        namespace: namespace_labels(api, namespace).await?,
        own,
    }))
}
