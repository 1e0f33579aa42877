{{/*
The webhooks that follow a namespace's mode. Each mode has two.

For each webhook that has matchConditions and whose rules and selectors match, the API server converts
the whole object for CEL. Tenure needs to see every creation anyway, so `enforce`, `warn` and `unlabelled`
take those with no condition. `changes.enforce` and its like take the rest, and their conditions keep
status updates, scaling and scheduling from depending on Tenure.
*/}}

{{/* The rules of both sorts of webhook, as JSON: `creations`, `changes`, and all that they cover as GROUP/RESOURCE. */}}
{{- define "tenure.modes.rules" -}}
{{- $model := .model }}
{{- $isValidate := eq .path "validate" }}
{{- $labelled := list "/pods" }}
{{- range concat ($model.workloads | values) $model.labelled }}
{{- $labelled = append $labelled (printf "%s/%s" (.group | default "") .resource) }}
{{- end }}
{{- /* A Namespace follows no mode, and has a webhook of its own. */}}
{{- $covered := without $labelled "/namespaces" }}
{{- /* Operators' kinds get no labels, so only OpenShift has anything to change in them. */}}
{{- if or $isValidate $model.isOpenShift }}
{{- range $group, $resources := $model.operators.resources }}
{{- range $resources }}{{ $covered = append $covered (printf "%s/%s" $group .) }}{{ end }}
{{- end }}
{{- end }}
{{- $covered = uniq $covered | sortAlpha }}

{{- /* Only a condition can leave a creation to an ownership webhook. A pod holds no keys. */}}
{{- $owned := list }}
{{- range .ownership }}
{{- if not .skipsEnforced }}{{ $owned = concat $owned (without .resources "/pods") }}{{ end }}
{{- end }}

{{- $creations := list }}
{{- $updates := $covered }}
{{- $conditionalCreations := list }}
{{- range $covered }}
{{- if has . $owned }}{{ $conditionalCreations = append $conditionalCreations . }}{{ else }}{{ $creations = append $creations . }}{{ end }}
{{- if and $isValidate (has . $labelled) (not (include "tenure.statusKeepsLabels" .)) }}
{{- $updates = append $updates (printf "%s/status" .) }}
{{- end }}
{{- end }}
{{- $updates = append $updates "/pods/ephemeralcontainers" }}
{{- /* A Binding adds its labels and annotations to a pod, and a selector can't see annotations. */}}
{{- if $isValidate }}{{ $conditionalCreations = concat $conditionalCreations (list "/pods/binding" "/bindings") }}{{ end }}

{{- $changes := concat
  (include "tenure.rules" (list "UPDATE" $updates) | fromJsonArray)
  (include "tenure.rules" (list "CREATE" $conditionalCreations) | fromJsonArray) }}
{{- dict "covered" $covered "creations" (include "tenure.rules" (list "CREATE" $creations) | fromJsonArray) "changes" $changes | toJson }}
{{- end }}

{{/* Takes an operation and a list of GROUP/RESOURCE[/SUBRESOURCE]. Gives a rule for each group, as JSON. */}}
{{- define "tenure.rules" -}}
{{- $groups := dict }}
{{- range last . }}
{{- $parts := splitn "/" 2 . }}
{{- $_ := set $groups $parts._0 (append (get $groups $parts._0 | default list) $parts._1) }}
{{- end }}
{{- $rules := list }}
{{- range $group, $resources := $groups }}
{{- $rules = append $rules (dict "apiGroups" (list $group) "operations" (list (first $)) "resources" $resources) }}
{{- end }}
{{- toJson $rules }}
{{- end }}

{{/*
Takes GROUP/RESOURCE. Not empty if the API server drops any change to labels or to the spec that comes
through its status. It does so for Deployments and for every CRD, but for no other kind that Tenure labels.
A kind from the config may belong to an aggregated API server, and so isn't listed.
tests/cluster/subresources.rs tries each subresource.
*/}}
{{- define "tenure.statusKeepsLabels" -}}
{{- if has . (list "apps/deployments" "hive.openshift.io/clusterclaims" "hive.openshift.io/clusterpools") }}true{{ end }}
{{- end }}

{{/*
The selector terms for the namespaces in `enforce`, and for the `others`, as JSON. A mode that is
misspelt counts as `enforce`. In a cluster-wide install it is among the others too, as no one
selector can say "warn, off or unlabelled".
*/}}
{{- define "tenure.modes.selectors" -}}
{{- $key := .constants.names.mode }}
{{- $enforced := list (dict "key" $key "operator" "NotIn" "values" (list "warn" "off")) }}
{{- if .scope }}
{{- dict "enforced" $enforced "others" (list (dict "key" $key "operator" "In" "values" (list "warn" "off"))) | toJson }}
{{- else }}
{{- dict "enforced" (append $enforced (dict "key" $key "operator" "Exists")) "others" (list (dict "key" $key "operator" "NotIn" "values" (list "enforce"))) | toJson }}
{{- end }}
{{- end }}

