package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/release"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
)

// Difference is a way in which an object is not what was last applied, by us or by the tool that we take it from.
type Difference struct {
	Addon, Name string
	Address     upup.Key
	Action      upup.Action
}

// Differences plans the objects in the target's scope, and returns the changes that neither drift nor a change of
// ownership explains. It tells whether a release that has no state would be upgraded.
func (t *Target) Differences(ctx context.Context, manifests []*Manifest) (differences []Difference, _ error) {
	stored, err := inventory.Read(ctx, t.reader)
	if err != nil {
		return nil, err
	}
	var planned []*plan.Task
	for _, m := range manifests {
		planned = append(planned, plannedTask(m))
	}
	cluster := t.cluster()
	p := plan.Make(ctx, cluster, plan.Resolve(ctx, cluster, planned), stored)
	for _, c := range slices.Concat(p.Wanted, p.Pruned) {
		if differs(c) {
			differences = append(differences, Difference{c.Task.Addon, c.Name, c.Address, c.Step.Action})
		}
	}
	return differences, ctx.Err()
}

func differs(c *plan.Change) bool {
	switch {
	case !c.Writes() || c.OnlyDrift():
		return false
	case c.Step.Action == upup.Delete:
		return !marks.IsHook(c.Live)
	case c.Step.Action != upup.Update:
		return true
	}
	return slices.ContainsFunc(c.Step.Fields, func(f upup.Field) bool {
		// The former tool has put labels and annotations of its own on the object.
		formerMark := c.Step.Adopts && strings.HasPrefix(f.Path, "metadata.")
		return !formerMark && f.Path != "addon" && f.Path != "protect"
	})
}

// LatestStates returns the states of the releases in the latest revision. They stand in for records that are lost.
// A run that was killed may not have written what its revision says.
func LatestStates(ctx context.Context, reader *kubeapi.Client) (map[record.ID]*record.State, error) {
	store, err := ReadHistory(ctx, reader)
	if err != nil || store.Latest() == nil || store.Latest().Outcome == history.Interrupted {
		return nil, err
	}
	tasks, err := store.Tasks(store.Latest())
	states := map[record.ID]*record.State{}
	for _, task := range tasks {
		var stored struct{ Release *storedRelease }
		// Only one object of each release has it, and the others are not worth decoding.
		if task.Type == manifestType && bytes.Contains(task.Spec, []byte(`"state":{"revision":`)) &&
			json.Unmarshal(task.Spec, &stored) == nil && stored.Release != nil && stored.Release.State != nil {
			states[record.ID{Namespace: stored.Release.Namespace, Name: stored.Release.Name}] = stored.Release.State
		}
	}
	return states, err
}

// ShowsInstall reports whether an object exists just while its addon is installed.
func ShowsInstall(object *unstructured.Unstructured) bool { return release.ShowsInstall(object) }
