package kube

import (
	"context"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
)

// Distant returns those of the other addons that are installed, and share no namespace with the chosen ones. Their
// objects cannot read, scale or restart one another. namespaceOf gives an addon's namespace in the spec, if it has one.
// The result is empty unless the inventory says where each chosen addon is.
func Distant(
	ctx context.Context, reader *kubeapi.Client, chosen, others []string, namespaceOf map[string]string,
) []string {
	stored, err := inventory.Read(ctx, reader)
	if err != nil || !stored.Knows(chosen...) {
		return nil
	}
	near := stored.NamespacesOf(chosen)
	for _, addon := range chosen {
		if namespace := namespaceOf[addon]; namespace != "" {
			near = append(near, namespace)
		}
	}
	return slices.DeleteFunc(slices.Clone(others), func(addon string) bool {
		return !stored.Knows(addon) || slices.ContainsFunc(near, func(namespace string) bool {
			return namespace == namespaceOf[addon] || stored.Has(addon, namespace)
		})
	})
}

// NeedsDistant reports whether the latest plan, and what has been read off it, might be another with the distant
// addons. That is so if it quotes the cluster, since the text could hold their sensitive values.
func (t *Target) NeedsDistant() bool {
	return t.plan == nil || t.known.Used() || t.plan.ReachesOut()
}
