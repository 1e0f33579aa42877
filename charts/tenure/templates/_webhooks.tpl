{{/*
One webhook. Takes root, path, name and rules, and optionally conditions, selector, objectSelector, route,
failsOpen and isProbe. Break-glass takes a condition, so only a webhook that has `relevant` anyway lets it by.
*/}}
{{- define "tenure.webhook" -}}
{{- $values := .root.Values }}
- name: {{ .name }}.tenure.dev
  admissionReviewVersions: [v1]
  sideEffects: NoneOnDryRun
  matchPolicy: Equivalent
  {{- if eq .path "mutate" }}
  reinvocationPolicy: IfNeeded
  {{- end }}
  failurePolicy: {{ if .failsOpen }}Ignore{{ else if .isProbe }}Fail{{ else }}{{ $values.failurePolicy }}{{ end }}
  timeoutSeconds: {{ if or .failsOpen .isProbe }}2{{ else }}{{ $values.timeoutSeconds }}{{ end }}
  clientConfig:
    {{- if eq $values.certs.issuer "static" }}
    {{- if contains "PRIVATE KEY" $values.certs.caBundle }}{{ fail "certs.caBundle holds a private key; pass ca.crt" }}{{ end }}
    caBundle: {{ required "certs.issuer=static needs certs.caBundle: pass --set-file certs.caBundle=ca.crt" $values.certs.caBundle | b64enc }}
    {{- end }}
    service:
      name: {{ include "tenure.name" .root }}
      namespace: {{ .root.Release.Namespace | quote }}
      port: {{ $values.service.port }}
      path: /{{ .route | default .path }}
  {{- with .objectSelector }}
  objectSelector: {{ toJson . }}
  {{- end }}
  {{- with .selector }}
  namespaceSelector:
    matchExpressions:
    {{- range . }}
    - {{ toJson . }}
    {{- end }}
  {{- end }}
  rules:
  {{- range .rules }}
  - {{ merge (deepCopy .) (dict "apiVersions" (list "*") "operations" (list "CREATE" "UPDATE") "scope" "*") | toJson }}
  {{- end }}
  {{- with .conditions }}
  matchConditions:
  {{- range $name, $expression := . }}
  {{- /* The API server evaluates every condition, but only as much of each as it needs. */}}
  {{- if eq $name "relevant" }}
  {{- $expression = printf "(%s)\n&& !('tenure:break-glass' in request.userInfo.?groups.orValue([]))" $expression }}
  {{- end }}
  - name: {{ $name }}
    expression: |- {{- $expression | nindent 6 }}
  {{- end }}
  {{- end }}
{{- end }}

{{/*
The selector and the conditions that leave out the namespaces that Tenure doesn't serve, as JSON.
A selector can't match a prefix, so an exempt prefix gives even the webhooks for creations a condition.
*/}}
{{- define "tenure.served" -}}
{{- $conditions := dict }}
{{- with .exemptPrefixes }}
{{- $_ := set $conditions "not-exempt" (printf "!%s" (include "tenure.cel.isAmong" (list "request.namespace" (list) .))) }}
{{- end }}
{{- $names := dict "key" "kubernetes.io/metadata.name" "operator" (ternary "NotIn" "In" (empty .scope)) "values" (.scope | default .exemptNames) }}
{{- dict "selector" (list $names) "conditions" $conditions | toJson }}
{{- end }}

{{/* The webhook on Namespaces. It has no selector, as a creator can forge the name label. */}}
{{- define "tenure.webhooks.namespaces" -}}
{{- $model := .model }}
{{- $name := "object.metadata.?name.orValue('')" }}
{{- $mayManage := include "tenure.cel.mayManage" . }}
{{- $served := printf "!%s" (include "tenure.cel.isAmong" (list $name $model.exemptNames $model.exemptPrefixes)) }}
{{- if $model.scope }}
{{- $served = include "tenure.cel.isAmong" (list $name $model.scope (list)) }}
{{- /* A scoped install can't ask about cluster-wide rights, so the API server does. */}}
{{- if eq .path "validate" }}{{ $served = printf "%s && !%s" $served $mayManage }}{{ end }}
{{- else if eq .path "validate" }}
{{- /* An administrator may take an exempt name, and that works while Tenure is down. */}}
{{- $served = printf "%s\n|| (request.operation == 'CREATE' && (%s || !%s))" $served (include "tenure.cel.isForTenant" $model) $mayManage }}
{{- end }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "namespaces" "namespaces/status" "namespaces/finalize")) }}
{{- $relevant := include "tenure.cel.unlessTaken" (list (include "tenure.cel.namespaces" $model) (list "/namespaces") .ownership) }}
{{- $conditions := dict "served" $served "relevant" $relevant }}
{{- /* A team's install that is down must not stand in an administrator's way. */}}
{{- $failsOpen := and $model.scope (eq .path "mutate") }}
{{- include "tenure.webhook" (dict "root" .root "path" .path "name" "namespaces" "rules" $rules "conditions" $conditions "failsOpen" $failsOpen) }}
{{- end }}

