//! The IDs that a pod ends up with: shares, copies, user namespaces, Windows and service meshes.

use tenure::model::Block;

use crate::support::*;
use crate::webhook::Webhook;

const WIDE: &str = "strip: [fsGroup, runAsUser, seLinuxOptions]";
const FIRST_ID: i64 = 1_000_650_000;

fn app_pod(changes: Value) -> Value {
    pod("app", "p", changes)
}

fn fault(name: &str) -> Vec<Value> {
    let objects =
        read_objects(&std::fs::read_to_string(repository("tests/faults").join(name)).unwrap())
            .unwrap();
    objects
        .into_iter()
        .map(|object| moved_to("app", object))
        .collect()
}

fn moved_to(namespace: &str, object: Value) -> Value {
    merged(object, json!({"metadata": {"namespace": namespace}}))
}

fn requiring(scc: &str) -> Value {
    annotations(json!({"openshift.io/required-scc": scc}))
}

fn grant(scc: &str, namespace: &str) -> Value {
    binding(&format!("tenure:scc:{scc}"), &account(namespace), None)
}

fn volume(source: &str) -> Value {
    json!({"volumes": [{"name": "v", source: {}}]})
}

fn with_uids(uids: &[(&str, Option<i64>)]) -> Value {
    let container = |(name, uid): &(&str, Option<i64>)| json!({"name": name, "securityContext": {"runAsUser": uid}});
    json!({"containers": uids.iter().map(container).collect::<Value>()})
}

fn uids(pod: &Value) -> Vec<i64> {
    let containers = items(&pod["spec"]["initContainers"])
        .iter()
        .chain(items(&pod["spec"]["containers"]));
    containers
        .map(|container| container["securityContext"]["runAsUser"].as_i64().unwrap())
        .collect()
}

fn context(pod: &Value) -> &Value {
    &pod["spec"]["securityContext"]
}

#[test]
fn a_stripped_group_moves_to_the_supplemental_groups_of_a_pod_with_persistent_volumes() {
    let stored = Webhook::plain()
        .create(&fault("nfs-group.yaml")[0])
        .warned(&["group 5555 moves to supplementalGroups"]);
    assert_eq!(
        (
            &context(&stored)["fsGroup"],
            &context(&stored)["supplementalGroups"]
        ),
        (&json!(FIRST_ID), &json!([5555]))
    );

    let webhook = Webhook::new(
        "grants: [{scc: any-volume, namespace: app}]
sccs: [{metadata: {name: any-volume}, runAsUser: {type: MustRunAsRange}, seLinuxContext: {type: MustRunAs}, fsGroup: {type: MustRunAs}}]",
        &[],
    );
    let groups = |written: Value, source| {
        let pod = app_pod(merged(json!({"securityContext": written}), volume(source)));
        context(&webhook.create(&pod).admitted())["supplementalGroups"].clone()
    };
    for source in ["nfs", "csi", "cephfs", "azureFile", "glusterfs", "iscsi"] {
        assert_eq!(
            groups(json!({"fsGroup": 5}), source),
            json!([5]),
            "{source}"
        );
    }
    for source in ["emptyDir", "ephemeral", "secret"] {
        assert_eq!(
            groups(json!({"fsGroup": 5}), source),
            Value::Null,
            "{source}"
        );
    }
    assert_eq!(groups(json!({"fsGroup": 0}), "nfs"), Value::Null);
    assert_eq!(
        groups(json!({"fsGroup": 5, "supplementalGroups": [7]}), "nfs"),
        json!([7, 5])
    );
    assert_eq!(
        groups(json!({"fsGroup": 5, "supplementalGroups": [5]}), "nfs"),
        json!([5])
    );

    let limited = merged(
        fault("nfs-group.yaml").remove(0),
        requiring("hostnetwork-v2"),
    );
    let stored = Webhook::new("", &[grant("hostnetwork-v2", "app")])
        .create(&limited)
        .warned(&["out of reach"]);
    assert_eq!(context(&stored)["supplementalGroups"], json!([FIRST_ID]));

    let database = merged(
        workload("StatefulSet", "app", "s", fs_group(5)),
        spec(json!({"volumeClaimTemplates": [{}]})),
    );
    Webhook::plain()
        .create(&database)
        .warned(&["will be removed", "group 5 moves"]);
    Webhook::new("", &[merged(app_namespace(), mode("warn"))])
        .create(&database)
        .warned(&["fsGroup from 5 to 1000650000, with 5 kept in supplementalGroups"]);
}

