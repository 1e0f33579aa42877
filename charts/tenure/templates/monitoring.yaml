{{- if not .Values.webhooksOnly }}
{{- $metadata := include "tenure.metadata" . | fromYaml }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- merge (dict "labels" (deepCopy .Values.serviceMonitor.labels)) $metadata | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "tenure.selector" . | nindent 6 }}
  endpoints:
  - {port: admin, path: /metrics}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $runbook := .Values.prometheusRule.runbookUrl | default "docs/operations.md" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- merge (dict "labels" (deepCopy .Values.prometheusRule.labels)) $metadata | toYaml | nindent 2 }}
spec:
  groups:
  - name: tenure
    rules:
    {{- range include "tenure.alerts" . | fromYamlArray }}
    - alert: {{ .alert }}
      expr: {{ .expr }}
      for: {{ .for }}
      labels: {severity: {{ .severity }}}
      annotations:
        summary: {{ quote .summary }}
        runbook_url: {{ printf "%s#%s" $runbook (lower .alert) | quote }}
    {{- end }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- merge (dict "name" (printf "%s-dashboard" $metadata.name) "labels" (deepCopy .Values.dashboard.labels)) $metadata | toYaml | nindent 2 }}
data:
  tenure.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
