{{- /* Renders nothing. It stops an install or an upgrade whose config the binary would refuse. */}}
{{- $data := .Files.Get "files/checks.json" | fromJson }}
{{- $context := dict "config" (.Values.config | default dict) "files" .Files "data" $data }}
{{- $mistakes := list }}
{{- range list "sccs" "grants" "sidecars" "workloads" "ownership" "durations" }}
{{- $mistakes = concat $mistakes (include (printf "tenure.check.%s" .) $context | splitList "\n" | compact) }}
{{- end }}
{{- if contains "." (include "tenure.name" .) }}
{{- $mistakes = append $mistakes "the release's name can't have a dot, as it names a Service" }}
{{- end }}
{{- with $mistakes }}{{ fail (printf "\n%s" (join "\n" .)) }}{{ end }}
