{{- if not .Values.webhooksOnly }}
apiVersion: v1
kind: Service
metadata: {{- include "tenure.metadata" . | nindent 2 }}
  {{- if eq .Values.certs.issuer "openshift" }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: {{ include "tenure.tlsSecret" . }}
  {{- end }}
spec:
  selector: {{- include "tenure.selector" . | nindent 4 }}
  ports:
  - {name: https, port: {{ .Values.service.port }}, targetPort: https}
  - {name: admin, port: 8080, targetPort: admin}
{{- end }}
