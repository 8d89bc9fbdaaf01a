package scaleway_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/upup"
)

func many(n int) (lines []string) {
	for i := range n {
		lines = append(lines, fmt.Sprintf("h%03d A 10.0.%d.%d", i, i/256, i%256))
	}
	return lines
}

func TestChangesAreBatched(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	a.execute(a.plan(many(400)...))
	if got := a.traffic(); got != "GET GET GET GET PATCH GET" {
		t.Errorf("creating 400 sets took %s", got)
	}
	a.expect(a.plan(many(400)...))
	if got := a.traffic(); got != "GET GET GET" {
		t.Errorf("an empty plan took %s", got)
	}
}

func TestASwapIsOneRequest(t *testing.T) {
	underEachBehavior(t, func(t *testing.T, a *account, _ sandbox.DNSBehavior) {
		for _, lines := range [][]string{
			{"www A 192.0.2.1|192.0.2.2", "www TXT x"}, {"www CNAME a.example.net"}, {"www CNAME b.example.net"},
			{"www A 192.0.2.3"}, {"www AAAA 2001:db8::1"}, {"www ALIAS a.example.net"},
		} {
			a.apply(lines...)
			if got := a.traffic(); strings.Count(got, "PATCH") != 1 {
				t.Errorf("%v took %s", lines, got)
			}
		}
		a.holds("www ALIAS a.example.net.", "_clusterctl-alias.www")
	})
}

func TestARejectedChangeIsNamedAndTakenBack(t *testing.T) {
	underEachBehavior(t, func(t *testing.T, a *account, behavior sandbox.DNSBehavior) {
		a.apply("swap A 192.0.2.1", "edit TXT a|b")
		a.byHand("theirs TXT a")
		behavior.RejectData = "poison"
		a.dns.SetBehavior(behavior)
		lines := append(many(20), "swap CNAME poison.example.net", "edit TXT c|poison", "new TXT a|poison",
			"theirs TXT poison", "z TXT x")
		failures := a.execute(a.planTasks(granting(upup.Adopt), a.sets(lines...)))
		for _, key := range []string{"swap.example.com/A", "swap.example.com/CNAME", "edit.example.com/TXT",
			"new.example.com/TXT", "theirs.example.com/TXT"} {
			if err := failures[upup.Key("DNSRecord/"+key)]; len(failures) != 5 || err == nil ||
				!strings.Contains(err.Error(), "400") {
				t.Fatalf("%s: failures are %v", key, failures)
			}
		}
		a.expect(a.plan(append(many(20), "swap A 192.0.2.1", "edit TXT a|b", "theirs TXT a", "z TXT x")...),
			"update theirs/TXT [adopt:")
	})
}

func TestLongTextThatTheServerRefuses(t *testing.T) {
	a := newAccount(t)
	a.dns.SetBehavior(sandbox.DNSBehavior{LongTXT: "reject", PartialBatches: true})
	if failures := a.execute(a.plan("long TXT "+strings.Repeat("x", 300), "short TXT x")); len(failures) != 1 {
		t.Errorf("failures are %v", failures)
	}
	a.holds(`short TXT "x"`, "_clusterctl-txt.short")
}

func TestPassingFaultsAreRetried(t *testing.T) {
	underEachBehavior(t, func(_ *testing.T, a *account, _ sandbox.DNSBehavior) {
		a.dns.SetFaults(
			sandbox.DNSFault{Method: "GET", Times: 1, Status: 429},
			sandbox.DNSFault{Method: "GET", Skip: 1, Times: 2, Drop: true},
			sandbox.DNSFault{Method: "PATCH", Times: 1, Status: 429},
			sandbox.DNSFault{Method: "PATCH", Times: 1, Status: 503, Applied: 2},
			sandbox.DNSFault{Method: "PATCH", Times: 1, Drop: true, Applied: -1},
		)
		a.apply("a A 192.0.2.1|192.0.2.2", "b TXT x")
		a.holds("a A 192.0.2.1", "a A 192.0.2.2", `b TXT "x"`, "_clusterctl-a.a", "_clusterctl-txt.b")
	})
}

func TestFinalErrorsAreNotRetried(t *testing.T) {
	for status, remedy := range map[int]string{400: "correct the", 401: "SCW_SECRET_KEY", 403: "DomainsDNSFullAccess"} {
		a := newAccount(t)
		a.dns.SetFaults(sandbox.DNSFault{Method: "PATCH", Status: status})
		err := a.execute(a.plan("a A 192.0.2.1"))["DNSRecord/a.example.com/A"]
		if got := a.traffic(); err == nil || !strings.Contains(err.Error(), remedy) ||
			errors.Is(err, upup.ErrDenied) != (status == 403) ||
			strings.Count(got, "PATCH") != 1 {
			t.Errorf("%d: %v, after %s", status, err, got)
		}
		a.dns.SetFaults(sandbox.DNSFault{Status: status})
		a.expect(a.plan(), "dns: ..."+remedy)
		if got := a.traffic(); got != "GET" {
			t.Errorf("%d: planning took %s", status, got)
		}
	}
}

