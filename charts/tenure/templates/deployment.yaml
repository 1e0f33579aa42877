{{- if not .Values.webhooksOnly }}
{{- $name := include "tenure.name" . }}
{{- $ownsPriorityClass := not (or .Values.priorityClassName (.Values.config).namespaces) }}
{{- if and .Values.hostNetwork (eq (int .Values.port) 10250) }}{{ fail "with hostNetwork, set port: the kubelet has 10250" }}{{ end }}
{{- if gt (len (include "tenure.config" .)) 245760 }}{{ fail "config is past the limit of 240 KiB, as it travels in a pod's annotation" }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tenure.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # API servers learn of a ready pod and of its CA a moment after Helm does.
  minReadySeconds: 3
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "tenure.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "tenure.labels" . | fromYaml) (dict "sidecar.istio.io/inject" "false") .Values.podLabels | toYaml | nindent 8 }}
      {{- /* The config is part of the pod, so that an upgrade that fails leaves the old pods theirs. */}}
      annotations: {{- merge (dict "tenure.dev/config" (include "tenure.config" .) "linkerd.io/inject" "disabled") .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      {{- with .Values.priorityClassName | default (ternary $name "" $ownsPriorityClass) }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- range $key, $value := dict "imagePullSecrets" .Values.image.pullSecrets "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations "affinity" .Values.affinity }}
      {{- with $value }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
      {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
      - topologyKey: {{ . }}
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "tenure.selector" $ | nindent 12 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: tenure
        image: {{ include "tenure.image" . }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
        - serve
        - --config=/etc/tenure/config/tenure.yaml
        - --listen=:{{ .Values.port }}
        - --admin-listen=:{{ .Values.adminPort }}
        - --log-level={{ .Values.logLevel }}
        {{- /* With a cluster, Helm knows its kinds and not only its groups. */}}
        {{- if and (eq ((.Values.config).platform | default "auto") "auto") (not (.Capabilities.APIVersions.Has "v1/Namespace")) }}
        env:
        - {name: TENURE_PLATFORM_IS_GUESSED, value: "true"}
        {{- end }}
        ports:
        - {name: https, containerPort: {{ .Values.port }}}
        - {name: admin, containerPort: {{ .Values.adminPort }}}
        readinessProbe:
          httpGet: {path: /readyz, port: admin}
          periodSeconds: 2
          timeoutSeconds: 2
        livenessProbe:
          httpGet: {path: /livez, port: admin}
          periodSeconds: 10
          timeoutSeconds: 5
        resources: {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: config, mountPath: /etc/tenure/config, readOnly: true}
        {{- if ne .Values.certs.issuer "tenure" }}
        - {name: tls, mountPath: /etc/tenure/tls, readOnly: true}
        {{- end }}
        {{- if .Values.certs.clientCaConfigMap }}
        - {name: client-ca, mountPath: /etc/tenure/client-ca, readOnly: true}
        {{- end }}
      volumes:
      - name: config
        downwardAPI:
          items:
          - {path: tenure.yaml, fieldRef: {fieldPath: "metadata.annotations['tenure.dev/config']"}}
      {{- if ne .Values.certs.issuer "tenure" }}
      - {name: tls, secret: {secretName: {{ include "tenure.tlsSecret" . }}}}
      {{- end }}
      {{- with .Values.certs.clientCaConfigMap }}
      - {name: client-ca, configMap: {name: {{ quote . }}}}
      {{- end }}
{{- /* With one replica, a budget could only block a node's drain. */}}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "tenure.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tenure.selector" . | nindent 6 }}
{{- end }}
{{- if $ownsPriorityClass }}
---
{{- /* The highest value outside the system classes, which GKE keeps for kube-system. */}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $name }}
  labels: {{- include "tenure.labels" . | nindent 4 }}
value: 1000000000
description: For Tenure, without which no pod starts in an enforced namespace.
{{- end }}
{{- end }}
