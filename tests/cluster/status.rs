//! `tenure status` and `tenure owners`. What needs pods, a Service or Prometheus is tested on the node.

use crate::control_plane;
use crate::support::install::{MUTATING, VALIDATING};
use crate::support::*;

/// Runs `status` until it gives this code and these words, as API servers and watches lag a little.
#[track_caller]
pub fn status_says(plane: &ControlPlane, command: &str, code: i32, words: &[&str]) -> String {
    let mut last = String::new();
    wait_for(&format!("{command} to give {code} and {words:?}"), || {
        let output = plane.shell(command, "");
        let is_expected =
            output.code == code && words.iter().all(|word| output.stdout.contains(word));
        if !is_expected && output.stdout != last {
            last.clone_from(&output.stdout);
            eprintln!("{}{}", output.stdout, output.stderr);
        }
        is_expected.then_some(output.stdout)
    })
}

/// A command that runs as a ServiceAccount, in its namespace.
pub fn as_account(plane: &ControlPlane, namespace: &str, name: &str, command: &str) -> String {
    let kubeconfig = plane.write_kubeconfig(&plane.url(), &plane.token(namespace, name), namespace);
    format!("KUBECONFIG={} {command}", kubeconfig.display())
}

fn says(plane: &ControlPlane, code: i32, words: &[&str]) -> String {
    status_says(plane, "tenure status", code, words)
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn status_names_each_fault_and_passes_once_it_is_mended() {
    let plane = control_plane!();
    let api = &plane.api;
    says(&plane, 1, &["found no install", "NOT PROTECTED"]);
    let mut tenure = Install::running(&plane, json!({}), 2);

    let stored = || {
        let all = "kubectl get namespaces,pods,configmaps,deployments -A -o name";
        plane.shell(all, "").exits(0).stdout
    };
    let before = stored();
    says(
        &plane,
        0,
        &[
            "reaches 2 replicas",
            "is given a mode",
            "no pod is refused yet",
        ],
    );
    plane.shell("tenure status --deny-warnings", "").exits(1);
    assert_eq!(stored(), before);

    let restricted = labels(json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    api.create(&merged(namespace("shop"), restricted)).ok();
    says(&plane, 0, &["a pod in shop is refused", "is given an SCC"]);
    let report = plane
        .shell("tenure status --format json", "")
        .exits(0)
        .json();
    assert_eq!(report["protected"], true);
    assert_eq!(
        report["namespaces"],
        json!({"enforce": 1, "warn": 1, "off": 0, "exempt": 4})
    );
    wait_until("the replica to count shop", || {
        tenure.replicas[0].count("tenure_namespaces{mode=\"enforce\"}") == 1
    });
    assert_contains(
        &tenure.replicas[0].admin.get("/metrics").unwrap().text(),
        &["tenure_namespaces{mode=\"warn\"} 1", "tenure_ready 1"],
    );

    for (name, days) in [("old", -1), ("soon", 13), ("later", 15)] {
        let expires = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24 * days);
        let terms =
            json!({"namespace": "shop", "scc": "privileged", "expires": format!("{expires:.0}")});
        api.create(&merged(
            object("tenure.dev/v1alpha1", "Grant", "", name),
            spec(terms),
        ))
        .ok();
    }
    let report = says(
        &plane,
        0,
        &["old, for shop, expired", "soon, for shop, expires"],
    );
    assert!(!report.contains("later"), "{report}");
    plane.shell("kubectl delete grants --all", "").exits(0);

    the_test_account_can_probe_and_no_more(&plane);
    edits_to_the_webhooks_are_found(&plane);
    deadlocks_are_found_and_their_command_ends_them(&plane);

    // Helm 3 has no such flag, and overwrites others' edits anyway.
    let force = if process::is_oldest() {
        ""
    } else {
        "--force-conflicts"
    };
    let upgrade = format!(
        "helm upgrade {} {force} --set-json config.strip=[]",
        tenure.helm_arguments
    );
    plane.shell(&upgrade, "").exits(0);
    says(
        &plane,
        1,
        &["2 of 2 replicas run another config", "\nprotected"],
    );
    tenure.stop();
    says(&plane, 1, &["Tenure is unreachable", "NOT PROTECTED"]);
    tenure.start(1);
    says(&plane, 0, &["reaches 1 replica "]);

    let without_ledger = "kubectl delete rolebinding tenure -n tenure";
    plane.shell(without_ledger, "").exits(0);
    wait_until("a reservation to fail", || {
        let name = format!("new-{}", fastrand::u32(..));
        !api.create(&namespace(&name)).is_ok()
    });
    says(
        &plane,
        1,
        &["new keys are refused", "is forbidden to create configmaps"],
    );

    api.call("DELETE", MUTATING, "json", &Value::Null).ok();
    let missing = "the MutatingWebhookConfiguration tenure is missing";
    says(&plane, 1, &[missing, "called no mutating webhook"]);
    let audit = plane.shell("tenure audit", "").exits(1);
    assert_contains(&audit.stdout, &[missing]);
    assert!(!audit.stdout.contains("is safe"), "{audit:?}");
}

fn the_test_account_can_probe_and_no_more(plane: &ControlPlane) {
    let as_test = |command| as_account(plane, "tenure", "tenure-test", command);
    let probe = as_test("tenure status --probe tenure");
    status_says(plane, &probe, 0, &["the probe passed"]);
    let write = as_test("kubectl create configmap tenure-ledger-0 --dry-run=server");
    assert_contains(&plane.shell(&write, "").exits(1).stderr, &["forbidden"]);
    status_says(plane, &as_test("tenure status"), 2, &["could not tell"]);
}

fn edits_to_the_webhooks_are_found(plane: &ControlPlane) {
    let api = &plane.api;
    let set = |configuration: &str, path: &str, value: &Value| {
        // To add to a list would insert.
        let is_item = path.ends_with(|last: char| last.is_ascii_digit());
        let operation = if is_item { "replace" } else { "add" };
        let patch = json!([{"op": operation, "path": path, "value": value}]);
        let url = format!("{configuration}?fieldManager=helm");
        api.call("PATCH", &url, "json-patch+json", &patch).ok();
    };
    let without_shop =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["shop"]});
    let never = json!([{"name": "never", "expression": "false"}]);
    let without = |key: &str, value: &str| json!({"matchExpressions": [{"key": key, "operator": "NotIn", "values": [value]}]});
    // Takes a webhook's name, and a pointer into it.
    let locate = |configuration: &str, place: &str| {
        let (name, pointer) = place.split_once('/').unwrap();
        let stored = api.read(configuration).ok();
        let mut webhooks = items(&stored["webhooks"]).iter();
        let index = webhooks.position(|one| one["name"] == format!("{name}.tenure.dev"));
        format!("/webhooks/{}/{pointer}", index.unwrap())
    };
    let claims = "clusterclaims.hive.openshift.io.ownership";
    for (configuration, place, value, expected) in [
        (
            VALIDATING,
            "enforce/namespaceSelector/matchExpressions/0",
            &without_shop,
            "leaves out the pods in shop",
        ),
        (
            VALIDATING,
            "changes.enforce/rules/0/resources",
            &json!(["services"]),
            "leaves out the pods in shop",
        ),
        (
            VALIDATING,
            "enforce/matchConditions",
            &never,
            "a pod in shop was admitted with",
        ),
        (
            MUTATING,
            "enforce/matchConditions",
            &never,
            "though it asks for nothing",
        ),
        (
            VALIDATING,
            "enforce/objectSelector",
            &without("skip", "true"),
            "opt out",
        ),
        (
            VALIDATING,
            "enforce/objectSelector",
            &without("app.kubernetes.io/name", "tenure"),
            "leaves out the pods in shop",
        ),
        (
            VALIDATING,
            &format!("{claims}/rules/0/resources"),
            &json!(["others"]),
            "has no rule for clusterclaims",
        ),
        (
            VALIDATING,
            &format!("{claims}/clientConfig/service/port"),
            &json!(1),
            "another Service or caBundle",
        ),
    ] {
        let path = locate(configuration, place);
        let original = api.read(configuration).ok().pointer(&path).cloned();
        set(configuration, &path, value);
        says(plane, 1, &[expected, "NOT PROTECTED"]);
        set(configuration, &path, &original.unwrap_or_default());
    }
    let name = locate(MUTATING, "probe/name");
    set(MUTATING, &name, &json!("other.tenure.dev"));
    says(plane, 2, &["older than this command"]);
    set(MUTATING, &name, &json!("probe.tenure.dev"));
    says(plane, 0, &[]);
}

