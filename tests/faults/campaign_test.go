package faults

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/tasks/dns"
)

var (
	soak = flag.Bool("soak", false, "run the whole campaign")
	seed = flag.Uint64("seed", 1, "the seed of the first random sequence")
)

// TestFaults is one test because its parts share a sandbox, which takes seconds to start.
func TestFaults(t *testing.T) {
	w := newWorld(t)
	t.Run("kills", w.killEverywhere)
	t.Run("chart", w.killChartEverywhere)
	t.Run("random", w.randomSequences)
	t.Run("rollbacks", w.rollbacks)
	t.Run("sensitive-rollbacks", w.sensitiveRollbacks)
	t.Run("sensitive-kills", w.killSensitiveRuns)
	t.Run("interrupt", w.interruptOnce)
	t.Run("interrupt-twice", w.interruptTwice)
	total := 0
	for _, count := range w.cases {
		total += count
	}
	fmt.Printf("%d cases in which a fault struck: %v\n", total, w.cases)
}

// try runs one case: trouble on the way to a spec, then one plain rerun. It reports whether the fault struck.
func (w *world) try(
	t *testing.T, name, kind string, next spec, trouble func(t *testing.T, args []string) bool,
) (struck bool) {
	passed := t.Run(name, func(t *testing.T) {
		t.Logf("from %+v\n  to %+v", w.current, next)
		w.tasksOf(t, next)
		addresses := w.apiAddresses(t)
		if struck = trouble(t, append(next.command(), "--yes")); struck {
			w.cases[kind]++
		}
		if !next.Delete {
			w.checkStillReal(t, addresses)
		}
		w.freeLease(t)
		w.converge(t, next)
	})
	if !passed {
		t.FailNow() // the cases that follow would start from what this one left
	}
	return struck
}

// under is the trouble of one run under a fault. That run may fail.
func (w *world) under(next spec, f fault) func(*testing.T, []string) bool {
	return func(t *testing.T, args []string) bool {
		r := w.start(t, next, f, args...)
		r.wait()
		return r.struck.Load()
	}
}

// reset empties both targets of all that is ours.
func (w *world) reset(t *testing.T) {
	w.freeLease(t)
	w.converge(t, spec{Delete: true, Consent: true})
	w.awaitEmpty(t)
}

func (w *world) awaitEmpty(t *testing.T) {
	namespaces := w.resource(schema.GroupVersionKind{Version: "v1", Kind: "Namespace"})
	must(t, wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true,
		func(ctx context.Context) (bool, error) {
			_, err := namespaces.Get(ctx, "shop", metav1.GetOptions{})
			return apierrors.IsNotFound(err), nil
		}))
}

// publishAddress does what kops's controllers do once the control plane is up: it replaces a placeholder.
func (w *world) publishAddress(t *testing.T) {
	for _, record := range w.records(t) {
		if record.Name == "api.internal.prod" && record.Data == dns.PlaceholderAddress {
			record.Data = "10.0.0.10"
			w.changeRecords(t, &domain.RecordChange{
				Set: &domain.RecordChangeSet{ID: &record.ID, Records: []*domain.Record{record}},
			})
		}
	}
}

// killEverywhere takes a cluster through its life again and again, and kills each step's run one request later than
// the last time, until every run ends before that request.
func (w *world) killEverywhere(t *testing.T) {
	created := spec{API: 1, Records: [4]int{1, 1, 3}, Etcd: 1, Settings: [2]int{1, 1}, Secret: 1, Web: 1, Widget: 1}
	updated := spec{API: 3, Records: [4]int{2, 3, 1, 1}, Etcd: 2, Settings: [2]int{2, 2}, Secret: 2, Web: 2, Widget: 2}
	pruned := spec{Records: [4]int{2}, Settings: [2]int{2}, Consent: true}
	steps := []struct {
		name string
		spec spec
	}{{"create", created}, {"update", updated}, {"prune", pruned}, {"regrow", updated},
		{"delete", spec{Delete: true, Consent: true}}}

	first, stride := 35, 100
	if *soak {
		first, stride = 1, 1
	}
	w.reset(t)
	for n, struck := first, true; struck; n += stride {
		struck = false
		for _, step := range steps {
			if w.try(t, fmt.Sprint(step.name, "-", n), "kill in "+step.name, step.spec,
				w.under(step.spec, killAt(n, true))) {
				struck = true
			}
			w.publishAddress(t)
		}
		w.awaitEmpty(t)
	}
}

