//! The benchmarks' inputs, made up in the shape of what charts deploy. They are the same in every run.

use std::sync::LazyLock;

use crate::support::*;

pub const SIZES: [&str; 3] = ["small", "median", "large"];

/// A review of an admissible pod, with the defaults and `managedFields` that a real API server gave it.
pub fn admissible(size: &str) -> Vec<u8> {
    static REVIEWS: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
        let plane = ControlPlane::start();
        plane.api.create(&namespace("app")).ok();
        [(1, 0), (1, 16), (3, 28)].map(|(containers, variables)| {
            let sent = admissible_pod(containers, variables);
            let stored = plane.api.dry().create(&sent).ok();
            let resource = json!({"group": "", "version": "v1", "resource": "pods"});
            let mut review = review(&stored, None);
            let rest = json!({"resource": resource, "requestResource": resource, "name": "p", "dryRun": false,
                "requestKind": review["request"]["kind"], "options": {"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1"}});
            review["request"] = merged(review["request"].take(), rest);
            review.to_string().into_bytes()
        })
    });
    REVIEWS[SIZES.iter().position(|own| *own == size).unwrap()].clone()
}

fn admissible_pod(containers: usize, variables: usize) -> Value {
    let uid = 1_000_650_000;
    let mut changes = pod_spec("web", containers, variables);
    for container in changes["containers"].as_array_mut().unwrap() {
        container["securityContext"] = json!({"runAsUser": uid, "runAsNonRoot": true,
            "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    }
    changes["securityContext"] = json!({"fsGroup": uid, "seLinuxOptions": {"level": "s0:c26,c0"},
        "seccompProfile": {"type": "RuntimeDefault"}});
    let recorded = annotations(json!({"openshift.io/scc": "restricted-v2",
        "seccomp.security.alpha.kubernetes.io/pod": "runtime/default"}));
    let own_labels = labels(chart_labels("web"));
    merged(merged(pod("app", "p", changes), own_labels), recorded)
}

fn chart_labels(name: &str) -> Value {
    json!({"app.kubernetes.io/name": name, "app.kubernetes.io/instance": "release",
        "app.kubernetes.io/managed-by": "Helm", "helm.sh/chart": format!("{name}-1.2.3")})
}

/// With no variables, a container has no probes or volumes either.
fn pod_spec(name: &str, containers: usize, variables: usize) -> Value {
    let variable = |index: usize| match index % 4 {
        0 => json!({"name": format!("DATABASE_SECRET_{index}"),
            "valueFrom": {"secretKeyRef": {"name": name, "key": format!("key-{index}")}}}),
        _ => {
            json!({"name": format!("SETTING_NUMBER_{index}"), "value": "a value of the usual length"})
        }
    };
    let container = |index: usize| {
        let bare = json!({"name": format!("part-{index}"), "image": format!("example.test/{name}:1.2.3"),
            "args": ["--listen=:8080", "--config=/etc/app/config.yaml"]});
        if variables == 0 {
            return bare;
        }
        let probe =
            json!({"httpGet": {"path": "/healthz", "port": 8080 + index}, "periodSeconds": 10});
        let rest = json!({
            "env": (0..variables).map(variable).collect::<Value>(),
            "ports": [{"name": format!("http-{index}"), "containerPort": 8080 + index}],
            "livenessProbe": probe, "readinessProbe": probe,
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}, {"name": "scratch", "mountPath": "/tmp"}],
        });
        merged(bare, rest)
    };
    json!({
        "containers": (0..containers).map(container).collect::<Value>(),
        "volumes": [{"name": "config", "configMap": {"name": name}}, {"name": "scratch", "emptyDir": {"sizeLimit": "1Gi"}}],
    })
}

/// A rendered chart of one to seven parts. Two in three of the parts pin their IDs, and are refused.
pub fn rendered_chart(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut objects = Vec::new();
    for part in 0..random.usize(1..8) {
        let name = format!("chart-{seed}-part-{part}");
        let mut spec_of_pod = pod_spec(&name, random.usize(1..4), random.usize(4..30));
        if random.u8(..3) > 0 {
            spec_of_pod["securityContext"] = json!({"fsGroup": 1001});
            spec_of_pod["containers"][0]["securityContext"] = json!({"runAsUser": 1001});
        }
        let settings: serde_json::Map<String, Value> = (0..random.usize(2..40))
            .map(|index| {
                (
                    format!("setting-{index}"),
                    json!("a value of the usual length"),
                )
            })
            .collect();
        let rule = json!({"apiGroups": [""], "resources": ["pods", "services"], "verbs": ["get", "list", "watch"]});
        let service = json!({"selector": {"app": name}, "ports": [{"name": "http", "port": 80, "targetPort": 8080}]});
        let plain = |version, kind| object(version, kind, "app", &name);
        let all = [
            plain("v1", "ServiceAccount"),
            merged(plain("v1", "ConfigMap"), json!({"data": settings})),
            merged(
                plain("rbac.authorization.k8s.io/v1", "Role"),
                json!({"rules": [rule]}),
            ),
            merged(plain("v1", "Service"), spec(service)),
            deployment("app", &name, spec_of_pod),
        ];
        objects.extend(all.map(|own| merged(own, labels(chart_labels(&name)))));
    }
    objects.iter().map(yaml).collect::<Vec<_>>().join("---\n")
}

/// A small pod that pins a UID, and whose text is not all ASCII.
pub fn denied_pod(index: usize) -> Value {
    let env: Vec<Value> = (0..4)
        .map(|index| json!({"name": format!("SETTING_{index}"), "value": "on"}))
        .collect();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": format!("web-{index}"), "namespace": "shop",
            "labels": {"app": "web", "tier": "front"}, "annotations": {"note": "café"}},
        "spec": {"containers": [{"name": "app", "image": "example.test/web:1", "env": env,
            "ports": [{"containerPort": 8080}], "securityContext": {"runAsUser": 1001}}]},
    })
}

