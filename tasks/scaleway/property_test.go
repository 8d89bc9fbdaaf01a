package scaleway_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	miekg "github.com/miekg/dns"
	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"
	"pgregory.net/rapid"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

// TestRandomHistories runs random specs under random faults, in a zone that others use too.
func TestRandomHistories(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
		}
	}
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		a := newAccount(t)
		a.dns.SetBehavior(drawBehavior(t))
		taken := populate(t, a)
		foreign := byID(a.records())
		for range rapid.IntRange(1, 4).Draw(t, "runs") {
			tasks := drawSpec(t, a, taken)
			a.dns.SetFaults(rapid.SliceOfN(rapid.Custom(drawFault), 0, 3).Draw(t, "faults")...)
			options := granting(upup.AllowDestructive)
			plan := a.planTasks(options, tasks)
			done := plan.Evaluated() && len(a.execute(plan)) == 0
			a.dns.SetFaults()
			if !done && rapid.Bool().Draw(t, "again") {
				a.converge(options, tasks)
				done = true
			}
			ours := byID(a.records())
			for id, record := range foreign {
				if diff := cmp.Diff(record, ours[id]); diff != "" {
					t.Fatalf("a foreign record changed:\n%s", diff)
				}
				delete(ours, id)
			}
			if done {
				checkPublished(t, a, tasks, len(ours))
				a.expect(a.planTasks(granting(), tasks))
			}
			if victims := slices.SortedFunc(maps.Values(ours), compareRecords); len(victims) > 0 &&
				rapid.Bool().Draw(t, "drift") {
				if victim := victims[rapid.IntRange(0, len(victims)-1).Draw(t, "victim")]; !strings.HasPrefix(
					victim.Name, "_clusterctl") {
					a.patch(&domain.RecordChange{Delete: &domain.RecordChangeDelete{ID: &victim.ID}})
				}
			}
		}
	})
}

func compareRecords(a, b *domain.Record) int { return strings.Compare(a.Name+a.Data, b.Name+b.Data) }

func byID(records []*domain.Record) map[string]*domain.Record {
	found := map[string]*domain.Record{}
	for _, r := range records {
		found[r.ID] = r
	}
	return found
}

func oneOf[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

func drawBehavior(t *rapid.T) sandbox.DNSBehavior {
	either := func(label string) bool { return rapid.Bool().Draw(t, label) }
	return sandbox.DNSBehavior{
		PartialBatches: either("partial"), MaxChanges: oneOf(t, "changes", 0, 30),
		Duplicates: oneOf(t, "duplicates", "copy", "ignore", "reject"),
		LongTXT:    oneOf(t, "long", "keep", "split", "join"), MaxPageSize: oneOf(t, "page", 10, 20, 100, 1000),
		RejectLargePages: either("large"), ShuffleTies: either("shuffle"), IgnoreMissingIDs: either("ids"),
		AllowCNAMEClash: either("clash"), DropComments: either("comments"), Respell: either("respell"),
		EnclosingZone: either("enclosing"),
	}
}

func drawFault(t *rapid.T) sandbox.DNSFault {
	status := oneOf(t, "status", 0, 429, 500, 503, 400, 403)
	return sandbox.DNSFault{
		Method: oneOf(t, "method", "PATCH", "PATCH", "GET"), Skip: rapid.IntRange(0, 4).Draw(t, "skip"), Times: 1,
		Status: status, Drop: status == 0, Applied: rapid.IntRange(-1, 8).Draw(t, "applied"),
	}
}

func names() []string { return []string{"@", "www", "a.www", "*.apps", "bücher", "_sip._tcp"} }

// populate gives other parties records at the names that specs use too. It returns the "name type" of each.
func populate(t *rapid.T, a *account) map[string]bool {
	taken := map[string]bool{}
	for _, name := range names() {
		suffix := strings.TrimSuffix("."+strings.Replace(name, "*", "_wildcard", 1), ".@")
		switch oneOf(t, name, "nobody", "hand", "cluster", "external-dns", "dynamic") {
		case "hand":
			a.byHand(name+" MX 5 mail.example.net.", name+" TXT v=spf1 -all")
			taken[name+" MX"], taken[name+" TXT"] = true, true
		case "cluster":
			a.byHand(name+" AAAA 2001:db8::99", "_clusterctl-aaaa"+suffix+" TXT v=1 owner=prod.example.com.other")
			taken[name+" AAAA"] = true
		case "external-dns":
			a.byHand(name+" A 198.51.100.1", name+" "+heritage)
			taken[name+" A"], taken[name+" AAAA"], taken[name+" TXT"] = true, true, true
		case "dynamic":
			record := raw(name + " A 198.51.100.2")
			record.WeightedConfig = &domain.RecordWeightedConfig{}
			a.add(record)
			taken[name+" A"] = true
		default:
			continue
		}
		taken[name+" CNAME"] = true
	}
	taken["@ CNAME"] = true
	return taken
}

func drawSpec(t *rapid.T, a *account, taken map[string]bool) (tasks []upup.Task) {
	pool := map[string][]string{
		"A": {"192.0.2.1", "192.0.2.2", "192.0.2.3"}, "AAAA": {"2001:db8::1", "2001:DB8:0::2"},
		"CNAME": {"a.example.net", "B.example.net."}, "MX": {"0 a.example.net", "10 a.example.net", "10 b.example.net"},
		"SRV": {"0 0 1 a.example.net", "5 0 1 a.example.net"}, "TXT": {"plain", `a "b" \ c`, strings.Repeat(`é\`, 150)},
		"CAA": {"0 issue a.example", `0 issuewild ";"`},
	}
	for _, name := range names() {
		for _, kind := range oneOf(t, "types", nil, []string{"CNAME"}, []string{"A"}, []string{
			"A", "AAAA", "TXT",
		}, []string{"MX", "SRV", "CAA", "TXT"}) {
			if taken[name+" "+kind] {
				continue
			}
			values := rapid.SliceOfN(rapid.SampledFrom(pool[kind]), 1, 3).Draw(t, "values")
			if kind == "CNAME" {
				values = values[:1]
			}
			task := a.set(name + " " + kind + " " + strings.Join(values, "|"))
			task.TTL = oneOf[uint32](t, "ttl", 60, 300)
			tasks = append(tasks, task)
		}
	}
	return tasks
}

// checkPublished asks the name server, so that it does not depend on how the target reads a listing.
func checkPublished(t *rapid.T, a *account, tasks []upup.Task, records int) {
	connection := must(miekg.Dial("tcp", a.dns.Addr))
	defer connection.Close()
	for _, task := range tasks {
		for _, set := range []*dns.RecordSet{
			task.(*dns.RecordSet), task.(*dns.RecordSet).OwnershipRecord(a.config.OwnerID),
		} {
			if err := connection.WriteMsg(new(miekg.Msg).SetQuestion(set.Name+".",
				miekg.StringToType[string(set.Type)])); err != nil {
				t.Fatal(err)
			}
			var got, want []string
			for _, rr := range must(connection.ReadMsg()).Answer {
				got = append(got, rr.String())
			}
			for _, value := range set.Values {
				want = append(want,
					must(miekg.NewRR(fmt.Sprintf("%s. %d %s %s", set.Name, set.TTL, set.Type,
						dnsname.ZoneFileValue(set.Type, value)))).String())
			}
			if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
				t.Fatalf("published (-want +got):\n%s", diff)
			}
			records -= len(want)
		}
	}
	if records != 0 {
		t.Fatalf("the zone has %d records that are neither foreign nor in the spec", records)
	}
}
