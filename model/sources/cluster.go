package sources

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/helmrelease"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

// Cluster is what charts may learn of the cluster. Nothing is requested until it is asked for, and callers must not
// change what they get.
type Cluster interface {
	// Capabilities returns the server's version, and each "group/version" and "group/version/Kind" that it serves.
	Capabilities(ctx context.Context) (version string, apiVersions []string, err error)
	// Lookup returns the object of that name, or all of them if the name is empty. A kind without a version is read in
	// any that is served.
	Lookup(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) ([]map[string]any, error)
	// AddonOf returns the addon of ours that an object from Lookup belongs to, or "".
	AddonOf(object map[string]any) string
	// Records returns the records of the addons.
	Records(ctx context.Context) record.Listing

	// The rest is asked only for a release whose record has no state.

	// HelmRelease returns the release that Helm has deployed, or nil.
	HelmRelease(ctx context.Context, id record.ID) (*helmrelease.Release, error)
	// LastState returns the state that the latest revision has for a release, or nil.
	LastState(ctx context.Context, id record.ID) *record.State
	// Differences returns how the objects of some addons differ from what was last applied.
	Differences(ctx context.Context, manifests []*kube.Manifest, addons []string) ([]kube.Difference, error)
}

// Releases holds the user's choices about the releases of the charts.
type Releases struct {
	// Regenerate has what --regenerate names: an addon, an object, or a key of an object.
	Regenerate []string
	// Regenerated names the addons for which an approved plan has done that already.
	Regenerated []string
	// Renewed has, by addon, the renewed values that an approved plan has chosen.
	Renewed map[string]record.Renewed
	// Member is the cluster's name in its fleet, which a hint must give.
	Member string
}
