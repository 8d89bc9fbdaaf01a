package generated

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

// lostKey stands for a certificate's key that no live object holds.
const lostKey = "(this key could not be read back)"

const (
	otherArguments = "it would replace a live value with a newly generated one, because the chart now asks for another"
	needsLostValue = "it needs a value that the chart generated earlier and that cannot be read back from the live " +
		"objects. To keep that value, give it in the entry's values"
)

// evidence is what the live objects say about one value.
type evidence struct {
	// agrees and disagrees have, for each of the value's texts, the rank of the best field that has it and that has
	// another. found is that other text.
	agrees, disagrees [2]int
	found             [2]string
	guessed           bool
	// seen is set if one of the value's fields is live, and unreadable if one has something that we cannot interpret.
	seen, unreadable bool
}

// Where the copies of a value disagree, the one in the field of the highest rank counts.
const (
	inAnyField = 1 + iota
	insideKey
	wholeKey
)

// recover makes each value the live one.
func (r *reconciler) recover() {
	for _, u := range r.uses {
		v := u.value
		switch {
		case r.awaitsInput(u) || len(u.fields) == 0 || v.final || v.Lost:
		case v.former != nil && v.fresh && r.settleArguments(u):
		default:
			r.adopt(u, r.gather(u))
		}
	}
}

// liveText returns the text of a field in the cluster. For an object that is gone, a pin may still have it.
func (r *reconciler) liveText(f record.Field) string {
	content := r.render.Live(f)
	if p := r.pinFor(f); content == nil && p != nil {
		content = contentOf(p)
	}
	return f.Text(content)
}

func (r *reconciler) wrote(f record.Field, live string) bool {
	digest := r.Digest(f.Path, live)
	return r.stored.State != nil && r.stored.State.Fields[f] == digest || slices.Contains(r.stored.Superseded, digest)
}

// telling returns the fields of a use that say something about its value, which a checksum does not.
func (r *reconciler) telling(u *use) []record.Field {
	fields := slices.DeleteFunc(slices.Clone(u.fields), func(f record.Field) bool {
		return f.IsChecksum(r.render.Objects().Text(f)) || r.Upgrading && inGeneratedJob(u.fields, f)
	})
	if len(fields) == 0 && r.Stateless && !r.Upgrading { // It is a renewed value, whose pods must not restart.
		return slices.DeleteFunc(slices.Clone(u.fields), func(f record.Field) bool {
			return !u.value.IsIn(r.render.Objects().Text(f))
		})
	}
	return fields
}

// settleArguments decides about a call whose arguments have changed. It reports false if the live objects do not have
// the former value, so that they decide.
func (r *reconciler) settleArguments(u *use) bool {
	v, seen, holds := u.value, false, false
	for _, f := range r.telling(u) {
		live := r.liveText(f)
		seen, holds = seen || live != "", holds ||
			live != "" && (v.former.Lost || v.former.IsIn(live) || r.wrote(f, live))
	}
	switch {
	case slices.ContainsFunc(u.inputs, func(in *use) bool { return in.value.final }):
		v.final, v.Former = true, v.former
	case seen && !holds:
		return false
	case slices.ContainsFunc(u.inputs, func(in *use) bool { return in.value.former != nil }):
		// It is made from a value that has changed, and follows that.
	case holds || fits(u, v.former.Result) == unknown:
		v.objection = otherArguments
	}
	r.requireInputs(u)
	return true
}

// requireInputs objects to a new value that would be made from a placeholder.
func (r *reconciler) requireInputs(u *use) {
	if u.fresh && slices.ContainsFunc(u.inputs, isIncomplete) {
		u.value.objection = needsLostValue
	}
}

func isIncomplete(u *use) bool { return u.value.Lost || slices.Contains(u.texts(), lostKey) }

// gather reads a value from its live fields. One that an earlier state of ours has left behind counts only if no other
// says anything, since it may just be a copy that a killed run had yet to write.
func (r *reconciler) gather(u *use) (e evidence) {
	var behind []record.Field
	for _, f := range r.telling(u) {
		live := r.liveText(f)
		switch hadIt := slices.Contains(u.value.Fields, f); {
		case live == "", !hadIt && !u.fresh && !r.Stateless && u.value.former == nil:
		case u.fresh || !r.wrote(f, live):
			r.read(&e, u, f, live)
		case u.value.IsIn(live) || !u.value.IsIn(r.render.Objects().Text(f)):
			r.read(&e, u, f, r.render.Objects().Text(f)) // It has the value, as far as anyone can see.
		case !slices.ContainsFunc(r.all, func(other *value) bool { return other.IsIn(live) }):
			behind = append(behind, f)
		}
	}
	if e.seen && len(behind) > 0 && u.value.former == nil {
		u.value.former = new(u.value.Value)
	}
	if !e.seen {
		for _, f := range behind {
			r.read(&e, u, f, r.liveText(f))
		}
	}
	return e
}

