package dns

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

// guardAPIRecord asks for consent to delete an API record, unless another address takes its place.
func (p *planner) guardAPIRecord(c *change) {
	if c.Ignored || !c.Owned || !c.Task.API && !isUsualAPIName(c.Task.key(), p.zone.owner) {
		return
	}
	replaced := c.Bundle != "" && slices.ContainsFunc(dnsname.Types(), func(kind dnsname.Type) bool {
		other := p.byKey[setKey{c.Task.Name, kind}]
		return kind.IsAddress() && other != nil && other.Bundle == c.Bundle && other.Action == upup.Create
	})
	if !replaced {
		c.Guards = append(c.Guards, upup.Guard{
			Consent: upup.AllowDestructive,
			Reason:  "it is an API record, which clients and nodes use to find the control plane",
		})
	}
}

// guardQuota refuses a plan that outgrows the zone. If it only would until its deletions are made, those go first.
func (p *planner) guardQuota() {
	if p.Quota == 0 {
		return
	}
	var added, freed int
	var largest *change
	var most int
	for i := range p.changes {
		c := &p.changes[i]
		growth := p.growth(c)
		if c.Action == upup.Delete && c.Bundle == "" {
			freed -= growth
			continue
		}
		added += growth
		if growth > most {
			largest, most = c, growth
		}
	}
	switch total := p.zone.size + added - freed; {
	case added <= 0 || p.zone.size+added <= p.Quota:
	case total > p.Quota:
		largest.Guards = append(largest.Guards, upup.Guard{Reason: fmt.Sprintf(
			"the plan would leave %d records in the zone, ownership records included, and its quota is %d: "+
				"remove records, or have Scaleway raise the quota and set spec.dns.recordQuota", total, p.Quota)})
	default:
		for i := range p.changes {
			if c := &p.changes[i]; c.Action == upup.Delete {
				c.Stage, c.RequiredReason = -1, "the zone's quota has no room for the new records before the old "+
					"ones are deleted"
			}
		}
	}
}

// writes reports whether a change does something, and its lifecycle lets it.
func writes(c *change) bool {
	return c.Action != upup.NoOp && (c.Lifecycle == "" || c.Lifecycle == upup.Sync ||
		c.Lifecycle == upup.WarnIfInsufficientAccess || c.Lifecycle == upup.CreateOnly && c.Action == upup.Create)
}

// growth returns how many records a change adds to the zone.
func (p *planner) growth(c *change) int {
	live := p.zone.set(c.Task.key())
	switch {
	case !writes(c):
		return 0
	case c.Action == upup.Delete:
		return -len(c.Task.Values) - len(live.marks)
	}
	want, _ := resolve(c) // a change that cannot be resolved has no action
	if want.Values == nil {
		return max(1-len(live.records), 0) + 1 - len(live.marks)
	}
	return live.editsTo(want, p.zone.owner).growth()
}

// etcdCluster returns the same name for an etcd cluster's peer discovery record with and without TLS.
func (k setKey) etcdCluster() (string, bool) {
	rest, found := strings.CutPrefix(k.name, "_etcd-server")
	return strings.TrimPrefix(rest, "-ssl"), found && k.kind == dnsname.SRV
}

// memberKeys returns the address sets that an SRV record's values may point to.
func memberKeys(values []string) []setKey {
	var keys []setKey
	for _, value := range values {
		host := strings.TrimSuffix(value[strings.LastIndexByte(value, ' ')+1:], ".")
		keys = append(keys, setKey{host, dnsname.A}, setKey{host, dnsname.AAAA})
	}
	return keys
}

// guardEtcd finds etcd clusters by their discovery records, which the zone still has when the spec no longer does.
func (p *planner) guardEtcd() {
	remaining := map[string][]string{} // addresses, by cluster
	for _, c := range p.changes {
		if cluster, found := c.Task.key().etcdCluster(); found && c.Action != upup.Delete {
			for _, key := range memberKeys(c.Task.Values) {
				if member := p.byKey[key]; member != nil && member.Action != upup.Delete {
					remaining[cluster] = append(remaining[cluster], member.Task.Values...)
				}
			}
		}
	}
	for _, addresses := range remaining {
		slices.Sort(addresses)
	}
	for _, set := range p.zone.sorted {
		if cluster, found := set.etcdCluster(); found && p.zone.owns(set) {
			p.guardMajority(set, remaining[cluster])
		}
	}
}

func (p *planner) guardMajority(discovery *liveSet, remaining []string) {
	var members, kept int
	touched := []*change{p.byKey[discovery.setKey]}
	for _, key := range memberKeys(discovery.values()) {
		member := p.zone.set(key)
		if !p.zone.owns(member) {
			continue
		}
		members++
		if slices.ContainsFunc(member.values(), func(address string) bool { return contains(remaining, address) }) {
			kept++
		} else {
			touched = append(touched, p.byKey[key])
		}
	}
	for _, c := range touched {
		if kept == members || c == nil || c.Action == upup.NoOp {
			continue
		}
		c.Effects = append(c.Effects, fmt.Sprintf("touches %d of %d etcd members; etcd's own membership is not changed",
			members-kept, members))
		if kept*2 <= members {
			c.Guards = append(c.Guards, upup.Guard{
				Consent: upup.AllowDestructive,
				Reason: fmt.Sprintf("only %d of the etcd cluster's %d addresses stay, which is not a majority", kept,
					members),
			})
		}
	}
}
