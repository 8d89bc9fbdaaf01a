package generated

import (
	"encoding/json"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

// Regenerate has the next render make anew the values of a reconciled render that are in the named fields. What is
// made from them follows. A value that they were made from goes along if nothing else could use it.
func (c *Calls) Regenerate(named func(record.Field) bool, objects Objects) {
	var renew func(u *use)
	renew = func(u *use) {
		v := u.value
		if v == nil || u.function == "" || v.renew || v.final && v.fresh {
			return
		}
		v.replace()
		v.renew, v.objection = true, ""
		for _, input := range u.inputs {
			if len(input.fields) == 0 || isIncomplete(input) {
				renew(input)
			}
		}
		// A checksum that includes the call a second time must change too, so that the pods get the new value.
		for _, second := range c.uses {
			if second.call == u.call && len(second.fields) > 0 && onlyChecksums(second, objects) {
				renew(second)
			}
		}
	}
	for _, u := range c.uses {
		if slices.ContainsFunc(u.fields, func(f record.Field) bool {
			return named(f) && (!f.IsChecksum(objects.Text(f)) || onlyChecksums(u, objects))
		}) {
			renew(u)
		}
	}
}

func onlyChecksums(u *use, objects Objects) bool {
	return !slices.ContainsFunc(u.fields, func(f record.Field) bool { return !f.IsChecksum(objects.Text(f)) })
}

// replace notes that the value is about to get another result, with the user's consent.
func (v *value) replace() {
	switch v.final = true; {
	case v.Former != nil:
	case !v.fresh:
		v.Former = new(v.Value)
	default:
		v.Former = v.former
	}
}

// ReplaceLookups gives the fields that lookup passes on the content that a render as an install has just generated for
// them.
func (v *Values) ReplaceLookups(install Render) {
	for _, f := range install.Calls().Outcome(install.Objects()).Regenerated {
		if kept := v.inSlot(slotOf(f)); kept != nil {
			kept.replace()
			kept.Result, _ = json.Marshal(install.Objects().Content(f)) // It holds JSON values only.
			kept.fresh, kept.Lost = true, false
		}
	}
}
