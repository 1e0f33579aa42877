{{/*
Takes the root. The operators' kinds that the webhook judges, as JSON: `resources` by API group, and `controls`.
*/}}
{{- define "tenure.operators" -}}
{{- $file := .Files.Get "files/operators.yaml" | fromYaml }}
{{- $resources := dict }}
{{- range $file.operators }}
{{- if not .filesOnly }}
{{- $_ := set $resources .group (concat (get $resources .group | default list) (values .kinds) | sortAlpha) }}
{{- end }}
{{- end }}
{{- dict "resources" $resources "controls" $file.controls | toJson }}
{{- end }}

{{/* Takes that: updates of such a kind's `spec`, other than those that only scale, pause or stop it. */}}
{{- define "tenure.cel.changesOperatorsPods" -}}
request.resource.group in {{ keys .resources | sortAlpha | toJson }}
  && [object, oldObject].exists(side, side.?spec.orValue({}).exists(k,
    !(k in {{ toJson .controls }}) && object.?spec[?k] != oldObject.?spec[?k]))
{{- end }}
