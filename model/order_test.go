package model_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"pgregory.net/rapid"

	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// ordering is a graph's tasks by short name: "Kind/name".
type ordering map[string]upup.Meta

func shortName(key upup.Key) string {
	kind, _, _ := strings.Cut(key.Type(), ".")
	return kind + "/" + filepath.Base(string(key))
}

func orderingOf(graph *upup.Graph) ordering {
	o := ordering{}
	for _, task := range graph.Tasks() {
		o[shortName(task.Meta().Key)] = task.Meta()
	}
	return o
}

// relations says of each task that the named one follows, directly or not, whether it "needs" it or is only "after" it.
func (o ordering) relations(name string) map[string]string {
	found := map[string]string{}
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		meta := o[queue[0]]
		for i, key := range meta.Dependencies() {
			other := shortName(key)
			if found[other] == "" {
				found[other], queue = "after", append(queue, other)
			}
			if i < len(meta.Needs) {
				found[other] = "needs"
			}
		}
	}
	return found
}

// check takes lines of the form "TASK needs|after|ignores TASK...".
func (o ordering) check(t *testing.T, claims string) {
	t.Helper()
	for line := range strings.Lines(claims) {
		words := strings.Fields(line)
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		relations := o.relations(words[0])
		for _, other := range words[2:] {
			if o[words[0]].Key == "" || o[other].Key == "" {
				t.Errorf("%s or %s is not a task", words[0], other)
			} else if got := relations[other]; got != strings.TrimPrefix(words[1], "ignores") {
				t.Errorf("%s %s %s: got %q", words[0], words[1], other, got)
			}
		}
	}
}

// Each archive has its claims on top, then the spec's fields, then manifests cut down to what bears on order.
func TestOrder(t *testing.T) {
	paths, _ := filepath.Glob("testdata/order/*.txtar")
	if len(paths) == 0 {
		t.Fatal("no archives in testdata/order")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			files := map[string]string{}
			for _, file := range archive.Files {
				files[file.Name] = strings.ReplaceAll(string(file.Data), "\n{", "\n---\n{")
			}
			graph, err := buildWithFiles(files["spec"], files)
			if err != nil {
				t.Fatal(err)
			}
			orderingOf(graph).check(t, string(archive.Comment))
		})
	}
}

func TestOrderOfPublishedManifests(t *testing.T) {
	files := map[string]string{"pool.yaml": oneLiner("metallb.io/v1beta1", "IPAddressPool", "name: pool", "")}
	for _, name := range []string{"metallb-native.yaml", "kube-flannel.yaml"} {
		data, err := os.ReadFile(sandboxtest.Shared(t, "samples", "manifests", name))
		if err != nil {
			t.Fatal(err)
		}
		files[name] = string(data)
	}
	graph, err := buildWithFiles(`manifests:
- {name: pool, path: pool.yaml, namespace: metallb-system}
- {name: metallb, path: metallb-native.yaml}
- {name: flannel, path: kube-flannel.yaml}`, files)
	if err != nil {
		t.Fatal(err)
	}
	orderingOf(graph).check(t, `
		IPAddressPool/pool needs Deployment/controller CustomResourceDefinition/ipaddresspools.metallb.io
		IPAddressPool/pool after ValidatingWebhookConfiguration/metallb-webhook-configuration
		IPAddressPool/pool ignores DaemonSet/speaker
		ValidatingWebhookConfiguration/metallb-webhook-configuration after Deployment/controller
		ValidatingWebhookConfiguration/metallb-webhook-configuration after Service/metallb-webhook-service
		Deployment/controller after Secret/metallb-webhook-cert Role/controller
		Deployment/controller after ClusterRole/metallb-system:controller Namespace/metallb-system
		DaemonSet/kube-flannel-ds after ConfigMap/kube-flannel-cfg ClusterRole/flannel ServiceAccount/flannel
		DaemonSet/kube-flannel-ds ignores Deployment/controller`)
}

