apiVersion: v1
kind: Pod
metadata: {name: chart}
spec:
  containers:
  - name: web
    image: example.com/web
    securityContext:
      {{- toYaml .Values.securityContext | nindent 6 }}
