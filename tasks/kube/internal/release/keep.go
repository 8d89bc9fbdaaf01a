package release

import (
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// guardValues is the last check before anything is written. It refuses each write that would replace a live generated
// value, going only by the text of the live and the wanted object. No consent lifts it but --regenerate.
func (a *addon) guardValues() {
	for _, c := range slices.Concat(a.objects, a.hooks) {
		if !c.Writes() {
			continue
		}
		allowReplacements(c)
		for _, generated := range c.Task.Generated {
			reason := generated.Objection
			if reason == "" && !generated.Replace && !generated.IsNew && a.replacesValue(c, record.Field{
				Address: c.Address, Path: generated.Path,
			}) {
				reason = "it would replace a live value that may have been generated. To keep the live value, give " +
					"it in the addon's values, or make all of its copies in the cluster the same"
			}
			if reason != "" {
				c.Step.Guards = append(c.Step.Guards, upup.Guard{
					Consent: upup.Regenerate, Reason: reason, Hint: generated.Hint,
				})
			}
		}
	}
}

// allowReplacements lets a value that is meant to change do so, also if someone has set its field by hand.
func allowReplacements(c *plan.Change) {
	var replaced []string
	for _, generated := range c.Task.Generated {
		for _, pointer := range nested.Pointers(c.Want.Object, []nested.Path{generated.Path}) {
			if generated.Replace && !generated.IsNew {
				replaced = append(replaced, ssa.PathTo(c.Want.Object, pointer).String())
			}
		}
	}
	if len(replaced) > 0 && !slices.ContainsFunc(c.Step.Fields, func(f upup.Field) bool {
		return f.Manager != "" && !slices.Contains(replaced, f.Path)
	}) {
		c.Step.Guards = slices.DeleteFunc(c.Step.Guards, func(g upup.Guard) bool {
			return g.Consent == upup.ForceConflicts
		})
	}
}

func (a *addon) replacesValue(c *plan.Change, f record.Field) bool {
	if c.Live == nil || c.Task.Hook != nil && !plan.Lasts(c.Want, c.Task.Hook.DeletePolicies) {
		return false
	}
	live, wanted := f.Text(f.In(c.Live.Object)), f.Text(f.In(c.Want.Object))
	if live == "" || live == wanted || f.IsChecksum(live) && f.IsChecksum(wanted) {
		return false
	}
	var known bool
	var lost, gained []record.Value
	for _, v := range slices.Concat(a.stored.Generated.Values, a.next.Generated.Values) {
		before, after := v.IsIn(live), v.IsIn(wanted)
		// A key that lookup returned can be any setting. It counts only in the fields that are made from it.
		if v.IsLookedUp() && !slices.ContainsFunc(v.Fields, func(other record.Field) bool {
			return other.Path == f.Path
		}) {
			continue
		}
		if known = known || before; before && !after {
			lost = append(lost, v)
		} else if after && !before {
			gained = append(gained, v)
		}
	}
	// In a file with a line for each user, one may leave as another comes.
	swaps := slices.ContainsFunc(lost, func(old record.Value) bool {
		return slices.ContainsFunc(gained, func(v record.Value) bool {
			return old.Label == nil || v.Label == nil || slices.Equal(old.Label.Line, v.Label.Line)
		})
	})
	if a.stored.Wrote(a.stored.Generated.Digest(f.Path, live)) {
		return swaps || len(gained) > 0 && !known
	}
	return !known || len(lost)+len(gained) > 0 // What we have not written ourselves must plainly hold the same values.
}
