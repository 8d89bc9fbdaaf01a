package tasks

import (
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// Zone is a DNS zone, and where it is kept. Revisions and the inventory store it, so it holds no secret.
type Zone struct {
	Name        string `json:"zone,omitempty"`
	RecordQuota int    `json:"recordQuota,omitempty"`
	// Server and Key are set for a zone that takes RFC 2136 updates. Any other zone is at Scaleway.
	Server string `json:"server,omitempty"`
	Key    string `json:"key,omitempty"`
}

// Is reports whether two descriptions are of one zone. A server may have several addresses, so those do not count.
func (z Zone) Is(other Zone) bool {
	return z.Name == other.Name && (z.Server == "") == (other.Server == "")
}

// ZoneOf returns the zone that holds a record set, or the zero value. That is the longest zone that its name is in,
// except that a delegation belongs to the zone above it.
func ZoneOf(zones []Zone, name string, kind dnsname.Type) (found Zone) {
	var apex Zone
	for _, zone := range zones {
		if zone.Name == name && kind == dnsname.NS {
			apex = zone
		} else if dnsname.Within(name, zone.Name) && len(zone.Name) > len(found.Name) {
			found = zone
		}
	}
	if found.Name == "" {
		return apex
	}
	return found
}
