//! What `pin` writes into each template that can still make pods.

use tenure::engine::{Pin, Pins};
use tenure::object::{Item, Kind, Object};

use crate::support::*;
use crate::webhook::Webhook;

const UID: i64 = 1_000_650_000;

/// Owners must come first.
fn pins(mode_now: &str, objects: &[Value]) -> Vec<Pin> {
    let mut webhook = Webhook::plain();
    webhook.learn(&merged(app_namespace(), mode(mode_now)));
    let mut pins = Pins::default();
    for stored in objects {
        let kind = Kind::of(text(&stored["apiVersion"]), text(&stored["kind"]));
        let json = stored.to_string();
        let object = Object::parse(kind, &json).unwrap();
        pins.add(Item::new(kind, &object), &webhook.0.facts)
            .unwrap();
    }
    pins.finish(&webhook.0.facts, true)
}

fn patched(object: &Value, pin: &Pin) -> Value {
    let patch: json_patch::Patch = serde_json::from_value(pin.patch.clone().unwrap()).unwrap();
    let mut object = object.clone();
    json_patch::patch(&mut object, &patch).unwrap();
    object
}

fn with_volume(kind: &str, name: &str) -> Value {
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    workload(kind, "app", name, json!({"volumes": [volume]}))
}

fn admitted_pod(owner: &Value) -> Value {
    let sent = merged(
        pod("app", "db-0", json!({})),
        owner["spec"]["template"].clone(),
    );
    Webhook::plain().create(&owned_by(owner, sent)).admitted()
}

fn uid_in<'a>(workload: &'a Value, list: &str) -> &'a Value {
    &workload["spec"]["template"]["spec"][list][0]["securityContext"]["runAsUser"]
}

fn with_template(workload: &Value, changes: Value) -> Value {
    merged(workload.clone(), spec(json!({"template": spec(changes)})))
}

#[test]
fn a_replica_set_is_pinned_after_its_deployment() {
    let web = with_volume("Deployment", "web");
    let set = owned_by(&web, with_volume("ReplicaSet", "web-a"));
    let old = merged(
        owned_by(&web, with_volume("ReplicaSet", "web-b")),
        spec(json!({"replicas": 0})),
    );
    for pods in [vec![admitted_pod(&set)], vec![]] {
        let found = pins(
            "enforce",
            &[vec![web.clone(), set.clone(), old.clone()], pods].concat(),
        );
        assert_eq!(found.len(), 2);
        for (object, pin) in [&web, &set].into_iter().zip(&found) {
            assert_eq!(pin.object.name(), object["metadata"]["name"]);
            assert_eq!(*uid_in(&patched(object, pin), "containers"), UID);
        }
    }
}

#[test]
fn a_new_container_is_pinned_and_a_written_uid_stays() {
    let set = with_volume("StatefulSet", "db");
    let mut changes = container(json!({"runAsUser": UID + 5}));
    changes["initContainers"] = json!([{"name": "init", "image": "init"}]);
    let newer = with_template(&set, changes);
    let found = pins("enforce", &[newer.clone(), admitted_pod(&set)]);
    let pinned = patched(&newer, &found[0]);
    assert_eq!(*uid_in(&pinned, "containers"), UID + 5);
    assert_eq!(*uid_in(&pinned, "initContainers"), UID);
}

#[test]
fn no_pod_comes_back_from_an_old_template_unsaid() {
    let with = |strategy| {
        merged(
            with_volume("StatefulSet", "db"),
            spec(json!({"updateStrategy": strategy})),
        )
    };
    let bare = with(json!({"type": "RollingUpdate"}));
    let found = pins("enforce", &[bare.clone(), admitted_pod(&bare)]);
    assert_eq!(
        patched(&bare, &found[0])["spec"]["updateStrategy"]["rollingUpdate"],
        json!({"partition": 0})
    );

    let staged = with(json!({"rollingUpdate": {"partition": 2}}));
    let cron_job = workload("CronJob", "app", "backup", json!({}));
    let job = owned_by(&cron_job, with_volume("Job", "backup-1"));
    for (mode_now, objects, problem) in [
        (
            "enforce",
            vec![staged.clone(), admitted_pod(&staged)],
            "partition to 0",
        ),
        ("enforce", vec![cron_job, job], "a Job's template is fixed"),
        ("off", vec![bare], "no longer enforced"),
    ] {
        let found = pins(mode_now, &objects);
        assert_contains(found[0].problem.as_ref().unwrap(), &[problem]);
    }
}
