//! Finds the other webhooks without whose pods Tenure's can't start.
//!
//! A pod can't start while a webhook that fails closed for it is down. So this follows what Tenure's
//! pods wait for, and what those webhooks' pods wait for. If any of them waits for Tenure, it is a deadlock.

use std::collections::{BTreeSet, VecDeque};

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Namespace, Pod, Service};

use super::install::Install;
use crate::k8s::{self, Api, Labels, Selection, Webhook, WebhookConfiguration};
use crate::object::Kind;
use crate::settings::Resource;

/// The pods behind one webhook's Service, as selectors see them.
#[derive(Clone)]
pub struct Pods {
    namespace: Labels,
    own: Labels,
}

impl Pods {
    /// The scheduler's Binding has none of its pod's labels.
    pub fn wait_for(&self, webhook: &Webhook) -> bool {
        let gets = |resource, labels| {
            webhook.covers("CREATE", "", resource, true) && webhook.selects(&self.namespace, labels)
        };
        webhook.fails_closed() && (gets("pods", &self.own) || gets("pods/binding", &Labels::new()))
    }
}

/// Pods that Tenure's pods wait for, directly or not.
#[derive(Clone)]
pub struct Awaited {
    pub namespace: String,
    pub pods: Pods,
    /// The webhooks on the way to them.
    chain: Vec<String>,
    /// A webhook on the way has `matchConditions`, which may leave the pods out.
    pub is_conditional: bool,
}

impl std::fmt::Display for Awaited {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let chain = self.chain.join(", whose pods wait for ");
        write!(formatter, "Tenure's pods wait for {chain}")
    }
}

pub async fn search(
    api: &Api,
    install: &Install,
    all: &[WebhookConfiguration],
) -> k8s::Result<Vec<Awaited>> {
    let name = install.cluster_name();
    let others = all.iter().filter(|one| one.name() != name);
    let mut others: Vec<(&WebhookConfiguration, &Webhook)> = others
        .flat_map(|other| other.webhooks().iter().map(move |webhook| (other, webhook)))
        .collect();
    // What is certain comes first, as each Service is looked at only once.
    others.sort_by_key(|(_, webhook)| !webhook.match_conditions.is_empty());

    let mut steps = VecDeque::from([Awaited {
        namespace: install.namespace.clone(),
        pods: tenures_pods(api, install).await?,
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
            let next = Awaited {
                namespace: service.namespace.clone(),
                pods,
                chain,
                is_conditional: step.is_conditional || !webhook.match_conditions.is_empty(),
            };
            found.push(next.clone());
            steps.push_back(next);
        }
    }
    Ok(found)
}

async fn namespace_labels(api: &Api, name: &str) -> k8s::Result<Labels> {
    let namespace: Option<Namespace> = api.get_as(Kind::NAMESPACE, "", name).await?;
    let labels = namespace.and_then(|namespace| namespace.metadata.labels);
    Ok(labels.unwrap_or_default())
}

async fn tenures_pods(api: &Api, install: &Install) -> k8s::Result<Pods> {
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