#[test]
fn on_openshift_a_templates_group_moves_only_with_a_change_that_was_asked_for() {
    let webhook = Webhook::new("platform: openshift", &[]);
    for kind in ["Deployment", "Job"] {
        let with = |context: Value| {
            let changes = merged(
                json!({"securityContext": context}),
                volume("persistentVolumeClaim"),
            );
            merged(workload(kind, "app", "w", changes), tenant("shop"))
        };
        let (written, moved, bare) = (
            with(json!({"fsGroup": 5})),
            with(json!({"supplementalGroups": [5]})),
            with(json!({})),
        );
        assert_eq!(webhook.create(&written).warned(&["group 5 moves"]), moved);
        // Applied again, by replacing it and by merging into it.
        assert_eq!(webhook.update(&moved, &written).admitted(), moved);
        assert_eq!(
            webhook
                .update(
                    &moved,
                    &with(json!({"fsGroup": 5, "supplementalGroups": [5]}))
                )
                .admitted(),
            moved
        );
        // Stored before Tenure was there, and stored with the group stripped but not moved.
        assert_eq!(webhook.update(&written, &written).admitted(), written);
        assert_eq!(webhook.update(&bare, &written).admitted(), bare);

        let edit = |workload: &Value| {
            merged(
                workload.clone(),
                spec(json!({"template": spec(json!({"nodeSelector": {"a": "b"}}))})),
            )
        };
        for old in [&written, &bare] {
            let expected = if kind == "Job" { old } else { &moved };
            assert_eq!(
                webhook.update(old, &edit(&written)).admitted(),
                edit(expected),
                "{kind}"
            );
        }
    }
}

#[test]
fn a_namespace_gives_its_pods_a_default_fs_group_change_policy() {
    let labelled = |config: &str, policy: &str| {
        let label = labels(json!({"storage.openshift.io/fsgroup-change-policy": policy}));
        Webhook::new(
            config,
            &[merged(app_namespace(), label), grant("privileged", "app")],
        )
    };
    let policy = |webhook: &Webhook, changes| {
        context(&webhook.create(&app_pod(changes)).silently_admitted())["fsGroupChangePolicy"]
            .clone()
    };
    let webhook = labelled("", "OnRootMismatch");
    assert_eq!(policy(&webhook, json!({})), "OnRootMismatch");
    assert_eq!(policy(&webhook, privileged()), "OnRootMismatch");
    assert_eq!(
        policy(
            &webhook,
            json!({"securityContext": {"fsGroupChangePolicy": "Always"}})
        ),
        "Always"
    );
    assert_eq!(
        policy(&webhook, json!({"os": {"name": "windows"}})),
        Value::Null
    );
    assert_eq!(policy(&labelled("", "Always"), json!({})), "Always");
    assert_eq!(
        policy(&labelled("platform: openshift", "Always"), json!({})),
        Value::Null
    );
    let stored = labelled("", "always")
        .create(&app_pod(json!({})))
        .warned(&["scc/fsGroupChangePolicy", "\"always\""]);
    assert_eq!(context(&stored)["fsGroupChangePolicy"], Value::Null);
}

/// The namespace `old`, with this range.
fn old_namespace(range: &str) -> Value {
    let ids = annotations(json!({UID_RANGE: range, GROUP_RANGE: range, LEVEL: "s0:c5,c0"}));
    [mode("enforce"), tenant("shop"), ids]
        .into_iter()
        .fold(namespace("old"), merged)
}

