package generated

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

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
			r.evict(u)
		case stored == nil:
		case stored.Call == u.call || !stored.Lost && fits(u, stored.Result) == matches:
			if present.Slot == u.slot {
				present.Slot = ""
			}
			stored.Call, stored.Slot, r.changed[u] = u.call, u.slot, true
		case len(present.Fields) > 0:
			r.evict(u)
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

// evict takes a value out of a call's slot, because it belongs to other fields.
func (r *reconciler) evict(u *use) {
	if r.changed[u], r.evicted[u.position] = true, u.value.Fields; u.value.Slot == u.slot {
		u.value.Slot = ""
	}
}

// match pairs calls with the stored values that share the most fields with them.
func (r *reconciler) match(calls []*use) (chosen map[*use]*value, taken map[*value]bool) {
	type pair struct {
		use   *use
		value *value
		score int
	}
	type holder struct {
		field    record.Field
		function string
	}
	holders, byField := map[holder]int{}, map[record.Field][]*value{}
	for _, v := range r.all {
		for _, f := range r.fieldsOf(v) {
			holders[holder{f, v.function()}]++
			byField[f] = append(byField[f], v)
		}
	}
	var pairs []pair
	for _, u := range calls {
		fields, scores, label := lasting(reach(r.uses, u), r.Revision), map[*value]int{}, r.labelOf(u)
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
			own := slices.ContainsFunc(r.fieldsOf(v), func(f record.Field) bool {
				return holders[holder{f, u.function}] == 1 && slices.Contains(fields, f) && !r.hasRival(calls, u, f)
			})
			alike := likeness(label, v.Label)
			if own ||
				alike >= 0 && (scores[v] == min(len(fields), len(r.fieldsOf(v))) || scores[v] > 1 && v == u.value) {
				pairs = append(pairs, pair{u, v, r.score(u, v, scores[v]<<8+max(alike, 0))})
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

// hasRival reports whether another call of the same function fills a field too.
func (r *reconciler) hasRival(calls []*use, u *use, f record.Field) bool {
	return slices.ContainsFunc(calls, func(other *use) bool {
		return other != u && other.function == u.function && slices.Contains(other.fields, f)
	})
}

// score ranks a pair by its exact addresses, then by its shared fields and words, then by the call's arguments and
// slot.
func (r *reconciler) score(u *use, v *value, shared int) int {
	score := shared << 2
	for _, f := range reach(r.uses, u) {
		if slices.Contains(v.Fields, f) {
			score += 1 << 24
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

// versioned matches the end of a name that holds a version or a hash.
var versioned = regexp.MustCompile(`[-.](v?[0-9]+([-.][0-9]+){2}|[0-9a-f]{7,})$`)

// fieldsOf returns the lasting fields of a stored value.
func (r *reconciler) fieldsOf(v *value) []record.Field {
	revision := 1
	if r.stored.State != nil {
		revision = r.stored.State.Revision
	}
	if v.noted {
		revision = r.Revision
	}
	return lasting(v.Fields, revision)
}

// lasting returns fields as they are known from one upgrade to the next, where a name can end in the revision number, a
// version or a hash. A field whose name only happens to end in the revision number is known by both names.
func lasting(fields []record.Field, revision int) (known []record.Field) {
	for _, f := range fields {
		f.Address = upup.Key(versioned.ReplaceAllString(string(f.Address), ""))
		if !slices.Contains(known, f) {
			known = append(known, f)
		}
		if name, numbered := strings.CutSuffix(string(f.Address), "-"+strconv.Itoa(revision)); numbered {
			known = append(known, record.Field{Address: upup.Key(name + "-REVISION"), Path: f.Path})
		}
	}
	return known
}
