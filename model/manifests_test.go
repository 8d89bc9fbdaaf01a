package model_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/clusterctl/clusterctl/model"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// buildWithFiles builds a spec in the folder repo. Its fields are given without indentation, and start on line 6.
func buildWithFiles(fields string, files map[string]string) (*upup.Graph, error) {
	cluster, err := v1.Load("cluster.yaml",
		[]byte("apiVersion: clusterctl.dev/v1\nkind: Cluster\nmetadata: {name: prod.example.com}\nspec:\n"+
			"  kubernetes: {serviceCIDR: 10.96.0.0/16}\n  "+strings.ReplaceAll(fields, "\n", "\n  ")))
	if err != nil {
		return nil, err
	}
	tree := fstest.MapFS{}
	for name, text := range files {
		tree[strings.TrimPrefix("repo/"+name, "repo/../")] = &fstest.MapFile{Data: []byte(text)}
	}
	return model.Build(cluster, tree, "repo")
}

// oneLiner returns a document of one line and its separator.
func oneLiner(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%s}, %s}\n---\n", apiVersion, kind, metadata, rest)
}

func crdOf(kind, scope string) string {
	plural := strings.ToLower(kind) + "s"
	return oneLiner("apiextensions.k8s.io/v1", "CustomResourceDefinition", "name: "+plural+".example.com",
		fmt.Sprintf("spec: {group: example.com, scope: %s, names: {kind: %s, plural: %s}}", scope, kind, plural))
}

func TestManifestNamespaces(t *testing.T) {
	graph, err := buildWithFiles("manifests: [{name: a, path: ./a.yaml, namespace: tools}, {name: b, path: "+
		"../b.yaml}, {name: c, path: /repo/c.yaml}]", map[string]string{
		"a.yaml": oneLiner("v1", "Secret", "name: bare", "") + oneLiner("v1", "Secret",
			"name: own, namespace: other", "") +
			oneLiner("rbac.authorization.k8s.io/v1", "ClusterRole", "name: wide, namespace: other", "") +
			oneLiner("example.com/v1", "Local", "name: x", "") + oneLiner("example.com/v1", "Global",
			"name: x, namespace: other", "") +
			oneLiner("example.com/v1", "Unknown", "name: x", "") + oneLiner("example.com/v1", "Unknown",
			"name: z, namespace: other", ""),
		"../b.yaml": oneLiner("v1", "Secret", "name: bare", ""),
		"c.yaml":    crdOf("Local", "Namespaced") + crdOf("Global", "Cluster"),
	})
	if err != nil {
		t.Fatal(err)
	}
	got := map[upup.Key]string{}
	for _, task := range graph.Tasks() {
		got[task.Meta().Key] = strings.TrimSpace(task.Meta().Source + " " + task.(*kube.Manifest).DefaultNamespace)
	}
	want := map[upup.Key]string{
		"Secret/tools/bare": "a.yaml:1", "Secret/other/own": "a.yaml:3", "Secret/default/bare": "../b.yaml:1",
		"ClusterRole.rbac.authorization.k8s.io/wide": "a.yaml:5",
		"Local.example.com/tools/x":                  "a.yaml:7", "Global.example.com/x": "a.yaml:9",
		"Unknown.example.com/x": "a.yaml:11 tools", "Unknown.example.com/other/z": "a.yaml:13",
		"CustomResourceDefinition.apiextensions.k8s.io/locals.example.com":  "/repo/c.yaml:1",
		"CustomResourceDefinition.apiextensions.k8s.io/globals.example.com": "/repo/c.yaml:3",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestManifestMistakes(t *testing.T) {
	const two = "manifests:\n- {name: a, path: a.yaml}\n- {name: b, path: b.yaml}"
	secret := oneLiner("v1", "Secret", "name: x", "")
	for _, c := range []struct{ spec, a, b, want string }{
		{two, secret, oneLiner("v1", "Secret", "name: x, namespace: default", ""),
			"Secret/default/x is defined twice, in a.yaml:1 and in b.yaml:1"},
		{two, oneLiner("autoscaling/v1", "HorizontalPodAutoscaler", "name: x", ""),
			secret + oneLiner("autoscaling/v2", "HorizontalPodAutoscaler", "name: x", ""),
			"is defined twice, in a.yaml:1 and in b.yaml:3"},
		{two, oneLiner("example.com/v1", "Unknown", "name: x", ""),
			oneLiner("example.com/v2", "Unknown", "name: x, namespace: default", ""),
			"Unknown.example.com/default/x is defined twice, in a.yaml:1 and in b.yaml:1"},
		{"addons: {clusterDNS: {}}\n" + two, secret, oneLiner("v1", "Service", "name: kube-dns, namespace: kube-system",
			""), "in b.yaml:1 and in cluster.yaml:6"},
		{two, "a: b", "", "a.yaml:1: kind is missing"},
		{two, "a: b", "", "cluster.yaml:8: b.yaml holds no object"},
		{"manifests:\n- {name: a, path: a.yaml, dependsOn: [b]}\n- {name: b, path: b.yaml, dependsOn: [a]}", secret,
			secret,
			"cluster.yaml:7: spec.manifests[0].dependsOn: dependency cycle: a -> b -> a"},
	} {
		if _, err := buildWithFiles(c.spec, map[string]string{
			"a.yaml": c.a, "b.yaml": c.b,
		}); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func BenchmarkBuild(b *testing.B) {
	for _, size := range []int{1_000, 10_000} {
		var text strings.Builder
		for i := range size / 2 {
			name := fmt.Sprintf("name: app-%d", i)
			text.WriteString(oneLiner("v1", "ConfigMap", name, "data: {key: value}") + oneLiner("apps/v1", "Deployment",
				name,
				"spec: {template: {spec: {containers: [{name: app, image: app, envFrom: [{configMapRef: {"+
					name+"}}]}]}}}"))
		}
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for b.Loop() {
				if _, err := buildWithFiles("manifests: [{name: a, path: a.yaml}]", map[string]string{
					"a.yaml": text.String(),
				}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
