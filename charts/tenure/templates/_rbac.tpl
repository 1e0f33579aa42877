{{/* What Tenure reads inside the namespaces that it serves. */}}
{{- define "tenure.rules.namespaced" }}
# To tell whether a caller is a pod, to hold a Binding against its pod, and for the warnings when a namespace is switched to enforce.
- {apiGroups: [""], resources: [pods], verbs: [get, list]}
{{- range .workloads }}
- {apiGroups: [{{ quote .group }}], resources: [{{ .resource }}], verbs: [list]}
{{- end }}
{{- range .sources }}
- {apiGroups: [{{ quote .group }}], resources: [{{ .resource }}], verbs: [get, list, watch]}
{{- end }}
{{- if .eck }}
{{- range .constants.eck.operatorResources }}
- {apiGroups: [{{ splitList "/" . | first | quote }}], resources: [{{ splitList "/" . | last }}], verbs: [get, list, watch]}
{{- end }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ quote .eckConfigMap }}], verbs: [list, watch]}
# An operator's ConfigMap can have any name.
- {apiGroups: [""], resources: [configmaps], verbs: [get]}
{{- end }}
{{- if .isOpenShift }}
- {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [list, watch]}
{{- end }}
{{- end }}

{{/* A role and its binding to Tenure. Takes root, name, rules, and a namespace unless it is cluster-wide.
With account and labels, it is for another of the release's accounts. */}}
{{- define "tenure.role" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $metadata := dict "name" .name "labels" (.labels | default (include "tenure.labels" .root | fromYaml)) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }}}
subjects:
- {kind: ServiceAccount, name: {{ .account | default (include "tenure.name" .root) }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}

{{- define "tenure.rules.own" -}}
{{- $name := include "tenure.name" . }}
# The ledger, and the probe's dry runs. RBAC can't limit `create` to names.
- {apiGroups: [""], resources: [configmaps], verbs: [create, list]}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ range until (int (.Files.Get "files/constants.json" | fromJson).ledgerShards) }}{{ if . }}, {{ end }}{{ $name }}-ledger-{{ . }}{{ end }}]
  verbs: [get, update]
{{- if eq .Values.certs.issuer "tenure" }}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-certs], verbs: [get, list, watch, update]}
{{- end }}
{{- end }}

{{- define "tenure.rules.cluster" -}}
{{- $model := include "tenure.model" . | fromJson }}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], resourceNames: [kubernetes], verbs: [get]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- if $model.isOpenShift }}
- {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], verbs: [list, watch]}
{{- else }}
- {apiGroups: [tenure.dev], resources: [grants], verbs: [list, watch]}
{{- end }}
{{- if $model.readsCapsule }}
- {apiGroups: [capsule.clastix.io], resources: [tenants], verbs: [get]}
{{- end }}
{{- if eq .Values.certs.issuer "tenure" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [{{ include "tenure.name" . }}]
  verbs: [get, list, watch, patch]
{{- end }}
{{- /* A scoped install goes without these, as a team can't grant rights that it doesn't have. */}}
{{- range $group, $resources := $model.operators.resources }}
- {apiGroups: [{{ quote $group }}], resources: {{ toJson $resources }}, verbs: [list]}
{{- end }}
{{- include "tenure.rules.namespaced" $model }}
{{- end }}

{{/* Takes (model, namespace). */}}
{{- define "tenure.rules.scoped" }}
- {apiGroups: [""], resources: [namespaces], resourceNames: [{{ quote (last .) }}], verbs: [get]}
- {apiGroups: [authorization.k8s.io], resources: [localsubjectaccessreviews], verbs: [create]}
{{- include "tenure.rules.namespaced" (first .) }}
{{- end }}

{{/* What an audit reads inside the namespaces that it covers. Takes the model. */}}
{{- define "tenure.rules.audit.workloads" }}
- {apiGroups: [""], resources: [pods], verbs: [list]}
{{- range $kinds := list .workloads .sources }}{{ range $kinds }}
- {apiGroups: [{{ quote .group }}], resources: [{{ .resource }}], verbs: [list]}
{{- end }}{{ end }}
{{- range $group, $resources := .operators.resources }}
- {apiGroups: [{{ quote $group }}], resources: {{ toJson $resources }}, verbs: [list]}
{{- end }}
{{- if .isOpenShift }}
- {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [list]}
{{- end }}
{{- end }}

{{/* What an audit reads outside any namespace, to know what is granted. Takes the model. */}}
{{- define "tenure.rules.audit.grants" }}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [list]}
{{- if .isOpenShift }}
- {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], verbs: [list]}
{{- else }}
- {apiGroups: [tenure.dev], resources: [grants], verbs: [list]}
{{- end }}
{{- end }}

{{/* What the published audit reads and writes inside the namespaces that it covers. Takes the model. */}}
{{- define "tenure.rules.audit.namespaced" }}
{{- include "tenure.rules.audit.workloads" . }}
- {apiGroups: [""], resources: [events], verbs: [list, create, update, delete]}
{{- range $group, $resource := dict "wgpolicyk8s.io" "policyreports" "openreports.io" "reports" }}
- {apiGroups: [{{ $group }}], resources: [{{ $resource }}], verbs: [create]}
- {apiGroups: [{{ $group }}], resources: [{{ $resource }}], resourceNames: [tenure-{{ ternary "cluster" "scoped" (empty $.scope) }}], verbs: [list, update, delete]}
{{- end }}
{{- end }}

{{- define "tenure.rules.audit.own" }}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ include "tenure.name" . }}], verbs: [get]}
{{- end }}

{{/* Takes the model. */}}
{{- define "tenure.rules.audit.cluster" }}
- {apiGroups: [""], resources: [namespaces], verbs: [list]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [list]}
{{- include "tenure.rules.audit.grants" . }}
{{- include "tenure.rules.audit.namespaced" . }}
{{- end }}

{{/* Takes (model, namespace). */}}
{{- define "tenure.rules.audit.scoped" }}
- {apiGroups: [""], resources: [namespaces], resourceNames: [{{ quote (last .) }}], verbs: [get]}
# To find the install that serves the namespace.
- {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [list]}
{{- include "tenure.rules.audit.namespaced" (first .) }}
{{- end }}
