{{- $name := include "tenure.name" . }}
{{- if .Values.webhooksOnly }}
{{- else if eq .Values.certs.issuer "tenure" }}
{{- /* The replicas fill it. Even an empty `data` would make Helm and Argo CD fight them over it. */}}
apiVersion: v1
kind: Secret
type: Opaque
metadata:
  name: {{ $name }}-certs
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tenure.labels" . | nindent 4 }}
{{- else if eq .Values.certs.issuer "cert-manager" }}
{{- $_ := required "certs.issuer=cert-manager needs certs.issuerRef.name" .Values.certs.issuerRef.name }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "tenure.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "tenure.tlsSecret" . }}
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{- toYaml .Values.certs.issuerRef | nindent 4 }}
{{- end }}
