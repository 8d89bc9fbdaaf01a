package history

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/upup"
)

// A revision shares the layers of the one before it, as a container image does, and adds what differs. While that is
// small it stays in the revision's own Secret, so the loss of one revision is not that of the next.
const (
	smallBlob = 8 << 10
	// A layer stays a revision's own while the first is this many times its size.
	ownLayerRatio = 50
	mostLayers    = 50
)

// entry is one line of a layer. Without a task it removes the address.
type entry struct {
	Address upup.Key `json:"address"`
	Task
}

func equal(t, other Task) bool {
	return t.Addon == other.Addon && t.Type == other.Type && bytes.Equal(t.Spec, other.Spec)
}

// Digest sums up what a revision would describe.
func Digest(cluster Cluster, tasks Tasks) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(cluster) // strings and numbers
	for _, address := range slices.Sorted(maps.Keys(tasks)) {
		task := tasks[address]
		_, _ = fmt.Fprintf(sum, "%q %q %q ", address, task.Addon, task.Type)
		sum.Write(task.Spec)
	}
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

// Tasks returns what a revision's run wanted. After [Store.ReadValues], that includes the sensitive values that can be
// had.
func (s *Store) Tasks(r *Revision) (Tasks, error) {
	if r.Err != nil {
		return nil, r.Err
	}
	tasks, err := s.merge(r, r.Layers)
	if err != nil {
		return nil, damaged(r.Number, fmt.Errorf("its tasks cannot be read: %w", err))
	}
	for addon := range r.Addons {
		values, _ := s.Values(r, addon) // Those who miss them ask why.
		for address, sensitive := range values {
			if task := tasks[address]; task.Addon == addon {
				task.Sensitive = sensitive
				tasks[address] = task
			}
		}
	}
	return tasks, nil
}

func (s *Store) merge(r *Revision, layers []blob) (Tasks, error) {
	tasks := Tasks{}
	for _, layer := range layers {
		// Revisions share most of their layers, and a layer's name is its content.
		entries, err := s.layers.Get(strings.Join(layer, " "), func() ([]entry, error) { return s.entries(r, layer) })
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if tasks[e.Address] = e.Task; e.Type == "" {
				delete(tasks, e.Address)
			}
		}
	}
	return tasks, nil
}

// entries decodes a layer. Each line ends with the task's spec, which is most of it and is passed on as it is.
func (s *Store) entries(r *Revision, layer blob) (entries []entry, _ error) {
	text, err := s.open(r, layer)
	if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(text) {
		var e entry
		if head, spec, found := bytes.Cut(line, []byte(`,"spec":`)); found {
			line, e.Spec = slices.Concat(head, []byte("}")), slices.Clip(bytes.TrimSuffix(spec, []byte("}\n")))
		}
		if err := json.Unmarshal(line, &e); err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// layOut gives a new revision its layers, and returns the parts that it adds to the shared ones.
func (s *Store) layOut(r *Revision, tasks Tasks) parts {
	layers, below := s.sharedLayers()
	top, sizes := packLayer(below, tasks), make([]int, len(layers))
	above := len(top)
	for i, layer := range layers {
		for _, name := range layer {
			sizes[i] += len(s.shared[name])
		}
		if i > 0 {
			above += sizes[i]
		}
	}
	limit := smallBlob
	switch {
	case len(layers) == 0:
	case above > sizes[0] || len(layers) == mostLayers: // starting afresh takes less
		layers, top = nil, packLayer(nil, tasks)
	default:
		limit = min(smallBlob, max(sizes[0]/ownLayerRatio, 512))
	}
	added := parts{}
	home := added
	if len(top) <= limit {
		home = r.own
	}
	r.Layers = slices.Concat(layers, []blob{home.add(top)})
	return added
}

// sharedLayers returns those of the newest revision that can be read, and what they hold.
func (s *Store) sharedLayers() ([]blob, Tasks) {
	r := s.Last(Readable)
	if r == nil {
		return nil, nil
	}
	layers := slices.DeleteFunc(slices.Clone(r.Layers), func(layer blob) bool {
		return len(layer) == 0 || r.own[layer[0]] != nil
	})
	tasks, err := s.merge(r, layers)
	if err != nil {
		return nil, nil
	}
	return layers, tasks
}

func packLayer(below, tasks Tasks) []byte {
	return pack(func(out *json.Encoder) error {
		addresses := slices.AppendSeq(slices.Collect(maps.Keys(below)), maps.Keys(tasks))
		slices.Sort(addresses)
		for _, address := range slices.Compact(addresses) {
			if !equal(tasks[address], below[address]) {
				if err := out.Encode(entry{address, tasks[address]}); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
