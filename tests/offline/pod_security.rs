//! Stripping, advice, workloads, and the pods that the conformance cases leave out.

use tenure::engine::Offline;
use tenure::model::Phase;
use tenure::settings::Origin;

use crate::support::*;
use crate::webhook::{Webhook, with_request};

const WIDE: &str = "strip: [fsGroup, runAsUser, seLinuxOptions]";
const KINDS: [&str; 8] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "ReplicationController",
    "Job",
    "CronJob",
    "DeploymentConfig",
];

fn app_pod(changes: Value) -> Value {
    pod("app", "p", changes)
}

fn uid(uid: i64) -> Value {
    container(json!({"runAsUser": uid}))
}

fn granting(scc: &str) -> Webhook {
    Webhook::new(
        "",
        &[binding(&format!("tenure:scc:{scc}"), &account("app"), None)],
    )
}

fn own_context(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]["securityContext"]
}

#[test]
fn fs_group_is_stripped_with_a_warning_unless_a_usable_scc_takes_it() {
    let stripped = Webhook::plain().create(&app_pod(fs_group(1000))).warned(&[
        "scc/fsGroup",
        "fsGroup: 1000",
        "was removed",
    ]);
    assert_eq!(
        stripped["spec"]["securityContext"]["fsGroup"],
        1_000_650_000
    );
    let kept = granting("nonroot-v2")
        .create(&app_pod(fs_group(1000)))
        .silently_admitted();
    assert_eq!(kept["spec"]["securityContext"]["fsGroup"], 1000);
    assert_eq!(
        kept["metadata"]["annotations"]["openshift.io/scc"],
        "nonroot-v2"
    );
}

#[test]
fn stripping_a_containers_value_uncovers_the_pods_and_root_is_never_stripped() {
    let webhook = Webhook::new(WIDE, &[]);
    let under = |pod_uid: i64| {
        app_pod(merged(
            uid(1001),
            json!({"securityContext": {"runAsUser": pod_uid}}),
        ))
    };
    let stored = webhook
        .create(&under(1000))
        .warned(&["runAsUser: 1001", "runAsUser: 1000"]);
    assert_eq!(
        (
            &own_context(&stored)["runAsUser"],
            &stored["spec"]["securityContext"]["runAsUser"]
        ),
        (&json!(1_000_650_000), &Value::Null)
    );
    assert_contains(
        &webhook.create(&under(0)).denied(&["scc/runAsUser"]),
        &["spec.securityContext.runAsUser", "runAsUser: 0"],
    );
}

#[test]
fn the_pods_strip_annotation_beats_the_namespaces_which_beats_the_config() {
    let strip = |list: &str| annotations(json!({"tenure.dev/strip": list}));
    let webhook = Webhook::new("", &[merged(app_namespace(), strip("runAsUser"))]);
    webhook.create(&app_pod(uid(1000))).admitted();
    webhook
        .create(&app_pod(fs_group(1)))
        .denied(&["scc/fsGroup"]);
    webhook
        .create(&merged(app_pod(uid(1000)), strip("none")))
        .denied(&["scc/runAsUser"]);
    webhook
        .create(&merged(
            app_pod(fs_group(1)),
            strip(" fsGroup, seLinuxOptions"),
        ))
        .admitted();
    webhook
        .create(&merged(app_pod(uid(1000)), strip("privileged")))
        .warned(&["scc/strip", "\"privileged\""]);
}

#[test]
fn a_denial_gives_every_broken_rule_and_one_way_out() {
    let webhook = Webhook::plain();
    let message = webhook
        .create(&app_pod(merged(uid(1000), fs_group(1))))
        .denied(&["scc/runAsUser"]);
    assert_contains(
        &message,
        &[
            "runAsUser: 1000",
            "1000650000-1000659999",
            "kubectl annotate namespace app tenure.dev/strip=fsGroup,runAsUser",
        ],
    );

    let answer = webhook.create(&app_pod(merged(
        uid(0),
        json!({"volumes": [{"name": "v", "nfs": {}}], "serviceAccount": "old"}),
    )));
    assert_eq!(answer.code, 403);
    let message = answer.denied(&["scc/runAsUser", "scc/volumes"]);
    assert_contains(
        &message,
        &[
            "{runAsUser: [0], volumes: [nfs]}",
            r#""serviceAccount":"old""#,
        ],
    );
    assert!(
        !message.contains("restricted-v3") && !message.contains("privileged"),
        "{message}"
    );
}

