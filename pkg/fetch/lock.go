package fetch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Want is a source to lock.
type Want struct {
	Source Source
	// Upgrade takes the newest version in the range, or a URL's present content, instead of what is locked.
	Upgrade bool
	// Addon names it in changes, and with Place, its file and line, in errors.
	Addon, Place string
}

// Change is a difference between two locks. Old is the zero value for a new source, and New for one that is dropped.
type Change struct {
	Old, New Entry
	// Addons are those that want New.
	Addons []string
}

// Lock returns the lock for exactly these sources, and how it differs from the Fetcher's. It writes no lock file.
// It downloads every source, cached or not, so as to notice one that was published again.
func (f *Fetcher) Lock(ctx context.Context, wants []Want) (Lock, []Change, error) {
	var distinct []Want
	addons := map[Request][]string{}
	for _, want := range wants {
		if request := requestOf(want.Source); !slices.Contains(addons[request], want.Addon) {
			addons[request] = append(addons[request], want.Addon)
		}
		if i := slices.IndexFunc(distinct, func(w Want) bool {
			return requestOf(w.Source) == requestOf(want.Source)
		}); i >= 0 {
			distinct[i].Upgrade = distinct[i].Upgrade || want.Upgrade
		} else {
			distinct = append(distinct, want)
		}
	}
	lock := Lock{Path: f.options.Lock.Path, Sources: make([]Entry, len(distinct))}
	failures := make([]error, len(distinct))
	parallel.Each(distinct, func(i int, want Want) {
		var err error
		if lock.Sources[i], err = f.entryFor(ctx, want); err != nil {
			failures[i] = fmt.Errorf("%s: addon %s: %w", want.Place, want.Addon, Error{want.Source, err})
		}
	})
	if err := errors.Join(failures...); err != nil {
		return Lock{}, nil, err
	}
	return lock, changes(f.options.Lock.Sources, lock.Sources, addons), nil
}

func (f *Fetcher) entryFor(ctx context.Context, want Want) (Entry, error) {
	var locked Entry
	if !want.Upgrade {
		locked, _ = f.options.Lock.find(want.Source)
		locked.Archive = "" // ask the index: a version may have been published again at another address
	}
	got, err := f.download(ctx, want.Source, locked)
	return got.entry, err
}

// changes pairs each entry with the one of the same request, or else with one of the same chart that is dropped.
func changes(before, after []Entry, addons map[Request][]string) (all []Change) {
	dropped := slices.DeleteFunc(slices.Clone(before), func(old Entry) bool {
		return slices.ContainsFunc(after, func(entry Entry) bool { return entry.Request == old.Request })
	})
	for _, entry := range after {
		change := Change{New: entry, Addons: addons[entry.Request]}
		if i := slices.IndexFunc(before, func(old Entry) bool { return old.Request == entry.Request }); i >= 0 {
			change.Old = before[i]
		} else if i := slices.IndexFunc(dropped, func(old Entry) bool { return sameChart(old, entry) }); i >= 0 {
			change.Old = dropped[i]
			dropped = slices.Delete(dropped, i, i+1)
		}
		if change.Old != change.New {
			all = append(all, change)
		}
	}
	for _, old := range dropped {
		all = append(all, Change{Old: old})
	}
	return all
}
