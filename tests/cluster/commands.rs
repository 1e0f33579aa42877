//! `check` beside the webhook, `check --cluster` and `audit`.

use crate::control_plane;
use crate::support::*;

#[test]
#[cfg_attr(
    any(no_control_plane, no_shared),
    ignore = "needs a control plane and ../shared"
)]
fn check_and_a_server_side_dry_run_agree_on_real_charts() {
    let plane = control_plane!();
    let (_tenure, api) = (Install::running(&plane, json!({}), 1), &plane.api);
    api.create(&merged(namespace("app"), range())).ok();
    let mut workloads = Vec::new();
    for file in sample(real_charts(), 2) {
        let objects = read_objects(&std::fs::read_to_string(file).unwrap()).unwrap();
        let kinds = [
            "Pod",
            "Deployment",
            "StatefulSet",
            "DaemonSet",
            "Job",
            "CronJob",
        ];
        workloads.extend(
            objects
                .into_iter()
                .filter(|object| kinds.contains(&text(&object["kind"])))
                .map(|object| merged(object, json!({"metadata": {"namespace": "app"}}))),
        );
    }
    for strip in ["fsGroup", "fsGroup,runAsUser,seLinuxOptions"] {
        api.patch(
            &namespace("app"),
            annotations(json!({"tenure.dev/strip": strip})),
        )
        .ok();
        let pinned = pod("app", "p", container(json!({"runAsUser": 1})));
        wait_until("the annotation", || {
            api.dry().create(&pinned).is_ok() == strip.contains("runAsUser")
        });
        let report = plane
            .shell("tenure check --cluster --format json -", stream(&workloads))
            .exits(1)
            .json();
        assert_eq!(items(&report["results"]).len(), workloads.len());
        for (workload, result) in workloads.iter().zip(items(&report["results"])) {
            let reply = api.dry().create(workload);
            assert_eq!(
                reply.is_ok(),
                result["allowed"] == true,
                "{result}: {reply:?}"
            );
            for finding in items(&result["findings"])
                .iter()
                .filter(|finding| finding["severity"] == "error")
            {
                assert_contains(reply.message(), &[text(&finding["rule"])]);
            }
        }
    }
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn check_reads_the_cluster_with_one_namespaces_rights_and_audit_reads_it_all() {
    let plane = control_plane!();
    let api = &plane.api;
    api.define(&claim_crd());
    let with_volume =
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let mut objects = vec![
        merged(namespace("app"), merged(range(), tenant("shop"))),
        namespace("blocked"),
        namespace("data"),
        namespace("many"),
    ];
    objects.extend([
        pod(
            "app",
            "unlabelled",
            container(json!({"runAsUser": 1_000_650_001})),
        ),
        claim("app", "mine", "c1"),
        claim("data", "theirs", "c2"),
        deployment("blocked", "agent", privileged()),
        pod("data", "database", with_volume),
        object("v1", "ServiceAccount", "app", "default"),
    ]);
    objects.extend((0..300).map(|index| pod("many", &format!("p{index}"), json!({}))));
    for object in &objects {
        api.create(object).ok();
    }

    check_and_audit_see_what_their_rights_allow(&plane);
    audit_reports_on_every_namespace(&plane);
}

fn check_and_audit_see_what_their_rights_allow(plane: &ControlPlane) {
    let api = &plane.api;
    let input = stream(&[
        pod("app", "p", container(json!({"runAsUser": 1_000_650_001}))),
        claim("app", "mine", "c1"),
        claim("app", "a", "c1"),
        claim("app", "b", "c2"),
    ]);
    let allowed = |output: &Output| {
        items(&output.json()["results"])
            .iter()
            .map(|result| result["allowed"] == true)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        allowed(
            &plane
                .shell("tenure check --cluster --format json -", &input)
                .exits(1)
        ),
        [true, true, false, false]
    );
    api.create(&cluster_role("reader", "*", &["*"], &["get", "list"]))
        .ok();
    api.bind("reader", &account("app"), Some("app"));
    let limited = format!(
        "KUBECONFIG={} tenure",
        plane
            .write_kubeconfig(&plane.url(), &plane.token("app", "default"), "app")
            .display()
    );
    let output = plane
        .shell(
            &format!("{limited} check --cluster --format json -"),
            &input,
        )
        .exits(1);
    assert_eq!(allowed(&output), [true, true, false, true]);
    assert_contains(
        &output.stderr,
        &[
            "couldn't see",
            "clusterclaims.hive.openshift.io beyond app",
            "clusterrolebindings",
        ],
    );
    assert_contains(
        &plane
            .shell(&format!("{limited} audit -n app"), "")
            .exits(2)
            .stdout,
        &[
            "namespace app (warn): can't tell",
            "pod unlabelled: restricted-v2",
            "couldn't list clusterclaims.hive.openshift.io beyond app; clusterrolebindings",
        ],
    );
    assert_contains(
        &plane.shell(&format!("{limited} audit"), "").exits(2).stderr,
        &["may not list namespaces"],
    );
}

fn audit_reports_on_every_namespace(plane: &ControlPlane) {
    let report = plane
        .shell("tenure audit --format json", "")
        .exits(1)
        .json();
    let readiness = |name: &str| {
        items(&report["namespaces"])
            .iter()
            .find(|namespace| namespace["name"] == name)
            .unwrap()
    };
    assert_eq!(
        ["app", "blocked", "data", "kube-system"].map(|name| text(&readiness(name)["enforce"])),
        ["safe", "blocks", "changes-uids", "exempt"]
    );
    assert_eq!(readiness("blocked")["blocked"], json!(["Deployment agent"]));
    assert_eq!(
        items(&report["results"])
            .iter()
            .filter(|result| result["kind"] == "Pod" && result["scc"] == "restricted-v2")
            .count(),
        302
    );
    assert_contains(
        &plane.shell("tenure audit -n app", "").exits(0).stdout,
        &["warning[tenancy/label]", "pod unlabelled: restricted-v2"],
    );
    for (format, expected) in [
        (
            "sarif",
            "\"fullyQualifiedName\": \"Deployment blocked/agent\"",
        ),
        ("junit", "failures=\"1\""),
        ("github", "::error title=scc/privileged::"),
    ] {
        assert_contains(
            &plane
                .shell(&format!("tenure audit --format {format}"), "")
                .exits(1)
                .stdout,
            &[expected],
        );
    }

    let _tenure = Install::running(plane, json!({}), 1);
    plane
        .shell("kubectl apply -f -", text(&readiness("blocked")["grants"]))
        .exits(0);
    plane.shell("tenure audit", "").exits(0);
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn check_takes_the_contexts_namespace_and_each_namespaces_real_mode() {
    let plane = control_plane!();
    let api = &plane.api;
    api.create(&namespace("old")).ok();
    api.create(&merged(namespace("strict"), mode("enforce")))
        .ok();
    let check = |flags: &str, objects: &[Value]| {
        plane.shell(
            &format!("tenure check --cluster {flags} -"),
            stream(objects),
        )
    };
    let agent = |namespace: &str| deployment(namespace, "agent", privileged());

    let warned = check("", &[agent("old")]).exits(0);
    assert_contains(&warned.stdout, &["enforce mode would refuse this"]);
    check("", &[namespace("old"), agent("old")]).exits(0);
    check("--platform openshift", &[agent("old")]).exits(1);
    check("", &[namespace("new"), agent("new")]).exits(1);
    let config = write(&plane.scratch(), "tenure.yaml", "newNamespaces: warn");
    check(
        &format!("--config {}", config.display()),
        &[namespace("new"), agent("new")],
    )
    .exits(0);

    plane
        .shell(
            "kubectl config set-context other --cluster test --user test --namespace strict",
            "",
        )
        .exits(0);
    let unplaced = [agent("")];
    check("", &unplaced).exits(0);
    check("--context other -n old", &unplaced).exits(0);
    let denied = check("--context other", &unplaced).exits(1);
    assert_contains(&denied.stdout, &["Deployment strict/agent"]);
    let fixed = plane.shell("tenure fix --cluster --context other -", stream(&unplaced));
    assert_contains(&fixed.exits(1).stderr, &["Deployment strict/agent"]);
    plane.shell("tenure audit --context other", "").exits(0);
    let missing = plane.shell("tenure audit --context missing", "").exits(2);
    assert_contains(&missing.stderr, &["can't use the context missing"]);
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn fix_writes_values_and_a_component_that_the_cluster_admits() {
    const NAMESPACE: &str = "fixed-from-cluster";
    let plane = &shared_cluster().plane;
    let api = &plane.api;
    api.create(&merged(namespace(NAMESPACE), mode("enforce")))
        .ok();
    api.create(&object("v1", "ServiceAccount", NAMESPACE, "default"))
        .ok();
    let granted = format!("system:serviceaccount:{NAMESPACE}:legacy");
    api.bind("tenure:scc:anyuid", &granted, None);
    let range = "{.metadata.annotations.openshift\\.io/sa\\.scc\\.uid-range}";
    let range = plane.shell(
        &format!("kubectl get ns {NAMESPACE} -o 'jsonpath={range}'"),
        "",
    );
    let own_uid: i64 = range.stdout.split('/').next().unwrap().parse().unwrap();

    // Only the cluster can tell that the first two may stay, and that the third has no grant.
    let pods = json!({
        "own": {"securityContext": {"runAsUser": own_uid + 1}},
        "legacy": {"serviceAccountName": "legacy", "securityContext": {"runAsUser": 5}},
        "data": {"securityContext": {"runAsUser": 5, "fsGroup": 6},
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]},
    });
    let directory = tempfile::tempdir().unwrap();
    let top = directory.path();
    let mut manifests = Vec::new();
    for (name, fields) in pods.as_object().unwrap() {
        let mut manifest = deployment(NAMESPACE, name, fields.clone());
        manifest["metadata"] = json!({"name": name});
        manifests.push(manifest.clone());
        manifest["spec"]["template"]["spec"]["securityContext"] = json!("CONTEXT");
        let context = format!("{{{{ toJson .Values.{name}.securityContext }}}}");
        let template = manifest
            .to_string()
            .replace("\"CONTEXT\"", &format!(" {context} "));
        write(top, &format!("chart/templates/{name}.yaml"), template);
    }
    write(
        top,
        "chart/Chart.yaml",
        "{apiVersion: v2, name: a, version: 1.0.0}",
    );
    write(top, "chart/values.yaml", pods.to_string());
    write(top, "prod/all.yaml", stream(&manifests));
    write(top, "prod/kustomization.yaml", "resources: [all.yaml]\n");
    let setup = format!(
        "cd {}; cp \"$KUBECONFIG\" config; export KUBECONFIG=config",
        top.display()
    );
    let set_namespace = format!("kubectl config set-context --current --namespace {NAMESPACE}");
    let shell = |line: &str| plane.shell(&format!("{setup}; {set_namespace} >&2; {line}"), "");
    let apply = |render: &str| shell(&format!("{render} | kubectl create --dry-run=server -f -"));

    assert_contains(
        &apply("helm template chart").exits(1).stderr,
        &["scc/runAsUser"],
    );
    let report = shell("tenure fix --cluster chart --values-out ids.yaml").exits(0);
    assert_contains(&report.stderr, &["without 2 refused fields", NAMESPACE]);
    let report = shell("tenure fix --cluster prod --component-out ids").exits(0);
    assert_contains(&report.stderr, &["removes 2 fields"]);
    shell("echo 'components: [../ids]' >> prod/kustomization.yaml").exits(0);
    for render in [
        "helm template chart --values ids.yaml",
        "kubectl kustomize prod",
    ] {
        for object in read_objects(&shell(render).exits(0).stdout).unwrap() {
            let expected = match text(&object["metadata"]["name"]) {
                "data" => &json!({"runAsNonRoot": true, "supplementalGroups": [6]}),
                name => &pods[name]["securityContext"],
            };
            assert_eq!(
                &object["spec"]["template"]["spec"]["securityContext"],
                expected
            );
        }
        let created = apply(render).exits(0).stdout;
        assert_eq!(created.lines().count(), 3, "{created}");
    }
}