#[test]
fn a_denial_is_against_the_closest_scc() {
    let pod = app_pod(merged(uid(0), json!({"hostPID": true})));
    assert_contains(
        &granting("anyuid").create(&pod).denied(&["scc/hostPID"]),
        &["but anyuid"],
    );
    let in_user_namespace = app_pod(merged(
        uid(2000),
        json!({"hostPID": true, "hostUsers": false}),
    ));
    assert_contains(
        &Webhook::plain()
            .create(&in_user_namespace)
            .denied(&["scc/hostPID"]),
        &["but restricted-v3"],
    );
}

#[test]
fn a_required_scc_must_exist_and_be_usable() {
    let requiring = |scc: &str| {
        merged(
            app_pod(json!({})),
            annotations(json!({"openshift.io/required-scc": scc})),
        )
    };
    assert_contains(
        &Webhook::plain()
            .create(&requiring("anyuid"))
            .denied(&["scc/required-scc"]),
        &[
            "restricted-v2 would admit it without the annotation",
            r#""scc":"anyuid""#,
        ],
    );
    assert_contains(
        &Webhook::plain()
            .create(&requiring("typo"))
            .denied(&["scc/required-scc"]),
        &["no such SCC"],
    );
}

#[test]
fn no_command_is_suggested_for_a_name_that_no_account_can_have() {
    let strange = json!({"serviceAccountName": "a'; touch x\n"});
    let answer = Webhook::plain().create(&app_pod(merged(privileged(), strange)));
    let message = answer.denied(&["scc/privileged"]);
    assert!(!message.contains("kubectl"), "{message}");
}

