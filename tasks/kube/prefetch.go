package kube

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/clusterctl/clusterctl/tasks/kube/cache"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Prefetch makes the requests that a plan begins with, so that the server answers them while the graph is being built.
// The reader is the one for [Options.Remembering], and the plan reports what fails. The cache says which lists
// the plan will make. Without one, none is asked for.
func Prefetch(ctx context.Context, reader *kubeapi.Client, c *cache.Cache, parallelism int) {
	var asking sync.WaitGroup
	defer asking.Wait()
	asking.Go(func() { _, _ = reader.Version(ctx) })
	asking.Go(func() { _, _ = readSystemNamespace(ctx, reader) })
	stored, err := inventory.Read(ctx, reader)
	if err != nil || c == nil {
		return
	}
	parallelism = cmp.Or(max(parallelism, 0), defaultParallelism)
	asking.Go(func() {
		discovery, kinds := kubeapi.NewDiscovery(reader), slices.Collect(maps.Keys(maps.Collect(stored.Places)))
		parallel.For(len(kinds), parallelism, func(i int) { _, _ = discovery.Exact(ctx, kinds[i]) })
	})
	var queries []kubeapi.Query
	if _, hasCRDs := stored.Kinds[kubeapi.CRDKind().String()]; hasCRDs || len(stored.Existed) >= fewObjects {
		c.Get(ctx, listingsKey(), &queries)
	}
	parallel.For(len(queries), parallelism, func(i int) { reader.Prefetch(ctx, queries[i]) })
}
