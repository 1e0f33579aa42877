//! Names the other webhooks that would deadlock with Tenure if all of them lost their pods.

use super::Subject;
use crate::k8s::WebhookConfiguration;
use crate::live::awaited::{self, Awaited};
use crate::model::names;
use crate::report::status::{Check, Topic};
use crate::text::shell_word;

pub(super) async fn check(subject: &Subject<'_>, all: &[WebhookConfiguration]) -> Vec<Check> {
    let Subject { api, install, .. } = subject;
    let awaited = match awaited::search(api, install, all).await {
        Ok(awaited) => awaited,
        Err(error) => {
            return vec![subject.unreadable(Topic::Deadlocks, "other webhooks' pods", &error)];
        }
    };
    let name = install.cluster_name();
    let waits_for_tenure = |step: &&Awaited| {
        let own = all.iter().filter(|one| one.name() == name);
        let mut webhooks = own.flat_map(WebhookConfiguration::webhooks);
        !subject.settings.is_exempt(&step.namespace)
            && webhooks.any(|own| own.is_enforcing() && step.pods.wait_for(own))
    };
    let found: Vec<Check> = (awaited.iter().filter(waits_for_tenure))
        .map(|step| describe(step, &install.namespace))
        .collect();
    if found.is_empty() {
        return vec![Topic::Deadlocks.ok("no other webhook and Tenure wait for each other's pods")];
    }
    found
}

fn describe(step: &Awaited, own_namespace: &str) -> Check {
    let namespace = &step.namespace;
    let message = format!(
        "{step}, whose pods in {namespace} wait for Tenure: if all of them were lost, none could start"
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
