{{/* Pods, workloads and what gets labels: creations, and updates of a template or a managed label. */}}
{{- define "tenure.cel.objects" -}}
{{- $labels := include "tenure.cel.metadata" (list "labels" .managedLabels) | fromJsonArray }}
{{- $paths := $labels }}
{{- range .workloads }}
{{- $path := "" }}
{{- range rest (splitList "/" .template) }}
{{- $step := . | replace "~1" "/" | replace "~0" "~" }}
{{- $path = printf "%s[?%s]" $path (ternary $step (toJson $step) (regexMatch "^[0-9]+$" $step)) }}
{{- end }}
{{- $paths = append $paths $path }}
{{- end -}}
request.operation == 'CREATE'
? (request.kind.kind != 'Binding'{{ range $labels }} || object{{ . }}.hasValue(){{ end }})
: (request.?subResource.orValue('') == 'ephemeralcontainers' || {{ include "tenure.cel.changes" $paths }})
{{- end }}
