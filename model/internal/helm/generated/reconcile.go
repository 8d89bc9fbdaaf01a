package generated

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Objects are the objects of a render, by address.
type Objects map[upup.Key]map[string]any

// Content returns what a field holds, or nil.
func (o Objects) Content(f record.Field) any { return f.In(o[f.Address]) }

// Text returns the text of a field.
func (o Objects) Text(f record.Field) string { return f.Text(o.Content(f)) }

// Render is one render of a chart.
type Render interface {
	Calls() *Calls
	Objects() Objects
	// Again renders the chart once more, with the values as they are now.
	Again() (Render, error)
	// With renders it with stand-ins, and returns the fields that then differ. The objects are nil if the chart takes
	// no stand-ins. It may be called side by side.
	With(standIns *Calls) (Objects, []record.Field, error)
	// Live returns what the cluster has in a field, or nil.
	Live(record.Field) any
}

// Options say what is known of a release whose values are reconciled.
type Options struct {
	// Stateless is set if the release is running, but no state says how it was rendered.
	Stateless bool
	// Revision is the one that the chart is rendered with. Mentions reports whether a template file has a word.
	Revision int
	Mentions func(file, word string) bool
	// Upgrading is set if the run installs or upgrades the release, so that its pods may restart.
	Upgrading bool
	// Renewed receives the values that each upgrade makes anew. Where Approved has one, that is taken.
	Renewed, Approved record.Renewed
}

// reconciler works on one render at a time.
type reconciler struct {
	*Values
	Options
	render Render
	// uses are those of the kept values, and renewing those of the renewed ones that this reconciliation has found.
	uses, renewing []*use
	// traced has the fields and inputs of each position, which do not depend on the values.
	traced map[string]*use
	// changed has the values that the present render does not show yet.
	changed map[*use]bool
	// evicted has, by position, the fields of the value that a call had in its slot and has not kept.
	evicted map[string][]record.Field
}

// Reconcile makes the values agree with a render's fields and with the live objects. It returns the render that has
// the resulting values.
func (v *Values) Reconcile(render Render, opts Options) (Render, error) {
	const attempts = 8 // A value settles in the attempt after those that its arguments depend on.
	r := &reconciler{Values: v, Options: opts, render: render, traced: map[string]*use{},
		evicted: map[string][]record.Field{}}
	for range attempts {
		r.changed = map[*use]bool{}
		if err := r.trace(); err != nil {
			return nil, err
		}
		if r.assign(); len(r.changed) == 0 {
			r.recover()
		}
		if len(r.changed) == 0 {
			r.renew()
		}
		if len(r.changed) == 0 {
			r.guardMoves()
			r.noteFields()
			r.pin()
			return r.render, nil
		}
		for u := range r.changed {
			if slices.ContainsFunc(u.fields, isName) {
				clear(r.traced) // The addresses of the fields change with it.
			}
		}
		var err error
		if r.render, err = r.render.Again(); err != nil {
			return nil, err
		}
	}
	return nil, errors.New("its generated values do not settle: give the live ones in the entry's values")
}

func isName(f record.Field) bool { return f.Path == "/metadata/name" }

// trace finds the fields and the inputs of each use.
func (r *reconciler) trace() error {
	calls := r.render.Calls()
	r.uses, r.renewing = nil, nil
	var untraced []*use
	for _, u := range calls.uses {
		known := r.traced[u.position]
		switch {
		case u.value == nil && known != nil:
			r.renewing = append(r.renewing, u)
		case u.value == nil:
		case known == nil:
			untraced = append(untraced, u)
			fallthrough
		default:
			r.uses = append(r.uses, u)
		}
		if u.fields, u.inputs = nil, nil; known != nil {
			u.fields = known.fields
			for _, input := range known.inputs {
				if now := calls.byPlace[input.position]; now != nil && now.value != nil {
					u.inputs = append(u.inputs, now)
				}
			}
		}
	}
	repeats, errs := make([]*Calls, len(untraced)), make([]error, len(untraced))
	parallel.Each(untraced, func(i int, u *use) {
		var others Objects
		repeats[i] = standInOf(calls, u)
		if others, u.fields, errs[i] = r.render.With(repeats[i]); others == nil {
			u.fields = r.search(u)
		}
	})
	for i, u := range untraced {
		r.traced[u.position] = u
		for _, user := range r.uses {
			if repeats[i].affected[user] && user != u {
				user.inputs = append(user.inputs, u)
			}
		}
	}
	return cmp.Or(errs...)
}

func standInOf(calls *Calls, u *use) *Calls {
	repeat := calls.repeat(func(other *use) bool { return other.position == u.position })
	repeat.affected = map[*use]bool{}
	return repeat
}

// search finds a value's fields by its text, for a chart that takes no stand-in for it.
func (r *reconciler) search(u *use) (fields []record.Field) {
	objects := r.render.Objects()
	for _, address := range slices.Sorted(maps.Keys(objects)) {
		for _, f := range record.FieldsAt(address, objects[address], leavesOf(objects[address], "")) {
			if u.value.IsIn(objects.Text(f)) {
				fields = append(fields, f)
			}
		}
	}
	return fields
}

