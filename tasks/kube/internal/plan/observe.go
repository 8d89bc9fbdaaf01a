package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

// Observed is a desired object together with what the cluster has.
type Observed struct {
	Desired
	// Live is not kept for an object that is certainly unchanged, unless people may have added to it.
	Live *unstructured.Unstructured
	// Exists is set if the listing found the object as ours.
	Exists, Unchanged, HasStatus bool
	// Marked is the addon that the listing found it marked with.
	Marked string
	// Unready says why an object is not ready whose readiness an earlier run still owes.
	Unready error

	stamp Stamp // It is set if the object has one that holds.
}

// snapshot is all of ours that the cluster has. Nothing changes it once it is made.
type snapshot struct {
	owner     marks.Owner
	inventory *inventory.Inventory
	grants    []upup.Grant
	// objects are the wanted ones. The others are orphans or, beyond the scope, outside.
	objects, orphans, outside []Observed
	// Indexes into objects.
	byAddress, byKey map[upup.Key]int
	providers        providers
	// changing has the addons with an object that may change, or is not ready yet.
	changing map[string]bool

	warnings   []string
	unsearched map[schema.GroupKind]bool
	incomplete error

	readingMany sync.Mutex
}

// listing is the search for our objects of one kind.
type listing struct {
	versions   []schema.GroupVersionKind // These are the wanted ones, or else one that has been used.
	namespaces map[string]bool
	wanted     []int
	orphans    map[upup.Key]Observed
	err        error
}

func (l *listing) sortedNamespaces() []string { return slices.Sorted(maps.Keys(l.namespaces)) }

func newSnapshot(c Cluster, desired []Desired, stored inventory.Stored) *snapshot {
	s := &snapshot{
		owner: c.Owner, grants: c.Grants, inventory: stored.Inventory, objects: make([]Observed, len(desired)),
		providers: providersOf(desired), byAddress: make(map[upup.Key]int, len(desired)),
		byKey:      make(map[upup.Key]int, len(desired)),
		unsearched: map[schema.GroupKind]bool{},
	}
	for i, d := range slices.Backward(desired) { // If an object is defined twice, the first counts.
		s.objects[i].Desired, s.byAddress[d.Address], s.byKey[d.Task.Meta.Key] = d, i, i
	}
	return s
}

// observe lists our objects of every kind that is wanted or in the inventory.
func observe(ctx context.Context, c Cluster, desired []Desired, stored inventory.Stored) *snapshot {
	s, listings := newSnapshot(c, desired, stored), listingsFor(c, desired, stored)
	c.Each(len(listings), func(i int) { listings[i].err = s.list(ctx, c, listings[i]) })
	c.Each(len(s.objects), func(i int) {
		if o := &s.objects[i]; !o.Exists && c.stamping == nil {
			o.Desired = o.unabridged(c.Owner)
		}
	})

	var problems []string
	for _, l := range listings {
		if s.orphans = slices.AppendSeq(s.orphans, maps.Values(l.orphans)); l.err == nil {
			continue
		}
		kind, blamed := l.versions[0].GroupKind(), false
		s.unsearched[kind] = true
		for _, i := range l.wanted {
			if o := &s.objects[i]; !o.Exists {
				o.err, blamed = cmp.Or(o.err, l.err), true
			}
		}
		if _, inUse := stored.Kinds[kind.String()]; inUse && !blamed {
			problems = append(problems, l.err.Error())
		}
	}
	if slices.Sort(problems); len(problems) > 0 {
		s.incomplete = fmt.Errorf("objects to delete may be missing from the plan: %s", strings.Join(problems, "; "))
	}
	s.changing = map[string]bool{}
	for _, o := range s.objects {
		if (!o.Unchanged || o.Unready != nil) && o.Task.Hook == nil && !o.Ignored() && !o.Task.IfMissing {
			s.changing[o.Task.Addon] = true
		}
	}
	s.lookForFormer(ctx, c)
	s.narrow(c)
	return s
}

