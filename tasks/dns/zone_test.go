package dns

import (
	"fmt"
	"slices"
	"testing"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/dns/internal/ownership"
	"github.com/clusterctl/clusterctl/upup"
)

// Whatever one other record the zone holds, it is read without a panic, and ours stays recognisable beside it.
func FuzzListing(f *testing.F) {
	f.Add("_clusterctl-a._wildcard.x", "TXT", "v=1 owner=b")
	f.Add("_clusterctl-", "TXT", "v=1 owner=a")
	f.Add(`\052.ü`, "MX", "mail")
	f.Add("_etcd-server", "SRV", "")
	f.Add("x.a-www", "TXT", "heritage=external-dns")
	f.Fuzz(func(t *testing.T, name, kind, data string) {
		ours := &RecordSet{Zone: "example.com", Name: "www.example.com", Type: dnsname.A, TTL: 60,
			Values: []string{"192.0.2.1"}}
		mark := ours.OwnershipRecord("a")
		other := Record{ID: "other", Name: name + ".example.com", Type: dnsname.Type(kind), Value: data}
		z := newZone(ours.Zone, "a", []Record{
			other, ours.record(ours.Values[0]), mark.record(mark.Values[0]),
		})
		if set := z.set(ours.key()); !set.marked() || !slices.Contains(set.values(), ours.Values[0]) {
			t.Errorf("our set reads as %+v", set)
		}
		survey := (&planner{zone: z, ZoneInfo: ZoneInfo{Quota: 10}}).survey([]change{{Task: ours}})
		for _, c := range survey.Changes {
			if c.Action == upup.Delete && !ownership.Parse(data).IsOf("a") {
				t.Errorf("it deletes %s", c.Task.key())
			}
		}
	})
}

// Each size should take about ten times as long as the one before.
func BenchmarkPlanInASharedZone(b *testing.B) {
	for _, n := range []int{100, 1000, 10000} {
		var listing []Record
		var want []change
		pool := &RecordSet{Zone: "example.com", Name: "pool.example.com", Type: dnsname.TXT, TTL: 60}
		for i := range n {
			host := &RecordSet{Zone: pool.Zone, Name: fmt.Sprintf("host%d.example.com", i), Type: dnsname.A, TTL: 60,
				Values: []string{"192.0.2.1"}}
			away := &RecordSet{Zone: pool.Zone, Name: fmt.Sprintf("away%d.example.com", i), Type: dnsname.NS, TTL: 60,
				Values: []string{"ns.example.net."}}
			want, pool.Values = append(want, change{Task: host}, change{
				Task: away,
			}), append(pool.Values, fmt.Sprintf("%05d", i))
			listing = append(listing, host.record("192.0.2.1"), pool.record(fmt.Sprint("old", i)),
				Record{Name: fmt.Sprint("app", i, ".example.com"), Type: "A", Value: "192.0.2.2"},
				Record{Name: fmt.Sprint("edns-a-app", i, ".example.com"), Type: "TXT", Value: "heritage=external-dns"})
		}
		want = append(want, change{Task: pool})
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				(&planner{zone: newZone(pool.Zone, "a", listing), ZoneInfo: ZoneInfo{Quota: 1 << 20}}).survey(want)
			}
		})
	}
}
