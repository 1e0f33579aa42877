{{- /* For people and tools to read. Each pod has a copy of its own revision's config. */}}
{{- if not .Values.webhooksOnly }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "tenure.metadata" . | nindent 2 }}
data:
  tenure.yaml: | {{- include "tenure.mountedConfig" . | default (include "tenure.config" .) | nindent 4 }}
{{- end }}
