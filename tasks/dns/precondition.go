package dns

import (
	"errors"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

var errConflict = errors.New("someone changed the live record after the plan was made: plan again")

// editsFor returns what a change still needs. It fails unless all that the plan relied on still holds. Not every
// provider has a conditional write, so this is asked after each write too.
func (w *writer) editsFor(c *change) (edits, error) {
	key, log := c.Task.key().subject(), w.journalOf(c)
	live, planned := w.live.set(key), w.planner.zone.set(key)
	switch {
	case log.failure != nil:
		return nil, log.failure
	case key != c.Task.key(): // only our ownership record goes
		if live.marked() && live.exists() && !planned.exists() {
			return nil, errConflict
		}
		return remove(live.marks...), nil
	case c.Action == upup.Delete:
		return w.editsToDelete(live, planned)
	case c.Task.Placeholder && w.live.addressAt(key.name) != nil && !live.isDoubledPlaceholder():
		if log.before != nil && (!w.live.owns(live) || !live.holdsOnly(c.Task.Values) ||
			w.live.strayPlaceholder(key.name) != nil) {
			return nil, errConflict // it met someone else's address, and gives way
		}
		return nil, nil
	}
	want, err := resolve(c)
	if err != nil {
		return nil, err
	}
	if want.Values == nil {
		return nil, errors.New("it has no values")
	}
	if reason := w.newObstacle(c, live); reason != "" {
		return nil, fmt.Errorf("%w (%s)", errConflict, reason)
	}
	var known []string
	if live.marked() {
		known = slices.Concat(planned.values(), want.Values)
		slices.Sort(known)
	} else if c.Adopts {
		known = planned.values()
	}
	unknown := func(r Record) bool { return !contains(known, r.Value) && !log.wrote(r) }
	if slices.ContainsFunc(live.records, unknown) || planned.exists() && planned.marked() && !live.marked() {
		return nil, errConflict
	}
	e := live.editsTo(want, w.owner)
	if live.exists() && !live.marked() {
		// The ownership record goes in alone: of two clusters that adopt at once, neither may overwrite the other's
		// values.
		return e[:1], nil
	}
	return e, nil
}

func (w *writer) editsToDelete(live, planned *liveSet) (edits, error) {
	if !live.exists() {
		return remove(live.marks...), nil
	}
	ids := planned.byID()
	if !live.marked() && !slices.ContainsFunc(live.records, func(r Record) bool { return ids[r.ID].ID != "" }) {
		return nil, nil // ours is gone, and someone else has taken the name since
	}
	if reason := w.live.whyForeign(live); reason != "" {
		return nil, fmt.Errorf("%w (%s)", errConflict, reason)
	}
	if !live.marked() || !live.holdsOnly(planned.values()) {
		return nil, errConflict
	}
	return remove(slices.Concat(live.records, live.marks)...), nil
}

// newObstacle names what has appeared since the plan, and would have made a guard object to writing the set.
func (w *writer) newObstacle(c *change, live *liveSet) string {
	if reason := w.live.whyForeign(live); reason != "" {
		return reason
	}
	for _, other := range w.live.named[live.name] {
		clashes := other.kind != live.kind && (other.kind == dnsname.CNAME || live.kind == dnsname.CNAME)
		if clashes && !other.holdsOnly(w.planner.zone.set(other.setKey).values()) {
			return fmt.Sprintf("a CNAME cannot share its name with other records, and there is now a record of type %s",
				other.kind)
		}
	}
	newValues := func(key setKey) []string {
		if set := w.live.set(key); !w.planner.zone.set(key).exists() && !set.marked() {
			return set.values()
		}
		return nil
	}
	if reason := w.live.whyOccluded(live.setKey, newValues); reason != "" || c.Action != upup.Create {
		return reason
	}
	for _, set := range w.live.occludedBy(c.Task) {
		if !w.planner.zone.set(set.setKey).exists() {
			return fmt.Sprintf("it would hide the new record set %s", set.setKey)
		}
	}
	return ""
}
