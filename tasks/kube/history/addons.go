package history

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/clusterctl/clusterctl/upup"
)

// Addon is how one addon stood at the end of a revision's run. The records that are in no addon count as one whose name
// is empty.
type Addon struct {
	// Outcome is Succeeded if the addon was as the revision describes it, and ready. An addon that the run left out
	// keeps the outcome that it had.
	Outcome Outcome `json:"outcome"`
	// Unconfirmed is set if no run has waited for this state to become ready.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Changed is set if the run set out to give the addon another state. Putting back drift does not.
	Changed bool `json:"changed,omitempty"`
	// Removed is set if the revision has no task of the addon.
	Removed bool `json:"removed,omitempty"`
	// Formerly is the addon's name in the revision before, if that was another.
	Formerly string `json:"formerly,omitempty"`
	// To is the revision that a rollback took the addon back to.
	To int `json:"to,omitempty"`
	// Values names the Secrets in [ValuesNamespace] that hold the addon's sensitive values. Equal names mean equal
	// values, and the names tell nothing else about them.
	Values blob `json:"values,omitempty"`
}

// Compare returns the addons of a run that goes from one set of tasks to another by these steps, without their
// outcomes. With gap, a run that stored no revision may have made some of the difference.
func Compare(before, after Tasks, steps []*upup.Step, gap bool) map[string]Addon {
	had, has, renamed := before.addons(), after.addons(), renames(before, after)
	nameOf := func(addon string) string { return cmp.Or(renamed[addon], addon) }
	differs, written, secretly := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for address, task := range after {
		old := before[address]
		known := task.Sensitive != nil && old.Sensitive != nil
		if nameOf(old.Addon) != task.Addon || !bytes.Equal(old.Spec, task.Spec) ||
			known && !bytes.Equal(old.Sensitive, task.Sensitive) {
			differs[task.Addon] = true
		}
	}
	for address, old := range before {
		if task, stays := after[address]; !stays || task.Addon != nameOf(old.Addon) {
			differs[nameOf(old.Addon)] = true
		}
	}
	addons := map[string]Addon{}
	for _, step := range steps {
		name := nameOf(step.Addon)
		addons[name], written[name] = Addon{}, true
		if step.Action == upup.Update && !step.Drift && len(SensitiveChanges(step)) > 0 {
			secretly[name] = true
		}
	}
	for name := range has {
		addons[name] = Addon{}
	}
	for name := range had {
		addons[nameOf(name)] = Addon{}
	}
	formerly := map[string]string{}
	for old, name := range renamed {
		formerly[name] = old
	}
	for name := range addons {
		existed := had[cmp.Or(formerly[name], name)]
		addons[name] = Addon{
			Changed: secretly[name] || differs[name] && (written[name] || gap || existed != has[name]),
			Removed: !has[name], Formerly: formerly[name],
		}
	}
	return addons
}

// SensitiveChanges returns the paths of the fields in which a step changes a value that it does not show.
func SensitiveChanges(step *upup.Step) (paths []string) {
	for _, f := range step.Fields {
		if f.Before.Kind == upup.Sensitive || f.After.Kind == upup.Sensitive {
			paths = append(paths, f.Path)
		}
	}
	return paths
}

func (t Tasks) addons() map[string]bool {
	names := map[string]bool{}
	for _, task := range t {
		names[task.Addon] = true
	}
	return names
}

// renames maps the name of each addon that has gone to that of a new one that has taken over an object of it.
func renames(before, after Tasks) map[string]string {
	had, has, renamed, taken := before.addons(), after.addons(), map[string]string{}, map[string]bool{}
	var moved []upup.Key
	for address, task := range after {
		// Addons that have nothing to do with each other can ask for the same namespace or CRD.
		shared := address.Type() == "Namespace" || address.Type() == "CustomResourceDefinition.apiextensions.k8s.io"
		if old := before[address].Addon; old != "" && task.Addon != "" && !has[old] && !had[task.Addon] && !shared {
			moved = append(moved, address)
		}
	}
	slices.Sort(moved)
	for _, address := range moved {
		if old, name := before[address].Addon, after[address].Addon; renamed[old] == "" && !taken[name] {
			renamed[old], taken[name] = name, true
		}
	}
	return renamed
}

// AddonsOf returns the addons of a revision. For format 1, which stores none, it works them out. A revision that
// cannot be read has none.
func (s *Store) AddonsOf(r *Revision) map[string]Addon {
	if r == nil || r.Err != nil {
		return nil
	}
	if r.Format != 1 || r.Addons != nil {
		return r.Addons
	}
	var before Tasks
	if previous := s.Last(func(other *Revision) bool {
		return other.Number < r.Number && other.Err == nil
	}); previous != nil {
		before, _ = s.Tasks(previous)
	}
	after, _ := s.Tasks(r) // What is damaged tells nothing.
	steps, _ := s.Changes(r)
	involved := map[string]bool{}
	for _, step := range steps {
		involved[step.Addon] = true
	}
	for _, change := range r.Unfinished {
		involved[after[change.Address].Addon] = true
	}
	r.Addons = Compare(before, after, steps, r.Gap)
	for name, addon := range r.Addons {
		if addon.Outcome = Succeeded; involved[name] {
			addon.Outcome, addon.To = r.Outcome, r.To
		}
		r.Addons[name] = addon
	}
	return r.Addons
}

// Unhealthy returns the addons that a revision's run, or one before it, did not finish, sorted.
func (s *Store) Unhealthy(r *Revision) []string {
	if r != nil && r.Format == 1 && r.Outcome == Succeeded {
		return nil // This saves unpacking it.
	}
	addons := s.AddonsOf(r)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(addons)), func(name string) bool {
		return addons[name].Outcome == Succeeded
	})
}

// State is an addon as one revision has it.
type State struct {
	Addon
	Revision *Revision
	// Name is what the addon was called then.
	Name string
	// Healthy is set if the addon was there and succeeded, and no later run has found that it never became ready.
	Healthy bool
}

// States follows an addon back through all revisions and its renamings, the newest first. Where a revision knows
// nothing of it, it is Removed.
func (s *Store) States(name string) (states []State) {
	failedSince := false
	for _, r := range slices.Backward(s.Revisions) {
		addon, found := s.AddonsOf(r)[name]
		addon.Removed = addon.Removed || !found && r.Err == nil
		healthy := addon.Outcome == Succeeded && !addon.Removed && !r.Partial && (!addon.Unconfirmed || !failedSince)
		states = append(states, State{addon, r, name, healthy})
		failedSince = !addon.Changed && (failedSince || addon.Outcome == Failed)
		name = cmp.Or(addon.Formerly, name)
	}
	return states
}