#[test]
fn a_copy_of_a_stored_pod_gets_the_ids_of_its_new_namespace() {
    for range in ["1000020000/10000", "5000/1000"] {
        for scc in [
            "restricted-v2",
            "restricted-v3",
            "hostnetwork-v2",
            "nonroot-v2",
            "anyuid",
            "nested-container",
        ] {
            let webhook = Webhook::new(
                "strip: []",
                &[old_namespace(range), grant(scc, "old"), grant(scc, "app")],
            );
            let own_users = matches!(scc, "restricted-v3" | "nested-container");
            let changes = json!({"hostUsers": !own_users, "initContainers": [{"name": "init"}]});
            let manifest = merged(app_pod(changes), requiring(scc));
            let stored = webhook
                .create(&moved_to("old", manifest.clone()))
                .admitted();
            let copy = webhook
                .create(&moved_to("app", stored.clone()))
                .warned(&["replaced", "another range"]);
            assert_eq!(
                copy,
                webhook.create(&manifest).admitted(),
                "{scc} in {range}"
            );
            assert_eq!(webhook.validate(&moved_to("app", stored)).code, 403);
        }
    }
}

#[test]
fn a_copy_keeps_the_ids_that_its_author_chose() {
    let facts = [
        old_namespace("1000020000/10000"),
        grant("nonroot-v2", "old"),
    ];
    let ungranted = Webhook::new("", &facts);
    let copy_of = |changes| {
        moved_to(
            "app",
            ungranted.create(&pod("old", "p", changes)).admitted(),
        )
    };

    let database = copy_of(merged(fs_group(999), container(json!({"runAsUser": 999}))));
    ungranted.create(&database).denied(&["scc/runAsUser"]);
    let restored = Webhook::new(WIDE, &[grant("nonroot-v2", "app")])
        .create(&database)
        .admitted();
    assert_eq!(
        (uids(&restored), &context(&restored)["fsGroup"]),
        (vec![999], &json!(999))
    );
    assert_eq!(
        context(&restored)["seLinuxOptions"],
        json!({"level": "s0:c26,c0"})
    );

    let apart = copy_of(with_uids(&[
        ("app", None),
        ("worker", Some(1_000_020_007)),
        ("istio-proxy", Some(1_000_029_999)),
    ]));
    assert_eq!(
        uids(&Webhook::new(WIDE, &[]).create(&apart).admitted()),
        [FIRST_ID, FIRST_ID + 7, FIRST_ID + 9_999]
    );

    let with_share = ungranted
        .create(&copy_of(volume("persistentVolumeClaim")))
        .admitted();
    assert_eq!(
        context(&with_share)["supplementalGroups"],
        json!([1_000_020_000])
    );

    let plain = copy_of(json!({}));
    let edited = |pointer: &str, value: Value| {
        let mut pod = plain.clone();
        *pod.pointer_mut(pointer).unwrap() = value;
        ungranted.create(&pod)
    };
    for uid in [0, 1234] {
        let answer = edited("/spec/containers/0/securityContext/runAsUser", json!(uid));
        assert_contains(
            &answer.denied(&["scc/runAsUser"]),
            &[&format!("runAsUser: {uid},")],
        );
    }
    edited(
        "/spec/securityContext/seLinuxOptions",
        json!({"type": "spc_t", "level": "s0"}),
    )
    .denied(&["scc/seLinuxOptions"]);
    edited("/metadata/annotations", json!({})).denied(&["scc/runAsUser", "scc/seLinuxOptions"]);
    let forged = merged(
        app_pod(container(json!({"runAsUser": 1000}))),
        annotations(json!({"openshift.io/scc": "restricted-v2"})),
    );
    ungranted.create(&forged).denied(&["scc/runAsUser"]);
}

#[test]
fn a_range_that_holds_zero_neither_gives_nor_allows_root() {
    let with_range = |range: &str| {
        let ids = annotations(json!({UID_RANGE: range, GROUP_RANGE: range}));
        Webhook::new(
            "strip: []",
            &[merged(app_namespace(), ids), grant("hostnetwork-v2", "app")],
        )
    };
    for range in ["0/10000", "0-65535"] {
        let webhook = with_range(range);
        let stored = webhook
            .create(&app_pod(json!({"hostNetwork": true})))
            .admitted();
        assert_eq!(
            (uids(&stored), &context(&stored)["fsGroup"]),
            (vec![1], &json!(1))
        );
        assert_eq!(context(&stored)["supplementalGroups"], json!([1]));
        webhook
            .create(&app_pod(container(json!({"runAsUser": 0}))))
            .denied(&["scc/runAsUser"]);
        webhook
            .create(&app_pod(fs_group(0)))
            .denied(&["scc/fsGroup"]);
        let root_group =
            json!({"hostNetwork": true, "securityContext": {"supplementalGroups": [0]}});
        webhook
            .create(&merged(app_pod(root_group), requiring("hostnetwork-v2")))
            .denied(&["scc/supplementalGroups"]);
    }
    with_range("0/1")
        .create(&app_pod(json!({})))
        .denied(&["scc/namespace-range"]);

    let mut ranges = Block::for_name("app").ranges();
    assert!(!ranges.holds_root());
    ranges.groups.push("0/5".parse().unwrap());
    assert!(ranges.holds_root());
}

