//! Small objects to send.

use super::{Value, json, merged};

pub const UID_RANGE: &str = "openshift.io/sa.scc.uid-range";
pub const GROUP_RANGE: &str = "openshift.io/sa.scc.supplemental-groups";
pub const LEVEL: &str = "openshift.io/sa.scc.mcs";

pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if namespace.is_empty() {
        object
    } else {
        merged(object, json!({"metadata": {"namespace": namespace}}))
    }
}

pub fn labels(labels: impl Into<Value>) -> Value {
    json!({"metadata": {"labels": labels.into()}})
}

pub fn annotations(annotations: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": annotations.into()}})
}

pub fn spec(spec: impl Into<Value>) -> Value {
    json!({"spec": spec.into()})
}

pub fn mode(mode: &str) -> Value {
    labels(json!({"tenure.dev/mode": mode}))
}

pub fn tenant(name: &str) -> Value {
    labels(json!({"tenure.dev/tenant": name}))
}

pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", "", name)
}

pub fn range() -> Value {
    annotations(
        json!({UID_RANGE: "1000650000/10000", GROUP_RANGE: "1000650000/10000", LEVEL: "s0:c26,c0"}),
    )
}

/// An enforced namespace of the tenant `shop`, with [`range`].
pub fn app_namespace() -> Value {
    [mode("enforce"), tenant("shop"), range()]
        .into_iter()
        .fold(namespace("app"), merged)
}

/// The part of a pod's spec that gives its one container this security context.
pub fn container(context: impl Into<Value>) -> Value {
    json!({"containers": [{"name": "app", "image": "app", "securityContext": context.into()}]})
}

pub fn privileged() -> Value {
    container(json!({"privileged": true}))
}

pub fn fs_group(group: i64) -> Value {
    json!({"securityContext": {"fsGroup": group}})
}

fn pod_spec(changes: Value) -> Value {
    merged(
        json!({"containers": [{"name": "app", "image": "app"}]}),
        changes,
    )
}

pub fn pod(namespace: &str, name: &str, changes: Value) -> Value {
    merged(
        object("v1", "Pod", namespace, name),
        spec(pod_spec(changes)),
    )
}

pub fn workload(kind: &str, namespace: &str, name: &str, changes: Value) -> Value {
    let mut template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec(changes)});
    if kind.ends_with("Job") {
        template["spec"]["restartPolicy"] = json!("Never");
    }
    let (api_version, fields) = match kind {
        "Job" => ("batch/v1", json!({"template": template})),
        "CronJob" => (
            "batch/v1",
            json!({"schedule": "@yearly", "jobTemplate": {"spec": {"template": template}}}),
        ),
        "ReplicationController" => (
            "v1",
            json!({"selector": {"app": name}, "template": template}),
        ),
        "DeploymentConfig" => (
            "apps.openshift.io/v1",
            json!({"selector": {"app": name}, "template": template}),
        ),
        _ => (
            "apps/v1",
            json!({"selector": {"matchLabels": {"app": name}}, "template": template}),
        ),
    };
    merged(object(api_version, kind, namespace, name), spec(fields))
}

pub fn deployment(namespace: &str, name: &str, changes: Value) -> Value {
    workload("Deployment", namespace, name, changes)
}

pub fn controlled_by(kind: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": "owner", "uid": "1", "controller": true}]}})
}

pub fn owned_by(owner: &Value, object: Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": true,
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"].as_str().unwrap_or("1"),
    });
    merged(
        object,
        json!({"metadata": {"ownerReferences": [reference]}}),
    )
}

/// A pod with the status that a kubelet gives it, in which each container has this UID and group.
pub fn running_as(pod: Value, users: &[(i64, i64)]) -> Value {
    let status = |(container, (uid, gid)): (&Value, &(i64, i64))| {
        let user = json!({"linux": {"uid": uid, "gid": gid, "supplementalGroups": [gid]}});
        json!({
            "name": container["name"], "image": container["image"], "imageID": "",
            "ready": true, "restartCount": 0, "state": {"running": {}}, "user": user,
        })
    };
    let containers = super::items(&pod["spec"]["containers"]).iter();
    let statuses: Value = containers.zip(users).map(status).collect();
    merged(
        pod,
        json!({"status": {"phase": "Running", "containerStatuses": statuses}}),
    )
}

