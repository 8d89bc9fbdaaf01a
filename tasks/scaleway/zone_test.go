package scaleway

import (
	"slices"
	"testing"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"

	"github.com/clusterctl/clusterctl/pkg/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

// Whatever one other record the zone holds, it is read without a panic, and ours stays recognisable beside it.
func FuzzListing(f *testing.F) {
	f.Add("_clusterctl-a._wildcard.x", "TXT", `"v=1 owner=b"`)
	f.Add("_clusterctl-", "TXT", `"v=1 " "owner=a`)
	f.Add(`\052.ü`, "MX", "mail")
	f.Add("_etcd-server", "SRV", "")
	f.Add("x.a-www", "TXT", "heritage=external-dns")
	f.Fuzz(func(t *testing.T, name, kind, data string) {
		ours := &DNSRecord{Zone: "example.com", Name: "www.example.com", Type: dnsname.A, TTL: 60, Values: []string{"192.0.2.1"}}
		mark := ours.Companion("a")
		other := &domain.Record{ID: "other", Name: name, Type: domain.RecordType(kind), Data: data}
		z := newZone(ours.Zone, "a", []*domain.Record{other, ours.apiRecord(ours.Values[0]), mark.apiRecord(mark.Values[0])})
		if set := z.set(ours.key()); !set.marked() || !slices.Contains(set.values(), ours.Values[0]) {
			t.Errorf("our set reads as %+v", set)
		}
		survey := (&planner{zone: z, owner: "a", quota: 10}).survey([]change{{Task: ours}})
		for _, c := range survey.Changes {
			if c.Action == upup.Delete && !parseOwnership(liveValue(other, ours.Zone)).isOf("a") {
				t.Errorf("it deletes %s", c.Task.key())
			}
		}
	})
}