// reach returns the fields of a use or, if it has none, those of the values that are made from it.
func reach(uses []*use, u *use) []record.Field {
	fields := slices.Clone(u.fields)
	for _, user := range uses[slices.Index(uses, u)+1:] {
		if len(u.fields) == 0 && slices.Contains(user.inputs, u) {
			fields = append(fields, reach(uses, user)...)
		}
	}
	return fields
}

// noteFields has each value remember its fields. One that is not used now keeps those that it had.
func (r *reconciler) noteFields() {
	for _, u := range r.uses {
		if fields := reach(r.uses, u); len(fields) > 0 {
			u.value.Fields, u.value.Label, u.value.noted = fields, r.labelOf(u), true
		}
		if v := u.value; v.former != nil {
			v.follows = slices.DeleteFunc(slices.Clone(u.fields), func(f record.Field) bool {
				live := r.liveText(f)
				if slices.ContainsFunc(r.all, func(other *value) bool {
					return len(other.Fields) > 0 && other.IsIn(live) && !other.IsIn(r.render.Objects().Text(f)) &&
						!slices.Equal(other.Texts(), v.former.Texts())
				}) {
					return true // It holds another value, which only the user may give up.
				}
				return !v.former.Lost && !v.former.IsIn(live) && !r.wrote(f, live) ||
					!v.fresh && v.IsIn(live) && !v.IsIn(r.render.Objects().Text(f))
			})
		}
	}
}

// renew moves to the state the values that only restart pods or name a Job.
func (r *reconciler) renew() {
	restarts := func(u *use) bool {
		fields := reach(r.uses, u)
		return len(fields) > 0 && !slices.ContainsFunc(fields, func(f record.Field) bool {
			return !inGeneratedJob(fields, f) && !f.RestartsPods()
		})
	}
	for _, u := range r.uses {
		if len(u.value.Fields) > 0 || !slices.Contains(strings.Fields(random), u.function) || !restarts(u) ||
			r.isSecondCall(u, restarts) || slices.ContainsFunc(u.inputs, func(in *use) bool { return !restarts(in) }) {
			continue
		}
		if r.Renewed[u.position] = u.result; r.Approved[u.position] != nil && u.fresh {
			r.Renewed[u.position] = r.Approved[u.position]
		}
		r.remove(u.value)
		r.changed[u] = true
	}
}

// inGeneratedJob reports whether one of a value's fields is in a Job whose name is among them too.
func inGeneratedJob(fields []record.Field, f record.Field) bool {
	return f.Address.Type() == "Job.batch" &&
		slices.Contains(fields, record.Field{Address: f.Address, Path: "/metadata/name"})
}

// isSecondCall reports whether a value is only there because a checksum includes a template that makes a kept one.
func (r *reconciler) isSecondCall(u *use, restarts func(*use) bool) bool {
	hashed := !slices.ContainsFunc(u.fields, func(f record.Field) bool {
		text := r.render.Objects().Text(f)
		return !record.HasDigest(text) || u.value.IsIn(text)
	})
	return hashed && slices.ContainsFunc(r.uses, func(other *use) bool {
		// A file that makes the call itself, and holds no kept value from it, has not included it.
		included := other.file == u.file || !r.Mentions(u.file, u.function)
		return other.call == u.call && included && len(reach(r.uses, other)) > 0 && !restarts(other)
	})
}

// Outcome is what a render's values mean for its fields.
type Outcome struct {
	// Fields depend on kept values. Replaced are those of them whose live content is meant to change, and Regenerated
	// those where the user has asked for that.
	Fields, Replaced, Regenerated []record.Field
	// Objections say why a field must not be written unless it is regenerated.
	Objections map[record.Field]string
}

// Outcome describes a render that has been reconciled.
func (c *Calls) Outcome(objects Objects) Outcome {
	o := Outcome{Objections: map[record.Field]string{}}
	for _, u := range c.uses {
		if u.value == nil {
			continue
		}
		if o.Fields = append(o.Fields, u.fields...); u.value.final {
			o.Replaced, o.Regenerated = append(o.Replaced, u.fields...), append(o.Regenerated, u.fields...)
		} else if u.value.objection == "" {
			o.Replaced = append(o.Replaced, u.value.follows...)
		}
		if u.value.objection != "" && len(u.fields) > 0 {
			o.Objections[c.home(u, objects)] = u.value.objection
		}
	}
	return o
}

// home returns the field that best names a value: one that holds few others, and if possible a key of a Secret.
func (c *Calls) home(u *use, objects Objects) record.Field {
	rank := func(f record.Field) (n int) {
		for _, other := range c.uses {
			if slices.Contains(other.fields, f) {
				n += 2
			}
		}
		if f.IsChecksum(objects.Text(f)) {
			n += 2 * len(c.uses)
		} else if !f.InSecret() {
			n++
		}
		return n
	}
	return slices.MinFunc(u.fields, func(a, b record.Field) int { return rank(a) - rank(b) })
}

// Names reports whether the name of an object depends on a value, once the render has been traced.
func (c *Calls) Names(address upup.Key) bool {
	return slices.ContainsFunc(c.uses, func(u *use) bool {
		return slices.Contains(u.fields, record.Field{Address: address, Path: "/metadata/name"})
	})
}
