package fetch

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/clusterctl/clusterctl/model/sources"
)

// An Audit compares the sources that it is asked for with a lock. It contacts no server, and is safe for concurrent
// use.
type Audit struct {
	lock  Lock
	cache cache

	mutex sync.Mutex
	wants []Want
	// unread are the wants that could not be answered.
	unread []Want
}

// NewAudit returns an Audit of the Fetcher's lock.
func (f *Fetcher) NewAudit() *Audit { return &Audit{lock: f.options.Lock, cache: f.cache} }

// Fetch notes a source, and returns its locked content if that is in the cache.
func (a *Audit) Fetch(want Want) ([]byte, error) {
	locked, _ := a.lock.Find(want.Source)
	content, cached := a.cache.get(locked.SHA256)
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.wants = append(a.wants, want); !cached {
		a.unread = append(a.unread, want)
		return nil, sources.ErrOffline
	}
	return content, nil
}

// Verdict is how a lock differs from the sources that are wanted.
type Verdict struct {
	// Missing has one want of each source that is not locked.
	Missing []Want
	// Stale are the entries that nothing asks for. Unknown are those that a source which is not cached may ask for.
	Stale, Unknown []Entry
}

// Verdict judges the lock by the sources that have been asked for.
func (a *Audit) Verdict() (v Verdict) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	slices.SortFunc(a.wants, compareWants)
	wanted := map[Request]bool{}
	for _, want := range a.wants {
		if !a.isLocked(want) && !wanted[requestOf(want.Source)] && !a.isOtherReading(want) {
			v.Missing = append(v.Missing, want)
		}
		wanted[requestOf(want.Source)] = true
	}
	// Only a git repository can name further sources.
	blind := slices.ContainsFunc(a.unread, func(w Want) bool { return w.Source.Git != "" && !a.isOtherReading(w) })
	for _, entry := range a.lock.Sources {
		switch {
		case wanted[entry.Request]:
		case entry.Indirect && blind:
			v.Unknown = append(v.Unknown, entry)
		default:
			v.Stale = append(v.Stale, entry)
		}
	}
	return v
}

func (a *Audit) isLocked(want Want) bool {
	_, locked := a.lock.Find(want.Source)
	return locked
}

// isOtherReading reports a want that need not be locked. A kustomization's address may be that of a git repository or
// of a file, and offline both are asked for. Unless the file is locked, the repository stands for both.
func (a *Audit) isOtherReading(want Want) bool {
	isPair := func(git, file Source) bool {
		address, err := url.Parse(file.URL)
		return git.Git != "" && err == nil && strings.HasPrefix(file.URL, git.Git) &&
			cmp.Or(address.Query().Get("ref"), address.Query().Get("version")) == git.Version
	}
	return slices.ContainsFunc(a.wants, func(other Want) bool {
		return other.Position == want.Position &&
			(isPair(other.Source, want.Source) || isPair(want.Source, other.Source) && a.isLocked(other))
	})
}

func compareWants(a, b Want) int {
	return cmp.Or(cmp.Compare(a.Position, b.Position), cmp.Compare(a.Source.String(), b.Source.String()))
}
