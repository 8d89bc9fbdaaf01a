package dns

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

const dname dnsname.Type = "DNAME"

// occludes reports whether a set with these values keeps resolvers from another, which is at or below its name. A
// delegation hides all but its glue, and a DNAME all below it.
func (k setKey) occludes(values []string, other setKey) bool {
	isGlue := other.kind.IsAddress() && slices.Contains(values, other.name+".")
	return len(values) > 0 && (k.kind == dname && other.name != k.name || k.kind == dnsname.NS && other != k && !isGlue)
}

// whyOccluded says what keeps resolvers from a set, given the values of those above it, or nothing.
func (z *zone) whyOccluded(key setKey, valuesOf func(setKey) []string) string {
	for name := key.name; dnsname.Within(name, z.name); _, name, _ = strings.Cut(name, ".") {
		if above := (setKey{name, dnsname.NS}); name != z.name && above.occludes(valuesOf(above), key) {
			return fmt.Sprintf("the NS records at %s delegate this name to other servers", name)
		}
		if above := (setKey{name, dname}); above.occludes(valuesOf(above), key) {
			return fmt.Sprintf("the DNAME record at %s redirects this name to another domain", name)
		}
	}
	return ""
}

// subzoneOver returns the one of zones that answers in the set's place, or nothing.
func (z *zone) subzoneOver(key setKey, zones map[string]bool) string {
	for name := key.name; name != z.name && name != ""; _, name, _ = strings.Cut(name, ".") {
		if zones[name] && key != (setKey{name, dnsname.NS}) {
			return name
		}
	}
	return ""
}

// occludedBy returns the sets that are not ours, and that the task would keep resolvers from.
func (z *zone) occludedBy(task *RecordSet) []*liveSet {
	if task.Type != dnsname.NS && task.Type != dname {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(z.below()[task.Name]), func(set *liveSet) bool {
		return !task.key().occludes(task.Values, set.setKey) || z.owns(set)
	})
}

func (z *zone) indexAncestors() map[string][]*liveSet {
	below := map[string][]*liveSet{}
	for _, set := range z.sorted {
		for name := set.name; set.exists() && dnsname.Within(name, z.name); _, name, _ = strings.Cut(name, ".") {
			below[name] = append(below[name], set)
		}
	}
	return below
}

// guardOccluded refuses a record that no resolver would be given.
func (p *planner) guardOccluded(c *change) {
	if c.Err != nil || c.Ignored || c.Task.From.Host != nil && c.After == nil {
		return
	}
	if subzone := p.zone.subzoneOver(c.Task.key(), p.Subzones); subzone != "" {
		c.Guards = append(c.Guards, upup.Guard{Reason: fmt.Sprintf(
			"the subzone %s shadows this name: add that subzone to spec.dns.zones, or use another name", subzone)})
		return
	}
	afterPlan := func(key setKey) []string {
		switch planned := p.byKey[key]; {
		case planned == nil:
			return p.zone.set(key).values()
		case planned.Action == upup.Delete:
			return nil
		default:
			return planned.Task.Values
		}
	}
	if reason := p.zone.whyOccluded(c.Task.key(), afterPlan); reason != "" {
		c.Guards = append(c.Guards, upup.Guard{Reason: reason + ": publish it there, or use another name"})
	}
}

// guardOccluding asks for consent to a new delegation or DNAME that would hide other people's records from resolvers.
func (p *planner) guardOccluding(c *change) {
	if c.Action != upup.Create {
		return
	}
	what, instead := "delegation", "ask the other servers"
	if c.Task.Type == dname {
		what, instead = "DNAME", "follow it"
	}
	if hidden := p.zone.occludedBy(c.Task); len(hidden) > 0 {
		c.Guards = append(c.Guards, upup.Guard{Consent: upup.AllowDestructive, Reason: fmt.Sprintf(
			"the %s hides record sets that this cluster does not own (%d, such as %s): resolvers will %s instead",
			what, len(hidden), hidden[0].setKey, instead)})
	}
}
