package kube

import (
	"context"
	"sync"

	"github.com/clusterctl/clusterctl/tasks/kube/cache"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
)

// Prefetch makes the requests that a plan begins with, so that the server answers them while the graph is being built.
// The reader is the one for [Options.Remembering], and the plan reports what fails. The cache may be nil.
func Prefetch(ctx context.Context, reader *kubeapi.Client, c *cache.Cache) {
	var asking sync.WaitGroup
	defer asking.Wait()
	asking.Go(func() { _, _ = reader.Version(ctx) })
	asking.Go(func() { _, _ = readSystemNamespace(ctx, reader) })
	stored, err := inventory.Read(ctx, reader)
	if err != nil || c == nil {
		return
	}
	discovery := kubeapi.NewDiscovery(reader)
	for kind := range stored.Places {
		asking.Go(func() { _, _ = discovery.Exact(ctx, kind) })
	}
	var queries []kubeapi.Query
	if _, hasCRDs := stored.Kinds[kubeapi.CRDKind().String()]; hasCRDs || len(stored.Existed) >= fewObjects {
		c.Get(ctx, listingsKey(), &queries)
	}
	for _, q := range queries {
		asking.Go(func() { reader.Prefetch(ctx, q) })
	}
}