func listingsFor(c Cluster, desired []Desired, stored inventory.Stored) []*listing {
	listings := map[schema.GroupKind]*listing{}
	add := func(kind schema.GroupVersionKind, namespaces ...string) *listing {
		l := listings[kind.GroupKind()]
		if l == nil {
			l = &listing{versions: []schema.GroupVersionKind{kind}, namespaces: map[string]bool{},
				orphans: map[upup.Key]Observed{}}
			listings[kind.GroupKind()] = l
		}
		for _, namespace := range namespaces {
			if namespace != "" {
				l.namespaces[namespace] = true
			}
		}
		return l
	}
	for i, d := range desired {
		l := add(d.Resource.GroupVersionKind, d.Namespace)
		if l.wanted = append(l.wanted, i); !slices.Contains(l.versions, d.Resource.GroupVersionKind) {
			l.versions = append(l.versions, d.Resource.GroupVersionKind)
		}
	}
	for kind, namespaces := range stored.Places {
		add(kind, namespaces...)
	}
	for _, object := range c.Prior {
		add(object.GroupVersionKind(), object.GetNamespace())
	}
	if c.Teardown && !stored.Exists() { // An earlier teardown has removed the inventory, but kept these.
		for _, kind := range kubeapi.DataKinds() {
			add(kind.WithVersion("v1"))
		}
	}
	return slices.Collect(maps.Values(listings))
}

// list asks for a kind in each version that is wanted, so that every object is compared in its manifest's own.
func (s *snapshot) list(ctx context.Context, c Cluster, l *listing) error {
	byStamps := s.stampsPay(c, l)
	if c.stamping != nil && (!byStamps || !c.stamping[l.versions[0].GroupKind()]) {
		return nil
	}
	for _, version := range l.versions {
		in, err := c.Discovery.AnyVersion(ctx, version)
		if errors.Is(err, kubeapi.ErrNotServed) {
			continue
		}
		if err != nil {
			return err
		}
		query := kubeapi.Query{Resource: in, Labels: c.Owner.Selector()}
		visit := func(live *unstructured.Unstructured) {
			switch i, wanted := s.byAddress[kubeapi.AddressOf(live)]; {
			case marks.OwnerOf(live) != c.Owner: // This is a controller's child, which has copied the label.
			case !wanted:
				c.Known.Add(live)
				orphan := Orphan(live, in)
				orphan.known = c.Known
				l.orphans[orphan.Address] = orphan
			case s.objects[i].Resource.GroupVersionKind == version:
				s.objects[i] = s.found(ctx, c, s.objects[i].Desired, live)
			}
		}
		if byStamps && s.listByStamps(ctx, c, l, query, visit) == nil {
			continue // Otherwise the credentials may be good for lists alone.
		}
		c.Reader = c.Remembering
		if err := c.list(ctx, query, l.sortedNamespaces(), visit); err != nil {
			return fmt.Errorf("listing %s: %w", version.GroupKind(), kubeapi.Explain(err))
		}
	}
	return nil
}

// Orphan makes up the task that a live object once had.
func Orphan(live *unstructured.Unstructured, in kubeapi.Resource) Observed {
	task := &Task{
		Addon: marks.Addon(live), Meta: upup.Meta{Key: kubeapi.AddressOf(live), Type: "Manifest",
			Group: Group(marks.Addon(live)), Addon: marks.Addon(live)},
	}
	return Observed{Desired: locate(task, live, in), Live: live, Exists: true, Marked: task.Addon}
}

func (s *snapshot) found(ctx context.Context, c Cluster, d Desired, live *unstructured.Unstructured) Observed {
	d = d.unabridged(c.Owner)
	o := Observed{Desired: d, Exists: true, Marked: marks.Addon(live), HasStatus: live.Object["status"] != nil}
	if d.Task.Hook != nil {
		return o // What it left is not compared with anything.
	}
	// A Job that deletes itself is always seen to its end, since nobody could tell later how it ended.
	if d.SelfDeleting() || s.inventory.Unready.Has(d.Address) {
		o.Unready = c.Tracker.Check(ctx, live)
	}
	d.inherit(c, live)
	// A workload's manifest is not complete before its configuration is planned.
	if o.Unchanged = unchanged(c.Owner, d.Want, live); !o.Unchanged || len(d.Task.RestartOn) > 0 ||
		ssa.TouchedByHand(live) {
		o.Live = live
	}
	return o
}

// inherit completes the task from the marks of its live object.
func (d Desired) inherit(c Cluster, live *unstructured.Unstructured) {
	// That addon may still want it, as with a namespace that both use.
	if slices.Contains(c.Scope.Unread, marks.Addon(live)) {
		d.Task.leaveOut()
	}
	if d.Task.watched || c.hasUnread() {
		marks.SetRevision(d.Want, marks.Revision(live))
	}
	d.meet(live, c.Owner)
}

