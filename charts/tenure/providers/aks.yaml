# Chart values for Azure Kubernetes Service: the namespaces of the provider's own add-ons.
# If your values set config.exemptNamespaces too, copy these into that list.
config:
  exemptNamespaces:
  - acstor
  - aks-*
  - app-routing-system
  - azappconfig-system
  - azure-arc
  - azure-extensions-usage-system
  - azurelustre-system
  - azureml
  - azuresecuritylinuxagent
  - dataprotection-microsoft
  - gatekeeper-system
  - tigera-system
