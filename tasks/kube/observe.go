package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// search is the hunt for our objects of one kind.
type search struct {
	kind       schema.GroupVersionKind // in some version that has been used
	namespaces map[string]bool
	wanted     []*item
	orphans    map[string]*item
}

// observe lists our objects of every kind that is wanted or in the inventory. Its error names the kinds that could not
// be searched and that no task speaks for.
func (p *planner) observe(ctx context.Context) error {
	searches := p.searches()
	p.unsearched = map[schema.GroupKind]bool{}
	var mu sync.Mutex
	var problems []string
	var group errgroup.Group
	group.SetLimit(p.opts.Parallelism)
	for kind, s := range searches {
		group.Go(func() error {
			err := p.runSearch(ctx, s)
			mu.Lock()
			defer mu.Unlock()
			p.orphans = slices.AppendSeq(p.orphans, maps.Values(s.orphans))
			if err == nil {
				return nil
			}
			p.unsearched[kind] = true
			if _, inUse := p.inventory.Kinds[kind.String()]; !s.blame(err) && inUse {
				problems = append(problems, err.Error())
			}
			return nil
		})
	}
	_ = group.Wait() // errors are collected above
	if len(problems) == 0 {
		return nil
	}
	slices.Sort(problems)
	return fmt.Errorf("objects to delete may be missing from the plan: %s", strings.Join(problems, "; "))
}

// blame fails the wanted objects that a broken search did not get to, and reports whether there were any.
func (s *search) blame(err error) (blamed bool) {
	for _, it := range s.wanted {
		if !it.seen {
			it.step.Err, blamed = cmp.Or(it.step.Err, err), true
		}
	}
	return blamed
}

func (p *planner) searches() map[schema.GroupKind]*search {
	searches := map[schema.GroupKind]*search{}
	add := func(kind schema.GroupVersionKind, namespaces ...string) *search {
		s := searches[kind.GroupKind()]
		if s == nil {
			s = &search{kind: kind, namespaces: map[string]bool{}, orphans: map[string]*item{}}
			searches[kind.GroupKind()] = s
		}
		for _, namespace := range namespaces {
			if namespace != "" {
				s.namespaces[namespace] = true
			}
		}
		return s
	}
	for _, it := range p.wanted {
		s := add(it.kind, it.namespace)
		s.wanted = append(s.wanted, it)
	}
	for kind, namespaces := range p.inventory.places {
		add(kind, namespaces...)
	}
	for _, task := range p.opts.Former {
		if object := task.Desired(); object != nil {
			add(object.GroupVersionKind(), object.GetNamespace())
		}
	}
	if p.opts.Teardown && !p.inventory.exists() {
		// An earlier teardown has removed the inventory, but kept these.
		add(kindCRD().WithVersion("v1"))
		for _, kind := range []string{"Namespace", "PersistentVolume", "PersistentVolumeClaim"} {
			add(schema.GroupVersionKind{Version: "v1", Kind: kind})
		}
	}
	return searches
}

// runSearch lists a kind in each version that is wanted, so that every object is compared in its manifest's own.
func (p *planner) runSearch(ctx context.Context, s *search) error {
	versions := []schema.GroupVersionKind{s.kind}
	for _, it := range s.wanted {
		if !slices.Contains(versions, it.kind) {
			versions = append(versions, it.kind)
		}
	}
	for _, version := range versions {
		found, err := p.discovery.anyVersion(ctx, version)
		if errors.Is(err, errNotServed) {
			continue
		}
		if err != nil {
			return err
		}
		visit := func(live *unstructured.Unstructured) { p.found(s, version, found, live) }
		if err := p.listOurs(ctx, found, slices.Sorted(maps.Keys(s.namespaces)), visit); err != nil {
			return fmt.Errorf("listing %s: %w", s.kind.GroupKind(), explain(err))
		}
	}
	return nil
}

// listOurs asks once for the whole cluster where that saves requests and is allowed, and else for each namespace.
func (p *planner) listOurs(ctx context.Context, r resource, namespaces []string, visit func(*unstructured.Unstructured)) error {
	q := query{resource: r, labels: p.owner.selector()}
	if !r.namespaced || len(namespaces) != 1 && r.GroupKind() != kindSecret() {
		if _, err := p.reader.list(ctx, q, visit); !isDenied(err) || len(namespaces) == 0 {
			return ignoreNotFound(err)
		}
	}
	var first error
	for _, q.namespace = range namespaces {
		if _, err := p.reader.list(ctx, q, visit); first == nil {
			first = ignoreNotFound(err)
		}
	}
	return first
}

// ignoreNotFound accepts that a kind whose CRD has just gone has no objects.
func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (p *planner) found(s *search, asked schema.GroupVersionKind, r resource, live *unstructured.Unstructured) {
	if ownerOf(live) != p.owner {
		return // a controller's child, which has copied the label
	}
	address := addressOf(live)
	it := p.byAddress[address]
	switch {
	case it == nil:
		orphan := &item{resource: r, live: live, seen: true}
		orphan.locate(live)
		s.orphans[string(address)] = orphan
	case it.kind == asked:
		it.seen, it.step.Owned, it.hasStatus = true, true, live.Object["status"] != nil
		p.resumeWait(it, live)
		p.leaveFilledValues(it, live)
		if it.settled = r.GroupVersionKind == asked && p.owner.settled(it.want, live); !it.settled {
			it.live = live
		}
	}
}