func unchanged(owner marks.Owner, want, live *unstructured.Unstructured) bool {
	return live.GetAPIVersion() == want.GetAPIVersion() && ssa.Unchanged(owner, want, live)
}

// list hands the objects to visit one at a time.
func (c Cluster) list(
	ctx context.Context, q kubeapi.Query, namespaces []string, visit func(*unstructured.Unstructured),
) error {
	var visiting sync.Mutex
	return c.inNamespaces(q, namespaces, func(q kubeapi.Query) error {
		_, err := c.Reader.List(ctx, q, func(live *unstructured.Unstructured) {
			visiting.Lock()
			defer visiting.Unlock()
			visit(live)
		})
		return err
	})
}

// inNamespaces asks once for the whole cluster where that saves requests and is allowed, and else for each namespace.
func (c Cluster) inNamespaces(q kubeapi.Query, namespaces []string, ask func(kubeapi.Query) error) error {
	if asksWholeCluster(q, len(namespaces)) {
		if err := ask(q); !kubeapi.IsDenied(err) || !q.Namespaced || len(namespaces) == 0 {
			return kubeapi.IgnoreAbsent(err) // A kind whose CRD has just gone has no objects.
		}
	}
	errs := make([]error, len(namespaces))
	c.Each(len(namespaces), func(i int) {
		q := q
		q.Namespace = namespaces[i]
		errs[i] = kubeapi.IgnoreAbsent(ask(q))
	})
	return cmp.Or(errs...)
}

// lookForFormer asks by name for each object of the spec that a teardown's listings did not find. It may have lost its
// label and still be ours; if it is not, the plan says that it stays.
func (s *snapshot) lookForFormer(ctx context.Context, c Cluster) {
	listed := map[upup.Key]bool{}
	for _, o := range s.orphans {
		listed[o.Address] = true
	}
	found, errs := make([]Observed, len(c.Prior)), make([]error, len(c.Prior))
	c.Each(len(c.Prior), func(i int) {
		object := c.Prior[i]
		in, err := c.Discovery.AnyVersion(ctx, object.GroupVersionKind())
		if err != nil || listed[in.Address(object.GetNamespace(), object.GetName())] {
			return
		}
		live, err := c.Reader.Find(ctx, in, object.GetNamespace(), object.GetName())
		if errs[i] = err; live != nil && !kubeapi.IsTerminating(live) {
			found[i] = Orphan(live, in)
		}
	})
	for i, o := range found {
		switch {
		case errs[i] != nil:
			s.warnings = append(s.warnings, fmt.Sprintf("%s is in the spec, and might remain after this run: %v",
				kubeapi.AddressOf(c.Prior[i]), kubeapi.Explain(errs[i])))
		case o.Live == nil || marks.OwnerOf(o.Live) != c.Owner && !c.Scope.Covers(marks.Addon(c.Prior[i])):
		case marks.OwnerOf(o.Live) == c.Owner:
			s.orphans = append(s.orphans, o)
		default:
			s.warnings = append(s.warnings,
				fmt.Sprintf("%s is in the spec, but is not deleted: clusterctl does not own it", o.Address))
		}
	}
}

// awaitsOthers reports whether the object comes after one that does not exist as ours yet.
func (s *snapshot) awaitsOthers(d Desired) bool {
	return slices.ContainsFunc(d.Task.Meta.Dependencies(), func(key upup.Key) bool {
		i, known := s.byKey[key]
		return known && !s.objects[i].Exists && !s.objects[i].Ignored() && !s.objects[i].SelfDeleting() &&
			s.objects[i].Task.Hook == nil
	})
}

// awaitsHooks reports whether the object is a hook or comes after one, which may make anything.
func (s *snapshot) awaitsHooks(d Desired) bool {
	return d.Task.Hook != nil || slices.ContainsFunc(d.Task.Meta.Needs, func(key upup.Key) bool {
		i, known := s.byKey[key]
		return known && s.objects[i].Task.Hook != nil
	})
}

// awaitsOperator reports whether an addon that the object depends on may yet install its kind: because this run changes
// that addon, or because an earlier run did and was waiting for the kind.
func (s *snapshot) awaitsOperator(d Desired) bool {
	_, awaited := s.inventory.Kinds[d.Kind().String()]
	return awaited || slices.ContainsFunc(d.Task.DependsOn, func(addon string) bool { return s.changing[addon] })
}
