# helm plugin install ./helm-plugin, and then: helm install --post-renderer tenure ...
apiVersion: v1
type: postrenderer/v1
name: tenure
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
  # A workload that still fails may have a grant that only the cluster knows of.
  - command: tenure
    args: [fix, "-", --exit-zero]
