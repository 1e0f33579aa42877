{{- /* A template, as Helm never upgrades what is in crds/. OpenShift and scoped installs have no Grant objects. */}}
{{- if and (not (.Values.config).namespaces) (ne (include "tenure.platform" .) "openshift") }}
{{- $spec := omit (.Files.Get "files/grants.json" | fromJson) "$comment" }}
{{- $version := first $spec.versions }}
{{- $_ := set $version.schema.openAPIV3Schema.properties.spec.properties.scc "enum" (include "tenure.sccNames" . | fromJsonArray) }}
{{- if semverCompare "<1.31-0" .Capabilities.KubeVersion.Version }}
{{- $_ = unset $version "selectableFields" }}
{{- end }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: grants.tenure.dev
  labels: {{- include "tenure.labels" . | nindent 4 }}
  annotations:
    # Deleting it would delete every Grant.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec: {{ toJson $spec }}
{{- end }}
