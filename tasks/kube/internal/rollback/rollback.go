// Package rollback fits the tasks of a revision to the cluster as it is now. It keeps what Kubernetes cannot undo,
// finds the addons that cannot go back whole, and says what does not come back.
//
// [Prepare] comes before package plan, and [Notes.Review] after it.
package rollback

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Notes are what Prepare has found.
type Notes struct {
	// Obstacles says, for each addon that cannot go back whole, why and what to do. The plan is then not to be
	// executed, but made again without those addons.
	Obstacles map[string][]string
	// Unrestored says which sensitive values do not go back, although the rest of their addons does.
	Unrestored []string
	// Adjusted has the objects that are wanted otherwise than the revision has them, by their tasks' keys.
	Adjusted map[upup.Key]Adjusted

	cluster plan.Cluster
	missing map[string]history.Missing
	left    map[*plan.Task]bool
	// kept has, by address, the Secrets that stay as they are although the revision has other data.
	kept map[upup.Key]keptSecret
}

type keptSecret struct {
	*plan.Task
	// live is nil if the Secret is gone, or cannot be read.
	live *unstructured.Unstructured
	gone bool
}

// Adjusted is an object as a plan wants it, and the paths of its sensitive fields.
type Adjusted struct {
	Object    *unstructured.Unstructured
	Sensitive []nested.Path
}

// Prepare changes the tasks where they cannot be had as they are. missing is by addon. Unless the tasks are those of a
// revision it returns nil, whose Review does nothing.
func Prepare(
	ctx context.Context, c plan.Cluster, tasks []*plan.Task, missing map[string]history.Missing,
) (*Notes, error) {
	if !c.FromRevision {
		return nil, nil
	}
	n := &Notes{
		Obstacles: map[string][]string{}, Adjusted: map[upup.Key]Adjusted{}, cluster: c, missing: missing,
		left: map[*plan.Task]bool{}, kept: map[upup.Key]keptSecret{},
	}
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(task *plan.Task) bool { return task.Hook != nil })
	keepLive := n.keepLiveSecrets(tasks)
	lives, err := c.LiveOf(ctx, tasks, ", to compare it with the revision", func(i int) bool {
		kind := kubeapi.KindOf(tasks[i].Object)
		return c.Manages(tasks[i]) &&
			(len(tasks[i].Redacted) > 0 || c.Rollback && (kind == kubeapi.CRDKind() || kind == kubeapi.ClaimKind()))
	})
	if err != nil {
		return nil, err
	}
	for i, task := range tasks {
		if version := droppedVersion(task.Object, lives[i]); version != "" {
			n.leave(task, fmt.Sprintf("left as it is: objects are stored in its version %s, which that revision lacks",
				version))
		} else if len(task.Redacted) > 0 && c.Manages(task) {
			n.fill(task, lives[i], keepLive[task.Addon])
		}
		n.keepSize(task, lives[i])
	}
	if !c.Rollback {
		return n, nil
	}
	return n, n.followSecrets(ctx, tasks)
}

func (n *Notes) leave(task *plan.Task, why ...string) {
	n.left[task], task.Meta.Lifecycle, task.Warnings = true, upup.Ignore, why
}

// adjust notes that a task's object is no longer the revision's.
func (n *Notes) adjust(task *plan.Task) {
	n.Adjusted[task.Meta.Key] = Adjusted{task.Object.DeepCopy(), task.StoredSensitive}
}

// object notes why an addon cannot go back.
func (n *Notes) object(addon, why string) {
	if !slices.Contains(n.Obstacles[addon], why) {
		n.Obstacles[addon] = append(n.Obstacles[addon], why)
	}
}

// droppedVersion returns a version that a live CRD may have objects stored in, and that the wanted one lacks.
func droppedVersion(want, live *unstructured.Unstructured) string {
	if live == nil || kubeapi.KindOf(want) != kubeapi.CRDKind() {
		return ""
	}
	for _, stored := range nested.List(live.Object, "status", "storedVersions") {
		if version := fmt.Sprint(stored); kubeapi.VersionIn(want.Object, version) == nil {
			return version
		}
	}
	return ""
}

// keepSize gives a claim that has grown its live size.
func (n *Notes) keepSize(task *plan.Task, live *unstructured.Unstructured) {
	if live == nil || kubeapi.KindOf(live) != kubeapi.ClaimKind() || !n.cluster.Rollback {
		return
	}
	path := []string{"spec", "resources", "requests", "storage"}
	then, thenErr := resource.ParseQuantity(fmt.Sprint(nested.Value(task.Object.Object, path...)))
	now, nowErr := resource.ParseQuantity(nested.String(live.Object, path...))
	if thenErr == nil && nowErr == nil && now.Cmp(then) > 0 {
		nested.Map(task.Object.Object, path[:3]...)["storage"] = now.String()
		task.Warnings = append(task.Warnings,
			"it keeps its present size, because a claim cannot shrink: keep that size in the spec too")
		n.adjust(task)
	}
}

// Review adds to a plan what it does not do, and what it does not bring back. saved reports whether a revision holds
// the sensitive values that an object has now.
func (n *Notes) Review(ctx context.Context, p *plan.Plan, saved func(upup.Key) bool) {
	if n == nil {
		return
	}
	for _, change := range p.Wanted {
		switch step := &change.Step; {
		case n.left[change.Task]:
			step.Ignored = true
		case !n.cluster.Rollback:
		case step.Action == upup.Create && kubeapi.HoldsData(change.Kind()):
			step.Warnings = append(step.Warnings,
				"it is created empty, because revisions do not store the data of volumes")
		}
	}
	if !n.cluster.Rollback {
		return
	}
	for _, change := range p.Pruned {
		applied := ssa.NewPair(n.cluster.Owner, change.Identity(), change.Live).Extract()
		var reason string
		switch {
		case len(redact.Holes(applied, redact.Stored(change.Live))) == 0:
		case n.missing[change.Task.Addon].Format1 && change.Kind() == kubeapi.SecretKind():
			reason = "a rollback to a revision without sensitive values leaves all Secrets as they are"
		case !saved(change.Address):
			reason = "no revision holds its sensitive values, so a deletion could not be undone"
		}
		if reason != "" {
			change.Step.Guards = append([]upup.Guard{{Keep: true, Reason: reason}}, change.Step.Guards...)
		}
	}
	findStuckPods(ctx, p)
}
