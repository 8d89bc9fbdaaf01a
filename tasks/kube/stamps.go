package kube

import (
	"context"
	"maps"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/cache"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
)

// fewObjects are as quick to read as their stamps, unless one is a CRD.
const fewObjects = 100

func stampsKey() cache.Key { return cache.Key{Name: "stamps"} }

// listingsKey is for the queries that a plan with the stamps makes.
func listingsKey() cache.Key { return cache.Key{Name: "listings"} }

func (t *Target) usesStamps(tasks []*plan.Task) bool {
	return t.opts.Cache != nil && (len(tasks) >= fewObjects || slices.ContainsFunc(tasks, func(task *plan.Task) bool {
		return kubeapi.KindOf(task.Object) == kubeapi.CRDKind()
	}))
}

func (t *Target) stamps(ctx context.Context) (stamps plan.Stamps) {
	if !t.opts.Cache.Get(ctx, stampsKey(), &stamps) {
		return nil
	}
	return stamps
}

// Stamp compares the tasks with the cluster, and notes in the cache which objects the next plan need not read. It
// follows an execution, and ends the use of its plan.
func (t *Target) Stamp(ctx context.Context, tasks []Task) {
	latest := t.plan.Held()
	t.plan, t.applier = nil, nil // They hold several copies of each object that was written.
	var planned []*plan.Task
	for _, task := range tasks {
		if p := plannedTask(task); p != nil {
			planned = append(planned, p)
		}
	}
	if !t.usesStamps(planned) {
		return
	}
	stored, err := inventory.Read(ctx, t.reader)
	if err != nil {
		return
	}
	c := t.cluster()
	c.Discovery, c.Stamps = kubeapi.NewDiscovery(t.reader), t.stamps(ctx)
	desired := plan.Resolve(ctx, c, planned)
	if stamps := plan.NextStamps(ctx, c, desired, stored, latest); !maps.Equal(stamps, c.Stamps) {
		c.Stamps = stamps
		t.opts.Cache.Put(stampsKey(), stamps)
	}
	queries := plan.Queries(ctx, c, desired, stored)
	if former := []kubeapi.Query{}; !t.opts.Cache.Get(ctx, listingsKey(), &former) || !slices.Equal(queries, former) {
		t.opts.Cache.Put(listingsKey(), queries)
	}
}

// SaveCache stores what a run has put into the cache for the addons in the scope.
func (t *Target) SaveCache(ctx context.Context, c *cache.Cache) error {
	return c.Save(ctx, t.writer, t.opts.Scope)
}
