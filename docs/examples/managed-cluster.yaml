# One namespace for each managed cluster that an annotation names.
ownership:
  rules:
  - name: managed-cluster
    sources:
    - group: ""
      kind: Namespace
      resource: namespaces
      clusterScoped: true
      keys: ["{.metadata.annotations['example.com/managed-cluster']}"]
      lowercase: true
