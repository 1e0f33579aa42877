{{- if and .Values.networkPolicy.enabled (not .Values.webhooksOnly) }}
{{- if not .Values.networkPolicy.webhookFrom }}{{ fail "networkPolicy.webhookFrom must list the API servers' addresses" }}{{ end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "tenure.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "tenure.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: https}]
    from: {{- toYaml .Values.networkPolicy.webhookFrom | nindent 4 }}
  - ports: [{port: admin}]
    {{- with .Values.networkPolicy.metricsFrom }}
    from: {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
