apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: é}} # old
- apiVersion: v1
  kind: Pod
  metadata: {name: p}
  spec:
    securityContext:
      runAsUser: 5
      runAsNonRoot:
      fsGroup: 5
      supplementalGroups:
      - 7 # share
    initContainers: [{name: root, securityContext: {runAsUser: 0}}]
    containers:
    - name: a
    - {name: b, securityContext: {runAsUser: 6, runAsNonRoot: false}}
    volumes: [{name: v, persistentVolumeClaim: {claimName: c}}]
