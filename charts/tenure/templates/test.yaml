{{- /* `helm test` runs the probe. Its account may apply one ConfigMap, which nothing reads. */}}
{{- if not .Values.webhooksOnly }}
{{- $name := include "tenure.name" . }}
{{- /* With Tenure's own labels, the Service and the disruption budget would select the pod. */}}
{{- $labels := merge (dict "app.kubernetes.io/name" "tenure-test") (include "tenure.labels" . | fromYaml) }}
{{- $metadata := dict "name" (printf "%s-test" $name) "namespace" .Release.Namespace "labels" $labels }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- toYaml $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-probe], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $metadata.name }}}
subjects:
- {kind: ServiceAccount, name: {{ $metadata.name }}, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $metadata.name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (dict "sidecar.istio.io/inject" "false") $labels | toYaml | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
    linkerd.io/inject: disabled
spec:
  serviceAccountName: {{ $metadata.name }}
  restartPolicy: Never
  enableServiceLinks: false
  {{- range $key, $value := dict "imagePullSecrets" .Values.image.pullSecrets "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations }}
  {{- with $value }}
  {{ $key }}: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  containers:
  - name: probe
    image: {{ include "tenure.image" . }}
    imagePullPolicy: {{ .Values.image.pullPolicy }}
    args: [status, --probe={{ $name }}, --namespace={{ .Release.Namespace }}]
    resources:
      requests: {cpu: 10m, memory: 16Mi}
      limits: {memory: 64Mi}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
{{- end }}
