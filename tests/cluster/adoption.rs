//! `tenure adopt` and `tenure pin`. The tests write the statuses that a kubelet would.

use crate::control_plane;
use crate::support::*;

const GRANTS: &str = "/apis/tenure.dev/v1alpha1/grants";

/// Creates a StatefulSet and its pod, and gives the pod as its controller would send it again.
fn start(api: &Api, set: &Value, user: Option<(i64, i64)>) -> Value {
    api.create(set).ok();
    let (home, name) = (
        text(&set["metadata"]["namespace"]),
        text(&set["metadata"]["name"]),
    );
    let pod = merged(
        pod(home, &format!("{name}-0"), json!({})),
        set["spec"]["template"].clone(),
    );
    let pod = owned_by(set, pod);
    api.create(&pod).ok();
    if let Some(user) = user {
        let status = running_as(pod.clone(), &[user])["status"].take();
        api.patch_at(&pod, "/status", json!({"status": status}))
            .ok();
    }
    pod
}

fn with_volume() -> Value {
    let volumes =
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    merged(volumes, fs_group(999))
}

/// The resource version of all that the commands may write.
fn versions(plane: &ControlPlane) -> String {
    let get = "kubectl get -A namespaces,grants,statefulsets,pods,services -o jsonpath='{.items[*].metadata.resourceVersion}'";
    plane.shell(get, "").exits(0).stdout
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn adopt_keeps_what_runs_and_pin_keeps_what_was_given() {
    let plane = control_plane!();
    let api = &plane.api;
    let baseline = labels(json!({"pod-security.kubernetes.io/enforce": "baseline"}));
    for home in [
        merged(namespace("shop"), tenant("retail")),
        merged(namespace("barred"), baseline),
        merged(namespace("quiet"), mode("off")),
    ] {
        api.create(&home).ok();
    }
    let redis = start(
        api,
        &workload("StatefulSet", "shop", "redis", with_volume()),
        Some((999, 999)),
    );
    start(
        api,
        &workload("StatefulSet", "shop", "nginx", json!({})),
        Some((0, 0)),
    );
    api.create(&deployment("barred", "agent", json!({"hostPID": true})))
        .ok();
    assert_contains(
        &plane.shell("tenure adopt -n shop", "").exits(2).stderr,
        &["no install"],
    );

    let mut tenure = Install::chart(&plane, json!({}));
    let wire = tenure.start_wired(&plane);
    tenure.wait_until_called();
    let audit = plane.shell("tenure audit -n shop", "").exits(0).stdout;
    assert_contains(
        &audit,
        &["runs as 999 today, and would run as 1", "would change IDs"],
    );
    let warnings = api
        .dry()
        .patch(&namespace("shop"), mode("enforce"))
        .warnings;
    assert_contains(
        &warnings,
        &["StatefulSet nginx: container \"app\" runs as 0 today"],
    );

    let before = versions(&plane);
    let dry_run = plane.shell("tenure adopt -n shop --dry-run", "").exits(0);
    assert_eq!(read_objects(&dry_run.stdout).unwrap().len(), 2);
    assert_contains(
        &dry_run.stderr,
        &["StatefulSet/nginx in shop: {runAsNonRoot: false}"],
    );
    let declined = plane
        .shell("script -qec 'tenure adopt -n shop' /dev/null", "n\n")
        .exits(1);
    assert_contains(&declined.stdout, &["[y/N]", "nothing was changed"]);
    plane.shell("tenure adopt -n kube-system", "").exits(1);
    assert_eq!(versions(&plane), before);

    adopt_counts_before_a_watch_tells(&plane, &wire, &redis);
    a_label_that_a_network_policy_selects_stays(&plane, &redis);
    pin_works_with_tenure_down(&plane, &mut tenure);

    let unregister = "kubectl delete validatingwebhookconfiguration tenure";
    plane.shell(unregister, "").exits(0);
    let refused = plane.shell("tenure adopt -n shop", "").exits(2);
    assert_contains(&refused.stderr, &["is missing"]);
}

fn a_label_that_a_network_policy_selects_stays(plane: &ControlPlane, redis: &Value) {
    let api = &plane.api;
    let peer = json!({"namespaceSelector": {}, "podSelector": {"matchLabels": {"tenure.dev/tenant": "retail"}}});
    let policy = merged(
        object("networking.k8s.io/v1", "NetworkPolicy", "quiet", "retail"),
        spec(json!({"podSelector": {}, "ingress": [{"from": [peer]}]})),
    );
    plane
        .shell("kubectl create -f -", policy.to_string())
        .exits(0);
    api.patch(&namespace("shop"), tenant("sales")).ok();
    let report = plane.shell("tenure adopt -n shop", "").exits(0);
    assert_contains(&report.stdout, &["a selector may need the old labels"]);
    assert_eq!(
        api.get(redis)["metadata"]["labels"]["tenure.dev/tenant"],
        "retail"
    );
}

fn adopt_counts_before_a_watch_tells(plane: &ControlPlane, wire: &proxy::Wire, redis: &Value) {
    let api = &plane.api;
    // The replica's watches bring it neither the Grants nor the switch.
    wire.stall(proxy::Stall::Watches);
    let report = plane
        .shell(
            "tenure adopt --format json --reason Legacy --expires 90d",
            "",
        )
        .exits(1)
        .json();
    let result = |name: &str| {
        items(&report["namespaces"])
            .iter()
            .find(|own| own["name"] == name)
            .unwrap()
    };
    assert_eq!(
        ["shop", "barred", "quiet", "kube-system"].map(|name| text(&result(name)["result"])),
        ["switched", "blocked", "left", "left"]
    );
    let root = pod("shop", "root", container(json!({"runAsUser": 0})));
    wait_until("the API server to know of the mode", || {
        api.dry().create(&root).code == 403
    });
    let again = merged(redis.clone(), json!({"metadata": {"name": "redis-1"}}));
    let restarted = api.dry().create(&again).ok();
    assert_eq!(
        restarted["spec"]["containers"][0]["securityContext"]["runAsUser"],
        999
    );
    assert_eq!(restarted["spec"]["securityContext"]["fsGroup"], 999);
    wire.stall(proxy::Stall::Nothing);
    wait_until("the watch to make reading the Grants needless", || {
        wire.take_calls();
        api.dry().create(&again).ok();
        !wire
            .take_calls()
            .iter()
            .any(|call| call.contains("/grants"))
    });
    api.create(&root).refused(403, &["scc/runAsUser"]);
    assert_eq!(
        api.get(redis)["metadata"]["labels"]["tenure.dev/tenant"],
        "retail"
    );
    let grants = api.list(GRANTS);
    assert_eq!(grants.len(), 2);
    assert!(
        grants
            .iter()
            .all(|own| own["spec"]["reason"] == "Legacy" && own["spec"]["expires"].is_string())
    );

    let before = versions(plane);
    plane.shell("tenure adopt", "").exits(1);
    plane.shell("tenure adopt -n shop", "").exits(0);
    assert_eq!(versions(plane), before);
    assert_contains(
        &plane.shell("tenure audit -n shop", "").exits(0).stdout,
        &["(enforce): enforce is safe"],
    );
}

fn pin_works_with_tenure_down(plane: &ControlPlane, tenure: &mut Install) {
    let api = &plane.api;
    let bank = api.create(&namespace("bank")).ok();
    let range = text(&bank["metadata"]["annotations"][UID_RANGE]);
    let uid: i64 = range.split_once('/').unwrap().0.parse().unwrap();
    let [database, idle, stateless] = [
        ("db", with_volume()),
        ("idle", with_volume()),
        ("web", json!({})),
    ]
    .map(|(name, changes)| workload("StatefulSet", "bank", name, changes));
    start(api, &database, Some((uid, 0)));
    start(api, &stateless, None);
    api.create(&idle).ok();
    let job = workload("Job", "bank", "import", with_volume());
    api.create(&job).ok();
    tenure.stop();
    let audit = plane.shell("tenure audit -n bank", "").exits(1).stdout;
    assert!(
        audit.contains("can't reach Tenure") && !audit.contains("is safe"),
        "{audit}"
    );

    let before = versions(plane);
    let dry_run = plane
        .shell("tenure pin -n bank --dry-run", "")
        .exits(1)
        .stdout;
    assert_contains(
        &dry_run,
        &[
            "StatefulSet bank/db: would be pinned",
            "a Job's template is fixed",
        ],
    );
    assert_eq!(versions(plane), before);
    api.delete(&job).ok();
    assert_contains(
        &plane.shell("tenure pin -n bank", "").exits(0).stderr,
        &["Tenure is down"],
    );
    let before = versions(plane);
    plane.shell("tenure pin -A", "").exits(0);
    assert_eq!(versions(plane), before);
    assert_eq!(api.get(&stateless)["metadata"]["generation"], 1);

    tenure.start(1);
    tenure.wait_until_called();
    for set in [database, idle] {
        let written = api.get(&set)["spec"]["template"]["spec"].take();
        assert_eq!(
            written["securityContext"],
            json!({"fsGroup": uid, "supplementalGroups": [999]})
        );
        assert_eq!(
            written["containers"][0]["securityContext"]["runAsUser"],
            uid
        );
        let reply = api.dry().create(&pod("bank", "next", written));
        assert!(reply.is_ok() && reply.warnings.is_empty(), "{reply:?}");
    }
}
