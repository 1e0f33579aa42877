{{/* Whether the annotation k bears on a pod's SCC. */}}
{{- define "tenure.cel.isSecurityAnnotation" -}}
{{- $names := list "openshift.io/scc" "openshift.io/required-scc" "seccomp.security.alpha.kubernetes.io/pod" }}
{{- $prefixes := list "container.apparmor.security.beta.kubernetes.io/" "container.seccomp.security.alpha.kubernetes.io/" }}
{{- include "tenure.cel.isAmong" (list "k" $names $prefixes) }}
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

{{/*
Pods, workloads and what gets labels: creations, and updates of a template, a managed label or a pod.
A Binding's labels and annotations are added to its pod. OpenShift guards its pods itself.
*/}}
{{- define "tenure.cel.objects" -}}
{{- $labels := include "tenure.cel.metadata" (list "labels" .managedLabels) | fromJsonArray }}
{{- $paths := $labels }}
{{- range .workloads }}
{{- $path := "" }}
{{- /* Past a `*`, any change to what holds the templates counts. */}}
{{- range rest (splitList "/" (regexReplaceAll "/\\*(/.*)?$" .template "")) }}
{{- $step := . | replace "~1" "/" | replace "~0" "~" }}
{{- $path = printf "%s[?%s]" $path (ternary $step (toJson $step) (regexMatch "^[0-9]+$" $step)) }}
{{- end }}
{{- $paths = append $paths $path }}
{{- end -}}
request.operation == 'CREATE'
? (request.kind.kind != 'Binding'{{ range $labels }} || object{{ . }}.hasValue(){{ end }}
{{- if not .isOpenShift }}
|| object.metadata.?annotations.orValue({}).exists(k, {{ include "tenure.cel.isSecurityAnnotation" . }})
{{- end }})
: (request.?subResource.orValue('') == 'ephemeralcontainers' || {{ include "tenure.cel.changes" $paths }}
|| ({{ include "tenure.cel.changesOperatorsPods" .operators }})
{{- if not .isOpenShift }}
|| (request.kind.kind == 'Pod' && ({{ include "tenure.cel.changesPod" . }}))
{{- end }})
{{- end }}
