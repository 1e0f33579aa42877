//! `check` beside the API server's own Pod Security Admission.

use crate::support::*;

/// Each namespace's name, mode, level and version.
const NAMESPACES: [[&str; 4]; 6] = [
    ["warn-baseline", "warn", "baseline", "latest"],
    ["warn-old", "warn", "baseline", "v1.18"],
    ["off-restricted", "off", "restricted", "latest"],
    ["enforce-baseline", "enforce", "baseline", "v1.99"],
    ["enforce-restricted", "enforce", "restricted", "latest"],
    ["enforce-old", "enforce", "restricted", "v1.21"],
];

/// Conformance pods, and pods for what those leave out.
fn pods() -> Vec<Value> {
    let cases = json_lines(&repository("tests/conformance/scc.jsonl"));
    let hardened = container(json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }));
    let app =
        |fields: Value| json!({"containers": [merged(hardened["containers"][0].clone(), fields)]});
    let context = |fields: Value| app(json!({"securityContext": fields}));
    let specs = [
        json!({}),
        context(json!({"runAsUser": 0})),
        context(json!({"appArmorProfile": {"type": "Unconfined"}})),
        context(json!({"seLinuxOptions": {"type": "container_engine_t"}})),
        context(json!({"capabilities": {"add": ["CHOWN"]}})),
        merged(
            context(json!({"procMount": "Unmasked"})),
            json!({"hostUsers": false}),
        ),
        merged(
            context(json!({"runAsNonRoot": null})),
            json!({"hostUsers": false}),
        ),
        app(json!({"livenessProbe": {"tcpSocket": {"host": "db", "port": 80}}})),
        json!({"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_rmem", "value": "1"}]}}),
        json!({"volumes": [{"name": "share", "nfs": {"server": "nfs", "path": "/"}}]}),
        merged(
            container(json!({"runAsNonRoot": true})),
            json!({"os": {"name": "windows"}}),
        ),
    ];
    let own = specs.map(|spec| pod("", "own", merged(hardened.clone(), spec)));
    let recorded = cases
        .iter()
        .step_by(rounds(24, 8))
        .map(|case| case["pod"].clone());
    recorded.chain(own).collect()
}

#[test]
#[cfg_attr(no_control_plane, ignore = "needs a control plane")]
fn check_refuses_what_pod_security_admission_refuses() {
    let plane = &shared_cluster().plane;
    let api = &plane.api;
    let pods = pods();
    for [name, tenure_mode, level, version] in NAMESPACES {
        let standard = labels(json!({
            "pod-security.kubernetes.io/enforce": level,
            "pod-security.kubernetes.io/enforce-version": version,
        }));
        api.create(&merged(
            merged(namespace(name), mode(tenure_mode)),
            standard,
        ))
        .ok();
        api.bind("tenure:scc:privileged", &account(name), None);

        let home = json!({"metadata": {"namespace": name}});
        let pods: Vec<Value> = pods
            .iter()
            .map(|pod| merged(pod.clone(), home.clone()))
            .collect();
        // A template's pods get their defaults later, so `check` has to predict those.
        let workloads: Vec<Value> = pods
            .iter()
            .map(|pod| {
                let mut workload = deployment(name, "web", json!({}));
                workload["spec"]["template"] =
                    json!({"metadata": pod["metadata"], "spec": pod["spec"]});
                workload
            })
            .collect();
        let check = |objects: &[Value]| {
            plane
                .shell("tenure check --cluster --format json -", stream(objects))
                .exits(1)
                .json()
        };
        let of_pods = check(&pods);
        let of_workloads = check(&workloads);

        let mut admitted = 0;
        let mut refused = 0;
        for (index, pod) in pods.iter().enumerate() {
            let reply = api.dry().create(pod);
            if reply.is_ok() {
                admitted += 1;
            } else if reply.message().contains("violates PodSecurity") {
                refused += 1;
            } else if !reply.message().contains("denied the request") {
                // Neither Pod Security nor Tenure refused it: the API server finds it invalid.
                continue;
            }
            for report in [&of_pods, &of_workloads] {
                let result = &report["results"][index];
                assert_eq!(
                    result["allowed"],
                    reply.is_ok(),
                    "{pod}\n{result}\n{reply:?}"
                );
            }
        }
        assert!(
            admitted > 0 && refused > rounds(15, 50) && admitted + refused > rounds(70, 200),
            "{name}: {admitted} admitted, {refused} refused"
        );
    }
}
