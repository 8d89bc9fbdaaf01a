package revision

import (
	"cmp"
	"maps"
	"slices"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
)

// covers reports whether the run sees to it that an addon is as it is wanted.
func (r Run) covers(addon string) bool {
	return r.Plan.Scope.Includes(addon) && (addon != "" || r.CoversDNS) && !r.disowns()
}

// unevaluated returns the addons of which the plan cannot tell whether they are as they are wanted.
func (r Run) unevaluated() map[string]bool {
	addons := map[string]bool{}
	if r.Plan.Evaluated() {
		return addons
	}
	for _, task := range tasks.Of(r.Graph) {
		if meta := task.Meta(); r.CoversDNS && r.covers(meta.Addon) && r.Plan.Step(meta.Key) == nil {
			addons[meta.Addon] = true
		}
	}
	for _, step := range r.Plan.Steps() {
		if step.Err != nil {
			addons[step.Addon] = true
		}
	}
	return addons
}

// Failed returns the addons that an execution has not brought to where they are wanted, sorted.
func (r Run) Failed(result *upup.Result) []string {
	return slices.Compact(slices.Sorted(slices.Values(
		slices.AppendSeq(Unfinished(result), maps.Keys(r.unevaluated())))))
}

// Unfinished returns the addons with a step that an execution did not finish, sorted. A deletion that was held for
// another addon's sake is no failure of its own.
func Unfinished(result *upup.Result) []string {
	addons := map[string]bool{}
	for _, event := range result.Outcomes {
		if event.State != upup.Done && event.State != upup.Excused && event.State != upup.Held {
			addons[event.Step.Addon] = true
		}
	}
	return slices.Sorted(maps.Keys(addons))
}

// addons returns how each addon stands before the first change. Those that the run has work for are Interrupted.
func (r Run) addons(store *history.Store, described history.Tasks, gap bool) map[string]history.Addon {
	latest, changes := store.Last(history.Readable), r.Plan.Changes()
	// Its tasks differ from today's in form, so a repair would look like a change.
	if latest != nil && latest.Format == 1 {
		changes = slices.DeleteFunc(changes, func(step *upup.Step) bool { return step.Drift || step.Hook != "" })
	}
	addons, previous := history.Compare(tasksOf(store, latest), described, changes, gap), store.AddonsOf(latest)
	written, busy := map[string]bool{}, r.unevaluated()
	for _, step := range r.Plan.Steps() {
		if written[step.Addon] = written[step.Addon] || step.Action != upup.NoOp; written[step.Addon] || step.Await {
			busy[step.Addon] = true
		}
	}
	for name := range busy {
		if _, found := addons[name]; !found && name == "" {
			addons[name] = history.Addon{}
		}
	}
	for name, addon := range addons {
		former := cmp.Or(addon.Formerly, name)
		before := previous[former]
		addon.Outcome, addon.Unconfirmed = history.Succeeded, before.Unconfirmed
		switch {
		case !r.covers(name) && name != "": // The records are described as they last were in order.
			addon.Outcome = cmp.Or(before.Outcome, history.Succeeded)
		case busy[name] || busy[former]:
			addon.Outcome, addon.Unconfirmed = history.Interrupted, r.NoWait
			if r.From != nil {
				addon.To = r.From.choice.of(name).Number
			}
		case !r.NoWait:
			addon.Unconfirmed = false
		}
		// This is for credentials that cannot compare the values. The others name them anew.
		if !written[name] && !addon.Changed && !gap && before.Outcome == history.Succeeded {
			addon.Values = before.Values
		}
		addons[name] = addon
	}
	return addons
}

// settle gives the addons that the run had work for their outcomes. The failed ones get the run's own.
func (r Run) settle(addons map[string]history.Addon, failed []string, outcome history.Outcome) {
	for name, addon := range addons {
		switch {
		case !r.covers(name):
		case slices.Contains(failed, name) || addon.Formerly != "" && slices.Contains(failed, addon.Formerly):
			addon.Outcome = outcome
		default:
			addon.Outcome = history.Succeeded
		}
		addons[name] = addon
	}
}
