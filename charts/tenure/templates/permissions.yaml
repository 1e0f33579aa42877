{{- /* The ClusterRoles that administrators bind to others. */}}
{{- if not (.Values.config).namespaces }}
{{- $model := include "tenure.model" . | fromJson }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure:namespace-admin
  labels: {{- include "tenure.labels" . | nindent 4 }}
rules:
- {apiGroups: [tenure.dev], resources: [namespaces], verbs: [manage]}
---
# What the commands need to find the install and read its config.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure:config-reader
  labels: {{- include "tenure.labels" . | nindent 4 }}
rules:
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [list]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ include "tenure.name" . }}], verbs: [get]}
---
# What `audit` and `explain` need beside that. RBAC can't limit it to one namespace's grants.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure:grant-reader
  labels: {{- include "tenure.labels" . | nindent 4 }}
rules:
{{- include "tenure.rules.audit.grants" $model }}
---
# For a RoleBinding, as `view` leaves out most operators' kinds.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure:workload-reader
  labels: {{- include "tenure.labels" . | nindent 4 }}
rules:
{{- include "tenure.rules.audit.workloads" $model }}
{{- range include "tenure.sccNames" . | fromJsonArray }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure:scc:{{ . }}
  labels: {{- include "tenure.labels" $ | nindent 4 }}
rules:
- {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [{{ quote . }}], verbs: [use]}
{{- end }}
{{- end }}
