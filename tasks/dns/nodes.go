package dns

import (
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/internal/notready"
	"github.com/clusterctl/clusterctl/upup"
)

// compareWithNodes is compare for a set that follows nodes. Its values depend on what is published, so they are settled
// here, once, and the change goes on with a task that states them.
func (p *planner) compareWithNodes(c *change) {
	live, want := p.zone.set(c.Task.key()), *c.Task
	var anyReady bool
	want.Values, anyReady = nodeValues(c.Input, live)
	c.Task = &want
	switch {
	case want.Values != nil:
		p.compare(c)
		return
	case !anyReady && want.Type == dnsname.A:
		want.Values, want.Placeholder = []string{PlaceholderAddress}, true
		p.compare(c)
		c.Provisional = c.Action != upup.NoOp
	case anyReady && p.zone.owns(live) && live.holdsOnly([]string{PlaceholderAddress}):
		*c = p.deletion(live, "the nodes are ready, and have no IPv4 address to take the placeholder's place")
		c.Owned = true
		return
	case p.zone.owns(live):
		c.Owned, c.Before, c.After = true, live.document(), live.document()
	}
	switch lack := fmt.Sprintf("no ready node has an address for a record of type %s", want.Type); {
	case c.Owned && live.exists() && !live.holdsOnly([]string{PlaceholderAddress}):
		c.Warnings = append(c.Warnings,
			lack+", so the record keeps its last addresses: if no node will have one again, delete the record by hand")
	case !want.API && !want.Placeholder: // an API name is asked for in both families, and needs only one
		c.Warnings = append(c.Warnings, lack+", so nothing is published")
	}
}

// nodeValues returns the addresses that a set should hold, or none if no ready node has one of its type.
func nodeValues(input []string, live *liveSet) (values []string, anyReady bool) {
	var kept []string
	for _, output := range input {
		address, notReady := notready.Cut(output)
		anyReady = anyReady || !notReady
		switch value, err := dnsname.Value(live.kind, address); {
		case err != nil:
		case !notReady:
			values = append(values, value)
		case contains(live.values(), value):
			kept = append(kept, value)
		}
	}
	if values == nil {
		return nil, anyReady
	}
	return slices.Compact(slices.Sorted(slices.Values(append(values, kept...)))), anyReady
}
