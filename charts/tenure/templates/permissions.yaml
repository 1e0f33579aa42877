{{- /* The ClusterRoles that administrators bind to others. */}}
{{- if not (.Values.config).namespaces }}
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
