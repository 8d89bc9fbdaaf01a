package release

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
)

// guardRestored is the last check where the tasks come from a revision. It refuses each write that would put back a
// generated value which has changed since, unless --regenerate names that value. Then the record gets it back too.
func (a *addon) guardRestored(c plan.Cluster) {
	writes := map[upup.Key]*plan.Change{}
	for _, change := range a.objects {
		if change.Writes() {
			writes[change.Address] = change
		}
	}
	kept := a.kept
	if kept == nil && a.state != nil { // Without the values of that time, any difference may be another value.
		kept = &record.Kept{}
		for _, f := range slices.SortedFunc(maps.Keys(a.state.Fields), byName) {
			kept.Values = append(kept.Values, record.Value{Fields: []record.Field{f}})
		}
	} else if kept == nil {
		return
	}
	for _, v := range kept.Values {
		changed := slices.DeleteFunc(slices.Clone(v.Fields), func(f record.Field) bool {
			return writes[f.Address] == nil || !a.hasChanged(v, f, writes[f.Address], c.Rollback)
		})
		allowed := len(changed) > 0 && slices.ContainsFunc(c.Regenerate, func(argument string) bool {
			return argument == a.name || slices.ContainsFunc(v.Fields, func(f record.Field) bool {
				return f.IsNamed(argument)
			})
		})
		// A record that was deleted with its addon comes back with it.
		if lost := !a.stored.HoldsValues() && len(writes) > 0; v.Result != nil && c.Rollback && (allowed || lost) {
			a.next.Restore(kept, v)
		}
		for _, f := range changed {
			step, name := &writes[f.Address].Step, slices.MinFunc(changed, byName).String()
			if allowed {
				step.Effects = append(step.Effects, "restores the generated value that was in "+name)
			} else {
				step.Guards = append(step.Guards, upup.Guard{
					Consent: upup.Regenerate, Hint: "--regenerate=" + name,
					Reason: fmt.Sprintf("the generated value in %s has changed since that revision", name),
				})
			}
		}
	}
}

// byName puts the keys of Secrets first, since people know a value by those.
func byName(a, b record.Field) int {
	return strings.Compare(fmt.Sprint(!a.InSecret(), a), fmt.Sprint(!b.InSecret(), b))
}

// hasChanged reports whether a field, which held a value in the revision, has since been given another.
func (a *addon) hasChanged(v record.Value, f record.Field, c *plan.Change, rollback bool) bool {
	var live string
	if c.Live != nil {
		live = f.Text(f.In(c.Live.Object))
	}
	switch wanted := f.Text(f.In(c.Want.Object)); {
	case live == wanted || f.IsChecksum(wanted):
		return false
	// It has been deleted, so only the record can tell. Without one, a person may go back all the same.
	case live == "":
		return !a.stored.Has(v) && (a.stored.HoldsValues() || !rollback)
	case v.Result == nil:
		return true
	case v.IsIn(live) && v.IsIn(wanted): // Only the text around it differs.
		return false
	case !a.stored.Wrote(a.stored.Generated.Digest(f.Path, live)):
		return true
	default:
		return !a.stored.Has(v) || slices.ContainsFunc(a.stored.Generated.Values, func(now record.Value) bool {
			return slices.Contains(now.Fields, f) && now.IsIn(live) && !now.IsIn(wanted)
		})
	}
}
