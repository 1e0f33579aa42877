//! What may be done to a pod that is stored: updates, ephemeral containers and Bindings.

use std::sync::Arc;

use tenure::engine::decide;
use tenure::facts::{Expected, Namespace};
use tenure::model::{Block, Finding, Phase};
use tenure::model::{Claim, eck};
use tenure::object::ObjectRef;
use tenure::rules::{Access, Asked, Lookups};

use crate::support::*;
use crate::webhook::{Answer, Webhook, with_request};

const APP_ARMOR: &str = "container.apparmor.security.beta.kubernetes.io/app";
const SCC: &str = "openshift.io/scc";
const REQUIRED_SCC: &str = "openshift.io/required-scc";

fn app_pod(changes: Value) -> Value {
    merged(pod("app", "p", changes), tenant("shop"))
}

fn granting(scc: &str) -> Webhook {
    Webhook::new(
        "",
        &[binding(&format!("tenure:scc:{scc}"), &account("app"), None)],
    )
}

fn with_new_image(pod: &Value, list: &str) -> Value {
    let mut pod = pod.clone();
    pod["spec"][list][0]["image"] = json!("other");
    pod
}

fn debug(webhook: &Webhook, old: &Value, context: impl Into<Value>) -> Answer {
    let added = json!({"name": "debug", "securityContext": context.into()});
    let containers = [items(&old["spec"]["ephemeralContainers"]), &[added]].concat();
    let new = merged(
        old.clone(),
        spec(json!({"ephemeralContainers": containers})),
    );
    webhook.send(with_request(
        review(&new, Some(old)),
        json!({"subResource": "ephemeralcontainers"}),
    ))
}

fn update_status(webhook: &Webhook, old: &Value, new: &Value) -> Answer {
    webhook.call(
        Phase::Validate,
        &with_request(review(new, Some(old)), json!({"subResource": "status"})),
    )
}

#[test]
fn only_a_pod_that_a_usable_scc_admits_takes_a_new_image() {
    let (webhook, init) = (
        Webhook::plain(),
        json!({"initContainers": [{"name": "init", "image": "init"}]}),
    );
    let admitted = webhook.create(&app_pod(init.clone())).admitted();
    let revoked = granting("privileged")
        .create(&app_pod(merged(init.clone(), privileged())))
        .admitted();
    let never_defaulted = app_pod(init);
    for list in ["containers", "initContainers"] {
        let update = |webhook: &Webhook, old| webhook.update(old, &with_new_image(old, list));
        assert_eq!(
            update(&webhook, &admitted).silently_admitted(),
            with_new_image(&admitted, list)
        );
        update(&granting("privileged"), &revoked).silently_admitted();

        let refused = update(&webhook, &revoked);
        assert_contains(
            &refused.message,
            &[
                "scc/privileged",
                "A running pod",
                "A Grant that allows {privileged: true}",
            ],
        );
        // Without its defaults, it would run the new image as root.
        let refused = update(&webhook, &never_defaulted);
        assert_eq!(refused.code, 403);
        assert_contains(
            &refused.message,
            &[
                "lacks the default for runAsUser",
                "if it were created again",
            ],
        );

        let warning = Webhook::new("", &[merged(app_namespace(), mode("warn"))]);
        assert_eq!(
            update(&warning, &revoked).warned(&["would refuse"]),
            with_new_image(&revoked, list)
        );
        update(&Webhook::new("platform: openshift", &[]), &revoked).silently_admitted();
    }
}

#[test]
fn a_pod_that_no_scc_admits_can_still_be_relabelled_and_drained() {
    let old = app_pod(merged(privileged(), fs_group(1)));
    let metadata = json!({"labels": {"a": "b"}, "annotations": {"a": "b"}, "finalizers": []});
    let new = merged(
        old.clone(),
        json!({"metadata": metadata, "spec": {"activeDeadlineSeconds": 1}}),
    );
    assert_eq!(Webhook::plain().update(&old, &new).silently_admitted(), new);
    update_status(&Webhook::plain(), &old, &new).silently_admitted();
}