{{/*
What the ownership webhooks are called for, as a JSON list. Each has a name, resources as
GROUP/RESOURCE, subresources and conditions, and may have a version or be clusterScoped. One that
skipsEnforced leaves the namespaces in `enforce` to that mode's webhooks, which see its resources anyway.
*/}}
{{- define "tenure.ownership" -}}
{{- $hooks := list }}
{{- range $id, $source := .sources }}
{{- $conditions := dict "relevant" (include "tenure.cel.claims" $source.templates) }}
{{- if not (has "" $source.namespaces) }}
{{- $_ := set $conditions "holds-keys" (include "tenure.cel.isAmong" (list "request.?namespace.orValue('')" $source.namespaces (list))) }}
{{- end }}
{{- $resources := list (printf "%s/%s" $source.group $source.resource) }}
{{- $subresources := ternary (list "status" "finalize") (list "status") (eq $id "namespaces.core") }}
{{- $hooks = append $hooks (dict "name" $id "resources" $resources "subresources" $subresources "conditions" $conditions "version" $source.version "clusterScoped" $source.clusterScoped) }}
{{- end }}
{{- if .eck }}
{{- $eck := .constants.eck }}
{{- $relevant := printf "%s\n&& (request.operation == 'CREATE' || !%s || object.spec.template != oldObject.spec.template)" (include "tenure.cel.isOperator" (list "object" $eck)) (include "tenure.cel.isOperator" (list "oldObject" $eck)) }}
{{- $relevant = include "tenure.cel.unlessTaken" (list $relevant $eck.operatorResources $hooks) }}
{{- $hooks = append $hooks (dict "name" "eck-operators" "resources" $eck.operatorResources "subresources" (list "status") "conditions" (dict "relevant" $relevant) "skipsEnforced" true) }}
{{- $relevant = printf "request.operation == 'CREATE' ? object.?data[?%[1]s].hasValue() : object.?data[?%[1]s] != oldObject.?data[?%[1]s]" (toJson $eck.configFile) }}
{{- $relevant = include "tenure.cel.unlessTaken" (list $relevant (list "/configmaps") $hooks) }}
{{- $hooks = append $hooks (dict "name" "eck-config" "resources" (list "/configmaps") "subresources" (list) "conditions" (dict "relevant" $relevant)) }}
{{- end }}
{{- toJson $hooks }}
{{- end }}

{{/* The ownership webhooks, which ignore the mode. */}}
{{- define "tenure.webhooks.ownership" -}}
{{- $served := include "tenure.served" .model | fromJson }}
{{- range $owned := .ownership }}
{{- $rules := list }}
{{- range $owned.resources }}
{{- $resource := splitList "/" . | last }}
{{- $resources := list $resource }}
{{- /* A key may come from any field, but an operator is known by its labels and its spec. */}}
{{- if not (and (eq $owned.name "eck-operators") (include "tenure.statusKeepsLabels" .)) }}
{{- range $owned.subresources }}{{ $resources = append $resources (printf "%s/%s" $resource .) }}{{ end }}
{{- end }}
{{- $rules = append $rules (dict "apiGroups" (splitList "/" . | initial) "apiVersions" (list ($owned.version | default "*")) "resources" $resources) }}
{{- end }}
{{- $hook := dict "name" (printf "%s.ownership" $owned.name) "path" "validate" "rules" $rules "conditions" $owned.conditions }}
{{- if not $owned.clusterScoped }}{{ $hook = merge (deepCopy $served) $hook }}{{ end }}
{{- if $owned.skipsEnforced }}
{{- $_ := set $hook "selector" (concat $hook.selector (include "tenure.modes.selectors" $.model | fromJson).others) }}
{{- end }}
{{- include "tenure.webhook" (set $hook "root" $.root) }}
{{- end }}
{{- end }}

{{/*
Matches only the dry runs of src/live/probe.rs, so it is in nobody's way. It always fails closed, as the
API server then says why a call failed.
*/}}
{{- define "tenure.webhooks.probe" -}}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "configmaps") "operations" (list "CREATE")) }}
{{- $selector := list (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" (list .root.Release.Namespace)) }}
{{- $label := ternary "tenure.dev/mutating-probe" "tenure.dev/probe" (eq .path "mutate") }}
{{- $objects := dict "matchLabels" (dict $label (include "tenure.name" .root)) }}
{{- include "tenure.webhook" (dict "root" .root "path" .path "route" "probe" "name" "probe" "rules" $rules "selector" $selector "objectSelector" $objects "isProbe" true) }}
{{- end }}
