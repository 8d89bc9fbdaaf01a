// Package helmrelease reads the records that Helm keeps of its releases, in Secrets or ConfigMaps.
package helmrelease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Deployed is the status of the revision that Helm last applied with success.
const Deployed = "deployed"

// Release is a release at its deployed revision or, if it has none, at its latest.
type Release struct {
	// Namespace is the release's own. Its records can be in another, as Flux keeps them.
	Name, Namespace     string
	Revision            int
	Status              string
	Chart, ChartVersion string
	// Rendered is the revision that the manifest was rendered for, which helm rollback makes an earlier one.
	Rendered int
	// Values are the user's own, without the chart's defaults. They may be secret.
	Values map[string]any
	// Defaults are the chart's values as the record has them. After --reuse-values, they are an earlier version's.
	Defaults map[string]any
	// Objects are those of the manifest, which has no hooks and nothing from crds/. Kinds that are no longer served
	// are left out.
	Objects []upup.Key
	Hooks   []Hook
	// Records are those of all revisions, oldest first. The last may be a failed or pending one.
	Records []Record
}

// Hook is an object that Helm makes at some events, such as "pre-delete". It may exist or not.
type Hook struct {
	Address upup.Key
	Events  []string
}

// Record is the Secret or ConfigMap that holds one revision.
type Record struct {
	Resource        kubeapi.Resource
	Namespace, Name string
	UID             types.UID
	Revision        int
	Status          string
}

// List returns the releases whose records are in a namespace, sorted by that and by name. An empty namespace or name
// matches all.
func List(ctx context.Context, client *kubeapi.Client, namespace, name string) ([]Release, error) {
	return list(ctx, client, namespace, name, func(Record) bool { return true })
}

// Find returns the releases that have an ID, wherever their records are. Credentials that may not list all namespaces
// find only those in the release's own.
func Find(ctx context.Context, client *kubeapi.Client, id record.ID) ([]Release, error) {
	inOwn := func(stored Record) bool { return stored.Namespace == id.Namespace }
	releases, err := list(ctx, client, "", id.Name, inOwn)
	if errors.Is(err, upup.ErrDenied) {
		releases, err = list(ctx, client, id.Namespace, id.Name, inOwn)
	}
	return slices.DeleteFunc(releases, func(r Release) bool { return r.Namespace != id.Namespace }), err
}

// list passes over the damaged records that do not matter.
func list(
	ctx context.Context, client *kubeapi.Client, namespace, name string, matters func(Record) bool,
) ([]Release, error) {
	selector := labels.Set{"owner": "helm"}
	if name != "" {
		selector["name"] = name
	}
	histories := map[string]*history{}
	for _, resource := range []kubeapi.Resource{kubeapi.Secrets(), kubeapi.ConfigMaps()} {
		query := kubeapi.Query{Resource: resource, Namespace: namespace, Labels: selector.String()}
		_, err := client.List(ctx, query, func(object *unstructured.Unstructured) {
			marks := object.GetLabels()
			revision, err := strconv.Atoi(marks["version"])
			if err != nil || object.GetName() != fmt.Sprintf("sh.helm.release.v1.%s.v%d", marks["name"], revision) {
				return // someone else's use of the label
			}
			key := object.GetNamespace() + " " + marks["name"]
			if histories[key] == nil {
				histories[key] = &history{name: marks["name"]}
			}
			found := Record{resource, object.GetNamespace(), object.GetName(), object.GetUID(),
				revision, marks["status"]}
			histories[key].add(found, nested.String(object.Object, "data", "release"))
		})
		if err != nil {
			return nil, fmt.Errorf("listing Helm's records in %s: %w", resource.Plural, kubeapi.Explain(err))
		}
	}
	var releases []Release
	discovery := kubeapi.NewDiscovery(client)
	for _, key := range slices.Sorted(maps.Keys(histories)) {
		h := histories[key]
		release, err := h.read(ctx, client, discovery)
		if err == nil {
			releases = append(releases, release)
		} else if matters(h.current) {
			return nil, fmt.Errorf("reading Helm's record %s: %w", h.current.Address(), err)
		}
	}
	return releases, nil
}

func (r Record) Address() upup.Key { return r.Resource.Address(r.Namespace, r.Name) }

// history is one release's records. Each can take a megabyte, so only the current one's data is kept.
type history struct {
	name    string
	records []Record
	current Record
	data    string
}

func (h *history) add(stored Record, data string) {
	deployed, hadDeployed := stored.Status == Deployed, h.current.Status == Deployed
	if len(h.records) == 0 || deployed && !hadDeployed ||
		deployed == hadDeployed && stored.Revision > h.current.Revision {
		h.current, h.data = stored, data
	}
	h.records = append(h.records, stored)
}

// rendered follows rollbacks back to the revision that was rendered, as far as Helm has kept the records.
func (h *history) rendered(ctx context.Context, client *kubeapi.Client, from stored) (int, error) {
	revision := h.current.Revision
	for _, earlier := range slices.Backward(h.records) {
		if earlier.Revision != from.restored() {
			continue
		}
		object, err := client.Get(ctx, earlier.Resource, earlier.Namespace, earlier.Name)
		if err != nil {
			return 0, kubeapi.Explain(err)
		}
		// A damaged record of an earlier revision only ends the search.
		from, _ = decode(nested.String(object.Object, "data", "release"), earlier.Resource == kubeapi.Secrets())
		revision = earlier.Revision
	}
	return cmp.Or(from.restored(), revision), nil
}

func (h *history) read(ctx context.Context, client *kubeapi.Client, discovery *kubeapi.Discovery) (Release, error) {
	stored, err := decode(h.data, h.current.Resource == kubeapi.Secrets())
	if err != nil {
		return Release{}, err
	}
	slices.SortStableFunc(h.records, func(a, b Record) int { return cmp.Compare(a.Revision, b.Revision) })
	release := Release{
		Name: h.name, Namespace: cmp.Or(stored.Namespace, h.current.Namespace), Revision: h.current.Revision,
		Status: h.current.Status, Chart: stored.Chart.Metadata.Name, ChartVersion: stored.Chart.Metadata.Version,
		Values:   stored.Config,
		Defaults: stored.Chart.Values,
		Records:  h.records,
	}
	if release.Rendered, err = h.rendered(ctx, client, stored); err != nil {
		return Release{}, err
	}
	if release.Objects, err = addresses(ctx, discovery, stored.Manifest, release.Namespace); err != nil {
		return Release{}, err
	}
	for _, hook := range stored.Hooks {
		keys, err := addresses(ctx, discovery, hook.Manifest, release.Namespace)
		if err != nil {
			return Release{}, err
		}
		for _, key := range keys {
			release.Hooks = append(release.Hooks, Hook{key, hook.Events})
		}
	}
	return release, nil
}
