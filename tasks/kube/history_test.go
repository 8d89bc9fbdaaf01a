package kube_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

var (
	seed      = flag.Uint64("seed", 1, "the seed of the properties")
	histories = flag.Int("histories", 4, "how many objects of each kind go through a random history")
)

// A history is one object's way through three manifests. Between the first two, something else happens to it.
type history struct {
	objects   dynamic.ResourceInterface
	manifests [3]*kube.Manifest
	event     event
	// theirs is set if a controller has added an annotation, which must outlast everything.
	theirs, failed bool
}

// An event is what someone else does to an object. Most make it as the second manifest has it: a hotfix.
type event struct {
	name string
	do   func(*cluster, *history) error
	// needs is the consent that the next run may ask for.
	needs upup.Consent
	// ahead is set if it makes the object as the third manifest has it. Until then it holds more than a new one.
	ahead bool
}

var events = []event{
	{name: "nothing", do: func(*cluster, *history) error { return nil }},
	{name: "kubectl edit", do: patchAs("kubectl-edit", 1)},
	{name: "kubectl patch, overruled", do: patchAs("kubectl-patch", 2), needs: upup.ForceConflicts, ahead: true},
	{name: "k9s", do: patchAs("k9s", 1)},
	{name: "kubectl apply --server-side", do: applyAs("kubectl")},
	{name: "kubectl replace", needs: upup.Adopt, do: func(c *cluster, h *history) error {
		return h.update(c, "kubectl-replace", func(live *unstructured.Unstructured) {
			version := live.GetResourceVersion()
			live.Object = h.manifests[1].Object.DeepCopy().Object
			live.SetResourceVersion(version)
		})
	}},
	{name: "a restore", needs: upup.AllowDestructive, do: func(c *cluster, h *history) error {
		backup := h.live(c)
		backup.SetResourceVersion("")
		backup.SetManagedFields(nil)
		c.must(h.objects.Delete(c.Context(), backup.GetName(), metav1.DeleteOptions{}))
		_, err := h.objects.Create(c.Context(), backup, metav1.CreateOptions{FieldManager: "velero"})
		return err
	}},
	{name: "made by Helm", needs: upup.Adopt, do: func(c *cluster, h *history) error {
		c.must(h.objects.Delete(c.Context(), h.name(), metav1.DeleteOptions{}))
		_, err := h.objects.Create(c.Context(), h.manifests[0].Object, metav1.CreateOptions{FieldManager: "helm"})
		return err
	}},
}

func patchAs(manager string, n int) func(*cluster, *history) error {
	return func(c *cluster, h *history) error {
		first, second := h.manifests[0].Desired(), h.manifests[n].Desired()
		for _, object := range []*unstructured.Unstructured{first, second} { // so that the marks stay
			nested.EnsureMap(object.Object, "metadata", "labels")
			nested.EnsureMap(object.Object, "metadata", "annotations")
		}
		patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(asJSON(first), asJSON(second), asJSON(first))
		c.must(err)
		_, err = h.objects.Patch(c.Context(), h.name(), types.MergePatchType, patch, metav1.PatchOptions{
			FieldManager: manager,
		})
		return err
	}
}

func applyAs(manager string) func(*cluster, *history) error {
	return func(c *cluster, h *history) error {
		_, err := h.objects.Apply(c.Context(), h.name(), h.manifests[1].Object, metav1.ApplyOptions{
			FieldManager: manager, Force: true,
		})
		return err
	}
}

func asJSON(object *unstructured.Unstructured) []byte {
	text, _ := json.Marshal(object.Object)
	return text
}

func (h *history) name() string { return h.manifests[0].Object.GetName() }

func (h *history) live(c *cluster) *unstructured.Unstructured {
	live, err := h.objects.Get(c.Context(), h.name(), metav1.GetOptions{})
	c.must(err)
	return live
}

func (h *history) update(c *cluster, manager string, change func(*unstructured.Unstructured)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live := h.live(c)
		change(live)
		_, err := h.objects.Update(c.Context(), live, metav1.UpdateOptions{FieldManager: manager})
		return err
	})
}

func (h *history) fail(c *cluster, format string, args ...any) {
	c.Helper()
	if !h.failed {
		c.Errorf("%s, with %q after the first manifest: %s\n%s\n%s\n%s", h.name(), h.event.name,
			fmt.Sprintf(format, args...),
			asJSON(h.manifests[0].Object), asJSON(h.manifests[1].Object), asJSON(h.manifests[2].Object))
	}
	h.failed = true
}

