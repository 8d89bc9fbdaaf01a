package run_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/upup"
)

var (
	splits    = flag.Uint64("splits", 5, "how many random splits of the addons to try")
	splitSeed = flag.Uint64("seed", 1, "the seed of the first")
)

var addonNames = []string{"a", "b", "c", "d"}

// edition is a random spec. Between two, objects come, go, change and move to other addons, and addons come and go.
type edition struct {
	entries map[string]string // the fields of each addon's entry
	files   map[string]string
	addonOf map[string]string // by "Kind/name"
}

func randomEdition(r *rand.Rand) edition {
	e := edition{map[string]string{}, map[string]string{}, map[string]string{}}
	present := slices.DeleteFunc(slices.Clone(addonNames), func(name string) bool {
		return name != "a" && r.IntN(5) == 0
	})
	add := func(apiVersion, kind, name, rest string) {
		if addon := present[r.IntN(len(present))]; r.IntN(4) > 0 {
			e.files[addon] += fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}\n",
				apiVersion, kind, name, rest)
			e.addonOf[kind+"/"+name] = addon
		}
	}
	for i := range 3 {
		name := fmt.Sprint("x", i)
		add("v1", "ConfigMap", name, fmt.Sprintf("data: {k: v%d}", r.IntN(2)))
		add("v1", "Secret", name, fmt.Sprintf("stringData: {k: v%d}", r.IntN(2)))
		add("apps/v1", "Deployment", name,
			fmt.Sprintf(`spec: {selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s}}, `+
				`spec: {containers: [`+
				`{name: c, image: "c:%d", envFrom: [{configMapRef: {name: x%d, optional: true}}, {secretRef: {name: `+
				`x%d, optional: true}}]}]}}}`, name, r.IntN(2), r.IntN(3), r.IntN(3)))
	}
	add("rbac.authorization.k8s.io/v1", "ClusterRole", "only-one-of-its-kind", "rules: []")
	for _, addon := range slices.Sorted(maps.Keys(e.files)) {
		e.entries[addon] = fmt.Sprintf("restartOnChange: %v", r.IntN(4) > 0)
	}
	return e
}

