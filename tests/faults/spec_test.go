package faults

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing/fstest"
)

const zone = "example.com"

// spec is one state of a cluster. Each number picks a variant of something, and 0 leaves it out.
type spec struct {
	API        int // placeholders (also for 0), addresses, other addresses, a host name
	Records    [4]int
	Etcd       int
	ClusterDNS int
	Settings   [2]int // ConfigMaps: one in a namespace of ours, one in a foreign one
	Secret     int    // variant 3 has another type, which takes a replacement
	Web        int    // a Deployment, its account and role, its Service, and a record with that Service's address
	Widget     int    // a CRD, a webhook for it that Web serves, and an instance

	// Chart is the version of a chart, which then takes the place of all the above.
	Chart int
	// Files, if set, is the whole folder.
	Files *fstest.MapFS
	// Delete asks for the removal of everything instead.
	Delete bool
	// Consent allows destructive changes.
	Consent bool
}

// mutate returns the next spec of a random sequence.
func (s spec) mutate(random *rand.Rand) spec {
	for _, variant := range []*int{
		&s.API, &s.Records[0], &s.Records[1], &s.Records[2], &s.Records[3], &s.Etcd, &s.ClusterDNS,
		&s.Settings[0], &s.Settings[1], &s.Secret, &s.Web, &s.Widget,
	} {
		if random.IntN(2) == 0 {
			*variant = random.IntN(4)
		}
	}
	s.Delete, s.Consent = !s.Delete && random.IntN(8) == 0, true
	return s
}

func (s spec) command() []string {
	args := []string{"update"}
	if s.Delete {
		args = []string{"delete"}
	}
	if s.Consent {
		args = append(args, "--allow-destructive")
	}
	return args
}

func (s spec) files() fstest.MapFS {
	if s.Files != nil {
		return *s.Files
	}
	if s.Chart > 0 {
		return chartFiles(s.Chart)
	}
	return fstest.MapFS{"cluster.yaml": {Data: []byte(s.cluster())}, "app.yaml": {Data: []byte(s.manifests())}}
}

func (s spec) cluster() string {
	var records []string
	for i, variant := range s.Records {
		data := []string{"", "type: A, values: [192.0.2.1, 192.0.2.2]",
			"type: A, ttl: 600, values: [192.0.2.2, 192.0.2.3]", "type: CNAME, values: [lb.example.net]"}
		if variant > 0 {
			records = append(records, fmt.Sprintf("{name: host%d.example.com, %s}", i, data[variant]))
		}
	}
	if s.Web > 0 {
		records = append(records, "{name: web.example.com, type: A, valuesFrom: {service: shop/web}}")
	}
	etcd := ""
	if s.Etcd > 0 {
		etcd = fmt.Sprintf("{name: main, members: [{name: a, address: 10.0.0.1}, {name: b, address: 10.0.0.2}, "+
			"{name: c, address: 10.0.1.%d}]}", s.Etcd)
	}
	api := []string{"", "addresses: [198.51.100.1]", "addresses: [198.51.100.2], internalAddresses: [10.0.0.9]",
		"loadBalancer: {address: lb.example.net}"}
	addons := []string{"", "clusterDNS: {replicas: 2}", "clusterDNS: {replicas: 2, upstreams: [192.0.2.53]}",
		"clusterDNS: {replicas: 2, provider: KubeDNS}"}
	return fmt.Sprintf(`apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: prod.example.com}
spec:
  dns: {zone: %s, records: [%s]}
  api: {%s}
  kubernetes: {serviceCIDR: 10.96.0.0/16}
  etcdClusters: [%s]
  addons: {%s}
  manifests: [{name: app, path: app.yaml, namespace: shop}]
`, zone, strings.Join(records, ", "), api[s.API], etcd, addons[s.ClusterDNS])
}

func (s spec) manifests() string {
	text := "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n"
	add := func(variant int, documents string) {
		if variant > 0 {
			text += "---" + strings.ReplaceAll(documents, "VARIANT", fmt.Sprint(variant)) + "\n"
		}
	}
	add(s.Settings[0], ` {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {keyVARIANT: value}}`)
	add(s.Settings[1],
		` {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: default}, data: {key: vVARIANT}}`)
	add(s.Secret, fmt.Sprintf(` {apiVersion: v1, kind: Secret, metadata: {name: key}, type: example.com/v%d, `+
		`stringData: {key: vVARIANT}}`, s.Secret/3))
	add(s.Web, web)
	add(s.Widget, widget)
	add(min(s.Web, s.Widget), webhook)
	return text
}

const web = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: web}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, namespace: shop, name: web}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {serviceAccountName: web, containers: [{name: web, image: "web:VARIANT"}]}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 443, targetPort: 800VARIANT}]}`

const widget = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object,
      x-kubernetes-preserve-unknown-fields: true}}}]
---
{apiVersion: example.com/v1, kind: Widget, metadata: {name: one}, spec: {size: VARIANT}}`

const webhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: widgets}
webhooks:
  - name: widgets.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: shop, name: web}}
    rules: [{operations: ["*"], apiGroups: [example.com], apiVersions: [v1], resources: [widgets]}]`
