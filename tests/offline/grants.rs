//! What a Grant admits, and for whom.

use crate::support::*;
use crate::webhook::Webhook;

pub fn app_grant(name: &str, changes: Value) -> Value {
    grant(name, merged(json!({"namespace": "app"}), changes))
}

/// A webhook with one Grant for every pod of `app`.
fn allowing(allow: impl Into<Value>) -> Webhook {
    Webhook::new(
        "",
        &[app_grant(
            "g",
            json!({"podSelector": {}, "allow": allow.into()}),
        )],
    )
}

fn containers(contexts: &[(&str, Value)]) -> Value {
    let container = |(name, context): &(&str, Value)| json!({"name": name, "image": "app", "securityContext": context});
    let list: Value = contexts.iter().map(container).collect();
    pod("app", "web", json!({"containers": list}))
}

fn of_containers(pod: &Value, field: &str) -> Value {
    let all = items(&pod["spec"]["containers"]).iter();
    all.map(|own| own["securityContext"][field].clone())
        .collect()
}

fn in_days(days: i64) -> String {
    (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24 * days)).to_string()
}

#[test]
fn a_grant_gives_its_pods_their_ids_and_changes_no_other_pod() {
    let postgres = app_grant(
        "postgres",
        json!({
            "serviceAccount": "default",
            "podSelector": {"matchLabels": {"app": "postgres"}},
            "allow": {"runAsUser": [999, 5], "fsGroup": [999], "capabilities": ["CHOWN"]},
        }),
    );
    // Enough others for the index to be used.
    let others = (0..20).map(|n| {
        app_grant(
            &format!("other-{n}"),
            json!({"podSelector": {"matchLabels": {"app": format!("x{n}")}}, "scc": "privileged"}),
        )
    });
    let webhook = Webhook::new("", &others.chain([postgres]).collect::<Vec<_>>());
    let own = |changes| {
        merged(
            pod("app", "db", changes),
            labels(json!({"app": "postgres"})),
        )
    };

    let admitted = webhook.create(&own(json!({}))).silently_admitted();
    assert_eq!(
        admitted["metadata"]["annotations"],
        json!({"openshift.io/scc": "restricted-v2+postgres", "tenure.dev/grant": "postgres"})
    );
    assert_eq!(admitted["spec"]["securityContext"]["fsGroup"], 999);
    assert_eq!(
        admitted["spec"]["securityContext"]["seccompProfile"]["type"],
        "RuntimeDefault"
    );
    assert_eq!(
        admitted["spec"]["containers"][0]["securityContext"],
        json!({"runAsUser": 999, "runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}})
    );
    for context in [
        json!({"runAsUser": 5}),
        json!({"runAsUser": 1_000_650_001}),
        json!({"capabilities": {"add": ["CHOWN", "cap_chown"]}}),
    ] {
        webhook.create(&own(container(context))).silently_admitted();
    }
    webhook
        .create(&own(container(json!({"runAsUser": 998}))))
        .denied(&["scc/runAsUser"]);
    webhook
        .create(&own(privileged()))
        .denied(&["scc/privileged"]);
    let other_account =
        own(json!({"serviceAccountName": "x", "securityContext": {"runAsUser": 999}}));
    webhook.create(&other_account).denied(&["scc/runAsUser"]);

    // A neighbour can't claim the Grant in its annotation either.
    let neighbour = merged(
        pod("app", "web", json!({})),
        annotations(json!({"tenure.dev/grant": "postgres"})),
    );
    let plain = Webhook::plain().create(&neighbour).admitted();
    assert_eq!(webhook.create(&neighbour).silently_admitted(), plain);
    assert_eq!(
        plain["metadata"]["annotations"],
        json!({"openshift.io/scc": "restricted-v2"})
    );
    let forged = merged(
        plain.clone(),
        annotations(json!({"tenure.dev/grant": "postgres"})),
    );
    assert_eq!(
        webhook
            .update(&plain, &forged)
            .warned(&["only Tenure writes it"]),
        plain
    );
}

#[test]
fn a_grant_with_no_selector_is_only_for_pods_that_need_it() {
    let webhook = Webhook::new(
        "",
        &[app_grant("g", json!({"allow": {"runAsUser": [999]}}))],
    );
    let plain = pod("app", "web", json!({}));
    assert_eq!(
        webhook.create(&plain).admitted(),
        Webhook::plain().create(&plain).admitted()
    );
    let pinned = pod("app", "web", container(json!({"runAsUser": 999})));
    webhook.create(&pinned).silently_admitted();

    // A pod that gets it for the sake of its fsGroup doesn't become root by that.
    let webhook = Webhook::new(
        "",
        &[app_grant(
            "g",
            json!({"allow": {"runAsUser": [0], "fsGroup": [999]}}),
        )],
    );
    let admitted = webhook
        .create(&pod("app", "web", fs_group(999)))
        .silently_admitted();
    assert_eq!(
        of_containers(&admitted, "runAsUser"),
        json!([1_000_650_000])
    );
}

#[test]
fn all_capabilities_are_not_dropped_again_from_a_container_that_may_add_them() {
    let pod = containers(&[
        ("a", json!({"capabilities": {"add": ["ALL"]}})),
        ("b", json!({})),
    ]);
    let admitted = allowing(json!({"capabilities": ["ALL"]}))
        .create(&pod)
        .admitted();
    assert_eq!(
        of_containers(&admitted, "capabilities"),
        json!([{"add": ["ALL"]}, {"drop": ["ALL"]}])
    );
}

#[test]
fn no_container_becomes_root_or_a_mesh_proxy_by_anothers_need() {
    let uids = |webhook: &Webhook, contexts: &[(&str, Value)]| {
        of_containers(
            &webhook.create(&containers(contexts)).admitted(),
            "runAsUser",
        )
    };
    let root = allowing(json!({"runAsUser": [0]}));
    assert_eq!(uids(&root, &[("app", json!({}))]), json!([0]));
    let beside_root = [("init", json!({"runAsUser": 0})), ("app", json!({}))];
    assert_eq!(uids(&root, &beside_root), json!([0, 1_000_650_000]));
    assert_eq!(
        uids(&allowing(json!({"runAsUser": [0, 7]})), &beside_root),
        json!([0, 7])
    );
    assert_eq!(
        uids(&root, &[("app", json!({"runAsNonRoot": true}))]),
        json!([1_000_650_000])
    );
    let meshed = [
        ("istio-proxy", json!({"runAsUser": 1337})),
        ("app", json!({})),
    ];
    assert_eq!(
        uids(&allowing(json!({"runAsUser": [1337]})), &meshed),
        json!([1337, 1_000_650_000])
    );

    // Stripping only ever takes privilege away.
    let stripped = merged(
        containers(&[("app", json!({"runAsUser": 5}))]),
        annotations(json!({"tenure.dev/strip": "runAsUser"})),
    );
    for webhook in [
        root,
        allowing(json!({"unset": ["runAsUser"], "runAsNonRoot": false})),
    ] {
        assert_eq!(
            of_containers(&webhook.create(&stripped).admitted(), "runAsUser"),
            json!([1_000_650_000])
        );
    }
}

#[test]
fn a_default_can_be_left_unset_and_root_stays_a_separate_allowance() {
    let unset = json!([
        "runAsUser",
        "fsGroup",
        "capabilities",
        "allowPrivilegeEscalation"
    ]);
    let plain = pod("app", "web", json!({}));
    let keeps_user = allowing(json!({"unset": unset}));
    let admitted = keeps_user.create(&plain).silently_admitted();
    assert_eq!(
        admitted["spec"]["containers"][0]["securityContext"],
        json!({"runAsNonRoot": true})
    );
    assert_eq!(admitted["spec"]["securityContext"]["fsGroup"], Value::Null);
    let with = |context| keeps_user.create(&pod("app", "web", container(context)));
    with(json!({"runAsUser": 0})).denied(&["scc/runAsUser"]);
    // The Grant refuses this one, so restricted-v2 gives it a UID.
    let open_to_root = with(json!({"runAsNonRoot": false})).admitted();
    assert_eq!(
        of_containers(&open_to_root, "runAsUser"),
        json!([1_000_650_000])
    );
    let root = allowing(json!({"unset": unset, "runAsNonRoot": false}));
    assert_eq!(
        root.create(&plain).silently_admitted()["spec"]["containers"],
        plain["spec"]["containers"]
    );

    let with_group = allowing(json!({"runAsUser": [999], "runAsGroup": [70]}));
    let pod = containers(&[
        ("a", json!({})),
        ("b", json!({"runAsGroup": 1})),
        ("c", json!({"runAsUser": 999})),
    ]);
    assert_eq!(
        of_containers(&with_group.create(&pod).admitted(), "runAsGroup"),
        json!([70, 1, null])
    );
}

#[test]
fn host_paths_go_by_whole_steps_and_by_every_mount() {
    let webhook = allowing(
        json!({"hostPath": [{"pathPrefix": "/var/log/", "readOnly": true}, {"pathPrefix": "/data"}]}),
    );
    let mounting = |path: &str, read_only: [bool; 2]| {
        let container = |name, read_only| json!([{"name": name, "image": "app", "volumeMounts": [{"name": "v", "mountPath": "/v", "readOnly": read_only}]}]);
        let changes = json!({"volumes": [{"name": "v", "hostPath": {"path": path}}], "containers": container("app", read_only[0]), "initContainers": container("init", read_only[1])});
        webhook.create(&pod("app", "web", changes)).code == 200
    };
    for path in ["/var/log", "/var//log/./pods/", "/data/x"] {
        assert!(mounting(path, [true, true]), "{path}");
    }
    for path in [
        "/var/logs",
        "/var",
        "/",
        "",
        "var/log",
        "/var/log/../../etc",
        "/data/..",
    ] {
        assert!(!mounting(path, [true, true]), "{path}");
    }
    assert!(!mounting("/var/log", [true, false]) && !mounting("/var/log", [false, true]));
    assert!(mounting("/data", [false, false]));
}

#[test]
fn privileged_lifts_only_its_own_rule_and_leaves_a_pod_that_the_api_server_takes() {
    let webhook = allowing(json!({"privileged": true}));
    let pod_of_two = containers(&[("agent", json!({"privileged": true})), ("app", json!({}))]);
    let admitted = webhook.create(&pod_of_two).silently_admitted();
    assert_eq!(
        of_containers(&admitted, "allowPrivilegeEscalation"),
        json!([null, false])
    );
    let unconfined = container(json!({"appArmorProfile": {"type": "Unconfined"}, "runAsUser": 0}));
    webhook
        .create(&pod("app", "web", unconfined))
        .denied(&["baseline/appArmorProfile", "scc/runAsUser"]);
}

#[test]
fn workload_picks_out_pods_that_have_no_labels() {
    let grants = ["CronJob/backup", "Deployment/web", "Pod/job-*"].map(|workload| {
        app_grant(
            &workload[..3].to_lowercase(),
            json!({"workload": workload, "allow": {"hostPID": true}}),
        )
    });
    let webhook = Webhook::new("", &grants);
    let host_pid = || json!({"hostPID": true});
    let is_admitted = |object: Value| webhook.create(&object).code == 200;
    let owned = |object: Value, kind: &str, name: &str| {
        let owner =
            json!({"apiVersion": "v1", "kind": kind, "name": name, "uid": "1", "controller": true});
        merged(object, json!({"metadata": {"ownerReferences": [owner]}}))
    };
    let bare = |name| pod("app", name, host_pid());
    assert!(is_admitted(workload(
        "CronJob",
        "app",
        "backup",
        host_pid()
    )));
    assert!(is_admitted(owned(
        workload("Job", "app", "manual", host_pid()),
        "CronJob",
        "backup"
    )));
    assert!(is_admitted(owned(bare("p"), "Job", "backup-29000000")));
    assert!(!is_admitted(owned(
        bare("p"),
        "Job",
        "backup-logs-29000000"
    )));
    assert!(!is_admitted(workload("Job", "app", "backup", host_pid())));
    let hashed = || merged(bare("p"), labels(json!({"pod-template-hash": "5d8f"})));
    assert!(is_admitted(owned(hashed(), "ReplicaSet", "web-5d8f")));
    assert!(!is_admitted(owned(hashed(), "ReplicaSet", "web-ui-5d8f")));
    assert!(is_admitted(bare("job-x7k2p")) && !is_admitted(bare("jobs")));
}

#[test]
fn expiry_is_announced_and_then_final() {
    let until = |days| {
        let spec =
            json!({"podSelector": {}, "allow": {"runAsUser": [999]}, "expires": in_days(days)});
        Webhook::new("", &[app_grant("db", spec)])
    };
    let pinned = deployment("app", "db", container(json!({"runAsUser": 999})));
    until(15).create(&pinned).silently_admitted();
    until(13)
        .create(&pinned)
        .warned(&["[grant/expiring]", "Grant db admits it only until"]);
    let root = container(json!({"runAsUser": 999}));
    until(-1)
        .create(&pod("app", "db", root))
        .denied(&["scc/runAsUser"]);
    assert_contains(
        &until(-1).create(&pinned).message,
        &["Grant db admitted it until"],
    );
    let unpinned = until(-1).create(&pod("app", "db", json!({})));
    let admitted = unpinned.warned(&["[grant/expired]", "Grant db ended at"]);
    assert_eq!(
        of_containers(&admitted, "runAsUser"),
        json!([1_000_650_000])
    );
}

#[test]
fn the_config_takes_the_same_spec() {
    let config = "grants:\n- {namespace: app, podSelector: {matchLabels: {app: db}}, allow: {runAsUser: [999]}}";
    let own = merged(pod("app", "db", json!({})), labels(json!({"app": "db"})));
    let admitted = Webhook::new(config, &[]).create(&own).silently_admitted();
    assert_eq!(of_containers(&admitted, "runAsUser"), json!([999]));
    assert_eq!(
        admitted["metadata"]["annotations"]["tenure.dev/grant"],
        "config:0"
    );
}

#[test]
fn check_counts_a_grant_in_the_input_names_it_and_refuses_a_bad_one() {
    let pinned = deployment("app", "db", container(json!({"runAsUser": 999})));
    let with = |changes| stream([&pinned, &app_grant("db", changes)]);
    let good = with(json!({"allow": {"runAsUser": [999]}, "reason": null}));
    let report = tenure("check -", &good).exits(0).stdout;
    assert_contains(
        &report,
        &["needs its grant of restricted-v2+db, from Grant db at"],
    );
    tenure("check --require-scc restricted-v2 -", &good).exits(1);
    // OpenShift would ignore it.
    tenure("check --platform openshift -", &good).exits(1);
    for (changes, problem) in [
        (json!({"podSelecter": {}}), "did you mean podSelector?"),
        (
            json!({"allow": {"capabilities": ["CHWON"]}}),
            "did you mean CHOWN?",
        ),
        (json!({"allow": {"runAsUser": [-1]}}), "must be from 0"),
        (json!({"expires": "2027-06-01"}), "is no time such as"),
        (
            json!({"podSelector": {"matchExpressions": [{"key": "a", "operator": "NotIn"}]}}),
            "need values",
        ),
    ] {
        let input = with(merged(json!({"allow": {"runAsUser": [999]}}), changes));
        assert_contains(
            &tenure("check -", input).exits(1).stdout,
            &[problem, "scc/runAsUser"],
        );
    }
}
