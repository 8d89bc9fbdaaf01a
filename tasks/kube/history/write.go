package history

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

// Add numbers a revision and stores it. Its own Secret comes last, so a run that dies meanwhile leaves only parts
// that nothing names.
func (s *Store) Add(ctx context.Context, r *Revision, tasks Tasks, changes []*upup.Step) error {
	r.Format, r.Number, r.Summary, r.own = format, s.Marked+1, Summarize(changes), parts{}
	if latest := s.Latest(); latest != nil {
		r.Number = max(r.Number, latest.Number+1)
	}
	added := s.layOut(r, tasks)
	if len(changes) > 0 {
		if packed := packChanges(changes); len(packed) <= partSize/2 {
			r.Changed = r.own.add(packed)
		} else {
			r.Changed = added.add(packed)
		}
	}
	if err := s.write(ctx, r, added); err != nil {
		return err
	}
	s.Revisions = append(s.Revisions, r)
	return nil
}

// Amend stores a revision's fields again and, unless they are nil, other tasks for it.
func (s *Store) Amend(ctx context.Context, r *Revision, tasks Tasks) error {
	if s.removed {
		return nil
	}
	var added parts
	if tasks != nil {
		added = s.layOut(r, tasks)
	}
	return s.write(ctx, r, added)
}

func (s *Store) write(ctx context.Context, r *Revision, added parts) error {
	for name, content := range added {
		if s.shared[name] == nil {
			if err := s.put(ctx, partSecret(name, content)); err != nil {
				return err
			}
			s.shared[name] = content
		}
	}
	return s.put(ctx, r.secret())
}

func (s *Store) put(ctx context.Context, secret *unstructured.Unstructured) error {
	stored, err := s.send(ctx, secret, s.secrets[secret.GetName()] != nil)
	if err == nil {
		s.remember(stored)
	}
	return err
}

func (s *Store) send(
	ctx context.Context, secret *unstructured.Unstructured, exists bool,
) (*unstructured.Unstructured, error) {
	const attempts, pause = 4, 200 * time.Millisecond
	send := s.writer.Create
	if exists {
		send = s.writer.Update
	}
	for attempt := 1; ; attempt++ {
		stored, err := kubeapi.ObjectOf(send(ctx, kubeapi.Secrets(), secret))
		switch {
		case err == nil:
			return stored, nil
		case apierrors.IsAlreadyExists(err): // an answer was lost
			send = s.writer.Update
		case !kubeapi.IsTransient(err) || attempt >= attempts || !kubeapi.Sleep(ctx, time.Duration(attempt)*pause):
			return nil, fmt.Errorf("writing %s: %w", kubeapi.AddressOf(secret), kubeapi.Explain(err))
		}
	}
}

// Trim keeps the newest revisions, the last good one, and the last healthy one of each addon that has failed since. It
// removes the rest, with the parts and the sensitive values that only they had.
func (s *Store) Trim(ctx context.Context, limit int) error {
	if s.removed || slices.ContainsFunc(s.Revisions, func(r *Revision) bool { return errors.Is(r.Err, ErrNewer) }) {
		return nil // nothing says which parts a newer format needs
	}
	spared := map[*Revision]bool{s.Last((*Revision).Good): true}
	if len(s.Revisions) > limit {
		for _, addon := range s.Unhealthy(s.Latest()) {
			states := s.States(addon)
			if i := slices.IndexFunc(states, func(state State) bool { return state.Healthy }); i >= 0 {
				spared[states[i].Revision] = true
			}
		}
	}
	used, hadValues := map[string]bool{}, s.HasValues()
	var kept []*Revision
	for i, r := range s.Revisions {
		if i >= len(s.Revisions)-limit || spared[r] && limit > 0 {
			kept, used[r.secretName()] = append(kept, r), true
			for _, name := range r.parts() {
				used[partPrefix+name] = true
			}
		}
	}
	s.Revisions = kept
	if err := s.delete(ctx, func(name string) bool { return !used[name] }); err != nil || !hadValues {
		return err
	}
	return s.deleteValues(ctx)
}

// Remove deletes all revisions, for good: the store writes nothing after it.
func (s *Store) Remove(ctx context.Context) error {
	s.removed, s.Revisions = true, nil
	if err := s.delete(ctx, func(string) bool { return true }); err != nil {
		return err
	}
	return s.deleteValues(ctx)
}

func (s *Store) delete(ctx context.Context, goes func(name string) bool) error {
	// Revisions sort after parts, and go first: none is ever left without its parts.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(s.secrets))) {
		if !goes(name) {
			continue
		}
		if err := s.remove(ctx, s.secrets[name]); err != nil {
			return err
		}
		delete(s.secrets, name)
		delete(s.shared, strings.TrimPrefix(name, partPrefix))
	}
	return nil
}

func (s *Store) remove(ctx context.Context, secret *unstructured.Unstructured) error {
	secret.SetResourceVersion("") // a write whose answer was lost may have moved it
	if _, err := s.writer.Delete(ctx, kubeapi.Secrets(), secret); err != nil {
		return fmt.Errorf("deleting %s: %w", kubeapi.AddressOf(secret), kubeapi.Explain(err))
	}
	return nil
}

// User returns who the API server says we are.
func (s *Store) User(ctx context.Context) string {
	name, err := s.writer.User(ctx)
	if err != nil {
		return "unknown"
	}
	return name
}
