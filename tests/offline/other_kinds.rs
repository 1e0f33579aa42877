//! Pods inside operators' kinds and Templates, and those that are found by their shape.

use crate::config_cases::tree;
use crate::support::*;
use crate::webhook::Webhook;

const OPENSHIFT: &str = "platform: openshift";

/// `kind` is an `apiVersion` and a kind, and `fields` its `spec` in YAML.
fn custom(kind: &str, fields: &str) -> Value {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    let fields = fields
        .replace(
            "TEMPLATE",
            "{spec: {containers: [{name: c, image: i, BAD}]}}",
        )
        .replace("BAD", "securityContext: {privileged: true}");
    merged(object(api_version, kind, "app", "x"), spec(tree(&fields)))
}

fn check(flags: &str, object: &Value) -> Vec<Value> {
    let report = tenure(
        &format!("check --format json {flags} -"),
        object.to_string(),
    )
    .json();
    items(&report["results"][0]["findings"]).to_vec()
}

/// The kind, its `spec` with one privileged container, and whether that is an error.
const PRIVILEGED: &str = "
argoproj.io/v1alpha1 Rollout | {template: TEMPLATE} | error
argoproj.io/v1alpha1 Experiment | {templates: [{name: a, template: TEMPLATE}]} | error
argoproj.io/v1alpha1 Workflow | {serviceAccountName: a, templates: [{name: t, container: {BAD}}]} | error
argoproj.io/v1alpha1 Workflow | {templates: [{name: t, script: {BAD}}]} | warning
argoproj.io/v1alpha1 Workflow | {serviceAccountName: a, templates: [{serviceAccountName: '{{x}}', container: {BAD}}]} | warning
argoproj.io/v1alpha1 Workflow | {templates: [{serviceAccountName: a, containerSet: {containers: [{name: c, BAD}]}}]} | error
argoproj.io/v1alpha1 Workflow | {templates: [{steps: [[{name: s, inline: {container: {BAD}}}]]}]} | warning
argoproj.io/v1alpha1 WorkflowTemplate | {templateDefaults: {container: {BAD}}, templates: [{container: {image: i}}]} | warning
argoproj.io/v1alpha1 CronWorkflow | {workflowSpec: {serviceAccountName: a, templates: [{resource: {}, sidecars: [{BAD}]}]}} | error
elasticsearch.k8s.elastic.co/v1 Elasticsearch | {nodeSets: [{name: a}, {name: b, podTemplate: {spec: {initContainers: [{name: s, BAD}]}}}]} | error
kibana.k8s.elastic.co/v1 Kibana | {podTemplate: TEMPLATE} | error
agent.k8s.elastic.co/v1alpha1 Agent | {daemonSet: {podTemplate: TEMPLATE}} | error
ray.io/v1 RayCluster | {headGroupSpec: {template: TEMPLATE}} | error
ray.io/v1 RayCluster | {enableInTreeAutoscaling: true, headGroupSpec: {template: TEMPLATE}} | warning
ray.io/v1 RayCluster | {enableInTreeAutoscaling: true, autoscalerOptions: {BAD}, headGroupSpec: {template: {spec: {serviceAccountName: a}}}} | error
ray.io/v1 RayJob | {submitterPodTemplate: TEMPLATE} | error
ray.io/v1 RayService | {rayClusterConfig: {workerGroupSpecs: [{template: TEMPLATE}]}} | error
kubeflow.org/v1 PyTorchJob | {pytorchReplicaSpecs: {Worker: {template: TEMPLATE}}} | error
kubeflow.org/v1 MPIJob | {mpiReplicaSpecs: {Launcher: {template: TEMPLATE}}} | warning
jobset.x-k8s.io/v1alpha2 JobSet | {replicatedJobs: [{template: {spec: {template: TEMPLATE}}}]} | error
serving.knative.dev/v1 Service | {template: TEMPLATE} | error
keda.sh/v1alpha1 ScaledJob | {jobTargetRef: {template: TEMPLATE}} | error
tekton.dev/v1 Task | {steps: [{image: i}, {BAD}]} | warning
tekton.dev/v1 Task | {stepTemplate: {BAD}, steps: [{name: a, securityContext: {runAsNonRoot: true}}]} | warning
tekton.dev/v1beta1 StepAction | {image: i, BAD} | warning
tekton.dev/v1 Pipeline | {finally: [{name: f, taskSpec: {sidecars: [{BAD}]}}]} | warning
tekton.dev/v1 TaskRun | {serviceAccountName: a, taskSpec: {steps: [{BAD}]}} | error
tekton.dev/v1 PipelineRun | {taskRunTemplate: {serviceAccountName: a}, pipelineSpec: {tasks: [{name: t, taskSpec: {steps: [{BAD}]}}]}} | error
tekton.dev/v1beta1 PipelineRun | {taskRunSpecs: [{pipelineTaskName: t, taskServiceAccountName: a}], pipelineSpec: {tasks: [{name: t, taskSpec: {steps: [{BAD}]}}]}} | error
kafka.strimzi.io/v1 Kafka | {kafka: {template: {kafkaContainer: {BAD}}}} | warning
kafka.strimzi.io/v1 KafkaConnect | {template: {buildContainer: {BAD}}} | warning
monitoring.coreos.com/v1 Prometheus | {replicas: 2, containers: [{name: proxy, BAD}]} | error";

