package kube_test

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// TestTarget runs each scenario under its own owner and in its own namespace. A cluster has one owner at a time, and
// scenarios spend much of theirs waiting, so two API servers take turns with them.
func TestTarget(t *testing.T) {
	idle := make(chan *sandbox.Sandbox, 2)
	for range cap(idle) {
		idle <- sandboxtest.Start(t, sandbox.Options{NoDNS: true})
	}
	for _, scenario := range slices.Concat(driftScenarios, takeoverScenarios, pruneScenarios, faultScenarios,
		raceScenarios, hotfixScenarios, shortcutScenarios, historyScenarios, lossScenarios, operatorScenarios) {
		t.Run(scenario.name, func(t *testing.T) {
			t.Parallel()
			world := <-idle
			t.Cleanup(func() { idle <- world })
			c := &cluster{T: t, world: world, namespace: scenario.name, owner: scenario.name + ".example.com",
				timeout: time.Minute}
			core := dynamic.NewForConfigOrDie(world.RESTConfig()).Resource
			home := c.tasks(`{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}`)[0].(*kube.Manifest).Object
			_, err := core(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}).Create(t.Context(),
				home, metav1.CreateOptions{})
			c.must(err)
			defer func() {
				configMaps := core(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).
					Namespace(metav1.NamespaceSystem)
				if err := configMaps.Delete(t.Context(), "clusterctl-inventory",
					metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
					c.must(err)
				}
			}()
			scenario.run(c)
		})
	}
}

type scenario struct {
	name string
	run  func(*cluster)
}

type cluster struct {
	*testing.T
	world            *sandbox.Sandbox
	namespace, owner string
	timeout          time.Duration
	teardown         bool
	former           []upup.Task
	locked           bool     // plans are made under the lock
	verbose          bool     // plans are shown with their effects and warnings
	user             string   // whom the target acts as, if not the administrator
	only             upup.Key // the address that consents are limited to
}

