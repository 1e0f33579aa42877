//! The chart's life cycle and options.

use crate::control_plane;
use crate::support::steady::{quick_rotation, under_load};
use crate::support::*;

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn helm_upgrades_rolls_back_and_uninstalls_while_the_reconciler_works() {
    let plane = control_plane!();
    let (mut tenure, api) = (Install::running(&plane, quick_rotation(), 3), &plane.api);
    let (arguments, own) = (
        tenure.helm_arguments.clone(),
        deployment("tenure", "tenure", json!({})),
    );
    let template = || api.get(&own)["spec"]["template"].take();
    let first = template();
    under_load(api, &mut tenure, |tenure| {
        let bundle = || install::published_bundle(api, install::MUTATING);
        let steps = [
            (format!("helm upgrade {arguments}"), false),
            (
                format!(
                    "helm upgrade {arguments} --set 'config.strip={{fsGroup,runAsUser}}' --set timeoutSeconds=9"
                ),
                true,
            ),
            ("helm rollback tenure -n tenure".to_owned(), false),
        ];
        for (command, restarts) in steps {
            let before = bundle();
            wait_until("the reconciler to write", || bundle() != before);
            plane.shell(&command, "").exits(0);
            assert_eq!(
                (template() != first, tenure.config().contains("runAsUser")),
                (restarts, restarts),
                "{command}"
            );
        }
    });

    api.create(&namespace("shop")).ok();
    plane.shell("helm uninstall tenure -n tenure", "").exits(0);
    tenure.stop();
    wait_until("the cluster to be free", || {
        api.dry().create(&pod("shop", "p", privileged())).is_ok()
            && api.dry().create(&namespace("new")).is_ok()
    });
    plane
        .shell(
            &documented("operations.md", "Uninstalling").replace("helm uninstall", "# done:"),
            "",
        )
        .exits(0);
    let kinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations,clusterroles,clusterrolebindings,priorityclasses,secrets,configmaps";
    assert!(
        !plane
            .shell(&format!("kubectl get {kinds} -n tenure -o name"), "")
            .exits(0)
            .stdout
            .contains("tenure")
    );
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn with_tenure_stopped_the_runbooks_break_glass_commands_work_as_written() {
    let plane = control_plane!();
    let (mut tenure, api) = (Install::running(&plane, json!({}), 1), &plane.api);
    for name in ["shop", "bank"] {
        api.create(&namespace(name)).ok();
    }
    let unjudged = api.as_user("break-glass", &["system:masters", "tenure:break-glass"]);
    let agent = pod("shop", "agent", privileged());
    assert!(unjudged.dry().create(&agent).ok()["metadata"]["annotations"].is_null());
    let web = api.create(&deployment("shop", "web", json!({}))).ok();

    tenure.stop();
    assert_contains(
        unjudged.create(&agent).message(),
        &["failed calling webhook"],
    );
    let new_template = spec(json!({"template": spec(privileged())}));
    unjudged.dry().patch(&web, new_template).ok();
    let follow = |heading| {
        plane
            .shell(&documented("operations.md", heading), "")
            .exits(0)
    };
    follow("Break glass: one pod");
    api.get(&pod("kube-system", "rescue", json!({})));
    let can_start = |name| api.dry().create(&pod(name, "p", json!({}))).is_ok();
    assert!(!can_start("shop") && !api.patch(&namespace("shop"), mode("off")).is_ok());
    follow("Break glass: one namespace");
    wait_until("pods to start in shop", || can_start("shop"));
    assert!(!can_start("bank"));
    follow("Break glass: the whole cluster");
    wait_until("pods to start everywhere", || can_start("bank"));

    plane
        .shell(&format!("helm upgrade {}", tenure.helm_arguments), "")
        .exits(0);
    tenure.start(1);
    tenure.wait_until_called();
    follow("After break-glass");
    wait_until("shop to be enforced", || {
        api.dry().create(&agent).code == 403
    });
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn every_option_renders_the_same_twice_and_is_valid() {
    let plane = control_plane!();
    let api = &plane.api;
    api.create(&namespace("tenure")).ok();
    for (group, kind) in [
        ("monitoring.coreos.com", "ServiceMonitor"),
        ("monitoring.coreos.com", "PrometheusRule"),
        ("cert-manager.io", "Certificate"),
    ] {
        api.define(&crd(group, kind, "Namespaced", &["v1"]));
    }
    let helm = format!(
        "helm template tenure '{}' -n tenure",
        repository("charts/tenure").display()
    );
    let render = |options: &str| plane.shell(&format!("{helm} {options}"), "");
    let options = [
        ("", "kind: PodDisruptionBudget"),
        // As under --reuse-values from a release that had no such key.
        ("--set flowControl=null", "kind: FlowSchema"),
        (
            "--set serviceMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true",
            "alert: TenureDown",
        ),
        (
            "--set networkPolicy.enabled=true,'networkPolicy.webhookFrom[0].ipBlock.cidr=192.0.2.0/24'",
            "kind: NetworkPolicy",
        ),
        (
            "--set hostNetwork=true,port=9443,failurePolicy=Ignore",
            "hostNetwork: true",
        ),
        (
            "--set certs.issuer=cert-manager,certs.issuerRef.name=ca,certs.clientCaConfigMap=callers",
            "inject-ca-from: tenure/tenure",
        ),
        (
            "--set certs.issuer=openshift --api-versions security.internal.openshift.io/v1",
            "startsWith(\"openshift-\")",
        ),
        (
            "--set-json 'config={\"tenancy\":{\"resources\":[]},\"workloads\":[{\"kind\":\"F\",\"group\":\"a.io\",\"resource\":\"fs\",\"template\":\"/spec/a/0/b\"}]}'",
            "fs/status",
        ),
    ];
    for (options, expected) in options {
        let rendered = render(options).exits(0).stdout;
        assert_contains(&rendered, &[expected]);
        assert_eq!(render(options).stdout, rendered);
        assert!(!rendered.contains("caBundle"), "{options}");
        plane
            .shell("kubectl create --dry-run=server -f -", &rendered)
            .exits(0);
        tenure("check --stock --deny-warnings -", &rendered)
            .exits(i32::from(options.contains("hostNetwork")));
        let objects = read_objects(&rendered).unwrap();
        // The Grant's schema names the field too.
        for object in objects
            .iter()
            .filter(|one| one["kind"] != "CustomResourceDefinition")
        {
            assert!(!object.to_string().contains("runAsUser"), "{object}");
        }
        let config = objects
            .iter()
            .find_map(|object| object["data"]["tenure.yaml"].as_str())
            .unwrap();
        tenure::settings::Config::parse(&tenure::yaml::SourceFile::new(
            "tenure.yaml",
            config.to_owned(),
        ))
        .unwrap();
    }
    for wrong in [
        "--set replica=3",
        "--set config.stirp=none",
        "--set 'certs.issuer=static,certs.caBundle=BEGIN PRIVATE KEY'",
        "--set hostNetwork=true",
        "--set certs.issuer=static",
        "--kube-version 1.29.0",
    ] {
        render(wrong).exits(1);
    }
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn with_static_files_it_needs_no_right_to_secrets_or_webhook_configurations() {
    let plane = control_plane!();
    plane
        .shell("tenure certs --cert-dir certs --namespace tenure", "")
        .exits(0);
    let certs = plane.directory().join("certs");
    let values = json!({"certs": {"issuer": "static", "caBundle": std::fs::read_to_string(certs.join("ca.crt")).unwrap()}});
    let mut tenure = Install::chart(&plane, values);
    tenure.cert_dir = Some(certs);
    tenure.start(1);
    tenure.wait_until_called();
    let rights = plane
        .shell(
            "kubectl auth can-i --list -n tenure --as system:serviceaccount:tenure:tenure",
            "",
        )
        .exits(0)
        .stdout;
    assert!(
        rights.contains("configmaps")
            && !rights.contains("secrets")
            && !rights.contains("webhookconfigurations"),
        "{rights}"
    );
}
