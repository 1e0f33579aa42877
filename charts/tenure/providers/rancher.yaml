# Chart values for a cluster that Rancher manages: the namespaces of the provider's own add-ons.
# If your values set config.exemptNamespaces too, copy these into that list.
config:
  exemptNamespaces:
  - cattle-*
  - fleet-default
  - fleet-local
  - fleet-system
  - ingress-nginx
  - rancher-operator-system
  - security-scan
