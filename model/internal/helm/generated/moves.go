package generated

import (
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

// guardMoves objects to a new value where a live one is leaving the chart under the same key, or from the same call.
// The field may only have been renamed, and a new value would lock the application out.
func (r *reconciler) guardMoves() {
	objects := r.render.Objects()
	var leaving []record.Field
	for _, v := range r.all {
		for _, f := range v.Fields {
			if objects.Content(f) == nil && !slices.Contains(leaving, f) && r.leavesWith(v, f) {
				leaving = append(leaving, f)
			}
		}
	}
	slices.SortFunc(leaving, func(a, b record.Field) int { return strings.Compare(a.String(), b.String()) })
	for _, u := range r.uses {
		if v := u.value; !v.fresh || v.final || v.objection != "" {
			continue
		}
		if i := slices.IndexFunc(leaving, func(old record.Field) bool {
			return slices.Contains(r.evicted[u.position], old) ||
				slices.ContainsFunc(r.telling(u), func(f record.Field) bool {
					return f.Path == old.Path && f.Address.Type() == old.Address.Type() && r.render.Live(f) == nil
				})
		}); i >= 0 && len(r.telling(u)) > 0 {
			u.value.objection = "it would get a new value while the live one in " + leaving[i].String() +
				" leaves the chart. If that was only renamed, first copy its value here by hand"
		}
	}
}

// leavesWith reports whether a field that is no longer rendered takes a live value out of the release.
func (r *reconciler) leavesWith(v *value, f record.Field) bool {
	if state := r.stored.State; f.Address.Type() == "Job.batch" || state != nil && state.Fields[f] == "" {
		return false
	}
	live := f.Text(r.render.Live(f))
	if live == "" || f.IsChecksum(live) {
		return false
	}
	return !slices.ContainsFunc(r.uses, func(u *use) bool {
		return len(r.telling(u)) > 0 && (u.value == v || u.texts()[0] == v.Texts()[0])
	})
}

// Overwritten returns the keys of Secrets whose live generated value the chart would replace by a constant of its own.
// supplied reports whether a text comes from the user.
func (v *Values) Overwritten(
	render Render, kept []record.Field, supplied func(text string) bool,
) (fields []record.Field) {
	if v.stored.State == nil {
		return nil
	}
	for f := range maps.Keys(v.stored.State.Fields) {
		wanted := render.Objects().Text(f)
		if !f.InSecret() || wanted == "" || slices.Contains(kept, f) {
			continue
		}
		live := f.Text(render.Live(f))
		if live != wanted && !supplied(wanted) && slices.ContainsFunc(v.all, func(each *value) bool {
			return slices.Contains(each.Fields, f) && slices.Contains(each.Texts(), live)
		}) {
			fields = append(fields, f)
		}
	}
	return fields
}
