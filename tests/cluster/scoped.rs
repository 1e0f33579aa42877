//! Installs that serve a few namespaces, on Roles alone.

use crate::control_plane;
use crate::status::{as_account, status_says};
use crate::support::proxy::RoundRobin;
use crate::support::*;

/// Follows the docs, with `team` in place of their `team-a`.
fn install(plane: &ControlPlane, team: &str) -> Install {
    let service = RoundRobin::start();
    let commands = |heading| documented("scoped.md", heading).replace("team-a", team);
    let with_port = format!("\nservice: {{port: {}}}\nconfig:", service.listening.port);
    plane
        .shell(
            &commands("The team installs").replace("\nconfig:", &with_port),
            "",
        )
        .exits(0);
    plane
        .shell(&commands("An administrator applies the webhooks"), "")
        .exits(0);
    let mut tenure = Install::adopt(plane, team, service);
    tenure.cert_dir = Some(plane.scratch());
    plane
        .shell(
            &format!(
                "mv certs/* '{}'",
                tenure.cert_dir.as_ref().unwrap().display()
            ),
            "",
        )
        .exits(0);
    tenure.start(1);
    let create = |object: &Value| plane.api.dry().create(object);
    let home = format!("{team}-dev");
    let mislabelled = merged(deployment(&home, "d", json!({})), tenant("forged"));
    // Validation refuses both, unless mutation has put the label right.
    wait_until("the API server to call it in both phases", || {
        create(&deployment(&home, "d", privileged())).code == 403 && create(&mislabelled).is_ok()
    });
    tenure
}

fn prepare(plane: &ControlPlane, extra: &Value) {
    install::copy_chart(plane);
    plane.api.define(&claim_crd());
    for name in ["red", "red-dev", "blue", "blue-dev", "outside"] {
        plane
            .api
            .create(&merged(namespace(name), extra.clone()))
            .ok();
    }
}

fn tenures_label() -> Value {
    labels(json!({"app.kubernetes.io/name": "tenure"}))
}

