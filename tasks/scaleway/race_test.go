package scaleway_test

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/upup"
)

// intercepted returns another cluster's view of the account. Its request number n, counted from its first write,
// waits for hook(n). So hook(0) runs between the last listing and the write, and hook(1) before it is read back.
func (a *account) intercepted(owner string, hook func(n int)) *account {
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(a.dns.URL)))
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	var count atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Body = io.NopCloser(strings.NewReader(string(must(io.ReadAll(r.Body)))))
		if r.Method == http.MethodPatch || count.Load() > 0 {
			hook(int(count.Add(1)) - 1)
		}
		proxy.ServeHTTP(w, r)
	}))
	a.t.Cleanup(server.Close)
	b := *a
	b.config.OwnerID, b.credentials.APIURL = owner, server.URL
	return &b
}

func (a *account) overtakenBy(owner string, first func()) *account {
	return a.intercepted(owner, func(n int) {
		if n == 0 {
			first()
		}
	})
}

// races are pairs of specs that cannot both be had, and what the zone holds at first.
func races() map[string]struct{ zone, one, other string } {
	return map[string]struct{ zone, one, other string }{
		"create":       {"", "www A 192.0.2.1", "www A 192.0.2.2|192.0.2.3"},
		"same value":   {"", "www A 192.0.2.1", "www A 192.0.2.1"},
		"shared value": {"", "www A 192.0.2.1|192.0.2.2", "www A 192.0.2.2|192.0.2.3"},
		"CNAME":        {"", "www CNAME a.example.net", "www TXT x"},
		"delegation":   {"", "lab NS ns.example.net", "www.lab A 192.0.2.1"},
		"occluded":     {"", "www.lab A 192.0.2.1", "lab NS ns.example.net"},
		"adopt":        {"www A 192.0.2.9", "www A 192.0.2.1", "www A 192.0.2.2"},
		"adopt as is":  {"www A 192.0.2.9", "www A 192.0.2.9", "www A 192.0.2.2"},
	}
}

// allAtOnce runs subtests that mostly wait for a backoff, without the limit that t.Parallel has.
func allAtOnce(t *testing.T) (run func(string, func(*testing.T)), wait func()) {
	t.Parallel()
	var tests sync.WaitGroup
	return func(name string, test func(*testing.T)) { tests.Go(func() { t.Run(name, test) }) }, tests.Wait
}

func forEachRace(t *testing.T, test func(a *account, one, other []upup.Task)) {
	run, wait := allAtOnce(t)
	defer wait()
	for behaviorName, behavior := range behaviors() {
		for name, pair := range races() {
			run(behaviorName+"/"+name, func(t *testing.T) {
				a := newAccount(t)
				a.dns.SetBehavior(behavior)
				if pair.zone != "" {
					a.byHand(pair.zone)
				}
				test(a, a.sets(pair.one), a.sets(pair.other))
			})
		}
	}
}

func TestTheLaterRunTakesBackItsPartAndNoMore(t *testing.T) {
	forEachRace(t, func(a *account, one, other []upup.Task) {
		won := byID(nil)
		late := a.overtakenBy("late", func() {
			a.execute(a.planTasks(granting(upup.Adopt), one))
			won = byID(a.records())
		})
		if failures := late.execute(late.planTasks(granting(upup.Adopt), other)); len(failures) != 1 {
			a.t.Errorf("failures are %v", failures)
		}
		if diff := gocmp.Diff(won, byID(a.records())); diff != "" {
			a.t.Errorf("the zone is not as the winner left it:\n%s", diff)
		}
		a.expect(a.planTasks(granting(), one))
	})
}

// race runs the clusters' plans at once, and checks that one wins, and that the zone holds nothing of the others.
func race(a *account, clusters []*account, specs [][]upup.Task, ended func()) {
	var plans []*upup.Plan
	for i, cluster := range clusters {
		plans = append(plans, cluster.planTasks(granting(upup.Adopt), specs[i]))
	}
	failures := make([]int, len(clusters))
	var runs sync.WaitGroup
	for i, cluster := range clusters {
		runs.Go(func() {
			defer ended()
			failures[i] = len(cluster.execute(plans[i]))
		})
	}
	runs.Wait()
	winner := slices.Index(failures, 0)
	if winner < 0 || slices.Contains(failures[winner+1:], 0) {
		a.t.Fatalf("the runs had %v failures", failures)
	}
	a.expect(clusters[winner].planTasks(granting(), specs[winner]))
	clusters[winner].apply()
	a.holds()
}

