package kube

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// storedValues is what a manifest has in [tasks.Stored.Sensitive]. Every later release must read it.
type storedValues struct {
	// Holes has the values at each hole, of which there are several if items of a list share a name.
	Holes map[nested.Path][]any `json:"holes,omitempty"`
	// Generated is in the manifest that carries its release's state.
	Generated *record.Kept `json:"generated,omitempty"`
}

// split moves the sensitive values out of the stored object, and returns the two parts as a revision holds them.
func (s storedManifest) split(addon string) tasks.Stored {
	values := storedValues{Holes: map[nested.Path][]any{}, Generated: s.kept}
	s.Holes = redact.Holes(s.Object, s.Sensitive)
	for _, hole := range s.Holes {
		// A task from a revision without its values still has the placeholder, which must never pass for one.
		if found := nested.All(s.Object.Object, hole); !slices.Contains(found, any(redact.Hidden)) {
			values.Holes[hole] = found
		}
		nested.Replace(s.Object.Object, hole, func(string, any) any { return redact.Hidden })
	}
	stored := tasks.Store(addon, manifestType, s)
	if len(values.Holes) > 0 || s.kept != nil {
		stored.Sensitive, _ = json.Marshal(values) // It holds JSON values only.
	}
	return stored
}

// join undoes split, if the sensitive part is at hand. Otherwise the holes stay.
func (s *storedManifest) join(sensitive json.RawMessage) error {
	if sensitive == nil {
		return nil
	}
	var values storedValues
	if utiljson.Unmarshal(sensitive, &values) != nil { // The error could quote a value.
		return errors.New("its sensitive values are damaged")
	}
	s.kept = values.Generated
	s.Holes = slices.DeleteFunc(s.Holes, func(hole nested.Path) bool {
		fits := len(values.Holes[hole]) == len(nested.All(s.Object.Object, hole))
		if fits {
			nested.Fill(s.Object.Object, hole, values.Holes[hole])
		}
		return fits
	})
	return nil
}

// BringsBack reports whether a task wants one of the sensitive values that a rollback replaced, when it went from one
// stored form of the task to another. If the values are not at hand, it may.
func BringsBack(wanted, from, to tasks.Stored) bool {
	var values [3]storedValues
	for i, task := range []tasks.Stored{wanted, from, to} {
		if utiljson.Unmarshal(task.Sensitive, &values[i]) != nil {
			return true
		}
	}
	for hole, value := range values[0].Holes {
		if reflect.DeepEqual(value, values[1].Holes[hole]) && !reflect.DeepEqual(value, values[2].Holes[hole]) {
			return true
		}
	}
	return false
}

// Adjusted returns a task of a revision as the latest plan wants it. That differs where a rollback keeps a live value.
func (t *Target) Adjusted(key upup.Key, task tasks.Stored) tasks.Stored {
	adjusted, found := t.notes.Adjusted[key]
	var stored storedManifest
	if !found || json.Unmarshal(task.Spec, &stored) != nil || stored.join(task.Sensitive) != nil {
		return task
	}
	stored.Object, stored.Sensitive = adjusted.Object.DeepCopy(), adjusted.Sensitive
	return stored.split(task.Addon)
}
