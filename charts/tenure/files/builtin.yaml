# The kinds and ownership rules that Tenure knows, in the form that the config uses for more.
# The binary embeds this file, and the chart derives its webhook rules and RBAC from it.
workloads:
- {group: apps, kind: Deployment, resource: deployments, template: /spec/template}
- {group: apps, kind: StatefulSet, resource: statefulsets, template: /spec/template}
- {group: apps, kind: DaemonSet, resource: daemonsets, template: /spec/template}
- {group: apps, kind: ReplicaSet, resource: replicasets, template: /spec/template}
- {group: "", kind: ReplicationController, resource: replicationcontrollers, template: /spec/template}
- {group: batch, kind: Job, resource: jobs, template: /spec/template}
- {group: batch, kind: CronJob, resource: cronjobs, template: /spec/jobTemplate/spec/template}
- {group: apps.openshift.io, kind: DeploymentConfig, resource: deploymentconfigs, template: /spec/template}

# What gets tenant labels, beside pods and workloads.
labelled:
- {group: "", kind: Service, resource: services}
- {group: "", kind: PersistentVolumeClaim, resource: persistentvolumeclaims}
- {group: networking.k8s.io, kind: Ingress, resource: ingresses}
- {group: route.openshift.io, kind: Route, resource: routes}
- {group: hive.openshift.io, kind: ClusterPool, resource: clusterpools}
- {group: hive.openshift.io, kind: ClusterClaim, resource: clusterclaims}

# The config's hiveNamespace and tapmsNamespace replace `hive` and `tenants` below.
hive:
- name: hive-claimed-cluster
  # Hive settles its own conflicts, and a lasting denial stalls the pool.
  warnUsers: &hive [system:serviceaccount:hive:hive-controllers]
  sources:
  - {group: hive.openshift.io, kind: ClusterClaim, resource: clusterclaims, keys: ["{.spec.namespace}"]}
- name: hive-infra-id
  warnUsers: *hive
  sources:
  - &deployment
    group: hive.openshift.io
    kind: ClusterDeployment
    resource: clusterdeployments
    keys: ["{.spec.clusterMetadata.infraID}"]
    # What Hive gives the clusters that it only pretends to install.
    except: [not-a-real-cluster, fake-infra-id]
- name: hive-cluster-id
  warnUsers: *hive
  sources:
  - {<<: *deployment, keys: ["{.spec.clusterMetadata.clusterID}"]}
- name: hive-cluster-dns
  action: warn
  sources:
  - {<<: *deployment, keys: ["{.spec.clusterName}.{.spec.baseDomain}"], except: [], lowercase: true}
- name: hive-pool-owner
  action: warn
  sources:
  - group: hive.openshift.io
    kind: ClusterPool
    resource: clusterpools
    keys: ["{.metadata.labels.owner}"]
    holder: "namespace {.metadata.namespace}"

tapms:
- name: tapms-xname
  sources:
  - &tenant
    group: tapms.hpe.com
    kind: Tenant
    resource: tenants
    namespace: tenants
    keys: ["{.spec.tenantresources[?(@.enforceexclusivehsmgroups == true)].xnames}"]
    lowercase: true
- name: tapms-namespace
  sources:
  - {<<: *tenant, keys: ["{.spec.tenantname}", "{.spec.tenantname}-{.spec.childnamespaces}"], lowercase: false}
- name: tapms-hsm-group
  sources:
  - {<<: *tenant, keys: ["{.spec.tenantresources[*].hsmgrouplabel}"], lowercase: false}
- name: tapms-hsm-partition
  sources:
  - {<<: *tenant, keys: ["{.spec.tenantresources[*].hsmpartitionname}"], lowercase: false}
