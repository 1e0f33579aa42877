{{- if not .Values.webhooksOnly }}
{{- $model := include "tenure.model" . | fromJson }}
{{- $name := include "tenure.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "tenure.metadata" . | nindent 2 }}
{{- include "tenure.role" (dict "root" . "name" $name "namespace" .Release.Namespace "rules" (include "tenure.rules.own" .)) }}
{{- range $model.scope }}
{{- $rules := include "tenure.rules.scoped" (list $model .) }}
{{- include "tenure.role" (dict "root" $ "name" (printf "%s.%s" $name $.Release.Namespace) "namespace" . "rules" $rules) }}
{{- else }}
{{- include "tenure.role" (dict "root" . "name" $name "rules" (include "tenure.rules.cluster" .)) }}
{{- end }}
{{- end }}