// kubectl runs a command in the scenario's namespace. Arguments are split at spaces; input goes to standard input.
func (c *cluster) kubectl(args string, input ...string) string {
	c.Helper()
	cmd := exec.Command(sandboxtest.Tool(c.T, "kubectl"),
		append([]string{"-n", c.namespace}, strings.Fields(args)...)...)
	if strings.Contains(args, "-f -") && !strings.HasPrefix(args, "delete") {
		cmd.Args = append(cmd.Args, "--validate=false") // reading the schema would double kubectl's time
	}
	cmd.Env, cmd.Stdin = append(c.world.Env(), "KUBECACHEDIR="+c.world.Kubeconfig+".cache",
		"GOGC=off"), strings.NewReader(c.expand(input))
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		c.Fatalf("kubectl %s: %v\n%s", args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (c *cluster) get(object, path string) string {
	c.Helper()
	return c.kubectl("get " + object + " -o jsonpath=" + path)
}

// objects returns a client for the kind and namespace of an object.
func (c *cluster) objects(like *unstructured.Unstructured, plural string) dynamic.ResourceInterface {
	config := c.world.RESTConfig()
	config.WarningHandler = rest.NoWarnings{}
	return dynamic.NewForConfigOrDie(config).Resource(like.GroupVersionKind().GroupVersion().WithResource(plural)).
		Namespace(like.GetNamespace())
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) expand(documents []string) string {
	return edit("---\n"+strings.Join(documents, "\n---\n"), "$NS", c.namespace, "\t", " ")
}

// tasks makes a task of each document. Each needs the one before it, and "# addon NAME" moves one to another addon.
func (c *cluster) tasks(documents ...string) []upup.Task {
	c.Helper()
	var tasks []upup.Task
	var previous []upup.Key
	for _, document := range documents {
		manifest := &kube.Manifest{Addon: "app", Object: &unstructured.Unstructured{}, Needs: previous,
			DefaultNamespace: c.namespace}
		if err := yaml.Unmarshal([]byte(c.expand([]string{document})), &manifest.Object.Object); err != nil {
			c.Fatal(err)
		}
		if _, addon, moved := strings.Cut(document, "# addon "); moved {
			manifest.Addon, manifest.Needs = strings.TrimSpace(addon), nil
		}
		tasks, previous = append(tasks, manifest), []upup.Key{manifest.Meta().Key}
	}
	return tasks
}

func (c *cluster) plan(tasks []upup.Task, consents ...upup.Consent) *upup.Plan {
	c.Helper()
	config := c.world.RESTConfig()
	config.Impersonate.UserName = c.user
	options := kube.Options{OwnerID: c.owner, Teardown: c.teardown}
	for _, task := range c.former {
		options.Prior = append(options.Prior, task.(kube.Task))
	}
	target, err := kube.NewTarget(kube.Connection{Config: config}, options)
	if err != nil {
		c.Fatal(err)
	}
	c.Cleanup(func() { _ = target.Close(context.Background()) })
	if c.locked {
		_, err := target.Lock(c.Context(), kube.LockOptions{Name: "test"})
		c.must(err)
		defer target.Close(c.Context())
	}
	graph, err := upup.NewGraph(tasks)
	if err != nil {
		c.Fatal(err)
	}
	opts := upup.PlanOptions{Teardown: c.teardown}
	for _, consent := range consents {
		opts.Grants = append(opts.Grants, upup.Grant{Consent: consent, Address: c.only})
	}
	plan, err := upup.NewPlan(c.Context(), graph, opts, upup.Bind("kubernetes", target, 1))
	if err != nil {
		c.Fatal(err)
	}
	return plan
}

// execute returns a line for each outcome that is not Done.
func (c *cluster) execute(plan *upup.Plan) string {
	c.Helper()
	result, err := plan.Execute(c.Context(), upup.ExecuteOptions{Timeout: c.timeout, Grace: 5 * time.Second})
	if err != nil || result.Err != nil {
		c.Fatalf("%v %+v\n%s", err, result, c.show(plan))
	}
	var lines []string
	for _, outcome := range result.Outcomes {
		if outcome.State != upup.Done {
			lines = append(lines, fmt.Sprintf("%s %s: %v", outcome.State, outcome.Step.Address, outcome.Err))
		}
	}
	return strings.Join(lines, "\n")
}

// apply converges on the tasks, checks that the next plan is empty, and returns the plan that it executed.
func (c *cluster) apply(tasks []upup.Task, consents ...upup.Consent) string {
	c.Helper()
	plan := c.plan(tasks, consents...)
	if trouble := c.execute(plan); trouble != "" {
		c.Fatalf("%s\nin the plan:\n%s", trouble, c.show(plan))
	}
	if again := c.plan(tasks); len(again.Changes()) > 0 || !again.Evaluated() {
		c.Fatalf("the second plan is not empty:\n%s\nafter:\n%s", c.show(again), c.show(plan))
	}
	return c.show(plan)
}

// show writes a plan as one line a fact.
func (c *cluster) show(plan *upup.Plan) string {
	var out strings.Builder
	if target := plan.Targets[0]; target.Err != nil || target.Refusal != "" {
		fmt.Fprintf(&out, "target: %v%s\n", target.Err, target.Refusal)
	}
	for _, step := range plan.Steps() {
		switch {
		case step.Err != nil:
			fmt.Fprintf(&out, "error %s: %v\n", step.Address, step.Err)
		case step.Kept != "":
			fmt.Fprintf(&out, "kept %s: %s\n", step.Address, step.Kept)
		case step.Action != upup.NoOp:
			fmt.Fprintf(&out, "%s %s (%s)\n", step.Action, step.Address, step.Why)
		}
		for _, field := range step.Fields {
			if step.Action != upup.Create {
				fmt.Fprintln(&out, strings.TrimRight(fmt.Sprintf("  %s: %s -> %s %s", field.Path, field.Before.Text,
					field.After.Text, field.Manager), " "))
			}
		}
		for _, guard := range step.Guards {
			fmt.Fprintf(&out, "  guard[%s] %s\n", guard.Consent, guard.Reason)
		}
		for _, effect := range slices.Concat(step.Effects, step.Warnings) {
			if c.verbose {
				fmt.Fprintf(&out, "  note: %s\n", effect)
			}
		}
		if step.Unverified != "" {
			fmt.Fprintf(&out, "  unverified: %s\n", step.Unverified)
		}
	}
	return strings.ReplaceAll(strings.TrimSpace(out.String()), "/"+c.namespace+"/", "/")
}

func (c *cluster) preview(tasks []upup.Task) string {
	c.Helper()
	return c.show(c.plan(tasks))
}

func (c *cluster) same(got string, wantLines ...string) {
	c.Helper()
	if diff := cmp.Diff(strings.Join(wantLines, "\n"), got); diff != "" {
		c.Errorf("(-want +got)\n%s\ngot:\n%s", diff, got)
	}
}

func (c *cluster) has(got string, parts ...string) {
	c.Helper()
	for _, part := range parts {
		if absent, negated := strings.CutPrefix(part, "!"); strings.Contains(got, absent) == negated {
			c.Errorf("want %q in:\n%s", part, got)
		}
	}
}

// edit replaces each old text with the new one after it.
func edit(document string, oldNew ...string) string {
	return strings.NewReplacer(oldNew...).Replace(document)
}

const (
	deployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: $NS}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      serviceAccountName: web
      containers:
        - name: web
          image: web:1
          env: [{name: A, value: a}, {name: B, value: b}]
          resources: {requests: {cpu: 0.5, memory: 1024Mi}}
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, emptyDir: {}}]`
	service = `
apiVersion: v1
kind: Service
metadata: {name: web, namespace: $NS}
spec: {selector: {app: web}, ports: [{name: http, port: 80}]}`
	configMap = `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: $NS}, data: {a: "1", b: "2"}}`
	job       = `
apiVersion: batch/v1
kind: Job
metadata: {name: once, namespace: $NS}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: "once:1"}]}}}`
	crd = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.$NS.example.com}
spec:
  group: $NS.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: &schema {openAPIV3Schema: {type: object, properties:
        {spec: {type: object, properties: {size: {type: integer}}}}}}}
    - {name: v2, served: true, storage: false, schema: *schema}`
	widget = `{apiVersion: $NS.example.com/v1, kind: Widget, metadata: {name: w}, spec: {size: 1}}`
)