fn assert_quiet(tenure: &Install) {
    let log = tenure.replicas[0].process.log();
    // A busy machine can be late with the first probes. If they never worked, there would be many of these.
    let late = log.matches(crate::callers::GAVE_UP).count();
    assert!(
        !log.to_lowercase().contains("forbidden")
            && log.matches("WARN").count() == late
            && late <= 3,
        "{log}"
    );
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn two_scoped_installs_run_side_by_side() {
    let plane = control_plane!();
    let api = &plane.api;
    prepare(&plane, &json!({}));
    let (mut red, blue) = (install(&plane, "red"), install(&plane, "blue"));
    assert!(
        !plane
            .shell(
                "kubectl get clusterroles,clusterrolebindings,priorityclasses -o name",
                ""
            )
            .exits(0)
            .stdout
            .contains("tenure")
    );

    let group = tenure::model::Block::for_name("red-dev").uids().min;
    assert_eq!(
        api.create(&pod("red-dev", "p", fs_group(1))).ok()["spec"]["securityContext"]["fsGroup"],
        group
    );
    api.create(&pod("blue", "p", privileged()))
        .refused(403, &["`grants` in Tenure's config"]);
    for home in ["blue", "blue-dev"] {
        let namesake = |fields| merged(pod(home, "p", fields), tenures_label());
        api.create(&namesake(privileged()))
            .refused(403, &["scc/privileged"]);
        let admitted = api.dry().create(&namesake(json!({}))).ok();
        assert!(admitted["spec"]["securityContext"]["fsGroup"].is_number());
    }
    let outside = api.create(&pod("outside", "p", privileged()));
    assert!(outside.warnings.is_empty() && outside.ok()["metadata"]["annotations"].is_null());
    assert!(api.create(&namespace("new")).ok()["metadata"]["labels"]["tenure.dev/mode"].is_null());

    for (home, name) in [
        ("red", "first"),
        ("blue", "first"),
        ("outside", "first"),
        ("outside", "second"),
    ] {
        api.create(&claim(home, name, "c1")).ok();
    }
    api.create(&claim("red-dev", "second", "c1"))
        .refused(403, &["ClusterClaim red/first"]);
    api.create(&eck_operator_for("red", "red-dev")).ok();
    api.bind("cluster-admin", "tenant", Some("red-dev"));
    let user = api.as_user("tenant", &[]);
    user.create(&eck_operator_for("red-dev", "red-dev"))
        .refused(403, &["the ECK operator in namespace red"]);
    user.patch(&namespace("red-dev"), mode("off"))
        .refused(403, &["tenancy/namespace-guard"]);
    api.patch(&namespace("blue-dev"), tenant("blue")).ok();
    wait_until("the label", || {
        let reply = api.dry().create(&pod("blue-dev", "p", json!({})));
        // If the watch brings the label between the two phases, validation misses it on the pod.
        if reply.code == 403 {
            reply.refused(403, &["tenancy/label", "is missing"]);
            return false;
        }
        reply.ok()["metadata"]["labels"]["tenure.dev/tenant"] == "blue"
    });
    api.patch(&namespace("red-dev"), mode("wran"))
        .refused(403, &["tenancy/mode"]);
    api.patch(&namespace("red-dev"), mode("warn")).ok();
    assert_eq!(
        api.replace(&namespace("red-dev")).ok()["metadata"]["labels"]["tenure.dev/mode"],
        "warn"
    );
    wait_until("the mode", || {
        api.create(&deployment("red-dev", "agent", privileged()))
            .is_ok()
    });
    let adopted = plane.shell("tenure adopt -n red-dev", "").exits(1).stdout;
    assert_contains(
        &adopted,
        &["not adopted", "# For Tenure's config", "privileged: true"],
    );
    let switched = api
        .patch(&namespace("red-dev"), mode("enforce"))
        .warned(&["Deployment agent would not restart"]);
    assert!(switched["metadata"]["annotations"].is_null());
    assert_quiet(&red);
    assert_quiet(&blue);
    status_and_audit_find_each_install(&plane, &blue);

    red.stop();
    assert!(!api.create(&pod("red", "p", json!({}))).is_ok());
    let own = api.get(&deployment("red", "tenure", json!({})))["spec"]["template"].take();
    let own = |home| merged(own.clone(), object("v1", "Pod", home, "tenure"));
    api.create(&own("red")).ok();
    let operator = merged(eck_operator_for("red", "free"), tenures_label());
    for namesake in [own("red-dev"), operator] {
        assert_contains(api.create(&namesake).message(), &["failed calling webhook"]);
    }
    api.create(&pod("blue-dev", "p", json!({}))).ok();
}

fn status_and_audit_find_each_install(plane: &ControlPlane, blue: &Install) {
    let ca = blue.cert_dir.as_ref().unwrap().join("ca.crt");
    let several = plane.shell("tenure status", "").exits(2).stderr;
    assert_contains(&several, &["several installs", "blue/tenure, red/tenure"]);
    let refused = ["a pod in red is refused", "a pod in red-dev is refused"];
    status_says(plane, "tenure status -n red-dev", 0, &refused);
    let audit = plane.shell("tenure audit -n blue-dev", "").exits(0).stdout;
    assert_contains(&audit, &["the ConfigMap blue/tenure"]);

    let api = &plane.api;
    api.create(&object("v1", "ServiceAccount", "red", "default"))
        .ok();
    for namespace in ["red", "red-dev"] {
        api.bind("cluster-admin", &account("red"), Some(namespace));
    }
    let as_team = as_account(plane, "red", "default", "tenure status");
    let report = status_says(plane, &as_team, 0, &refused);
    assert_contains(&report, &["you may not read the webhook configurations"]);

    plane.shell("kubectl delete validatingwebhookconfiguration,mutatingwebhookconfiguration tenure.blue", "").exits(0);
    status_says(
        plane,
        "tenure status -n blue-dev",
        1,
        &["tenure.blue are missing", "webhooksOnly=true"],
    );
    let audit = plane.shell("tenure audit -n blue-dev", "").exits(0).stdout;
    assert_contains(
        &audit,
        &["the ConfigMap blue/tenure", "tenure.blue are missing"],
    );
    let commands = documented("scoped.md", "An administrator applies the webhooks");
    plane
        .shell(
            &commands
                .replace("team-a", "blue")
                .replace("certs/ca.crt", &ca.display().to_string()),
            "",
        )
        .exits(0);
    status_says(plane, "tenure status -n blue", 0, &[]);
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn a_scoped_install_on_openshift_finds_grants_that_it_cannot_list() {
    let plane = control_plane!();
    crate::openshift::become_openshift(&plane);
    finds_grants_that_it_cannot_list(&plane);
}

#[test]
#[cfg_attr(
    any(no_control_plane, no_shared),
    ignore = "needs a control plane and ../shared"
)]
fn a_scoped_install_finds_grants_of_openshifts_own_sccs() {
    let plane = control_plane!();
    crate::openshift::become_openshift_with_real_sccs(&plane);
    finds_grants_that_it_cannot_list(&plane);
}

fn finds_grants_that_it_cannot_list(plane: &ControlPlane) {
    prepare(plane, &range());
    let (red, api) = (install(plane, "red"), &plane.api);
    assert_eq!(
        api.create(&deployment("red-dev", "d", fs_group(1))).ok()["spec"]["template"]["spec"]["securityContext"],
        json!({})
    );
    api.bind("system:openshift:scc:privileged", &account("red-dev"), None);
    api.create(&deployment("red-dev", "agent", privileged()))
        .ok();
    status_says(
        plane,
        "tenure status",
        0,
        &["on openshift", "a Deployment in red-dev is refused"],
    );
    assert_quiet(&red);
}
