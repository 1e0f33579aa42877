{{/*
The ConfigMap's present text, if a running replica mounts it, as those of 0.1.0 do. They read it again
when they restart, so it must not change until the upgrade is known to have worked.
*/}}
{{- define "tenure.mountedConfig" -}}
{{- $name := include "tenure.name" . }}
{{- $isMounted := false }}
{{- if .Release.IsUpgrade }}
{{- range $pod := (lookup "v1" "Pod" .Release.Namespace "").items }}
{{- if and (eq (dig "status" "phase" "" $pod) "Running") (not $pod.metadata.deletionTimestamp) }}
{{- if eq (dig "metadata" "labels" "app.kubernetes.io/instance" "" $pod) $.Release.Name }}
{{- range $pod.spec.volumes }}
{{- if eq (dig "configMap" "name" "" .) $name }}{{ $isMounted = true }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- if $isMounted }}{{ lookup "v1" "ConfigMap" .Release.Namespace $name | dig "data" "tenure.yaml" "" | trim }}{{ end }}
{{- end }}
