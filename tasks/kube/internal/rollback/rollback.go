// Package rollback holds back a plan whose tasks come from a revision wherever it would lose what nothing can restore:
// a sensitive value, or a version in which objects are stored. It says what it cannot undo.
//
// [Prepare] comes before package plan, and [Notes.Review] after it.
package rollback

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Notes are what Prepare has found.
type Notes struct {
	owner marks.Owner
	left  map[*plan.Task]bool
	// gone has the Secrets and ConfigMaps that cannot be restored, with the keys that cannot if the rest can.
	gone map[upup.Key][]string
}

// Prepare fills the tasks' holes with their live values, and takes out of the plan's hands what cannot be rolled back.
// For any other run than a rollback it returns nil, whose Review does nothing.
func Prepare(ctx context.Context, c plan.Cluster, tasks []*plan.Task) (*Notes, error) {
	if !c.Rollback {
		return nil, nil
	}
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(task *plan.Task) bool {
		return task.Hook != nil || !c.Manages(task)
	})
	lives, err := c.LiveOf(ctx, tasks, ", for what a revision does not hold", func(i int) bool {
		return len(tasks[i].Redacted) > 0 || kubeapi.KindOf(tasks[i].Object) == kubeapi.CRDKind()
	})
	if err != nil {
		return nil, err
	}
	n := &Notes{owner: c.Owner, left: map[*plan.Task]bool{}, gone: map[upup.Key][]string{}}
	for i, task := range tasks {
		if version := droppedVersion(task.Object, lives[i]); version != "" {
			n.leave(task, fmt.Sprintf("left as it is: objects are stored in its version %s, which that revision lacks",
				version))
		} else if len(task.Redacted) > 0 {
			n.fill(task, lives[i])
		}
	}
	for _, task := range tasks {
		n.guardUser(task)
	}
	return n, nil
}

func (n *Notes) leave(task *plan.Task, why string) {
	n.left[task], task.Meta.Lifecycle, task.Warnings = true, upup.Ignore, []string{why}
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

// Review adds to a plan what a rollback does not do, and what it does not bring back.
func (n *Notes) Review(p *plan.Plan) {
	if n == nil {
		return
	}
	var filled []string
	for _, change := range p.Wanted {
		switch step := &change.Step; {
		case n.left[change.Task]:
			step.Ignored, step.Guards = true, change.Task.Guards
		case change.Ignored():
		case len(change.Task.Redacted) > 0:
			if filled = append(filled, string(change.Address)); step.Action == upup.Replace {
				step.Guards = append(step.Guards, upup.Guard{
					Reason: "it would be deleted with sensitive values that no revision holds: apply a spec instead",
				})
			}
		case step.Action == upup.Create && kubeapi.HoldsData(change.Kind()):
			step.Warnings = append(step.Warnings, "it comes back empty: no revision holds the data that was in it")
		}
	}
	for _, change := range p.Pruned {
		applied := ssa.NewPair(n.owner, change.Identity(), change.Live).Extract()
		if len(redact.Holes(applied, redact.Stored(change.Live))) > 0 {
			change.Step.Guards = []upup.Guard{
				{Keep: true, Reason: "no revision holds its sensitive values, so no rollback could bring it back"},
			}
		}
	}
	if len(filled) > 0 {
		p.Warnings = append(p.Warnings,
			"no revision holds a sensitive value, so these keep their live ones: "+plan.Abridge(filled))
	}
}