// load writes the edition out, without the source of one addon.
func (e edition) load(t *testing.T, without string) *run.Spec {
	dir, entries := t.TempDir(), []string{}
	files := map[string]string{}
	for _, addon := range slices.Sorted(maps.Keys(e.entries)) {
		entries = append(entries, fmt.Sprintf("{name: %s, path: %[1]s.yaml, %s}", addon, e.entries[addon]))
		files[addon+".yaml"] = e.files[addon]
	}
	delete(files, without+".yaml")
	files["cluster.yaml"] = "{apiVersion: clusterctl.dev/v1, kind: Cluster, metadata: {name: prod.example.com}, " +
		"spec: {kubernetes: {}, manifests: [" + strings.Join(entries, ", ") + "]}}"
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	spec, err := run.Load(filepath.Join(dir, "cluster.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

// stateOf returns the objects with our label and the inventory, without what differs between any two clusters, and
// their UIDs.
func stateOf(t *testing.T, client dynamic.Interface) (state map[string]map[string]any, uids map[string]string) {
	state, uids = map[string]map[string]any{}, map[string]string{}
	for _, query := range [][3]string{
		{"", "configmaps"}, {"", "secrets"}, {"apps", "deployments"}, {"rbac.authorization.k8s.io", "clusterroles"},
		{"", "configmaps", "metadata.name=clusterctl-inventory"},
	} {
		options := metav1.ListOptions{FieldSelector: query[2]}
		if query[2] == "" {
			options.LabelSelector = "clusterctl.dev/owner"
		}
		list, err := client.Resource(schema.GroupVersionResource{Group: query[0], Version: "v1", Resource: query[1]}).
			List(t.Context(), options)
		if err != nil {
			t.Fatal(err)
		}
		for _, object := range list.Items {
			key := object.GetKind() + "/" + object.GetName()
			state[key], uids[key] = object.Object, string(object.GetUID())
			delete(object.Object, "status")
			// More runs make more revisions.
			if data, _ := object.Object["data"].(map[string]any); data["inventory.json"] != nil {
				data["inventory.json"], _, _ = strings.Cut(fmt.Sprint(data["inventory.json"]), `,"revision":`)
			}
			for _, field := range []string{
				"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields",
			} {
				unstructured.RemoveNestedField(object.Object, "metadata", field)
			}
		}
	}
	return state, uids
}

func markOf(object map[string]any) string {
	addon, _, _ := unstructured.NestedString(object, "metadata", "annotations", "clusterctl.dev/addon")
	return addon
}

func TestNarrowedRunsAndAFullOneEndAsOneFullRun(t *testing.T) {
	world := sandboxtest.Start(t, sandbox.Options{NoDNS: true})
	client := dynamic.NewForConfigOrDie(world.RESTConfig())
	for seed := *splitSeed; seed < *splitSeed+*splits; seed++ {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			before, after := randomEdition(r), randomEdition(r)
			all := run.Options{Kubeconfig: world.Kubeconfig, Grants: []upup.Grant{{Consent: upup.AllowMassDeletion}}}
			must := func(result *run.Result, err error) *upup.Plan {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
				return result.Plan
			}
			start := func() {
				must(run.Delete(t.Context(), after.load(t, ""), all))
				must(run.Update(t.Context(), before.load(t, ""), all))
			}
			start()
			must(run.Update(t.Context(), after.load(t, ""), all))
			want, _ := stateOf(t, client)

			start()
			_, firstUIDs := stateOf(t, client)
			names := slices.DeleteFunc(slices.Clone(addonNames), func(name string) bool {
				return before.files[name]+after.files[name] == ""
			})
			r.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
			for rest := names; len(rest) > 0; {
				n := 1 + r.IntN(min(2, len(rest)))
				part, skip := rest[:n], r.IntN(2) == 0
				rest = rest[n:]
				was, _ := stateOf(t, client)
				others := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
					return slices.Contains(part, name)
				})
				// An addon that has left the spec can be named only while it has objects.
				narrow := func(state map[string]map[string]any, skip bool) (opts run.Options) {
					gone := func(name string) bool {
						return after.files[name] == "" && !slices.ContainsFunc(slices.Collect(maps.Values(state)),
							func(o map[string]any) bool { return markOf(o) == name })
					}
					if opts = all; !skip {
						opts.Addons = slices.DeleteFunc(slices.Clone(part), gone)
					}
					if len(opts.Addons) == 0 {
						opts.SkipAddons = slices.DeleteFunc(slices.Clone(others), gone)
					}
					return opts
				}
				must(run.Update(t.Context(), after.load(t, ""), narrow(was, skip)))
				is, _ := stateOf(t, client)
				for _, key := range slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is)) {
					addon := after.addonOf[key]
					if addon == "" {
						addon = markOf(was[key])
					}
					if diff := cmp.Diff(was[key], is[key]); slices.Contains(others, addon) && diff != "" {
						t.Errorf("a run of %v changed %s of addon %s:\n%s", part, key, addon, diff)
					}
				}
				// Without another addon's source, too, nothing is left to do.
				without := ""
				if len(others) > 0 {
					without = others[r.IntN(len(others))]
				}
				if changes := must(run.Plan(t.Context(), after.load(t, without), narrow(is, skip))).
					Changes(); len(changes) > 0 {
					t.Errorf("after a run of %v, and without the source of %q, %s is to change", part,
						without, changes[0].Address)
				}
			}
			must(run.Update(t.Context(), after.load(t, ""), all))
			got, lastUIDs := stateOf(t, client)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("split as %v (-one full run +narrowed runs):\n%s", names, diff)
			}
			for key, uid := range firstUIDs {
				if after.addonOf[key] != "" && lastUIDs[key] != uid {
					t.Errorf("%s was deleted on the way", key)
				}
			}
		})
	}
}
