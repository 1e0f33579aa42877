- id: tenure-check
  name: tenure check
  description: Would the cluster admit these manifests?
  language: rust
  entry: tenure check
  # A directory, as a named file is never skipped and a conflict can span files.
  args: [.]
  pass_filenames: false
  files: (\.(ya?ml|json|tpl|tgz)|Kustomization)$
- id: tenure-check-system
  name: tenure check
  description: The same with the `tenure` on your path, so that nothing is compiled
  language: system
  entry: tenure check
  args: [.]
  pass_filenames: false
  files: (\.(ya?ml|json|tpl|tgz)|Kustomization)$