#[test]
fn a_privileged_container_is_an_error_where_the_account_is_known() {
    let webhook = Webhook::plain();
    for case in PRIVILEGED.trim().lines() {
        println!("{case}");
        let parts: Vec<&str> = case.split(" | ").collect();
        let object = custom(parts[0], parts[1]);
        if parts[2] == "error" {
            webhook.create(&object).denied(&["scc/privileged"]);
        } else {
            webhook
                .create(&object)
                .warned(&["scc/privileged", "not known"]);
        }
        let findings = check("", &object);
        assert_eq!(findings.len(), 1, "{findings:?}");
        assert_eq!(findings[0]["severity"], parts[2]);
        assert_eq!(
            object.pointer(text(&findings[0]["path"])),
            Some(&json!(true))
        );

        let mended = object.to_string().replace("\"privileged\":true", "");
        let mended: Value = serde_json::from_str(&mended).unwrap();
        assert_eq!(webhook.create(&mended).silently_admitted(), mended);
        // One that was stored before it was judged can still be changed.
        let edited = merged(object.clone(), spec(json!({"other": 1})));
        webhook.update(&object, &edited).admitted();
    }
}

#[test]
fn the_sample_files_are_denied_at_the_line() {
    for (file, line) in [
        ("ray-cluster", 11),
        ("openshift-template", 13),
        ("olm-csv", 15),
    ] {
        let path = repository(&format!("tests/faults/{file}.yaml"));
        let report = tenure(&format!("check -n shop {}", path.display()), "").exits(1);
        assert_contains(&report.stdout, &[&format!("{file}.yaml:{line}:")]);
    }
}

#[test]
fn a_grant_to_the_account_beside_the_pod_or_made_by_the_operator_counts() {
    let config = "grants: [{scc: privileged, namespace: app, serviceAccount: x-kafka}]";
    let webhook = Webhook::new(config, &[]);
    for (kind, fields) in [
        (
            "kafka.strimzi.io/v1 Kafka",
            "{kafka: {template: {kafkaContainer: {BAD}}}}",
        ),
        (
            "argoproj.io/v1alpha1 Workflow",
            "{serviceAccountName: x-kafka, templates: [{container: {BAD}}]}",
        ),
        (
            "tekton.dev/v1 TaskRun",
            "{serviceAccountName: x-kafka, taskSpec: {steps: [{BAD}]}}",
        ),
    ] {
        webhook.create(&custom(kind, fields)).silently_admitted();
    }
}

