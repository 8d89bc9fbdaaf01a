package dns

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/dns/internal/ownership"
	"github.com/clusterctl/clusterctl/upup"
)

// planner compares tasks with one listing of the zone. It makes no request.
type planner struct {
	ZoneInfo
	zone  *zone
	scope upup.Scope

	changes []change
	byKey   map[setKey]*change
}

func (p *planner) survey(want []change) upup.Survey[*RecordSet] {
	if refusal := p.newerFormat(); refusal != "" {
		return upup.Survey[*RecordSet]{Refusal: refusal}
	}
	p.changes = slices.Clone(want)
	for i := range p.changes {
		switch c := &p.changes[i]; {
		case !p.scope.Includes(c.Task.Addon):
			*c = p.leftAlone(c.Task)
		case c.Task.FromNodes:
			p.compareWithNodes(c)
		case c.Task.From.Host != nil:
			p.compareHost(c)
		default:
			p.compare(c)
		}
	}
	p.changes = append(p.changes, p.deletions()...)
	p.index()
	for i := range want {
		p.guardOccluded(&p.changes[i])
		p.guardOccluding(&p.changes[i])
		p.makeRoom(&p.changes[i])
	}
	for i := len(want); i < len(p.changes); i++ {
		p.guardAPIRecord(&p.changes[i])
	}
	p.guardEtcd()
	p.guardQuota()
	return upup.Survey[*RecordSet]{Changes: p.changes}
}

func (p *planner) index() {
	p.byKey = make(map[setKey]*change, len(p.changes))
	for i := range p.changes {
		p.byKey[p.changes[i].Task.key()] = &p.changes[i]
	}
}

// leftAlone is the change of a record set outside the scope.
func (p *planner) leftAlone(task *RecordSet) change {
	live := p.zone.set(task.key())
	// Being provisional, it is not reported for an input that it does not need.
	return change{Task: task, Step: upup.Step{
		Ignored: true, Schedule: upup.Schedule{Provisional: true}, Owned: p.zone.owns(live), Before: live.document(),
		Uncounted: task.From.Host != nil && !live.exists(),
	}}
}

func (p *planner) newerFormat() string {
	for _, set := range p.zone.sorted {
		for _, mark := range set.foreignMarks {
			if other := ownership.Parse(mark.Value); other.Version > ownership.Version && other.Owner == p.zone.owner {
				return fmt.Sprintf(
					"the ownership record %s is in format version %d, and this clusterctl reads version %d: "+
						"upgrade to a newer clusterctl", set.ownershipName(), other.Version, ownership.Version)
			}
		}
	}
	return ""
}

// resolve returns the task with the values that it takes from its input. They are nil while that is unknown.
func resolve(c *change) (*RecordSet, error) {
	if c.Task.FromNodes || c.Task.From.Host != nil || c.Task.ValuesFrom == "" || c.Input == nil {
		return c.Task, nil
	}
	want := *c.Task
	for _, text := range c.Input {
		if value, err := dnsname.Value(want.Type, text); err == nil {
			want.Values = append(want.Values, value)
		}
	}
	if want.Values == nil {
		return nil, fmt.Errorf("%s gives [%s], and none of that fits a record of type %s: "+
			"use A for IPv4, AAAA for IPv6, and CNAME or ALIAS for a host name", want.ValuesFrom,
			strings.Join(c.Input, ", "), want.Type)
	}
	slices.Sort(want.Values)
	if want.Values = slices.Compact(want.Values); want.Type.IsAlias() {
		want.Values = want.Values[:1]
	}
	return &want, nil
}

func (p *planner) compare(c *change) {
	live := p.zone.set(c.Task.key())
	c.Owned, c.Before = p.zone.owns(live), live.document()
	if c.Task.Zone != p.zone.name || !dnsname.Within(c.Task.Name, p.zone.name) {
		c.Err = fmt.Errorf("it is not in the zone %s", p.zone.name)
		return
	}
	if address := p.zone.addressAt(c.Task.Name); c.Task.Placeholder && address != nil &&
		(!c.Owned || !live.isDoubledPlaceholder()) {
		c.Before, c.After = address.document(), address.document()
		c.Warnings = p.zone.strayPlaceholder(c.Task.Name)
		return
	}
	want, err := resolve(c)
	if c.Err = err; err != nil {
		return
	}
	c.After = want.document()
	if want.Values == nil {
		c.Unknown = []string{"values"}
	} else if c.Owned && len(live.editsTo(want, p.zone.owner)) == 0 {
		return
	}
	c.Action = upup.Create
	if live.exists() {
		c.Action = upup.Update
	}
	c.Fields = fields(live, want)
	c.Why, c.Drift = why(live, want, c.Fields)
	c.Effects = effects(live, want, c.Fields)
	if want.Placeholder {
		c.Warnings = p.zone.hiddenWildcard(want.Name)
	}
	if want.Type == dnsname.ALIAS && !p.HasAlias {
		c.Guards = []upup.Guard{{Reason: "the zone's server has no records of the type ALIAS, and a CNAME " +
			"cannot be at " +
			"the apex or beside other data: use IP addresses, or another name"}}
	}
	p.guardOwner(c, live)
}

