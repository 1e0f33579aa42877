//! `audit`'s list of grants, and `audit --publish` under the chart's account.

use crate::control_plane;
use crate::status::as_account;
use crate::support::*;

const EVENTS: &str = "/api/v1/events?labelSelector=tenure.dev/audit";
const REPORTS: [&str; 2] = [
    "/apis/wgpolicyk8s.io/v1alpha2/policyreports",
    "/apis/openreports.io/v1alpha1/reports",
];

/// What the CronJob of the release in `home` runs, under its account.
fn publisher(plane: &ControlPlane, home: &str) -> String {
    let job = object("batch/v1", "CronJob", home, "tenure-audit");
    let job = plane.api.get(&job);
    let pod = &job["spec"]["jobTemplate"]["spec"]["template"]["spec"];
    let words: Vec<&str> = items(&pod["containers"][0]["args"])
        .iter()
        .map(text)
        .collect();
    let command = format!("tenure {}", words.join(" "));
    let name = text(&pod["serviceAccountName"]);
    let auditor = plane
        .api
        .as_user(&format!("system:serviceaccount:{home}:{name}"), &[]);
    wait_until("the account's rights", || {
        auditor
            .read(&format!("/apis/apps/v1/namespaces/{home}/deployments"))
            .is_ok()
    });
    as_account(plane, home, name, &command)
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn findings_are_published_where_a_tenant_sees_them_and_cleared_once_mended() {
    let plane = control_plane!();
    let api = &plane.api;
    for group in ["wgpolicyk8s.io", "openreports.io"] {
        api.define(&report_crd(group));
    }
    for name in ["app", "taken", "team"] {
        api.create(&namespace(name)).ok();
    }
    let agent = api.create(&deployment("app", "agent", privileged())).ok();
    let web = api.create(&deployment("app", "web", json!({}))).ok();
    let replicas = owned_by(&web, workload("ReplicaSet", "app", "web-1", json!({})));
    let replicas = api.create(&replicas).ok();
    let injected = json!({"initContainers": [{"name": "mesh", "image": "i", "securityContext": {"runAsUser": 0}}]});
    let foreign_event = merged(
        object("v1", "Event", "app", "theirs"),
        json!({"involvedObject": {"kind": "Deployment", "namespace": "app", "name": "agent"}}),
    );
    let foreign_report = object(
        "openreports.io/v1alpha1",
        "Report",
        "taken",
        "tenure-cluster",
    );
    for object in [
        &owned_by(&replicas, pod("app", "web-1-a", injected.clone())),
        &owned_by(&replicas, pod("app", "web-1-b", injected)),
        &pod("team", "bare", privileged()),
        &pod("kube-system", "exempt", privileged()),
        &object("v1", "ServiceAccount", "app", "default"),
        &foreign_event,
        &foreign_report,
    ] {
        api.create(object).ok();
    }
    let foreign = || [&foreign_event, &foreign_report].map(|own| api.get(own));
    let foreign_before = foreign();
    let _tenure = Install::chart(&plane, json!({"failurePolicy": "Ignore"}));
    let line = publisher(&plane, "tenure");
    let publish = |words: &[&str]| assert_contains(&plane.shell(&line, "").exits(0).stdout, words);
    publish(&["events: 3 written", "1 skipped"]);

    // With no controller to fill in `view`, this is the role that it gathers its rules from.
    api.bind("system:aggregate-to-view", &account("app"), Some("app"));
    let describe = |name: &str| {
        let command = format!("kubectl describe deployment {name}");
        let line = as_account(&plane, "app", "default", &command);
        plane.shell(&line, "").exits(0).stdout
    };
    assert_contains(&describe("agent"), &["WouldBeRefused", "[scc/privileged]"]);
    let of_web = describe("web");
    assert_eq!(of_web.matches("in its Pods, init container").count(), 1);
    let report = |path: &str, home: &str| {
        let mut all = api.list(path).into_iter();
        all.find(|own| own["metadata"]["namespace"] == home)
    };
    for path in REPORTS {
        let own = report(path, "app").unwrap();
        let first = &own["results"][0];
        assert_eq!(
            [&first["result"], &first["resources"][0]["uid"]],
            [&json!("fail"), &agent["metadata"]["uid"]]
        );
        assert_eq!(own["summary"]["fail"], 2, "{own}");
        assert_eq!(report(path, "kube-system"), None);
    }

    // A field that the CRD dropped would show here as a change.
    let everything = || [EVENTS, REPORTS[0], REPORTS[1]].map(|path| api.list(path));
    let before = everything();
    publish(&["events: 0 written, 0 cleared, 3 unchanged", "io: 0 written"]);
    assert_eq!(everything(), before);

    let old = json!({"lastTimestamp": "2020-01-01T00:00:00Z"});
    api.patch(
        &merged(
            before[0][1].clone(),
            json!({"apiVersion": "v1", "kind": "Event"}),
        ),
        old,
    )
    .ok();
    let uid = tenure::model::Block::for_name("app").uids().min;
    let mended = container(json!({"runAsUser": uid}));
    api.replace(&deployment("app", "agent", mended)).ok();
    publish(&["events: 1 written, 1 cleared, 1 unchanged"]);
    assert!(!describe("agent").contains("scc/privileged"));
    assert_contains(&describe("web"), &["x2 over"]);
    assert_eq!(report(REPORTS[0], "app").unwrap()["summary"]["fail"], 1);
    assert_eq!(foreign(), foreign_before);

    a_scoped_install_publishes_beside_it(&plane);
    what_it_cannot_list_is_not_taken_for_mended(&plane, &line);
    assert_eq!(report(REPORTS[0], "app").unwrap()["summary"]["error"], 1);
}

fn what_it_cannot_list_is_not_taken_for_mended(plane: &ControlPlane, line: &str) {
    let api = &plane.api;
    let role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "",
        "tenure-audit",
    );
    let mut role = api.get(&role);
    let rules = role["rules"].as_array_mut().unwrap();
    rules.retain(|rule| rule["resources"] != json!(["pods"]));
    api.replace(&role).ok();
    let auditor = api.as_user("system:serviceaccount:tenure:tenure-audit", &[]);
    wait_until("the right to go", || !auditor.read("/api/v1/pods").is_ok());
    assert_contains(
        &plane.shell(line, "").exits(2).stdout,
        &["couldn't list pods", "events: 0 written, 0 cleared"],
    );
}

