# Chart values for Google Kubernetes Engine: the namespaces of the provider's own add-ons.
# If your values set config.exemptNamespaces too, copy these into that list.
config:
  exemptNamespaces:
  - asm-system
  - cnrm-system
  - config-management-*
  - configconnector-operator-system
  - gatekeeper-system
  - gke-*
  - gkebackup
  - gmp-public
  - gmp-system
  - resource-group-system
