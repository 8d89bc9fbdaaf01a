package dns

import (
	"errors"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

// A host name has three tasks: one for A, one for AAAA, and one for CNAME or, at the apex, ALIAS. Its address decides
// which of them are published. While that is not known, the task for A stands for all three, as one pending change.

// HostTypes returns the types of the tasks of a host name.
func HostTypes(name, zone string) []dnsname.Type {
	if name == zone {
		return []dnsname.Type{dnsname.A, dnsname.AAAA, dnsname.ALIAS}
	}
	return []dnsname.Type{dnsname.A, dnsname.AAAA, dnsname.CNAME}
}

func pendingAddress(name string) upup.Key { return upup.Key(recordType + "/" + name) }

func isPending(c *change) bool { return slices.Contains(c.Unknown, "type") }

// hostValues returns what a set of one type takes from an object's addresses. IP addresses win over host names.
func hostValues(kind dnsname.Type, addresses []string) (values []string) {
	for _, address := range addresses {
		if kind.IsAlias() && dnsname.TypeFor(address) != dnsname.CNAME {
			return nil
		}
		if value, err := dnsname.Value(kind, address); err == nil {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	if kind.IsAlias() {
		return values[:min(len(values), 1)]
	}
	return slices.Compact(values)
}

// compareHost is compare for one of the tasks of a host name.
func (p *planner) compareHost(c *change) {
	live, want := p.zone.set(c.Task.key()), *c.Task
	want.Values = hostValues(want.Type, c.Input)
	switch {
	case c.Input == nil && want.Type == dnsname.A:
		p.describePending(c)
		return
	case want.Values != nil:
		c.Task = &want
		if p.compare(c); slices.Contains(want.Values, want.Name+".") {
			c.Err = fmt.Errorf("%s has this same name as its address: give the name an entry in dns.records",
				want.From.Host.Objects[0])
		}
	case !p.zone.owns(live):
		c.Uncounted = true
	case c.Input == nil:
		c.Owned, c.Before = true, live.document()
	default:
		c.Step = p.deletion(live, fmt.Sprintf("%s no longer has such an address", want.From.Host.Objects[0])).Step
		c.Owned, c.Effects = true, []string{cacheEffect(live)}
		c.Drift = live.lastChecksum() != "" && live.lastChecksum() != live.task().checksum()
	}
	// Only the pending change reports an input that cannot be had.
	c.Provisional, c.Completes = c.Input == nil, pendingAddress(want.Name)
}

func (p *planner) describePending(c *change) {
	task, object := c.Task, c.Task.From.Host.Objects[0]
	c.Address, c.Action, c.Unknown = pendingAddress(task.Name), upup.Create, []string{"type", "values"}
	c.After = upup.Document{"name": task.Name, "type": nil, "ttl": int64(task.TTL), "values": nil}
	c.Why = "a new host name, whose record type depends on the address that it gets"
	shown := p.zone.set(task.key())
	for _, kind := range slices.Backward(HostTypes(task.Name, task.Zone)) {
		if live := p.zone.set(setKey{task.Name, kind}); live.exists() {
			shown, c.Action, c.Owned = live, upup.Update, c.Owned || p.zone.owns(live)
			c.Why = fmt.Sprintf("the address of %s is not known yet; the record stays as it is until then", object)
		}
	}
	c.Before, c.Fields = shown.document(), fields(shown, task)
	for i := range c.Fields {
		if c.Fields[i].After.Kind == upup.Unknown {
			c.Fields[i].After.Text = string(object)
		}
	}
	for _, kind := range HostTypes(task.Name, task.Zone) {
		p.guardOwner(c, p.zone.set(setKey{task.Name, kind}))
	}
}

// settle returns what a pending change comes to now that the address is known, with the deletions first. It judges by
// the listing that the plan was made from, so it does what that plan would have shown.
func (p *planner) settle(pending *change) ([]*change, error) {
	known := &planner{ZoneInfo: p.ZoneInfo, zone: p.zone}
	for _, kind := range HostTypes(pending.Task.Name, pending.Task.Zone) {
		planned := p.byKey[setKey{pending.Task.Name, kind}]
		c := change{Task: planned.Task, Lifecycle: planned.Lifecycle, Input: pending.Input}
		if known.compareHost(&c); c.Err != nil {
			return nil, c.Err
		} else if writes(&c) {
			known.changes = append(known.changes, c)
		}
	}
	known.index()
	var changes []*change
	for i := range known.changes {
		c := &known.changes[i]
		known.makeRoom(c)
		for _, guard := range c.Guards {
			if guard.Consent != upup.Adopt {
				return nil, errors.New(guard.Reason)
			}
		}
		if c.Action == upup.Delete {
			changes = slices.Insert(changes, 0, c)
		} else {
			changes = append(changes, c)
		}
	}
	return changes, nil
}
