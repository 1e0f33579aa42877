//! Whether the webhook configurations exist, and still send Tenure all that its config calls for.

use super::namespaces::Namespaces;
use super::{Subject, certificates};
use crate::k8s::{Labels, Webhook, WebhookConfiguration, selects};
use crate::live::install::Install;
use crate::model::{Mode, names};
use crate::object::Kind;
use crate::report::status::{Check, Topic};
use crate::settings::KindRow;
use crate::text::{count, list};

const OPERATIONS: [&str; 2] = ["CREATE", "UPDATE"];
/// A scoped install that serves its own namespace divides objects among its webhooks by this label.
const OWN_LABEL: (&str, &str) = ("app.kubernetes.io/name", "tenure");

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
    let is_lenient = |own: &&Webhook| own.is_enforcing() && !own.fails_closed();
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

    let left_out = namespaces.served.iter().filter(|namespace| {
        namespace.mode != Mode::Off && !gets_all_pods(webhooks, namespace.mode, &namespace.labels)
    });
    let culprits = left_out.map(|namespace| namespace.name.clone()).collect();
    note("leaves out the pods in", culprits);

    let narrowed = webhooks.iter().filter(|own| {
        let is_for_pods = |operation| own.covers(operation, "", "pods", true);
        OPERATIONS.into_iter().any(is_for_pods) && selects_by_other_labels(own)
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

/// Whether a webhook for its mode is called for each write of a pod in a namespace with these labels.
fn gets_all_pods(webhooks: &[Webhook], mode: Mode, namespace: &Labels) -> bool {
    let is_called = |operation: &str, pod: &Labels| {
        webhooks.iter().any(|webhook| {
            (webhook.is_enforcing() || mode == Mode::Warn)
                && webhook.covers(operation, "", "pods", true)
                && webhook.selects(namespace, pod)
        })
    };
    let (key, value) = OWN_LABEL;
    let pods = [Labels::new(), [(key.to_owned(), value.to_owned())].into()];
    OPERATIONS
        .iter()
        .all(|operation| pods.iter().all(|pod| is_called(operation, pod)))
}

/// Whether its `objectSelector` asks anything but whether an object has [`OWN_LABEL`].
fn selects_by_other_labels(webhook: &Webhook) -> bool {
    let selector = &webhook.object_selector;
    let (key, value) = OWN_LABEL;
    let mut terms = selector.match_expressions.iter().flatten();
    selector.match_labels.is_some()
        || terms.any(|term| term.key != key || term.values.iter().flatten().ne([value]))
}

/// Whether the configuration has each rule that a kind needs of it.
fn covers(subject: &Subject, configuration: &WebhookConfiguration, row: &KindRow) -> bool {
    let resource = &row.resource;
    let has_rules = |is_of_sort: &dyn Fn(&Webhook) -> bool| {
        OPERATIONS.iter().all(|operation| {
            configuration.webhooks().iter().any(|webhook| {
                let is_namespaced = !row.is_cluster_scoped;
                // One that is only for objects with Tenure's label doesn't cover the kind.
                is_of_sort(webhook)
                    && selects(&webhook.object_selector, &Labels::new())
                    && webhook.covers(operation, &resource.group, &resource.plural, is_namespaced)
            })
        })
    };
    if resource.kind() == Kind::NAMESPACE {
        return has_rules(&|webhook| webhook.name == names::NAMESPACE_WEBHOOK);
    }
    let holds_keys = !row.claims.is_empty()
        && configuration.kind() == Kind::VALIDATING_WEBHOOKS
        && !(row.is_cluster_scoped && subject.settings.profile.is_scoped());
    let is_for_ownership =
        |webhook: &Webhook| webhook.name.ends_with(names::OWNERSHIP_WEBHOOK_SUFFIX);
    (!row.is_labelled || has_rules(&Webhook::is_enforcing))
        && (!holds_keys || has_rules(&is_for_ownership))
}
