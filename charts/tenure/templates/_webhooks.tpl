{{/* One webhook. Takes root, path, name, rules, conditions, and optionally selector, objectSelector, route and failsOpen. */}}
{{- define "tenure.webhook" -}}
{{- $values := .root.Values }}
- name: {{ .name }}.tenure.dev
  admissionReviewVersions: [v1]
  sideEffects: NoneOnDryRun
  matchPolicy: Equivalent
  {{- if eq .path "mutate" }}
  reinvocationPolicy: IfNeeded
  {{- end }}
  failurePolicy: {{ if .failsOpen }}Ignore{{ else }}{{ $values.failurePolicy }}{{ end }}
  timeoutSeconds: {{ if .failsOpen }}2{{ else }}{{ $values.timeoutSeconds }}{{ end }}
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
  matchConditions:
  - name: not-break-glass
    expression: "!('tenure:break-glass' in request.userInfo.?groups.orValue([]))"
  {{- range $name, $expression := .conditions }}
  - name: {{ $name }}
    expression: |- {{- $expression | nindent 6 }}
  {{- end }}
{{- end }}

{{/* The selector and the conditions that leave out the namespaces that Tenure doesn't serve, as JSON. */}}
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
{{- $served = printf "%s\n|| (request.operation == 'CREATE' && (%s || !%s))" $served (include "tenure.cel.isForTenant" .) $mayManage }}
{{- end }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "namespaces" "namespaces/status" "namespaces/finalize")) }}
{{- $conditions := dict "served" $served "relevant" (include "tenure.cel.namespaces" $model) }}
{{- /* A team's install that is down must not stand in an administrator's way. */}}
{{- $failsOpen := and $model.scope (eq .path "mutate") }}
{{- include "tenure.webhook" (dict "root" .root "path" .path "name" "namespaces" "rules" $rules "conditions" $conditions "failsOpen" $failsOpen) }}
{{- end }}

{{/* The webhooks that follow a namespace's mode. */}}
{{- define "tenure.webhooks.modes" -}}
{{- $model := .model }}
{{- $isValidate := eq .path "validate" }}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "pods" "pods/ephemeralcontainers")) }}
{{- if $isValidate }}
{{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "pods/status" "pods/binding" "bindings")) }}
{{- end }}
{{- range concat $model.workloads $model.labelled }}
{{- /* Every ClusterClaim goes to its ownership webhook, and a second call would reserve its key twice. */}}
{{- if not (and $isValidate $model.judgesClaims (eq .resource "clusterclaims") (eq (.group | default "") "hive.openshift.io")) }}
{{- $resources := ternary (list .resource (printf "%s/status" .resource)) (list .resource) $isValidate }}
{{- $rules = append $rules (dict "apiGroups" (list (.group | default "")) "resources" $resources) }}
{{- end }}
{{- end }}
{{- /* Operators' kinds get no labels, so only OpenShift has anything to change in them. */}}
{{- if or $isValidate $model.isOpenShift }}
{{- range $group, $resources := $model.operators.resources }}
{{- $rules = append $rules (dict "apiGroups" (list $group) "resources" $resources) }}
{{- end }}
{{- end }}