func TestTheSearchForCulpritsEndsAndKeepsToTheRateLimit(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	a.paced = true
	a.dns.SetBehavior(sandbox.DNSBehavior{RateLimit: 50, RejectData: "10."})
	result := must(a.plan(many(400)...).Execute(t.Context(), upup.ExecuteOptions{Observe: func(e upup.Event) {
		if e.State == upup.Retrying {
			t.Errorf("throttled: %v", e.Err)
		}
	}}))
	if got := strings.Fields(a.traffic()); result.OK() || len(got) <= 50 || len(got) > 90 {
		t.Errorf("%d requests, want more than one second allows and far fewer than two a change", len(got))
	}
}

func TestRunsThatShareAClientKeepToOneRateLimit(t *testing.T) {
	t.Parallel()
	a := newAccount(t, "example.net", "example.org")
	a.dns.SetBehavior(sandbox.DNSBehavior{RateLimit: 50, MaxPageSize: 100, RejectLargePages: true})
	first := a.provider()
	var runs sync.WaitGroup
	began := time.Now()
	for i := range 10 { // 60 requests at least
		b := connect(t, a.credentials, []string{"example.net", "example.org"}[i%2])
		b.config.OwnerID = fmt.Sprint("cluster-", i)
		target := b.target(first.ForZone(b.zone, 0))
		runs.Go(func() {
			graph := must(upup.NewGraph(b.sets(b.config.OwnerID + " A 192.0.2.1")))
			plan := must(upup.NewPlan(t.Context(), graph, granting(), upup.Bind("dns", target, dns.BatchSize)))
			if result := must(plan.Execute(t.Context(), upup.ExecuteOptions{})); !result.OK() ||
				len(plan.Changes()) != 1 {
				t.Errorf("%s: %+v", b.config.OwnerID, result)
			}
		})
	}
	runs.Wait()
	if sent := len(a.dns.TakeRequests()); float64(sent) > 15+30*time.Since(began).Seconds() {
		t.Errorf("%d requests in %v", sent, time.Since(began))
	}
}

func TestTheServersQuota(t *testing.T) {
	a := newAccount(t)
	a.dns.SetBehavior(sandbox.DNSBehavior{RecordQuota: 5, PartialBatches: true})
	err := a.execute(a.plan(many(2)...))["DNSRecord/h001.example.com/A"]
	if err == nil || !strings.Contains(err.Error(), "recordQuota") || errors.Is(err, upup.ErrDenied) {
		t.Errorf("got %v", err)
	}
	a.holds("h000 A 10.0.0.0", "_clusterctl-a.h000")
}

func TestChangesSinceThePlanAreLeftAlone(t *testing.T) {
	underEachBehavior(t, func(t *testing.T, a *account, _ sandbox.DNSBehavior) {
		a.apply("edit A 192.0.2.1", "old A 192.0.2.1")
		plan, prune := a.plan("api A placeholder", "new A 192.0.2.1", "alias CNAME x.example.net", "edit A 192.0.2.2",
			"old A 192.0.2.1"), a.plan("edit A 192.0.2.1")
		theirs := []string{"api A 198.51.100.1", "new A 192.0.2.1", `alias TXT "x"`, "edit A 198.51.100.1",
			"old A 198.51.100.1"}
		a.byHand(theirs...)
		if failures, more := a.execute(plan), a.execute(prune); len(failures) != 3 || len(more) != 1 {
			t.Errorf("failures are %v and %v", failures, more)
		}
		a.holds(append(theirs, "edit A 192.0.2.1", "old A 192.0.2.1", "_clusterctl-a.edit", "_clusterctl-a.old")...)
	})
}

func TestDuplicatesOfTwoRunsAtOnceAreRemoved(t *testing.T) {
	a := newAccount(t)
	for range 2 {
		a.byHand("www A 192.0.2.1", "_clusterctl-a.www "+ourMark, "api A 203.0.113.123", "_clusterctl-a.api "+ourMark)
	}
	a.apply("www A 192.0.2.1", "api A placeholder")
	a.holds("www A 192.0.2.1", "_clusterctl-a.www", "api A 203.0.113.123", "_clusterctl-a.api")
}

func TestAFailedPageIsAnError(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	a.apply(many(10)...)
	a.dns.SetBehavior(sandbox.DNSBehavior{MaxPageSize: 10})
	a.dns.SetFaults(sandbox.DNSFault{Contains: "page=2", Status: 500})
	a.expect(a.plan(many(10)...), "dns: listing the records...500")
}

func TestASilentServerIsNotEvaluated(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	a.dns.SetFaults(sandbox.DNSFault{Latency: time.Hour})
	a.expect(a.plan(), "dns: ...cannot reach...SCW_API_URL")
}

// These are answers that the simulator never gives.
func TestAnOddListingIsNeverAShorterZone(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ body, want string }{
		"empty":       {"", "holds no list"},
		"cut off":     {`{"total_count": 1, "records": [`, "cannot read"},
		"short":       {`{"total_count": 2, "records": []}`, "the listing is incomplete"},
		"always one":  {`{"total_count": 2, "records": [{"id": "a"}]}`, "the listing is incomplete"},
		"null record": {`{"total_count": 1, "records": [null]}`, "holds no list"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				if strings.HasSuffix(r.URL.Path, "/records") {
					fmt.Fprint(w, test.body)
				} else {
					fmt.Fprint(w, `{"total_count": 1, "dns_zones": [{"domain": "example.com"}]}`)
				}
			}))
			defer server.Close()
			a := newAccount(t)
			a.credentials.APIURL = server.URL
			a.expect(a.plan(), "dns: ..."+test.want)
		})
	}
}
