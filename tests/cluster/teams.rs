//! What a team learns of its own namespace with the roles in docs/audit.md.

use crate::control_plane;
use crate::status::as_account;
use crate::support::*;

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_team_with_the_documented_roles_gets_the_administrators_answer() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&crd("tekton.dev", "Task", "Namespaced", &["v1"]));
    api.define(&crd(
        "hive.openshift.io",
        "ClusterClaim",
        "Namespaced",
        &["v1"],
    ));
    for name in ["app", "other"] {
        api.create(&namespace(name)).ok();
        api.create(&deployment(name, "agent", privileged())).ok();
    }
    api.create(&object("v1", "ServiceAccount", "app", "default"))
        .ok();
    let _tenure = Install::running(&plane, json!({}), 1);
    let terms = |name: &str| json!({"namespace": name, "scc": "privileged"});
    api.create(&grant("of-other", terms("other"))).ok();
    let team = |line: &str| plane.shell(&as_account(&plane, "app", "default", line), "");
    let (audit, explain) = ("tenure audit -n app", "tenure explain deploy/agent");

    // No controller gathers `view` here, so this is the role that it is gathered from.
    api.bind("system:aggregate-to-view", &account("app"), Some("app"));
    api.bind("tenure:config-reader", &account("app"), None);
    assert_contains(
        &team(audit).exits(2).stdout,
        &["tenure:grant-reader", "tenure:workload-reader"],
    );
    assert_contains(&team(explain).exits(2).stdout, &["tenure:grant-reader"]);
    let list = "/apis/tenure.dev/v1alpha1/grants";
    assert_eq!(api.as_user(&account("app"), &[]).read(list).code, 403);

    api.bind("tenure:workload-reader", &account("app"), Some("app"));
    api.bind("tenure:grant-reader", &account("app"), None);
    let agrees = |code| {
        let line = format!("{audit} --format json");
        let own = team(&line).exits(code).json();
        let administrators = plane.shell(&line, "").exits(code).json();
        for part in ["namespaces", "results", "grants"] {
            assert_eq!(own[part], administrators[part], "{part}");
        }
        team(explain).exits(code);
    };
    agrees(1);
    let own = api.create(&grant("of-app", terms("app"))).ok();
    agrees(0);
    api.delete(&own).ok();
    api.bind("tenure:scc:privileged", &account("app"), None);
    agrees(0);

    // Its account isn't known, so this is only a warning, but `adopt` would stop at it.
    api.create(&namespace("builds")).ok();
    api.patch(&namespace("builds"), mode("warn")).ok();
    let steps = json!({"steps": [{"name": "build", "securityContext": {"privileged": true}}]});
    api.create(&merged(
        object("tekton.dev/v1", "Task", "builds", "build"),
        spec(steps),
    ))
    .ok();
    let report = plane
        .shell("tenure audit -n builds --format json", "")
        .exits(0)
        .json();
    assert_eq!(report["namespaces"][0]["enforce"], "unknown");
    plane.shell("tenure adopt -n builds --dry-run", "").exits(1);

    // Another namespace may hold the same key.
    api.create(&claim("app", "own", "mine")).ok();
    assert_contains(
        &team(audit).exits(2).stdout,
        &["couldn't list clusterclaims.hive.openshift.io beyond app: you may not"],
    );
}
