// Package order infers in which order Kubernetes objects must be written, and what each must wait for.
//
// It works on two events for each task, its being written and its being ready, and records which event waits for
// which. That includes waits that happen in the cluster and not in the engine, such as a webhook server's for its
// certificate. A deadlock is then a cycle like any other, and an inferred wait that would close one is dropped.
package order

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model/internal/kinds"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Infer adds to the Needs and After of every [kube.Manifest] among the tasks. dependsOn lists, for an addon, the
// addons that must be ready before it starts; it must have no cycle. It leaves in Requires only what is not among the
// tasks and, if whole, in RestartOn only what is: a narrowed run also counts what it finds outside its scope.
func Infer(tasks []upup.Task, dependsOn map[string][]string, whole bool) {
	in := newInference(tasks)
	for _, o := range in.objects {
		o.RestartOn = slices.DeleteFunc(slices.Clone(o.RestartOn), func(key upup.Key) bool {
			return whole && in.byKey[key] == nil
		})
	}
	addons := in.orderAddons(dependsOn)
	if !in.acyclic() {
		return // The builders made a cycle, which the engine will report.
	}
	in.link(in.references())
	in.orderInterceptors()
	services := in.orderServices()

	rank := in.ranks()
	for _, dependency := range addons {
		dependency.spellOut(rank)
	}
	services.spellOut(rank)
	for _, o := range in.objects {
		o.Needs = sorted(o.Needs, o.needs)
		o.After = slices.DeleteFunc(sorted(o.After, o.after), func(key upup.Key) bool {
			_, needed := slices.BinarySearch(o.Needs, key)
			return needed
		})
	}
}

type inference struct {
	events
	objects []*object
	byKey   map[upup.Key]*object
	byAddon map[string][]*object
	byKind  map[schema.GroupKind][]*object
	crds    map[schema.GroupKind]*object // The key is the kind that the CRD defines.
}

func newInference(tasks []upup.Task) *inference {
	in := &inference{
		events:  make(events, 2*len(tasks)),
		byKey:   make(map[upup.Key]*object, len(tasks)),
		byAddon: map[string][]*object{},
		byKind:  map[schema.GroupKind][]*object{},
		crds:    map[schema.GroupKind]*object{},
	}
	metas, index := make([]upup.Meta, len(tasks)), make(map[upup.Key]int, len(tasks))
	for i, task := range tasks {
		metas[i] = task.Meta()
		index[metas[i].Key] = i
		if manifest, ok := task.(*kube.Manifest); ok {
			in.index(newObject(manifest, metas[i].Key, i))
		}
	}
	for _, o := range in.objects {
		o.Requires = slices.DeleteFunc(slices.Clone(o.Requires), func(key upup.Key) bool {
			return in.byKey[key] != nil
		})
		for _, key := range o.RestartOn {
			if configuration := in.byKey[key]; configuration != nil {
				in.record(o.comesAfter(configuration))
			}
		}
	}
	for i, meta := range metas {
		in.wait(readyEvent(i), writtenEvent(i))
		waitFor := func(keys []upup.Key, eventOf func(int) event) {
			for _, key := range keys {
				if j, found := index[key]; found {
					in.wait(writtenEvent(i), eventOf(j))
				}
			}
		}
		waitFor(meta.After, writtenEvent)
		waitFor(meta.Needs, readyEvent)
		waitFor([]upup.Key{meta.Input}, readyEvent)
	}
	return in
}

func (in *inference) index(o *object) {
	in.objects, in.byKey[o.key] = append(in.objects, o), o
	in.byAddon[o.Addon] = append(in.byAddon[o.Addon], o)
	in.byKind[o.kind] = append(in.byKind[o.kind], o)
	if kind, isCRD := kinds.DefinedBy(o.Object); isCRD {
		in.crds[kind] = o
	}
}

// find returns the task of an object, or nil.
func (in *inference) find(kind schema.GroupKind, namespace, name string) *object {
	return in.byKey[kube.Address(kind, namespace, name)]
}

func (in *inference) record(e edge) {
	in.wait(e.from, e.to)
	e.keep()
}

// link records the edges that close no cycle. Of those that would together, the earlier ones stay.
func (in *inference) link(edges []edge) {
	for _, e := range in.waitUnlessCyclic(edges) {
		e.keep()
	}
}

// object is a manifest, and what has been inferred about it.
type object struct {
	*kube.Manifest
	key  upup.Key
	kind schema.GroupKind
	// namespace is where the object will be, if its kind is namespaced.
	namespace string
	// pod is the metadata and spec of the pods that it runs, if it runs any.
	pod map[string]any

	written, ready event
	needs, after   []upup.Key
	followsOwn     bool // It comes after another object of its addon.
}

func newObject(manifest *kube.Manifest, key upup.Key, task int) *object {
	return &object{
		Manifest: manifest, key: key, kind: kubeapi.KindOf(manifest.Object), pod: kubeapi.PodOf(manifest.Object),
		namespace: cmp.Or(manifest.Object.GetNamespace(), manifest.DefaultNamespace),
		written:   writtenEvent(task), ready: readyEvent(task),
	}
}

func (o *object) content() map[string]any      { return o.Object.Object }
func (o *object) text(path nested.Path) string { return first[string](o.content(), path) }

func (o *object) comesAfter(other *object) edge { return edge{o.written, other.written, o, other} }
func (o *object) waitsFor(other *object) edge   { return edge{o.written, other.ready, o, other} }

// edge says that one event waits for another.
type edge struct {
	from, to event
	// These are set if the engine is to enforce the wait, and nil if it is only assumed.
	dependant, dependency *object
}

// keep makes the edge a dependency between tasks.
func (e edge) keep() {
	switch {
	case e.dependant == nil:
		return
	case e.to == e.dependency.ready:
		e.dependant.needs = append(e.dependant.needs, e.dependency.key)
	default:
		e.dependant.after = append(e.dependant.after, e.dependency.key)
	}
	e.dependant.followsOwn = e.dependant.followsOwn || e.dependant.Addon == e.dependency.Addon
}

func sorted(given, inferred []upup.Key) []upup.Key {
	keys := slices.Concat(given, inferred)
	slices.Sort(keys)
	return slices.Compact(keys)
}
