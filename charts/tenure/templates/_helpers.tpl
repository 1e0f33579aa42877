{{- define "tenure.name" -}}
{{ ternary .Release.Name (printf "%s-tenure" .Release.Name) (contains "tenure" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{/* The name of cluster-scoped objects, which several scoped installs must not share. */}}
{{- define "tenure.clusterName" -}}
{{ include "tenure.name" . }}{{ if (.Values.config).namespaces }}.{{ .Release.Namespace }}{{ end }}
{{- end }}

{{- define "tenure.selector" -}}
app.kubernetes.io/name: tenure
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tenure.labels" -}}
{{ include "tenure.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object that has the release's name and namespace. */}}
{{- define "tenure.metadata" -}}
name: {{ include "tenure.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "tenure.labels" . | nindent 2 }}
{{- end }}

{{- define "tenure.image" -}}
{{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}

{{- define "tenure.tlsSecret" -}}
{{ .Values.certs.secretName | default (printf "%s-tls" (include "tenure.name" .)) }}
{{- end }}

{{/* The platform, with `auto` settled here so that the webhooks and the server can't disagree. */}}
{{- define "tenure.platform" -}}
{{- $platform := (.Values.config).platform | default "auto" }}
{{- if eq $platform "auto" }}
{{- $platform = "kubernetes" }}
{{- range (.Files.Get "files/constants.json" | fromJson).signsOfOpenShift }}
{{- if $.Capabilities.APIVersions.Has . }}{{ $platform = "openshift" }}{{ end }}
{{- end }}
{{- end }}
{{- $platform }}
{{- end }}

{{/* The names of the standard SCCs and the config's, as a JSON list. */}}
{{- define "tenure.sccNames" -}}
{{- $names := list }}
{{- range concat (.Files.Get "files/sccs.yaml" | fromYamlArray) ((.Values.config).sccs | default list) }}
{{- $names = append $names .metadata.name }}
{{- end }}
{{- uniq $names | toJson }}
{{- end }}

{{/* tenure.yaml: the value `config`, and what the server must know of the other values. */}}
{{- define "tenure.config" -}}
{{- $config := deepCopy (.Values.config | default dict) }}
{{- $_ := set $config "instance" (include "tenure.name" .) }}
{{- $_ = set $config "platform" (include "tenure.platform" .) }}
{{- $_ = set $config "exemptNamespaces" (concat (.Values.exemptNamespaces | default list) ($config.exemptNamespaces | default list) | uniq | default list) }}
{{- if ne .Values.certs.issuer "tenure" }}
{{- $_ = set $config "certs" (merge ($config.certs | default dict) (dict "dir" "/etc/tenure/tls")) }}
{{- else if $config.namespaces }}
{{- fail "a scoped install can't publish its own CA: set certs.issuer to static, cert-manager or openshift" }}
{{- end }}
{{- if .Values.certs.clientCaConfigMap }}
{{- $_ = set $config "certs" (merge ($config.certs | default dict) (dict "clientCa" "/etc/tenure/client-ca/ca.crt")) }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/* What the webhook rules and the RBAC follow from, as JSON. */}}
{{- define "tenure.model" -}}
{{- $config := include "tenure.config" . | fromYaml }}
{{- $builtin := .Files.Get "files/builtin.yaml" | fromYaml }}
{{- $constants := .Files.Get "files/constants.json" | fromJson }}
{{- $tenancy := $config.tenancy | default dict }}
{{- $ownership := $config.ownership | default dict }}
{{- $isOpenShift := eq $config.platform "openshift" }}

{{- $exempt := concat $constants.systemNamespaces (list .Release.Namespace) $config.exemptNamespaces }}
{{- if $isOpenShift }}{{ $exempt = concat $exempt $constants.openShiftNamespaces }}{{ end }}
{{- $names := list }}
{{- $prefixes := list }}
{{- range ternary (list) (uniq $exempt) (not (empty $config.namespaces)) }}
{{- if hasSuffix "*" . }}{{ $prefixes = append $prefixes (trimSuffix "*" .) }}{{ else }}{{ $names = append $names . }}{{ end }}
{{- end }}

{{- /* YAML reads a bare `off` as false. */}}
{{- $off := list "off" "false" }}
{{- $rules := $ownership.rules | default list }}
{{- range $builtin.tapms }}{{ range .sources }}
{{- $_ := set . "namespace" ($ownership.tapmsNamespace | default .namespace) }}
{{- end }}{{ end }}
{{- range list "hive" "tapms" }}
{{- if not (has (toString (get $ownership .)) $off) }}{{ $rules = concat (get $builtin .) $rules }}{{ end }}
{{- end }}
{{- $sources := dict }}
{{- range $rule := $rules }}
{{- range ternary (list) $rule.sources (has (toString $rule.action) $off) }}
{{- $isClusterScoped := or (.clusterScoped | default false) (has (printf "%s/%s" (.group | default "") .kind) $constants.clusterScopedKinds) }}
{{- if not (and $config.namespaces $isClusterScoped) }}
{{- $id := printf "%s.%s" .resource (.group | default "core") }}
{{- $source := get $sources $id | default (dict "group" (.group | default "") "resource" .resource "version" .version "clusterScoped" $isClusterScoped "templates" (list) "namespaces" (list)) }}
{{- $_ := set $source "templates" (concat $source.templates .keys (compact (list .holder))) }}
{{- $_ = set $source "namespaces" (append $source.namespaces (.namespace | default "") | uniq) }}
{{- $_ = set $sources $id $source }}
{{- end }}
{{- end }}
{{- end }}
{{- /* A pool's approval reads the name of the pool that a claim is for. */}}
{{- if not (has (toString $ownership.hive) $off) }}
{{- $claims := get $sources "clusterclaims.hive.openshift.io" }}
{{- $_ := set $claims "templates" (append $claims.templates "{.spec.clusterPoolName}") }}
{{- end }}

{{- /* By GROUP/RESOURCE. A kind may have several entries. */}}
{{- $workloads := dict }}
{{- range $index, $entry := concat $builtin.workloads ($config.workloads | default list) }}
{{- $id := printf "%s/%s" (.group | default "") .resource }}
{{- $workload := get $workloads $id | default (dict "group" (.group | default "") "resource" .resource "isBuiltIn" (lt $index (len $builtin.workloads)) "templates" (list)) }}
{{- $_ := set $workload "templates" (append $workload.templates .template) }}
{{- $_ = set $workloads $id $workload }}
{{- end }}

{{- dict
  "constants" $constants
  "scope" ($config.namespaces | default list)
  "isOpenShift" $isOpenShift
  "exemptNames" $names
  "exemptPrefixes" $prefixes
  "workloads" $workloads
  "labelled" (ternary $tenancy.resources $builtin.labelled (kindIs "slice" $tenancy.resources))
  "operators" (include "tenure.operators" . | fromJson)
  "managedLabels" (prepend ($tenancy.copyLabels | default list) $constants.names.tenant)
  "capsule" $tenancy.capsule
  "readsCapsule" (or $tenancy.capsule (not (empty $tenancy.copyLabels)))
  "hnc" $tenancy.hncRoot
  "sources" $sources
  "eck" (not (has (toString $ownership.eck) $off))
  "eckConfigMap" ($ownership.eckConfigMap | default $constants.eck.defaultConfigMap)
  | toJson }}
{{- end }}
