package rollback

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

const remedy = "apply a spec that has it, or leave this addon out"

// fill gives a task's holes the values of its live object, which may be nil.
func (n *Notes) fill(task *plan.Task, live *unstructured.Unstructured) {
	if live == nil || kubeapi.IsTerminating(live) {
		n.gone[task.Meta.Key] = nil
		n.leave(task, "it is gone, and no revision holds its sensitive values: only a spec can bring it back")
		return
	}
	content := task.Object.Object
	var lost []string
	for _, hole := range task.Redacted {
		if values := nested.All(live.Object, hole); len(values) > 0 {
			nested.Replace(content, hole, func(string, any) any { return values[len(values)-1] })
		} else if lost = append(lost, string(hole)); !n.drop(task, hole) {
			n.cannotFill(task, hole)
			return
		}
	}
	if len(lost) > 0 {
		task.Warnings = append(task.Warnings,
			"these sensitive values are gone, and do not come back: "+plan.Abridge(lost))
	}
	if kubeapi.KindOf(live) == kubeapi.SecretKind() {
		n.keepNewKeys(task, live)
	}
	task.Sensitive, task.StoredSensitive = nested.Pointers(content, task.StoredSensitive), nil
}

// drop removes a hole that an object is whole without: a key of its data, a label or an annotation.
func (n *Notes) drop(task *plan.Task, hole nested.Path) (dropped bool) {
	parts := hole.Parts()
	key, parent := parts[len(parts)-1], nested.PathOf(parts[:len(parts)-1]...)
	isData := parent == "/data" || parent == "/binaryData"
	if !isData && !strings.HasSuffix(string(parent), "/metadata/annotations") && parent != "/metadata/labels" {
		return false
	}
	nested.Replace(task.Object.Object, parent, func(_ string, entries any) any {
		delete(nested.AsMap(entries), key)
		return entries
	})
	if isData {
		n.gone[task.Meta.Key] = append(n.gone[task.Meta.Key], key)
	}
	return true
}

func (n *Notes) cannotFill(task *plan.Task, hole nested.Path) {
	why := fmt.Sprintf("that revision had a sensitive value at %s, which is gone", hole)
	if kubeapi.PodSpec(task.Object.Object) == nil {
		n.leave(task, "left as it is: "+why)
		return
	}
	n.leave(task, "")
	task.Warnings, task.Guards = nil, []upup.Guard{{Reason: why + ": " + remedy}}
}

// keepNewKeys keeps what a later run has put into a Secret, since no revision could put it there again.
func (n *Notes) keepNewKeys(task *plan.Task, live *unstructured.Unstructured) {
	applied := nested.Map(ssa.NewPair(n.owner, task.Object, live).Extract().Object, "data")
	data := nested.Map(task.Object.Object, "data")
	var kept []string
	for _, key := range slices.Sorted(maps.Keys(applied)) {
		if data != nil && data[key] == nil {
			data[key], kept = applied[key], append(kept, key)
		}
	}
	if len(kept) > 0 {
		task.Warnings = append(task.Warnings, "these keys came after that revision, and stay: "+plan.Abridge(kept))
	}
}

// guardUser objects to writing a workload whose pods would not start for lack of what is gone.
func (n *Notes) guardUser(task *plan.Task) {
	if len(n.gone) == 0 || n.left[task] {
		return
	}
	namespace := cmp.Or(task.Object.GetNamespace(), task.DefaultNamespace)
	object := func(what string) {
		guard := upup.Guard{
			Reason: fmt.Sprintf("its pods need %s, which is gone and in no revision: %s", what, remedy),
		}
		if !slices.Contains(task.Guards, guard) {
			task.Guards = append(task.Guards, guard)
		}
	}
	for _, ref := range kubeapi.ConfigRefs(kubeapi.PodSpec(task.Object.Object)) {
		address := kubeapi.Address(ref.Kind, namespace, ref.Name)
		keys, gone := n.gone[address]
		if !gone || ref.Optional {
			continue
		}
		if keys == nil {
			object(string(address))
		}
		for _, key := range ref.Keys {
			if slices.Contains(keys, key) {
				object(fmt.Sprintf("the key %s of %s", key, address))
			}
		}
	}
}
