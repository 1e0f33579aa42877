# Tenure's config file, key for key. docs/config.md has the reference.
config: {}

# Namespaces that Tenure never judges, so that a cluster can start without it. A trailing * matches
# a prefix. kube-system, kube-public, kube-node-lease, the release's own namespace and, on OpenShift,
# openshift and openshift-* are always exempt.
exemptNamespaces:
- calico-apiserver
- calico-system
- cert-manager
- cilium
- cilium-system
- kube-flannel
- local-path-storage
- longhorn-system
- metallb-system
- openebs
- rook-ceph
- tigera-operator

image:
  # `make image` builds it; push it to a registry of your own.
  repository: tenure
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2
logLevel: info

# What happens in `enforce` namespaces, to namespaces and to claims while Tenure is down.
# Ignore keeps the cluster writable, and admits anything meanwhile.
failurePolicy: Fail
timeoutSeconds: 10

certs:
  # tenure, cert-manager, openshift or static. See docs/certificates.md.
  issuer: tenure
  # The TLS Secret of an outside issuer. Empty means <name>-tls.
  secretName: ""
  # For cert-manager: the Issuer or ClusterIssuer.
  issuerRef: {}
  # For static: the CA's certificate, as PEM.
  caBundle: ""
  # A ConfigMap whose ca.crt must have signed the certificate of every caller.
  clientCaConfigMap: ""

# With config.namespaces set: render only the webhook configurations, for an administrator.
webhooksOnly: false

# A private GKE cluster's firewall lets its control plane reach only this port and 443.
port: 10250
adminPort: 8080
service:
  port: 443

# For a control plane that can't reach pod addresses. The kubelet has 10250, so set `port` too.
hostNetwork: false

# A FlowSchema and a priority level, so that Tenure's calls don't queue behind the requests that wait for them.
flowControl:
  enabled: true

networkPolicy:
  enabled: false
  # Who may call the webhook: the API servers' addresses, as NetworkPolicy peers. Required.
  webhookFrom: []
  # Who may read the metrics. Empty means anyone.
  metricsFrom: []

# A CronJob that puts the audit's findings in Events and PolicyReports. See docs/audit.md.
audit:
  # Unset, it is on in a cluster-wide install, and off in a scoped one.
  # enabled: true
  # Events last an hour, so it must run at least every 20 minutes for them to stay.
  schedule: "*/10 * * * *"
  # Empty means requests of 50m and 64Mi, and a limit of 512Mi.
  resources: {}

serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Where your people read docs/operations.md. Each alert links to its section there.
  runbookUrl: docs/operations.md
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# docs/performance.md has the measurements behind these.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 384Mi

# Empty means a class of the chart's own, or none in a scoped install.
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
