# helm plugin install ./helm-plugin, and then: helm install --post-renderer tenure ...
# Helm doesn't tell a post-renderer the namespace. To name it: --post-renderer-args=--namespace=NAME
apiVersion: v1
type: postrenderer/v1
name: tenure
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
  # A workload that still fails may have a grant that only the cluster knows of.
  # Helm runs this only after the chart has rendered, so empty input is a chart with no objects.
  - command: tenure
    args: [fix, "-", --exit-zero, --allow-empty]