pub fn account(namespace: &str) -> String {
    format!("system:serviceaccount:{namespace}:default")
}

pub fn grant(name: &str, fields: Value) -> Value {
    merged(
        object("tenure.dev/v1alpha1", "Grant", "", name),
        spec(fields),
    )
}

pub fn binding(role: &str, user: &str, namespace: Option<&str>) -> Value {
    let kind = if namespace.is_some() {
        "RoleBinding"
    } else {
        "ClusterRoleBinding"
    };
    let fields = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": user}],
    });
    merged(
        object(
            "rbac.authorization.k8s.io/v1",
            kind,
            namespace.unwrap_or(""),
            &format!("{role}:{user}"),
        ),
        fields,
    )
}

/// The namespace labels or annotations of each controller that creates namespaces for tenants.
pub fn marks_of_tenants() -> Vec<Value> {
    use tenure::rules::namespaces::creator::{TENANT_ANNOTATIONS, TENANT_LABELS};
    let profile = json!({"apiVersion": "kubeflow.org/v1", "kind": "Profile", "name": "p", "uid": "1", "controller": true});
    let annotated = TENANT_ANNOTATIONS.map(|key| annotations(json!({key: "shop"})));
    let labelled = TENANT_LABELS.map(|key| labels(json!({key: "shop"})));
    [
        &annotated[..],
        &labelled,
        &[json!({"metadata": {"ownerReferences": [profile]}})],
    ]
    .concat()
}

pub fn cluster_role(name: &str, group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    let rules = json!({"rules": [{"apiGroups": [group], "resources": resources, "verbs": verbs}]});
    merged(
        object("rbac.authorization.k8s.io/v1", "ClusterRole", "", name),
        rules,
    )
}

/// A CRD that takes any fields.
pub fn crd(group: &str, kind: &str, scope: &str, versions: &[&str]) -> Value {
    let plural = kind.to_lowercase().trim_end_matches('s').to_owned() + "s";
    let version = |(index, name)| {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        json!({"name": name, "served": true, "storage": index == 0, "schema": schema, "subresources": {"status": {}}})
    };
    let versions: Value = versions.iter().enumerate().map(version).collect();
    let fields = json!({"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": versions});
    merged(
        object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "",
            &format!("{plural}.{group}"),
        ),
        spec(fields),
    )
}