func TestRestartOnKeepsOnlyTasks(t *testing.T) {
	const spec = "addons: {externalDNS: {provider: scaleway, domains: [example.com], credentialsSecret: keys}}"
	for fields, want := range map[string][]upup.Key{
		spec: {}, spec + "\nmanifests: [{name: a, path: a.yaml}]": {"Secret/kube-system/keys"},
	} {
		graph, err := buildWithFiles(fields, map[string]string{
			"a.yaml": oneLiner("v1", "Secret", "name: keys, namespace: kube-system", ""),
		})
		if err != nil {
			t.Fatal(err)
		}
		var got []upup.Key
		for _, task := range graph.Tasks() {
			for _, key := range task.(*kube.Manifest).RestartOn {
				if slices.Contains(task.Meta().After, key) {
					got = append(got, key)
				}
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestLargeSetsTakeFewDependencies(t *testing.T) {
	const size = 400
	files := map[string]string{}
	for i := range size {
		files["a.yaml"] += oneLiner("v1", "Service", fmt.Sprintf("name: a%d", i),
			fmt.Sprintf("spec: {clusterIP: 10.96.%d.%d}", i/200, i%200))
		files["b.yaml"] += oneLiner("v1", "Service", fmt.Sprintf("name: b%d", i), "")
	}
	graph, err := buildWithFiles("manifests: [{name: a, path: a.yaml}, {name: b, path: b.yaml, dependsOn: [a]}]", files)
	if err != nil {
		t.Fatal(err)
	}
	o, dependencies := orderingOf(graph), 0
	for _, meta := range o {
		dependencies += len(meta.Dependencies())
	}
	if dependencies > 4*size {
		t.Errorf("%d dependencies for %d objects", dependencies, 2*size)
	}
	for i := range size {
		o.check(t, fmt.Sprintf("Service/b%d needs Service/a0 Service/a%[1]d", i))
	}
}

// randomObject draws from few names, so that objects often refer to each other, across addons and in circles.
func randomObject(t *rapid.T) (identity, document string) {
	pick := func(options ...string) string { return rapid.SampledFrom(options).Draw(t, "") }
	name := func() string { return pick("a", "b") }
	service := func() string { return fmt.Sprintf("{namespace: %s, name: %s}", name(), name()) }
	pod := func() string {
		return fmt.Sprintf("spec: {template: {metadata: {labels: {app: %s}}, spec: {hostNetwork: %s, "+
			"serviceAccountName: %s, volumes: [{secret: {secretName: %s}}]}}}",
			name(), pick("false", "false", "true"), name(), name())
	}
	own, namespace := name(), name()
	var apiVersion, rest string
	kind := pick("Namespace", "Secret", "ServiceAccount", "RoleBinding", "Service", "Deployment", "Job", "CRD",
		"Widget", "APIService", "ValidatingWebhookConfiguration")
	switch kind {
	case "Namespace":
		apiVersion, namespace = "v1", ""
	case "RoleBinding":
		apiVersion, rest = "rbac.authorization.k8s.io/v1", "subjects: [{kind: ServiceAccount, name: "+name()+"}]"
	case "Service":
		apiVersion, rest = "v1", fmt.Sprintf("spec: {selector: {app: %s}, clusterIP: %s}",
			name(), pick("''", "10.96.0.9"))
	case "Deployment":
		apiVersion, rest = "apps/v1", pod()
	case "Job":
		apiVersion, rest = "batch/v1", pod()
	case "CRD":
		apiVersion, kind, namespace = "apiextensions.k8s.io/v1", "CustomResourceDefinition", ""
		rest = "spec: {group: " + own + ", scope: Namespaced, names: {kind: Widget, plural: widgets}, conversion: " +
			"{strategy: Webhook, webhook: {clientConfig: {service: " + service() + "}}}}"
	case "Widget":
		apiVersion, rest = name()+"/v1", "spec: {secretName: "+name()+"}"
	case "APIService":
		apiVersion, namespace, rest = "apiregistration.k8s.io/v1", "", "spec: {group: "+own+
			", version: v1, service: "+service()+"}"
	case "ValidatingWebhookConfiguration":
		apiVersion, namespace = "admissionregistration.k8s.io/v1", ""
		rest = "webhooks: [{clientConfig: {service: " + service() +
			"}, rules: [{operations: [CREATE], resources: ['*'], apiGroups: ['" + pick("*", "", "a", "b") + "']}]}]"
	default:
		apiVersion = "v1"
	}
	return strings.Join([]string{apiVersion, kind, namespace, own}, " "), oneLiner(apiVersion, kind,
		fmt.Sprintf("name: %s, namespace: '%s'", own, namespace), rest)
}

func TestInferenceMakesNoCycleAndKeepsDependsOn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const addons = 4
		objects := map[string]string{}
		for range rapid.IntRange(10, 60).Draw(t, "objects") {
			identity, document := randomObject(t)
			objects[identity] = document
		}
		files, spec, dependsOn := map[string]string{}, "manifests:", map[string]string{}
		for i := range addons {
			addon := fmt.Sprint("m", i)
			if j := rapid.IntRange(0, addons).Draw(t, "dependsOn"); j < i {
				dependsOn["addon "+addon] = fmt.Sprint("m", j)
			}
			files[addon], spec = oneLiner("v1", "ConfigMap", "name: "+addon, ""), fmt.Sprintf(
				"%s\n- {name: %s, path: %[2]s, dependsOn: [%s]}", spec, addon, dependsOn["addon "+addon])
		}
		for _, identity := range slices.Sorted(maps.Keys(objects)) {
			files[fmt.Sprint("m", rapid.IntRange(0, addons-1).Draw(t, "addon"))] += objects[identity]
		}
		graph, err := buildWithFiles(spec, files)
		if err != nil {
			t.Fatal(err)
		}
		needs := map[upup.Key]map[upup.Key]bool{}
		for _, task := range graph.Tasks() {
			meta := task.Meta()
			needs[meta.Key] = map[upup.Key]bool{}
			for i, key := range meta.Dependencies() {
				maps.Copy(needs[meta.Key], needs[key])
				if i < len(meta.Needs) {
					needs[meta.Key][key] = true
				}
			}
		}
		for _, task := range graph.Tasks() {
			for _, other := range graph.Tasks() {
				if a, b := task.Meta(), other.Meta(); dependsOn[a.Group] == other.(*kube.Manifest).Addon &&
					!needs[a.Key][b.Key] {
					t.Fatalf("%s does not wait for %s", a.Key, b.Key)
				}
			}
		}
	})
}
