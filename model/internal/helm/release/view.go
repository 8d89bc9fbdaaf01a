package release

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model/internal/kinds"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// view is the cluster as it will be, going by the objects that are known when a round starts.
type view struct {
	cluster sources.Cluster
	version string
	served  []string
	// planned has each object under its name, and under the empty one.
	planned map[named][]planned
	// apiVersions is for the releases that see all of those.
	apiVersions *parallel.Memo[struct{}, []string]
}

type named struct {
	kind schema.GroupKind
	name string
}

// planned is one of the spec's objects, with the pass that rendered it if it is a template's.
type planned struct {
	*kube.Manifest
	pass *pass
}

// isTemplateOf reports an object that the templates of a release give. Helm installs the other CRDs before it renders.
func (p planned) isTemplateOf(r *Release) bool {
	return p.pass != nil && p.pass.release == r && !r.isCRD(addressOf(p.Manifest))
}

func (v view) with(releases []*Release, others []*kube.Manifest) *view {
	v.planned, v.apiVersions = map[named][]planned{}, &parallel.Memo[struct{}, []string]{}
	add := func(manifests []*kube.Manifest, p *pass) {
		for _, m := range manifests {
			if kind := kubeapi.KindOf(m.Object); m.Lifecycle != upup.Ignore &&
				(m.Hook == nil || outlastsInstall(m.Hook)) {
				for _, key := range []named{{kind, ""}, {kind, m.Object.GetName()}} {
					v.planned[key] = append(v.planned[key], planned{m, p})
				}
			}
		}
	}
	add(others, nil)
	for _, r := range releases {
		if r.last == nil || r.last.err != nil {
			add(r.CRDs, nil)
		} else {
			add(r.last.manifests, r.last)
		}
	}
	return &v
}

// plannedFor returns the spec's objects of a kind and a name, or of any, as far as a release gets to see them.
func (v *view) plannedFor(r *Release, kind schema.GroupKind, name string) []planned {
	return slices.DeleteFunc(slices.Clone(v.planned[named{kind, name}]), func(p planned) bool {
		return r.changes >= maxChanges && p.isTemplateOf(r) || r.Unseen != nil && r.Unseen(p.Addon)
	})
}

// apiVersionsFor returns a list that must not be changed, since most releases see the same.
func (v *view) apiVersionsFor(r *Release) []string {
	crds, services := v.plannedFor(r, kubeapi.CRDKind(), ""), v.plannedFor(r, kubeapi.APIServiceKind(), "")
	list := func() ([]string, error) { return apiVersionsOf(v.served, crds, services), nil }
	shared := v.apiVersions
	if len(crds) < len(v.planned[named{kind: kubeapi.CRDKind()}]) ||
		len(services) < len(v.planned[named{kind: kubeapi.APIServiceKind()}]) {
		shared = nil
	}
	all, _ := shared.Get(struct{}{}, list)
	return all
}

func apiVersionsOf(served []string, crds, services []planned) []string {
	all := slices.Clone(served)
	for _, crd := range crds {
		kind := kubeapi.KindDefinedBy(crd.Object.Object)
		for _, item := range nested.List(crd.Object.Object, "spec", "versions") {
			if version := nested.AsMap(item); version["served"] == true {
				name := kind.Group + "/" + nested.String(version, "name")
				all = append(all, name, name+"/"+kind.Kind)
			}
		}
	}
	for _, service := range services {
		spec := nested.Map(service.Object.Object, "spec")
		all = append(all, nested.String(spec, "group")+"/"+nested.String(spec, "version"))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// others answers a lookup with the objects that are not the release's own, as they will be.
func (v *view) others(ctx context.Context, r *Release, q query) ([]found, error) {
	live, err := v.cluster.Lookup(ctx, q.kind, q.namespace, q.name)
	if err != nil {
		return nil, fmt.Errorf("looking up %s: %w",
			kube.Address(q.kind.GroupKind(), q.namespace, cmp.Or(q.name, "*")), err)
	}
	objects := map[string]found{}
	for _, content := range live {
		object := found{content: content, own: r.isOwn(content)}
		objects[object.key()] = object
	}
	for _, p := range v.plannedFor(r, q.kind.GroupKind(), q.name) {
		if !q.matches(p.Manifest) || p.isTemplateOf(r) {
			continue
		}
		wanted, key := p.Desired(), "/"+p.Object.GetName()
		// Or else the server has said that it is cluster-wide.
		if wanted.SetNamespace(""); objects[key].content == nil {
			wanted.SetNamespace(namespaceOf(p.Manifest))
			key = wanted.GetNamespace() + key
		}
		live := objects[key].content
		if objects[key] = (found{content: live}); live == nil || p.Hook == nil && !p.IfMissing {
			objects[key] = found{content: nested.AsMap(overlay(live, wanted.Object)), from: p}
		}
	}
	maps.DeleteFunc(objects, func(_ string, object found) bool { return object.own })
	return inOrder(objects), nil
}

// overlay returns a live value as applying the wanted one would leave it, near enough for a template: what the server
// and others have added stays, and what the server would leave out as empty is left out.
func overlay(live, wanted any) any {
	switch wanted := wanted.(type) {
	case map[string]any:
		before := nested.AsMap(live)
		if before == nil {
			return wanted
		}
		after := maps.Clone(before)
		for key, value := range wanted {
			if _, exists := before[key]; exists || !isEmpty(value) {
				after[key] = overlay(before[key], value)
			}
		}
		return after
	case []any:
		if before, _ := live.([]any); len(before) == len(wanted) && before != nil {
			after := make([]any, len(wanted))
			for i := range wanted {
				after[i] = overlay(before[i], wanted[i])
			}
			return after
		}
	}
	return wanted
}

func isEmpty(value any) bool {
	v := reflect.ValueOf(value)
	return value == nil || v.IsZero() || (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0
}

var builtInKinds = sync.OnceValue(func() map[schema.GroupKind]kinds.Scope { return kinds.Scopes(nil) })

func isClusterWide(kind schema.GroupKind) bool { return builtInKinds()[kind] == kinds.ClusterWide }
