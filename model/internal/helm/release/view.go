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
)

// view is the cluster as it will be, going by the objects that are known when a round starts.
type view struct {
	cluster sources.Cluster
	version string
	served  []string
	planned map[schema.GroupKind][]planned
}

// planned is one of the spec's objects, with the pass that rendered it if it is a template's.
type planned struct {
	*kube.Manifest
	pass *pass
}

func (v view) with(releases []*Release, others []*kube.Manifest) *view {
	v.planned = map[schema.GroupKind][]planned{}
	add := func(manifests []*kube.Manifest, p *pass) {
		for _, m := range manifests {
			if kind := kubeapi.KindOf(m.Object); m.Lifecycle != upup.Ignore &&
				(m.Hook == nil || outlastsInstall(m.Hook)) {
				v.planned[kind] = append(v.planned[kind], planned{m, p})
			}
		}
	}
	add(others, nil)
	for _, r := range releases {
		if add(r.CRDs, nil); r.last != nil {
			add(r.last.manifests, r.last)
		}
	}
	return &v
}

// plannedFor returns the spec's objects of a kind, as far as a release gets to see them.
func (v *view) plannedFor(r *Release, kind schema.GroupKind) []planned {
	return slices.DeleteFunc(slices.Clone(v.planned[kind]), func(p planned) bool {
		return r.changes >= maxChanges && p.pass != nil && p.pass.release == r || r.Unseen != nil && r.Unseen(p.Addon)
	})
}

func (v *view) apiVersionsFor(r *Release) []string {
	all := slices.Clone(v.served)
	for _, crd := range v.plannedFor(r, kubeapi.CRDKind()) {
		kind := kubeapi.KindDefinedBy(crd.Object.Object)
		for _, item := range nested.List(crd.Object.Object, "spec", "versions") {
			if version := nested.AsMap(item); version["served"] == true {
				name := kind.Group + "/" + nested.String(version, "name")
				all = append(all, name, name+"/"+kind.Kind)
			}
		}
	}
	for _, service := range v.plannedFor(r, kubeapi.APIServiceKind()) {
		spec := nested.Map(service.Object.Object, "spec")
		all = append(all, nested.String(spec, "group")+"/"+nested.String(spec, "version"))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// query is a call of lookup. Without a name it lists.
type query struct {
	kind            schema.GroupVersionKind
	namespace, name string
}

func (q query) address() string { return string(kube.Address(q.kind.GroupKind(), q.namespace, q.name)) }

func (q query) matches(m *kube.Manifest) bool {
	return kubeapi.KindOf(m.Object) == q.kind.GroupKind() && (q.name == "" || q.name == m.Object.GetName()) &&
		(q.namespace == "" || namespaceOf(m) == "" || q.namespace == namespaceOf(m))
}

// found is an object that a lookup gives.
type found struct {
	content map[string]any
	// addon is the one of ours that has it, if any. from is set if the spec has it.
	addon string
	from  planned
}

func (v *view) answer(ctx context.Context, r *Release, q query) ([]found, error) {
	if r.hidden[q] {
		return nil, nil
	}
	live, err := v.cluster.Lookup(ctx, q.kind, q.namespace, q.name)
	if err != nil {
		return nil, fmt.Errorf("looking up %s: %w", kube.Address(q.kind.GroupKind(), q.namespace, cmp.Or(q.name, "*")),
			err)
	}
	objects := map[string]found{} // by namespace and name
	if data := r.record.Secrets[q.address()]; data != nil && len(live) == 0 && !r.renewing {
		metadata := map[string]any{"namespace": q.namespace, "name": q.name}
		objects[q.namespace+"/"+q.name] = found{
			content: map[string]any{"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data},
			addon:   r.Addon,
		}
	}
	for _, content := range live {
		if addon := v.cluster.AddonOf(content); !r.renewing || addon != r.Addon ||
			q.kind.GroupKind() != kubeapi.SecretKind() {
			objects[nested.String(content, "metadata", "namespace")+"/"+nested.String(content, "metadata",
				"name")] = found{content: content, addon: addon}
		}
	}
	for _, p := range v.plannedFor(r, q.kind.GroupKind()) {
		if !q.matches(p.Manifest) {
			continue
		}
		wanted, key := p.Desired(), "/"+p.Object.GetName()
		if wanted.SetNamespace(""); objects[key].content == nil { // or else the server has said that it is cluster-wide
			wanted.SetNamespace(namespaceOf(p.Manifest))
			key = wanted.GetNamespace() + key
		}
		if live := objects[key].content; live == nil || p.Hook == nil && !p.IfMissing {
			objects[key] = found{nested.AsMap(overlay(live, wanted.Object)), p.Addon, p}
		}
	}
	var answer []found
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		answer = append(answer, objects[key])
	}
	return answer, nil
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

// emptyCluster is what charts see offline: the stable APIs of Kubernetes itself, and no object.
type emptyCluster struct{ minor int }

func (c emptyCluster) Capabilities(context.Context) (string, []string, error) {
	served := []string{"autoscaling/v2", "autoscaling/v2/HorizontalPodAutoscaler", "authentication.k8s.io/v1",
		"authorization.k8s.io/v1"}
	for kind := range builtInKinds() {
		if c.minor >= stableSince(kind) {
			version := kind.WithVersion("v1").GroupVersion().String()
			served = append(served, version, version+"/"+kind.Kind)
		}
	}
	return fmt.Sprintf("v1.%d.0", c.minor), served, nil
}

// stableSince returns the minor version that first serves a kind as v1, if that is after the oldest supported one.
func stableSince(kind schema.GroupKind) int {
	const notYet = 1000
	switch {
	case kind.Kind == "IPAddress" || kind.Kind == "ServiceCIDR":
		return 33
	case kind.Group == "resource.k8s.io" || kind.Kind == "VolumeAttributesClass":
		return 34
	case kind.Kind == "MutatingAdmissionPolicy" || kind.Kind == "MutatingAdmissionPolicyBinding":
		return 36
	case kind.Kind == "ClusterTrustBundle" || kind.Kind == "PodCertificateRequest":
		return notYet
	}
	return 0
}

func (emptyCluster) Lookup(context.Context, schema.GroupVersionKind, string, string) ([]map[string]any, error) {
	return nil, nil
}

func (emptyCluster) Generated(context.Context, string) ([]byte, error) { return nil, nil }
func (emptyCluster) AddonOf(map[string]any) string                     { return "" }
