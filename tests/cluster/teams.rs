//! What a team learns of its own namespace with the roles in docs/audit.md.

use crate::control_plane;
use crate::status::as_account;
use crate::support::*;

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_team_with_the_documented_roles_gets_the_administrators_answer() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&crd("argoproj.io", "Workflow", "Namespaced", &["v1alpha1"]));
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

    // Another namespace may hold the same key.
    api.create(&claim("app", "own", "mine")).ok();
    assert_contains(
        &team(audit).exits(2).stdout,
        &["couldn't list clusterclaims.hive.openshift.io beyond app: you may not"],
    );

    what_an_idle_operator_may_make_is_not_called_safe(&plane);
}

fn what_an_idle_operator_may_make_is_not_called_safe(plane: &ControlPlane) {
    let api = &plane.api;
    let run = |words: &str, code| {
        plane
            .shell(&format!("tenure {words} -n builds"), "")
            .exits(code)
            .stdout
    };
    api.create(&namespace("builds")).ok();
    api.patch(&namespace("builds"), mode("warn")).ok();
    // Its account isn't known, so this is only a warning.
    let steps = json!({"steps": [{"name": "build", "securityContext": {"privileged": true}}]});
    let task = merged(
        object("tekton.dev/v1", "Task", "builds", "build"),
        spec(steps),
    );
    api.create(&task).ok();
    assert_contains(&run("audit", 0), &["can't tell what enforce would do"]);
    run("adopt --dry-run", 1);
    api.delete(&task).ok();

    let patched = json!({
        "serviceAccountName": "default",
        "podSpecPatch": privileged().to_string(),
        "templates": [{"name": "main", "container": {"image": "app"}}],
    });
    let workflow = object("argoproj.io/v1alpha1", "Workflow", "builds", "nightly");
    api.create(&merged(workflow, spec(patched))).ok();
    assert_contains(
        &run("audit", 2),
        &["would stop at Workflow nightly", "wait until it has a pod"],
    );
    assert_contains(
        &run("explain workflow/nightly", 2),
        &["a pod was not judged"],
    );
    run("audit --publish", 2);
    run("audit --publish --exit-zero", 0);
}
