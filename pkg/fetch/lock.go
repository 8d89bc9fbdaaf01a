package fetch

import (
	"context"
	"slices"
	"sync"

	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Want is a source to lock.
type Want struct {
	Source Source
	// Upgrade takes the newest version in the range, a ref's present commit or a URL's present content, instead of what
	// is locked. The first want of a source decides that.
	Upgrade bool
	// Indirect is set if it takes the content of another source to learn of this one.
	Indirect bool
	// Addon names it in changes, which come in the order of Position.
	Addon    string
	Position int
}

// Change is a difference between two locks. Old is the zero value for a new source, and New for one that is dropped.
type Change struct {
	Old, New Entry
	// Addons are those that want New.
	Addons []string
}

// A Locker makes a new lock of the sources that it is asked for. One source can name others, so they are not known
// beforehand. It is safe for concurrent use.
type Locker struct {
	fetcher *Fetcher
	results parallel.Memo[Request, fetched]

	mutex   sync.Mutex
	granted []granted
}

type granted struct {
	Want
	entry Entry
}

// NewLocker returns a Locker that starts from the Fetcher's lock.
func (f *Fetcher) NewLocker() *Locker { return &Locker{fetcher: f} }

// Fetch is [Fetcher.Fetch], but it downloads a chart or a URL even if it is cached, so as to notice one that was
// published again.
func (l *Locker) Fetch(ctx context.Context, want Want) ([]byte, error) {
	got, err := l.results.Get(requestOf(want.Source), func() (fetched, error) {
		var locked Entry
		if !want.Upgrade {
			locked, _ = l.fetcher.options.Lock.Find(want.Source)
			locked.Archive = "" // ask the index: a version may have been published again at another address
		}
		return l.fetcher.download(ctx, want.Source, locked)
	})
	if err != nil {
		return nil, Error{want.Source, err}
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.granted = append(l.granted, granted{want, got.entry})
	return got.content, nil
}

// Lock returns the lock for exactly the sources that were fetched, and how it differs from the Fetcher's. It writes no
// lock file.
func (l *Locker) Lock() (Lock, []Change) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	slices.SortFunc(l.granted, func(a, b granted) int { return compareWants(a.Want, b.Want) })
	direct := map[Request]bool{}
	for _, g := range l.granted {
		direct[g.entry.Request] = direct[g.entry.Request] || !g.Indirect
	}
	former := l.fetcher.options.Lock
	lock, addons := Lock{Path: former.Path}, map[Request][]string{}
	for _, g := range l.granted {
		request := g.entry.Request
		if addons[request] == nil {
			g.entry.Indirect = !direct[request]
			lock.Sources = append(lock.Sources, g.entry)
		}
		if !slices.Contains(addons[request], g.Addon) {
			addons[request] = append(addons[request], g.Addon)
		}
	}
	return lock, changes(former.Sources, lock.Sources, addons)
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
