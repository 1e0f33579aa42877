//! Workload kinds from the config: any number of paths, to templates, PodSpecs or loose fields.

use crate::support::*;
use crate::webhook::Webhook;

fn config(paths: &[&str]) -> String {
    let entry =
        |path| json!({"group": "example.com", "kind": "Job", "resource": "jobs", "template": path});
    json!({"workloads": paths.iter().map(entry).collect::<Value>()}).to_string()
}

fn job(fields: Value) -> Value {
    merged(object("example.com/v1", "Job", "app", "j"), spec(fields))
}

#[test]
fn a_privileged_pod_is_found_wherever_the_paths_lead() {
    let (fine, bad) = (container(json!({})), privileged());
    let cases = [
        (
            &["/spec/a", "/spec/b"][..],
            json!({"a": spec(fine.clone()), "b": spec(bad.clone())}),
            "spec.b.spec.containers[0]",
        ),
        (
            &["/spec/pod"],
            json!({"pod": bad}),
            "spec.pod.containers[0]",
        ),
        (&["/spec"], bad.clone(), "spec.containers[0]"),
        (
            &["/spec/groups/*/template"],
            json!({"groups": [{}, {"template": spec(bad.clone())}]}),
            "spec.groups[1].template.spec",
        ),
        (
            &["/spec/*/template"],
            json!({"count": 2, "Worker": {"template": spec(bad.clone())}}),
            "spec.Worker.template.spec",
        ),
    ];
    for (paths, fields, place) in cases {
        let webhook = Webhook::new(&config(paths), &[]);
        assert_contains(
            &webhook
                .create(&job(fields.clone()))
                .denied(&["scc/privileged"]),
            &[place],
        );
        let mended =
            serde_json::from_str(&fields.to_string().replace("\"privileged\":true", "")).unwrap();
        webhook.create(&job(mended)).silently_admitted();
    }
}

#[test]
fn a_leading_star_passes_over_the_metadata() {
    let webhook = Webhook::new(&config(&["/*/*/template"]), &[]);
    let mut stored = job(json!({"worker": {"template": spec(privileged())}}));
    stored["metadata"]["managedFields"] = json!([{"manager": "kubectl"}]);
    webhook.create(&stored).denied(&["scc/privileged"]);
}

#[test]
fn loose_fields_are_judged_for_the_containers_that_an_operator_adds() {
    let webhook = Webhook::new(&config(&["/spec"]), &[]);
    let message = webhook
        .create(&job(json!({"securityContext": {"runAsUser": 0}})))
        .denied(&["scc/runAsUser"]);
    assert_contains(&message, &["spec.securityContext.runAsUser"]);
}

#[test]
fn a_pointer_that_finds_nothing_is_an_error_if_there_are_pods_elsewhere() {
    for path in ["/spec/templat", "/spec"] {
        let webhook = Webhook::new(&config(&[path]), &[]);
        let message = webhook
            .create(&job(json!({"template": spec(privileged())})))
            .denied(&["input/pod-path"]);
        assert_contains(&message, &[path, "spec.template.spec has containers"]);
        webhook
            .create(&job(json!({"workloadRef": {"name": "web"}})))
            .warned(&["input/pod-path"]);
    }
}

#[test]
fn a_second_path_for_a_built_in_kind_adds_to_the_first() {
    let entry = json!({"group": "apps", "kind": "Deployment", "resource": "deployments", "template": "/spec/other"});
    let webhook = Webhook::new(&json!({"workloads": [entry]}).to_string(), &[]);
    webhook
        .create(&deployment("app", "d", privileged()))
        .denied(&["scc/privileged"]);
    webhook
        .create(&merged(
            deployment("app", "d", json!({})),
            spec(json!({"other": spec(privileged())})),
        ))
        .denied(&["scc/privileged"]);
}

#[test]
fn each_template_is_stripped_fixed_and_excused_on_its_own() {
    let both = |a: Value, b: Value| {
        job(
            json!({"a": spec(merged(container(json!({})), a)), "b": merged(container(json!({})), b)}),
        )
    };
    let paths = config(&["/spec/a", "/spec/b"]);
    let on_openshift = merged(
        serde_json::from_str(&paths).unwrap(),
        json!({"platform": "openshift"}),
    )
    .to_string();
    let emptied = json!({"securityContext": {}});
    let (written, stripped) = (
        both(fs_group(1), fs_group(2)),
        both(emptied.clone(), emptied),
    );
    assert_eq!(
        Webhook::new(&on_openshift, &[]).create(&written).admitted()["spec"],
        stripped["spec"]
    );

    let directory = tempfile::tempdir().unwrap();
    let file = write(directory.path(), "tenure.yaml", &paths);
    assert_eq!(
        tenure(
            &format!("fix --config {} -", file.display()),
            written.to_string()
        )
        .exits(0)
        .json(),
        stripped
    );

    let webhook = Webhook::new(&paths, &[]);
    let old = both(privileged(), json!({}));
    webhook
        .update(&old, &both(privileged(), json!({"hostname": "h"})))
        .admitted();
    webhook
        .update(&old, &both(privileged(), privileged()))
        .denied(&["scc/privileged"]);
}

#[test]
fn an_old_violation_is_known_by_its_container_field_and_value() {
    let with = |containers: Value| deployment("app", "d", json!({"containers": containers}));
    let adding = |name: &str, added: &[&str]| json!({"name": name, "securityContext": {"capabilities": {"add": added}}});
    let (webhook, old) = (Webhook::plain(), with(json!([adding("a", &["CHOWN"])])));
    let moved = with(json!([
        adding("first", &[]),
        adding("a", &["NET_BIND_SERVICE", "CHOWN"])
    ]));
    webhook.update(&old, &moved).warned(&["as before"]);
    // A message cuts these two names short at the same place.
    let [one, other] = ["A", "B"].map(|end| "X".repeat(300) + end);
    let long = with(json!([adding("a", &[&one])]));
    for (old, new) in [
        (&old, adding("b", &["CHOWN"])),
        (&old, adding("a", &["KILL"])),
        (&long, adding("a", &[&other])),
    ] {
        webhook
            .update(old, &with(json!([new])))
            .denied(&["scc/capabilities"]);
    }
}
