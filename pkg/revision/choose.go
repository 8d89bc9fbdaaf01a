package revision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
)

// Choice is where a run from the history goes.
type Choice struct {
	Revision *history.Revision
	// ByAddon has the addons that go to another revision, by the names that they have now.
	ByAddon map[string]*history.Revision
	// Scope has the addons that the user has chosen or skipped.
	Scope upup.Scope
}

// of returns the revision that an addon goes to.
func (c Choice) of(addon string) *history.Revision { return cmp.Or(c.ByAddon[addon], c.Revision) }

// Choose returns the revision with this number or, for 0, the last good one before the cluster's present state.
// recordsWritten is as in [Snapshot].
func Choose(store *history.Store, number int, recordsWritten bool) (*history.Revision, error) {
	if latest := store.Latest(); number == 0 && latest != nil {
		// Runs that changed nothing have left the cluster in the state of the one before them.
		present := cmp.Or(store.Last(func(r *history.Revision) bool {
			return len(r.Summary) > 0 || r.Gap || r.Err != nil
		}), store.Revisions[0])
		superseded := store.Gap() || recordsWritten && !latest.RecordsInherited
		// If the one that is meant may be unreadable, going further back would be a guess.
		meant := store.Last(func(r *history.Revision) bool {
			return (r.Number < present.Number || superseded) && (r.Good() || r.Err != nil)
		})
		switch {
		case !superseded && present.To != 0 && !present.Narrowed && !present.Good() && !latest.Good():
			number = present.To // To repeat a rollback that did not finish must not undo it.
		case meant == nil:
			return nil, fmt.Errorf("no revision before the latest, %d, succeeded, %w",
				present.Number, history.ErrChoose)
		case meant.Err != nil:
			return nil, fmt.Errorf("%w, %w", meant.Err, history.ErrChoose)
		default:
			number = meant.Number
		}
	}
	revision, err := store.Find(number)
	if err == nil && revision.Partial {
		return nil, fmt.Errorf("revision %d does not describe the whole cluster, %w", number, history.ErrChoose)
	}
	return revision, err
}

// ChooseForAddons returns, for each addon, the number of its last healthy state before its latest change.
func ChooseForAddons(store *history.Store, addons []string) (map[string]int, error) {
	numbers := map[string]int{}
	for _, name := range addons {
		if err := cmp.Or(CheckAddon(store, name), checkRenamed(store, name)); err != nil {
			return nil, err
		}
		number, err := beforeLatestChange(store, name)
		if err != nil {
			return nil, fmt.Errorf("%w, %w", err, history.ErrChoose)
		}
		numbers[name] = number
	}
	return numbers, nil
}

func beforeLatestChange(store *history.Store, addon string) (int, error) {
	passed := store.Gap() // Then the latest change may be one that no revision shows.
	for _, state := range store.States(addon) {
		switch {
		case state.Revision.Err != nil:
			return 0, state.Revision.Err
		case passed && state.Healthy:
			return state.Revision.Number, nil
		case !passed && state.To != 0 && state.Revision.Outcome != history.Succeeded:
			return state.To, nil // To repeat a rollback that did not finish must not undo it.
		}
		passed = passed || state.Changed
	}
	return 0, fmt.Errorf("no stored revision has the addon %s in a healthy state before its latest change", addon)
}

// CheckAddon refuses a name that no revision knows.
func CheckAddon(store *history.Store, name string) error {
	known := map[string]bool{}
	for _, r := range store.Revisions {
		for addon := range store.AddonsOf(r) {
			known[addon] = true
		}
	}
	switch delete(known, ""); {
	case len(store.Revisions) == 0:
		return history.ErrNone
	case len(known) == 0:
		return fmt.Errorf("no addon is named %q in the history: it has no addons", name)
	case !known[name]:
		return fmt.Errorf("no addon is named %q in the history: use one of %s", name,
			strings.Join(slices.Sorted(maps.Keys(known)), ", "))
	}
	return nil
}

// checkRenamed refuses the former name of an addon, since nothing in the cluster bears that any more.
func checkRenamed(store *history.Store, former string) error {
	present := store.AddonsOf(store.Last(history.Readable))
	if _, found := present[former]; found {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(present)) {
		if slices.ContainsFunc(store.States(name), func(s history.State) bool { return s.Formerly == former }) {
			return fmt.Errorf("the addon %s has been renamed since: name it as %s", former, name)
		}
	}
	return nil
}

