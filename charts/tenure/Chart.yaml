apiVersion: v2
name: tenure
description: Pod security, tenant labels and ownership for shared Kubernetes and OpenShift clusters
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [admission, scc, openshift, multi-tenancy]
