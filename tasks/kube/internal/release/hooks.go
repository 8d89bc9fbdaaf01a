package release

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

func occasionOf(hook *plan.Task) occasion {
	_, name, _ := strings.Cut(hook.Hook.Event, "-")
	return occasion(name)
}

func isPre(hook *plan.Change) bool { return strings.HasPrefix(hook.Task.Hook.Event, "pre-") }

// alters is Writes without those that only move the ownership of fields, or clear away a former hook.
func alters(c *plan.Change) bool {
	return c.Writes() && (c.Step.Action != upup.Update || len(c.Step.Fields) > 0) &&
		(c.Want != nil || !marks.IsHook(c.Live))
}

// isTelling reports an object that exists just while its addon is installed. Others outlive an uninstall, or the
// deletion of the namespace.
func isTelling(c *plan.Change) bool {
	object := cmp.Or(c.Want, c.Live)
	return c.Namespace != "" && !kubeapi.HoldsData(c.Kind()) && !marks.Kept(object) &&
		(c.Want != nil || !marks.IsHook(object))
}

func (a *addon) installed() bool {
	telling := slices.DeleteFunc(slices.Concat(a.objects, a.pruned), func(c *plan.Change) bool { return !isTelling(c) })
	return slices.ContainsFunc(telling, func(c *plan.Change) bool {
		return c.Step.Owned || c.Exists
	}) || len(telling) == 0 && a.stored.Hooks != ""
}

// planHooks decides which install or upgrade hooks run, and what the record must say before they do.
func (a *addon) planHooks() {
	a.rememberHooks()
	if a.next.Owed == adoption {
		return
	}
	installed, owed := a.installed(), a.stored.Owed == install || a.stored.Owed == upgrade
	changed := slices.ContainsFunc(slices.Concat(a.objects, a.pruned), alters) ||
		a.stored.Hooks != "" && a.stored.Hooks != a.digest
	switch {
	case a.digest == "" || !changed && !owed && (installed || len(a.objects) > 0):
		a.next.Owed, a.next.Hooks = "", a.digest
		return
	case !installed || a.stored.Owed == install:
		a.next.Owed = install
	default:
		a.next.Owed = upgrade
	}
	for _, hook := range a.hooks {
		switch hook.Step.Action = upup.Create; {
		case occasionOf(hook.Task) != a.next.Owed || !hook.Writes():
		case isPre(hook) && installed && !changed:
		// Objects exist, so the pre-install hooks have succeeded. Only those that are also for upgrades can bear a
		// repeat.
		case isPre(hook) && installed && a.next.Owed == install && !a.hasHook(hook.Address, "pre-upgrade"):
		default:
			why := "the addon is installed"
			if a.next.Owed == upgrade {
				why = "the addon changes"
			}
			if hook.Step.Await = owed; owed {
				why = "an earlier run left its " + string(a.next.Owed) + " unfinished"
			}
			a.run(hook, why, a.hasHook(hook.Address, "pre-"+string(a.next.Owed)))
			continue
		}
		hook.Step.Action = upup.NoOp
	}
}

// run adds a hook to the plan. Its step goes by the object's address, unless that is a pre- hook's too.
func (a *addon) run(hook *plan.Change, why string, alsoPre bool) {
	event := hook.Task.Hook.Event
	hook.Step.Action, hook.Step.Hook, hook.Step.Why = upup.Create, event, why
	if isPre(hook) || !alsoPre {
		hook.Step.Address = hook.Address
	}
	a.running[event] = append(a.running[event], hook)
}

func (a *addon) hasHook(address upup.Key, event string) bool {
	return slices.ContainsFunc(a.hooks, func(hook *plan.Change) bool {
		return hook.Address == address && hook.Task.Hook.Event == event
	})
}

// rememberHooks stores the delete hooks, since the spec will not have them when they are due, and sums up the others.
func (a *addon) rememberHooks() {
	a.next.DeleteHooks, a.next.Objects = nil, nil
	var upgrades []byte
	for _, hook := range a.hooks {
		object, _ := json.Marshal(hook.Want.Object) // it holds JSON values only
		switch occasionOf(hook.Task) {
		case removal:
			a.next.DeleteHooks = append(a.next.DeleteHooks, storedHook{
				hook.Task.Hook.Event, hook.Task.Hook.DeletePolicies, object,
			})
		case upgrade:
			upgrades = append(upgrades, object...)
			fallthrough
		default:
			a.digest = marks.Sum(upgrades)
		}
	}
	if a.digest != "" && a.stored.Hooks == a.formerDigest() {
		a.digest = a.stored.Hooks
	}
	if len(a.next.DeleteHooks) > 0 {
		// "pre" first.
		slices.SortStableFunc(a.next.DeleteHooks, func(a, b storedHook) int {
			return strings.Compare(b.Event, a.Event)
		})
		a.next.Objects = inventory.Addresses{}
		for _, object := range a.objects {
			if !kubeapi.HoldsData(object.Kind()) {
				a.next.Objects.Add(object.Address)
			}
		}
	}
}

// formerDigest sums up the upgrade hooks as bf9d91a did, which gave some of them marks of format 2.
func (a *addon) formerDigest() string {
	var upgrades []byte
	for _, hook := range a.hooks {
		if occasionOf(hook.Task) != upgrade {
			continue
		}
		want := hook.Want
		if len(a.next.DeleteHooks) > 0 || hook.Task.Protect || hook.Task.Release != nil && marks.Kept(want) {
			want = marks.InFormat2(want)
		}
		object, _ := json.Marshal(want.Object) // It holds JSON values only.
		upgrades = append(upgrades, object...)
	}
	return marks.Sum(upgrades)
}

// finishHooks settles the debt once all is done, and takes it back if the run got no further than the pre- hooks.
func (a *addon) finishHooks(outcome func(*plan.Change) Outcome) {
	if len(a.objects)+len(a.running) == 0 {
		return
	}
	done, begun := true, false
	for _, c := range slices.Concat(a.objects, a.hooks, a.retired) { // what is pruned goes after the last hook
		if c.Writes() || c.Step.Err != nil {
			done = done && outcome(c) == Done
		}
		begun = begun || outcome(c) != Untried && (c.Task.Hook == nil || !isPre(c))
	}
	switch {
	case done:
		a.next.Owed, a.next.Hooks = "", a.digest
	case !begun:
		a.next.Owed = a.owedBefore
	}
}
