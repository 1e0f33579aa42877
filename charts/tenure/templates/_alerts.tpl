{{/* The alert rules, as a YAML list. Each has a section of its name in docs/operations.md. */}}
{{- define "tenure.alerts" -}}
{{- $own := printf "namespace=%q, job=%q" .Release.Namespace (include "tenure.name" .) -}}
- alert: TenureDown
  expr: absent(up{ {{- $own -}} } == 1)
  for: 2m
  severity: critical
  summary: No replica of Tenure is up, so pods can't start in enforced namespaces.
{{- if gt (int .Values.replicas) 1 }}
- alert: TenureReplicaDown
  expr: count(tenure_ready{ {{- $own -}} } == 1) < {{ .Values.replicas }}
  for: 10m
  severity: warning
  summary: Fewer than {{ .Values.replicas }} replicas of Tenure are ready.
{{- end }}
- alert: TenureWebhookUnreachable
  expr: max by (phase) (tenure_webhook_probe{ {{- $own -}} , result="unreachable"}) == 1
  for: 2m
  severity: critical
  summary: The API server can't call Tenure. `tenure status` names the cause.
- alert: TenureWebhookMissing
  expr: max by (phase) (tenure_webhook_probe{ {{- $own -}} , result="missing"}) == 1
  for: 2m
  severity: critical
  summary: A webhook configuration of Tenure's is gone, so requests pass unjudged.
- alert: TenureProbeFailing
  expr: max by (phase) (tenure_webhook_probe{ {{- $own -}} , result="failed"}) == 1
  for: 10m
  severity: warning
  summary: Tenure can't find out whether the API server calls it.
- alert: TenureCertificateExpiring
  expr: min(tenure_certificate_expiry_timestamp_seconds{ {{- $own -}} }) - time() < 86400
  for: 15m
  severity: critical
  summary: Tenure's serving certificate expires within a day.
- alert: TenureWatchBroken
  expr: min by (resource) (tenure_watch_healthy{ {{- $own -}} }) == 0
  for: 5m
  severity: warning
  summary: Tenure can't watch a resource, so its facts are going stale.
- alert: TenureCannotDecide
  expr: sum(rate(tenure_denials_total{ {{- $own -}} , rule="tenure/unavailable"}[5m])) > 0
  for: 10m
  severity: warning
  summary: Tenure refuses requests because its own calls to the API server fail.
- alert: TenureLedgerFailing
  expr: sum(increase(tenure_ledger_failures_total{ {{- $own -}} }[5m])) > 0
  for: 10m
  severity: warning
  summary: Tenure keeps failing to write or sweep its ledger. `tenure status` names the cause.
- alert: TenureUnreadableObjects
  expr: max(tenure_unreadable_objects{ {{- $own -}} }) > 0
  for: 10m
  severity: warning
  summary: Tenure can't read an object that it watches. `tenure audit` names it.
- alert: TenureDuplicateOwners
  expr: max by (rule) (tenure_duplicate_owners{ {{- $own -}} }) > 0
  for: 30m
  severity: info
  summary: A key has two holders. `tenure owners` names them.
- alert: TenureGrantExpiring
  expr: max(tenure_grants{ {{- $own -}} , state="expiring"}) > 0
  for: 10m
  severity: warning
  summary: A Grant ends within 14 days. `tenure audit` names it, and the pods that need it.
{{- end }}
