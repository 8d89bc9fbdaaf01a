package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
)

// read lists the records once, and gives each to its addon. With needsSecrets, credentials must reach those in Secrets.
func (s *Set) read(ctx context.Context, needsSecrets bool) error {
	if s.listing == nil {
		s.listing = new(s.cluster.Records(ctx))
		s.distribute()
	}
	errs := []error{ignoreDenied(s.listing.SecretsErr), ignoreDenied(s.listing.ConfigMapsErr)}
	if needsSecrets {
		errs[0] = s.listing.SecretsErr
	}
	for _, stored := range s.listing.All {
		errs = append(errs, stored.Err)
	}
	return cmp.Or(errs...)
}

func (s *Set) distribute() {
	rest := record.Listing{All: slices.Clone(s.listing.All)}
	take := func(a *addon, id record.ID) {
		if a.held = rest.Find(a.name, id); a.held == nil {
			return
		}
		a.found, a.stored, a.next = a.held, a.held.Record, a.held.Record
		rest.All = slices.DeleteFunc(rest.All, func(other *record.Stored) bool {
			isCopy := other != a.held && other.ID == a.held.ID && other.ID != record.ID{}
			if isCopy {
				a.copies = append(a.copies, other)
			}
			return isCopy || other == a.held
		})
	}
	for _, a := range s.all() {
		var id record.ID
		if a.release != nil {
			id = record.ID{Namespace: a.release.Namespace, Name: a.release.Name}
		}
		take(a, id)
	}
	// Of an entry's records, the one that is installed speaks for the objects that bear the entry's name.
	slices.SortStableFunc(rest.All, func(a, b *record.Stored) int {
		return cmp.Compare(fmt.Sprint(a.State == nil), fmt.Sprint(b.State == nil))
	})
	for len(rest.All) > 0 {
		first := rest.All[0]
		a := newAddon(first.Addon)
		if take(a, first.ID); s.addons[a.name] != nil || s.wanted[a.name] && first.ID != (record.ID{}) {
			s.former = append(s.former, a)
		} else {
			s.addons[a.name] = a
		}
	}
}

// Recorded reports whether the cluster has a record in a Secret and one in a ConfigMap, or will once the plan is
// carried out.
func (s *Set) Recorded() (inSecret, inConfigMap bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.all() {
		if a.held != nil {
			inSecret, inConfigMap = inSecret || a.held.Sensitive, inConfigMap || !a.held.Sensitive
		}
		if !a.next.IsEmpty() {
			inSecret, inConfigMap = inSecret || a.next.NeedsSecret(), inConfigMap || !a.next.NeedsSecret()
		}
	}
	return inSecret, inConfigMap
}

// Unused returns the addresses of the records that hold generated values, and that no addon uses.
func (s *Set) Unused() (addresses []upup.Key) {
	for _, a := range s.all() {
		if a.removed && a.held != nil && a.stored.HoldsValues() {
			addresses = append(addresses, kubeapi.AddressOf(a.held.Object))
		}
	}
	return addresses
}

// encode returns the object for an addon's next record, or nil if there is nothing to remember. It is named after the
// addon, unless another record has that name.
func (s *Set) encode(a *addon) *record.Stored {
	if a.next.IsEmpty() {
		return nil
	}
	name := record.Prefix + a.next.Addon
	taken := slices.ContainsFunc(s.listing.All, func(other *record.Stored) bool {
		return other.Object.GetName() == name && other != a.found && !slices.Contains(a.copies, other)
	})
	if a.held != nil && a.held.Addon == a.next.Addon {
		name = a.held.Object.GetName()
	} else if taken {
		name += "." + marks.Sum([]byte(a.next.ID.String()))[:8]
	}
	return record.Encode(a.next, s.cluster.Owner, name)
}

// store makes the cluster hold the next records of some addons.
func (s *Set) store(ctx context.Context, addons ...*addon) error {
	errs := make([]error, len(addons))
	s.cluster.Each(len(addons), func(i int) {
		a := addons[i]
		err := s.write(ctx, a)
		if a.unsure = err != nil; a.unsure {
			errs[i] = fmt.Errorf("writing the record of addon %s: %w", a.name, err)
		}
	})
	return errors.Join(errs...)
}

func (s *Set) write(ctx context.Context, a *addon) (err error) {
	if a.held != nil && !a.unsure && len(a.copies) == 0 && reflect.DeepEqual(a.held.Record, a.next) {
		return nil
	}
	next := s.encode(a)
	moves := a.held != nil && (next == nil || kubeapi.AddressOf(next.Object) != kubeapi.AddressOf(a.held.Object))
	switch {
	case next == nil:
	case a.held != nil && !moves && !a.unsure && a.held.Equal(next.Record):
		next = a.held
	default:
		if next.Object, err = kubeapi.ObjectOf(s.writer.Apply(ctx, next.Resource(), next.Object, true)); err != nil {
			return err
		}
	}
	if moves {
		a.copies = append(a.copies, a.held)
	}
	for a.held = next; len(a.copies) > 0; a.copies = a.copies[1:] {
		if old := a.copies[0]; next == nil || kubeapi.AddressOf(old.Object) != kubeapi.AddressOf(next.Object) {
			old.Object.SetResourceVersion("") // A write whose answer was lost may have moved it.
			if _, err := s.writer.Delete(ctx, old.Resource(), old.Object); kubeapi.IgnoreAbsent(err) != nil {
				return err
			}
		}
	}
	return nil
}
