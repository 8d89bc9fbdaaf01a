package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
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
	"github.com/clusterctl/clusterctl/upup/nested"
)

// A Stamp says that an object was once compared with its manifest and found unchanged. While the manifest and the
// object's metadata have the same digests, a plan needs no more of the object than that metadata.
type Stamp struct {
	Want      string `json:"w"`
	Live      string `json:"l"`
	HasStatus bool   `json:"s,omitempty"`
	// CheckedAt is set after a run that has not seen the object become ready. It is the resourceVersion at which it was
	// ready or, if Unready gives a reason, was not.
	CheckedAt string `json:"c,omitempty"`
	Unready   string `json:"u,omitempty"`
}

// Stamps has them by address.
type Stamps map[upup.Key]Stamp

// Held is what the execution of a plan has left of its stamps.
type Held struct {
	stamps Stamps
	// hooks has the kinds in which hooks may have left an object without a stamp.
	hooks map[schema.GroupKind]bool
}

func (p *Plan) Held() Held {
	held := Held{Stamps{}, map[schema.GroupKind]bool{}}
	for _, change := range p.Wanted {
		if change.stamp != (Stamp{}) && change.Step.Action == upup.NoOp {
			held.stamps[change.Address] = change.stamp
		} else if change.Task.Hook != nil && (change.Exists || change.Step.Action != upup.NoOp) {
			held.hooks[change.Kind()] = true
		}
	}
	return held
}

// NextStamps returns a stamp for each object that can have one and is unchanged. It looks again only at the kinds that
// lack one.
func NextStamps(ctx context.Context, c Cluster, desired []Desired, stored inventory.Stored, latest Held) Stamps {
	held, lacking := latest.stamps, maps.Clone(latest.hooks)
	for _, d := range desired {
		if want := wantStamp(d); want != "" && held[d.Address].Want != want && d.Task.Hook == nil {
			lacking[d.Kind()] = true
		}
	}
	c.stamping = lacking
	stamps := Stamps{}
	for _, o := range observe(ctx, c, desired, stored).objects {
		stamp := o.stamp
		if !lacking[o.Kind()] {
			stamp = held[o.Address]
		}
		if stamp != (Stamp{}) {
			stamps[o.Address] = stamp
		}
	}
	return stamps
}

// wantStamp is empty for an object of which a plan needs more than the metadata. Of a Secret it needs the keys that
// others have added, to hide their values too.
func wantStamp(d Desired) string {
	sensitive, known := sensitiveDigest(d)
	switch {
	case d.Task.Hook != nil:
		return "hook" // What it has left is not compared with anything.
	case d.Kind() == kubeapi.SecretKind() || !known || len(d.Task.RestartOn) > 0 || d.SelfDeleting():
		return ""
	}
	return fmt.Sprint(marks.Digest(d.Want), sensitive, " ", d.Task.Addon, " ", d.Task.Protect, d.Task.watched,
		d.Task.IfMissing)
}

// sensitiveDigest covers the values that the digest in our marks leaves out. It takes the key of a chart's record, so
// that no guess can be tested against it, and is not known without one.
func sensitiveDigest(d Desired) (digest string, known bool) {
	task, values := d.Task, sensitiveValues(d.Want)
	if values == nil {
		return "", true
	}
	if task.Release == nil || task.Release.Record == nil || !task.Release.Record.Sensitive ||
		task.Release.Record.Generated.Key == nil {
		return "", false
	}
	return task.Release.Record.Generated.Digest(values), true
}

func sensitiveValues(object *unstructured.Unstructured) (values []any) {
	for _, path := range redact.Stored(object) {
		values = append(values, nested.All(object.Object, path))
	}
	return values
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
			want, stamp := wantStamp(d), c.Stamps[d.Address]
			if want != "" && (c.stamping != nil || stamp.Want == want && (stamp.CheckedAt != "" || !s.owes(d))) {
				stamped++
			}
		}
	}
	return stamped > 0 && !c.hasUnread() && len(l.versions) == 1 &&
		(4*stamped >= 3*all || l.versions[0].GroupKind() == kubeapi.CRDKind())
}

