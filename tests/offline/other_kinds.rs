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
tekton.dev/v1 Pipeline | {tasks: [{name: a, pipelineSpec: {finally: [{name: b, taskSpec: {steps: [{BAD}]}}]}}]} | warning
tekton.dev/v1 PipelineRun | {taskRunTemplate: {serviceAccountName: a}, pipelineSpec: {tasks: [{name: a, pipelineSpec: {tasks: [{name: b, taskSpec: {steps: [{BAD}]}}]}}]}} | error
tekton.dev/v1 PipelineRun | {taskRunSpecs: [{pipelineTaskName: b, serviceAccountName: a}], pipelineSpec: {tasks: [{name: a, pipelineSpec: {tasks: [{name: b, taskSpec: {steps: [{BAD}]}}]}}]}} | warning
argoproj.io/v1alpha1 Workflow | {templateDefaults: {sidecars: [{name: a, BAD}]}, templates: [{container: {}, sidecars: [{name: b}]}]} | warning
argoproj.io/v1alpha1 Workflow | {templateDefaults: {initContainers: [{name: a, BAD}]}, templates: [{container: {}, initContainers: [{name: a}]}]} | warning
argoproj.io/v1alpha1 Workflow | {executorPlugins: [{spec: {sidecar: {container: {BAD}}}}]} | warning
trainer.kubeflow.org/v1alpha1 TrainingRuntime | {template: {spec: {replicatedJobs: [{template: {spec: {template: TEMPLATE}}}]}}} | warning
trainer.kubeflow.org/v1alpha1 TrainJob | {runtimePatches: [{trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{template: {spec: {template: TEMPLATE}}}]}}}}]} | warning
trainer.kubeflow.org/v1alpha1 OptimizationJob | {trainJobTemplate: {spec: {runtimePatches: [{trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{template: {spec: {template: TEMPLATE}}}]}}}}]}}} | warning
kafka.strimzi.io/v1 Kafka | {kafka: {template: {kafkaContainer: {BAD}}}} | warning
kafka.strimzi.io/v1 KafkaConnect | {template: {buildContainer: {BAD}}} | warning
monitoring.coreos.com/v1 Prometheus | {replicas: 2, containers: [{name: proxy, BAD}]} | error";

