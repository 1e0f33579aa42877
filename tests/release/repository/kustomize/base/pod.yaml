apiVersion: v1
kind: Pod
metadata: {name: base}
spec:
  containers:
  - name: web
    image: example.com/web
    securityContext:
      runAsUser: 999
