package faults

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// state is what the cluster has of ours. Our own checksums are apart, since they move with each restart and never back.
type state struct {
	objects   map[upup.Key]map[string]any
	checksums map[upup.Key]any
}

func (w *world) state(t *testing.T) state {
	w.kinds[schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}] = true
	s := state{map[upup.Key]map[string]any{}, map[upup.Key]any{}}
	for key, object := range w.objects(t) {
		if marks.OwnerOf(object) == "" {
			continue
		}
		annotations := nested.Map(object.Object, "spec", "template", "metadata", "annotations")
		s.checksums[key] = annotations[redact.SecretsAnnotation]
		delete(annotations, redact.SecretsAnnotation)
		s.objects[key] = map[string]any{
			"addon": marks.Addon(object), "data": object.Object["data"], "spec": object.Object["spec"],
		}
	}
	return s
}

var sensitiveText = regexp.MustCompile(`decrypted|generated-\w`)

// do makes a run that must end with a status, and print no sensitive value.
func (w *world) do(t *testing.T, s spec, status int, args ...string) string {
	t.Helper()
	r := w.start(t, s, noFault, args...)
	if got := r.wait(); got != status {
		t.Fatalf("%q ended with status %d, want %d:\n%s", args, got, status, r.output())
	}
	if shown := sensitiveText.FindString(r.output()); shown != "" {
		t.Fatalf("%q printed %s:\n%s", args, shown, r.output())
	}
	return r.output()
}

func (w *world) mustBe(t *testing.T, want state, when string) {
	t.Helper()
	if diff := cmp.Diff(want.objects, w.state(t).objects); diff != "" {
		t.Fatalf("%s, the cluster differs (-want +got)\n%s", when, diff)
	}
}

// sensitiveRollbacks holds that a rollback gives the cluster that a revision's run left, whatever came in between.
func (w *world) sensitiveRollbacks(t *testing.T) {
	sequences, length := uint64(1), 8
	if *soak {
		sequences, length = 10, 20
	}
	type past struct {
		platform platform
		state    state
		revision int
	}
	for n := *seed; n < *seed+sequences; n++ {
		t.Run(fmt.Sprint("seed-", n), func(t *testing.T) {
			random := rand.New(rand.NewPCG(n, 2))
			w.reset(t)
			p := platform{Store: addon{Image: 1}, Queue: addon{Image: 1}, API: addon{Image: 1}}
			var history []past
			for i := range length {
				before := w.state(t)
				if i < 3 || i%2 == 0 {
					t.Logf("update to %+v", p)
					w.do(t, w.specOf(t, p), 0, "update", "--yes", "--allow-mass-deletion")
					history = append(history, past{p, w.state(t), w.latestRevision(t)})
					p = p.mutate(random)
					continue
				}
				to := history[random.IntN(len(history)-1)]
				t.Logf("rollback to %+v", to.platform)
				// The folder has neither that spec nor a key to its files.
				w.do(t, w.current, 0, "rollback", "--yes", "--allow-mass-deletion", "--to", strconv.Itoa(to.revision))
				w.mustBe(t, to.state, "after the rollback")
				const secret, reader = "Secret/default/api", "Deployment.apps/default/api"
				after := w.state(t)
				if before.objects[secret] != nil && after.objects[secret] != nil &&
					reflect.DeepEqual(before.objects[secret], after.objects[secret]) !=
						(before.checksums[reader] == after.checksums[reader]) {
					t.Fatal("the pods of api must restart exactly if its Secret has changed")
				}
				w.do(t, w.specOf(t, to.platform), 0, "update", "--detailed-exitcode")
			}
		})
	}
}

// killSensitiveRuns kills an upgrade that stores sensitive values, and one that fails and is rolled back, at one write
// after another.
func (w *world) killSensitiveRuns(t *testing.T) {
	first := platform{Store: addon{1, 1}, Queue: addon{1, 1}}
	broken := w.specOf(t, platform{Store: addon{3, 0}, Queue: addon{1, 1}, Broken: true})
	kill := func(t *testing.T, kind string, n int, s spec, args ...string) bool {
		killed := w.start(t, s, killAtChange(n), args...)
		if killed.wait(); killed.struck.Load() {
			w.cases[kind]++
		}
		w.freeLease(t)
		return killed.struck.Load()
	}
	w.reset(t)
	w.do(t, w.specOf(t, first), 0, "update", "--yes")
	installed, number := w.state(t), strconv.Itoa(w.latestRevision(t))

	// The slice kills between the values and their revision, and amid the rollback's writes.
	store, back, stride := 2, 16, 100
	if *soak {
		store, back, stride = 1, 1, 1
	}
	for n, struck := store, true; struck && n < 100; n += stride {
		// Values that are stored already would not be written again.
		second := w.specOf(t, platform{Store: addon{2, 10 + n}, Queue: addon{2, 10 + n}})
		struck = kill(t, "kill in storing sensitive values", n, second, "update", "--yes")
		w.do(t, second, 0, "update", "--yes")
		upgraded, latest := w.state(t), strconv.Itoa(w.latestRevision(t))
		w.do(t, second, 0, "rollback", "--yes", "--to", number)
		w.mustBe(t, installed, fmt.Sprint("back from a run that was killed at write ", n))
		w.do(t, second, 0, "rollback", "--yes", "--to", latest)
		w.mustBe(t, upgraded, fmt.Sprint("back to a run that was killed at write ", n))
		w.do(t, second, 0, "rollback", "--yes", "--to", number)
	}
	for n, struck := back, true; struck && n < 100; n += stride {
		struck = kill(t, "kill in a rollback on failure", n, broken, "update", "--yes", "--rollback-on-failure")
		if output := w.do(t, broken, 1, "update", "--yes", "--rollback-on-failure"); !strings.Contains(output,
			"Rolled back: the addon store") {
			t.Fatalf("after a kill at write %d, the rerun says:\n%s", n, output)
		}
		w.mustBe(t, installed, fmt.Sprint("after a kill at write ", n))
		w.do(t, w.specOf(t, first), 0, "update", "--detailed-exitcode")
	}
	w.reset(t)
	for key, object := range w.objects(t) {
		if object.GetNamespace() == "clusterctl-system" && key.Type() == "Secret" {
			t.Errorf("%s outlasts the cluster", key)
		}
	}
}
