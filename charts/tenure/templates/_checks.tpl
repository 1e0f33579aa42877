{{/*
The rules for `config` that values.schema.json can't state. Helm has applied that schema by now.
Each check prints a line for each mistake. src/settings has the same rules, and
tests/offline/chart_checks.rs holds the two together.
*/}}

{{- define "tenure.check.sccs" }}
{{- $names := list }}
{{- range $index, $scc := .config.sccs }}
  {{- $path := printf "config.sccs[%d]" $index }}
  {{- if has $scc.metadata.name $names }}
{{ $path }}.metadata.name: another SCC is named {{ quote $scc.metadata.name }}
  {{- end }}
  {{- $names = append $names $scc.metadata.name }}
  {{- include "tenure.check.runAsUser" (list (printf "%s.runAsUser" $path) $scc.runAsUser) }}
  {{- $options := $scc.seLinuxContext.seLinuxOptions | default dict | values | compact }}
  {{- if and $options (ne $scc.seLinuxContext.type "MustRunAs") }}
{{ $path }}.seLinuxContext.seLinuxOptions: has no effect unless type is MustRunAs
  {{- end }}
  {{- range $field := list "fsGroup" "supplementalGroups" }}
    {{- $strategy := get $scc $field | default dict }}
    {{- if and $strategy.ranges (ne (toString $strategy.type) "MustRunAs") }}
{{ $path }}.{{ $field }}.ranges: has no effect unless type is MustRunAs
    {{- end }}
    {{- range $position, $range := $strategy.ranges }}
      {{- if lt (int64 $range.max) (int64 $range.min) }}
{{ $path }}.{{ $field }}.ranges[{{ $position }}].max: is below min
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes (path, strategy). */}}
{{- define "tenure.check.runAsUser" }}
{{- $path := first . }}
{{- $strategy := last . }}
{{- /* To `if`, the ID 0 would be as good as absent. */}}
{{- $has := dict }}
{{- range $key, $value := $strategy }}{{ $_ := set $has $key (not (kindIs "invalid" $value)) }}{{ end }}
{{- range $key, $type := dict "uid" "MustRunAs" "uidRangeMin" "MustRunAsRange" "uidRangeMax" "MustRunAsRange" }}
  {{- if and (get $has $key) (ne $strategy.type $type) }}
{{ $path }}.{{ $key }}: has no effect unless type is {{ $type }}
  {{- end }}
{{- end }}
{{- if and (eq $strategy.type "MustRunAs") (not $has.uid) }}
{{ $path }}.type: MustRunAs needs a uid
{{- end }}
{{- range $key, $other := dict "uidRangeMin" "uidRangeMax" "uidRangeMax" "uidRangeMin" }}
  {{- if and (get $has $key) (not (get $has $other)) }}
{{ $path }}.{{ $key }}: has no effect without {{ $other }}
  {{- end }}
{{- end }}
{{- if and $has.uidRangeMin $has.uidRangeMax (lt (int64 $strategy.uidRangeMax) (int64 $strategy.uidRangeMin)) }}
{{ $path }}.uidRangeMax: is below uidRangeMin
{{- end }}
{{- end }}

{{- define "tenure.check.grants" }}
{{- $names := list }}
{{- range concat (.files.Get "files/sccs.yaml" | fromYamlArray) (.config.sccs | default list) }}
  {{- $names = append $names .metadata.name }}
{{- end }}
{{- range $index, $grant := .config.grants }}
  {{- if and (kindIs "string" $grant.scc) (not (has $grant.scc $names)) }}
config.grants[{{ $index }}].scc: there is no SCC {{ quote $grant.scc }}
  {{- end }}
  {{- range ($grant.podSelector).matchExpressions }}
    {{- if eq (has .operator (list "In" "NotIn")) (empty .values) }}
config.grants[{{ $index }}].podSelector: In and NotIn need values, and the other operators take none
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "tenure.check.sidecars" }}
{{- range $index, $sidecar := .config.sidecars }}
  {{- if not $sidecar.uid }}
config.sidecars[{{ $index }}].uid: a sidecar can't be root
  {{- end }}
{{- end }}
{{- end }}

{{- define "tenure.check.workloads" }}
{{- $builtin := (.files.Get "files/builtin.yaml" | fromYaml).workloads }}
{{- /* For each group and kind, the resource in its first entry. */}}
{{- $resources := dict }}
{{- range $index, $workload := concat $builtin (.config.workloads | default list) }}
  {{- $path := printf "config.workloads[%d]" (sub $index (len $builtin)) }}
  {{- $kind := printf "%s/%s" ($workload.group | default "") $workload.kind }}
  {{- if not (hasKey $resources $kind) }}{{ $_ := set $resources $kind $workload.resource }}{{ end }}
  {{- if ne $workload.resource (get $resources $kind) }}
{{ $path }}.resource: another entry for this kind has the resource {{ get $resources $kind | quote }}
  {{- end }}
  {{- if eq $kind "/Pod" }}
{{ $path }}.kind: a pod is not a workload; pods are judged without an entry
  {{- end }}
{{- end }}
{{- end }}

