package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// providers finds the index of the task that serves a kind: a CRD by its kind, an APIService by its group and version.
type providers map[schema.GroupVersionKind]int

func providersOf(objects []Desired) providers {
	p := providers{}
	for i, d := range objects {
		switch content := d.Want.Object; d.Kind() {
		case kubeapi.CRDKind():
			p[kubeapi.KindDefinedBy(content).WithVersion("")] = i
		case kubeapi.APIServiceKind():
			p[schema.GroupVersionKind{Group: nested.String(content, "spec", "group"),
				Version: nested.String(content, "spec", "version")}] = i
		}
	}
	return p
}

func (p providers) of(kind schema.GroupVersionKind) (int, bool) {
	if i, found := p[kind.GroupKind().WithVersion("")]; found {
		return i, true
	}
	i, found := p[kind.GroupVersion().WithKind("")]
	return i, found
}

// Resolve completes each task's object, and finds out where its kind is served and so its final address.
func Resolve(ctx context.Context, c Cluster, tasks []*Task) []Desired {
	objects := complete(c, tasks)
	r := &resolver{Cluster: c, objects: objects, providers: providersOf(objects)}
	var kinds []schema.GroupVersionKind
	index := map[schema.GroupVersionKind]int{}
	for _, d := range objects {
		if _, known := index[d.Resource.GroupVersionKind]; !known {
			index[d.Resource.GroupVersionKind], kinds = len(kinds), append(kinds, d.Resource.GroupVersionKind)
		}
	}
	resources, errs := make([]kubeapi.Resource, len(kinds)), make([]error, len(kinds))
	c.Each(len(kinds), func(i int) {
		resources[i], errs[i] = r.resource(ctx, kinds[i])
		resources[i].GroupVersionKind = kinds[i]
	})
	// Nulls are settled by the wanted CRDs, so before any object is marked.
	for i, d := range objects {
		if ssa.MayHoldNulls(d.Kind()) {
			ssa.SettleNulls(d.Want.Object, func() (root map[string]any) {
				root, objects[i].err = r.schema(ctx, resources[index[d.Resource.GroupVersionKind]])
				return root
			})
		}
	}
	c.Each(len(objects), func(i int) {
		d, kind := &objects[i], index[objects[i].Resource.GroupVersionKind]
		*d = d.ServedBy(resources[kind], c.Owner)
		d.known = c.Known
		c.Known.Add(d.Want)
		switch {
		case !errors.Is(errs[kind], kubeapi.ErrNotServed):
			d.err = cmp.Or(errs[kind], d.err)
		case len(d.Task.DependsOn) > 0 && kubeapi.IsCustom(d.Kind()):
			d.unserved = errs[kind].Error()
		default:
			d.refusal = errs[kind].Error()
		}
	})
	first := make(map[upup.Key]*Task, len(objects))
	for i, d := range objects {
		switch duplicate := first[d.Address]; {
		case d.Task.Hook != nil: // Each of its events has a task.
		case duplicate == nil:
			first[d.Address] = d.Task
		default:
			objects[i].refusal = fmt.Sprintf("%s is defined twice, here and in %s: remove one", d.Address,
				cmp.Or(duplicate.Meta.Source, duplicate.Meta.Group))
		}
	}
	return objects
}

// complete adds to each object what follows from the other tasks.
func complete(c Cluster, tasks []*Task) []Desired {
	watch(tasks)
	objects := make([]Desired, len(tasks))
	scaled := map[upup.Key]bool{}
	for _, task := range tasks {
		if !c.Scope.Covers(task.Addon) {
			task.leaveOut()
		}
		// One that does not exist, and that this run does not make, has no count to take over.
		if task.Object.GetKind() == "HorizontalPodAutoscaler" &&
			(!task.Outside || c.Absent == nil || !c.Absent(kubeapi.AddressOf(task.Object))) {
			target := nested.Map(task.Object.Object, "spec", "scaleTargetRef")
			kind := schema.FromAPIVersionAndKind(nested.String(target, "apiVersion"), nested.String(target, "kind"))
			scaled[kubeapi.Address(kind.GroupKind(), task.Object.GetNamespace(), nested.String(target, "name"))] = true
		}
	}
	for i, task := range tasks {
		d := locate(task, task.Object, kubeapi.Resource{GroupVersionKind: task.Object.GroupVersionKind()})
		if d.Want = task.Object; task.Abridged.appliesTo(d.Want) {
			c.Owner.Mark(d.Want, task.Addon, task.Abridged.Digest)
		}
		if ssa.StateAliases(d.Want); task.Hook != nil {
			outlastEnd(d.Want)
		}
		if scaled[d.Address] {
			d.FirstReplicas = ssa.Replicas(d.Want)
			delete(nested.Map(d.Want.Object, "spec"), "replicas")
		}
		objects[i] = d
	}
	return objects
}

type resolver struct {
	Cluster
	objects   []Desired
	providers providers
	schemas   parallel.Memo[schema.GroupVersionKind, map[string]any]
}

// resource looks on the server, then among the CRDs of this plan. It is empty if an APIService of this plan will serve
// the kind.
func (r *resolver) resource(ctx context.Context, kind schema.GroupVersionKind) (kubeapi.Resource, error) {
	found, err := r.Discovery.Exact(ctx, kind)
	if !errors.Is(err, kubeapi.ErrNotServed) {
		return found, err
	}
	if i, provided := r.providers.of(kind); provided {
		if r.objects[i].Kind() == kubeapi.APIServiceKind() {
			return kubeapi.Resource{}, nil
		}
		if found, served := kubeapi.DefinedBy(r.objects[i].Want.Object, kind); served {
			return found, nil
		}
	}
	remedy := "check the spelling of kind and apiVersion, or add its CustomResourceDefinition to the spec " +
		"(if an operator installs that as it runs, name the operator's addon in dependsOn)"
	if other, err := r.Discovery.AnyVersion(ctx, kind); err == nil {
		remedy = "use apiVersion " + other.GroupVersion().String()
	}
	return kubeapi.Resource{}, fmt.Errorf("%w (%s in %s): %s", kubeapi.ErrNotServed, kind.Kind,
		kind.GroupVersion(), remedy)
}

// schema returns the schema that a kind has after this plan, or nil if no CRD defines it.
func (r *resolver) schema(ctx context.Context, in kubeapi.Resource) (map[string]any, error) {
	return r.schemas.Get(in.GroupVersionKind, func() (map[string]any, error) {
		var crd map[string]any
		if i, provided := r.providers.of(in.GroupVersionKind); provided {
			crd = r.objects[i].definition()
		} else if in.Plural != "" {
			live, err := r.Reader.Find(ctx, kubeapi.CRDs(), "", in.Plural+"."+in.Group)
			if live == nil {
				return nil, kubeapi.Explain(err)
			}
			crd = live.Object
		}
		return nested.Map(kubeapi.VersionIn(crd, in.Version), "schema", "openAPIV3Schema"), nil
	})
}
