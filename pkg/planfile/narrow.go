package planfile

import (
	"slices"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/upup"
)

// A plan that waits in a file is overtaken by other people's merges. So it speaks only for the addons and the records
// that it changes, and is held to the spec and to what is live only there.

// reach is what a plan speaks for.
type reach struct {
	everything bool
	addons     map[string]bool
	keys       map[upup.Key]bool
}

// reachIn works out the reach. Plans of earlier releases name no addons, so the tasks must tell which are changed.
func (s *Saved) reachIn(wanted []tasks.Task) reach {
	r := reach{everything: !s.narrowed, addons: map[string]bool{}, keys: map[upup.Key]bool{}}
	for _, change := range s.Changes {
		r.keys[change.Address] = true
	}
	for _, task := range wanted {
		if meta := task.Meta(); r.keys[meta.Key] || r.keys[task.Traits().Address] {
			r.keys[meta.Key], r.addons[meta.Addon] = true, true
		}
	}
	for addon, keys := range s.Addons {
		r.addons[addon] = true
		for _, key := range keys {
			r.keys[key] = true
		}
	}
	return r
}

func (r reach) covers(key upup.Key, addon string) bool {
	return r.everything || r.keys[key] || addon != "" && r.addons[addon]
}

// Spares reports whether the plan is known to have no change in an addon, before any of the spec has been read.
func (s *Saved) Spares(addon string) bool {
	return s.narrowed && s.Addons != nil && s.Addons[addon] == nil
}

// changedAddons returns the keys of the tasks of each addon that a plan changes.
func changedAddons(wanted []tasks.Task, plan *upup.Plan) map[string][]upup.Key {
	addons := map[string][]upup.Key{}
	for _, step := range plan.Changes() {
		if step.Addon != "" {
			addons[step.Addon] = []upup.Key{}
		}
	}
	for _, task := range wanted {
		if meta := task.Meta(); addons[meta.Addon] != nil {
			addons[meta.Addon] = append(addons[meta.Addon], meta.Key)
		}
	}
	return addons
}

// Elsewhere returns the steps of a new plan that have something to do or to object to, and that lie outside the addons
// and records that the saved plan changes.
func (s *Saved) Elsewhere(wanted Wanted, plan *upup.Plan) []*upup.Step {
	r, steps := s.reachIn(wanted.Tasks), plan.Steps()
	for _, step := range steps {
		if r.keys[step.Address] { // No task tells whose a deletion is.
			r.addons[step.Addon] = true
		}
	}
	return slices.DeleteFunc(steps, func(step *upup.Step) bool {
		// A plan without changes is applied only to wait for what an earlier run has left unready.
		pending := step.Action != upup.NoOp || step.Addon != "" && (step.Err != nil || step.Await && len(s.Changes) > 0)
		return !pending || r.covers(step.Address, step.Addon) || r.keys[step.Completes]
	})
}