fn a_scoped_install_publishes_beside_it(plane: &ControlPlane) {
    let options =
        "--set certs.issuer=static --set 'config.namespaces={team}' --set audit.enabled=true";
    let install = format!("helm install tenure charts/tenure -n team {options}");
    plane.shell(&install, "").exits(0);
    let scoped = plane.shell(&publisher(plane, "team"), "").exits(0);
    assert_contains(&scoped.stdout, &["events: 1 written, 0 cleared"]);
    let whole = plane.shell(&publisher(plane, "tenure"), "").exits(0);
    // The two are for the team's new Deployment and CronJob, whose IDs aren't known.
    assert_contains(&whole.stdout, &["events: 2 written, 0 cleared"]);
    assert_contains(
        &plane.shell("tenure audit -n team", "").exits(1).stdout,
        &["would block Pod bare"],
    );
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn every_grant_is_listed_with_its_pods_and_its_marks() {
    let plane = control_plane!();
    let api = &plane.api;
    let config = json!({"grants": [{"namespace": "idle", "scc": "anyuid"}]});
    let mut tenure = Install::chart(&plane, json!({"config": config, "failurePolicy": "Ignore"}));
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(48);
    let for_app = |name: &str, more: Value| {
        let fields = json!({"namespace": "app", "podSelector": {"matchLabels": {"app": name}}});
        grant(name, merged(fields, more))
    };
    let chown = container(json!({"capabilities": {"add": ["CHOWN"]}}));
    let as_root = merged(
        container(json!({"runAsUser": 0})),
        json!({"serviceAccountName": "root"}),
    );
    for object in [
        app_namespace(),
        merged(namespace("idle"), tenant("shop")),
        object("v1", "ServiceAccount", "app", "root"),
        workload("CronJob", "app", "backup", chown),
        merged(
            deployment("app", "db", json!({})),
            spec(json!({"replicas": 0})),
        ),
        deployment("app", "proxy", as_root),
        for_app(
            "backup",
            json!({"allow": {"capabilities": ["CHOWN", "KILL"]}}),
        ),
        for_app(
            "db",
            json!({"allow": {"runAsUser": [999]}, "expires": soon}),
        ),
        for_app("left", json!({"serviceAccount": "gone"})),
        for_app("old", json!({"expires": "2020-01-01T00:00:00Z"})),
        binding(
            "tenure:scc:privileged",
            "system:serviceaccount:app:root",
            None,
        ),
        binding("tenure:scc:anyuid", &account("deleted"), None),
        binding("system:openshift:scc:anyuid", &account("idle"), None),
        object("v1", "ServiceAccount", "idle", "default"),
        binding("cluster-admin", &account("kube-system"), None),
    ] {
        api.create(&object).ok();
    }
    tenure.start(1);
    tenure.wait_until_called();
    let marks = |report: &Value| -> Value {
        let of_grant = |own: &Value| (text(&own["name"]).to_owned(), own["marks"].clone());
        items(&report["grants"]).iter().map(of_grant).collect()
    };
    let report = plane
        .shell("tenure audit --format json", "")
        .exits(0)
        .json();
    assert_eq!(
        marks(&report),
        json!({
            "backup": ["wider"], "db": ["expiring"], "left": ["orphaned"], "old": ["expired", "unused"],
            "config:0": ["unused"],
            "system:openshift:scc:anyuid:system:serviceaccount:idle:default": ["orphaned"],
            "tenure:scc:anyuid:system:serviceaccount:deleted:default": ["orphaned"],
            "tenure:scc:privileged:system:serviceaccount:app:root": ["wider"],
        })
    );
    let printed = plane.shell("tenure audit", "").exits(0).stdout;
    assert_contains(
        &printed,
        &[
            "needed by CronJob/backup in app",
            "{capabilities: [KILL]} could go",
            "needed by Deployment/db in app, to keep its IDs",
            "warning[grant/expiring]",
            "there is no service account app/gone",
            "tenant shop: 2 namespaces (1 enforce, 1 warn), 0 blocked, 7 grants (7 to review)",
        ],
    );

    // Whoever can't see the CronJob is not told that its Grant is unused.
    let groups = ["", "apps", "rbac.authorization.k8s.io", "tenure.dev"];
    let mut reader = cluster_role("reader", "", &["*"], &["get", "list"]);
    reader["rules"][0]["apiGroups"] = json!(groups);
    api.create(&reader).ok();
    api.bind("reader", "system:serviceaccount:app:root", None);
    let line = as_account(&plane, "app", "root", "tenure audit --format json");
    let partial = marks(&plane.shell(&line, "").exits(2).json());
    assert_eq!(partial["backup"], json!(["unknown"]));
    assert!(!partial.to_string().contains("unused"), "{partial}");

    let delete = "kubectl delete validatingwebhookconfiguration tenure";
    plane.shell(delete, "").exits(0);
    assert_contains(
        &plane.shell("tenure audit -n app", "").exits(1).stdout,
        &["app (enforce): its pods would pass, but it is not enforced"],
    );
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_crd_whose_conversion_is_broken_hides_nothing_else() {
    let plane = control_plane!();
    let api = &plane.api;
    let mut definition = crd("tekton.dev", "Task", "Namespaced", &["v1beta1", "v1"]);
    api.define(&definition);
    api.create(&namespace("app")).ok();
    api.create(&object("tekton.dev/v1beta1", "Task", "app", "old"))
        .ok();
    api.create(&deployment("app", "agent", privileged())).ok();
    let service = json!({"service": {"namespace": "app", "name": "absent"}});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": service});
    definition["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    api.patch(&definition, definition.clone()).ok();
    wait_until("the conversion to fail", || {
        !api.read("/apis/tekton.dev/v1/tasks").is_ok()
    });
    assert_contains(
        &plane.shell("tenure audit", "").exits(2).stdout,
        &[
            "would block Deployment agent",
            "default (warn): can't tell",
            "couldn't list tasks.tekton.dev: conversion webhook",
        ],
    );
}
