package scaleway_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/upup"
)

const (
	ourMark  = `TXT "v=1 owner=prod.example.com"`
	heritage = `TXT "heritage=external-dns,external-dns/owner=other"`
)

// Zones hold these records for years: a change here needs a new format version.
func TestStoredFormat(t *testing.T) {
	a := newAccount(t)
	custom := a.set("k8s A 192.0.2.9")
	custom.API = true
	a.converge(granting(), append(a.sets("@ MX 10 mx.example.net", "*.apps A 192.0.2.1", "bücher TXT x",
		"api.prod A placeholder"), custom))
	var got []string
	for _, r := range a.records() {
		if r.Comment != nil {
			got = append(got, fmt.Sprint(r.Name, " ", r.TTL, " ", r.Type, " ", r.Data, " ", *r.Comment))
		}
	}
	want := []string{
		`_clusterctl-a._wildcard.apps 3600 TXT "v=1 owner=prod.example.com" clusterctl sum=a3ce3e2b`,
		`_clusterctl-a.api.prod 3600 TXT "v=1 owner=prod.example.com" clusterctl sum=0d8525ca`,
		`_clusterctl-a.k8s 3600 TXT "v=1 owner=prod.example.com role=api" clusterctl sum=ad15b619`,
		`_clusterctl-mx 3600 TXT "v=1 owner=prod.example.com" clusterctl sum=d4296dfe`,
		`_clusterctl-txt.bücher 3600 TXT "v=1 owner=prod.example.com" clusterctl sum=50d239fe`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestOwnershipRecordsOfOtherFormats(t *testing.T) {
	a := newAccount(t)
	a.byHand("a A 192.0.2.1", `_clusterctl-a.a TXT "later=1 owner=prod.example.com v=1"`,
		`_clusterctl-a.b TXT "v=2 owner=other"`, "_clusterctl-a.c TXT junk")
	a.expect(a.plan("a A 192.0.2.1", "b A 192.0.2.1", "c A 192.0.2.1"), "b/A [never: ...version 2",
		"c/A [never: ...cannot be read")
	a.apply("a A 192.0.2.2")
	if got := a.records()[0].Data; !strings.Contains(got, "later=1") {
		t.Errorf("an unknown key was dropped: %s", got)
	}
	a.byHand(`_clusterctl-a.d TXT "v=2 owner=prod.example.com"`)
	a.expect(a.plan(), "dns: ...version 2...upgrade")
}

func TestPlaceholder(t *testing.T) {
	underEachBehavior(t, func(t *testing.T, a *account, _ sandbox.DNSBehavior) {
		const placeholder = "api A placeholder"
		a.apply(placeholder)
		if before := a.plan(placeholder).Steps()[0].Before; before["placeholder"] != true {
			t.Errorf("an unchanged placeholder shows as %v", before)
		}
		a.deleteByHand("api", "A")
		a.byHand("api A 198.51.100.1", "api A 198.51.100.2")
		a.expect(a.plan(placeholder))
		if before := a.plan(placeholder).Steps()[0].Before; before["placeholder"] != nil {
			t.Errorf("real addresses show as %v", before)
		}
		for _, explicit := range []string{"api AAAA 2001:db8::1", "api CNAME lb.example.net"} {
			a.apply(explicit)
			a.expect(a.plan(placeholder))
		}
		a.holds("api CNAME lb.example.net.", "_clusterctl-cname.api")
		a.expect(a.plan(placeholder, "api TXT x"), "create api/TXT [never: ...CNAME")

		a.byHand("theirs ALIAS lb.example.net.", "_clusterctl-a.theirs "+ourMark)
		a.expect(a.plan(placeholder, "theirs A placeholder"), "delete _clusterctl-a.theirs/TXT")
	})
}

func TestAPlaceholderInTheWayOfARealAddressIsReported(t *testing.T) {
	a := newAccount(t)
	a.byHand("*.prod A 192.0.2.1", "old.prod TXT x")
	a.expect(a.plan("api.internal.prod A placeholder", "api.old.prod A placeholder"), "*.prod.example.com answers",
		`api.old.prod/A ..."] []`)
	a.apply("a A placeholder", "b A placeholder")
	a.byHand("a A 192.0.2.1", "b AAAA 2001:db8::1")
	a.expect(a.plan("a A placeholder", "b A placeholder"), " a/A ...beside a real address",
		" b/A ...beside a real address")
}

func TestAdoption(t *testing.T) {
	underEachBehavior(t, func(t *testing.T, a *account, _ sandbox.DNSBehavior) {
		a.byHand("same A 192.0.2.1", "other A 192.0.2.1", "other TXT stays")
		id := a.records()[2].ID
		tasks := a.sets("same A 192.0.2.1", "other A 192.0.2.2")
		a.expect(a.planTasks(granting(), tasks), "update same/A [adopt:", "update other/A [adopt:")
		a.converge(granting(upup.Adopt), tasks)
		a.holds("same A 192.0.2.1", "other A 192.0.2.2", `other TXT "stays"`, "_clusterctl-a.same",
			"_clusterctl-a.other")
		if got := a.records()[4].ID; got != id {
			t.Errorf("adoption changed the id from %s to %s", id, got)
		}
	})
}

func TestWhatCanBeAdopted(t *testing.T) {
	const never, adopt = "[never: external-dns", "[adopt:"
	for _, test := range []struct{ beside, want string }{
		{"_clusterctl-a.www TXT v=1 owner=staging", "[never: ...`ownerID: staging`"},
		{"www " + heritage, never},
		{"a-www " + heritage, never},
		{"edns-a-www " + heritage, never},
		{"txt-www " + heritage, never},
		{"_owner.a-www " + heritage, never},
		{"a.www " + heritage, never},
		{"a-www-owner " + heritage, never},
		{"aaaa-www " + heritage, adopt},
		{"a-www2 " + heritage, adopt},
		{"a-my-www " + heritage, adopt},
		{"edns-a-my-www " + heritage, adopt},
		{"edns-a-shop.www " + heritage, adopt},
		{"a-www.sub " + heritage, adopt},
		{"a-www TXT unrelated", adopt},
	} {
		t.Run(test.beside, func(t *testing.T) {
			a := newAccount(t)
			a.byHand("www A 192.0.2.1", "my-www A 192.0.2.1", "shop.www A 192.0.2.1", test.beside)
			a.expect(a.plan("www A 192.0.2.1"), test.want)
		})
	}
	a := newAccount(t)
	a.byHand(" A 192.0.2.1", "shop A 192.0.2.1", "edns-a-shop "+heritage)
	a.expect(a.plan("@ A 192.0.2.1", "shop A 192.0.2.1"), adopt, never)
	dynamic := raw("geo A 192.0.2.1")
	dynamic.GeoIPConfig = &domain.RecordGeoIPConfig{Default: "192.0.2.1"}
	a.add(dynamic)
	a.byHand("old "+heritage, "cname A 192.0.2.1")
	a.expect(a.plan("geo A 192.0.2.1", "@ NS ns.example.net", "old TXT x", "cname CNAME x.example.net"),
		"[never: ...dynamic", "[never: ...own name servers", never, "[never: ...cannot share its name")
}

func TestAStaleMarkDoesNotTakeOthersRecords(t *testing.T) {
	a := newAccount(t)
	a.byHand("_clusterctl-a.www "+ourMark, "www A 192.0.2.1", "a-www "+heritage, "_clusterctl-ns "+ourMark,
		"_clusterctl-a.gone "+ourMark)
	a.apply()
	a.holds("www A 192.0.2.1", "a-www "+heritage)
	if total := must(a.api.ListDNSZoneRecords(&domain.ListDNSZoneRecordsRequest{DNSZone: "example.com"})).
		TotalCount; total != 4 {
		t.Errorf("the zone has %d records with its NS records, want 4", total)
	}
}

func TestWhy(t *testing.T) {
	a := newAccount(t)
	a.apply("www A 192.0.2.1|192.0.2.2")
	a.expect(a.plan("www A 192.0.2.1"), `(the spec changed) ["old answers stay cached for 300 seconds"]`)
	a.apply("www A 192.0.2.1")
	a.byHand("www A 192.0.2.3")
	a.expect(a.plan("www A 192.0.2.1"), "(someone changed the live record)")
	a.expect(a.plan("www A 192.0.2.4"), "(the spec changed, and someone changed the live record too)")
	a.expect(a.plan(), "delete www/A ...their values are deleted too")
	a.deleteByHand("www", "A")
	a.expect(a.plan("www A 192.0.2.1"), "create www/A (someone deleted")
	a.dns.SetBehavior(sandbox.DNSBehavior{DropComments: true})
	a.apply("www A 192.0.2.5")
	a.expect(a.plan("www A 192.0.2.1"), "clusterctl cannot tell which")
}

func TestAPIRecordsNeedConsentToGo(t *testing.T) {
	a := newAccount(t)
	a.dns.SetBehavior(sandbox.DNSBehavior{DropComments: true})
	a.apply("api.prod A placeholder", "api.internal.prod A placeholder", "custom A placeholder", "api A 192.0.2.1")
	a.expect(a.plan(), "delete api/A (", "api.internal.prod/A [allow-destructive", "api.prod/A [allow-destructive",
		"custom/A [allow-destructive")
	a.converge(granting(upup.AllowDestructive), nil)
	a.holds()
}

func TestEtcdMajority(t *testing.T) {
	cluster := func(service string, addresses ...int) (lines []string) {
		var targets []string
		for i, address := range addresses {
			lines = append(lines, fmt.Sprintf("etcd-%c A 10.0.0.%d", 'a'+i, address))
			targets = append(targets, fmt.Sprintf("0 0 2380 etcd-%c.example.com", 'a'+i))
		}
		return append(lines, service+"._tcp SRV "+strings.Join(targets, "|"))
	}
	const plain, guarded = "_etcd-server", "[allow-destructive: only 1 of the etcd cluster's 3...touches 2 of 3"
	a := newAccount(t)
	a.apply(cluster(plain, 1, 2, 3)...)
	a.expect(a.plan(cluster(plain, 1, 2, 9)...), "update etcd-c/A (...touches 1 of 3")
	a.expect(a.plan(cluster(plain, 1, 8, 9)...), guarded, guarded)
	a.expect(a.plan(cluster(plain, 1)...), guarded, guarded, guarded)
	a.expect(a.plan(cluster(plain, 2, 1, 3)...), "update etcd-a/A (", "update etcd-b/A (")
	a.expect(a.plan(cluster("_etcd-server-ssl", 1, 2, 3)...), "create _etcd-server-ssl._tcp/SRV (",
		"delete _etcd-server._tcp/SRV (")
	a.expect(a.plan(), "only 0 of", "only 0 of", "only 0 of", "only 0 of")
}

func TestZones(t *testing.T) {
	a := newAccount(t, "example.com", "sub.example.com")
	a.byHand("away NS ns.away.example.com.")
	a.expect(a.plan("x.y.sub A 192.0.2.1", "sub TXT x", "xsub A 192.0.2.1", "x.away A 192.0.2.1",
		"ns.away A 192.0.2.1"),
		"[never: the subzone sub.example.com", "[never: the subzone", "create xsub/A (",
		"[never: the NS records at away", "create ns.away/A (")
	for _, zone := range []string{"typo.example.com", "example.net"} {
		a.zone = zone
		a.expect(a.plan("www A 192.0.2.1"), "dns: ...does not exist")
	}
	a.zone = "sub.example.com"
	a.apply("@ A 192.0.2.1")
	a.holds("@ A 192.0.2.1", "_clusterctl-a")

	a = newAccount(t, "bücher.example")
	a.apply("straße A 192.0.2.1")
	a.holds("straße A 192.0.2.1", "_clusterctl-a.straße")
}

func TestDelegation(t *testing.T) {
	a := newAccount(t)
	a.byHand("mail.corp A 192.0.2.1", "ns.lab A 192.0.2.2")
	a.expect(a.plan("corp NS ns.example.net", "lab NS ns.lab.example.com"), "[allow-destructive: ...mail.corp",
		"create lab/NS (")
	a.apply("sub NS a.sub.example.com", "a.sub A 192.0.2.1")
	a.apply("sub NS a.sub.example.com|b.sub.example.com", "a.sub A 192.0.2.1", "b.sub A 192.0.2.2")
}

func TestDNAME(t *testing.T) {
	a := newAccount(t)
	a.byHand("old DNAME example.net.", "mail.corp A 192.0.2.1", "lab TXT x")
	const never = "[never: the DNAME record at old.example.com"
	a.expect(a.plan("a.b.old A 192.0.2.1", "*.old TXT x", "old A 192.0.2.1", "a.bold A 192.0.2.1"), never, never,
		"create old/A (", "create a.bold/A (")
	ours := a.sets("corp NS example.net", "lab NS example.net")
	for _, task := range ours {
		task.(*dns.RecordSet).Type = "DNAME"
	}
	a.expect(a.planTasks(granting(), ours), "[allow-destructive: the DNAME hides...mail.corp", "create lab/DNAME (")
	a.byHand(" DNAME example.org.")
	a.expect(a.plan("@ TXT x", "www A 192.0.2.1"), "create example.com/TXT (",
		"[never: the DNAME record at example.com")
}

func TestATeardownNamesWhatItLeaves(t *testing.T) {
	a := newAccount(t)
	a.apply("ours A 192.0.2.1", "unmarked A 192.0.2.1")
	a.deleteByHand("_clusterctl-a.unmarked", "TXT")
	a.byHand("api CNAME lb.example.net.", "shop A 192.0.2.1", "a-shop "+heritage, "ours TXT x")
	for _, line := range []string{"ours A 192.0.2.1", "unmarked A 192.0.2.1", "absent A 192.0.2.1", "api A placeholder",
		"shop A 192.0.2.1"} {
		a.config.Prior = append(a.config.Prior, a.set(line))
	}
	want := []string{
		"DNSRecord/unmarked.example.com/A is in the spec, but stays: it has no ownership record of this cluster",
		"DNSRecord/api.example.com/CNAME is in the spec, but stays: it has no ownership record of this cluster",
		"DNSRecord/shop.example.com/A is in the spec, but stays: external-dns marks it as its own, in the TXT " +
			"record a-shop.example.com",
	}
	if diff := cmp.Diff(want, a.plan().Targets[0].Warnings); diff != "" {
		t.Error(diff)
	}
}

func TestQuota(t *testing.T) {
	a := newAccount(t)
	a.quota = 6
	a.dns.SetBehavior(sandbox.DNSBehavior{RecordQuota: 6})
	a.expect(a.plan("a A 192.0.2.1", "b A 192.0.2.1|192.0.2.2"), "create a/A (",
		"create b/A [never: ...7 records...quota is 6")
	a.apply("a A 192.0.2.1", "b A 192.0.2.1")
	keep := upup.PlanOptions{Overrides: map[string]upup.Lifecycle{"DNSRecord/b.example.com/A": upup.Ignore}}
	a.expect(a.planTasks(keep, a.sets("a A 192.0.2.1", "c A 192.0.2.1")), "create c/A", "b/A [never: ...Ignore...quota")
	a.apply("a CNAME x.example.net", "c A 192.0.2.1") // fits only if the deletions go first
	a.quota = 1
	a.apply("a CNAME y.example.net") // a zone that is over its quota may shrink
}

// service is a task, and its own target, whose output is known while planning or only later.
type service struct {
	addresses []string
	known     bool
}

func (*service) Meta() upup.Meta { return upup.Meta{Key: "ServiceAddress/ingress/gateway"} }

func (s *service) Plan(_ context.Context, want []upup.Change[*service]) (upup.Survey[*service], error) {
	if s.known {
		want[0].Output = s.addresses
	}
	return upup.Survey[*service]{Changes: want}, nil
}

func (*service) Apply(context.Context, []upup.Change[*service]) []error { return nil }

func (s *service) Ready(context.Context, upup.Change[*service]) ([]string, error) {
	return s.addresses, nil
}

func TestValuesFrom(t *testing.T) {
	a := newAccount(t)
	from := &service{addresses: []string{"lb.example.net", "2001:DB8::1", "192.0.2.2", "192.0.2.1"}}
	tasks := append(a.sets("a A 0.0.0.0", "a AAAA ::", "c CNAME x."), from)
	for _, task := range tasks[:3] {
		task.(*dns.RecordSet).Values, task.(*dns.RecordSet).ValuesFrom = nil, from.Meta().Key
	}
	plan := func() *upup.Plan { return a.planTasks(granting(), tasks, upup.Bind("kubernetes", from, 1)) }
	first := plan()
	if step := first.Changes()[0]; !cmp.Equal(step.Unknown, []string{"values"}) ||
		step.Fields[0].After.Kind != upup.Unknown {
		t.Errorf("an unknown value shows as %+v", step)
	}
	a.execute(first)
	a.holds("a A 192.0.2.1", "a A 192.0.2.2", "a AAAA 2001:db8::1", "c CNAME lb.example.net.", "_clusterctl-a.a",
		"_clusterctl-aaaa.a", "_clusterctl-cname.c")
	a.expect(plan(), "update a/A (...not known yet", "update a/AAAA", "update c/CNAME")
	from.known = true
	a.expect(plan())
	from.addresses = []string{"192.0.2.1"}
	a.expect(plan(), "update a/A", "a/AAAA ...none of that fits", "c/CNAME ...none of that fits")
}
