//! The Grant resource, behind a real API server.

use crate::control_plane;
use crate::support::*;

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_grant_counts_at_once_is_validated_and_outlives_the_release() {
    let mut plane = control_plane!();
    let mut tenure = Install::chart(&plane, json!({}));
    let wire = tenure.start_wired(&plane);
    tenure.wait_until_called();
    plane.api.create(&namespace("shop")).ok();

    the_denials_command_admits_the_workload_before_a_watch_tells(&plane, &wire);
    plane.start_controllers();
    pods_record_their_grant_until_it_expires(&plane, &tenure.replicas[0]);
    the_crd_refuses_a_bad_grant(&plane);

    let mine = json!({"metadata": {"name": "mine"}, "runAsUser": {"type": "RunAsAny"}, "seLinuxContext": {"type": "RunAsAny"}});
    tenure.upgrade(&plane, &json!({"sccs": [mine]}));
    wait_until("the CRD to know the new SCC", || {
        let grant = grant("custom", json!({"namespace": "shop", "scc": "mine"}));
        plane.api.dry().create(&grant).is_ok()
    });
    plane.shell("helm uninstall tenure -n tenure", "").exits(0);
    let table = plane.shell("kubectl get grants", "").exits(0).stdout;
    assert_contains(
        &table,
        &[
            "NAMESPACE",
            "ALLOWS",
            "REASON",
            "EXPIRES",
            r#"{"hostPID":true}"#,
            "It watches",
            "2020-01-01T",
        ],
    );
}

fn agent() -> Value {
    workload("CronJob", "shop", "agent", json!({"hostPID": true}))
}

fn the_denials_command_admits_the_workload_before_a_watch_tells(
    plane: &ControlPlane,
    wire: &proxy::Wire,
) {
    let mut unlabelled = agent();
    unlabelled["spec"]["jobTemplate"]["spec"]["template"]["metadata"] = json!({});
    wire.stall(proxy::Stall::Watches);
    let refusal = plane
        .api
        .create(&unlabelled)
        .refused(403, &["A Grant that allows {hostPID: true}"]);
    plane.shell(refusal.lines().last().unwrap(), "").exits(0);
    plane.api.create(&unlabelled).ok();
    wire.stall(proxy::Stall::Nothing);

    let check = |object: &Value| plane.shell("tenure check --cluster -", object.to_string());
    assert_contains(
        &check(&unlabelled).exits(0).stdout,
        &["from Grant shop.cronjob.agent"],
    );
    check(&merged(unlabelled, json!({"metadata": {"name": "other"}}))).exits(1);
}

fn pods_record_their_grant_until_it_expires(plane: &ControlPlane, replica: &Server) {
    let api = &plane.api;
    api.patch(&agent(), spec(json!({"suspend": true}))).ok();
    // The name that the CronJob's controller would give it.
    let run = |name: &str| {
        plane.shell(
            &format!("kubectl create job -n shop {name} --from=cronjob/agent"),
            "",
        )
    };
    run("agent-29000000").exits(0);
    let pod = wait_for("the Job's pod", || {
        api.list("/api/v1/namespaces/shop/pods").pop()
    });
    assert_eq!(
        pod["metadata"]["annotations"]["tenure.dev/grant"],
        "shop.cronjob.agent"
    );
    let pod = merged(pod, json!({"apiVersion": "v1", "kind": "Pod"}));
    api.patch_at(
        &pod,
        "/status",
        annotations(json!({"tenure.dev/grant": "other"})),
    )
    .refused(403, &["scc/annotation"]);

    let debug = |profile: &str| {
        let name = text(&pod["metadata"]["name"]);
        plane.shell(
            &format!("kubectl debug -n shop {name} --image=app --profile={profile}"),
            "",
        )
    };
    assert_contains(&debug("general").exits(1).stderr, &["--profile=restricted"]);
    debug("restricted").exits(0);

    let own = grant("shop.cronjob.agent", json!({}));
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(48);
    api.patch(
        &own,
        spec(json!({"expires": soon, "reason": "It watches the node"})),
    )
    .ok();
    wait_until("the warning", || {
        run("soon --dry-run=server")
            .stderr
            .contains("[grant/expiring]")
    });
    wait_until("the metric", || {
        replica.count(r#"tenure_grants{state="expiring"}"#) == 1
    });
    api.patch(&own, spec(json!({"expires": "2020-01-01T00:00:00Z"})))
        .ok();
    wait_until("the refusal", || {
        run("late --dry-run=server")
            .stderr
            .contains("admitted it until 2020-01-01")
    });
    api.patch(&pod, labels(json!({"still": "running"}))).ok();
}

fn the_crd_refuses_a_bad_grant(plane: &ControlPlane) {
    let create = |changes| {
        let spec = merged(json!({"namespace": "shop"}), changes);
        plane.api.dry().create(&grant("bad", spec))
    };
    create(json!({})).ok();
    for changes in [
        json!({"namespace": null}),
        json!({"namespace": "Shop"}),
        json!({"scc": "anyid"}),
        json!({"workload": "backup"}),
        json!({"expires": "2027-06-01"}),
        json!({"expires": "2027-02-31T00:00:00Z"}),
        json!({"allow": {"runAsUser": [-1]}}),
        json!({"allow": {"fsGroup": [2_147_483_648_i64]}}),
        json!({"allow": {"hostPort": [70_000]}}),
        json!({"allow": {"capabilities": ["CHWON"]}}),
        json!({"allow": {"unset": ["privileged"]}}),
        json!({"allow": {"hostPath": [{"pathPrefix": "/var/../etc"}]}}),
        json!({"podSelector": {"matchExpressions": [{"key": "a", "operator": "NotIn"}]}}),
    ] {
        assert_eq!(create(changes.clone()).code, 422, "{changes}");
    }
    let misspelt = grant("bad", json!({"namespace": "shop", "podSelecter": {}}));
    let refusal = plane
        .shell("kubectl apply -f -", misspelt.to_string())
        .exits(1);
    assert_contains(&refusal.stderr, &["podSelecter"]);
}