{{- $served := include "tenure.served" $model | fromJson }}
{{- $conditions := merge (dict "relevant" (include "tenure.cel.objects" $model)) $served.conditions }}
{{- $common := dict "root" .root "path" .path "rules" $rules "conditions" $conditions }}
{{- $enforced := append $served.selector (dict "key" "tenure.dev/mode" "operator" "NotIn" "values" (list "warn" "off")) }}
{{- /* The path tells a replica whose cache lags which mode the API server sees. */}}
{{- $warning := merge (dict "failsOpen" true "route" (printf "%s/warn" .path)) $common }}
{{- if not $model.scope }}
{{- include "tenure.webhook" (merge (dict "name" "enforce" "selector" (append $enforced (dict "key" "tenure.dev/mode" "operator" "Exists"))) $common) }}
{{- include "tenure.webhook" (merge (dict "name" "unlabelled" "selector" (append $served.selector (dict "key" "tenure.dev/mode" "operator" "DoesNotExist"))) $warning) }}
{{- else if has .root.Release.Namespace $model.scope }}
{{- /* Tenure serves its own namespace, so its own pods must be able to start without it. */}}
{{- $isOwn := printf "(request.namespace == %s && object.metadata.?labels[?'app.kubernetes.io/name'].orValue('') == 'tenure')" (toJson .root.Release.Namespace) }}
{{- include "tenure.webhook" (merge (dict "name" "enforce" "selector" $enforced "conditions" (dict "not-tenure" (printf "!%s" $isOwn))) $common) }}
{{- include "tenure.webhook" (merge (dict "name" "itself" "failsOpen" true "selector" $enforced "conditions" (dict "tenure" $isOwn)) $common) }}
{{- else }}
{{- include "tenure.webhook" (merge (dict "name" "enforce" "selector" $enforced) $common) }}
{{- end }}
{{- include "tenure.webhook" (merge (dict "name" "warn" "selector" (append $served.selector (dict "key" "tenure.dev/mode" "operator" "In" "values" (list "warn")))) $warning) }}
{{- end }}

{{/* The ownership webhooks, which ignore the mode. */}}
{{- define "tenure.webhooks.ownership" -}}
{{- $model := .model }}
{{- $common := dict "root" .root "path" "validate" }}
{{- $served := include "tenure.served" $model | fromJson }}
{{- range $id, $source := $model.sources }}
{{- $labels := ternary $model.managedLabels (list) (and $model.judgesClaims (eq $id "clusterclaims.hive.openshift.io")) }}
{{- $conditions := dict "relevant" (include "tenure.cel.claims" (list $source $labels)) }}
{{- if not (has "" $source.namespaces) }}
{{- $_ := set $conditions "holds-keys" (include "tenure.cel.isAmong" (list "request.namespace" $source.namespaces (list))) }}
{{- end }}
{{- $rule := dict "apiGroups" (list $source.group) "apiVersions" (list ($source.version | default "*")) "resources" (list $source.resource (printf "%s/status" $source.resource)) }}
{{- if eq $id "namespaces.core" }}{{ $_ := set $rule "resources" (append $rule.resources "namespaces/finalize") }}{{ end }}
{{- $hook := merge (dict "name" (printf "%s.ownership" $id) "rules" (list $rule) "conditions" $conditions) $common }}
{{- include "tenure.webhook" (ternary $hook (merge (deepCopy $served) $hook) $source.clusterScoped) }}
{{- end }}
{{- if $model.eck }}
{{- $rules := list (dict "apiGroups" (list "apps") "resources" (list "statefulsets" "statefulsets/status" "deployments" "deployments/status")) }}
{{- $relevant := printf "%s\n&& (request.operation == 'CREATE' || !%s || object.spec.template != oldObject.spec.template)" (include "tenure.cel.isOperator" "object") (include "tenure.cel.isOperator" "oldObject") }}
{{- include "tenure.webhook" (merge (dict "name" "eck-operators.ownership" "rules" $rules "conditions" (dict "relevant" $relevant)) $served $common) }}
{{- $rules = list (dict "apiGroups" (list "") "resources" (list "configmaps")) }}
{{- $relevant = "request.operation == 'CREATE' ? object.?data[?'eck.yaml'].hasValue() : object.?data[?'eck.yaml'] != oldObject.?data[?'eck.yaml']" }}
{{- include "tenure.webhook" (merge (dict "name" "eck-config.ownership" "rules" $rules "conditions" (dict "relevant" $relevant)) $served $common) }}
{{- end }}
{{- end }}

{{/* Matches only the dry runs by which a replica learns the addresses that API servers call from. */}}
{{- define "tenure.webhooks.probe" -}}
{{- $rules := list (dict "apiGroups" (list "") "resources" (list "configmaps") "operations" (list "CREATE")) }}
{{- $selector := list (dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" (list .root.Release.Namespace)) }}
{{- $objects := dict "matchLabels" (dict "tenure.dev/probe" (include "tenure.name" .root)) }}
{{- include "tenure.webhook" (dict "root" .root "path" "validate" "route" "probe" "name" "probe" "rules" $rules "selector" $selector "objectSelector" $objects "failsOpen" true) }}
{{- end }}