/// One of the kinds that hold pods in a layout of their own, in turn. Each pins a UID.
pub fn operators_object(index: usize) -> Value {
    let pod_spec = denied_pod(index)["spec"].take();
    let (template, container) = (json!({"spec": pod_spec}), &pod_spec["containers"][0]);
    let job = json!({"spec": {"template": template}});
    let kinds = [
        (
            "argoproj.io/v1alpha1",
            "Workflow",
            json!({"templates": [{"name": "main", "container": container}]}),
        ),
        (
            "ray.io/v1",
            "RayCluster",
            json!({"headGroupSpec": {"template": template}}),
        ),
        (
            "serving.knative.dev/v1",
            "Service",
            json!({"template": template}),
        ),
        (
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            json!({"replicatedJobs": [{"name": "a", "template": job}]}),
        ),
        ("tekton.dev/v1", "Task", json!({"steps": [container]})),
        (
            "monitoring.coreos.com/v1",
            "Prometheus",
            json!({"securityContext": {"runAsUser": 1001}}),
        ),
        (
            "example.test/v1",
            "Unknown",
            json!({"workers": {"template": template}}),
        ),
    ];
    let (version, kind, own) = kinds[index % kinds.len()].clone();
    merged(
        object(version, kind, "shop", &format!("o-{index}")),
        spec(own),
    )
}

/// Laid out as by `kubectl get -o yaml`.
pub fn yaml(object: &Value) -> String {
    lines_of(object).join("\n") + "\n"
}

fn lines_of(value: &Value) -> Vec<String> {
    let Value::Object(fields) = value else {
        return vec![value.to_string()];
    };
    let mut lines = Vec::new();
    for (key, value) in fields {
        match value {
            Value::Object(_) => {
                lines.push(format!("{key}:"));
                lines.extend(lines_of(value).iter().map(|line| format!("  {line}")));
            }
            Value::Array(items) => {
                lines.push(format!("{key}:"));
                for (index, line) in items
                    .iter()
                    .flat_map(|item| lines_of(item).into_iter().enumerate())
                {
                    lines.push(format!("{} {line}", if index == 0 { '-' } else { ' ' }));
                }
            }
            scalar => lines.push(format!("{key}: {scalar}")),
        }
    }
    lines
}
