package faults

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

// interrupted starts a run and presses Ctrl-C while its first Kubernetes object is on its way. The proxy holds that
// request until release is closed.
func (w *world) interrupted(t *testing.T, s spec, release <-chan struct{}) (r *run, held *request) {
	w.reset(t)
	reached := make(chan *request, 1)
	r = w.start(t, s, func(r *request, reply http.ResponseWriter, forward func(http.ResponseWriter)) {
		if r.isChange() && strings.HasSuffix(r.URL.Path, "/namespaces/shop") {
			reached <- r
			select {
			case <-release:
			case <-r.Context().Done():
				return
			}
		}
		forward(reply)
	}, "update", "--yes", "--parallelism=1")
	select {
	case held = <-reached:
	case <-time.After(time.Minute):
		t.Fatalf("the Namespace was never written by %v", r)
	}
	must(t, r.cmd.Process.Signal(os.Interrupt))
	r.await("Interrupted: starting nothing new")
	return r, held
}

func (w *world) interruptOnce(t *testing.T) {
	s, release := spec{Settings: [2]int{1}, Web: 1}, make(chan struct{})
	r, held := w.interrupted(t, s, release)
	close(release)
	if status := r.wait(); status != 1 {
		t.Errorf("status %d, want 1", status)
	}
	for _, change := range r.changes() {
		if change.number > held.number && !strings.Contains(change.URL.Path, "/clusterctl-") {
			t.Errorf("started after Ctrl-C: %v", change)
		}
	}
	_, report, _ := strings.Cut(r.output(), "\nInterrupted:\n")
	if !strings.Contains(report, "+ Deployment.apps/shop/web") || !strings.Contains(report, "Not finished.") {
		t.Error("the report does not say what was not done")
	}
	if !regexp.MustCompile(`\+ Namespace/shop\n +written`).MatchString(report) {
		t.Error("the report does not say that the request in flight was written")
	}
	if w.isLocked(t) {
		t.Error("the Lease was not released")
	}
	w.cases["Ctrl-C"]++
	w.converge(t, s)
}

// This is also the case that waits for a dead run's Lease to expire.
func (w *world) interruptTwice(t *testing.T) {
	s := spec{Settings: [2]int{1}}
	r, _ := w.interrupted(t, s, nil)
	must(t, r.cmd.Process.Signal(os.Interrupt))
	if status := r.wait(); status != 1 {
		t.Errorf("status %d, want 1", status)
	}
	if strings.Contains(r.output(), "Not finished.") || !w.isLocked(t) {
		t.Fatal("the run tidied up instead of quitting at once")
	}
	if !*soak {
		w.patchLease(t, `{"leaseDurationSeconds": 1}`)
	}
	next := w.start(t, s, noFault, "update", "--yes")
	next.succeed("the next run")
	if !strings.Contains(next.output(), "Waiting for the lock") {
		t.Errorf("the next run did not wait: %v", next)
	}
	w.cases["Ctrl-C"]++
	w.converge(t, s)
}
