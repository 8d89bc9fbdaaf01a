package helmrelease

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

const templates = `
# only a comment
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Values.name | default "web" }}"}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "{{ .Release.Namespace }}",
    namespace: stray}}
---
apiVersion: v1
kind: List
items: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: "{{ .Release.Namespace }}", namespace: kube-system}}]
---
{apiVersion: v1, kind: Secret, metadata: {name: hook, annotations: {helm.sh/hook: "pre-delete,test"}}}
`

func TestListReadsWhatHelmWrote(t *testing.T) {
	helm, kubectl := sandboxtest.Tool(t, "helm"), sandboxtest.Tool(t, "kubectl")
	box, chart := sandboxtest.Start(t, sandbox.Options{NoDNS: true, NoControllers: true}), t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(os.CopyFS(chart, fstest.MapFS{
		"Chart.yaml":         {Data: []byte("{apiVersion: v2, name: app, version: 1.2.3}")},
		"templates/all.yaml": {Data: []byte(templates)},
	}))
	run := func(driver, program, args string) error {
		command := exec.Command(program, strings.Fields(args)...)
		command.Dir, command.Env = chart, append(box.Env(), "HOME="+t.TempDir(), "HELM_DRIVER="+driver)
		if out, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", args, err, out)
		}
		return nil
	}
	must(run("secret", helm, "install shop . --set id=1"))
	must(run("secret", helm, "upgrade shop . --set id=2"))
	if run("secret", helm, "upgrade shop . --set name=IN_VALID") == nil {
		t.Fatal("the upgrade was meant to fail")
	}
	must(run("configmap", helm, "install shop . --namespace kube-public"))
	must(run("", kubectl, "create secret generic other"))
	must(run("", kubectl, "label secret other owner=helm name=shop version=9 status=deployed"))

	client, _, err := kubeapi.NewClients(box.RESTConfig(), "test")
	must(err)
	got, err := List(t.Context(), client, "", "")
	must(err)
	var records []string
	for i, release := range got {
		for _, record := range release.Records {
			records = append(records,
				fmt.Sprint(record.Address(), " ", record.Revision, " ", record.Status, " ", len(record.UID)))
		}
		got[i].Records = nil
		slices.Sort(release.Objects)
	}
	want := func(namespace upup.Key, revision int, values map[string]any) Release {
		return Release{
			Name: "shop", Namespace: string(namespace), Revision: revision, Rendered: revision, Status: Deployed,
			Chart: "app", ChartVersion: "1.2.3", Values: values,
			Objects: []upup.Key{"ClusterRole.rbac.authorization.k8s.io/" + namespace, "ConfigMap/" + namespace + "/web",
				"ServiceAccount/kube-system/" + namespace},
			Hooks: []Hook{{"Secret/" + namespace + "/hook", []string{"pre-delete", "test"}}},
		}
	}
	if diff := cmp.Diff([]Release{want("default", 2, map[string]any{"id": 2.0}), want("kube-public", 1, nil)},
		got); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{
		"Secret/default/sh.helm.release.v1.shop.v1 1 superseded 36",
		"Secret/default/sh.helm.release.v1.shop.v2 2 deployed 36",
		"Secret/default/sh.helm.release.v1.shop.v3 3 failed 36",
		"ConfigMap/kube-public/sh.helm.release.v1.shop.v1 1 deployed 36",
	}, records); diff != "" {
		t.Error(diff)
	}

	must(run("", kubectl, "create secret generic sh.helm.release.v1.bad.v1 --from-literal release=hunter2"))
	must(run("", kubectl, "label secret sh.helm.release.v1.bad.v1 owner=helm name=bad version=1 status=deployed"))
	if _, err := List(t.Context(), client, "default", ""); err == nil ||
		!strings.Contains(err.Error(), "bad.v1: it is damaged") {
		t.Errorf("with a damaged record: %v", err)
	}
	if got, err := List(t.Context(), client, "default", "shop"); err != nil || len(got) != 1 {
		t.Errorf("by name: %v, %v", got, err)
	}
}
