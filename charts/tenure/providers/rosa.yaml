# Chart values for ROSA and OpenShift Dedicated: the namespaces of the provider's own add-ons.
# If your values set config.exemptNamespaces too, copy these into that list.
config:
  platform: openshift
  exemptNamespaces:
  - dedicated-admin
  - redhat-*
