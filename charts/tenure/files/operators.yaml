# The operators' kinds that hold pods. The binary embeds this file, and the chart derives webhook rules and
# RBAC from it. src/object/embedded/mod.rs explains the layouts, `account`, `storage` and `runsOnce`.
#
# `kinds` gives each kind's resource. `filesOnly` keeps a kind out of the webhook: either its pods come from
# workloads that the webhook sees anyway, or it has no namespace.
operators:
# OpenShift. Older Templates have the apiVersion v1.
- {group: template.openshift.io, kinds: {Template: templates}, pods: {/objects: objects}, filesOnly: true}
- {group: "", kinds: {Template: templates}, pods: {/objects: objects}, filesOnly: true}
- group: operators.coreos.com
  kinds: {ClusterServiceVersion: clusterserviceversions}
  pods: {/spec/install/spec: olmInstall}
  filesOnly: true

# Argo. The workflow controller's own config may name a default account.
- {group: argoproj.io, kinds: {Rollout: rollouts}, pods: {/spec/template: template}}
- {group: argoproj.io, kinds: {Experiment: experiments}, pods: {/spec/templates/*/template: template}, runsOnce: true}
- group: argoproj.io
  kinds: {Workflow: workflows, WorkflowTemplate: workflowtemplates}
  pods: {/spec: argoWorkflow}
  account: ifNamed
  storage: [/spec/volumeClaimTemplates/*]
- group: argoproj.io
  kinds: {CronWorkflow: cronworkflows}
  pods: {/spec/workflowSpec: argoWorkflow}
  account: ifNamed
  storage: [/spec/workflowSpec/volumeClaimTemplates/*]
- group: argoproj.io
  kinds: {ClusterWorkflowTemplate: clusterworkflowtemplates}
  pods: {/spec: argoWorkflow}
  account: never
  storage: [/spec/volumeClaimTemplates/*]
  filesOnly: true

# ECK. Its `spec.serviceAccountName` is for references between objects, and is not the pods' account.
# Elasticsearch and Logstash get a claim by default.
- group: elasticsearch.k8s.elastic.co
  kinds: {Elasticsearch: elasticsearches}
  pods: {/spec/nodeSets/*/podTemplate: partialTemplate}
  storage: [/spec/nodeSets]
- {group: kibana.k8s.elastic.co, kinds: {Kibana: kibanas}, pods: &eck {/spec/podTemplate: partialTemplate}}
- {group: apm.k8s.elastic.co, kinds: {ApmServer: apmservers}, pods: *eck}
- {group: enterprisesearch.k8s.elastic.co, kinds: {EnterpriseSearch: enterprisesearches}, pods: *eck}
- {group: logstash.k8s.elastic.co, kinds: {Logstash: logstashes}, pods: *eck, storage: [/spec]}
- {group: maps.k8s.elastic.co, kinds: {ElasticMapsServer: elasticmapsservers}, pods: *eck}
- {group: packageregistry.k8s.elastic.co, kinds: {PackageRegistry: packageregistries}, pods: *eck}
- {group: autoops.k8s.elastic.co, kinds: {AutoOpsAgentPolicy: autoopsagentpolicies}, pods: *eck}
- group: beat.k8s.elastic.co
  kinds: {Beat: beats}
  pods: {/spec/daemonSet/podTemplate: partialTemplate, /spec/deployment/podTemplate: partialTemplate}
- group: agent.k8s.elastic.co
  kinds: {Agent: agents}
  pods:
    /spec/daemonSet/podTemplate: partialTemplate
    /spec/deployment/podTemplate: partialTemplate
    /spec/statefulSet/podTemplate: partialTemplate

# KubeRay
- {group: ray.io, kinds: {RayCluster: rayclusters}, pods: {/spec: rayCluster}}
- {group: ray.io, kinds: {RayService: rayservices}, pods: {/spec/rayClusterConfig: rayCluster}}
- group: ray.io
  kinds: {RayJob: rayjobs}
  pods: {/spec/rayClusterSpec: rayCluster, /spec/submitterPodTemplate: template}
  runsOnce: true
- group: ray.io
  kinds: {RayCronJob: raycronjobs}
  pods: {/spec/jobTemplate/rayClusterSpec: rayCluster, /spec/jobTemplate/submitterPodTemplate: template}

# Kubeflow. The operator may make an MPIJob's accounts, and a TrainJob may give its runtime's pods one.
- {group: kubeflow.org, kinds: {PyTorchJob: pytorchjobs}, pods: {/spec/pytorchReplicaSpecs/*/template: template}, runsOnce: true}
- {group: kubeflow.org, kinds: {TFJob: tfjobs}, pods: {/spec/tfReplicaSpecs/*/template: template}, runsOnce: true}
- {group: kubeflow.org, kinds: {XGBoostJob: xgboostjobs}, pods: {/spec/xgbReplicaSpecs/*/template: template}, runsOnce: true}
- {group: kubeflow.org, kinds: {PaddleJob: paddlejobs}, pods: {/spec/paddleReplicaSpecs/*/template: template}, runsOnce: true}
- {group: kubeflow.org, kinds: {JAXJob: jaxjobs}, pods: {/spec/jaxReplicaSpecs/*/template: template}, runsOnce: true}
- group: kubeflow.org
  kinds: {MPIJob: mpijobs}
  pods: {/spec/mpiReplicaSpecs/*/template: template}
  account: ifNamed
  runsOnce: true
- group: trainer.kubeflow.org
  kinds: {TrainingRuntime: trainingruntimes}
  pods: &runtime {/spec/template/spec/replicatedJobs/*/template/spec/template: template}
  account: ifNamed
  storage: &claims [/spec/template/spec/volumeClaimPolicies/*]
- group: trainer.kubeflow.org
  kinds: {ClusterTrainingRuntime: clustertrainingruntimes}
  pods: *runtime
  account: never
  storage: *claims
  filesOnly: true
# A TrainJob changes its runtime's pods. The first path is Trainer 2.0's, and the second 2.1's.
- group: trainer.kubeflow.org
  kinds: {TrainJob: trainjobs}
  pods:
    /spec/podSpecOverrides/*: fields
    /spec/podTemplateOverrides/*: partialTemplate
    /spec/runtimePatches/*/trainingRuntimeSpec/template/spec/replicatedJobs/*/template/spec/template: partialTemplate
  account: ifNamed
  runsOnce: true
- group: trainer.kubeflow.org
  kinds: {OptimizationJob: optimizationjobs}
  pods:
    /spec/trainJobTemplate/spec/runtimePatches/*/trainingRuntimeSpec/template/spec/replicatedJobs/*/template/spec/template: partialTemplate
  account: ifNamed
  runsOnce: true

- group: jobset.x-k8s.io
  kinds: {JobSet: jobsets}
  pods: {/spec/replicatedJobs/*/template/spec/template: template}
  storage: [/spec/volumeClaimPolicies/*]
  runsOnce: true

# Knative adds its queue-proxy to each pod.
- group: serving.knative.dev
  kinds: {Service: services, Configuration: configurations}
  pods: {/spec/template: partialTemplate}
- {group: sources.knative.dev, kinds: {ContainerSource: containersources}, pods: {/spec/template: template}}

- {group: keda.sh, kinds: {ScaledJob: scaledjobs}, pods: {/spec/jobTargetRef/template: template}}

# Tekton. A run chooses the account, and Tekton's own config may name a default one.
- {group: tekton.dev, kinds: {Task: tasks}, pods: {/spec: tektonTask}, account: never}
- {group: tekton.dev, kinds: {ClusterTask: clustertasks}, pods: {/spec: tektonTask}, account: never, filesOnly: true}
- {group: tekton.dev, kinds: {StepAction: stepactions}, pods: {/spec: container}, account: never}
- {group: tekton.dev, kinds: {Pipeline: pipelines}, pods: {/spec: tektonPipeline}, account: never}
- group: tekton.dev
  kinds: {TaskRun: taskruns}
  pods: {/spec: tektonTaskRun}
  account: ifNamed
  storage: &workspaces [/spec/workspaces/*/persistentVolumeClaim, /spec/workspaces/*/volumeClaimTemplate]
- {group: tekton.dev, kinds: {PipelineRun: pipelineruns}, pods: {/spec: tektonPipelineRun}, account: ifNamed, storage: *workspaces}

# Strimzi makes every account itself. A Kafka's template also serves its node pools, which have the storage.
- group: kafka.strimzi.io
  kinds: {Kafka: kafkas}
  pods:
    /spec/kafka: strimzi
    /spec/zookeeper: strimzi
    /spec/entityOperator: strimzi
    /spec/cruiseControl: strimzi
    /spec/kafkaExporter: strimzi
  account: never
  storage: [/spec/kafka]
- group: kafka.strimzi.io
  kinds: {KafkaNodePool: kafkanodepools}
  pods: {/spec: strimzi}
  account: never
  storage: [/spec/storage/size, /spec/storage/volumes/*/size]
- group: kafka.strimzi.io
  kinds:
    KafkaConnect: kafkaconnects
    KafkaBridge: kafkabridges
    KafkaMirrorMaker: kafkamirrormakers
    KafkaMirrorMaker2: kafkamirrormaker2s
  pods: {/spec: strimzi}
  account: never

- group: monitoring.coreos.com
  kinds: {Prometheus: prometheuses, PrometheusAgent: prometheusagents, Alertmanager: alertmanagers, ThanosRuler: thanosrulers}
  pods: {/spec: fields}
  storage: [/spec/storage/volumeClaimTemplate]

# The fields of a `spec` that scale, pause or stop it. A change to these alone doesn't reach Tenure.
controls: [replicas, count, paused, restartAt, suspend, shutdown, terminate, status, statusMessage, runPolicy]