// guardOwner objects to writing a set that is not ours.
func (p *planner) guardOwner(c *change, live *liveSet) {
	if reason := p.zone.whyForeign(live); reason != "" {
		remedy := "take it out of the spec, or have its owner remove it"
		if len(live.foreignMarks) > 0 && live.marked() {
			remedy = "this cluster claims it too, so remove it from one of the two specs, and update that cluster first"
		} else if len(live.foreignMarks) > 0 {
			remedy += ". If that is this cluster under a former name, add that ownerID under spec"
		}
		c.Why = ""
		c.Guards = append(c.Guards, upup.Guard{Reason: reason + ", so it cannot be adopted or changed: " + remedy})
	} else if live.exists() && !p.zone.owns(live) && !c.Adopts {
		c.Adopts = true
		c.Guards = append(c.Guards, upup.Guard{
			Consent: upup.Adopt, Reason: "it already exists, and no ownership record says that this cluster owns it",
		})
	}
}

// deletions returns a change for each set of ours that no task asks for, and for each mark that marks nothing of ours.
func (p *planner) deletions() []change {
	wanted, placeholders := map[setKey]bool{}, map[string]bool{}
	for _, c := range p.changes {
		switch {
		case c.Task.Placeholder && p.zone.addressAt(c.Task.Name) != nil:
			placeholders[c.Task.Name] = true
		case c.Task.Values == nil && !c.Owned && !c.Ignored &&
			(c.Task.FromNodes || c.Task.From.Host != nil && c.Input != nil):
			// There is nothing to publish, or to keep.
		default:
			wanted[c.Task.key()] = true
		}
	}
	why := "the spec no longer has it"
	if len(p.changes) == 0 {
		why = "no record is wanted any more" // as when the cluster is deleted, whatever its spec holds
	}
	var deletions []change
	for _, set := range p.zone.sorted {
		switch {
		case !set.marked() || wanted[set.setKey]:
		case !p.scope.Includes(set.addon()):
			deletions = append(deletions, p.leftAlone(set.task()))
		case set.exists() && placeholders[set.name] && set.kind.IsAddress():
		case p.zone.owns(set):
			c := p.deletion(set, why)
			c.Owned, c.Effects = true, []string{cacheEffect(set)}
			if last := set.lastChecksum(); last != "" && last != c.Task.checksum() {
				c.Warnings = []string{
					"someone changed the live record after clusterctl last wrote it, and their values are deleted too",
				}
			}
			deletions = append(deletions, c)
		case set.exists():
			deletions = append(deletions, p.deletion(set.ownershipRecords(),
				fmt.Sprintf("only this ownership record is deleted, and %s stays: %s", set.setKey,
					p.zone.whyForeign(set))))
		default:
			c := p.deletion(set.ownershipRecords(), "the record set that it marks is gone")
			c.Completes = set.address()
			deletions = append(deletions, c)
		}
	}
	return deletions
}

func (p *planner) deletion(set *liveSet, why string) change {
	return change{
		Task: set.task(),
		Step: upup.Step{Action: upup.Delete, Before: set.document(), Fields: fields(set, nil), Why: why},
	}
}

// leftBehind names the record sets of a former spec that are in the zone, and that no deletion removes.
func (p *planner) leftBehind(former []*RecordSet) (warnings []string) {
	for _, task := range former {
		for _, set := range p.zone.named[task.Name] {
			if task.Zone == p.zone.name && p.scope.Includes(task.Addon) &&
				(set.kind == task.Type || task.Placeholder && set.kind.IsAddress()) && !p.zone.owns(set) {
				reason := cmp.Or(p.zone.whyForeign(set), "it has no ownership record of this cluster")
				warnings = append(warnings, fmt.Sprintf("%s is in the spec, but stays: %s", set.address(), reason))
			}
		}
	}
	return warnings
}

// keepShared keeps the host names that an addon outside the scope asks for too, when one addon is deleted.
func (p *planner) keepShared(prior []*RecordSet) {
	for _, task := range prior {
		for _, addon := range task.SharedWith {
			if c := p.byKey[task.key()]; c != nil && c.Action == upup.Delete && !p.scope.Covers(addon) {
				c.Guards = append(c.Guards, upup.Guard{
					Keep: true, Reason: "addon " + addon + " asks for this name too",
				})
			}
		}
	}
}

// makeRoom bundles a creation with the deletions at its name that it replaces, so that the name never lacks an
// answer. It refuses a creation that would clash with a set that stays.
func (p *planner) makeRoom(c *change) {
	if c.Action != upup.Create || isPending(c) {
		return
	}
	// A spec cannot hold such a pair, but a host name can turn out to need a CNAME.
	for _, kind := range dnsname.Types() {
		other := p.byKey[setKey{c.Task.Name, kind}]
		if c.Task.Type == dnsname.CNAME && other != nil && other != c && other.Action == upup.Create {
			c.Guards = append(c.Guards,
				upup.Guard{Reason: fmt.Sprintf("the spec has a record of type %s at this name, and a CNAME cannot "+
					"share its name with other records: remove it, or give the name an entry in dns.records",
					kind)})
		}
	}
	for _, other := range p.zone.named[c.Task.Name] {
		clashes := c.Task.Type == dnsname.CNAME || other.kind == dnsname.CNAME
		switch old := p.byKey[other.setKey]; {
		case old != nil && old.Action == upup.Delete && (clashes || c.Task.Type.IsAddress() && other.kind.IsAddress()):
			c.Bundle, old.Bundle = c.Task.Name, c.Task.Name
			old.Why = fmt.Sprintf("%s changed: the %s record takes its place, in the same request",
				c.Task.origin(), c.Task.Type)
		case clashes:
			c.Guards = append(c.Guards, upup.Guard{Reason: fmt.Sprintf(
				"the zone has a record of type %s at this name, and a CNAME cannot share its name with other "+
					"records: remove one of them (to replace a record that this cluster does not own, first adopt "+
					"it under its present type)", other.kind)})
		}
	}
}
