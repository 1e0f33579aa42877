//! Whether the webhook configurations exist, and still send Tenure all that its config calls for.

use super::namespaces::Namespaces;
use super::{Subject, certificates};
use crate::k8s::{Labels, Webhook, WebhookConfiguration};
use crate::live::install::Install;
use crate::model::{Mode, names};
use crate::object::Kind;
use crate::report::status::{Check, Topic};
use crate::settings::KindRow;
use crate::text::{count, list};

pub(super) fn check(
    subject: &Subject,
    all: &[WebhookConfiguration],
    namespaces: &Namespaces,
) -> Vec<Check> {
    let install = subject.install;
    let name = install.cluster_name();
    let own: Vec<_> = all.iter().filter(|own| own.name() == name).collect();
    let mut faults = Vec::from_iter(install.missing_among(all));
    for configuration in &own {
        let title = format!("the {} {name}", configuration.kind().name);
        let found = faults_of(subject, configuration, namespaces);
        faults.extend(found.into_iter().map(|fault| format!("{title} {fault}")));
    }
    let failed = |fault| Topic::Webhooks.failed(fault).fix(install.how_to_register());
    let mut checks: Vec<Check> = faults.into_iter().map(failed).collect();
    let webhooks: Vec<&Webhook> = own.iter().flat_map(|own| own.webhooks()).collect();
    if checks.is_empty() {
        checks.push(Topic::Webhooks.ok(format!(
            "both configurations named {name} cover every namespace and kind, with {}",
            count(webhooks.len(), "webhook")
        )));
    }
    let is_lenient = |own: &&Webhook| own.name == names::ENFORCING_WEBHOOK && !own.fails_closed();
    if webhooks.iter().any(is_lenient) {
        let message = "failurePolicy is Ignore, so anything is admitted while Tenure is down";
        checks.push(Topic::Webhooks.warning(message));
    }
    let bundles = own.iter().filter_map(|own| own.bundles().next());
    checks.extend(bundles.map(certificates::check_bundle));
    checks
}

/// Whether both configurations exist, but one lacks the probe's webhook, as those of 0.1.0 do.
pub(super) fn predate_probes(install: &Install, all: &[WebhookConfiguration]) -> bool {
    let lacks_probe = |own: &WebhookConfiguration| {
        let mut webhooks = own.webhooks().iter();
        own.name() == install.cluster_name() && webhooks.all(|one| one.name != names::PROBE_WEBHOOK)
    };
    install.missing_among(all).is_none() && all.iter().any(lacks_probe)
}

fn faults_of(
    subject: &Subject,
    configuration: &WebhookConfiguration,
    namespaces: &Namespaces,
) -> Vec<String> {
    let webhooks = configuration.webhooks();
    let mut faults = Vec::new();
    let mut note = |fault: &str, culprits: Vec<String>| {
        if !culprits.is_empty() {
            faults.push(format!("{fault} {}", list(culprits)));
        }
    };

    // The probe speaks only for the webhooks that are called as its own is.
    let route = |webhook: &Webhook| {
        let client = &webhook.client_config;
        let service = client.service.clone();
        let address = service.map(|service| (service.namespace, service.name, service.port));
        (address, client.ca_bundle.clone())
    };
    if let Some(probe) = webhooks.iter().find(|own| own.name == names::PROBE_WEBHOOK) {
        let astray = webhooks.iter().filter(|own| route(own) != route(probe));
        let culprits = astray.map(|webhook| webhook.name.clone()).collect();
        note(
            "has another Service or caBundle than its probe's for",
            culprits,
        );
    }

    let for_pods = |webhook: &&Webhook| webhook.covers_creating("", "pods", true);
    let judging: Vec<&Webhook> = webhooks.iter().filter(for_pods).collect();
    let left_out = namespaces.served.iter().filter(|namespace| {
        let is_called = |webhook: &&Webhook| {
            let is_enforcing = webhook.name == names::ENFORCING_WEBHOOK;
            (is_enforcing || namespace.mode == Mode::Warn)
                && webhook.selects(&namespace.labels, &Labels::new())
        };
        namespace.mode != Mode::Off && !judging.iter().any(is_called)
    });
    let culprits = left_out.map(|namespace| namespace.name.clone()).collect();
    note("leaves out the pods in", culprits);

    let narrowed = judging.iter().filter(|own| {
        let selector = &own.object_selector;
        selector.match_labels.is_some() || selector.match_expressions.is_some()
    });
    let culprits = narrowed.map(|webhook| webhook.name.clone()).collect();
    note(
        "lets objects opt out by their labels, with an objectSelector in",
        culprits,
    );

    let rows = subject.settings.kinds.rows();
    let uncovered = rows.filter(|row| !covers(subject, configuration, row));
    let culprits = uncovered.map(|row| row.resource.to_string()).collect();
    note("has no rule for", culprits);
    faults
}

/// Whether the configuration has each rule that a kind needs of it.
fn covers(subject: &Subject, configuration: &WebhookConfiguration, row: &KindRow) -> bool {
    let has_rule = |is_named: &dyn Fn(&str) -> bool| {
        let resource = &row.resource;
        configuration.webhooks().iter().any(|webhook| {
            is_named(&webhook.name)
                && webhook.covers_creating(
                    &resource.group,
                    &resource.plural,
                    !row.is_cluster_scoped,
                )
        })
    };
    if row.resource.kind() == Kind::NAMESPACE {
        return has_rule(&|name| name == names::NAMESPACE_WEBHOOK);
    }
    let holds_keys = !row.claims.is_empty()
        && configuration.kind() == Kind::VALIDATING_WEBHOOKS
        && !(row.is_cluster_scoped && subject.settings.profile.is_scoped());
    (!row.is_labelled || has_rule(&|name| name == names::ENFORCING_WEBHOOK))
        && (!holds_keys || has_rule(&|name| name.ends_with(names::OWNERSHIP_WEBHOOK_SUFFIX)))
}
