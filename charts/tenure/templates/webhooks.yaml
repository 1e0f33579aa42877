{{- $model := include "tenure.model" . | fromJson }}
{{- if and .Values.webhooksOnly (not $model.scope) }}{{ fail "webhooksOnly is for a scoped install: set config.namespaces" }}{{ end }}
{{- if or .Values.webhooksOnly (not $model.scope) }}
{{- range $path, $kind := dict "mutate" "Mutating" "validate" "Validating" }}
{{- $ownership := list }}
{{- if eq $path "validate" }}{{ $ownership = include "tenure.ownership" $model | fromJsonArray }}{{ end }}
{{- $context := dict "root" $ "model" $model "path" $path "ownership" $ownership }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: {{ include "tenure.clusterName" $ }}
  labels: {{- include "tenure.labels" $ | nindent 4 }}
  annotations:
    # AKS would otherwise rewrite the selectors, and fight every upgrade.
    admissions.enforcer/disabled: "true"
    {{- if eq $.Values.certs.issuer "cert-manager" }}
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/{{ include "tenure.name" $ }}
    {{- else if eq $.Values.certs.issuer "openshift" }}
    service.beta.openshift.io/inject-cabundle: "true"
    {{- end }}
webhooks:
{{- include "tenure.webhooks.namespaces" $context }}
{{- include "tenure.webhooks.modes" $context }}
{{- if eq $path "validate" }}
{{- include "tenure.webhooks.ownership" $context }}
{{- end }}
{{- include "tenure.webhooks.probe" $context }}
{{- end }}
{{- end }}
