{{/* Whether the annotation k bears on a pod's SCC. */}}
{{- define "tenure.cel.isSecurityAnnotation" -}}
{{- $annotations := .constants.securityAnnotations }}
{{- include "tenure.cel.isAmong" (list "k" $annotations.names $annotations.prefixes) }}
{{- end }}

{{/*
Updates of a pod that change what it runs, or such an annotation, which pods/status can change too.
All that the API server lets an update change in a container is its image. A different security
context comes from applying a manifest again, and Tenure mends it before the API server refuses it.
*/}}
{{- define "tenure.cel.changesPod" -}}
{{- $paths := list ".spec.?containers" ".spec.?initContainers" ".spec.?securityContext" -}}
(request.?subResource.orValue('') == '' && ({{ include "tenure.cel.changes" $paths }}))
|| (object.metadata.?annotations != oldObject.metadata.?annotations && ({{ include "tenure.cel.changesAny" (list "annotations" (include "tenure.cel.isSecurityAnnotation" .)) }}))
{{- end }}

{{/* Takes a kind of workload from the model: updates that change what Tenure reads of its pods. */}}
{{- define "tenure.cel.changesWorkload" -}}
{{- $paths := list }}
{{- $hasContainers := list }}
{{- range .templates }}
  {{- /* Past a `*` or an index, any change to what holds the templates counts. */}}
  {{- $plain := regexReplaceAll `(?s)/(\*|\+?[0-9]+)(/.*)?$` . "" }}
  {{- $keys := list }}
  {{- range rest (splitList "/" $plain) }}{{ $keys = append $keys (. | replace "~1" "/" | replace "~0" "~") }}{{ end }}
  {{- $paths = append $paths $keys }}
  {{- if eq $plain . }}
    {{- /* The rules also read these two fields beside a template. */}}
    {{- range list "selector" "volumeClaimTemplates" }}
      {{- $paths = append $paths (append (initial $keys) .) }}
    {{- end }}
    {{- range list (list "spec" "containers") (list "containers") }}
      {{- $hasContainers = append $hasContainers (printf "type(dyn(%s.orValue(null))) == list" (include "tenure.cel.path" (list "object" (concat $keys .)))) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- include "tenure.cel.changesAt" $paths }}
{{- /* If the config's pointers find no pod, Tenure searches the whole object for one. */}}
{{- if not .isBuiltIn }}
|| (!({{ join " || " $hasContainers | default "false" }})
  && [object, oldObject].exists(side, side.exists(k, !(k in ['metadata', 'status']) && object[?k] != oldObject[?k])))
{{- end }}
{{- end }}

{{/*
Pods, workloads and what gets labels: creations, and updates of a template, a managed label or a pod.
A Binding's labels and annotations are added to its pod. OpenShift guards its pods itself.
Status updates are most of a cluster's writes, so each is tested only for what it can change.
*/}}
{{- define "tenure.cel.objects" -}}
{{- $labels := include "tenure.cel.metadata" (list "labels" .managedLabels) | fromJsonArray }}
{{- /* Kinds that keep their pods in the same place share a test. */}}
{{- $workloads := dict }}
{{- range $resource, $workload := .workloads }}
{{- $test := include "tenure.cel.changesWorkload" $workload }}
{{- $_ := set $workloads $test (append (get $workloads $test | default list) $resource) }}
{{- end -}}
request.operation == 'CREATE'
? (request.kind.kind != 'Binding'{{ range $labels }} || object{{ . }}.hasValue(){{ end }}
{{- if not .isOpenShift }}
|| object.metadata.?annotations.orValue({}).exists(k, {{ include "tenure.cel.isSecurityAnnotation" . }})
{{- end }})
: ({{ include "tenure.cel.changes" $labels }}
|| (request.resource.resource == 'pods' && request.resource.group == ''
? (request.?subResource.orValue('') == 'ephemeralcontainers'
{{- if not .isOpenShift }}
|| {{ include "tenure.cel.changesPod" . }}
{{- end }})
: (request.?subResource.orValue('') == '' && (({{ include "tenure.cel.changesOperatorsPods" .operators }})
{{- range $test, $resources := $workloads }}
|| ({{ include "tenure.cel.isResource" $resources }} && ({{ $test }}))
{{- end }}))))
{{- end }}
