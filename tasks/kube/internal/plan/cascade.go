package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
)

// LostFields names the fields that others have set in an object. Labels and annotations come and go, so a plan shows
// them, but is not held to them.
func LostFields(pair ssa.Pair) []string {
	var paths []string
	for _, field := range pair.Foreign(redact.New(nil, pair.Live)) {
		if !strings.HasPrefix(field.Path, "metadata") {
			paths = append(paths, field.Path)
		}
	}
	return paths
}

// describeContents says what is not ours in each Namespace and CRD that may be deleted.
func describeContents(ctx context.Context, c Cluster, changes []*Change) {
	var deletable []*Change
	var objects []*unstructured.Unstructured
	for _, change := range changes {
		never := slices.ContainsFunc(change.Step.Guards, func(g upup.Guard) bool { return g.Consent == "" })
		if containerOf(change.Live) != (container{}) && !never {
			deletable, objects = append(deletable, change), append(objects, change.Live)
		}
	}
	contents, err := c.Contents(ctx, objects...)
	for i, change := range deletable {
		step := &change.Step
		if protected := contents[i].Protected; len(protected) > 0 {
			step.Guards = []upup.Guard{
				{Keep: true, Reason: fmt.Sprintf("deleting it would delete %s, which is protected", protected[0])},
			}
			continue
		}
		if step.Cascade = append(step.Cascade, contents[i].Foreign...); len(contents[i].Foreign) > 0 {
			step.Effects = append(step.Effects, "deleting it also deletes objects that clusterctl does not own: "+
				Abridge(contents[i].Foreign))
		}
		if err != nil {
			step.Effects = append(step.Effects,
				fmt.Sprintf("it may hold more objects that clusterctl does not own: %v", err))
		}
	}
}

// Contents holds addresses in a Namespace or of a CRD's kind, claims first.
type Contents struct{ Foreign, Protected []string }

// Contents returns, for each Namespace or CRD, what is in it and is protected or not ours. Its error says what could
// not be listed.
func (c Cluster) Contents(ctx context.Context, objects ...*unstructured.Unstructured) ([]Contents, error) {
	var namespaces []string
	var resources []kubeapi.Resource
	var failure error
	for _, object := range objects {
		if in := containerOf(object); in.namespace != "" {
			namespaces = append(namespaces, in.namespace)
		} else if in != (container{}) {
			if served, err := c.Discovery.AnyVersion(ctx, in.kind.WithVersion("v1")); err == nil {
				served.Namespaced = false // This has it listed in all namespaces.
				resources = append(resources, served)
			} else if !errors.Is(err, kubeapi.ErrNotServed) {
				failure = err
			}
		}
	}
	if len(namespaces) > 0 {
		all, err := c.Discovery.All(ctx)
		all = slices.DeleteFunc(slices.Clone(all), func(in kubeapi.Resource) bool {
			return !in.Namespaced || isEphemeral(in)
		})
		resources, failure = append(resources, all...), cmp.Or(failure, err)
	}
	foreign, errs := make([][]*unstructured.Unstructured, len(resources)), make([]error, len(resources))
	c.Each(len(resources), func(i int) {
		errs[i] = c.list(ctx, kubeapi.Query{Resource: resources[i], MetadataOnly: true}, namespaces,
			func(live *unstructured.Unstructured) {
				if !kubeapi.IsTerminating(live) && (marks.Protected(live) ||
					marks.OwnerOf(live) != c.Owner && (!resources[i].Namespaced || !isDerived(live))) {
					foreign[i] = append(foreign[i], live)
				}
			})
	})
	var unlisted []string
	found, protected := map[container][]string{}, map[container][]string{}
	for i, in := range resources {
		for _, live := range foreign[i] {
			where := container{kind: in.GroupKind()}
			if in.Namespaced {
				where = container{namespace: live.GetNamespace()}
			}
			into := found
			if marks.Protected(live) {
				into = protected
			}
			into[where] = append(into[where], string(kubeapi.AddressOf(live)))
		}
		if errs[i] != nil {
			unlisted = append(unlisted, in.Plural)
		}
	}
	if slices.Sort(unlisted); len(unlisted) > 0 {
		failure = fmt.Errorf("%s could not be listed", Abridge(unlisted))
	}
	contents := make([]Contents, len(objects))
	sorted := func(addresses []string) []string {
		return slices.Compact(slices.SortedFunc(slices.Values(addresses), claimsFirst))
	}
	for i, object := range objects {
		contents[i] = Contents{sorted(found[containerOf(object)]), sorted(protected[containerOf(object)])}
	}
	return contents, failure
}

func claimsFirst(a, b string) int {
	rank := func(address string) int {
		if upup.Key(address).Type() == kubeapi.ClaimKind().String() {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

// isEphemeral reports the kinds that only mirror what else is going on.
func isEphemeral(in kubeapi.Resource) bool {
	return in.Group == "metrics.k8s.io" ||
		slices.Contains([]string{"Event", "Event.events.k8s.io", "Endpoints"}, in.GroupKind().String())
}

// isDerived reports an object that the cluster makes in each namespace, or that comes and goes with another.
func isDerived(live *unstructured.Unstructured) bool {
	kind := kubeapi.KindOf(live)
	return len(live.GetOwnerReferences()) > 0 && kind != kubeapi.ClaimKind() ||
		slices.Contains([]string{"ServiceAccount/default", "ConfigMap/kube-root-ca.crt"},
			kind.String()+"/"+live.GetName())
}
