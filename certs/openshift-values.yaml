# Chart values for OpenShift's service CA, which issues the Secret and injects the bundle.
certs:
  issuer: openshift
