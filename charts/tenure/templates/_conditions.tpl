{{/*
CEL for matchConditions, which keep irrelevant requests from depending on Tenure at all.
Every field is reached as an optional: a plain `.labels` is an error on an unlabelled object.
*/}}

{{/* A list of keys, as a chain of optional lookups. */}}
{{- define "tenure.cel.path" -}}
{{ range . }}[?{{ toJson . }}]{{ end }}
{{- end }}

{{/* Whether an update changes any of some paths. */}}
{{- define "tenure.cel.changes" -}}
{{ range $index, $path := uniq . }}{{ if $index }} || {{ end }}object{{ $path }} != oldObject{{ $path }}{{ end }}
{{- end }}

{{/* Takes (map, keys) and gives the paths of those labels or annotations, as JSON. */}}
{{- define "tenure.cel.metadata" -}}
{{- $paths := list }}
{{- range last . }}{{ $paths = append $paths (printf ".metadata.?%s[?%s]" (first $) (toJson .)) }}{{ end }}
{{- toJson $paths }}
{{- end }}

{{/* Takes (map, test of k): whether an update changes any label or annotation whose key passes. */}}
{{- define "tenure.cel.changesAny" -}}
{{- $map := first . }}
{{- range $index, $side := list "object" "oldObject" }}
{{- if $index }} || {{ end }}{{ $side }}.metadata.?{{ $map }}.orValue({}).exists(k, {{ last $ }} && object.metadata.?{{ $map }}[?k] != oldObject.metadata.?{{ $map }}[?k])
{{- end }}
{{- end }}

{{/* Takes (name, names, prefixes). */}}
{{- define "tenure.cel.isAmong" -}}
{{- $name := first . }}
{{- $tests := list }}
{{- with index . 1 }}{{ $tests = append $tests (printf "%s in %s" $name (toJson .)) }}{{ end }}
{{- range index . 2 }}{{ $tests = append $tests (printf "%s.startsWith(%s)" $name (toJson .)) }}{{ end }}
{{- printf "(%s)" (join " || " $tests | default "false") }}
{{- end }}

{{- define "tenure.cel.mayManage" -}}
authorizer.group('tenure.dev').resource('namespaces').check('manage').allowed()
{{- end }}

{{/* Namespaces: creations, and updates of what the guard protects. */}}
{{- define "tenure.cel.namespaces" -}}
{{- $labels := concat (list "tenure.dev/mode") .managedLabels (ternary (list "capsule.clastix.io/tenant") (list) (not (empty .capsule))) -}}
request.operation == 'CREATE'
|| {{ include "tenure.cel.changes" (include "tenure.cel.metadata" (list "labels" $labels) | fromJsonArray) }}
{{- if .hnc }}
|| {{ include "tenure.cel.changesAny" (list "labels" "k.endsWith('.tree.hnc.x-k8s.io/depth')") }}
{{- end }}
{{- if not .isOpenShift }}
|| {{ include "tenure.cel.changesAny" (list "annotations" "k.startsWith('openshift.io/sa.scc.')") }}
{{- end }}
{{- end }}

{{/* Takes (source, and for ClusterClaims the managed labels): writes that touch the fields that keys come from. */}}
{{- define "tenure.cel.claims" -}}
{{- $source := first . }}
{{- $step := "\\.[A-Za-z0-9_[:^ascii:]]+|\\['[^'\\\\]*'\\]" }}
{{- $paths := list }}
{{- range regexFindAll (printf "\\{\\s*\\$?(%s)+" $step) (join " " $source.templates) -1 }}
{{- $keys := list }}
{{- range regexFindAll $step . -1 }}{{ $keys = append $keys (. | trimPrefix "." | trimPrefix "['" | trimSuffix "']") }}{{ end }}
{{- $paths = append $paths (include "tenure.cel.path" $keys) }}
{{- end }}
{{- if last . }}{{ $paths = append $paths (include "tenure.cel.path" (list "spec" "clusterPoolName")) }}{{ end -}}
request.operation == 'CREATE'
? ({{ if last . }}true{{ else }}{{ range $index, $path := uniq $paths }}{{ if $index }} || {{ end }}object{{ $path }}.hasValue(){{ end }}{{ end }})
: ({{ include "tenure.cel.changes" (concat $paths (include "tenure.cel.metadata" (list "labels" (last .)) | fromJsonArray)) }})
{{- end }}

{{/* Whether a new namespace has a mark of being asked for by a tenant, as in `creator.rs`. */}}
{{- define "tenure.cel.isForTenant" -}}
['hnc.x-k8s.io/subnamespace-of', 'openshift.io/requester', 'kiosk.sh/account'].exists(k, object.metadata.?annotations[?k].hasValue())
|| ['capsule.clastix.io/tenant', 'accurate.cybozu.com/parent', 'kiosk.sh/account'].exists(k, object.metadata.?labels[?k].hasValue())
|| object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'Profile')
|| request.userInfo.?username.orValue('') == 'system:serviceaccount:openshift-apiserver:openshift-apiserver-sa'
{{- end }}

{{/* Takes the name of a variable: whether it is an ECK operator. Under OLM only its pods have the label. */}}
{{- define "tenure.cel.isOperator" -}}
['app.kubernetes.io/name', 'control-plane'].exists(k, {{ . }}.metadata.?labels[?k].orValue('') == 'elastic-operator'
  || {{ . }}.?spec.?template.?metadata.?labels[?k].orValue('') == 'elastic-operator')
{{- end }}
