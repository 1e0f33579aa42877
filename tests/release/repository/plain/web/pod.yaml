apiVersion: v1
kind: Pod
metadata: {name: plain}
spec:
  containers:
  - name: web
    image: example.com/web
    securityContext:
      runAsUser: 999
