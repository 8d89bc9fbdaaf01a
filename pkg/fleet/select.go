package fleet

import (
	"errors"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// Select returns the members that a selection leaves. A name that matches nothing is an error.
func (f *Fleet) Select(s planfile.Selection) (*Fleet, error) {
	chosen, err := f.named(s.Clusters)
	skipped, skipErr := f.named(s.SkipClusters)
	var stages []string
	for _, members := range f.Stages() {
		stages = append(stages, members[0].Stage.Name)
	}
	for _, name := range s.Stages {
		if !slices.Contains(stages, name) {
			err = errors.Join(err, fmt.Errorf("%s has no stage %q: use one of %s", f.subject(), name,
				printable.List(stages, listed)))
		}
	}
	if err := errors.Join(err, skipErr); err != nil {
		return nil, err
	}
	narrowed := f.keep(func(m *Member) bool {
		return (len(chosen) == 0 || chosen[m]) && !skipped[m] &&
			(len(s.Stages) == 0 || slices.Contains(s.Stages, m.Stage.Name))
	})
	for _, m := range f.Members {
		if chosen[m] && !slices.Contains(narrowed.Members, m) {
			return nil,
				fmt.Errorf("the cluster %s, in the stage %s, is both chosen and skipped: remove one of the two flags",
					m.Name, m.Stage.Name)
		}
	}
	if len(narrowed.Members) == 0 {
		return nil, fmt.Errorf("every cluster of %s is skipped: skip fewer clusters or stages", f.subject())
	}
	narrowed.selection = s
	return narrowed, nil
}

// listed is how many names a message offers.
const listed = 20

func (f *Fleet) subject() string {
	if f.Partial {
		return "the chosen part of the fleet " + f.Name
	}
	return "the fleet " + f.Name
}

func (f *Fleet) keep(keep func(*Member) bool) *Fleet {
	narrowed := *f
	narrowed.Members = slices.DeleteFunc(slices.Clone(f.Members), func(m *Member) bool { return !keep(m) })
	narrowed.Partial = f.Partial || len(narrowed.Members) < len(f.Members)
	return &narrowed
}

// named finds members by their names or, failing that, their contexts.
func (f *Fleet) named(names []string) (map[*Member]bool, error) {
	found := map[*Member]bool{}
	for _, name := range names {
		i := slices.IndexFunc(f.Members, func(m *Member) bool { return m.Name == name })
		if i < 0 {
			i = slices.IndexFunc(f.Members, func(m *Member) bool { return name != "" && m.context() == name })
		}
		if i < 0 {
			return nil, fmt.Errorf("%s has no cluster %q: use one of %s", f.subject(), name,
				printable.List(f.Names(), listed))
		}
		found[f.Members[i]] = true
	}
	return found, nil
}

// Names returns those of the members.
func (f *Fleet) Names() (names []string) {
	for _, m := range f.Members {
		names = append(names, m.Name)
	}
	return names
}

// ErrNotOne is wrapped by the error of [Fleet.One].
var ErrNotOne = errors.New("name one")

// One returns the spec of the one member that was chosen by name, for what is never done to many at once.
func (f *Fleet) One() (*run.Spec, error) {
	if len(f.Members) != 1 || len(f.selection.Clusters) == 0 {
		return nil, fmt.Errorf("%s is a fleet, and this is done to one cluster at a time: of %s, %w", f.File.Name,
			printable.List(f.Names(), listed), ErrNotOne)
	}
	in := f.Members[0].input
	in.WithOthers = false
	return run.LoadInput(in)
}
