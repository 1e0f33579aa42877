{{- /*
Runs `tenure audit --publish`. A scoped install has it only on request, as a team can't grant the rights
to reports and to operators' kinds unless it has them. `helm upgrade --reuse-values` brings no `audit` at all.
*/}}
{{- $audit := .Values.audit | default dict }}
{{- $model := include "tenure.model" . | fromJson }}
{{- $isEnabled := ternary $audit.enabled (empty $model.scope) (kindIs "bool" $audit.enabled) }}
{{- if and $isEnabled (not .Values.webhooksOnly) }}
{{- /* A CronJob's name may have 52 characters. */}}
{{- $name := printf "%s-audit" (include "tenure.name" . | trunc 46 | trimSuffix "-") }}
{{- /* With Tenure's own labels, the Service and the disruption budget would select its pods. */}}
{{- $labels := merge (dict "app.kubernetes.io/name" "tenure-audit") (include "tenure.labels" . | fromYaml) }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels }}
{{- $role := dict "root" . "account" $name "labels" $labels }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- toYaml $metadata | nindent 2 }}
{{- include "tenure.role" (merge (dict "name" $name "namespace" .Release.Namespace "rules" (include "tenure.rules.audit.own" .)) $role) }}
{{- range $model.scope }}
{{- $rules := include "tenure.rules.audit.scoped" (list $model .) }}
{{- include "tenure.role" (merge (dict "name" (printf "%s.%s" $name $.Release.Namespace) "namespace" . "rules" $rules) $role) }}
{{- else }}
{{- include "tenure.role" (merge (dict "name" $name "rules" (include "tenure.rules.audit.cluster" $model)) $role) }}
{{- end }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  schedule: {{ $audit.schedule | default "*/10 * * * *" | quote }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 300
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    metadata:
      labels: {{- toYaml $labels | nindent 8 }}
    spec:
      # The next run is the retry.
      backoffLimit: 0
      activeDeadlineSeconds: 1200
      template:
        metadata:
          {{- /* A mesh's proxy would keep the Job from ending. */}}
          labels: {{- merge (dict "sidecar.istio.io/inject" "false") $labels | toYaml | nindent 12 }}
          annotations: {linkerd.io/inject: disabled}
        spec:
          serviceAccountName: {{ $name }}
          restartPolicy: Never
          enableServiceLinks: false
          {{- range $key, $value := dict "imagePullSecrets" .Values.image.pullSecrets "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations }}
          {{- with $value }}
          {{ $key }}: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
          - name: audit
            image: {{ include "tenure.image" . }}
            imagePullPolicy: {{ .Values.image.pullPolicy }}
            args:
            - audit
            - --publish
            - --exit-zero
            {{- range $model.scope }}
            - --namespace={{ . }}
            {{- end }}
            {{- $resources := dict "requests" (dict "cpu" "50m" "memory" "64Mi") "limits" (dict "memory" "512Mi") }}
            resources: {{- $audit.resources | default $resources | toYaml | nindent 14 }}
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: {drop: [ALL]}
{{- end }}