#[test]
fn the_pods_own_fields_are_judged_with_no_container_written() {
    let root = "securityContext: {runAsUser: 0}";
    for (kind, fields) in [
        (
            "kibana.k8s.elastic.co/v1 Kibana",
            "{podTemplate: {spec: {ROOT}}}",
        ),
        (
            "monitoring.coreos.com/v1 Alertmanager",
            "{ROOT, containers: []}",
        ),
        (
            "tekton.dev/v1 TaskRun",
            "{serviceAccountName: a, taskRef: {name: t}, podTemplate: {ROOT}}",
        ),
        (
            "argoproj.io/v1alpha1 Workflow",
            "{serviceAccountName: a, workflowTemplateRef: {name: t}, ROOT}",
        ),
    ] {
        let object = custom(kind, &fields.replace("ROOT", root));
        let findings = check("", &object);
        assert_eq!(findings[0]["severity"], "error", "{kind}");
        assert_eq!(object.pointer(text(&findings[0]["path"])), Some(&json!(0)));
    }
}

#[test]
fn a_workflows_volume_counts_only_for_the_templates_that_mount_it() {
    let workflow = |mounted: &str| {
        let fields =
            "{serviceAccountName: a, volumes: [{name: tmp}, {name: host, hostPath: {path: /}}],
            templates: [{name: host, container: {volumeMounts: [{name: MOUNTED}]}}]}";
        custom(
            "argoproj.io/v1alpha1 Workflow",
            &fields.replace("MOUNTED", mounted),
        )
    };
    assert_eq!(
        check("", &workflow("host"))[0]["path"],
        "/spec/volumes/1/hostPath"
    );
    Webhook::plain()
        .create(&workflow("tmp"))
        .silently_admitted();
}

#[test]
fn what_tenure_cant_read_is_a_warning_and_hides_no_other_pod() {
    let webhook = Webhook::plain();
    let search = |sets: &str| {
        let odd = "{podTemplate: {spec: {securityContext: {runAsUser: me}}}}";
        let fields = format!("{{nodeSets: [{odd}, {sets}]}}");
        custom("elasticsearch.k8s.elastic.co/v1 Elasticsearch", &fields)
    };
    webhook
        .create(&search("7"))
        .warned(&["not judged", "runAsUser"]);
    webhook
        .create(&search("{podTemplate: TEMPLATE}"))
        .denied(&["scc/privileged"]);
    let many = format!("{{templates: [{}]}}", "{container: {}}, ".repeat(300));
    webhook
        .create(&custom("argoproj.io/v1alpha1 Workflow", &many))
        .warned(&["not judged", "256"]);
}

#[test]
fn an_old_violation_follows_its_name_through_a_reordered_list() {
    let cluster = |groups: &str| {
        custom(
            "ray.io/v1 RayCluster",
            &format!("{{workerGroupSpecs: [{groups}]}}"),
        )
    };
    let old = cluster("{groupName: gpu, template: TEMPLATE}");
    let webhook = Webhook::plain();
    webhook
        .update(
            &old,
            &cluster("{groupName: cpu}, {groupName: gpu, template: TEMPLATE}"),
        )
        .admitted();
    webhook
        .update(&old, &cluster("{groupName: new, template: TEMPLATE}"))
        .denied(&["scc/privileged"]);
}

#[test]
fn on_openshift_fs_group_is_stripped_once_and_not_from_what_is_stored() {
    let webhook = Webhook::new(OPENSHIFT, &[]);
    for (kind, fields) in [
        (
            "argoproj.io/v1alpha1 Rollout",
            "{template: {spec: {CONTEXT, containers: [{name: c}]}}}",
        ),
        (
            "argoproj.io/v1alpha1 Workflow",
            "{CONTEXT, templates: [{container: {}}, {script: {}}]}",
        ),
        (
            "tekton.dev/v1 PipelineRun",
            "{taskRunTemplate: {podTemplate: {CONTEXT}}, taskRunSpecs: [{pipelineTaskName: t}]}",
        ),
        (
            "kafka.strimzi.io/v1 Kafka",
            "{kafka: {template: {pod: {CONTEXT}}}}",
        ),
        ("monitoring.coreos.com/v1 Prometheus", "{CONTEXT}"),
    ] {
        let with = |context| custom(kind, &fields.replace("CONTEXT", context));
        let written = with("securityContext: {fsGroup: 2000}");
        assert_eq!(
            webhook.create(&written).admitted(),
            with("securityContext: {}")
        );
        let scaled = merged(written.clone(), spec(json!({"replicas": 3})));
        assert_eq!(webhook.update(&written, &scaled).admitted(), scaled);
        let fixed = tenure("fix -", written.to_string()).exits(0).json();
        assert_eq!(fixed, with("securityContext: {}"));
    }
}

