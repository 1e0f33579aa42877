{{- /*
Requests wait for Tenure while they hold a seat at the API server. If Tenure's own calls had to queue
for the same seats, a burst from one service account would starve them. These are cluster-scoped, so
in a scoped install an administrator applies them with the webhooks.
*/}}
{{- $isScoped := not (empty (.Values.config).namespaces) }}
{{- if and (dig "enabled" true (.Values.flowControl | default dict)) (eq $isScoped .Values.webhooksOnly) }}
{{- $name := include "tenure.clusterName" . }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "tenure.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    # Seats that are lent come back only after ten seconds, which is a webhook's whole timeout.
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 8, queueLengthLimit: 200}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}
  labels: {{- include "tenure.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: {{ $name }}}
  # Ahead of the schema for all service accounts, at 9000.
  matchingPrecedence: 1000
  distinguisherMethod: {type: ByNamespace}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {name: {{ include "tenure.name" . }}, namespace: {{ quote .Release.Namespace }}}
    resourceRules:
    - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], clusterScope: true, namespaces: ["*"]}
    nonResourceRules:
    - {verbs: ["*"], nonResourceURLs: ["*"]}
{{- end }}