func TestOfTwoRunsThatSeeEachOtherOneWins(t *testing.T) {
	forEachRace(t, func(a *account, one, other []upup.Task) {
		meeting, over := make(chan struct{}), make(chan struct{})
		inStep := func(n int) {
			if n < 4 { // write, read back, take back, look again
				select {
				case meeting <- struct{}{}:
				case <-meeting:
				case <-over:
				}
			}
		}
		// Taking back may need a second write and look. Past those, chance must not bring the two together again.
		thenLast := func(n int) {
			if inStep(n); n >= 6 {
				<-over
			}
		}
		race(a, []*account{a.intercepted("one", inStep), a.intercepted("other", thenLast)}, [][]upup.Task{
			one, other,
		}, sync.OnceFunc(func() { close(over) }))
	})
}

// Without a checksum, a run cannot tell which of its values the other run sent too. It leaves those in doubt.
func TestARaceOverASharedValueWithoutAChecksum(t *testing.T) {
	t.Parallel()
	const lower, upper = "www A 192.0.2.1|192.0.2.2", "www A 192.0.2.2|192.0.2.3"
	forgetful := func(t *testing.T) *account {
		a := newAccount(t)
		a.dns.SetBehavior(behaviors()["forgetful"])
		return a
	}

	t.Run("the winner removes the loser's value", func(t *testing.T) {
		a := forgetful(t)
		late := a.overtakenBy("late", func() { a.execute(a.plan(upper)) })
		if failures := late.execute(late.plan(lower)); len(failures) != 1 {
			t.Errorf("failures are %v", failures)
		}
		a.holds("www A 192.0.2.1", "www A 192.0.2.2", "www A 192.0.2.3", "_clusterctl-a.www")
		a.apply(upper)
		a.holds("www A 192.0.2.2", "www A 192.0.2.3", "_clusterctl-a.www")
	})

	t.Run("both lose, and what is left can be adopted", func(t *testing.T) {
		a := forgetful(t)
		firstWrote, secondListed, secondLooked, firstEnded := make(chan struct{}), make(chan struct{}), make(
			chan struct{}), make(chan struct{})
		first := a.intercepted("first", func(n int) {
			if n == 1 {
				close(firstWrote)
				<-secondLooked
			}
		})
		second := a.intercepted("second", func(n int) {
			switch n {
			case 0:
				close(secondListed)
				<-firstWrote
			case 2:
				close(secondLooked)
				<-firstEnded
			}
		})
		firstPlan, secondPlan := first.plan(lower), second.plan(upper)
		var firstFailures map[upup.Key]error
		go func() {
			defer close(firstEnded)
			<-secondListed
			firstFailures = first.execute(firstPlan)
		}()
		secondFailures := second.execute(secondPlan)
		if <-firstEnded; len(firstFailures) != 1 || len(secondFailures) != 1 {
			t.Errorf("failures are %v and %v", firstFailures, secondFailures)
		}
		a.holds("www A 192.0.2.1")
		second.converge(granting(upup.Adopt), a.sets(upper))
		a.holds("www A 192.0.2.2", "www A 192.0.2.3", "_clusterctl-a.www")
	})
}

func TestOfManyRunsOneWins(t *testing.T) {
	run, wait := allAtOnce(t)
	defer wait()
	for name, behavior := range behaviors() {
		for seed := range uint64(4) {
			run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				a := newAccount(t)
				a.dns.SetBehavior(behavior)
				if seed%2 == 1 {
					a.byHand("www A 192.0.2.9")
				}
				var clusters []*account
				var specs [][]upup.Task
				for i := range uint64(4) {
					clusters = append(clusters, a.intercepted(fmt.Sprint("cluster-", i), func(n int) {
						time.Sleep(time.Duration(
							rand.New(rand.NewPCG(seed, i<<16+uint64(n))).IntN(20)) * time.Millisecond)
					}))
					specs = append(specs, a.sets(fmt.Sprint("www A 192.0.2.", i)))
				}
				race(a, clusters, specs, func() {})
			})
		}
	}
}