#[test]
fn a_field_that_one_template_has_a_grant_for_is_not_stripped_for_another() {
    let config = "grants: [{scc: privileged, namespace: app, serviceAccount: root}]";
    let directory = tempfile::tempdir().unwrap();
    let file = write(directory.path(), "tenure.yaml", config);
    let fields = "{securityContext: {fsGroup: 2000}, templates: [{container: {}}, {serviceAccountName: root, container: {}}]}";
    let workflow = custom("argoproj.io/v1alpha1 Workflow", fields);
    let fixed = tenure(
        &format!("fix --config {} -", file.display()),
        workflow.to_string(),
    );
    assert_eq!(fixed.json(), workflow);
}

#[test]
fn what_another_of_these_kinds_owns_is_neither_changed_nor_refused() {
    let service = json!({"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "x", "controller": true});
    let fields = "{template: {spec: {securityContext: {fsGroup: 2000}, containers: [{name: c}]}}}";
    let owned = merged(
        custom("serving.knative.dev/v1 Configuration", fields),
        json!({"metadata": {"ownerReferences": [service]}}),
    );
    let admitted = Webhook::new(OPENSHIFT, &[])
        .create(&owned)
        .warned(&["fsGroup", "owner"]);
    assert_eq!(admitted, owned);
}

#[test]
fn an_entry_in_the_config_for_one_of_these_kinds_adds_to_it() {
    let config = "platform: openshift
workloads: [{group: ray.io, kind: RayCluster, resource: rayclusters, template: /spec/headGroupSpec/template}]";
    let webhook = Webhook::new(config, &[]);
    let cluster = |context: &str| {
        let template = format!(
            "{{template: {{spec: {{securityContext: {context}, containers: [{{name: c}}]}}}}}}"
        );
        custom(
            "ray.io/v1 RayCluster",
            &format!("{{headGroupSpec: {template}, workerGroupSpecs: [{template}]}}"),
        )
    };
    let admitted = webhook.create(&cluster("{fsGroup: 2000}")).admitted();
    assert_eq!(admitted["spec"], cluster("{}")["spec"]);
}

fn template(objects: &str, parameters: &str) -> Value {
    let fields = json!({"objects": tree(objects), "parameters": tree(parameters)});
    merged(
        object("template.openshift.io/v1", "Template", "app", "t"),
        fields,
    )
}

#[test]
fn a_templates_parameters_take_their_defaults() {
    let objects = "[{apiVersion: v1, kind: DeploymentConfig, spec: {template: {spec: {containers: [
        {name: '${NAME}-${UNSET}', securityContext: {runAsUser: '${{UID}}'}}]}}}}]";
    let findings = check(
        "",
        &template(
            objects,
            "[{name: NAME, value: web}, {name: UID, value: '0'}]",
        ),
    );
    assert_eq!(findings[0]["severity"], "error");
    assert_contains(
        text(&findings[0]["message"]),
        &["web-${UNSET}", "runAsUser: 0"],
    );
    let unset = template(objects, "[{name: UID, required: true}]");
    let report = tenure("check --format json -", unset.to_string())
        .exits(2)
        .json();
    assert_eq!(report["summary"]["notJudged"], json!({"variable": 1}));
}

