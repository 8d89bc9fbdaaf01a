package scaleway

import (
	"fmt"
	"slices"
	"testing"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/scaleway/internal/companion"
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
		ours := &DNSRecord{Zone: "example.com", Name: "www.example.com", Type: dnsname.A, TTL: 60,
			Values: []string{"192.0.2.1"}}
		mark := ours.Companion("a")
		other := &domain.Record{ID: "other", Name: name, Type: domain.RecordType(kind), Data: data}
		z := newZone(ours.Zone, "a", []*domain.Record{
			other, ours.apiRecord(ours.Values[0]), mark.apiRecord(mark.Values[0]),
		})
		if set := z.set(ours.key()); !set.marked() || !slices.Contains(set.values(), ours.Values[0]) {
			t.Errorf("our set reads as %+v", set)
		}
		survey := (&planner{zone: z, quota: 10}).survey([]change{{Task: ours}})
		for _, c := range survey.Changes {
			if c.Action == upup.Delete && !companion.Parse(liveValue(other, ours.Zone)).IsOf("a") {
				t.Errorf("it deletes %s", c.Task.key())
			}
		}
	})
}

// Each size should take about ten times as long as the one before.
func BenchmarkPlanInASharedZone(b *testing.B) {
	for _, n := range []int{100, 1000, 10000} {
		var listing []*domain.Record
		var want []change
		pool := &DNSRecord{Zone: "example.com", Name: "pool.example.com", Type: dnsname.TXT, TTL: 60}
		for i := range n {
			host := &DNSRecord{Zone: pool.Zone, Name: fmt.Sprintf("host%d.example.com", i), Type: dnsname.A, TTL: 60,
				Values: []string{"192.0.2.1"}}
			away := &DNSRecord{Zone: pool.Zone, Name: fmt.Sprintf("away%d.example.com", i), Type: dnsname.NS, TTL: 60,
				Values: []string{"ns.example.net."}}
			want, pool.Values = append(want, change{Task: host}, change{
				Task: away,
			}), append(pool.Values, fmt.Sprintf("%05d", i))
			listing = append(listing, host.apiRecord("192.0.2.1"), pool.apiRecord(fmt.Sprint("old", i)),
				&domain.Record{Name: fmt.Sprint("app", i), Type: "A", Data: "192.0.2.2"},
				&domain.Record{Name: fmt.Sprint("edns-a-app", i), Type: "TXT", Data: "heritage=external-dns"})
		}
		want = append(want, change{Task: pool})
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				(&planner{zone: newZone(pool.Zone, "a", listing), quota: 1 << 20}).survey(want)
			}
		})
	}
}