#[test]
fn validation_has_the_last_word() {
    let webhook = Webhook::plain();
    let mut pod = webhook.create(&app_pod(json!({}))).admitted();
    webhook
        .validate(&merged(pod.clone(), spec(fs_group(1000))))
        .denied(&["scc/fsGroup"]);
    pod["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "injected"}));
    let message = webhook.validate(&pod).denied(&[
        "scc/allowPrivilegeEscalation",
        "scc/capabilities",
        "scc/runAsUser",
    ]);
    assert_contains(&message, &["container \"injected\" lacks the default"]);
    assert_eq!(
        webhook.create(&pod).silently_admitted()["spec"]["securityContext"]["fsGroup"],
        1_000_650_000
    );
}

#[test]
fn only_the_service_accounts_cluster_wide_grants_count() {
    let pod = merged(
        app_pod(privileged()),
        annotations(json!({"openshift.io/scc": "privileged"})),
    );
    let as_administrator = with_request(
        review(&pod, None),
        json!({"userInfo": {"groups": ["system:masters"]}}),
    );
    Webhook::plain()
        .send(as_administrator)
        .denied(&["scc/privileged"]);
    let in_namespace = [binding("cluster-admin", &account("app"), Some("app"))];
    Webhook::new("", &in_namespace)
        .create(&pod)
        .denied(&["scc/privileged"]);
    let wildcard = [
        binding("all", &account("app"), None),
        cluster_role("all", "*", &["*"], &["*"]),
    ];
    Webhook::new("", &wildcard).create(&pod).admitted();
    Webhook::new(
        "grants: [{scc: privileged, namespace: app, serviceAccount: other}]",
        &[],
    )
    .create(&pod)
    .denied(&["scc/privileged"]);
    Webhook::new("grants: [{scc: privileged, namespace: app}]", &[])
        .create(&pod)
        .admitted();
    // OpenShift grants this account `privileged`, and here anyone could create it.
    let squatter = merged(
        privileged(),
        json!({"serviceAccountName": "build-controller"}),
    );
    Webhook::plain()
        .create(&crate::support::pod("openshift-infra", "p", squatter))
        .denied(&["scc/privileged"]);
}

#[test]
fn a_volume_of_an_unknown_type_is_denied() {
    let pod = app_pod(json!({"volumes": [{"name": "v", "quantum": {}}]}));
    Webhook::plain().create(&pod).denied(&["scc/volumes"]);
    granting("privileged").create(&pod).admitted();
    Webhook::plain()
        .create(&app_pod(
            json!({"volumes": [{"name": "v", "$patch": "delete"}]}),
        ))
        .admitted();
}

#[test]
fn the_baseline_extras_spare_privileged_sccs_and_user_namespaces() {
    let unmasked = container(json!({"procMount": "Unmasked"}));
    granting("anyuid")
        .create(&app_pod(unmasked.clone()))
        .denied(&["baseline/procMount"]);
    granting("privileged")
        .create(&app_pod(unmasked.clone()))
        .admitted();
    Webhook::plain()
        .create(&app_pod(merged(unmasked, json!({"hostUsers": false}))))
        .admitted();
    let annotated =
        annotations(json!({"container.apparmor.security.beta.kubernetes.io/app": "unconfined"}));
    Webhook::plain()
        .create(&merged(app_pod(json!({})), annotated))
        .denied(&["baseline/appArmorProfile"]);
}

#[test]
fn a_windows_pod_gets_no_linux_defaults_but_keeps_off_the_host() {
    let pod = app_pod(json!({"os": {"name": "windows"}}));
    assert_eq!(
        Webhook::plain().create(&pod).admitted()["spec"],
        pod["spec"]
    );
    Webhook::plain()
        .create(&merged(pod, spec(json!({"hostNetwork": true}))))
        .denied(&["scc/hostNetwork"]);
}

#[test]
fn a_named_sidecar_keeps_its_fixed_uid() {
    let webhook = Webhook::new(
        &format!("{WIDE}\nsidecars: [{{name: app, uid: 1337}}]"),
        &[],
    );
    assert_eq!(
        own_context(&webhook.create(&app_pod(uid(1337))).silently_admitted())["runAsUser"],
        1337
    );
    assert_eq!(
        own_context(&webhook.create(&app_pod(uid(1338))).admitted())["runAsUser"],
        1_000_650_000
    );
}

#[test]
fn every_workload_kind_is_judged_and_left_unchanged() {
    let webhook = Webhook::new(
        "workloads: [{group: example.com, kind: Fleet, resource: fleets, template: /spec/groups/0/pod}]",
        &[],
    );
    let fleet = |changes| {
        let template = deployment("app", "w", changes)["spec"]["template"].clone();
        merged(
            object("example.com/v1", "Fleet", "app", "w"),
            spec(json!({"groups": [{"pod": template}]})),
        )
    };
    let all = |changes: Value| {
        KINDS
            .map(|kind| workload(kind, "app", "w", changes.clone()))
            .into_iter()
            .chain([fleet(changes.clone())])
            .collect::<Vec<_>>()
    };
    for refused in all(privileged()) {
        webhook.create(&refused).denied(&["scc/privileged"]);
    }
    for admitted in all(fs_group(1000)) {
        assert_eq!(
            webhook.create(&admitted).warned(&["will be removed"])["spec"],
            admitted["spec"]
        );
    }
    webhook
        .create(&merged(
            workload("ReplicaSet", "app", "w", privileged()),
            controlled_by("Deployment"),
        ))
        .silently_admitted();
}

#[test]
fn a_template_is_judged_with_the_volumes_that_its_pods_will_get() {
    let config = "grants: [{scc: bare, namespace: app}]
sccs: [{metadata: {name: bare}, runAsUser: {type: RunAsAny}, seLinuxContext: {type: RunAsAny}, volumes: []}]";
    let (webhook, no_token) = (
        Webhook::new(config, &[]),
        merged(uid(0), json!({"automountServiceAccountToken": false})),
    );
    webhook
        .create(&deployment("app", "d", no_token.clone()))
        .admitted();
    assert_eq!(webhook.create(&deployment("app", "d", uid(0))).code, 403);
    let with_claims = merged(
        workload("StatefulSet", "app", "s", no_token),
        spec(json!({"volumeClaimTemplates": [{}]})),
    );
    assert_eq!(webhook.create(&with_claims).code, 403);
}

#[test]
fn an_update_is_denied_only_for_new_violations() {
    let (webhook, old) = (Webhook::plain(), deployment("app", "d", privileged()));
    let with = |changes| deployment("app", "d", merged(privileged(), changes));
    webhook
        .update(&old, &merged(old.clone(), labels(json!({"a": "b"}))))
        .silently_admitted();
    webhook
        .update(&old, &with(json!({"hostname": "h"})))
        .warned(&["as before", "scc/privileged"]);
    webhook
        .update(&old, &with(json!({"hostPID": true})))
        .denied(&["scc/hostPID"]);
    let violator = app_pod(privileged());
    assert_eq!(
        webhook.update(&violator, &violator).silently_admitted()["spec"],
        violator["spec"]
    );
    // Losing the grant that admitted it is a new violation too.
    granting("privileged")
        .update(&old, &with(json!({"serviceAccountName": "other"})))
        .denied(&["scc/privileged"]);
}

#[test]
fn warn_changes_no_spec_and_an_unknown_mode_or_namespace_is_enforced() {
    let in_mode = |word: &str| Webhook::new("", &[merged(app_namespace(), mode(word))]);
    let with_volume = app_pod(merged(
        fs_group(1000),
        json!({"volumes": [{"name": "v", "persistentVolumeClaim": {}}]}),
    ));
    let stored = in_mode("warn")
        .create(&with_volume)
        .warned(&["would be removed", "fsGroup from 1000 to 1000650000"]);
    assert_eq!(stored["spec"], with_volume["spec"]);
    in_mode("warn")
        .create(&app_pod(privileged()))
        .warned(&["enforce mode would refuse", "kubectl apply"]);
    assert_eq!(
        in_mode("off")
            .create(&app_pod(privileged()))
            .silently_admitted(),
        app_pod(privileged())
    );
    in_mode("Off")
        .create(&app_pod(privileged()))
        .denied(&["scc/privileged"]);
    Webhook::plain()
        .create(&pod("unknown", "p", privileged()))
        .denied(&["scc/privileged"]);
    Webhook::plain()
        .create(&pod("kube-system", "p", privileged()))
        .silently_admitted();
}

#[test]
fn on_openshift_templates_are_stripped_but_never_into_a_rollout() {
    let webhook = Webhook::new("platform: openshift", &[]);
    let fs_group_of = |workload: &Value| {
        workload["spec"]["template"]["spec"]["securityContext"]["fsGroup"].clone()
    };
    for kind in ["Deployment", "Job", "DeploymentConfig"] {
        let written = workload(kind, "app", "w", fs_group(1000));
        let stored = webhook.create(&written).warned(&["was removed"]);
        assert_eq!(
            stored["spec"],
            workload(kind, "app", "w", json!({"securityContext": {}}))["spec"]
        );
        assert_eq!(
            webhook.update(&stored, &written).admitted(),
            stored,
            "{kind} applied again"
        );
        assert_eq!(
            fs_group_of(&webhook.update(&written, &written).admitted()),
            1000,
            "an older {kind}"
        );
        let edited = workload(
            kind,
            "app",
            "w",
            merged(fs_group(1000), json!({"nodeSelector": {"a": "b"}})),
        );
        assert_eq!(
            fs_group_of(&webhook.update(&written, &edited).admitted()).is_null(),
            kind != "Job"
        );
    }
    webhook
        .call(
            Phase::Validate,
            &review(
                &merged(deployment("app", "d", fs_group(1)), tenant("shop")),
                None,
            ),
        )
        .denied(&["scc/fsGroup"]);
    let pod = app_pod(merged(privileged(), fs_group(1)));
    assert_eq!(
        webhook.create(&pod).silently_admitted(),
        merged(pod, tenant("shop"))
    );
}

#[test]
fn a_huge_pods_denial_stays_readable() {
    let containers: Value = (0..1_000)
        .map(|index| json!({"name": format!("c{index}"), "securityContext": {"privileged": true}}))
        .collect();
    let volumes: Value = (0..1_000)
        .map(|index| json!({"name": format!("v{index}"), "hostPath": {}}))
        .collect();
    let message = Webhook::plain()
        .create(&app_pod(
            json!({"containers": containers, "volumes": volumes}),
        ))
        .denied(&["scc/privileged", "scc/volumes"]);
    assert_contains(&message, &["2000 problems", "[scc/volumes] and 997 more"]);
    assert!(message.len() < 3_000, "{message}");
}

#[test]
fn a_malformed_template_is_only_warned_of_in_warn_and_can_be_mended() {
    let (malformed, mended) = (
        deployment("app", "d", container(json!({"runAsUser": "1"}))),
        deployment("app", "d", json!({})),
    );
    Webhook::plain()
        .create(&malformed)
        .denied(&["input/invalid"]);
    Webhook::plain()
        .update(&malformed, &mended)
        .silently_admitted();
    Webhook::new("", &[merged(app_namespace(), mode("warn"))])
        .create(&malformed)
        .warned(&["input/invalid"]);
}

#[test]
fn on_openshift_what_stripping_uncovers_in_an_old_violator_is_not_new() {
    let old = deployment(
        "app",
        "d",
        merged(uid(1000), json!({"securityContext": {"runAsUser": 0}})),
    );
    let restarted = merged(
        old.clone(),
        spec(json!({"template": annotations(json!({"restartedAt": "now"}))})),
    );
    Webhook::new(&format!("{WIDE}\nplatform: openshift"), &[])
        .update(&old, &restarted)
        .warned(&["as before"]);
}

#[test]
fn a_pod_with_no_candidate_scc_is_refused() {
    let with_only = |name: &str| {
        let mut config = crate::webhook::config("");
        config.sccs.retain(|scc| &*scc.name == name);
        Webhook(Offline::new(
            tenure::settings::Settings::resolve(config, Origin::Standalone),
            jiff::Timestamp::now,
        ))
    };
    for object in [app_pod(json!({})), deployment("app", "d", json!({}))] {
        with_only("privileged")
            .create(&object)
            .denied(&["scc/none-usable"]);
        with_only("restricted-v3")
            .create(&object)
            .denied(&["scc/hostUsers"]);
    }
}

#[test]
fn openshift_applies_no_scc_to_windows_pods_or_in_run_level_namespaces() {
    let levelled = |name: &str, level: &str| {
        [
            mode("enforce"),
            labels(json!({"openshift.io/run-level": level})),
        ]
        .into_iter()
        .fold(namespace(name), merged)
    };
    let namespaces = [
        levelled("zero", "0"),
        levelled("one", "1"),
        levelled("two", "2"),
        levelled("blank", ""),
    ];
    let needy = |namespace: &str| deployment(namespace, "d", merged(privileged(), fs_group(1)));
    let (openshift, kubernetes) = (
        Webhook::new("platform: openshift", &namespaces),
        Webhook::new("", &namespaces),
    );
    for name in ["default", "zero", "one"] {
        assert_eq!(
            openshift.create(&needy(name)).silently_admitted(),
            needy(name)
        );
        kubernetes.create(&needy(name)).denied(&["scc/privileged"]);
    }
    for name in ["two", "blank"] {
        openshift.create(&needy(name)).denied(&["scc/privileged"]);
    }
    let windows = |os: Value| deployment("app", "d", merged(os, json!({"hostNetwork": true})));
    openshift
        .create(&windows(json!({"os": {"name": "windows"}})))
        .silently_admitted();
    openshift
        .create(&windows(
            json!({"nodeSelector": {"kubernetes.io/os": "windows"}}),
        ))
        .denied(&["scc/hostNetwork"]);

    let skipped = [
        "kube-system",
        "kube-public",
        "openshift",
        "openshift-infra",
        "openshift-node",
        "zero",
        "one",
    ];
    let judged = ["default", "kube-node-lease", "openshift-monitoring", "two"];
    let pods = skipped
        .iter()
        .chain(&judged)
        .map(|name| pod(name, "p", privileged()));
    let input: Vec<Value> = pods.chain(namespaces).collect();
    let report = tenure("check --stock --format json -", stream(&input))
        .exits(1)
        .json();
    let refused = items(&report["results"])
        .iter()
        .filter(|result| result["allowed"] == false);
    assert_eq!(
        refused
            .map(|result| text(&result["namespace"]))
            .collect::<Vec<_>>(),
        judged
    );
}