func TestAChangeThatMeetsSomeoneElses(t *testing.T) {
	run, wait := allAtOnce(t)
	defer wait()
	const mark = "_clusterctl-a.www"
	for name, test := range map[string]struct {
		had, wants, theirs string
		failures           int
		zone               []string
	}{
		"create":       {"", "www A 192.0.2.1", "www A 192.0.2.7", 1, nil},
		"external-dns": {"", "www A 192.0.2.1", "a-www " + heritage, 1, nil},
		"DNAME":        {"", "x.www A 192.0.2.1", "www DNAME example.net.", 1, nil},
		"placeholder":  {"", "www A placeholder", "www A 192.0.2.7", 0, nil},
		"IPv6":         {"", "www A placeholder", "www AAAA 2001:db8::7", 0, nil},
		"update": {"www A 192.0.2.1", "www A 192.0.2.2|192.0.2.3", "www A 192.0.2.7", 1,
			[]string{"www A 192.0.2.1", mark}},
		"shrink": {"www A 192.0.2.1|192.0.2.2", "www A 192.0.2.2", "www A 192.0.2.7", 1,
			[]string{"www A 192.0.2.1", "www A 192.0.2.2", mark}},
		"swap": {"www A 192.0.2.1", "www CNAME a.example.net", "www A 192.0.2.7", 2,
			[]string{"www A 192.0.2.1", mark}},
		"delete": {"www A 192.0.2.1", "", "www A 192.0.2.7", 0, nil},
	} {
		for trouble, faults := range map[string][]sandbox.DNSFault{
			"":                nil,
			"lost reply":      {{Method: "PATCH", Times: 1, Drop: true, Applied: -1}},
			"undone in parts": {{Method: "PATCH", Skip: 1, Times: 5, Status: 503, Applied: 1}},
			"undo retried": {{Method: "PATCH", Skip: 1, Times: 4, Status: 503},
				{Method: "GET", Times: 1, Status: 429}},
		} {
			run(name+"/"+trouble, func(t *testing.T) {
				a := newAccount(t)
				a.dns.SetBehavior(sandbox.DNSBehavior{AllowCNAMEClash: true})
				lines := func(line string) []string {
					return strings.FieldsFunc(line, func(r rune) bool { return r == '\n' })
				}
				a.apply(lines(test.had)...)
				late := a.overtakenBy(a.config.OwnerID, func() {
					a.byHand(test.theirs)
					a.dns.SetFaults(faults...)
				})
				if failures := late.execute(late.plan(lines(test.wants)...)); len(failures) != test.failures {
					t.Errorf("failures are %v", failures)
				}
				a.dns.SetFaults()
				a.holds(append([]string{test.theirs}, test.zone...)...)
			})
		}
	}
}

func TestTwoRunsOfOneCluster(t *testing.T) {
	for _, test := range [][3]string{
		{"", "www A 192.0.2.1", "www A 192.0.2.2"},
		{"www A 192.0.2.9", "www A 192.0.2.1|192.0.2.9", "www A 192.0.2.2|192.0.2.9"},
	} {
		a := newAccount(t)
		a.apply(cmp.Or(test[0], "other TXT x"))
		late := a.overtakenBy(a.config.OwnerID, func() { a.execute(a.plan(test[1])) })
		if failures := late.execute(late.plan(test[2])); failures["DNSRecord/www.example.com/A"] == nil {
			t.Errorf("%v: failures are %v", test, failures)
		}
		a.expect(a.plan(test[1]))
	}
}

func TestASetThatStoppedBeingOursIsNotWritten(t *testing.T) {
	a := newAccount(t)
	a.apply("a A 192.0.2.1", "b A 192.0.2.1", "c A 192.0.2.1")
	plan := a.plan("a A 192.0.2.2", "b A 192.0.2.2")
	a.deleteByHand("b", "A")
	for _, name := range []string{"a", "b", "c"} {
		a.deleteByHand("_clusterctl-a."+name, "TXT")
	}
	if failures := a.execute(plan); len(failures) != 3 {
		t.Errorf("failures are %v", failures)
	}
	a.holds("a A 192.0.2.1", "c A 192.0.2.1")
}

func TestTwoOwnershipRecordsThatAKilledRunLeftHaveAWayOut(t *testing.T) {
	a := newAccount(t)
	a.apply("www A 192.0.2.1")
	a.byHand("www A 192.0.2.2", `_clusterctl-a.www TXT "v=1 owner=killed"`)
	a.expect(a.plan("www A 192.0.2.1"), "`ownerID: killed`...one of the two specs")
	killed := *a
	killed.config.OwnerID = "killed"
	killed.apply()
	a.apply("www A 192.0.2.1")
	a.holds("www A 192.0.2.1", "_clusterctl-a.www")
}
