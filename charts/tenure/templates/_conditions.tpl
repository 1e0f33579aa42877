{{/*
CEL for matchConditions, which keep irrelevant requests from depending on Tenure at all.
Every field is reached as an optional: a plain `.labels` is an error on an unlabelled object.
Where a condition can't tell whether a write matters, it is true. tests/cluster/conditions.rs
tests the conditions against the binary.
*/}}

{{/*
Takes (variable, keys), and gives the optional value that the keys lead to. Looking up a key in a list is
an error, so it stops at the first value that is not a mapping, and gives that value. A chain of
optFlatMap would say the same, but Kubernetes 1.30 can't compile one.
*/}}
{{- define "tenure.cel.path" -}}
{{- $value := first . -}}
({{ range $index, $key := last . }}
{{- if $index }}type(dyn({{ $value }}.orValue(null))) != map ? {{ $value }} : {{ end }}
{{- $value = printf "%s[?%s]" $value (toJson $key) }}
{{- end }}{{ last . | empty | ternary (printf "optional.of(%s)" $value) $value }})
{{- end }}

{{/* Takes lists of keys: whether an update changes what any of them leads to. */}}
{{- define "tenure.cel.changesAt" -}}
{{- $tests := list }}
{{- range uniq . }}
{{- $tests = append $tests (printf "%s != %s" (include "tenure.cel.path" (list "object" .)) (include "tenure.cel.path" (list "oldObject" .))) }}
{{- end }}
{{- join " || " $tests }}
{{- end }}

{{/* Takes a list of GROUP/RESOURCE: whether the request is for one of them. */}}
{{- define "tenure.cel.isResource" -}}
(request.resource.group + '/' + request.resource.resource) in {{ toJson . }}
{{- end }}

{{/* Takes chains of optional lookups, such as `.spec.?containers`: whether an update changes any of them. */}}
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
{{- $names := .constants.names }}
{{- $labels := concat (list $names.mode) .managedLabels (ternary (list $names.capsuleTenant) (list) (not (empty .capsule))) -}}
request.operation == 'CREATE'
|| {{ include "tenure.cel.changes" (include "tenure.cel.metadata" (list "labels" $labels) | fromJsonArray) }}
{{- if .hnc }}
|| {{ include "tenure.cel.changesAny" (list "labels" (printf "k.endsWith(%s)" (toJson $names.hncDepthSuffix))) }}
{{- end }}
{{- if not .isOpenShift }}
|| {{ include "tenure.cel.changesAny" (list "annotations" (printf "k.startsWith(%s)" (toJson $names.rangePrefix))) }}
{{- end }}
{{- end }}

{{/*
Takes key templates: writes that touch the fields that keys come from. Each placeholder is followed
as far as it names plain fields, and any change below that counts.
*/}}
{{- define "tenure.cel.claims" -}}
{{- $step := `\.[\w[:^ascii:]]+|\['[-\w./]+'\]` }}
{{- $paths := list }}
{{- range $template := . }}
  {{- range regexFindAll `\{[^}]*\}` $template -1 }}
    {{- $query := regexReplaceAll `^\$+` (. | trimPrefix "{" | trimSuffix "}" | trim) "" }}
    {{- $keys := list }}
    {{- range regexFindAll $step (regexFind (printf "^(%s)+" $step) $query) -1 }}
      {{- $keys = append $keys (. | trimPrefix "." | trimPrefix "['" | trimSuffix "']") }}
    {{- end }}
    {{- $paths = append $paths $keys }}
  {{- end }}
{{- end -}}
request.operation == 'CREATE'
? ({{ range $index, $path := uniq $paths }}{{ if $index }} || {{ end }}{{ include "tenure.cel.path" (list "object" $path) }}.hasValue(){{ end }})
: ({{ include "tenure.cel.changesAt" $paths }})
{{- end }}

{{/* Whether a new namespace has a mark of being asked for by a tenant. */}}
{{- define "tenure.cel.isForTenant" -}}
{{- $marks := .constants.tenantMarks -}}
{{ toJson $marks.annotations }}.exists(k, object.metadata.?annotations[?k].hasValue())
|| {{ toJson $marks.labels }}.exists(k, object.metadata.?labels[?k].hasValue())
|| object.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == {{ toJson $marks.ownerKind }})
|| request.userInfo.?username.orValue('') == {{ toJson $marks.user }}
{{- end }}

{{/* Takes (variable, ECK's constants): whether it is an ECK operator. Under OLM only its pods have the label. */}}
{{- define "tenure.cel.isOperator" -}}
{{- $eck := last . -}}
{{ toJson $eck.operatorLabels }}.exists(k, {{ first . }}.metadata.?labels[?k].orValue('') == {{ toJson $eck.operatorName }}
  || {{ first . }}.?spec.?template.?metadata.?labels[?k].orValue('') == {{ toJson $eck.operatorName }})
{{- end }}

{{/*
Takes (condition, GROUP/RESOURCE list, ownership webhooks). Narrows the condition of a validating
webhook on those resources to the requests that none of these webhooks gets. `/validate` applies
every rule whichever webhook calls it, so a second call would only reserve the same keys again.

A webhook that names a version sees the object converted to that version. For a request in another
version its condition can't be evaluated here, so both webhooks are called.
*/}}
{{- define "tenure.cel.unlessTaken" -}}
{{- $resources := index . 1 }}
{{- $taken := list }}
{{- range $hook := last . }}
  {{- $shared := list }}
  {{- range $hook.resources }}{{ if has . $resources }}{{ $shared = append $shared . }}{{ end }}{{ end }}
  {{- if $shared }}
    {{- $tests := list (include "tenure.cel.isResource" $shared) }}
    {{- with $hook.version }}{{ $tests = append $tests (printf "request.resource.version == %s" (toJson .)) }}{{ end }}
    {{- range $hook.conditions }}{{ $tests = append $tests (printf "(%s)" .) }}{{ end }}
    {{- $taken = append $taken (printf "(%s)" (join " && " $tests)) }}
  {{- end }}
{{- end }}
{{- if $taken -}}
({{ first . }})
&& (request.kind.kind == 'Pod' && request.kind.group == '' || !({{ join "\n|| " $taken }}))
{{- else }}{{ first . }}{{ end }}
{{- end }}
