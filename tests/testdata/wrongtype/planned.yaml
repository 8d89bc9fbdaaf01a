# These are never applied: the server would call their backend.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: checks}
webhooks:
  - name: checks.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    matchPolicy: Exact
    clientConfig: {caBundle: Cg==, service: {namespace: shop, name: web}}
    objectSelector: {matchExpressions: [{key: a, operator: NotIn, values: [b]}]}
    namespaceSelector: {matchLabels: {team: a}}
    rules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [widgets], scope: Namespaced}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.metrics.example.com}
spec: {group: metrics.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, caBundle: "", service: {namespace: shop, name: web}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Gadget, plural: gadgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {caBundle: "", service: {namespace: shop, name: web}}}}
---
apiVersion: example.com/v1
kind: Gadget
metadata:
  name: first
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "1"}
  ownerReferences: [{apiVersion: v1, kind: Namespace, name: shop, uid: a}]
