package tests

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/clusterctl/clusterctl/model"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// changedValues turns on much of what each sample leaves off.
var changedValues = map[string]string{
	"harbor": `{expose: {type: nodePort, tls: {auto: {commonName: harbor.example.com}}}, metrics: {enabled: yes}, enableMigrateHelmHook: true,
		core: {replicas: 3, podAnnotations: {a: b}, secretName: token}, persistence: {persistentVolumeClaim: {registry: {size: 1000000}}}}`,
	"ingress-nginx": `{controller: {kind: DaemonSet, config: {use-gzip: on, worker-processes: 4}, metrics: {enabled: true}, resources: {limits: {cpu: 1}},
		nodeSelector: {disk: ssd}, podLabels: {team: edge}, admissionWebhooks: {certManager: {enabled: true}}}, defaultBackend: {enabled: true}, tcp: {8080: default/web:80}}`,
	"kube-prometheus-stack": `{nodeExporter: {enabled: false}, crds: {upgradeJob: {enabled: true}}, global: {imageRegistry: registry.example.com}, commonLabels: {team: ops},
		grafana: {replicas: 2, persistence: {enabled: true}, grafana.ini: {smtp: {enabled: true}}},
		    kube-state-metrics: {replicas: 2},
		alertmanager: {config: {inhibit_rules: null}}, additionalPrometheusRulesMap: {mine: {groups: [{name: a, rules: []}]}}}`,
	"longhorn": `{ingress: {enabled: true, host: longhorn.example.com}, defaultSettings: {defaultReplicaCount: 2}, ` +
		`networkPolicies: {enabled: true}, persistence: {defaultClass: no}}`,
	"traefik": `{deployment: {replicas: 2}, persistence: {enabled: true}, ports: {web2: {port: 8001, expose: {default: true}}}, ingressRoute: {dashboard: {enabled: true}},
		additionalArguments: [--log.level=DEBUG], resources: {requests: {cpu: 100m}}}`,
}

func TestChartsRenderAsHelmDoes(t *testing.T) {
	t.Parallel()
	helm := sandboxtest.Tool(t, "helm")
	charts, _ := filepath.Glob(filepath.Join(sandboxtest.Shared(t, "samples", "charts"), "*.tgz"))
	own, _ := filepath.Abs("../model/testdata/charts/quirks")
	if len(charts) < len(changedValues) {
		t.Fatalf("found only %q", charts)
	}
	for _, chart := range append(charts, own) {
		variants := map[string]string{"default": "{}"}
		if chart == own {
			// Since 4.2, Helm obeys a parent's null only if the user sets another value of that subchart.
			variants["default"] = "{right: {unused: 1}}"
		}
		for name, values := range changedValues {
			if strings.HasPrefix(filepath.Base(chart), name) {
				variants["changed"] = strings.ReplaceAll(values, "\t", " ")
			}
		}
		for variant, values := range variants {
			t.Run(filepath.Base(chart)+"/"+variant, func(t *testing.T) {
				t.Parallel()
				compareWithHelm(t, helm, chart, values)
			})
		}
	}
}

func compareWithHelm(t *testing.T, helm, chart, values string) {
	cluster, err := v1.Load("cluster.yaml",
		fmt.Appendf(nil, "{apiVersion: clusterctl.dev/v1, kind: Cluster, metadata: {name: prod.example.com}, spec: "+
			"{kubernetes: {version: '1.34'}, manifests: [{name: one, namespace: apps, chart: {path: %q}, "+
			"values: %s}]}}",
			chart, values))
	if err != nil {
		t.Fatal(err)
	}
	graph, err := model.Build(cluster, os.DirFS("/"), ".")
	if err != nil {
		t.Fatal(err)
	}
	got, generated := map[string]any{}, []string{}
	for _, task := range graph.Tasks() {
		m := task.(*kube.Manifest)
		id := flattenObject(got, m.Object)
		for _, pointer := range m.Unknown {
			generated = append(generated, id+string(pointer))
		}
		if len(m.Warnings) > 0 {
			t.Errorf("%s: false alarm: %q", id, m.Warnings)
		}
	}
	want, varying := helmTemplate(t, helm, chart, values), []string{}
	if len(generated) > 0 {
		for field, value := range helmTemplate(t, helm, chart, values) {
			if want[field] != value && got[field] != nil {
				varying, want[field] = append(varying, field), got[field]
			}
		}
	}
	if !maps.Equal(want, got) {
		t.Errorf("-helm +ours:\n%s", cmp.Diff(want, got))
	}
	slices.Sort(varying)
	slices.Sort(generated)
	if diff := cmp.Diff(varying, generated); diff != "" {
		t.Errorf("-differs between two runs of helm +generated:\n%s", diff)
	}
}

func helmTemplate(t *testing.T, helm, chart, values string) map[string]any {
	cmd := exec.Command(helm, "template", "one", chart, "--namespace=apps", "--include-crds", "--skip-tests",
		"--kube-version=1.34.0", "--values=-")
	cmd.Env, cmd.Stdin, cmd.Stderr = []string{
		"HOME=" + t.TempDir(), "GOGC=400",
	}, strings.NewReader("---\n"+values), t.Output()
	text, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	fields := map[string]any{}
	for document := range bytes.SplitSeq(text, []byte("\n---")) {
		var content map[string]any
		if err := utilyaml.Unmarshal(append(slices.Clip(document), '\n'), &content); err != nil {
			t.Fatal(err)
		}
		objects := []any{content}
		if content["kind"] == "List" {
			objects = nested.List(content, "items")
		}
		for _, object := range objects {
			if len(nested.AsMap(object)) > 0 {
				flattenObject(fields, &unstructured.Unstructured{Object: nested.AsMap(object)})
			}
		}
	}
	return fields
}

// flattenObject adds an object's fields, in the form that is sent, and returns the prefix of their keys.
func flattenObject(fields map[string]any, object *unstructured.Unstructured) string {
	object = (&kube.Manifest{Object: object}).Desired()
	id := object.GetKind() + " " + object.GetName() + " "
	if object.GetNamespace() == "apps" { // Helm's client adds it later
		object.SetNamespace("")
	}
	var add func(pointer string, value any)
	add = func(pointer string, value any) {
		switch value := value.(type) {
		case map[string]any:
			fields[pointer] = "a mapping"
			for key, child := range value {
				add(pointer+"/"+strings.ReplaceAll(key, "/", "~1"), child)
			}
		case []any:
			fields[pointer] = "a list"
			for i, child := range value {
				add(fmt.Sprint(pointer, "/", i), child)
			}
		case nil, string:
			if value != nil && value != "" { // the server stores a null in a ConfigMap as empty text
				fields[pointer] = value
			}
		default:
			fields[pointer] = value
		}
	}
	add(id, object.Object)
	return id
}