#[test]
fn an_ephemeral_container_is_defaulted_and_judged_with_its_pod() {
    let webhook = Webhook::plain();
    let old = webhook.create(&app_pod(json!({}))).admitted();
    let debugged = debug(&webhook, &old, Value::Null).silently_admitted();
    let defaults = &old["spec"]["containers"][0]["securityContext"];
    let added = json!({"ephemeralContainers": [{"name": "debug", "securityContext": defaults}]});
    assert_eq!(debugged, merged(old.clone(), spec(added)));
    webhook
        .update(&debugged, &with_new_image(&debugged, "containers"))
        .silently_admitted();

    debug(&webhook, &old, json!({"privileged": true})).denied(&["scc/privileged"]);
    // restricted-v3 would take this UID, but only inside a user namespace.
    debug(&webhook, &old, json!({"runAsUser": 2000})).denied(&["scc/runAsUser"]);
    debug(&granting("nonroot-v2"), &old, json!({"runAsUser": 2000})).silently_admitted();

    // The new container would share the host's processes.
    debug(
        &webhook,
        &merged(old, spec(json!({"hostPID": true}))),
        Value::Null,
    )
    .denied(&["scc/hostPID"]);
    assert_eq!(
        debug(&webhook, &app_pod(privileged()), Value::Null).code,
        403
    );
    debug(&granting("privileged"), &app_pod(privileged()), Value::Null).silently_admitted();
}

#[test]
fn no_update_changes_the_required_scc_or_forges_the_recorded_one() {
    let webhook = granting("privileged");
    let free = webhook.create(&app_pod(json!({}))).admitted();
    let with = |pod: &Value, key: &str, value: Value| {
        merged(pod.clone(), annotations(json!({key: value})))
    };
    let pinned = with(&free, REQUIRED_SCC, json!("restricted-v2"));
    for (old, new) in [
        (&free, &pinned),
        (&pinned, &free),
        (&pinned, &with(&free, REQUIRED_SCC, json!("privileged"))),
    ] {
        webhook.update(old, new).denied(&["scc/required-scc"]);
        update_status(&webhook, old, new).denied(&["scc/required-scc"]);
    }

    let forged = with(&free, SCC, json!("privileged"));
    assert_eq!(
        webhook
            .update(&free, &forged)
            .warned(&["only Tenure writes it"]),
        free
    );
    assert_eq!(
        webhook
            .update(&free, &with(&free, SCC, Value::Null))
            .silently_admitted(),
        free
    );
    let unrecorded = with(&free, SCC, Value::Null);
    assert_eq!(webhook.update(&unrecorded, &forged).admitted(), unrecorded);
    update_status(&webhook, &free, &forged).denied(&["scc/annotation"]);

    let unconfined = with(&free, APP_ARMOR, json!("unconfined"));
    update_status(&Webhook::plain(), &free, &unconfined).denied(&["baseline/appArmorProfile"]);
}

/// A cluster in which every object that is asked for is this pod.
struct ClusterWith(Value);

impl Lookups for ClusterWith {
    fn grants(&self, _: &str) -> Asked<Option<&tenure::facts::Grants>> {
        Ok(None)
    }

    fn object(&self, object: &ObjectRef) -> Asked<Option<Arc<Value>>> {
        assert_eq!(object.to_string(), "Pod app/p");
        Ok(Some(Arc::new(self.0.clone())))
    }

    fn namespace(&self, _: &str, _: Expected) -> Asked<Arc<Namespace>> {
        unreachable!()
    }

    fn allowed(&self, _: &[Access]) -> Asked<Vec<bool>> {
        unreachable!()
    }

    fn offer(&self, _: &Claim) -> Asked<()> {
        Ok(())
    }

    fn was_offered(&self, _: &Claim) -> Asked<bool> {
        Ok(false)
    }

    fn eck(&self, _: &str, _: &[String]) -> Asked<eck::Install> {
        unreachable!()
    }