// NewChoice returns the choice that takes each of some addons to its own revision.
func NewChoice(store *history.Store, numbers map[string]int) (c Choice, err error) {
	c = Choice{ByAddon: map[string]*history.Revision{}, Scope: upup.Scope{Only: slices.Sorted(maps.Keys(numbers))}}
	for _, name := range c.Scope.Only {
		if c.ByAddon[name], err = Choose(store, numbers[name], false); err != nil {
			return c, err
		}
		if c.Revision == nil || c.Revision.Number < numbers[name] {
			c.Revision = c.ByAddon[name]
		}
	}
	maps.DeleteFunc(c.ByAddon, func(_ string, r *history.Revision) bool { return r == c.Revision })
	return c, nil
}

// nameIn returns what an addon was called in a revision.
func nameIn(store *history.Store, addon string, r *history.Revision) string {
	for _, state := range store.States(addon) {
		if state.Revision.Number == r.Number {
			return state.Name
		}
	}
	return addon
}

// tasks returns what the choice asks for, and notes on what stays as it is.
//
// The scope speaks of the addons as they are now. So an addon that it names keeps its present name, and an object that
// has moved stays in its present addon, and goes back only if that one does.
func (c Choice) tasks(store *history.Store) (_ history.Tasks, notes []string, _ error) {
	stored, err := store.Tasks(c.Revision)
	latest, scope := store.Last(history.Readable), c.Scope
	if err != nil {
		return nil, nil, err
	}
	if scope.Suspended = latest.Cluster.Suspended; scope.Whole() || latest == c.Revision && len(c.ByAddon) == 0 {
		return stored, nil, nil
	}
	for _, name := range scope.Only {
		if err := checkRenamed(store, name); err != nil {
			return nil, nil, err
		}
	}
	renamed := map[string]string{}
	for name := range store.AddonsOf(latest) {
		if then := nameIn(store, name, c.Revision); then != name && (len(scope.Only) > 0 || !scope.Covers(name)) {
			renamed[then] = name
		}
	}
	for address, task := range stored {
		if task.Addon = cmp.Or(renamed[task.Addon], task.Addon); c.ByAddon[task.Addon] == nil {
			stored[address] = task
		} else {
			delete(stored, address)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.ByAddon)) {
		own, err := store.Tasks(c.ByAddon[name])
		if err != nil {
			return nil, nil, err
		}
		then := nameIn(store, name, c.ByAddon[name])
		for address, task := range own {
			if task.Addon == then {
				task.Addon = name
				stored[address] = task
			}
		}
	}
	return stored, c.followMoves(store, stored, scope), nil
}

// followMoves changes the tasks where an object has since moved into or out of the scope, and notes what stays.
func (c Choice) followMoves(store *history.Store, stored history.Tasks, scope upup.Scope) (notes []string) {
	moved, unmovable, earlier := map[string]bool{}, map[string]bool{}, map[*history.Revision]history.Tasks{}
	for address, now := range tasksOf(store, store.Last(history.Readable)) {
		switch r, former := c.of(now.Addon), stored[address].Addon; {
		case now.Addon == "":
		case !scope.Covers(now.Addon):
			if former != "" && scope.Covers(former) {
				stored[address], moved[fmt.Sprintf("%s (%s)", address, now.Addon)] = now, true
			}
		case !scope.Includes(former):
			if earlier[r] == nil {
				earlier[r] = tasksOf(store, r)
			}
			then := earlier[r][address]
			if task, ok := kube.MoveTo(now.Addon, then); !ok {
				unmovable[fmt.Sprintf("%s (%s)", address, then.Addon)] = true
			} else if then.Addon != "" {
				stored[address] = task
			}
		}
	}
	if len(unmovable) > 0 {
		notes = append(notes, "these had sensitive values from another addon's chart, and go back only together with "+
			"that addon: "+firstOf(unmovable))
	}
	if len(moved) > 0 {
		notes = append(notes,
			"these objects have since moved to an addon that this run skips, so they are not changed: "+
				firstOf(moved))
	}
	return notes
}
