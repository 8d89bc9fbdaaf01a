package revision

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
)

// Recovery is what has been done about an update that failed, and what can still be done.
type Recovery struct {
	// Plan is that of the rollback on failure, if there was one. Execution is nil if it was not executed.
	Plan      *upup.Plan
	Execution *upup.Result
	// RolledBack has the revision of each addon that is healthy again.
	RolledBack map[string]int
	// Notes say which addons have not gone back and why, and what the rollback has not undone.
	Notes []string
	// WaysBack are the rollbacks that a person can still make.
	WaysBack []WayBack
	// Context is the kubeconfig's context that the run was told to use, if any.
	Context string
}

// WayBack is one rollback. Without addons it is for the whole cluster.
type WayBack struct {
	To     int
	Addons []string
}

var errFirstInstall = errors.New("this is its first install, or no revision has it healthy")

// Fallback returns the revision that holds the last healthy state of an addon whose upgrade has failed, or says why the
// addon is not to go back by itself. The latest revision must be that of the failed run.
func Fallback(store *history.Store, addon string) (int, error) {
	changed := false
	for i, state := range store.States(addon) {
		switch {
		case state.Revision.Err != nil:
			return 0, state.Revision.Err
		case state.Removed && i == 0:
			return 0, errors.New("it is being removed")
		case state.Removed:
			return 0, errFirstInstall
		case state.Healthy && !changed:
			return 0, errors.New("this run does not upgrade it")
		case state.Healthy:
			return state.Revision.Number, nil
		case state.Revision.Gap:
			return 0, fmt.Errorf("the history has a gap before revision %d, so its last healthy state is not known",
				state.Revision.Number)
		}
		changed = changed || state.Changed
	}
	return 0, errFirstInstall
}

// Created returns a function that reports whether the runs after a revision have created the object or record set at
// an address. What they adopted was there before, even if an earlier attempt adopted it.
func Created(store *history.Store) func(address upup.Key, after int) bool {
	created := map[upup.Key]int{}
	for _, r := range store.Revisions {
		steps, _ := store.Changes(r) // A damaged one says nothing.
		for _, step := range steps {
			if step.Adopts {
				created[step.Address] = 0
			} else if step.Action == upup.Create {
				created[step.Address] = r.Number
			}
		}
	}
	return func(address upup.Key, after int) bool {
		// A host name that was pending has no type in its address.
		return max(created[address], created[upup.Key(path.Dir(string(address)))]) > after
	}
}

// HooksSince names the hooks of an addon that the runs after a revision have started.
func HooksSince(store *history.Store, addon string, number int) (hooks []string) {
	for _, state := range slices.Backward(store.States(addon)) {
		if state.Revision.Number <= number {
			continue
		}
		steps, _ := store.Changes(state.Revision) // A damaged one says nothing.
		for _, step := range steps {
			name := fmt.Sprintf("%s (%s)", step.Address, step.Hook)
			skipped := slices.Contains(state.Revision.Unfinished, history.Unfinished{
				Address: step.Address, State: upup.Skipped,
			})
			if step.Addon == state.Name && step.Hook != "" && !skipped && !slices.Contains(hooks, name) {
				hooks = append(hooks, name)
			}
		}
	}
	return hooks
}

// ExplainFallbacks says what a rollback on failure would do for the addons that a run has work for.
func ExplainFallbacks(store *history.Store, run Run) (warnings []string) {
	draft := newRecorder(store, run).revision
	var busy []string
	for name, addon := range draft.Addons {
		if name != "" && addon.Outcome == history.Interrupted && run.covers(name) && !addon.Removed {
			addon.Outcome, busy = history.Failed, append(busy, name)
			draft.Addons[name] = addon
		}
	}
	store.Revisions = append(store.Revisions, draft)
	defer func() { store.Revisions = store.Revisions[:len(store.Revisions)-1] }()
	byText := map[string][]string{}
	for _, name := range slices.Sorted(slices.Values(busy)) {
		number, err := Fallback(store, name)
		text := fmt.Sprintf("is rolled back to revision %d, even if its hooks have run", number)
		if err != nil {
			text = "is not rolled back, since " + err.Error()
		}
		byText[text] = append(byText[text], name)
	}
	for _, text := range slices.Sorted(maps.Keys(byText)) {
		warnings = append(warnings,
			fmt.Sprintf("if the addon %s fails, it %s", strings.Join(byText[text], " or "), text))
	}
	return warnings
}

// WaysBack returns the rollbacks that undo what a run has done to the addons that failed. The latest revision must be
// that run's own, if it has stored one.
func WaysBack(store *history.Store, failed []string, stored bool) (ways []WayBack) {
	if !stored || slices.Contains(failed, "") {
		if good := store.Last((*history.Revision).Good); good != nil {
			return []WayBack{{To: good.Number}}
		}
		return nil
	}
	byNumber := map[int][]string{}
	for _, name := range failed {
		states := store.States(name)
		i := slices.IndexFunc(states[1:], func(s history.State) bool {
			return s.Healthy || s.Removed && !s.Revision.Partial
		})
		if i >= 0 && slices.ContainsFunc(states[:i+1], func(s history.State) bool { return s.Changed }) {
			number := states[i+1].Revision.Number
			byNumber[number] = append(byNumber[number], name)
		}
	}
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		ways = append(ways, WayBack{number, byNumber[number]})
	}
	return ways
}
