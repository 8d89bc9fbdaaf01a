// Package fetch downloads charts, manifests and git commits, holds them to a lock file, and caches them by hash.
package fetch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/clusterctl/clusterctl/pkg/fetch/chartindex"
	"github.com/clusterctl/clusterctl/pkg/fetch/helmconfig"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// Options configure a Fetcher. The zero value fetches with no lock and no cache.
type Options struct {
	Lock Lock
	// CacheDir holds the downloads. See [DefaultCacheDir].
	CacheDir string
	// PreferCache takes an exact chart version from the cache even when no lock vouches for it.
	PreferCache bool
	// Permit, if set, decides which hosts are contacted, and keeps all stored credentials from being used. The cache is
	// then a separate one, since the usual one holds what was fetched with them.
	Permit Permit
	// Progress hears of each download as it starts, advances and ends, and Warning of each source that is not locked.
	// They are called one at a time, and may be nil.
	Progress func(Progress)
	Warning  func(error)
}

// A Fetcher serves one run: it fetches each source and each index once, and remembers failures too.
// It is safe for concurrent use.
type Fetcher struct {
	options      Options
	cache        cache
	limits       limits
	repositories func() ([]helmconfig.Repository, error)
	contents     parallel.Memo[Source, []byte]
	indexes      parallel.Memo[string, chartindex.Index]
	telling      sync.Mutex
}

// New reads no file and opens no connection.
func New(options Options) *Fetcher {
	repositories := helmconfig.Repositories
	if options.Permit != nil {
		if repositories = withoutLogins; options.CacheDir != "" {
			options.CacheDir = filepath.Join(options.CacheDir, "anonymous")
		}
	}
	return &Fetcher{
		options:      options,
		cache:        cache(options.CacheDir),
		limits:       defaultLimits,
		repositories: sync.OnceValues(repositories),
	}
}

// Fetch returns a chart's archive, a URL's content, or a commit's files as [sources.OpenTree] takes them. Callers
// share the bytes, and must not change them.
func (f *Fetcher) Fetch(ctx context.Context, source Source) ([]byte, error) {
	return f.contents.Get(source, func() ([]byte, error) {
		content, err := f.fetch(context.WithValue(ctx, sourceKey{}, source), source)
		if err != nil {
			return nil, Error{source, err}
		}
		return content, nil
	})
}

func tell[Event any](f *Fetcher, listener func(Event), event Event) {
	if listener != nil {
		f.telling.Lock()
		defer f.telling.Unlock()
		listener(event)
	}
}

func (f *Fetcher) fetch(ctx context.Context, source Source) ([]byte, error) {
	if _, err := source.location(); err != nil {
		return nil, err
	}
	if err := f.permit(ctx, source); err != nil {
		return nil, err
	}
	lock := f.options.Lock
	if locked, found := lock.Find(source); found {
		if content, cached := f.cache.get(locked.SHA256); cached {
			return content, nil
		}
		got, err := f.download(ctx, source, locked)
		return got.content, err
	}
	if source.IsRange() {
		return nil, f.errUnlockedRange()
	}
	content, err := f.fetchUnlocked(ctx, source)
	if warning := f.Unlocked(source); err == nil && warning != nil {
		tell(f, f.options.Warning, warning)
	}
	return content, err
}

// Unlocked returns the warning for a source whose content nothing vouches for, or nil.
func (f *Fetcher) Unlocked(source Source) error {
	if _, locked := f.options.Lock.Find(source); locked || source.isPinned() {
		return nil
	}
	return fmt.Errorf(`%s is not in %s, so its content may change unnoticed: run "clusterctl lock"`, source,
		f.options.Lock.name())
}

func (f *Fetcher) errUnlockedRange() error {
	return fmt.Errorf(`the version is a range, and %s does not say which to take: run "clusterctl lock"`,
		f.options.Lock.name())
}

func (f *Fetcher) fetchUnlocked(ctx context.Context, source Source) ([]byte, error) {
	// A URL or a ref is no version: what it gave last time says nothing of what it gives now.
	if source.Repository != "" && (f.options.PreferCache || source.digest() != "") {
		if got, cached := f.cache.last(requestOf(source)); cached && f.options.Lock.verify(Entry{}, got.entry) == nil {
			return got.content, nil
		}
	}
	got, err := f.download(ctx, source, Entry{})
	if err == nil && source.Git != "" && got.entry.Version != "" {
		return nil, f.errUnlockedRange()
	}
	return got.content, err
}

// fetched is a source's content, and the entry that would lock it.
type fetched struct {
	entry   Entry
	content []byte
}

// download asks the source itself, for the locked version if there is one. It caches the answer, unless the lock
// refuses it.
func (f *Fetcher) download(ctx context.Context, source Source, locked Entry) (got fetched, err error) {
	location, err := source.location()
	if err != nil {
		return got, err
	}
	wanted := source
	if locked.Version != "" && source.digest() == "" {
		wanted.Version = locked.Version
	}
	switch {
	case source.Git != "":
		got, err = f.fromGit(ctx, source, locked)
	case source.URL != "":
		got.content, err = f.get(ctx, f.client(location, nil), location, nil)
	case location.Scheme == "oci":
		got, err = f.fromRegistry(ctx, location.JoinPath(source.Name), wanted)
	default:
		got, err = f.fromRepository(ctx, location, wanted, locked.Archive)
	}
	if err == nil && source.Repository != "" {
		err = checkArchive(got.content)
	}
	if err != nil {
		return fetched{}, err
	}
	got.entry.Request, got.entry.SHA256 = requestOf(source), hash(got.content)
	if err := f.options.Lock.verify(locked, got.entry); err != nil {
		return fetched{}, err
	}
	if source.Git == "" { // That is cached by its commit.
		f.cache.put(got)
	}
	return got, nil
}

func hash(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}
