package faults

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/model"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

// converge makes one plain run, and checks its result by reading both targets directly.
func (w *world) converge(t *testing.T, s spec) {
	t.Helper()
	w.verify(t, s, func() { w.start(t, s, noFault, append(s.command(), "--yes")...).succeed("the plain run") })
}

// verify checks that change takes both targets to a spec.
func (w *world) verify(t *testing.T, s spec, change func()) {
	t.Helper()
	addresses := w.apiAddresses(t)
	change()
	w.current = s
	w.start(t, s, noFault, append(s.command(), "--detailed-exitcode")...).succeed("the next plan")

	var tasks []upup.Task
	if !s.Delete {
		tasks = w.tasksOf(t, s)
		w.checkStillReal(t, addresses)
	}
	objects := w.objects(t)
	w.checkObjects(t, tasks, objects)
	w.checkRecords(t, tasks, addresses)
	if w.isLocked(t) {
		t.Error("the Lease is left")
	}
	if hasInventory := objects["ConfigMap/kube-system/clusterctl-inventory"] != nil; hasInventory == s.Delete {
		t.Errorf("inventory exists: %t", hasInventory)
	}
}

// tasksOf also notes the spec's objects, to look for them from now on.
func (w *world) tasksOf(t *testing.T, s spec) []upup.Task {
	cluster, err := v1.Load("cluster.yaml", []byte(s.cluster()))
	must(t, err)
	graph, err := model.Build(cluster, s.files(), ".")
	must(t, err)
	for key, object := range desiredObjects(graph.Tasks()) {
		w.kinds[object.GroupVersionKind()], w.asked[key] = true, true
	}
	return graph.Tasks()
}

func desiredObjects(tasks []upup.Task) map[upup.Key]*unstructured.Unstructured {
	objects := map[upup.Key]*unstructured.Unstructured{}
	for _, task := range tasks {
		if task, ok := task.(kube.Task); ok && task.Desired() != nil {
			objects[keyOf(task.Desired())] = task.Desired()
		}
	}
	return objects
}

func (w *world) checkObjects(t *testing.T, tasks []upup.Task, live map[upup.Key]*unstructured.Unstructured) {
	t.Helper()
	desired := desiredObjects(tasks)
	for key := range w.asked {
		switch want, got := desired[key], live[key]; {
		// A run does not wait for a namespace to go.
		case want == nil && got != nil && got.GetDeletionTimestamp() == nil:
			t.Errorf("%s is orphaned", key)
		case want == nil:
		case got == nil || got.GetDeletionTimestamp() != nil:
			t.Errorf("%s is missing", key)
		case !holds(got.Object, want.Object) || !reflect.DeepEqual(got.Object["data"], want.Object["data"]):
			t.Errorf("%s differs from the spec (-want +got)\n%s", key, cmp.Diff(want.Object, got.Object))
		}
	}
	for key, version := range w.foreignObjects {
		if live[key] == nil || live[key].GetResourceVersion() != version {
			t.Errorf("the foreign %s was changed or deleted", key)
		}
	}
}

// holds reports whether got has all of want, beside the server's defaults.
func holds(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for key := range want {
			if !holds(fields[key], want[key]) {
				return false
			}
		}
		return true
	case []any:
		items, _ := got.([]any)
		return slices.EqualFunc(items, want, holds)
	}
	return got == want || got == nil && reflect.ValueOf(want).IsZero()
}

// checkRecords wants each value once, one ownership record for each set, and nothing else beside the foreign records.
func (w *world) checkRecords(t *testing.T, tasks []upup.Task, addresses map[string][]string) {
	t.Helper()
	var want, got []string
	for _, task := range tasks {
		set, ok := task.(*dns.RecordSet)
		if !ok {
			continue
		}
		name, values := scaleway.RelativeName(set.Name, set.Zone), set.Values
		if set.ValuesFrom != "" {
			values = []string{balancerAddress}
		}
		var records []string
		for _, value := range values {
			data, _ := scaleway.Data(set.Type, value)
			records = append(records, fmt.Sprint(set.Type, " ", data))
		}
		if set.Placeholder && addresses[name] != nil {
			records = addresses[name]
		}
		for i, record := range records {
			if want = append(want, name+" "+record); i == 0 {
				want = append(want, fmt.Sprintf(`_clusterctl-%s.%s TXT "v=1 owner=prod.example.com"`,
					strings.ToLower(strings.Fields(record)[0]), name))
			}
		}
	}
	foreign := maps.Clone(w.foreignRecords)
	for _, record := range w.records(t) {
		if original, isForeign := foreign[record.ID]; !isForeign {
			got = append(got, fmt.Sprint(record.Name, " ", record.Type, " ", record.Data))
		} else if reflect.DeepEqual(original, *record) {
			delete(foreign, record.ID)
		}
	}
	if len(foreign) > 0 {
		t.Errorf("foreign records were changed or deleted: %v", foreign)
	}
	slices.Sort(want)
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("our records differ from the spec (-want +got)\n%s", diff)
	}
}

// apiAddresses returns "TYPE DATA" for the records that really lead to the control plane, by name.
func (w *world) apiAddresses(t *testing.T) map[string][]string {
	addresses := map[string][]string{}
	for _, record := range w.records(t) {
		isAPI := slices.Contains([]string{
			"api.prod", "api.internal.prod", "kops-controller.internal.prod",
		}, record.Name)
		if isAPI && record.Data != dns.PlaceholderAddress {
			addresses[record.Name] = append(addresses[record.Name], fmt.Sprint(record.Type, " ", record.Data))
		}
	}
	return addresses
}

func (w *world) checkStillReal(t *testing.T, before map[string][]string) {
	t.Helper()
	now := w.apiAddresses(t)
	for name, records := range before {
		if now[name] == nil {
			t.Errorf("%s was %v, and is now a placeholder or gone", name, records)
		}
	}
}
