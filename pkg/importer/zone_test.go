package importer

import (
	"bytes"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"
	"github.com/scaleway/scaleway-sdk-go/scw"
	"pgregory.net/rapid"

	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// drawRecords returns a zone as years of people and tools leave it.
func drawRecords(t *rapid.T) (records []*domain.Record) {
	data := map[domain.RecordType][]string{
		"A": {"192.0.2.1", "192.0.2.2"}, "AAAA": {"2001:DB8:0::1", "2001:db8::1", "::ffff:192.0.2.1"},
		"CNAME": {"www", "LB.example.net.", "@"}, "ALIAS": {"a.example.net.", "b.example.net."},
		"MX": {"0 .", "10 mx", "20 MX.example.net."}, "SRV": {"0 5 443 sip.example.net."},
		"CAA": {`0 issue "ca.example.net"`, `128 IODEF "mailto:a@example.net"`}, "NS": {"ns.sub", "ns.example.net."},
		"PTR": {"host.example.net."}, "DNAME": {"example.net."},
		"SSHFP": {"1 1 abcdef"},
		"TXT": {
			"v=spf1 -all", `"a" "b"`, `"a \"b\" \\ c"`, "true", "0x10", "null", "[a], {b}: #c", `"tab\009bed"`,
			`"\255"`, "a\u00a0\u2028😀", strings.Repeat("é", 200),
			"heritage=external-dns,external-dns/owner=x",
		},
	}
	kinds := []domain.RecordType{"A", "A", "A", "TXT", "TXT", "TXT", "AAAA", "CNAME", "ALIAS", "MX", "SRV", "CAA",
		"NS", "PTR", "DNAME", "SSHFP"}
	names := []string{"", "www", "a-www", "a.www", "*.apps", "bücher", "_sip._tcp", "sub", "ns.sub", "x.child",
		"api.prod", "_wildcard.x"}
	for range rapid.IntRange(1, 25).Draw(t, "records") {
		r := &domain.Record{Name: rapid.SampledFrom(names).Draw(t, "name"),
			Type: rapid.SampledFrom(kinds).Draw(t, "type"), TTL: 3600}
		r.Data = rapid.SampledFrom(data[r.Type]).Draw(t, "data")
		switch odd := rapid.IntRange(0, 19).Draw(t, "oddity"); {
		case odd == 19:
			r.TTL = 30
		case odd == 18:
			r.TTL, r.Comment = 60, new("set by hand")
		case odd == 17 && r.Type == "A":
			r.WeightedConfig = &domain.RecordWeightedConfig{}
		case odd == 16:
			name := strings.TrimSuffix("_clusterctl-"+strings.ToLower(string(r.Type))+"."+strings.Replace(r.Name,
				"*", "_wildcard", 1), ".")
			records = append(records, &domain.Record{Name: name, Type: "TXT", TTL: 3600, Data: "v=1 owner=staging"})
		}
		records = append(records, r)
	}
	return records
}

func TestImportingAZoneAndAdoptingItChangesNoRecord(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "40"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			_ = f.Value.Set(value)
		}
	}
	ctx, adopted := t.Context(), 0
	rapid.Check(t, func(t *rapid.T) {
		dns := must(sandbox.StartDNS(ctx, "example.com", "child.example.com"))
		defer dns.Close()
		dns.SetBehavior(sandbox.DNSBehavior{
			AllowCNAMEClash: true, Respell: rapid.Bool().Draw(t, "respell"),
			LongTXT: rapid.SampledFrom([]string{"keep", "split"}).Draw(t, "long"),
		})
		api := domain.NewAPI(must(scw.NewClient(scw.WithAPIURL(dns.URL), scw.WithAuth(dns.AccessKey, dns.SecretKey))))
		list := func() []*domain.Record {
			return must(api.ListDNSZoneRecords(&domain.ListDNSZoneRecordsRequest{
				DNSZone: "example.com",
			}, scw.WithAllPages())).Records
		}
		records := slices.DeleteFunc(drawRecords(t), func(r *domain.Record) bool {
			return r.Name == "" && (r.Type == "CNAME" || r.Type == "DNAME")
		})
		records = append(records, &domain.Record{Name: "plain", Type: "A", TTL: 120, Data: "192.0.2.9"})
		must(api.UpdateDNSZoneRecords(&domain.UpdateDNSZoneRecordsRequest{
			DNSZone: "example.com", Changes: []*domain.RecordChange{{Add: &domain.RecordChangeAdd{Records: records}}},
		}))
		before := list()

		credentials := scaleway.Credentials{APIURL: dns.URL, AccessKey: dns.AccessKey,
			SecretKey: dns.SecretKey}
		imported := must(LiveZone(ctx, tasks.Zone{Name: "example.com"}, run.DNSProviders(&credentials),
			"mine.example.com"))
		spec := must(run.Read("spec", bytes.NewReader(imported.Spec)))
		result, err := run.Update(ctx, spec, run.Options{
			Scaleway: &credentials, Grants: []upup.Grant{{Consent: upup.Adopt}},
		})
		if err != nil {
			t.Fatalf("%v\n%s", err, imported.Spec)
		}
		after := slices.DeleteFunc(list(), func(r *domain.Record) bool {
			return strings.Contains(r.Data, "owner=mine.example.com")
		})
		if diff := cmp.Diff(before, after); diff != "" {
			t.Fatalf("records changed:\n%s\n%s", diff, imported.Spec)
		}
		for _, r := range before {
			name := must(dnsname.Name(strings.TrimPrefix(strings.Replace(r.Name, `\052`, "*", 1)+".example.com", ".")))
			taken := result.Plan.Step(upup.Key(fmt.Sprintf("DNSRecord/%s/%s", name, r.Type))) != nil
			named := slices.ContainsFunc(imported.LeftOut, func(line string) bool {
				return strings.HasPrefix(line, fmt.Sprintf("%s %s: ", name, r.Type))
			})
			if taken == named || r.Name == "plain" && !taken {
				t.Fatalf("%s %s: taken %v, named as left out %v", name, r.Type, taken, named)
			}
		}
		if again := must(LiveZone(ctx, tasks.Zone{
			Name: "example.com",
		}, run.DNSProviders(&credentials),
			"mine.example.com")); !bytes.Equal(again.Spec, imported.Spec) {
			t.Fatalf("the second import differs:\n%s", cmp.Diff(string(imported.Spec), string(again.Spec)))
		}
		adopted += len(result.Plan.Changes())
	})
	t.Logf("%d sets were adopted", adopted)
}
