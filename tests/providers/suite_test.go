package providers

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/clusterctl/clusterctl/tests/internal/checkout"
	"github.com/clusterctl/clusterctl/tests/internal/nameserver"
)

func TestProviders(t *testing.T) {
	binary := checkout.Build(t)
	everywhere := map[string]func(*world){
		"types": everyType, "adoption": adoption, "foreign": foreignRecords, "swap": swap, "many": manyRecords,
		"kills": kills, "lost-replies": lostReplies, "race": race, "drift": drift,
	}
	onServers := map[string]func(*world){
		"keys": wrongKeys, "forgery": forgedReplies, "prerequisites": prerequisites, "import": importZone,
		"long-text": longText,
	}
	run := func(provider, zone string, tests map[string]func(*world)) {
		for name, test := range tests {
			t.Run(provider+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(newWorld(t, binary, provider, zone))
			})
		}
	}
	run("scaleway", "example.com", everywhere)
	for _, server := range []string{nameserver.BIND, nameserver.Knot} {
		run(server, "example.com", everywhere)
		run(server, "example.com", onServers)
		run(server, "signed.example.com", map[string]func(*world){"signed-swap": swap, "signed-import": importZone})
	}
	run(nameserver.BIND, "example.com", map[string]func(*world){"culprit": culprit})
}

func everyType(w *world) {
	long := strings.Repeat("x", 254)
	w.cluster("prod", "a A 192.0.2.1, 192.0.2.2", "a AAAA '2001:DB8:0::1'", "*.wild A 192.0.2.3",
		"@ MX 10 a.example.net, 0 b.example.net",
		"bücher CNAME Bücher.example", `text TXT 'a "b" \ c; é', `+long+"yz", "_sip._tcp SRV 10 5 443 a.example.net",
		`@ CAA '0 issue ca.example.net', '128 iodef "mailto:a\\b@example.net"'`, "away NS ns.example.net",
		"ptr PTR a.example.net", "none MX 0 .").converge()
	w.serves("a 300 A 192.0.2.1", "a 300 A 192.0.2.2", "a 300 AAAA 2001:db8::1", "any.wild 300 A 192.0.2.3",
		"@ 300 MX 10 a.example.net.", "@ 300 MX 0 b.example.net.", "xn--bcher-kva 300 CNAME xn--bcher-kva.example.",
		`text 300 TXT "a \"b\" \\ c; \195\169"`, `text 300 TXT "`+long+`y" "z"`,
		"_sip._tcp 300 SRV 10 5 443 a.example.net.",
		`@ 300 CAA 0 issue "ca.example.net"`, `@ 300 CAA 128 iodef "mailto:a\\b@example.net"`,
		"away 300 NS ns.example.net.",
		"ptr 300 PTR a.example.net.", "none 300 MX 0 .")

	w.cluster("prod", "a A 192.0.2.2, 192.0.2.4", "a AAAA/60 '2001:db8::1'", "@ MX 0 a.example.net", "text TXT/120 x",
		"@ CAA 0 issue other.example.net", "away NS ns2.example.net").converge("--allow-mass-deletion")
	w.serves("a 300 A 192.0.2.2", "a 300 A 192.0.2.4", "a 60 AAAA 2001:db8::1", "@ 300 MX 0 a.example.net.",
		`text 120 TXT "x"`, `@ 300 CAA 0 issue "other.example.net"`, "away 300 NS ns2.example.net.",
		"any.wild A", "ptr PTR", "_clusterctl-ptr.ptr TXT", "_sip._tcp SRV")

	alias := w.cluster("prod", "@ ALIAS lb.example.net")
	if w.server != nil {
		alias.exits(1, "no type ALIAS", "update", "--yes")
		w.serves("a 60 AAAA 2001:db8::1")
	} else {
		alias.converge()
	}
	w.cluster("prod").exits(0, "", "delete", "--yes")
	w.serves("a A", "a AAAA", "@ MX", "@ CAA", "text TXT", "away NS", "_clusterctl-a.a TXT", "_clusterctl-ns.away TXT")
}

func adoption(w *world) {
	w.byHand("same CNAME Target.Example.NET.", "other A 192.0.2.1", `other TXT "stays"`, `split TXT "a" "b"`)
	c := w.cluster("prod", "same CNAME target.example.net", "other A 192.0.2.2", "split TXT ab, c")
	c.exits(1, "--adopt", "update", "--yes")
	w.serves("other 300 A 192.0.2.1", "_clusterctl-a.other TXT")
	c.converge("--adopt")
	w.serves("other 300 A 192.0.2.2", `other 300 TXT "stays"`)
	if mark := w.dig("_clusterctl-cname.same TXT"); len(mark) != 1 ||
		!strings.Contains(mark[0], `"v=1 owner=prod.example.com"`) {
		w.Errorf("the ownership record is %q", mark)
	}
	c.exits(0, "", "disown", "--yes", "DNSRecord/other.example.com/A")
	c.exits(0, "", "delete", "--yes")
	w.serves("other 300 A 192.0.2.2", "same CNAME", "split TXT")
}

func foreignRecords(w *world) {
	w.byHand("hand MX 5 mail.example.net.", "edns A 192.0.2.1",
		`a-edns TXT "heritage=external-dns,external-dns/owner=x"`,
		"lab NS ns.example.net.")
	w.cluster("other", "theirs A 192.0.2.2").converge()
	for record, reason := range map[string]string{
		"edns A 192.0.2.9": "external-dns", "theirs A 192.0.2.9": "other.example.com",
		"hand CNAME a.example.net": "cannot share its name", "x.lab A 192.0.2.9": "delegate",
	} {
		w.cluster("prod", record).exits(1, reason, "update", "--yes", "--adopt", "--allow-destructive")
	}
	c := w.cluster("prod", "hand A 192.0.2.3")
	c.converge()
	c.exits(0, "", "delete", "--yes")
	w.serves("hand A", "hand 300 MX 5 mail.example.net.", "edns 300 A 192.0.2.1", "theirs 300 A 192.0.2.2")
}

