package release

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8sjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// pin holds a field at the value that it had when we found it, for as long as the chart renders the same for it.
// Helm leaves what a chart generated but no record of it, so nothing else could make that value again.
type pin struct {
	Address upup.Key    `json:"address"`
	Path    nested.Path `json:"path"`
	// Rendered is a digest of what the chart renders.
	Rendered string          `json:"rendered"`
	Value    json.RawMessage `json:"value"`
}

func (p pin) isFor(f field) bool { return p.Address == f.Address && p.Path == f.Path }
func (p pin) holds(f field) bool { return p.isFor(f) && p.Rendered == f.Rendered }

// field is a field that may be pinned.
type field struct {
	pin
	pointer nested.Pointer
	// generated is unset for a checksum that depends only on other secrets, and fresh set for a value of this run.
	generated, fresh bool
}

// isChecksum reports an annotation of a pod template. A new value there restarts pods, but loses nothing.
func isChecksum(pointer nested.Pointer) bool {
	return strings.Contains(string(pointer), "/template/metadata/annotations/")
}

func fieldsOf(task *plan.Task) (fields []field) {
	checksums := slices.DeleteFunc(slices.Clone(task.Sensitive), func(pointer nested.Pointer) bool {
		return !isChecksum(pointer)
	})
	for _, pointer := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(task.Generated, checksums)))) {
		// It holds JSON values only.
		rendered, _ := json.Marshal(counterpart(task.Object.Object, task.Object.Object, pointer))
		fields = append(fields, field{
			pin{Address: kubeapi.AddressOf(task.Object),
				Path:     nested.Paths(task.Object.Object, []nested.Pointer{pointer})[0],
				Rendered: marks.Sum(rendered)},
			pointer, slices.Contains(task.Generated, pointer), slices.Contains(task.Unknown, pointer),
		})
	}
	return fields
}

// pin gives the tasks their pinned values, makes the pins for what is found running, and guards live generated values.
func (s *Set) pin(ctx context.Context, tasks []*plan.Task) error {
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(task *plan.Task) bool {
		return task.Release == nil || !s.cluster.Manages(task)
	})
	fields := make([][]field, len(tasks))
	for i, task := range tasks {
		fields[i] = fieldsOf(task)
	}
	lives, err := s.cluster.LiveOf(ctx, tasks, " for its generated values", func(i int) bool {
		a := s.addons[tasks[i].Addon]
		return slices.ContainsFunc(fields[i], func(f field) bool { return a.secret == nil || f.fresh || a.lapsed(f) })
	})
	if err != nil {
		return err
	}
	for _, a := range s.addons {
		if a.release != nil && a.release.Generated != nil {
			a.next.generated = a.release.Generated
		}
		a.next.Pins = slices.Clone(a.stored.Pins)
	}
	for i, task := range tasks {
		a := s.addons[task.Addon]
		for _, f := range fields[i] {
			a.settle(task, f, lives[i], s.cluster.Owner)
		}
		a.next.Pins = slices.DeleteFunc(a.next.Pins, func(p pin) bool {
			return slices.ContainsFunc(fields[i], p.isFor) && !slices.ContainsFunc(fields[i], p.holds)
		})
	}
	return nil
}

// pinned finds a field's pin or, for a password that the chart now uses in another place too, that of the first place.
func (a *addon) pinned(f field) (pin, bool) {
	if i := slices.IndexFunc(a.next.Pins, func(p pin) bool { return p.holds(f) }); i >= 0 {
		return a.next.Pins[i], true
	}
	if i := slices.IndexFunc(a.stored.Pins, func(p pin) bool {
		return p.Rendered == f.Rendered
	}); i >= 0 && f.generated && !isChecksum(f.pointer) {
		return a.stored.Pins[i], true
	}
	return pin{}, false
}

// lapsed reports a field that has a pin, for something else than the chart renders now.
func (a *addon) lapsed(f field) bool {
	_, holds := a.pinned(f)
	return !holds && slices.ContainsFunc(a.stored.Pins, func(p pin) bool { return p.isFor(f) })
}

// settle decides a field's value. live is nil if the object does not exist, or is of no concern.
func (a *addon) settle(task *plan.Task, f field, live *unstructured.Unstructured, owner marks.Owner) {
	content := task.Object.Object
	keep := func(value any) {
		set(content, f.pointer.Parts(), value)
		task.Unknown = slices.DeleteFunc(slices.Clone(task.Unknown), func(pointer nested.Pointer) bool {
			return pointer == f.pointer
		})
	}
	refuse := func(guard upup.Guard) { task.Guards = slices.Compact(append(task.Guards, guard)) }
	var value any
	if live != nil {
		value = counterpart(content, live.Object, f.pointer)
	}
	switch p, pinned := a.pinned(f); {
	case pinned:
		_ = k8sjson.Unmarshal(p.Value, &value) // the record has been decoded
		keep(value)
	case value == nil || value == "" || reflect.DeepEqual(value, counterpart(content, content, f.pointer)) ||
		a.release.Regenerate:
	case marks.OwnerOf(live) != owner || f.generated && a.stored.generated == nil:
		f.Value, _ = json.Marshal(value) // it was decoded from JSON
		a.next.Pins = append(a.next.Pins, f.pin)
		keep(value)
	case isChecksum(f.pointer):
	case f.fresh:
		refuse(upup.Guard{Consent: upup.Regenerate, Reason: "it would replace a live value with a newly generated one"})
	case a.lapsed(f):
		refuse(upup.Guard{Reason: string(f.Path) +
			" holds a value that was generated before the addon was adopted, and would get another: " +
			"give the live value in the entry's values, or regenerate all of the addon's values"})
	}
}