{{- define "tenure.webhooks.modes" -}}
{{- $context := merge (dict "rules" (include "tenure.modes.rules" . | fromJson) "served" (include "tenure.served" .model | fromJson)) . }}
{{- include "tenure.webhooks.enforce" $context }}
{{- $key := .model.constants.names.mode }}
{{- if not .model.scope }}
{{- include "tenure.webhooks.warn" (merge (dict "name" "unlabelled" "term" (dict "key" $key "operator" "DoesNotExist")) $context) }}
{{- end }}
{{- include "tenure.webhooks.warn" (merge (dict "name" "warn" "term" (dict "key" $key "operator" "In" "values" (list "warn"))) $context) }}
{{- end }}

{{/* The two that fail open, for the namespaces that `term` selects. */}}
{{- define "tenure.webhooks.warn" -}}
{{- /* The path tells a replica whose cache lags which mode the API server sees. */}}
{{- $common := dict "root" .root "path" .path "failsOpen" true "route" (printf "%s/warn" .path) "selector" (append .served.selector .term) }}
{{- $relevant := include "tenure.cel.unlessTaken" (list (include "tenure.cel.objects" .model) .rules.covered .ownership) }}
{{- include "tenure.webhook" (merge (dict "name" .name "rules" .rules.creations "conditions" .served.conditions) $common) }}
{{- include "tenure.webhook" (merge (dict "name" (printf "changes.%s" .name) "rules" .rules.changes "conditions" (merge (dict "relevant" $relevant) .served.conditions)) $common) }}
{{- end }}

{{/* Those for the namespaces in `enforce`. There they also do the work of the webhook for ECK's operators. */}}
{{- define "tenure.webhooks.enforce" -}}
{{- $model := .model }}
{{- $eck := $model.constants.eck }}
{{- $isOperator := printf "%s && %s" (include "tenure.cel.isResource" $eck.operatorResources) (include "tenure.cel.isOperator" (list "object" $eck)) }}
{{- $relevant := include "tenure.cel.objects" $model }}
{{- $ownership := list }}
{{- range .ownership }}
{{- if .skipsEnforced }}
{{- /* Any change to a template is relevant already, which leaves a workload that is relabelled as an operator. */}}
{{- $relevant = printf "(%s)\n|| (%s && request.operation == 'UPDATE' && !%s)" $relevant $isOperator (include "tenure.cel.isOperator" (list "oldObject" $eck)) }}
{{- else }}
{{- $ownership = append $ownership . }}
{{- end }}
{{- end }}
{{- $relevant = include "tenure.cel.unlessTaken" (list $relevant .rules.covered $ownership) }}

{{- $selector := concat .served.selector (include "tenure.modes.selectors" $model | fromJson).enforced }}
{{- $common := dict "root" .root "path" .path "selector" $selector }}
{{- $creations := merge (dict "name" "enforce" "rules" .rules.creations "conditions" .served.conditions) $common }}
{{- $changes := merge (dict "name" "changes.enforce" "rules" .rules.changes "conditions" (merge (dict "relevant" $relevant) .served.conditions)) $common }}
{{- $hooks := list $creations $changes }}

{{- if has .root.Release.Namespace $model.scope }}
{{- /*
Tenure serves its own namespace, so its own objects go to `itself`, which fails open to let its pods start.
Whatever else is created with its label goes to `namesakes.enforce`.
*/}}
{{- $label := dict "key" "app.kubernetes.io/name" "values" (list "tenure") }}
{{- $isOwn := printf "(request.namespace == %s && object.metadata.?labels[?'app.kubernetes.io/name'].orValue('') == 'tenure' && !(%s))" (toJson .root.Release.Namespace) $isOperator }}
{{- $_ := set $creations "objectSelector" (dict "matchExpressions" (list (merge (dict "operator" "NotIn") $label))) }}
{{- $_ = set $changes.conditions "not-tenure" (printf "!%s" $isOwn) }}
{{- $labelled := merge (dict "objectSelector" (dict "matchExpressions" (list (merge (dict "operator" "In") $label)))) $common }}
{{- $hooks = append $hooks (merge (dict "name" "namesakes.enforce" "rules" .rules.creations "conditions" (dict "not-tenure" (printf "!%s" $isOwn))) $labelled) }}
{{- $hooks = append $hooks (merge (dict "name" "itself" "failsOpen" true "rules" (concat .rules.creations .rules.changes) "conditions" (dict "relevant" $relevant "tenure" $isOwn)) $labelled) }}
{{- end }}
{{- range $hooks }}{{ include "tenure.webhook" . }}{{ end }}
{{- end }}
