package scaleway

import (
	"cmp"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

// Applied returns the record set at an address as Plan found it, or nil if it is not ours.
func (t *Target) Applied(address upup.Key) *DNSRecord {
	t.mu.Lock()
	defer t.mu.Unlock()
	rest := strings.TrimPrefix(string(address), address.Type()+"/")
	cut := strings.LastIndex(rest, "/")
	if t.planned == nil || cut < 0 {
		return nil
	}
	if set := t.planned.set(setKey{rest[:cut], dnsname.Type(rest[cut+1:])}); t.planned.owns(set) {
		return set.task(t.zone)
	}
	return nil
}

// LastWritten tells, by the latest listing, what a run last wrote to a record set: a checksum of it, and whether that is
// what the task states. The checksum is empty if the set has no ownership record. Where Scaleway has not kept it, the
// live values stand in; without those, nothing says that a run wrote anything else.
func (t *Target) LastWritten(r *DNSRecord) (checksum string, asWanted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.listed == nil {
		return "", false
	}
	set := t.listed.set(r.key())
	switch {
	case !set.marked():
		return "", false
	case set.exists():
		checksum = cmp.Or(set.lastChecksum(), set.task("").checksum())
	default:
		checksum = cmp.Or(set.lastChecksum(), r.checksum())
	}
	return checksum, checksum == r.checksum()
}