func swap(w *world) {
	for _, step := range [][]string{
		{"www A 192.0.2.1", "www 300 A 192.0.2.1", "www CNAME"},
		{"www CNAME a.example.net", "www 300 CNAME a.example.net.", "_clusterctl-a.www TXT"},
		{"www CNAME b.example.net", "www 300 CNAME b.example.net."},
		{"www A 192.0.2.2", "www 300 A 192.0.2.2", "www CNAME", "_clusterctl-cname.www TXT"},
	} {
		c := w.cluster("prod", step[0])
		c.intercept = func(r *request) {
			if r.send(); r.writes && len(w.dig("www A", "www CNAME")) != 1 {
				w.Errorf("on the way to %s, the name has %q", step[0], w.dig("www A", "www CNAME"))
			}
			r.answer()
		}
		c.converge()
		w.serves(step[1:]...)
	}
}

// manyRecords needs several messages for one batch, and for one transfer.
func manyRecords(w *world) {
	c, text := w.cluster("prod"), strings.Repeat("t", 200)
	for i := range 450 {
		c.records = append(c.records, fmt.Sprintf("n%d TXT %s%d", i, text, i))
	}
	c.converge()
	w.serves(`n0 300 TXT "`+text+`0"`, `n449 300 TXT "`+text+`449"`)
	c.exits(0, "", "delete", "--yes")
	w.serves("n0 TXT", "n449 TXT")
}

func drift(w *world) {
	c := w.cluster("prod", "www A 192.0.2.1")
	c.converge()
	w.cluster("prod", "www A 192.0.2.2").exits(0, "the spec changed\n", "update")
	w.byHand("www A 192.0.2.9")
	c.exits(0, "someone changed the live record", "update")
	c.converge()
	w.serves("www 300 A 192.0.2.1")
}

// interrupted changes, swaps, adds and deletes, with trouble at the first request, then at the second, and so on.
func interrupted(w *world, trouble func(*cluster, *request), finish func(c *cluster, status int, output string)) {
	for n, reached := int32(1), true; reached; n++ {
		w.cluster("prod", "a A 192.0.2.1", "b A 192.0.2.1", "old TXT x").converge()
		c := w.cluster("prod", "a A 192.0.2.2", "b CNAME a.example.net", "new TXT x")
		var count atomic.Int32
		c.intercept = func(r *request) {
			if count.Add(1) == n {
				trouble(c, r)
			} else {
				r.pass()
			}
		}
		status, output := c.run("update", "--yes")
		if reached, c.intercept = count.Load() >= n, nil; !reached && n < 5 {
			w.Fatalf("the run made only %d requests", count.Load())
		}
		finish(c, status, output)
		w.serves("a 300 A 192.0.2.2", "b 300 CNAME a.example.net.", `new 300 TXT "x"`, "old TXT",
			"_clusterctl-txt.old TXT",
			"_clusterctl-a.b TXT")
	}
}

func kills(w *world) {
	interrupted(w, func(c *cluster, r *request) { r.send(); c.kill() }, func(c *cluster, _ int, _ string) {
		c.converge()
	})
}

func lostReplies(w *world) {
	interrupted(w, func(_ *cluster, r *request) { r.send() }, func(c *cluster, status int, output string) {
		if status != 0 {
			w.Fatalf("status %d:\n%s", status, output)
		}
		c.exits(0, "", "update", "--detailed-exitcode")
	})
}

// race lets two runs write only once both have read the zone.
func race(w *world) {
	w.byHand("adopt A 192.0.2.9")
	for _, pair := range [][2]string{
		{"new A 192.0.2.1", "new A 192.0.2.2"}, {"same A 192.0.2.1", "same A 192.0.2.1"},
		{"clash CNAME a.example.net", "clash TXT x"}, {"adopt A 192.0.2.1", "adopt A 192.0.2.2"},
	} {
		name := strings.Fields(pair[0])[0]
		var arrived, runs sync.WaitGroup
		var clusters [2]*cluster
		var statuses [2]int
		var outputs [2]string
		arrived.Add(2)
		for i, record := range pair {
			clusters[i] = w.cluster(fmt.Sprint(name, i), record)
			meet := sync.OnceFunc(func() { arrived.Done(); arrived.Wait() })
			clusters[i].intercept = func(r *request) {
				if r.writes {
					meet()
				}
				r.pass()
			}
			runs.Go(func() { statuses[i], outputs[i] = clusters[i].run("update", "--yes", "--adopt"); meet() })
		}
		runs.Wait()
		winner := slices.Index(statuses[:], 0)
		if statuses[0]+statuses[1] != 1 {
			w.Fatalf("%s: statuses %v:\n%s", name, statuses, outputs)
		}
		clusters[winner].exits(0, "", "update", "--detailed-exitcode")
		served := w.dig(name+" A", name+" CNAME", name+" TXT")
		marks := w.dig("_clusterctl-a."+name+" TXT", "_clusterctl-cname."+name+" TXT", "_clusterctl-txt."+name+" TXT")
		if len(served) != 1 || len(marks) != 1 || !strings.Contains(marks[0], "owner="+clusters[winner].owner) {
			w.Errorf("%s: %s won, and the zone has %q and %q", name, clusters[winner].owner, served, marks)
		}
	}
}