    fn free_block(&self, _: Block, _: &ObjectRef) -> Asked<Option<Block>> {
        unreachable!()
    }

    fn survey(&self, _: &Arc<Namespace>) -> Asked<Vec<Finding>> {
        unreachable!()
    }
}

#[test]
fn a_binding_may_only_repeat_its_pods_security_annotations() {
    let webhook = Webhook::plain();
    let bound = |key: &str, value: &str| {
        merged(
            object("v1", "Binding", "app", "p"),
            annotations(json!({key: value})),
        )
    };
    let guarded = [
        (APP_ARMOR, "unconfined"),
        ("seccomp.security.alpha.kubernetes.io/pod", "unconfined"),
        (
            "container.seccomp.security.alpha.kubernetes.io/app",
            "unconfined",
        ),
        (SCC, "privileged"),
        (REQUIRED_SCC, ""),
    ];
    for (key, value) in guarded {
        webhook
            .create(&bound(key, value))
            .denied(&["scc/annotation"]);
        let body = review(&bound(key, value), None).to_string();
        let request = tenure::server::envelope::parse(body.as_bytes()).unwrap();
        for (stored, is_allowed) in [(value, true), ("other", false)] {
            let cluster = ClusterWith(merged(
                app_pod(json!({})),
                annotations(json!({key: stored})),
            ));
            let decision = decide(Phase::Validate, &request, &webhook.0.facts, &cluster).unwrap();
            assert_eq!(decision.is_allowed(), is_allowed, "{key}");
        }
    }
    webhook
        .create(&bound(APP_ARMOR, "runtime/default"))
        .silently_admitted();
    webhook
        .create(&bound("example.com/gpu", "0"))
        .silently_admitted();
}

#[test]
fn a_manifest_that_is_applied_again_gives_the_stored_pod() {
    let manifest = app_pod(merged(
        container(
            json!({"runAsUser": 1001, "capabilities": {"drop": ["KILL"]}, "seLinuxOptions": {"type": "spc_t"}}),
        ),
        json!({
            "securityContext": {"fsGroup": 5, "runAsUser": 1000, "supplementalGroups": [7]},
            "volumes": [{"name": "v", "persistentVolumeClaim": {}}],
        }),
    ));
    let wide = "strip: [fsGroup, runAsUser, seLinuxOptions]";
    let stored = Webhook::new(wide, &[]).create(&manifest).admitted();
    assert_eq!(
        stored["spec"]["securityContext"]["supplementalGroups"],
        json!([7, 5])
    );

    let other_range =
        annotations(json!({UID_RANGE: "5000/10", GROUP_RANGE: "5000/10", LEVEL: "s0:c1,c0"}));
    let since_then = [
        app_namespace(),
        binding("tenure:scc:privileged", &account("app"), None),
        merged(app_namespace(), mode("warn")),
        merged(app_namespace(), other_range),
        merged(
            app_namespace(),
            labels(json!({"storage.openshift.io/fsgroup-change-policy": "Always"})),
        ),
    ];
    for fact in since_then {
        let webhook = Webhook::new(wide, std::slice::from_ref(&fact));
        assert_eq!(
            webhook.update(&stored, &manifest).admitted(),
            stored,
            "{fact}"
        );
    }
    let unmoved = merged(
        stored.clone(),
        spec(json!({"securityContext": {"supplementalGroups": [7]}})),
    );
    assert_eq!(
        Webhook::new(wide, &[])
            .update(&unmoved, &manifest)
            .admitted(),
        unmoved
    );

    // A real change is not hidden, so the API server gets to refuse it.
    let mut edited = manifest;
    edited["spec"]["containers"][0]["securityContext"]["capabilities"]["drop"] = json!(["CHOWN"]);
    let sent = Webhook::new(wide, &[]).update(&stored, &edited).object;
    assert_eq!(
        sent["spec"]["containers"][0]["securityContext"]["capabilities"]["drop"],
        json!(["CHOWN", "ALL"])
    );
}
