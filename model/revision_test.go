package model_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/clusterctl/clusterctl/model"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
)

func storedTasks(t *testing.T, cluster *v1.Cluster, graph *upup.Graph) (history.Tasks, map[upup.Key][]upup.Key) {
	t.Helper()
	all, order, store := history.Tasks{}, map[upup.Key][]upup.Key{}, model.Storer(cluster, graph)
	for _, task := range tasks.Of(graph) {
		if stored, ok := store(task); ok {
			all[task.Meta().Key] = stored
		}
		order[task.Meta().Key] = task.Meta().Dependencies()
	}
	return all, order
}

// The file is format 1 as users have stored it. Never rewrite it: a later format gets a file of its own.
func TestTheStoredFormOfTasks(t *testing.T) {
	cluster, err := v1.Load("cluster.yaml", []byte(`apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: prod.example.com}
spec:
  dns:
    zone: example.com
    records:
      - {name: www.example.com, type: A, valuesFrom: {service: shop/web}}
      - {name: edge.example.com, type: A, valuesFrom: {nodes: {addressType: ExternalIP, selector: edge}}}
  api: {addresses: [192.0.2.1]}
  kubernetes: {}
  etcdClusters: [{name: main, members: [{name: a, address: 10.0.0.1}]}]
  manifests:
    - {name: base, path: base.yaml, protect: [{kind: Namespace}]}
    - {name: shop, path: shop.yaml, namespace: shop, dependsOn: [base], restartOnChange: true, hooks: true}
`))
	if err != nil {
		t.Fatal(err)
	}
	graph, err := model.Build(cluster, fstest.MapFS{
		"base.yaml": {Data: []byte(oneLiner("v1", "Namespace", "name: shop", ""))},
		"shop.yaml": {Data: []byte(oneLiner("v1", "Secret", "name: db", "stringData: {password: hunter2}") +
			oneLiner("v1", "Service", "name: web", "") +
			oneLiner("apps/v1", "Deployment", "name: web",
				"spec: {replicas: 2, template: {spec: {containers: [{name: web, envFrom: [{secretRef: "+
					"{name: db}}]}]}}}") +
			oneLiner("batch/v1", "Job", "name: last, annotations: {helm.sh/hook: pre-delete}",
				"spec: {backoffLimit: 1}"))},
	}, ".")
	if err != nil {
		t.Fatal(err)
	}
	stored, order := storedTasks(t, cluster, graph)
	text, _ := json.Marshal(stored)
	golden, err := os.ReadFile("testdata/revision-1.json")
	var compact bytes.Buffer
	if err != nil || json.Compact(&compact, golden) != nil {
		t.Fatal("the golden file cannot be read:", err)
	}
	if diff := cmp.Diff(compact.String(), string(text)); diff != "" || strings.Contains(string(text), "aHVudGVy") {
		t.Errorf("the stored form has changed, or holds the password (-want +got)\n%s", diff)
	}

	var read history.Tasks
	if err := json.Unmarshal(compact.Bytes(), &read); err != nil {
		t.Fatal(err)
	}
	types := kube.Types()
	maps.Copy(types, dns.Types())
	restored, err := model.Restore(cluster, read, "revision 1", types)
	if err != nil {
		t.Fatal(err)
	}
	again, orderAgain := storedTasks(t, cluster, restored)
	const hook = "Job.batch/shop/last@pre-delete" // it never runs, so it has no place in the order
	order[hook] = orderAgain[hook]
	secret := stored["Secret/shop/db"]
	secret.Sensitive = nil // It was restored without its values, so it has none to store.
	stored["Secret/shop/db"] = secret
	if diff := cmp.Diff(stored, again) + cmp.Diff(order, orderAgain); diff != "" {
		t.Errorf("the restored graph differs (-stored +restored)\n%s", diff)
	}
}