var historyScenarios = []scenario{{"the-past-leaves-no-trace", func(c *cluster) {
	random := rand.New(rand.NewPCG(*seed, 0))
	c.apply(c.tasks(gadgets))
	var all []*history
	for _, plural := range slices.Sorted(maps.Keys(templates)) {
		for i, turn := 0, random.IntN(len(events)); i < *histories; i++ {
			h, picked := &history{
				event: events[(turn+i)%len(events)], theirs: random.IntN(2) == 0,
			}, choices{}.vary(random, 1)
			for n := range h.manifests {
				h.manifests[n] = c.tasks(templates[plural].with(picked, fmt.Sprint(plural, "-", i)))[0].(*kube.Manifest)
				// Only a write takes over the default that an edit was credited with, so each manifest needs one.
				nested.EnsureMap(h.manifests[n].Object.Object, "metadata", "annotations")["edition"] = fmt.Sprint(n)
				if !strings.HasSuffix(plural, "configurations") {
					h.manifests[n].Object.SetNamespace(c.namespace)
				}
				picked = picked.vary(random, 2)
			}
			h.objects, all = c.objects(h.manifests[0].Object, plural), append(all, h)
		}
	}

	c.advance(all, 0)
	rejected := 0
	for _, h := range all {
		if h.failed {
			continue
		}
		if err := h.event.do(c, h); err != nil { // as with two volume types, when an apply adds one
			h.event, rejected = events[0], rejected+1
		}
		if h.theirs {
			c.must(h.update(c, "controller", func(live *unstructured.Unstructured) {
				nested.EnsureMap(live.Object, "metadata", "annotations")["theirs"] = "x"
			}))
		}
	}
	if rejected > len(all)/5 {
		c.Errorf("the server rejected %d of %d events", rejected, len(all))
	}
	c.advance(all, 1)
	c.advance(all, 2)
	c.teardown = true
	c.same(c.execute(c.plan(nil, upup.AllowDestructive)))
}}}

// advance applies the nth manifests in one run. Each object must change as the plan shows, and end as a new one does.
func (c *cluster) advance(all []*history, n int) {
	plan := func() (*upup.Plan, map[upup.Key]*upup.Step) {
		tasks := c.tasks(gadgets)
		for _, h := range all {
			if !h.failed {
				tasks = append(tasks, h.manifests[n])
			}
		}
		plan, steps := c.plan(tasks, upup.Adopt, upup.ForceConflicts, upup.AllowDestructive,
			upup.AllowMassDeletion), map[upup.Key]*upup.Step{}
		for _, step := range plan.Steps() {
			steps[step.Address] = step
		}
		return plan, steps
	}
	each := func(steps map[upup.Key]*upup.Step, check func(*history, *upup.Step)) {
		for _, h := range all {
			if !h.failed {
				check(h, steps[h.manifests[n].Meta().Key])
			}
		}
	}

	shown, steps := plan()
	before := map[*history]map[string]any{}
	each(steps, func(h *history, step *upup.Step) {
		unexpected := func(g upup.Guard) bool { return g.Consent == "" || g.Consent != h.event.needs }
		if step.Err != nil || step.Unverified != "" || step.Action == upup.Replace ||
			slices.ContainsFunc(step.Guards, unexpected) {
			h.fail(c, "manifest %d: %s %v %v %s %v", n+1, step.Action, step.Err, step.Guards,
				step.Unverified, step.Fields)
		} else if n > 0 {
			before[h] = content(h.live(c))
		}
	})
	if shown.Refused() {
		shown, steps = plan()
	}
	c.same(c.execute(shown))

	each(steps, func(h *history, step *upup.Step) {
		live := h.live(c)
		for _, d := range ssa.Differences(before[h], content(live)) {
			if n > 0 && !slices.ContainsFunc(step.Fields, func(f upup.Field) bool {
				return strings.HasPrefix(d.Path.String(), f.Path)
			}) {
				h.fail(c, "manifest %d changed %s from %v to %v, and the plan showed only %v", n+1, d.Path,
					d.Before, d.After, step.Fields)
			}
		}
		if h.event.ahead && n == 1 {
			return
		}
		twin := h.manifests[n].Object.DeepCopy()
		if twin.SetName("twin"); h.theirs && n > 0 {
			nested.EnsureMap(twin.Object, "metadata", "annotations")["theirs"] = "x"
		}
		twin, err := h.objects.Create(c.Context(), twin, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if c.must(err); !reflect.DeepEqual(content(twin), content(live)) {
			h.fail(c, "after manifest %d, from a new object to this one: %v\n%s", n+1,
				ssa.Differences(content(twin), content(live)), asJSON(live))
		}
	})
	_, steps = plan()
	each(steps, func(h *history, step *upup.Step) {
		if step.Action != upup.NoOp || step.Err != nil {
			h.fail(c, "the second plan for manifest %d is not empty: %v %v %v", n+1, step.Err,
				step.Fields, step.Effects)
		}
	})
}

// content returns an object without its name, its marks and what the server allocates.
func content(object *unstructured.Unstructured) map[string]any {
	content := ssa.View(object)
	delete(nested.Map(content, "metadata"), "name")
	allocated := func(in map[string]any, keys ...string) {
		for _, key := range keys {
			if in[key] != nil {
				in[key] = "allocated"
			}
		}
	}
	allocated(nested.Map(content, "spec"), "clusterIP", "clusterIPs", "healthCheckNodePort")
	for _, port := range nested.List(content, "spec", "ports") {
		allocated(nested.AsMap(port), "nodePort")
	}
	return content
}
