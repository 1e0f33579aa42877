//! The commands find the install, and go by its config.

use crate::control_plane;
use crate::support::*;

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn commands_go_by_the_installed_config_and_never_hide_its_absence() {
    let plane = control_plane!();
    let api = &plane.api;
    let agent = deployment("app", "agent", privileged());
    let forged = merged(
        object("v1", "ConfigMap", "app", "tenure"),
        json!({"metadata": {"labels": {"app.kubernetes.io/name": "tenure"}}, "data": {"tenure.yaml": "exemptNamespaces: [app]"}}),
    );
    let ci = object("v1", "ServiceAccount", "app", "default");
    for object in [
        &merged(namespace("app"), mode("enforce")),
        &agent,
        &forged,
        &ci,
    ] {
        api.create(object).ok();
    }
    let run = |line: &str, code| {
        let output = plane.shell(line, agent.to_string()).exits(code);
        output.stdout + &output.stderr
    };
    assert_contains(&run("tenure audit -n app", 1), &["found no install"]);

    api.delete(&forged).ok();
    install::copy_chart(&plane);
    run(
        r#"helm install guard charts/tenure -n platform --create-namespace --set failurePolicy=Ignore \
           --set-json 'config={"grants": [{"namespace": "app", "scc": "privileged"}]}'"#,
        0,
    );
    install::wait_for_grants(api);
    // No replica runs here, and without its probe an audit can't find that out.
    run(
        r#"kubectl patch validatingwebhookconfiguration guard-tenure \
           --patch '{"webhooks": [{"name": "probe.tenure.dev", "$patch": "delete"}]}'"#,
        0,
    );
    let used = "the ConfigMap platform/guard-tenure";
    assert_contains(&run("tenure audit", 0), &[used, "platform: exempt"]);
    assert_contains(&run("tenure check --cluster -", 0), &[used]);
    assert_contains(
        &run("touch empty.yaml; tenure audit --config empty.yaml", 1),
        &["empty.yaml", "platform: exempt"],
    );

    api.create(&cluster_role("reader", "*", &["*"], &["get", "list"]))
        .ok();
    api.bind("reader", &account("app"), Some("app"));
    let kubeconfig = plane.write_kubeconfig(&plane.url(), &plane.token("app", "default"), "app");
    let tenant = format!("KUBECONFIG={} tenure", kubeconfig.display());
    let advice = "tenure:config-reader";
    assert_contains(&run(&format!("{tenant} audit -n app"), 2), &[advice]);
    assert_contains(
        &run(&format!("{tenant} check --cluster -"), 1),
        &["verdicts may differ", advice],
    );
    api.bind(advice, &account("app"), None);
    assert_contains(&run(&format!("{tenant} check --cluster -"), 0), &[used]);

    run(
        "kubectl delete mutatingwebhookconfiguration,validatingwebhookconfiguration guard-tenure",
        0,
    );
    assert_contains(&run("tenure check --cluster -", 0), &[used]);
    let stored = object("v1", "ConfigMap", "platform", "guard-tenure");
    api.patch(&stored, json!({"data": {"tenure.yaml": "strp: []"}}))
        .ok();
    assert_contains(&run("tenure check --cluster -", 2), &["invalid", "strp"]);
    api.delete(&stored).ok();
    assert_contains(&run("tenure audit", 2), &["is gone"]);
}