#[test]
fn a_pod_in_a_user_namespace_gets_ids_that_it_can_map() {
    let sandboxed = fault("user-namespace.yaml").remove(0);
    let stored = Webhook::plain().create(&sandboxed).silently_admitted();
    assert_eq!(
        stored["metadata"]["annotations"]["openshift.io/scc"],
        "restricted-v3"
    );
    assert_eq!(
        (uids(&stored), &context(&stored)["fsGroup"]),
        (vec![1000], &json!(1000))
    );
    let required = merged(sandboxed.clone(), requiring("restricted-v2"));
    assert_contains(
        &Webhook::plain()
            .create(&required)
            .denied(&["scc/hostUsers"]),
        &["65535", "restricted-v3 would admit it without"],
    );
    let low_uid = merged(
        sandboxed.clone(),
        spec(container(json!({"runAsUser": 500}))),
    );
    assert_contains(
        &Webhook::plain().create(&low_uid).denied(&["scc/runAsUser"]),
        &["1000-65534"],
    );

    let low_range = merged(
        app_namespace(),
        annotations(json!({UID_RANGE: "5000/100", GROUP_RANGE: "5000/100"})),
    );
    assert_eq!(
        uids(&Webhook::new("", &[low_range]).create(&sandboxed).admitted()),
        [5000]
    );

    let report = tenure("check --stock --format json -", stream([&sandboxed]))
        .exits(0)
        .json();
    let result = &report["results"][0];
    assert_eq!(
        (&result["scc"], &result["findings"][0]["rule"]),
        (&json!("restricted-v2"), &json!("scc/hostUsers"))
    );
}

#[test]
fn a_pod_that_can_only_run_on_windows_gets_no_linux_defaults() {
    let term = |values: &[&str]| json!({"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": values}]});
    let affinity = |terms: Value| json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}});
    let selected = fault("windows.yaml").remove(1);
    for pod in [
        selected.clone(),
        app_pod(affinity(json!([term(&["windows"])]))),
    ] {
        assert_eq!(
            Webhook::plain().create(&pod).silently_admitted()["spec"],
            pod["spec"]
        );
    }
    let may_be_linux = [
        json!({"os": {"name": "linux"}, "nodeSelector": {"kubernetes.io/os": "windows"}}),
        json!({"nodeSelector": {"example.com/os": "windows"}}),
        affinity(json!([term(&["windows", "linux"])])),
        affinity(json!([term(&["windows"]), {"matchFields": []}])),
    ];
    for changes in may_be_linux {
        assert_eq!(
            uids(&Webhook::plain().create(&app_pod(changes)).admitted()),
            [FIRST_ID]
        );
    }
    Webhook::plain()
        .create(&merged(selected, spec(privileged())))
        .denied(&["scc/privileged"]);
}

#[test]
fn a_windows_administrator_counts_as_root() {
    let administrator = fault("windows.yaml").remove(0);
    Webhook::plain()
        .create(&administrator)
        .denied(&["scc/runAsUser"]);
    Webhook::new("", &[grant("nonroot-v2", "app")])
        .create(&administrator)
        .denied(&["scc/runAsUser"]);
    Webhook::new("", &[grant("anyuid", "app")])
        .create(&administrator)
        .admitted();
    let user = |name: &str| container(json!({"windowsOptions": {"runAsUserName": name}}));
    for name in [
        "containeradministrator",
        r"User Manager\ContainerAdministrator",
        r"NT AUTHORITY\SYSTEM",
    ] {
        Webhook::new(WIDE, &[])
            .create(&app_pod(user(name)))
            .denied(&["scc/runAsUser"]);
    }
    Webhook::plain()
        .create(&merged(administrator, spec(user("ContainerUser"))))
        .admitted();
}

