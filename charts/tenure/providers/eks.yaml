# Chart values for Amazon EKS: the namespaces of the provider's own add-ons.
# If your values set config.exemptNamespaces too, copy these into that list.
config:
  exemptNamespaces:
  - amazon-*
  - aws-observability
  - aws-secrets-manager
  - opentelemetry-operator-system
