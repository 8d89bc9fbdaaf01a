package release

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/inventory"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

func operationOf(hook *plan.Task) record.Operation {
	_, name, _ := strings.Cut(hook.Hook.Event, "-")
	return record.Operation(name)
}

func isPre(hook *plan.Change) bool { return strings.HasPrefix(hook.Task.Hook.Event, "pre-") }

// alters is Writes without those that only move the ownership of fields, or clear away a former hook.
func alters(c *plan.Change) bool {
	return c.Writes() && (c.Step.Action != upup.Update || len(c.Step.Fields) > 0) &&
		(c.Want != nil || !marks.IsHook(c.Live))
}

// ShowsInstall reports whether an object exists just while its addon is installed. Others outlive an uninstall, or go
// by themselves.
func ShowsInstall(object *unstructured.Unstructured) bool {
	kind := kubeapi.KindOf(object)
	return !kubeapi.HoldsData(kind) && !marks.Kept(object) &&
		(kind != kubeapi.JobKind() || nested.Value(object.Object, "spec", "ttlSecondsAfterFinished") == nil)
}

// showsInstall also leaves out what outlives the deletion of the namespace, and what hooks have left.
func showsInstall(c *plan.Change) bool {
	object := cmp.Or(c.Want, c.Live)
	return c.Namespace != "" && ShowsInstall(object) && (c.Want != nil || !marks.IsHook(object))
}

// operation returns the install or upgrade that the model has begun for the addon's chart, if any.
func (a *addon) operation() record.Operation {
	if a.release == nil {
		return ""
	}
	return a.release.Operation
}

func (a *addon) installed() bool {
	changes := slices.Concat(a.objects, a.pruned)
	if a.operation() == record.Install {
		if a.stored.Pending != record.Install {
			return false
		}
		changes = slices.Clone(a.objects) // What is pruned is the former release's.
	}
	changes = slices.DeleteFunc(changes, func(c *plan.Change) bool { return !showsInstall(c) })
	if len(changes) == 0 {
		return a.stored.Hooks != "" || a.release != nil && !a.next.Installing
	}
	return slices.ContainsFunc(changes, func(c *plan.Change) bool { return c.Step.Owned || c.Exists || c.Step.Adopts })
}

// changed reports whether the run calls for hooks. A chart's do for an install or an upgrade, and where drift is put
// back by creating an object, which a hook may have to fill in.
func (a *addon) changed(pending bool) bool {
	if a.release != nil && !pending {
		return a.operation() != "" || !a.next.Adopting && slices.ContainsFunc(a.objects, func(c *plan.Change) bool {
			return c.Writes() && c.Step.Action == upup.Create && !c.Task.IfMissing
		})
	}
	return a.operation() != "" ||
		!a.next.Adopting && (slices.ContainsFunc(slices.Concat(a.objects, a.pruned), alters) ||
			a.release == nil && a.stored.Hooks != "" && a.stored.Hooks != a.digest)
}

// planHooks decides which install or upgrade hooks run, and what the record must say before they do.
func (a *addon) planHooks() {
	a.rememberHooks()
	pending := a.stored.Pending == record.Install || a.stored.Pending == record.Upgrade
	installed, changed := a.installed(), a.changed(pending)
	switch {
	case a.digest == "" || !changed && !pending && (installed || len(a.objects) > 0):
		a.next.Pending, a.next.Hooks = "", a.digest
		return
	case !installed || a.stored.Pending == record.Install || a.operation() == record.Install:
		a.next.Pending = record.Install
	default:
		a.next.Pending = record.Upgrade
	}
	for _, hook := range a.hooks {
		switch hook.Step.Action = upup.Create; {
		case operationOf(hook.Task) != a.next.Pending || !hook.Writes():
		case isPre(hook) && installed && !changed:
		// Objects exist, so the pre-install hooks have succeeded. Only those that are also for upgrades can bear a
		// repeat.
		case isPre(hook) && installed && a.next.Pending == record.Install && !a.hasHook(hook.Address, "pre-upgrade"):
		default:
			why := "the addon is installed"
			if a.next.Pending == record.Upgrade {
				why = "the addon changes"
			}
			if hook.Step.Await = pending; pending {
				why = "an earlier run left its " + string(a.next.Pending) + " unfinished"
			}
			a.run(hook, why, a.hasHook(hook.Address, "pre-"+string(a.next.Pending)))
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
		switch operationOf(hook.Task) {
		case record.Delete:
			a.next.DeleteHooks = append(a.next.DeleteHooks, record.Hook{
				Event: hook.Task.Hook.Event, DeletePolicies: hook.Task.Hook.DeletePolicies, Object: object,
			})
		case record.Upgrade:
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
		slices.SortStableFunc(a.next.DeleteHooks, func(a, b record.Hook) int {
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

// formerDigest sums up the upgrade hooks as a record of format 1 has them, some with marks of format 2.
func (a *addon) formerDigest() string {
	var upgrades []byte
	for _, hook := range a.hooks {
		if operationOf(hook.Task) != record.Upgrade {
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

// finish notes that nothing is pending once all is done. If the run got no further than the pre- hooks, the release is
// as it was before.
func (a *addon) finish(outcome func(*plan.Change) Outcome, succeeded bool) {
	if len(a.objects)+len(a.running) == 0 {
		return
	}
	done, begun := true, false
	for _, c := range slices.Concat(a.objects, a.hooks, a.retired) { // What is pruned goes after the last hook.
		if c.Writes() || c.Step.Err != nil {
			done = done && outcome(c) == Done
		}
		begun = begun || outcome(c) != Untried && (c.Task.Hook == nil || !isPre(c))
		if c.Step.Adopts && outcome(c) == Done {
			a.next.Disowned = slices.DeleteFunc(slices.Clone(a.next.Disowned), func(k upup.Key) bool {
				return k == c.Address
			})
		}
	}
	switch {
	case done:
		a.next.Pending, a.next.Hooks, a.next.Adopting, a.next.Installing = "", a.digest, false, false
		if a.next.Written(); succeeded {
			a.next.Regenerating = nil
		}
	case begun:
	case a.operation() == record.Upgrade && a.stored.Pending == "":
		a.next.Pending, a.next.Attempt, a.next.State = "", a.next.State, a.stored.State
		a.next.FinishedJobs = a.stored.FinishedJobs
	case !a.next.Installing:
		a.next.Pending = a.stored.Pending
	}
}
