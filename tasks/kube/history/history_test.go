package history

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// secrets are what a cluster would hold, by name.
type secrets map[string]*unstructured.Unstructured

func (all secrets) open() *Store {
	s := &Store{shared: parts{}, secrets: map[string]*unstructured.Unstructured{}}
	for _, secret := range all {
		s.take(secret.DeepCopy(), dataOf(secret))
	}
	s.check()
	return s
}

func dataOf(secret *unstructured.Unstructured) parts {
	data := parts{}
	for key := range nested.Map(secret.Object, "data") {
		data[key], _ = base64.StdEncoding.DecodeString(nested.String(secret.Object, "data", key))
	}
	return data
}

func (all secrets) add(tasks Tasks) {
	s := all.open()
	r := &Revision{Format: format, Number: len(s.Revisions) + 1, Outcome: Succeeded, own: parts{}}
	for name, content := range s.layOut(r, tasks) {
		all[partPrefix+name] = partSecret(name, content)
	}
	all[r.secretName()] = r.secret()
}

func (all secrets) size() (total, largest int) {
	for _, secret := range all {
		size := 0
		for _, value := range dataOf(secret) {
			size += len(value)
		}
		total, largest = total+size, max(largest, size)
	}
	return total, largest
}

func randomTask(random *rand.Rand, size int) Task {
	noise := make([]byte, size)
	for i := range noise {
		noise[i] = byte(random.Uint32())
	}
	spec, _ := json.Marshal(noise)
	return Task{Addon: "app", Type: "Manifest", Spec: spec}
}

func address(i int) upup.Key { return upup.Key(fmt.Sprint("ConfigMap/default/c", i)) }

func TestEachRevisionGivesItsTasksBack(t *testing.T) {
	for seed := range uint64(2) {
		random, all, tasks := rand.New(rand.NewPCG(seed, 0)), secrets{}, Tasks{}
		var want []Tasks
		for range 60 {
			for range 1 << random.IntN(6) {
				if at := address(random.IntN(40)); random.IntN(4) == 0 {
					delete(tasks, at)
				} else {
					tasks[at] = randomTask(random, 1<<random.IntN(11))
				}
			}
			all.add(tasks)
			want = append(want, maps.Clone(tasks))
		}
		s := all.open()
		for i, r := range s.Revisions {
			if got, err := s.Tasks(r); err != nil || !reflect.DeepEqual(got, want[i]) {
				t.Fatalf("seed %d: revision %d has %d tasks, not the %d that were stored: %v", seed, r.Number,
					len(got), len(want[i]), err)
			}
		}
	}
}

func TestTwentyRevisionsTakeUnderTwiceTheRoomOfOne(t *testing.T) {
	for _, c := range []struct{ objects, size int }{{1000, 30}, {200, 500}, {60, 25_000}} {
		random, all, tasks := rand.New(rand.NewPCG(1, 0)), secrets{}, Tasks{}
		for i := range c.objects {
			tasks[address(i)] = randomTask(random, c.size)
		}
		all.add(tasks)
		one, _ := all.size()
		for i := range 19 {
			tasks[address(i)] = randomTask(random, c.size)
			all.add(tasks)
		}
		if twenty, largest := all.size(); twenty >= 2*one || largest > 1<<20 {
			t.Errorf("%+v: one takes %d bytes, twenty %d, and the largest Secret %d", c, one, twenty, largest)
		}
	}
}

func TestDamageStaysWithItsRevision(t *testing.T) {
	random, whole, tasks := rand.New(rand.NewPCG(1, 0)), secrets{}, Tasks{}
	for i := range 100 {
		tasks[address(i)] = randomTask(random, 1000)
	}
	for i := range 3 {
		tasks[address(i)] = randomTask(random, 10)
		whole.add(tasks)
	}
	for key := range nested.Map(whole[revisionPrefix+"2"].Object, "data") {
		all := maps.Clone(whole)
		all[revisionPrefix+"2"] = whole[revisionPrefix+"2"].DeepCopy()
		nested.Map(all[revisionPrefix+"2"].Object, "data")[key] = "e30="
		s := all.open()
		for _, r := range s.Revisions {
			if _, err := s.Tasks(r); (err != nil) != (r.Number == 2) || errors.Is(err, ErrNewer) {
				t.Errorf("with %s of revision 2 altered, revision %d gives %v", key, r.Number, err)
			}
		}
	}
}

func TestALostPartIsWrittenAgain(t *testing.T) {
	all, tasks := secrets{}, Tasks{address(0): randomTask(rand.New(rand.NewPCG(1, 0)), 20_000)}
	all.add(tasks)
	maps.DeleteFunc(all, func(name string, _ *unstructured.Unstructured) bool { return name != revisionPrefix+"1" })
	if r := all.open().Latest(); r.Outcome != Unreadable || r.Good() {
		t.Errorf("without its part, the revision is %s", r.Outcome)
	}
	all.add(tasks)
	for _, r := range all.open().Revisions {
		if r.Err != nil {
			t.Error(r.Err)
		}
	}
}