#[test]
fn each_pod_is_counted_once_or_reported_as_not_judged() {
    let odd = "{podTemplate: {spec: {securityContext: {runAsUser: me}}}}";
    let objects = [
        custom(
            "elasticsearch.k8s.elastic.co/v1 Elasticsearch",
            &format!("{{nodeSets: [{odd}, {{podTemplate: TEMPLATE}}]}}"),
        ),
        custom(
            "argoproj.io/v1alpha1 Workflow",
            "{templates: [{dag: {}}, {script: {}}, {containerSet: {containers: [{name: c}]}}]}",
        ),
        custom("example.com/v1 Spark", "{driver: TEMPLATE}"),
    ];
    let report = tenure("check --format json -", stream(&objects)).json();
    assert_eq!(report["summary"]["pods"], 4);
    assert_eq!(report["summary"]["notJudged"], json!({"unreadable": 1}));
}

#[test]
fn an_object_that_grants_its_own_pods_an_scc_gets_warnings() {
    let csv = |account: &str| {
        let rule = "{apiGroups: [security.openshift.io], resources: [securitycontextconstraints], verbs: [use]}";
        let fields = format!(
            "{{install: {{spec: {{permissions: [{{serviceAccountName: {account}, rules: [{rule}]}}],
            deployments: [{{spec: {{template: TEMPLATE}}}}]}}}}}}"
        );
        custom(
            "operators.coreos.com/v1alpha1 ClusterServiceVersion",
            &fields,
        )
    };
    assert_eq!(check("", &csv("default"))[0]["severity"], "warning");
    assert_eq!(check("", &csv("other"))[0]["severity"], "error");
    // OLM copies it to every namespace, and the webhook sees its Deployments.
    Webhook::plain().create(&csv("other")).silently_admitted();

    let binding =
        json!({"kind": "RoleBinding", "roleRef": {"name": "system:openshift:scc:privileged"}});
    let pod = pod("app", "p", privileged());
    for (objects, severity) in [(json!([pod]), "error"), (json!([pod, binding]), "warning")] {
        let findings = check("", &template(&objects.to_string(), "[]"));
        assert_eq!(findings[0]["severity"], severity);
    }
}

#[test]
fn in_files_any_other_list_of_containers_is_judged_with_warnings() {
    for fields in [
        "{driver: TEMPLATE}",
        "{roles: [{pod: {containers: [{name: c, BAD}]}}]}",
        "{initContainers: [{BAD}]}",
    ] {
        let object = custom("example.com/v1 Spark", fields);
        let findings = check("", &object);
        assert_eq!(findings.len(), 1, "{fields}");
        assert_eq!(findings[0]["severity"], "warning");
        assert_eq!(
            object.pointer(text(&findings[0]["path"])),
            Some(&json!(true))
        );
        Webhook::plain().create(&object).silently_admitted();
    }
    let pod = spec(privileged());
    let definition = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "",
        "d",
    );
    for object in [
        merged(
            custom("example.com/v1 Spark", "{containers: [a, b]}"),
            json!({"status": pod}),
        ),
        merged(definition, spec(json!({"default": pod}))),
    ] {
        assert_eq!(check("", &object), [] as [Value; 0]);
    }
}

#[test]
fn pod_security_labels_are_held_against_what_an_operators_object_says() {
    let label = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let home = merged(merged(namespace("app"), mode("off")), labels(label));
    let paths = |fields: &str| {
        let objects = [home.clone(), custom("kafka.strimzi.io/v1 Kafka", fields)];
        let report = tenure("check --format json -", stream(&objects)).json();
        let findings = items(&report["results"][1]["findings"]).iter();
        findings
            .map(|finding| finding["path"].clone())
            .collect::<Value>()
    };
    assert_eq!(paths("{kafka: {replicas: 3}}"), json!([]));
    assert_eq!(
        paths("{kafka: {template: {kafkaContainer: {BAD}}}}"),
        json!(["/spec/kafka/template/kafkaContainer/securityContext/privileged"])
    );
}
