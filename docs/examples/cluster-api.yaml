# One Cluster API cluster for each control plane endpoint.
ownership:
  rules:
  - name: control-plane-endpoint
    sources:
    - group: cluster.x-k8s.io
      kind: Cluster
      resource: clusters
      keys: ["{.spec.controlPlaneEndpoint.host}:{.spec.controlPlaneEndpoint.port}"]
      lowercase: true