func (r *reconciler) read(e *evidence, u *use, f record.Field, live string) {
	// With a state, we know which fields held no generated value. Those can still lend a new value their content.
	isNew := !r.Stateless && r.stored.State != nil && r.stored.State.Fields[f] == ""
	l := r.layoutOf(f, u, live)
	spans, found := l.read(u)
	if _, aligned := align(l.rendered, l.spans, l.live); !aligned && r.wrote(f, live) {
		return // We have written the field without this value, which now joins the others.
	}
	e.seen, e.unreadable = e.seen || !isNew, e.unreadable || len(spans) == 0 && !isNew
	for i, s := range spans {
		rank := inAnyField
		if f.InSecret() {
			if rank = insideKey; s.to-s.from == len(l.rendered) {
				rank = wholeKey
			}
		}
		e.note(u, s, rank, l.rendered[s.from:s.to], found[i], isNew)
	}
}

func (e *evidence) note(u *use, s span, rank int, rendered, live string, isNew bool) {
	// Text that was cut short or had characters replaced often renders as itself, which the next attempt shows.
	canGuess := len(u.texts()) == 1 && u.function != "now" && len(rendered) <= len(u.texts()[0]) && !u.value.guessed
	switch {
	case rendered == live:
		e.agrees[s.part] = max(e.agrees[s.part], rank)
	case s.decode != nil && rank > e.disagrees[s.part]:
		e.disagrees[s.part], e.found[s.part], e.guessed = rank, s.decode(live), false
	case s.decode != nil:
	case canGuess && e.disagrees[0] == 0:
		e.disagrees[0], e.found[0], e.guessed = inAnyField, live, true
	case !isNew:
		e.unreadable = true
	}
}

// adopt gives a value what the evidence says.
func (r *reconciler) adopt(u *use, e evidence) {
	v, texts := u.value, u.texts()
	replaced := false
	for part := range texts {
		if e.disagrees[part] > 0 && e.disagrees[part] >= e.agrees[part] && (!e.guessed || e.agrees[part] == 0) {
			texts[part], replaced = e.found[part], true
		}
	}
	if replaced && len(texts) == 2 && e.disagrees[1]+e.agrees[1] == 0 {
		texts[1] = lostKey
	}
	result, valid := resultOf(u, texts)
	switch {
	case replaced && valid && !bytes.Equal(result, u.result):
		if v.fresh && fits(u, result) == differs {
			v.objection = otherArguments
			return
		}
		if !v.fresh && v.former == nil {
			v.former = new(v.Value)
		}
		v.Result, v.fresh, v.guessed, v.objection, r.changed[u] = result, false, e.guessed, "", true
		r.loseInputs(u)
	case (e.unreadable || replaced) && e.agrees == [2]int{}:
		v.Lost, v.fresh, r.changed[u] = true, false, true
		r.loseInputs(u)
	case !e.seen:
		r.requireInputs(u)
	}
}

// loseInputs marks the values that a live one was made from, and that no live field shows.
func (r *reconciler) loseInputs(u *use) {
	for _, input := range u.inputs {
		if v := input.value; v.fresh && !v.final {
			v.Lost, v.fresh = true, false
			r.loseInputs(input)
		}
	}
}

// resultOf is the reverse of [record.Value.Texts].
func resultOf(u *use, texts []string) (result json.RawMessage, valid bool) {
	var content any = texts[0]
	switch {
	case len(texts) == 2:
		content = record.Certificate{Cert: texts[0], Key: texts[1]}
	case u.call == record.LookedUpData:
		content = base64Of(texts[0])
	case u.function == "now":
		return nil, false
	case u.result[0] != '"':
		number, err := strconv.Atoi(texts[0])
		if content = number; err != nil {
			return nil, false
		}
	}
	result, err := json.Marshal(content)
	return result, err == nil && slices.Equal((&record.Value{Call: u.call, Result: result}).Texts(), texts)
}