#[test]
fn a_privileged_container_is_an_error_where_the_account_is_known() {
    let webhook = Webhook::plain();
    for (object, severity) in rows(PRIVILEGED) {
        if severity == "error" {
            webhook.create(&object).denied(&["scc/privileged"]);
        } else {
            webhook
                .create(&object)
                .warned(&["scc/privileged", "not known"]);
        }
        let findings = check("", &object);
        assert_eq!(findings.len(), 1, "{findings:?}");
        assert_eq!(findings[0]["severity"], severity);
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

/// The kind, its `spec`, and the one field that is refused once the operator has merged its parts.
const MERGED: &str = "
argoproj.io/v1alpha1 Workflow | {templateDefaults: {securityContext: {runAsUser: 0}}, templates: [{container: {}, securityContext: {runAsGroup: 5}}]} | /spec/templateDefaults/securityContext/runAsUser
argoproj.io/v1alpha1 Workflow | {templateDefaults: {volumes: [{name: h, hostPath: {path: /}}]}, templates: [{container: {}}]} | /spec/templateDefaults/volumes/0/hostPath
argoproj.io/v1alpha1 Workflow | {podSpecPatch: 'hostPID: true', templates: [{container: {}}, {script: {}}]} | /spec/podSpecPatch
argoproj.io/v1alpha1 Workflow | {templates: [{container: {}, podSpecPatch: '{{inputs.parameters.p}}'}, {script: {}, podSpecPatch: 'priority: 1'}]} | /spec/templates/0/podSpecPatch
tekton.dev/v1 Task | {stepTemplate: {securityContext: {capabilities: {add: [SYS_ADMIN]}}}, steps: [{securityContext: {capabilities: {drop: [ALL]}}}]} | /spec/stepTemplate/securityContext/capabilities/add/0
tekton.dev/v1 PipelineRun | {taskRunTemplate: {podTemplate: {hostNetwork: true}}, taskRunSpecs: [{pipelineTaskName: t, podTemplate: {hostNetwork: false}}], pipelineSpec: {tasks: [{name: t}]}} | /spec/taskRunTemplate/podTemplate/hostNetwork
trainer.kubeflow.org/v1alpha1 TrainJob | {podSpecOverrides: [{volumes: [{name: h, hostPath: {path: /}}]}]} | /spec/podSpecOverrides/0/volumes/0/hostPath
trainer.kubeflow.org/v1alpha1 TrainJob | {podTemplateOverrides: [{spec: {volumes: [{name: h, hostPath: {path: /}}]}}]} | /spec/podTemplateOverrides/0/spec/volumes/0/hostPath
kafka.strimzi.io/v1 KafkaMirrorMaker2 | {template: {connectContainer: {BAD}, buildContainer: {BAD}}} | /spec/template/connectContainer/securityContext/privileged";

/// The kinds and `spec`s of a table, each with its last column.
fn rows(table: &str) -> impl Iterator<Item = (Value, &str)> {
    table.trim().lines().map(|row| {
        println!("{row}");
        let parts: Vec<&str> = row.split(" | ").collect();
        (custom(parts[0], parts[1]), parts[2])
    })
}

#[test]
fn a_pods_parts_are_merged_as_its_operator_merges_them() {
    for (object, pointer) in rows(MERGED) {
        let findings = check("", &object);
        let paths: Vec<&str> = findings.iter().map(|found| text(&found["path"])).collect();
        assert_eq!(paths, [pointer]);
    }
}

#[test]
fn a_pod_gets_its_annotations_from_every_level() {
    let table = "
argoproj.io/v1alpha1 Workflow | {podMetadata: REQUIRED, templates: [{container: {}, metadata: {annotations: {a: b}}}]} | no-such-scc
argoproj.io/v1alpha1 Workflow | {templateDefaults: {metadata: REQUIRED}, templates: [{container: {}}]} | no-such-scc
tekton.dev/v1 Pipeline | {tasks: [{name: t, taskSpec: {metadata: REQUIRED}}]} | no-such-scc
tekton.dev/v1 PipelineRun | {taskRunSpecs: [{pipelineTaskName: t, metadata: REQUIRED}]} | no-such-scc";
    let required = "{annotations: {openshift.io/required-scc: no-such-scc}}";
    for (object, name) in rows(&table.replace("REQUIRED", required)) {
        assert_contains(text(&check("", &object)[0]["message"]), &[name]);
    }
}

#[test]
fn a_pod_spec_patch_that_may_mend_a_pod_makes_its_error_a_warning() {
    let fields = "{serviceAccountName: a, securityContext: {runAsUser: 0},
        templates: [{container: {}, podSpecPatch: 'securityContext: {runAsUser: null}'}]}";
    let workflow = custom("argoproj.io/v1alpha1 Workflow", fields);
    let reply = Webhook::plain().create(&workflow);
    reply.warned(&["scc/runAsUser", "a pod was not judged"]);
}

#[test]
fn each_of_strimzis_pods_runs_under_the_account_that_its_operator_names() {
    let table = "
kafka.strimzi.io/v1beta2 Kafka | {zookeeper: {template: {zookeeperContainer: {BAD}}}} | x-zookeeper
kafka.strimzi.io/v1 Kafka | {entityOperator: {template: {userOperatorContainer: {BAD}}}} | x-entity-operator
kafka.strimzi.io/v1 Kafka | {cruiseControl: {template: {cruiseControlContainer: {BAD}}}} | x-cruise-control
kafka.strimzi.io/v1 Kafka | {kafkaExporter: {template: {container: {BAD}}}} | x-kafka-exporter
kafka.strimzi.io/v1 KafkaNodePool | {template: {initContainer: {BAD}}} | main-kafka
kafka.strimzi.io/v1 KafkaConnect | {template: {connectContainer: {BAD}}} | x-connect
kafka.strimzi.io/v1 KafkaConnect | {template: {buildContainer: {BAD}}} | x-connect-build
kafka.strimzi.io/v1 KafkaBridge | {template: {bridgeContainer: {BAD}}} | x-bridge
kafka.strimzi.io/v1beta2 KafkaMirrorMaker | {template: {mirrorMakerContainer: {BAD}}} | x-mirror-maker
kafka.strimzi.io/v1 KafkaMirrorMaker2 | {template: {connectContainer: {BAD}}} | x-mirrormaker2";
    for (object, account) in rows(table) {
        let object = merged(object, labels(json!({"strimzi.io/cluster": "main"})));
        assert_eq!(check("", &object).len(), 1);
        let config =
            format!("grants: [{{scc: privileged, namespace: app, serviceAccount: {account}}}]");
        Webhook::new(&config, &[])
            .create(&object)
            .silently_admitted();
    }
}

#[test]
fn the_storage_that_an_operator_adds_counts_as_a_persistent_volume() {
    let table = "
tekton.dev/v1 TaskRun | {podTemplate: {GROUP}, workspaces: [{name: w, persistentVolumeClaim: {claimName: c}}]} | stored
tekton.dev/v1 PipelineRun | {taskRunTemplate: {podTemplate: {GROUP}}, workspaces: [{name: w, volumeClaimTemplate: {}}]} | stored
tekton.dev/v1 TaskRun | {podTemplate: {GROUP}, workspaces: [{name: w, emptyDir: {}}]} | none
argoproj.io/v1alpha1 Workflow | {GROUP, volumeClaimTemplates: [{}], templates: [{container: {}}]} | stored
argoproj.io/v1alpha1 CronWorkflow | {workflowSpec: {GROUP, volumeClaimTemplates: [{}]}} | stored
argoproj.io/v1alpha1 Workflow | {GROUP, volumeClaimTemplates: []} | none
jobset.x-k8s.io/v1alpha2 JobSet | {volumeClaimPolicies: [{}], replicatedJobs: [{template: {spec: {template: {spec: {GROUP}}}}}]} | stored
elasticsearch.k8s.elastic.co/v1 Elasticsearch | {nodeSets: [{podTemplate: {spec: {GROUP}}}]} | stored
logstash.k8s.elastic.co/v1alpha1 Logstash | {podTemplate: {spec: {GROUP}}} | stored
kafka.strimzi.io/v1 Kafka | {kafka: {template: {pod: {GROUP}}}} | stored
kafka.strimzi.io/v1 KafkaNodePool | {storage: {type: jbod, volumes: [{type: persistent-claim, size: 1Gi}]}, template: {pod: {GROUP}}} | stored
kafka.strimzi.io/v1 KafkaNodePool | {storage: {type: ephemeral}, template: {pod: {GROUP}}} | none
monitoring.coreos.com/v1 Prometheus | {GROUP, storage: {volumeClaimTemplate: {}}} | stored";
    for (object, storage) in rows(&table.replace("GROUP", "securityContext: {fsGroup: 5}")) {
        let is_stored = storage == "stored";
        let unasked = tenure("fix -", object.to_string()).stdout;
        assert_eq!(unasked.contains("fsGroup"), is_stored);
        let fixed = tenure("fix -n app -", object.to_string()).exits(0).stdout;
        assert!(!fixed.contains("fsGroup"), "{fixed}");
        assert_eq!(fixed.contains("supplementalGroups"), is_stored);
    }
}

#[test]
fn fix_keeps_a_uid_that_overrides_a_default_of_root() {
    let table = "
tekton.dev/v1 Task | {stepTemplate: {ROOT}, steps: [{OWN}]} | kept
argoproj.io/v1alpha1 Workflow | {templateDefaults: {ROOT}, templates: [{OWN, container: {}}]} | kept
argoproj.io/v1alpha1 Workflow | {ROOT, templates: [{OWN, container: {}}]} | removed"
        .replace("ROOT", "securityContext: {runAsUser: 0}")
        .replace("OWN", "securityContext: {runAsUser: 777}");
    for (object, outcome) in rows(&table) {
        let fixed = tenure("fix -", object.to_string()).exits(0).stdout;
        assert_eq!(fixed.contains("777"), outcome == "kept");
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
fn a_grant_to_the_likely_account_is_named_and_ruled_out_like_any_other() {
    let run = custom("tekton.dev/v1 TaskRun", "{taskSpec: {steps: [{BAD}]}}");
    let input = stream(&[run, binding("cluster-admin", &account("app"), None)]);
    let report = tenure("check --deny-warnings -", &input).exits(0).stdout;
    assert_contains(&report, &["TaskRun app/x needs its grant of privileged"]);
    let report = tenure("check --require-scc restricted-v2 -", &input).exits(0);
    assert_contains(&report.stdout, &["warning[scc/privileged]"]);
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
        // A Kafka has volumes, whose files may belong to the group.
        let stripped = if kind.ends_with("Kafka") {
            with("securityContext: {supplementalGroups: [2000]}")
        } else {
            with("securityContext: {}")
        };
        assert_eq!(webhook.create(&written).admitted(), stripped);
        let scaled = merged(written.clone(), spec(json!({"replicas": 3})));
        assert_eq!(webhook.update(&written, &scaled).admitted(), scaled);
        let fixed = tenure("fix -n app -", written.to_string()).exits(0).json();
        assert_eq!(fixed, stripped);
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
