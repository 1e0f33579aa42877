# Source: a.yaml
apiVersion: v1
kind: Pod
metadata: &m {name: é}
spec:
  securityContext: # why
    fsGroup: 0x10 # why
    seLinuxOptions:
      # why
      level: "s0"
  containers:
  - <<: *m
    args:
    - |
      text
    securityContext: {runAsUser: !!int 1, privileged: no, seLinuxOptions: {type: 't'}}
--- # next
{apiVersion: v1, kind: Namespace, metadata: {name: default, annotations: {openshift.io/sa.scc.uid-range: 5/5}}}
...
