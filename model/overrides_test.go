package model_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/clusterctl/clusterctl/tasks/kube"
)

func TestOverridesOfAnEntry(t *testing.T) {
	pod := `spec: {template: {spec: {initContainers: [{name: i, envFrom: [{secretRef: {name: s}}]}], imagePullSecrets: [{name: pull}],
	  containers: [{name: a, image: "a:1"}, {name: b, image: "b:1"}], volumes: [{name: v, projected: {sources: [{configMap: {name: c}}]}}]}}}`
	objects := oneLiner("apps/v1", "Deployment", "name: web", strings.ReplaceAll(pod, "\t", " ")) + oneLiner("batch/v1",
		"Job", "name: once", strings.ReplaceAll(pod, "\t", " ")) +
		oneLiner("v1", "ConfigMap", "name: c", "data: {a: b}") + oneLiner("v1", "ConfigMap",
		"name: c, namespace: other", "data: {a: b}") +
		oneLiner("v1", "Secret", "name: s", "stringData: {a: hunter2}") + oneLiner("example.com/v1", "Widget",
		"name: w", "spec: {items: [{name: a}], size: 1}")
	chart := map[string]string{
		"chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}",
		"chart/templates/a.yaml": objects + oneLiner("batch/v1", "Job",
			"name: hook, annotations: {helm.sh/hook: pre-install}", "spec: {}"),
		"a.yaml": objects,
	}
	for _, c := range []struct{ fields, want string }{
		{`path: a.yaml, patches: [{kind: deployment, patch: {spec: {template: {spec: {containers: [{name: b, image: ` +
			`"b:2"}]}}}}}]`, `"containers":[{"image":"a:1","name":"a"},{"image":"b:2","name":"b"}]`},
		{`path: a.yaml, patches: [{kind: Job.batch, patch: {spec: {template: {spec: {containers: [{name: a, $patch: ` +
			`delete}]}}}}}]`, `"containers":[{"image":"b:1","name":"b"}]`},
		{`path: a.yaml, patches: [{kind: Widget, patch: {spec: {items: [{name: b}], size: null}}}]`,
			`"spec":{"items":[{"name":"b"}]}}`},
		{`path: a.yaml, patches: [{kind: Widget, jsonPatch: [{op: add, path: /spec/items/-, value: {name: b}}]}]`,
			`"items":[{"name":"a"},{"name":"b"}]`},
		{`path: a.yaml, patches: [{kind: Widget, patch: {spec: {items: [{name: a, $patch: delete}]}}}]`,
			"cluster.yaml:6: spec.manifests[0].patches[0]: Widget w: the patch does not apply: this kind takes a " +
				"JSON merge patch"},
		{`path: a.yaml, patches: [{kind: Widget, patch: {metadata: {name: x}}}]`,
			"cannot change apiVersion, kind, name or namespace"},
		{`path: a.yaml, patches: [{kind: Widget, patch: {metadata: {labels: {a: 1}}}}]`, "is not text"},
		{`path: a.yaml, patches: [{kind: Secret, jsonPatch: [{op: copy, from: /stringData, path: ` +
			`/metadata/annotations}]}]`, "would move or copy a sensitive value"},
		{`path: a.yaml, patches: [{kind: Widget, patch: {spec: {size: 2}}}]`, ", patched at cluster.yaml:6"},
		{`path: a.yaml, patches: [{kind: Widget}]`, "changes nothing"},
		{`path: a.yaml, patches: [{kind: Deployment, name: wbe, patch: {a: b}}]`,
			"patches[0]: matches no object: give the kind and name of one of Deployment web, ConfigMap c"},
		{`path: a.yaml, exclude: [{kind: Service}]`, "cluster.yaml:6: spec.manifests[0].exclude[0]: matches no object"},
		{`path: a.yaml, exclude: [{kind: ConfigMap, namespace: other}]`, "!ConfigMap/other/c"},
		{`path: a.yaml, exclude: [{kind: ConfigMap, namespace: other}]`, "\nConfigMap/default/c "},
		{`path: a.yaml, exclude: [{kind: Job}], protect: [{kind: Job}]`, "protect[0]: matches no object"},
		{`path: a.yaml, exclude: [{kind: Job}, {kind: Deployment}, {kind: ConfigMap}, {kind: Secret}, {kind: Widget}]`,
			"leaves no object"},
		{`path: a.yaml, protect: [{kind: Secret}]`, "\nSecret/default/s protect=true"},
		{`path: a.yaml, restartOnChange: true`,
			"Deployment.apps/default/web protect=false restart=[ConfigMap/default/c Secret/default/s]"},
		{`path: a.yaml, restartOnChange: true`, "Job.batch/default/once protect=false restart=[]"},
		{`chart: {path: chart}, exclude: [{kind: Job, name: hook}]`, `!"name":"hook"`},
		{`chart: {path: chart}, patches: [{kind: Job, name: hook, patch: {spec: {backoffLimit: 7}}}]`,
			`"backoffLimit":7`},
		{`chart: {path: chart}, patches: [{kind: Job, name: hook, patch: {metadata: {annotations: ` +
			`{helm.sh/hook: null}}}}]`, "cannot change a hook's events"},
		{`chart: {path: chart}, protect: [{kind: Job, name: hook}]`, "protect[0]: matches no object"},
	} {
		graph, err := buildWithFiles("manifests: [{name: a, "+c.fields+"}]", chart)
		got := fmt.Sprint(err)
		if err == nil {
			for _, task := range graph.Tasks() {
				m := task.(*kube.Manifest)
				text, _ := json.Marshal(m.Object.Object)
				got += fmt.Sprintf("\n%s protect=%v restart=%v %s %s", m.Meta().Key, m.Protect,
					m.RestartOn, text, m.Source)
			}
		}
		if absent, negated := strings.CutPrefix(c.want, "!"); strings.Contains(got, absent) == negated ||
			err != nil && (negated || strings.Contains(got, "hunter2")) {
			t.Errorf("%s: want %s in:\n%s", c.fields, c.want, got)
		}
	}
}

func TestASensitiveFieldStaysSoWhenAPatchMovesItsItem(t *testing.T) {
	encrypted := newKey(t)("a.yaml",
		"apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n  - name: a\n    env:\n    - {name: "+
			"KEY, value: hunter2}\n", onlyData)
	manifests, err := buildEncrypted(t,
		"path: a.yaml, patches: [{kind: Pod, jsonPatch: [{op: add, path: /spec/containers/0/env/0, value: {name: "+
			"NEW, value: x}}]}]",
		map[string]string{"a.yaml": encrypted}, nil)
	if got := sensitivePaths(manifests)["Pod"]; err != nil || got != "/spec/containers/0/env/1/value" {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestAPatchedFieldIsNoLongerGenerated(t *testing.T) {
	graph, err := buildWithFiles("manifests: [{name: a, chart: {path: chart}, patches: [{kind: Secret, patch: "+
		"{stringData: {a: chosen}}}]}]", map[string]string{
		"chart/Chart.yaml": "{apiVersion: v2, name: chart, version: 1.0.0}",
		"chart/templates/a.yaml": oneLiner("v1", "Secret", "name: s",
			"stringData: {a: {{ randAlpha 9 }}, b: {{ randAlpha 9 }} }"),
	})
	if err != nil {
		t.Fatal(err)
	}
	if m := graph.Tasks()[0].(*kube.Manifest); len(m.Generated) != 1 ||
		fmt.Sprint(m.Generated[0].Path, m.Unknown) != "/data/b[/data/b]" {
		t.Errorf("generated are %v, and unknown %v", m.Generated, m.Unknown)
	}
}
