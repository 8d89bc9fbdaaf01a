package plan

import (
	"cmp"
	"context"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
)

// Queries returns the lists that a plan with the cluster's stamps would begin with, so that they can be asked for
// before its tasks are known. Those for which it needs only the metadata are MetadataOnly.
func Queries(ctx context.Context, c Cluster, desired []Desired, stored inventory.Stored) (queries []kubeapi.Query) {
	s := newSnapshot(c, desired, stored)
	for _, l := range listingsFor(c, desired, stored) {
		in, err := c.Discovery.Exact(ctx, l.versions[0])
		if err != nil {
			continue
		}
		q := kubeapi.Query{Resource: in, Labels: c.Owner.Selector(), MetadataOnly: s.stampsPay(c, l)}
		if asksWholeCluster(q, len(l.namespaces)) {
			queries = append(queries, q)
			continue
		}
		for q.Namespace = range l.namespaces {
			queries = append(queries, q)
		}
	}
	// The lists of the whole cluster take longest, so they go first.
	slices.SortFunc(queries, func(a, b kubeapi.Query) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.String(), b.String()))
	})
	return queries
}

// asksWholeCluster reports whether that saves requests. It never does for Secrets, of which the server would have to
// decrypt everyone's.
func asksWholeCluster(q kubeapi.Query, namespaces int) bool {
	return !q.Namespaced || namespaces != 1 && q.GroupKind() != kubeapi.SecretKind()
}
