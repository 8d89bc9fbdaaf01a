package v1

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
)

// preamble is three lines long.
const preamble = "apiVersion: clusterctl.dev/v1\nkind: Cluster\nmetadata: {name: prod.example.com}\n"

// loadBody loads a spec whose key "spec" is on line 4.
func loadBody(body string) (*Cluster, error) { return Load("c.yaml", []byte(preamble+"spec: "+body)) }

func mustLoadBody(t *testing.T, body string) *Cluster {
	t.Helper()
	cluster, err := loadBody(body)
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

func TestLoadFillsInDefaults(t *testing.T) {
	cluster := mustLoadBody(t, `
  dns: {zone: Example.COM.}
  api:
  kubernetes: {serviceCIDR: 10.96.0.0/16}
  addons:
    clusterDNS:
    dashboard: {enabled: False}
    zoneDNS: {enabled: no}
`)
	spec := cluster.Spec
	got := []any{
		spec.OwnerID, spec.DNS.Zone, spec.API.PublicName, spec.Kubernetes.Version,
		spec.Kubernetes.ClusterDomain, spec.Addons.ClusterDNS.Provider, spec.Addons.Dashboard == nil,
		spec.Addons.ZoneDNS == nil, cluster.Source("spec.dns.zone"), cluster.Source("spec.addons.clusterDNS.provider"),
	}
	want := []any{"prod.example.com", "example.com", "api.prod.example.com", "1.30", "cluster.local", "CoreDNS", true,
		true, "c.yaml:5", "c.yaml:9"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestScalarsMeanWhatTheFieldWants(t *testing.T) {
	spec := mustLoadBody(t, `
  dns:
    zone: example.com
    records:
      - {name: example.com, type: txt, ttl: 0300, values: [007, 1.10, 1e3, 2024-01-01, no]}
      - {name: a.example.com, type: A, ttl: "600", values: [192.0.2.1]}
  kubernetes: {version: 1.40}
  etcdClusters:
    - {name: main, tls: "Yes", members: [{name: no, address: 10.0.0.1}]}
  addons:
    dashboard:
      resources: {limits: {cpu: 0.5}}
      patches: [{kind: Service, patch: {a: [1, 1.5, true, null, no, 2024-01-01]}}]
`).Spec
	records, dashboard := spec.DNS.Records, spec.Addons.Dashboard
	got := fmt.Sprintln(records[0].Type, records[0].TTL, records[0].Values, records[1].TTL, spec.Kubernetes.Minor(),
		spec.EtcdClusters[0].TLS, spec.EtcdClusters[0].Members[0].Name, new(dashboard.Resources.Limits["cpu"]))
	if want := "TXT 300 [007 1.10 1e3 2024-01-01 no] 600 40 true no 500m\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	if diff := cmp.Diff(map[string]any{"a": []any{int64(1), 1.5, true, nil, "no", "2024-01-01"}},
		dashboard.Patches[0].Patch); diff != "" {
		t.Error(diff)
	}
}

func TestOneMistakeGivesOneError(t *testing.T) {
	const record = "\n  dns:\n    zone: example.com\n    records:\n      - "
	for body, want := range map[string]string{
		"{dns: {zoen: example.com}, api: }": `4: spec.dns.zoen: unknown field: did you ` +
			`mean "zone"?`,
		"{kubernets: , addons: {dashboard: }}": `4: spec.kubernets: unknown field: did you mean ` +
			`"kubernetes"?`,
		"{kubernetes: {service_cidr: 10.0.0.0/8}}": `4: spec.kubernetes.service_cidr: unknown field: ` +
			`did you mean "serviceCIDR"?`,
		"{kubernetes: , addons: {coredns: {enabled: false}}}": `4: spec.addons.coredns: unknown field: did you ` +
			`mean "clusterDNS"?`,
		"\n  dashboard: {}": "5: spec.dashboard: unknown field: it belongs " +
			"under spec.addons",
		"{kubernetes: {flavour: x}}": "4: spec.kubernetes.flavour: unknown field: use " +
			"one of enabled, context,",
		"\n  ownerID: a\n  ownerID: b": "6: spec.ownerID: duplicate key, already " +
			"set on line 5",
		"{ownerID: a b}":       `4: spec.ownerID: "a b" cannot be written`,
		"{ownerID: !secret a}": "4: spec.ownerID: YAML tags are not supported",
		"{\"\\e[2J\": 1}":      "4: spec.\uFFFD[2J: unknown field",
		"{kubernetes: {version: 1.3}}": "4: spec.kubernetes.version: Kubernetes 1.3 is " +
			"not supported",
		"{kubernetes: {version: latest}}": `4: spec.kubernetes.version: "latest" is not a ` +
			`Kubernetes version`,
		"{kubernetes: {serviceCIDR: 10.96.0.1/16}}": "4: spec.kubernetes.serviceCIDR: 10.96.0.1/16 does " +
			"not start at its range's first address: did you mean 10.96.0.0/16?",
		"{kubernetes: {enabled: maybe}}": `4: spec.kubernetes.enabled: "maybe" is not ` +
			`a boolean`,
		"{kubernetes: {enabled: 2}, addons: {dashboard: }}": `4: spec.kubernetes.enabled: "2" is not a boolean`,
		"{kubernetes: , addons: {dashboard: false}}": "4: spec.addons.dashboard: must be a mapping, not true or " +
			"false: write {enabled: false}",
		"{kubernetes: {enabled: false}, addons: {dashboard: }}": "4: spec.addons.dashboard: needs a kubernetes " +
			"section in the spec",
		"{kubernetes: , addons: {dashboard: {resources: {limits: {cpu: 1e-999999999}}}}}": `4: spec.addons.dashboard.resources.limits[cpu]: "1e-999999999" is not a quantity`,
		"{kubernetes: , addons: {metricsServer: {replicas: 99999999999}}}": "" +
			"4: spec.addons.metricsServer.replicas: 99999999999 is too large",
		record +
			"{name: a.example.com, type: CNMAE, values: [a.example]}": `8: spec.dns.records[0].type: unknown value ` +
			`"CNMAE": did you mean "CNAME"?`,
		record +
			"{name: a.example.com, type: TXT, ttl: 1h, values: [a]}": `8: spec.dns.records[0].ttl: "1h" is not a ` +
			`whole number`,
		record +
			"{name: a.example.com, type: TXT, values: a}": "8: spec.dns.records[0].values: must be a list",
		record +
			"{name: a.example.com, type: TXT, values: [a: b]}": "8: spec.dns.records[0].values[0]: must be a single " +
			"value, not a mapping: put quotes",
		record +
			"{name: a.example.com, type: TXT, values: [null]}": "8: spec.dns.records[0].values[0]: is empty",
		record +
			"{name: null, type: TXT, values: [a]}": "8: spec.dns.records[0].name: is required: YAML reads " +
			"null as no value",
		"{manifests: [{name: a, path: a}]}": "4: spec.manifests: needs a kubernetes section in the spec",
		"{kubernetes: , manifests: [{name: a, path: a, url: 'https://example.com/a'}]}": "" +
			"4: spec.manifests[0]: has path and url, but an addon takes one source",
		"{kubernetes: , manifests: [{name: a, url: 'ftp://example.com/a'}]}": "" +
			"4: spec.manifests[0].url: is not an address",
		"{kubernetes: , manifests: [{name: a, url: 'https://me:pw@example.com/a'}]}": "" +
			"4: spec.manifests[0].url: holds a user or a password",
		"{kubernetes: , manifests: [{name: a, path: a, values: {a: 1}}]}": "" +
			"4: spec.manifests[0].values: is only for a chart",
		"{kubernetes: , manifests: [{name: a, path: a, createNamespace: true}]}": "" +
			"4: spec.manifests[0].createNamespace: has no namespace",
		"{kubernetes: , manifests: [{name: a, chart: {}}]}": "" +
			"4: spec.manifests[0].chart: names no chart",
		"{kubernetes: , manifests: [{name: a, chart: {path: a, version: 1}}]}": "" +
			"4: spec.manifests[0].chart: has a path, so",
		"{kubernetes: , manifests: [{name: a, chart: {repository: 'oci://example.com', name: a}}]}": "" +
			"4: spec.manifests[0].chart.version: is required",
		"{kubernetes: , manifests: [{name: a, chart: {path: a}, releaseName: A_b}]}": "" +
			"4: spec.manifests[0].releaseName: \"A_b\" cannot name a release",
		"{kubernetes: , manifests: [{name: a}]}": "" +
			"4: spec.manifests[0]: has no source",
		"{kubernetes: , manifests: [{name: a, path: 'https://example.com/a.yaml'}]}": "" +
			"4: spec.manifests[0].path: is a URL",
		"{kubernetes: , manifests: [{name: a, path: a}, {name: a, path: b}]}": `4: spec.manifests[1].name: "a" is ` +
			`already the name`,
		"{kubernetes: , manifests: [{name: a, path: a, dependsOn: [a]}]}": "" +
			"4: spec.manifests[0].dependsOn[0]: a manifest cannot depend on itself",
		"{kubernetes: , manifests: [{name: a, path: a, dependsOn: [dashboard]}]}": "" +
			"4: spec.manifests[0].dependsOn[0]: the addon dashboard is off",
		"{kubernetes: , manifests: [{name: cni, path: a}, {name: b, path: b, dependsOn: [cin]}]}": `4: spec.manifests[1].dependsOn[0]: no manifest or addon is named "cin": did you mean "cni"?`,
		"{}\n---\nkind: ConfigMap": "6: the file has a second YAML document",
	} {
		_, err := loadBody(body)
		if err == nil || !strings.HasPrefix(err.Error(), "c.yaml:"+want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\ngot  %v\nwant c.yaml:%s", body, err, want)
		}
	}
}

func TestAllMistakesAreReportedInTheFilesOrder(t *testing.T) {
	_, err := Load("c.yaml",
		[]byte("kind: Cluster\nspec:\n  kubernetes:\n    version: old\n    contxt: a\n  ownerID: [a]\n"))
	var got []string
	for _, err := range err.(interface{ Unwrap() []error }).Unwrap() {
		mistake, _ := errors.AsType[FieldError](err)
		got = append(got, fmt.Sprint(mistake.Line, " ", mistake.Path))
	}
	want := []string{"1 apiVersion", "1 metadata.name", "4 spec.kubernetes.version", "5 spec.kubernetes.contxt",
		"6 spec.ownerID"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	_, err = loadBody("{manifests: [" + strings.Repeat("a,", 5000) + "]}")
	if lines := strings.Split(err.Error(), "\n"); len(lines) != field.MaxProblems+1 ||
		!strings.Contains(lines[field.MaxProblems], "stopped after") {
		t.Errorf("got %d lines of errors", len(lines))
	}
}

func TestOtherFilesAreRecognised(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing\n---\n": "the file is empty",
		"hello":            "not a spec",
		"apiVersion: clusterctl.dev/v2\nnew: field":                 "upgrade clusterctl",
		"apiVersion: kops.k8s.io/v1alpha2\nkind: Cluster":           "`clusterctl import kops c.yaml`",
		`[{"apiVersion": "kops/v1alpha2"}]`:                         "`clusterctl import kops c.yaml`",
		"kind: Cluster\nspec: {cloudProvider: aws}":                 "`clusterctl import kops c.yaml`",
		"kubernetes: {master: {}}":                                  "`clusterctl import salt c.yaml`",
		"classes: [a]\nparameters: {}":                              "`clusterctl import salt c.yaml`",
		"apiVersion: cluster.x-k8s.io/v1beta1\nkind: Cluster":       "Cluster API",
		"apiVersion: apps/v1\nkind: Deployment\nspec: {a: 1, b: 2}": "spec.manifests",
	} {
		if _, err := Load("c.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestNameAndVersionAreMadeCanonical(t *testing.T) {
	cluster, err := Load("c.json",
		[]byte(`{"apiVersion": "clusterctl.dev/v1", "kind": "Cluster", "metadata": {"name": "Prod.Bücher.Example."},
		"spec": {"kubernetes": {"version": "v1.34.2+k3s1"}}}`))
	if err != nil {
		t.Fatal(err)
	}
	if got := []string{cluster.Spec.OwnerID, cluster.Spec.Kubernetes.Version}; !reflect.DeepEqual(got, []string{
		"prod.xn--bcher-kva.example", "1.34",
	}) {
		t.Errorf("got %q", got)
	}
}

func FuzzLoad(f *testing.F) {
	for _, spec := range documentedSpecs(f) {
		f.Add(strings.TrimSpace(spec))
	}
	f.Add(preamble + "spec: {kubernetes: &k {}, addons: {dashboard: {<<: *k, patches: [{kind: a, patch: {a: " +
		"[1, .inf]}}]}}}")
	f.Fuzz(func(t *testing.T, text string) {
		cluster, err := Load("c.yaml", []byte(text))
		if err == nil {
			if cluster.Spec.OwnerID == "" {
				t.Error("a spec without an owner was accepted")
			}
			return
		}
		for line := range strings.SplitSeq(err.Error(), "\n") {
			if !strings.HasPrefix(line, "c.yaml:") || strings.ContainsRune(line, '\x1b') {
				t.Errorf("an error does not name the file, or is not plain: %q", line)
			}
		}
	})
}
