package scaleway_test

import (
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"testing"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

func TestContract(t *testing.T) {
	underEachBehavior(t, func(t *testing.T, a *account, _ sandbox.DNSBehavior) { contract(t, a) })
}

// TestLiveContract writes to a real zone, under one random label, with the caller's credentials.
func TestLiveContract(t *testing.T) {
	zone := os.Getenv("CLUSTERCTL_LIVE_ZONE")
	if zone == "" {
		t.Skip("set CLUSTERCTL_LIVE_ZONE to a Scaleway zone to check the contract against the real service")
	}
	credentials, err := scaleway.LoadCredentials()
	if err != nil {
		t.Fatal(err)
	}
	a := connect(t, credentials, zone)
	a.paced = true
	contract(t, a)
}

// contract holds all that we rely on Scaleway for: each spec is stored so that the next plan is empty.
func contract(t *testing.T, a *account) {
	label := "clusterctl-test-" + strings.ToLower(rand.Text()[:8])
	a.config.OwnerID = label
	made := func() []*domain.Record {
		return slices.DeleteFunc(a.records(), func(r *domain.Record) bool {
			return !strings.HasSuffix(r.Name, "."+label)
		})
	}
	t.Cleanup(func() {
		for _, r := range made() {
			a.patch(&domain.RecordChange{Delete: &domain.RecordChangeDelete{ID: &r.ID}})
		}
	})
	a.byHand("theirs." + label + " TXT stays")
	theirs := made()[0]
	long := strings.Repeat(`long "é" \ text`, 40)
	for _, spec := range [][]string{
		{
			"a A 192.0.2.1|192.0.2.2", "a AAAA 2001:DB8:0::1", "swap A 192.0.2.1", "alias ALIAS Example.NET",
			"*.wild A 192.0.2.1", "bücher CNAME bücher.example", `text TXT a "b" \ c|` + long,
			"mail MX 10 a.example.net|20 b.example.net", "away NS ns.example.net",
			"_sip._tcp SRV 10 5 443 a.example.net",
			`a CAA 0 issue letsencrypt.org|0 iodef "mailto:a@example.net"`,
			"ptr PTR a.example.net",
		},
		{
			"a A 192.0.2.2|192.0.2.3|192.0.2.4", "swap CNAME a.example.net", "*.wild A 192.0.2.2", "text TXT x" + long,
			"mail MX 0 a.example.net", "_sip._tcp SRV 0 5 443 a.example.net", "theirs A 192.0.2.1",
		},
		{"swap A 192.0.2.1", "mail MX 0 ."},
		{},
	} {
		for i, line := range spec {
			spec[i] = strings.Replace(line, " ", "."+label+" ", 1)
		}
		tasks := a.sets(spec...)
		for _, task := range tasks {
			task.(*dns.RecordSet).TTL = 60 * uint32(len(spec))
		}
		a.converge(granting(upup.AllowDestructive), tasks)
	}
	if left := made(); len(left) != 1 || left[0].ID != theirs.ID || left[0].Data != theirs.Data {
		t.Errorf("left are %+v, want only %+v", left, theirs)
	}
}