#[test]
fn the_advice_for_a_controllers_pod_is_to_annotate_its_template() {
    let pod = app_pod(with_uids(&[("app", Some(1000))]));

    let message = Webhook::plain()
        .create(&merged(pod, controlled_by("ReplicaSet")))
        .denied(&["scc/runAsUser"]);

    assert_contains(&message, &["Annotate the pod template with"]);
}

#[test]
fn a_meshs_uids_are_never_stripped_and_the_advice_admits_the_pod() {
    let linkerd = fault("mesh-sidecar.yaml").remove(0);
    let istio = app_pod(with_uids(&[
        ("istio-validation", Some(1337)),
        ("istio-proxy", Some(1337)),
        ("app", None),
    ]));
    let gateway = app_pod(merged(
        with_uids(&[("istio-proxy", None)]),
        json!({"securityContext": {"runAsUser": 1337}}),
    ));
    let cases = [
        (
            &linkerd,
            "[{name: linkerd-network-validator, uid: 65534}, {name: linkerd-proxy, uid: 2102}]",
        ),
        (
            &istio,
            "[{name: istio-proxy, uid: 1337}, {name: istio-validation, uid: 1337}]",
        ),
        (&gateway, "[{name: istio-proxy, uid: 1337}]"),
    ];
    for (pod, entries) in cases {
        for config in ["", WIDE] {
            let message = Webhook::new(config, &[])
                .create(pod)
                .denied(&["scc/runAsUser"]);
            assert_contains(&message, &[&format!("Add {entries} to `sidecars`")]);
            assert!(
                !message.contains("strip") && !message.contains("remove runAsUser"),
                "{message}"
            );
        }
        Webhook::new(&format!("sidecars: {entries}"), &[])
            .create(pod)
            .silently_admitted();
    }

    let pinned = app_pod(with_uids(&[
        ("istio-proxy", Some(1337)),
        ("app", Some(1000)),
    ]));
    assert_contains(
        &Webhook::plain().create(&pinned).denied(&["scc/runAsUser"]),
        &["`sidecars`", "A wider strip"],
    );
    let configured = Webhook::new(
        &format!("{WIDE}\nsidecars: [{{name: istio-proxy, uid: 1337}}]"),
        &[],
    );
    assert_eq!(
        uids(&configured.create(&pinned).admitted()),
        [1337, FIRST_ID]
    );

    let fixed = read_objects(&tenure("fix -n app -", stream([&pinned])).stdout)
        .unwrap()
        .remove(0);
    let uid_of =
        |index: usize| fixed["spec"]["containers"][index]["securityContext"]["runAsUser"].as_i64();
    assert_eq!([uid_of(0), uid_of(1)], [Some(1337), None]);

    let on_openshift = Webhook::new(&format!("{WIDE}\nplatform: openshift"), &[]);
    let message = on_openshift
        .create(&deployment("app", "d", linkerd["spec"].clone()))
        .denied(&["scc/runAsUser"]);
    assert_contains(
        &message,
        &[
            "`sidecars` don't apply on OpenShift",
            "An SCC that allows {runAsUser: [65534, 2102]}",
        ],
    );
}

#[test]
fn the_documented_sidecars_admit_istio_and_linkerd() {
    let page = std::fs::read_to_string(repository("docs/recipes.md")).unwrap();
    let config = page
        .split("```yaml\n")
        .find(|block| block.starts_with("sidecars:"))
        .unwrap();
    let webhook = Webhook::new(config.split("```").next().unwrap(), &[]);
    assert_eq!(
        uids(&webhook.create(&fault("mesh-sidecar.yaml")[0]).admitted()),
        [65534, 2102, FIRST_ID]
    );
    let istio = app_pod(with_uids(&[
        ("istio-validation", Some(1337)),
        ("istio-proxy", Some(1337)),
        ("app", None),
    ]));
    assert_eq!(
        uids(&webhook.create(&istio).admitted()),
        [1337, 1337, FIRST_ID]
    );
}