// owes reports whether a plan has to tell if the object is ready.
func (s *snapshot) owes(d Desired) bool { return s.inventory.Unready.Has(d.Address) }

// listByStamps is [Cluster.list] for all objects of ours but those that their stamps speak for.
func (s *snapshot) listByStamps(
	ctx context.Context, c Cluster, l *listing, q kubeapi.Query, visit func(*unstructured.Unstructured),
) error {
	var sorting sync.Mutex
	rest, namespaces := map[upup.Key]*metav1.ObjectMeta{}, l.sortedNamespaces()
	err := c.inNamespaces(q, namespaces, func(q kubeapi.Query) error {
		items, err := c.Remembering.ListMetadata(ctx, q)
		sorting.Lock()
		defer sorting.Unlock()
		for i := range items {
			metadata := &items[i].ObjectMeta
			address := q.Address(metadata.Namespace, metadata.Name)
			_, wanted := s.byAddress[address]
			owner, addon := marks.Of(address, metadata.Annotations)
			if owner == c.Owner && (wanted || c.stamping == nil && !slices.Contains(c.Distant, addon)) &&
				!s.takeStamp(c, address, metadata) {
				rest[address] = metadata
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	// A run that has just written this many still holds them in memory, so it reads one such kind at a time.
	const many = 1000
	if c.stamping != nil && len(rest) > many {
		s.readingMany.Lock()
		defer s.readingMany.Unlock()
	}
	return c.readAll(ctx, q, namespaces, rest, func(live *unstructured.Unstructured) {
		visit(live)
		address := kubeapi.AddressOf(live)
		if i, wanted := s.byAddress[address]; c.stamping != nil && wanted {
			o, want := &s.objects[i], wantStamp(s.objects[i].Desired)
			if want != "" && o.Exists && o.Live == nil && live.GetResourceVersion() == rest[address].ResourceVersion &&
				o.wantsAllSensitive(live) {
				o.stamp = Stamp{Want: want, Live: liveStamp(o.Kind(), *rest[address]), HasStatus: o.HasStatus}
				if s.owes(o.Desired) {
					o.stampReadiness(live)
				}
			}
		}
	})
}

// wantsAllSensitive reports whether a plan that does not read an object still knows all the values to hide.
func (o *Observed) wantsAllSensitive(live *unstructured.Unstructured) bool {
	return reflect.DeepEqual(sensitiveValues(o.Want), sensitiveValues(live))
}

// stampReadiness passes over a claim, which depends on its StorageClass too, and a reason that is not fit to be shown.
func (o *Observed) stampReadiness(live *unstructured.Unstructured) {
	switch {
	case o.Kind() == kubeapi.ClaimKind():
	case o.Unready == nil:
		o.stamp.CheckedAt = live.GetResourceVersion()
	case o.Redact(o.Unready).Error() == o.Unready.Error():
		o.stamp.CheckedAt, o.stamp.Unready = live.GetResourceVersion(), o.Unready.Error()
	}
}

// takeStamp is [snapshot.found] for an object whose stamp still holds.
func (s *snapshot) takeStamp(c Cluster, address upup.Key, metadata *metav1.ObjectMeta) bool {
	i, wanted := s.byAddress[address]
	stamp, stamped := c.Stamps[address]
	if !wanted || !stamped {
		return false
	}
	d := s.objects[i].Desired
	if stamp.Want != wantStamp(d) || stamp.Live != liveStamp(d.Kind(), *metadata) ||
		s.owes(d) && stamp.CheckedAt != metadata.ResourceVersion {
		return false
	}
	live := &unstructured.Unstructured{}
	live.SetAnnotations(metadata.Annotations) // Only the marks are needed.
	if d.Task.Hook == nil {
		d.inherit(c, live)
	}
	s.objects[i] = Observed{Desired: d, Exists: true, Unchanged: d.Task.Hook == nil, Marked: marks.Addon(live),
		HasStatus: stamp.HasStatus || slices.ContainsFunc(metadata.ManagedFields, isOfStatus), stamp: stamp}
	if s.owes(d) && stamp.Unready != "" {
		s.objects[i].Unready = errors.New(stamp.Unready)
	}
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
