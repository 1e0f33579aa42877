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
{{- $own := printf "namespace=%q, job=%q" .Release.Namespace $metadata.name }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- merge (dict "labels" (deepCopy .Values.prometheusRule.labels)) $metadata | toYaml | nindent 2 }}
spec:
  groups:
  - name: tenure
    rules:
    - alert: TenureDown
      expr: absent(up{ {{- $own -}} } == 1)
      for: 2m
      labels: {severity: critical}
      annotations: {summary: "No replica of Tenure is up, so pods can't start in enforced namespaces."}
    - alert: TenureCertificateExpiring
      expr: min(tenure_certificate_expiry_timestamp_seconds{ {{- $own -}} }) - time() < 86400
      for: 15m
      labels: {severity: critical}
      annotations: {summary: "Tenure's serving certificate expires within a day."}
    - alert: TenureWatchBroken
      expr: min by (resource) (tenure_watch_healthy{ {{- $own -}} }) == 0
      for: 5m
      labels: {severity: warning}
      annotations: {summary: "Tenure can't watch a resource, so its facts are going stale."}
    - alert: TenureCannotDecide
      expr: sum(rate(tenure_denials_total{ {{- $own -}} , rule="tenure/unavailable"}[5m])) > 0
      for: 10m
      labels: {severity: warning}
      annotations: {summary: "Tenure refuses requests because its own calls to the API server fail."}
    - alert: TenureLedgerFailing
      expr: sum(increase(tenure_ledger_failures_total{ {{- $own -}} }[5m])) > 0
      for: 10m
      labels: {severity: warning}
      annotations: {summary: "Tenure keeps failing to write or sweep its ledger. Its log names the cause."}
    - alert: TenureUnreadableObjects
      expr: max(tenure_unreadable_objects{ {{- $own -}} }) > 0
      for: 10m
      labels: {severity: warning}
      annotations: {summary: "Tenure can't read an object that it watches. `tenure audit` names it."}
    - alert: TenureDuplicateOwners
      expr: max by (rule) (tenure_duplicate_owners{ {{- $own -}} }) > 0
      for: 30m
      labels: {severity: info}
      annotations: {summary: "A key has two holders. `tenure audit` names them."}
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
