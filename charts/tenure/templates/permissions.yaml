{{- /* The ClusterRoles that administrators bind to others. */}}
{{- if not (.Values.config).namespaces }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure:namespace-admin
  labels: {{- include "tenure.labels" . | nindent 4 }}
rules:
- {apiGroups: [tenure.dev], resources: [namespaces], verbs: [manage]}
{{- $names := list }}
{{- range concat (.Files.Get "files/sccs.yaml" | fromYamlArray) ((.Values.config).sccs | default list) }}
{{- $names = append $names .metadata.name }}
{{- end }}
{{- range uniq $names }}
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
