package release

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

const requestsAtOnce = 32

// live reads a release's objects in the cluster, and keeps the first error.
type live struct {
	release *Release
	mu      sync.Mutex
	failure error
}

func (l *live) err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failure
}

func (l *live) find(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (map[string]any, error) {
	objects, err := l.release.cluster.Lookup(ctx, kind, namespace, name)
	if len(objects) == 0 {
		return nil, err
	}
	return objects[0], err
}

// hasNamespace is true for a namespace that the credentials may not read.
func (l *live) hasNamespace(ctx context.Context, name string) bool {
	namespace, err := l.find(ctx, kubeapi.NamespaceKind().WithVersion("v1"), "", name)
	return namespace != nil || err != nil
}

// content returns what the cluster has in a field. The pass may be nil.
func (l *live) content(ctx context.Context, p *pass, f record.Field) any {
	return f.In(l.object(ctx, p, f.Address))
}

// object returns nil for an object that does not exist, and for a hook that leaves nothing that anyone reads.
func (l *live) object(ctx context.Context, p *pass, address upup.Key) map[string]any {
	kind, m := schema.ParseGroupKind(address.Type()).WithVersion(""), p.manifestAt(address)
	_, name, _ := strings.Cut(string(address), "/")
	namespace, inNamespace, namespaced := strings.Cut(name, "/")
	if name = inNamespace; !namespaced {
		namespace, name = "", namespace
	}
	if m != nil {
		if kind = m.Object.GroupVersionKind(); m.Hook != nil && !m.Lasts() {
			return nil
		}
	}
	if l.release.operation == record.Install && namespace != "" && !l.hasNamespace(ctx, namespace) {
		return nil
	}
	object, err := l.find(ctx, kind, namespace, name)
	if object == nil && err == nil && m != nil && l.release.stateless {
		object = l.formerlyNamed(ctx, p, m)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil && l.failure == nil {
		l.failure = fmt.Errorf("reading %s for its generated values: %w", address, err)
	}
	return object
}

// formerlyNamed finds the live object of a manifest whose name has a generated value in it: the one of the release's
// that no manifest names, and whose name starts most alike.
func (l *live) formerlyNamed(ctx context.Context, p *pass, m *kube.Manifest) (best map[string]any) {
	if !p.calls.Names(addressOf(m)) {
		return nil
	}
	// Without the right to list, the object counts as new.
	candidates, _ := l.release.cluster.Lookup(ctx, m.Object.GroupVersionKind(), namespaceOf(m), "")
	wanted, longest := m.Object.GetName(), 0
	for _, object := range candidates {
		name, n := nested.String(object, "metadata", "name"), 0
		for n < min(len(name), len(wanted)) && name[n] == wanted[n] {
			n++
		}
		if n > longest && len(name) == len(wanted) && l.release.isOwn(object) &&
			p.objects[kube.Address(kubeapi.KindOf(m.Object), namespaceOf(m), name)] == nil {
			best, longest = object, n
		}
	}
	return best
}

// prefetch reads side by side the objects that hold generated values.
func (l *live) prefetch(ctx context.Context, p *pass, fields map[record.Field]string) {
	var addresses []upup.Key
	for f := range fields {
		if text := p.objects.Text(f); text != "" && !f.IsChecksum(text) && !slices.Contains(addresses, f.Address) {
			addresses = append(addresses, f.Address)
		}
	}
	parallel.For(len(addresses), requestsAtOnce, func(i int) { l.object(ctx, p, addresses[i]) })
}