// randomSequences gives each sequence a seed of its own, so that -seed and -run can repeat one alone.
func (w *world) randomSequences(t *testing.T) {
	sequences, length := uint64(1), 7
	if *soak {
		sequences, length = 32, 12
	}
	for n := *seed; n < *seed+sequences; n++ {
		t.Run(fmt.Sprint("seed-", n), func(t *testing.T) {
			random := rand.New(rand.NewPCG(n, 0))
			coin := func() bool { return random.IntN(2) == 0 }
			w.reset(t)
			w.sandbox.DNS.SetBehavior(sandbox.DNSBehavior{
				PartialBatches: coin(), ShuffleTies: coin(), IgnoreMissingIDs: coin(), AllowCNAMEClash: coin(),
				Duplicates: []string{"copy", "ignore", "reject"}[random.IntN(3)],
			})
			kinds := []string{"kill", "lost reply", "429", "5xx", "two runs", "restart", "change of mind",
				"kill", "lost reply", "5xx", "change of mind", "change of mind"}[:length]
			random.Shuffle(length, func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
			for i, kind := range kinds {
				next := w.current.mutate(random)
				w.try(t, fmt.Sprint(i, "-", kind), kind, next, w.trouble(kind, next, random))
				if coin() {
					w.publishAddress(t)
				}
			}
		})
	}
}

func (w *world) trouble(kind string, next spec, random *rand.Rand) func(*testing.T, []string) bool {
	const usualRequests = 50
	n, served, chosen := 1+random.IntN(usualRequests), random.IntN(2) == 0, map[int]bool{}
	for i := n / 2; i < 4*usualRequests; i += 1 + random.IntN(12) {
		chosen[i] = true
	}
	switch kind {
	case "kill":
		return w.under(next, killAt(n, served))
	case "change of mind": // a run towards another spec is killed, and the rerun must find what that left
		abandoned := next.mutate(random).mutate(random)
		abandoned.Delete = false
		return func(t *testing.T, _ []string) bool {
			w.tasksOf(t, abandoned)
			return w.under(abandoned, killAtChange(1+n%16))(t, append(abandoned.command(), "--yes"))
		}
	case "lost reply":
		return w.under(next, failAt(chosen, 0, true))
	case "429":
		return w.under(next, failAt(chosen, http.StatusTooManyRequests, false))
	case "5xx":
		return w.under(next, failAt(chosen, []int{500, 502, 503, 504}[random.IntN(4)], served))
	case "restart":
		return w.under(next, w.restartAt(n/2+1))
	}
	rival := next
	if served && !next.Delete {
		rival = next.mutate(random)
		rival.Delete = false
	}
	return func(t *testing.T, args []string) bool {
		w.tasksOf(t, rival)
		a, b := w.start(t, next, noFault, args...), w.start(t, rival, noFault, append(rival.command(), "--yes")...)
		a.succeed("one of two runs")
		b.succeed("one of two runs")
		checkTakeTurns(t, a.changes(), b.changes())
		return true
	}
}

func checkTakeTurns(t *testing.T, a, b []*request) {
	t.Helper()
	changes, switches := slices.Concat(a, b), 0
	slices.SortFunc(changes, func(x, y *request) int { return x.at.Compare(y.at) })
	for i := 1; i < len(changes); i++ {
		if changes[i].run != changes[i-1].run {
			switches++
		}
	}
	if switches > 1 {
		t.Errorf("two runs wrote at the same time:\n%q\n%q", a, b)
	}
}