/// A webhook for pods whose Service has no endpoints, in a namespace of its own.
fn other_webhook(api: &Api, name: &str, selectors: Value) -> Value {
    api.create(&namespace(name)).ok();
    let service = spec(json!({"selector": {"app": name}, "ports": [{"port": 443}]}));
    api.create(&merged(object("v1", "Service", name, name), service))
        .ok();
    let webhook = json!({
        "name": format!("validate.{name}.svc-fail"),
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": name, "name": name}},
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["pods"]}],
    });
    let kind = "ValidatingWebhookConfiguration";
    let configuration = object("admissionregistration.k8s.io/v1", kind, "", name);
    api.create(&merged(
        configuration,
        json!({"webhooks": [merged(webhook, selectors)]}),
    ))
    .ok()
}

fn deadlocks_are_found_and_their_command_ends_them(plane: &ControlPlane) {
    let api = &plane.api;
    let only = |name: &str| json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}});
    // Istio's injector passes over pods with this label, which Tenure's have.
    let opt_out =
        json!({"key": "sidecar.istio.io/inject", "operator": "NotIn", "values": ["false"]});
    let injector = merged(
        only("tenure"),
        json!({"objectSelector": {"matchExpressions": [opt_out]}}),
    );
    let others = [
        other_webhook(api, "istio", injector),
        other_webhook(
            api,
            "lenient",
            merged(only("tenure"), json!({"failurePolicy": "Ignore"})),
        ),
        other_webhook(api, "kyverno", only("tenure")),
        other_webhook(api, "behind", only("kyverno")),
    ];
    let report = says(
        plane,
        1,
        &["pods in kyverno wait", "pods in behind wait", "\nprotected"],
    );
    assert!(
        !report.contains("validate.istio") && !report.contains("validate.lenient"),
        "{report}"
    );
    for command in report
        .lines()
        .filter(|line| line.trim().starts_with("kubectl"))
    {
        plane.shell(command, "").exits(0);
    }
    let adopt = plane.shell("tenure adopt -n kyverno -n behind", "");
    assert_contains(&adopt.exits(1).stdout, &["none could start"]);
    let words = ["no other webhook and Tenure wait", "\"kyverno\" is in warn"];
    status_says(plane, "tenure status -n kyverno", 0, &words);
    for other in &others {
        api.delete(other).ok();
    }
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn owners_lists_holders_duplicates_and_pending_reservations() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&claim_crd());
    api.create(&namespace("app")).ok();
    for (name, cluster) in [("first", "shared"), ("second", "shared"), ("own", "mine")] {
        api.create(&claim("app", name, cluster)).ok();
    }
    let tenure = Install::running(&plane, json!({}), 1);
    // The API server finds that the name is taken only after Tenure has reserved the key.
    assert_eq!(api.create(&claim("app", "own", "wanted")).code, 409);
    assert_contains(&tenure.ledger_text(), &["wanted"]);

    let all = plane
        .shell("tenure owners --format json", "")
        .exits(1)
        .json();
    let shown = |key: &Value| {
        [&key["key"], &key["object"]["name"], &key["state"]]
            .map(text)
            .join(" ")
    };
    assert_eq!(
        items(&all["keys"]).iter().map(shown).collect::<Vec<_>>(),
        [
            "mine own held",
            "shared first duplicate",
            "shared second duplicate",
            "wanted own pending"
        ]
    );
    let one = plane.shell("tenure owners wanted", "").exits(0).stdout;
    assert_contains(
        &one,
        &["wanted  ClusterClaim app/own  (pending, for", "1 claim:"],
    );

    api.create(&object("v1", "ServiceAccount", "app", "default"))
        .ok();
    api.create(&cluster_role("reader", "*", &["*"], &["get", "list"]))
        .ok();
    api.bind("reader", &account("app"), Some("app"));
    api.bind("tenure:config-reader", &account("app"), None);
    let limited = as_account(&plane, "app", "default", "tenure owners mine");
    assert_contains(
        &plane.shell(&limited, "").exits(2).stdout,
        &["ClusterClaim app/own", "beyond app", "pending reservations"],
    );
}