{{- define "tenure.check.ownership" }}
{{- $builtin := .files.Get "files/builtin.yaml" | fromYaml }}
{{- $builtinRules := concat $builtin.hive $builtin.tapms }}
{{- $names := .data.reservedRuleNames }}
{{- /* For each group and kind, how its first source reads it. */}}
{{- $readings := dict }}
{{- range $index, $rule := concat $builtinRules ((.config.ownership | default dict).rules | default list) }}
  {{- $path := printf "config.ownership.rules[%d]" (sub $index (len $builtinRules)) }}
  {{- if has $rule.name $names }}
{{ $path }}.name: another rule is named {{ quote $rule.name }}
  {{- end }}
  {{- $names = append $names $rule.name }}
  {{- if not $rule.sources }}
{{ $path }}.sources: a rule needs a source
  {{- end }}
  {{- range $position, $source := $rule.sources }}
    {{- $path := printf "%s.sources[%d]" $path $position }}
    {{- $kind := printf "%s/%s" ($source.group | default "") $source.kind }}
    {{- $reading := printf "%s/%s/%t" $source.resource ($source.version | default "") ($source.clusterScoped | default false) }}
    {{- if not (hasKey $readings $kind) }}{{ $_ := set $readings $kind $reading }}{{ end }}
    {{- if ne $reading (get $readings $kind) }}
{{ $path }}.kind: another source of this kind has a different resource, version or scope
    {{- end }}
    {{- if eq $kind "/Pod" }}
{{ $path }}.kind: pods can't hold keys; put the rule on their workload
    {{- end }}
    {{- if not $source.keys }}
{{ $path }}.keys: a source needs a key
    {{- end }}
    {{- if ge $index (len $builtinRules) }}
      {{- range $number, $key := $source.keys }}
        {{- include "tenure.check.keyTemplate" (list (printf "%s.keys[%d]" $path $number) $key) }}
      {{- end }}
      {{- if kindIs "string" $source.holder }}
        {{- include "tenure.check.keyTemplate" (list (printf "%s.holder" $path) $source.holder) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes (path, text with placeholders). */}}
{{- define "tenure.check.keyTemplate" }}
{{- $path := first . }}
{{- $placeholders := regexFindAll `\{[^}]*\}?` (last .) -1 }}
{{- if not $placeholders }}
{{ $path }}: expected a placeholder such as {.spec.name}
{{- end }}
{{- range $placeholders }}
  {{- $query := regexReplaceAll `^\$+` (. | trimPrefix "{" | trimSuffix "}" | trim) "" }}
  {{- if not (hasSuffix "}" .) }}
{{ $path }}: a { is never closed
  {{- else if not (regexMatch `^\.[A-Za-z0-9_]` $query) }}
{{ $path }}: {{ quote $query }} must start with a field, as {.spec.name} does
  {{- else if contains "$" $query }}
{{ $path }}: {{ quote $query }} may refer only to @ in a filter
  {{- else if not (include "tenure.isJsonPath" $query) }}
{{ $path }}: {{ quote $query }} is not JSONPath; write a key with dots, dashes or slashes as ['example.com/name']
  {{- end }}
{{- end }}
{{- end }}

{{/*
Prints "true" if its argument, which has no leading $, is JSONPath (RFC 9535).

The grammar nests, which one regular expression can't follow. So each valid innermost part is
replaced by a mark, again and again, until only the outermost segments are left. The marks are
characters that JSONPath allows only inside a string:
  #  a string                        ;  brackets that select one value
  %  a test in parentheses           ^  other brackets
  ~  a function that gives a value   `  a function that gives true or false
*/}}
{{- define "tenure.isJsonPath" }}
{{- $escape := `\\([bfnrt/\\]|u([0-9A-CEFa-cef][[:xdigit:]]{3}|[Dd][0-7][[:xdigit:]]{2}|[Dd][89ABab][[:xdigit:]]{2}\\u[Dd][C-Fc-f][[:xdigit:]]{2}))` }}
{{- $string := printf `'([^'\\\x00-\x1f]|\\'|%[1]s)*'|"([^"\\\x00-\x1f]|\\"|%[1]s)*"` $escape }}
{{- /* The binary's parser allows spaces inside a name. */}}
{{- $name := `[A-Za-z_[:^ascii:]](\s*[\w[:^ascii:]])*` }}
{{- $integer := `(0|-?[1-9][0-9]{0,14})` }}
{{- $segments := printf `(\s*(\.\.?(%s|\*)|(\.\.)?[;^]))*` $name }}
{{- $value := printf `((%s|-0)(\.[0-9]+)?([eE][-+]?[0-9]+)?|#|true|false|null|~|@(\s*(\.\s*%s|;))*)` $integer $name }}
{{- $test := printf `(%[1]s\s*(==|!=|<=?|>=?)\s*%[1]s|(!\s*)?(@%[2]s|[%%~\x60]))` $value $segments }}
{{- $tests := printf `%[1]s(\s*(&&|\|\|)\s*%[1]s)*` $test }}
{{- $argument := printf `\s*(%s|@%s)\s*` $value $segments }}
{{- $selector := printf `\s*(#|\*|%[1]s|%[1]s?\s*:\s*%[1]s?\s*(:\s*%[1]s?)?|\?\s*%[2]s)\s*` $integer $tests }}
{{- if not (regexReplaceAll $string . "" | regexMatch `[#;%^~\x60]`) }}
  {{- $text := regexReplaceAll $string . "#" }}
  {{- range regexFindAll `[\[(]` $text -1 }}
    {{- $text = regexReplaceAll (printf `\[\s*(#|%s)\s*\]` $integer) $text ";" }}
    {{- if regexMatch `[\[(]` $text }}
      {{- $text = regexReplaceAll (printf `((length|value)\(%s|count\(\s*@%s\s*)\)` $argument $segments) $text "~" }}
      {{- $text = regexReplaceAll (printf `(match|search|n?in|none_of|any_of|subset_of)\(%[1]s,%[1]s\)` $argument) $text "`" }}
      {{- $text = regexReplaceAll (printf `([^a-z])\(\s*%s\s*\)` $tests) $text "${1}%" }}
      {{- $text = regexReplaceAll (printf `\[%[1]s(,%[1]s)*\]` $selector) $text "^" }}
    {{- end }}
  {{- end }}
  {{- if regexMatch (printf "^%s$" $segments) $text }}true{{ end }}
{{- end }}
{{- end }}

{{- define "tenure.check.durations" }}
{{- $ownership := .config.ownership | default dict }}
{{- $certs := .config.certs | default dict }}
{{- $written := dict "shutdownDelay" .config.shutdownDelay "ownership.requestLimit" $ownership.requestLimit }}
{{- $seconds := dict }}
{{- range $key, $default := .data.defaultSeconds }}
  {{- $_ := set $written (printf "certs.%s" $key) (get $certs $key) }}
  {{- $_ = set $seconds (printf "certs.%s" $key) $default }}
{{- end }}

{{- range $key, $text := $written }}
  {{- if $text }}
    {{- $sum := 0.0 }}
    {{- range regexFindAll `[0-9.]+[^0-9.]+` (replace " " "" $text) -1 }}
      {{- $number := regexFind `[0-9.]+` . }}
      {{- $unit := get $.data.secondsInUnit (trimPrefix $number .) }}
      {{- $sum = addf $sum (mulf $number $unit) }}
      {{- /* The binary takes a fraction of an hour or more only in whole seconds, and others in whole nanoseconds. */}}
      {{- $steps := ternary $unit (mulf $unit 1e9) (ge $unit 3600.0) }}
      {{- $fraction := mulf (printf "0%s" (regexFind `\.[0-9]+` $number)) $steps }}
      {{- if or (ne $fraction (floor $fraction)) (and (eq $steps 1.0) (contains "." $number)) }}
config.{{ $key }}: invalid value {{ quote $text }}; write the fraction in a smaller unit
      {{- end }}
    {{- end }}
    {{- $_ := set $seconds $key $sum }}
  {{- end }}
{{- end }}

{{- if $ownership.requestLimit }}
  {{- $limit := get $seconds "ownership.requestLimit" }}
  {{- if or (lt $limit 1.0) (gt $limit 3600.0) }}
config.ownership.requestLimit: must be from 1s to 1h
  {{- end }}
{{- end }}
{{- $settleTime := get $seconds "certs.settleTime" }}
{{- $leafLifetime := get $seconds "certs.leafLifetime" }}
{{- $caLifetime := get $seconds "certs.caLifetime" }}
{{- if lt $settleTime 1.0 }}
config.certs.settleTime: must be at least 1s
{{- else if lt $leafLifetime (mulf 4 $settleTime) }}
config.certs.leafLifetime: must be at least four times settleTime
{{- else if lt $caLifetime (mulf 2 $leafLifetime) }}
config.certs.caLifetime: must be at least twice leafLifetime
{{- else if gt $caLifetime (mulf 36500 .data.secondsInUnit.d) }}
config.certs.caLifetime: must be at most 100 years
{{- end }}
{{- end }}
