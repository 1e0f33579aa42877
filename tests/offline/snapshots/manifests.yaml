# Admitted as it is.
apiVersion: v1
kind: Pod
metadata:
  name: plain
spec:
  containers:
  - name: app
    image: app
---
# Admitted with a warning, without its fsGroup.
apiVersion: v1
kind: Pod
metadata:
  name: stripped
spec:
  securityContext:
    fsGroup: 1000
  containers:
  - name: app
    image: app
---
# Denied by two rules.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      hostPID: true
      containers:
      - name: agent
        image: agent
        securityContext:
          runAsUser: 0
