package kube_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
)

// A template stands for many manifests of one object: each <a|b|> in it is a choice.
type template string

var innermostChoice = regexp.MustCompile(`<([^<>]*)>`)

// choices picks one manifest of a template.
type choices [64]int

// vary returns choices that differ in about one place out of so many.
func (c choices) vary(random *rand.Rand, oneIn int) choices {
	for i := range c {
		if random.IntN(oneIn) == 0 {
			c[i] = random.IntN(60)
		}
	}
	return c
}

func (t template) with(c choices, name string) string {
	text, n := strings.ReplaceAll(string(t), "$NAME", name), 0
	for innermostChoice.MatchString(text) {
		text = innermostChoice.ReplaceAllStringFunc(text, func(choice string) string {
			options := strings.Split(choice[1:len(choice)-1], "|")
			n++
			return options[c[n]%len(options)]
		})
	}
	return text
}

const (
	anyMetadata = `metadata: {name: $NAME, <labels: {<a: <x|z>,|> tier: web},|> <annotations: {note: <one|two>},|>}, `
	anyPod      = `<serviceAccountName: <a|b>,|> <hostNetwork: true,||> <nodeSelector: {disk: <ssd|hdd>},|> <securityContext: {runAsUser: <1|2>},|>
	  <tolerations: [<{key: a, operator: Exists},|> {key: b}],|> <initContainers: [{name: init, image: "init:1"}],|>
	  <volumes: [{name: v, <emptyDir: {}|configMap: {name: c}|secret: {secretName: s}>}],|>
	  containers: [{name: main, image: "main:<1|2|latest>", <imagePullPolicy: Never,||> <args: [<a|b, c>],|>
	    <env: [<{name: A, value: <a|b>},|> {name: B, <value: b|valueFrom: {fieldRef: {fieldPath: metadata.name}}>}],|>
	    <ports: [{containerPort: <80|81>, <name: http|>}],|> <resources: {<limits|requests>: {cpu: <0.5|"1">}},|>
	    <readinessProbe: {<httpGet: {port: 80}|tcpSocket: {port: 80}>, <periodSeconds: 5|>},|>}, <{name: side, image: "side:1"}|>]`
	anyWorkload = `selector: {matchLabels: {app: $NAME}}, template: {metadata: {labels: {app: $NAME, <v: ` +
		`<a|b>|>}}, spec: {` + anyPod + `}}`
	anyWebhook = `sideEffects: None, admissionReviewVersions: [v1], clientConfig: {<url: "https://127.0.0.1:1"|service: {namespace: $NS, name: hook}>},
	  rules: [{apiGroups: [none.example.com], apiVersions: [v1], operations: [<CREATE|UPDATE>], resources: [things]}],
	  <failurePolicy: Ignore,|> <timeoutSeconds: <3|4>,|> <objectSelector: {matchLabels: {a: <b|c>}},|>`

	gadgets = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.$NS.example.com}, spec: {
	  group: $NS.example.com, scope: Namespaced, names: {kind: Gadget, plural: gadgets},
	  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties:
	      {spec: {type: object, properties: {
	    size: {type: integer, default: 1}, tags: {type: array, x-kubernetes-list-type: set, items: {type: string}},
	    values: {type: object, x-kubernetes-preserve-unknown-fields: true},
	    parts: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [id],
	      items: {type: object, required: [id], properties: {id: {type: string}, weight: {type: integer, default: 5}}}}}}}}}}]}}`
)

// templates are keyed by their resource. They have defaults that follow other fields, unions, and lists of each sort.
var templates = map[string]template{
	"deployments": `{apiVersion: apps/v1, kind: Deployment, ` + anyMetadata +
		`spec: {replicas: <1|2>, <minReadySeconds: 3,|>
	  <strategy: {type: Recreate},|strategy: {rollingUpdate: {maxSurge: 2}},|> ` + anyWorkload + `}}`,
	"statefulsets": `{apiVersion: apps/v1, kind: StatefulSet, ` + anyMetadata + `spec: {replicas: <1|2>, serviceName: s,
	  <updateStrategy: {type: OnDelete},|updateStrategy: {rollingUpdate: {partition: 1}},|> ` + anyWorkload + `}}`,
	"daemonsets": `{apiVersion: apps/v1, kind: DaemonSet, ` + anyMetadata +
		`spec: {<updateStrategy: {type: OnDelete},|> ` + anyWorkload + `}}`,
	"cronjobs": `{apiVersion: batch/v1, kind: CronJob, ` + anyMetadata +
		`spec: {schedule: "@<daily|hourly>", <suspend: true,|> <concurrencyPolicy: Forbid,|>
	  jobTemplate: {spec: {<backoffLimit: 2,|> template: {spec: {restartPolicy: Never, ` + anyPod + `}}}}}}`,
	"services": `{apiVersion: v1, kind: Service, ` + anyMetadata +
		`spec: {<|type: NodePort,|type: LoadBalancer, <externalTrafficPolicy: Local,|>>
	  <sessionAffinity: ClientIP,|> selector: {app: <a|b>, <v: x|>},
	  ports: [{name: http, port: <80|81>, <targetPort: <8080|web>|>}, <{name: dns, port: 53, <protocol: UDP|>}|>]}}`,
	"configmaps": `{apiVersion: v1, kind: ConfigMap, ` + anyMetadata +
		`<data: {<a: <x|z>,|> b: <x|z|"">},|> <binaryData: {c: eA==}|>}`,
	"secrets": `{apiVersion: v1, kind: Secret, ` + anyMetadata +
		`<stringData: {<a: <one|two>,|> b: three},|> <data: {c: <eA==|eQ==>}|>}`,
	"serviceaccounts": `{apiVersion: v1, kind: ServiceAccount, ` + anyMetadata + `<automountServiceAccountToken: ` +
		`<true|false>,|> <imagePullSecrets: [{name: <a|b>}],|> <secrets: [{name: <a|b>}]|>}`,
	"limitranges": `{apiVersion: v1, kind: LimitRange, ` + anyMetadata +
		`spec: {limits: [{type: Container, max: {cpu: <2|3>}, <default: {cpu: 1}|>}]}}`,
	"resourcequotas": `{apiVersion: v1, kind: ResourceQuota, ` + anyMetadata +
		`spec: {hard: {count/things.example.com: <1|2>, <count/others.example.com: 1k|>}}}`,
	"networkpolicies": `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, ` + anyMetadata +
		`spec: {podSelector: {<matchLabels: {a: b}|>},
	  <policyTypes: [Ingress],||> <ingress: [{ports: [{port: <80|81>}]}],|> <egress: [{}],|>}}`,
	"ingresses": `{apiVersion: networking.k8s.io/v1, kind: Ingress, ` + anyMetadata +
		`spec: {<ingressClassName: <a|b>,|> <tls: [{secretName: s}],|>
	  defaultBackend: {service: {name: web, port: {<number: 80|name: http>}}}, <rules: [{host: <a|b>.example.com}]|>}}`,
	"horizontalpodautoscalers": `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, ` + anyMetadata +
		`spec: {maxReplicas: <5|6>, <minReplicas: 2,|>
	  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: other},
	      <behavior: {scaleDown: {stabilizationWindowSeconds: <10|20>}},|>
	  <metrics: [{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 50}}}]|>}}`,
	"poddisruptionbudgets": `{apiVersion: policy/v1, kind: PodDisruptionBudget, ` + anyMetadata +
		`spec: {<minAvailable|maxUnavailable>: <1|"50%">, selector: {matchLabels: {a: <b|c>}}}}`,
	"roles": `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, ` + anyMetadata +
		`<rules: [{apiGroups: [""], resources: [pods], verbs: [<get|get, list>]}]|>}`,
	"rolebindings": `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, ` + anyMetadata +
		`roleRef: {kind: ClusterRole, name: view},
	  <subjects: [{kind: User, name: <a|b>}, <{kind: Group, name: g}|>]|>}`,
	"validatingwebhookconfigurations": `{apiVersion: admissionregistration.k8s.io/v1, kind: ` +
		`ValidatingWebhookConfiguration, ` + anyMetadata +
		`webhooks: [{name: a.example.com, ` + anyWebhook + `}, <{name: b.example.com, ` + anyWebhook + `}|>]}`,
	"gadgets": `{apiVersion: $NS.example.com/v1, kind: Gadget, ` + anyMetadata +
		`spec: {<size: <2|3>,|> <tags: [<a,|> b],|>
	  <values: {<a: {b: <1|2>},|> c: [<1|2>]},|> parts: [<{id: a, <weight: 1|>},|> {id: b, <weight: <1|2>|>}]}}`,
}