/// A stand-in for the CRD of `wgpolicyk8s.io` or `openreports.io`. Like theirs, it drops an unknown field,
/// and refuses a wrong type or word, and a result with no policy.
pub fn report_crd(group: &str) -> Value {
    let (kind, version) = match group {
        "wgpolicyk8s.io" => ("PolicyReport", "v1alpha2"),
        _ => ("Report", "v1alpha1"),
    };
    let all_of = |names: &str, r#type: &str| {
        let field = |name| (name, json!({"type": r#type}));
        json!({"type": "object", "properties": names.split(' ').map(field).collect::<Value>()})
    };
    let one_of =
        |words: &str| json!({"type": "string", "enum": words.split(' ').collect::<Value>()});
    let reference = all_of("apiVersion kind namespace name uid", "string");
    let result = merged(
        all_of("category message policy rule source", "string"),
        json!({"required": ["policy"], "properties": {
            "properties": {"type": "object", "additionalProperties": {"type": "string"}},
            "resources": {"type": "array", "items": reference},
            "result": one_of("pass fail warn error skip"),
            "scored": {"type": "boolean"},
            "severity": one_of("critical high medium low info"),
        }}),
    );
    let mut crd = crd(group, kind, "Namespaced", &[version]);
    let schema = json!({"type": "object", "properties": {
        "results": {"type": "array", "items": result},
        "scope": reference,
        "summary": all_of("pass fail warn error skip", "integer"),
    }});
    crd["spec"]["versions"] = json!([
        {"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}
    ]);
    crd
}

pub fn claim_crd() -> Value {
    crd("hive.openshift.io", "ClusterClaim", "Namespaced", &["v1"])
}

pub fn tapms_crd() -> Value {
    crd(
        "tapms.hpe.com",
        "Tenant",
        "Namespaced",
        &["v1alpha3", "v1alpha2"],
    )
}

/// A ClusterClaim on a cluster, or on none yet if that is empty.
pub fn claim(namespace: &str, name: &str, cluster: &str) -> Value {
    merged(
        object("hive.openshift.io/v1", "ClusterClaim", namespace, name),
        spec(json!({"clusterPoolName": "pool", "namespace": cluster})),
    )
}

pub fn cluster_deployment(namespace: &str, name: &str, infra_id: &str) -> Value {
    let metadata = json!({"infraID": infra_id, "clusterID": format!("{namespace}-{name}"), "adminKubeconfigSecretRef": {"name": "s"}});
    let fields = json!({"clusterName": name, "baseDomain": "example.com", "platform": {"none": {}}, "clusterMetadata": metadata});
    merged(
        object("hive.openshift.io/v1", "ClusterDeployment", namespace, name),
        spec(fields),
    )
}

pub fn cluster_pool(namespace: &str, name: &str) -> Value {
    let fields = json!({"baseDomain": "example.com", "imageSetRef": {"name": "i"}, "platform": {"none": {}}, "size": 1});
    merged(
        object("hive.openshift.io/v1", "ClusterPool", namespace, name),
        spec(fields),
    )
}

pub fn tapms_tenant(name: &str, xnames: &[impl serde::Serialize]) -> Value {
    let resources =
        json!([{"type": "compute", "enforceexclusivehsmgroups": true, "xnames": xnames}]);
    let fields =
        json!({"tenantname": name, "childnamespaces": ["user"], "tenantresources": resources});
    merged(
        object("tapms.hpe.com/v1alpha3", "Tenant", "tenants", name),
        spec(fields),
    )
}

/// An ECK operator, with these fields in its container.
pub fn eck_operator(namespace: &str, manager: Value) -> Value {
    let containers =
        json!({"containers": [merged(json!({"name": "manager", "image": "eck"}), manager)]});
    merged(
        workload("StatefulSet", namespace, "elastic-operator", containers),
        labels(json!({"control-plane": "elastic-operator"})),
    )
}

/// One for these namespaces, or for all if there are none.
pub fn eck_operator_for(namespace: &str, managed: &str) -> Value {
    eck_operator(
        namespace,
        json!({"args": ["manager", format!("--namespaces={managed}")]}),
    )
}

/// One that reads its scope from [`eck_config`].
pub fn eck_operator_with_config(namespace: &str) -> Value {
    let volumes = json!({"volumes": [{"name": "conf", "configMap": {"name": "elastic-operator"}}]});
    merged(
        eck_operator(namespace, json!({"args": ["--config=/conf/eck.yaml"]})),
        spec(json!({"template": spec(volumes)})),
    )
}

pub fn eck_config(namespace: &str, text: &str) -> Value {
    merged(
        object("v1", "ConfigMap", namespace, "elastic-operator"),
        json!({"data": {"eck.yaml": text}}),
    )
}

/// The review that an API server would send for a creation or, with `old`, an update.
pub fn review(object: &Value, old: Option<&Value>) -> Value {
    let api_version = object["apiVersion"].as_str().unwrap_or("v1");
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "the-uid",
        "kind": {"group": group, "version": version, "kind": object["kind"]},
        "namespace": object["metadata"]["namespace"],
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "userInfo": {"username": "alice", "groups": ["system:authenticated"]},
        "object": object,
        "oldObject": old,
    }})
}

/// An object with a response's patch applied.
#[track_caller]
pub fn patched(object: &Value, response: &Value) -> Value {
    let mut object = object.clone();
    if response["patch"].is_string() {
        let patch: json_patch::Patch =
            serde_json::from_slice(&super::install::decode(&response["patch"])).unwrap();
        json_patch::patch(&mut object, &patch)
            .unwrap_or_else(|error| panic!("{error}: {patch} on {object}"));
    }
    object
}
