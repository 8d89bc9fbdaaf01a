package generated

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
)

// assign gives each stored value to the call that now fills its fields, wherever in the templates that call has moved.
func (r *reconciler) assign() {
	calls := slices.DeleteFunc(slices.Clone(r.uses), func(u *use) bool { return u.function == "" })
	chosen, taken := r.match(calls)
	for _, u := range calls {
		stored, present := chosen[u], u.value
		switch {
		case stored == present || r.awaitsInput(u):
		case stored == nil && len(present.Fields) > 0 && (taken[present] || len(reach(r.uses, u)) > 0):
			r.evict(u, taken[present])
		case stored == nil:
		case stored.Call == u.call || !stored.Lost && fits(u, stored.Result) == matches:
			if present.Slot == u.slot {
				present.Slot = ""
			}
			stored.Call, stored.Slot, r.changed[u] = u.call, u.slot, true
		case len(present.Fields) > 0:
			r.evict(u, true)
		default: // The call has other arguments now. Whether its value may change depends on what is live.
			present.former, present.Fields = &stored.Value, stored.Fields
			r.remove(stored)
		}
	}
}

// awaitsInput reports whether the arguments of a call are about to change.
func (r *reconciler) awaitsInput(u *use) bool {
	return slices.ContainsFunc(u.inputs, func(input *use) bool { return r.changed[input] || r.awaitsInput(input) })
}

// evict takes a value out of a call's slot, because it belongs to other fields. If those have just left the chart, they
// may only have been renamed, and a new value would lock the application out.
func (r *reconciler) evict(u *use, usedElsewhere bool) {
	former := u.value
	if r.changed[u] = true; former.Slot == u.slot {
		former.Slot = ""
	}
	gone := !usedElsewhere && !slices.ContainsFunc(former.Fields, func(f record.Field) bool {
		text := r.render.Objects().Text(f)
		return text != "" && !f.IsChecksum(text)
	})
	i := slices.IndexFunc(former.Fields, func(f record.Field) bool {
		text := f.Text(r.render.Live(f))
		return text != "" && !f.IsChecksum(text)
	})
	if gone && i >= 0 {
		r.all = append(r.all, &value{
			Value: record.Value{Call: u.call, Slot: u.slot}, renew: true, fresh: true,
			objection: "the chart now fills it by the call that made the live value of " + former.Fields[i].String() +
				". To keep that value, copy it here by hand first",
		})
	}
}

// match pairs calls with the stored values that share the most fields with them.
func (r *reconciler) match(calls []*use) (chosen map[*use]*value, taken map[*value]bool) {
	type pair struct {
		use   *use
		value *value
		score int
	}
	holders, byField := map[record.Field]int{}, map[record.Field][]*value{}
	for _, v := range r.all {
		for _, f := range lasting(v.Fields) {
			holders[f]++
			byField[f] = append(byField[f], v)
		}
	}
	var pairs []pair
	for _, u := range calls {
		fields, scores := lasting(reach(r.uses, u)), map[*value]int{}
		var candidates []*value
		for _, f := range fields {
			for _, v := range byField[f] {
				if scores[v]++; scores[v] == 1 && v.function() == u.function {
					candidates = append(candidates, v)
				}
			}
		}
		for _, v := range candidates {
			// A field that holds many values, such as a list of all users, does not tell whose is which.
			own := slices.ContainsFunc(lasting(v.Fields), func(f record.Field) bool {
				return holders[f] == 1 && slices.Contains(fields, f)
			})
			if own || scores[v] == min(len(fields), len(lasting(v.Fields))) || scores[v] > 1 && v == u.value {
				pairs = append(pairs, pair{u, v, r.score(u, v, scores[v])})
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(b.score, a.score) })
	chosen, taken = map[*use]*value{}, map[*value]bool{}
	for _, p := range pairs {
		if chosen[p.use] == nil && !taken[p.value] {
			chosen[p.use], taken[p.value] = p.value, true
		}
	}
	return chosen, taken
}

// score ranks a pair by its shared fields, then by its exact addresses, then by the call's arguments and slot.
func (r *reconciler) score(u *use, v *value, shared int) int {
	score := shared << 16
	for _, f := range reach(r.uses, u) {
		if slices.Contains(v.Fields, f) {
			score += 4
		}
	}
	if v.Call == u.call {
		score += 2
	}
	if v == u.value {
		score++
	}
	return score
}

// versioned matches the end of a name that holds a revision number, a version or a hash.
var versioned = regexp.MustCompile(`([-.][a-z]*[0-9][a-z0-9]*)+$`)

// lasting returns fields as they are known from one upgrade to the next, where names can hold a version.
func lasting(fields []record.Field) (known []record.Field) {
	for _, f := range fields {
		f.Address = upup.Key(versioned.ReplaceAllString(string(f.Address), ""))
		if !slices.Contains(known, f) {
			known = append(known, f)
		}
	}
	return known
}
