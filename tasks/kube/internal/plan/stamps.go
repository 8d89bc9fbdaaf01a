package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
)

// A Stamp says that an object was once compared with its manifest and found unchanged. While the manifest and the
// object's metadata have the same digests, a plan needs no more of the object than that metadata.
type Stamp struct {
	Want      string `json:"w"`
	Live      string `json:"l"`
	HasStatus bool   `json:"s,omitempty"`
}

// Stamps has them by address.
type Stamps map[upup.Key]Stamp

// MakeStamps returns a stamp for each object that can have one and is unchanged. It reads those that have none yet.
func MakeStamps(ctx context.Context, c Cluster, desired []Desired) Stamps {
	c.stamping = true
	stamps := Stamps{}
	for _, o := range observe(ctx, c, desired, inventory.Stored{Inventory: &inventory.Inventory{}}).objects {
		if o.stamp != (Stamp{}) {
			stamps[o.Address] = o.stamp
		}
	}
	return stamps
}

// wantStamp is empty for an object of which a plan needs more than the metadata. Our digest leaves out the sensitive
// values, so it cannot speak for an object that has any.
func (s *snapshot) wantStamp(d Desired) string {
	switch {
	case d.Task.Hook != nil:
		return "hook" // What it has left is not compared with anything.
	case d.Kind() == kubeapi.SecretKind() || len(redact.Stored(d.Want)) > 0 || len(d.Task.RestartOn) > 0 ||
		d.SelfDeleting() || d.getsNameLabel() || s.inventory.Unready.Has(d.Address):
		return ""
	}
	return marks.Sum(fmt.Append(nil, []any{marks.Digest(d.Want), d.Task.Addon, d.Task.Protect, d.Task.watched}))
}

// liveStamp changes with every write to an object. For the kinds whose status changes all the time and whose generation
// counts every other change but those to the metadata, it leaves out the writes to the status.
func liveStamp(kind schema.GroupKind, live metav1.ObjectMeta) string {
	if live.Generation == 0 ||
		!kubeapi.IsCustom(kind) && !slices.Contains([]string{"apps", "batch", "policy"}, kind.Group) {
		return marks.Sum([]byte(string(live.UID) + live.ResourceVersion))
	}
	live.ResourceVersion = ""
	live.ManagedFields = slices.DeleteFunc(slices.Clone(live.ManagedFields), isOfStatus)
	content, _ := live.Marshal() // It has just been decoded.
	return marks.Sum(content)
}

func isOfStatus(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "status" }

// stampsPay reports whether listing only metadata is likely to save more than reading the other objects costs.
func (s *snapshot) stampsPay(c Cluster, l *listing) bool {
	var all, stamped int
	for _, i := range l.wanted {
		if d := s.objects[i].Desired; d.Task.Hook == nil {
			all++
			if want := s.wantStamp(d); want != "" && (c.stamping || c.Stamps[d.Address].Want == want) {
				stamped++
			}
		}
	}
	return stamped > 0 && !c.hasUnread() && len(l.versions) == 1 &&
		(4*stamped >= 3*all || l.versions[0].GroupKind() == kubeapi.CRDKind())
}

// listByStamps is [Cluster.list] for all objects of ours but those that their stamps speak for.
func (s *snapshot) listByStamps(
	ctx context.Context, c Cluster, q kubeapi.Query, namespaces []string, visit func(*unstructured.Unstructured),
) error {
	var sorting sync.Mutex
	rest := map[upup.Key]*metav1.ObjectMeta{}
	err := c.inNamespaces(q, namespaces, func(q kubeapi.Query) error {
		items, err := c.Reader.ListMetadata(ctx, q)
		sorting.Lock()
		defer sorting.Unlock()
		for i := range items {
			live, metadata := &unstructured.Unstructured{}, &items[i].ObjectMeta
			live.SetGroupVersionKind(q.GroupVersionKind)
			live.SetNamespace(metadata.Namespace)
			live.SetName(metadata.Name)
			live.SetAnnotations(metadata.Annotations)
			if marks.OwnerOf(live) == c.Owner && !s.takeStamp(c, live, metadata) {
				rest[kubeapi.AddressOf(live)] = metadata
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.readAll(ctx, q, namespaces, rest, func(live *unstructured.Unstructured) {
		visit(live)
		address := kubeapi.AddressOf(live)
		if i, wanted := s.byAddress[address]; c.stamping && wanted {
			o, want := &s.objects[i], s.wantStamp(s.objects[i].Desired)
			if want != "" && o.Exists && o.Live == nil && live.GetResourceVersion() == rest[address].ResourceVersion {
				o.stamp = Stamp{want, liveStamp(o.Kind(), *rest[address]), o.HasStatus}
			}
		}
	})
}

// takeStamp is [snapshot.found] for an object whose stamp still holds. Of live it needs only the marks.
func (s *snapshot) takeStamp(c Cluster, live *unstructured.Unstructured, metadata *metav1.ObjectMeta) bool {
	address := kubeapi.AddressOf(live)
	i, wanted := s.byAddress[address]
	stamp, stamped := c.Stamps[address]
	if !wanted || !stamped {
		return false
	}
	d := s.objects[i].Desired
	if stamp.Want != s.wantStamp(d) || stamp.Live != liveStamp(d.Kind(), *metadata) {
		return false
	}
	if d.Task.Hook == nil {
		d.inherit(c, live)
	}
	s.objects[i] = Observed{Desired: d, Exists: true, Unchanged: d.Task.Hook == nil, Marked: marks.Addon(live),
		HasStatus: stamp.HasStatus || slices.ContainsFunc(metadata.ManagedFields, isOfStatus), stamp: stamp}
	return true
}

// readAll reads some of the objects that a query finds: a few by their names, and more by listing all.
func (c Cluster) readAll(
	ctx context.Context, q kubeapi.Query, namespaces []string, some map[upup.Key]*metav1.ObjectMeta,
	visit func(*unstructured.Unstructured),
) error {
	if len(some) > c.Parallelism {
		return c.list(ctx, q, namespaces, func(live *unstructured.Unstructured) {
			if some[kubeapi.AddressOf(live)] != nil {
				visit(live)
			}
		})
	}
	names := slices.Collect(maps.Values(some))
	lives, errs := make([]*unstructured.Unstructured, len(names)), make([]error, len(names))
	c.Each(len(names), func(i int) {
		lives[i], errs[i] = c.Reader.Find(ctx, q.Resource, names[i].Namespace, names[i].Name)
	})
	for _, live := range lives {
		if live != nil {
			visit(live)
		}
	}
	return errors.Join(errs...)
}
