package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// pendingElsewhere is the steps of a plan that a saved plan does not speak for. As an error, it ends an attempt before
// anything is changed.
type pendingElsewhere []*upup.Step

func (p pendingElsewhere) Error() string {
	return "other runs keep changing what is pending outside the saved plan, so nothing was changed: run again"
}

// narrowing is do. If changes are pending outside a saved plan, it starts again without their addons and records, since
// the scope decides how charts are rendered and which releases are recorded.
func (r *run) narrowing(ctx context.Context) (result *Result, err error) {
	const attempts = 3
	request, opts := r.Request, r.opts
	for range attempts {
		if result, err = r.do(ctx); errors.Is(err, errNeedsDistant) {
			r = &run{Request: request, opts: opts, readsAll: true}
			result, err = r.do(ctx)
		}
		more, narrower := errors.AsType[pendingElsewhere](err)
		if failed, ok := errors.AsType[*sources.AddonError](err); ok && r.Approved != nil &&
			r.Approved.Spares(failed.Addon) {
			more, narrower = pendingElsewhere{{Addon: failed.Addon}}, true
		}
		if !narrower {
			break
		}
		r = &run{Request: request, opts: opts, elsewhere: slices.Concat(r.elsewhere, more)}
	}
	return result, err
}

// leaveOutElsewhere takes the addons out of the scope, and filters out the records.
func (r *run) leaveOutElsewhere() {
	alone := map[upup.Key]bool{}
	for _, step := range r.elsewhere {
		if step.Addon == "" {
			alone[step.Address] = true
		} else if r.scope.Covers(step.Addon) {
			r.scope.Skip = append(slices.Clip(r.scope.Skip), step.Addon)
			r.scope.Pending = append(r.scope.Pending, step.Addon)
		}
	}
	if len(alone) > 0 {
		r.Filter = func(step *upup.Step, _ upup.Key, _ tasks.Written) bool { return alone[step.Address] }
	}
}

// warnings lists the steps, with one line for each addon or zone.
func (p pendingElsewhere) warnings() (lines []string) {
	const listed = 20
	groups := map[string][]string{}
	for _, step := range p {
		if step.Address == "" { // The scope says why this addon could not be read.
			continue
		}
		what := cmp.Or(string(step.Action), "wait for")
		if step.Err != nil {
			what = "cannot evaluate"
		}
		groups[step.Group] = append(groups[step.Group], what+" "+string(step.Address))
	}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		lines = append(lines, fmt.Sprintf("%s has pending changes that are not in this plan, and are not made: %s",
			group, printable.List(groups[group], listed)))
	}
	return lines
}

// neededElsewhere names the approved changes that refer to an object whose creation is left out. The Kubernetes target
// itself refuses a change that lacks its namespace, its kind or an addon that it depends on.
func (r *run) neededElsewhere(plan *upup.Plan) (found []string) {
	missing := map[upup.Key]*upup.Step{}
	for _, step := range r.elsewhere {
		if step.Action == upup.Create && step.Hook == "" && isNeededByPods(step.Address) {
			missing[step.Address] = step
		}
	}
	for _, task := range r.graph.Tasks() {
		meta := task.Meta()
		step := plan.Step(meta.Key)
		if step == nil || step.Action == upup.NoOp {
			continue
		}
		for _, key := range meta.Dependencies() {
			if needed := missing[key]; needed != nil && names(step.After, key) {
				found = append(found, fmt.Sprintf("%s: it needs %s, whose creation is pending in %s: apply that first",
					step.Address, key, needed.Group))
			}
		}
	}
	return found
}

// isNeededByPods reports the kinds without which a pod that names one does not start.
func isNeededByPods(address upup.Key) bool {
	return slices.Contains([]string{"ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim",
		"PriorityClass.scheduling.k8s.io", "RuntimeClass.node.k8s.io"}, address.Type())
}

// names reports whether an object has the name of another among its values, outside its own metadata.
func names(object upup.Document, other upup.Key) (found bool) {
	name := string(other[strings.LastIndex(string(other), "/")+1:])
	for key, value := range object {
		if key != "metadata" {
			nested.Each(value, func(text string) { found = found || text == name })
		}
	}
	return found
}
