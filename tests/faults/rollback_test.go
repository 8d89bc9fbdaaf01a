package faults

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
)

// rollbacks holds that after any sequence of specs, a rollback to one of them leaves what that spec asks for. Every
// other rollback is killed first.
func (w *world) rollbacks(t *testing.T) {
	sequences, length, jumps := uint64(1), 3, 2
	if *soak {
		sequences, length, jumps = 6, 5, 6
	}
	for n := *seed; n < *seed+sequences; n++ {
		t.Run(fmt.Sprint("seed-", n), func(t *testing.T) {
			random := rand.New(rand.NewPCG(n, 1))
			w.reset(t)
			var specs []spec
			var revisions []int
			for range length {
				next := w.current.mutate(random)
				next.Delete = false
				w.converge(t, next)
				specs, revisions = append(specs, next), append(revisions, w.latestRevision(t))
			}
			for jump := range jumps {
				i := random.IntN(length - 1)
				args := []string{"rollback", "--to", strconv.Itoa(revisions[i]), "--allow-destructive", "--yes"}
				t.Logf("from %+v\n  to %+v", w.current, specs[i])
				// The spec in the folder is another, and plays no part.
				if jump%2 == 1 && w.under(w.current, killAt(10+random.IntN(60), true))(t, args) {
					w.cases["kill in rollback"]++
				}
				w.freeLease(t)
				w.verify(t, specs[i], func() { w.start(t, w.current, noFault, args...).succeed("the rollback") })
				specs[i], specs[length-1], revisions[i], revisions[length-1] = specs[length-1], specs[i],
					revisions[length-1], revisions[i]
			}
		})
	}
}

func (w *world) latestRevision(t *testing.T) int {
	r := w.start(t, w.current, noFault, "history", "-o", "json")
	r.succeed("history")
	var history struct{ Revisions []struct{ Revision int } }
	must(t, json.Unmarshal([]byte(r.output()), &history))
	return history.Revisions[0].Revision
}
