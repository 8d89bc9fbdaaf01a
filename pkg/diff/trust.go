package diff

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/pkg/fetch"
	"github.com/clusterctl/clusterctl/pkg/run"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// ErrNewHost is wrapped by the error about a source at a host that the commit does not use.
var ErrNewHost = errors.New("is not a host that the commit uses, so it is not contacted")

// connect decides how each side fetches and decrypts. The commit is trusted to name hosts, and the working tree is not.
func connect(base, working *side) {
	cache := fetch.DefaultCacheDir()
	base.downloading = new(sync.Mutex)
	working.downloading = base.downloading
	if base.Trust {
		base.fetch, working.fetch = base.fetcher(cache, nil), working.fetcher(cache, nil)
		return
	}
	known := &hosts{base: base}
	base.fetch = base.fetcher(cache, known.learn)
	// The cache may hold what other repositories' hosts gave, so it serves only versions of the commit's own sources.
	cached, afresh := working.fetcher(cache, known.permit), working.fetcher("", known.permit)
	working.fetch = func(ctx context.Context, remote sources.Remote) ([]byte, error) {
		if slices.ContainsFunc(base.remotes(ctx), func(own sources.Remote) bool {
			own.Version = remote.Version
			return own == remote
		}) {
			return cached(ctx, remote)
		}
		return afresh(ctx, remote)
	}
	var ciphertexts sync.Map
	base.keyless = func(ciphertext string) bool { ciphertexts.Store(ciphertext, true); return false }
	working.keyless = func(ciphertext string) bool { _, seen := ciphertexts.Load(ciphertext); return !seen }
}

func (s *side) fetcher(cache string, permit fetch.Permit) func(context.Context, sources.Remote) ([]byte, error) {
	open := sync.OnceValues(func() (_ *fetch.Fetcher, err error) {
		options := fetch.Options{CacheDir: cache, PreferCache: true, Permit: permit, Warning: s.unlocked.add}
		if download := s.Events.Download; download != nil {
			options.Progress = func(progress fetch.Progress) {
				s.downloading.Lock()
				defer s.downloading.Unlock()
				download(run.Download(progress))
			}
		}
		options.Lock, err = s.lock()
		return fetch.New(options), err
	})
	return func(ctx context.Context, remote sources.Remote) ([]byte, error) {
		fetcher, err := open()
		if err != nil {
			return nil, err
		}
		return fetcher.Fetch(ctx, fetch.Source(remote))
	}
}

// remotes returns the sources of all of a side's specs.
func (s *side) remotes(ctx context.Context) (all []sources.Remote) {
	for _, spec := range s.specs {
		for _, in := range s.inputsOf(ctx, spec) {
			all = append(all, in.Remotes...)
		}
	}
	return all
}

// hosts are those that the commit uses: the ones that it names, and the ones to which these send it for the very
// sources that it names. Many chart repositories keep their archives elsewhere.
type hosts struct {
	base  *side
	known sync.Map
	// followed has the sources that have been downloaded to see where they lead.
	followed parallel.Memo[fetch.Source, []byte]
}

func (h *hosts) learn(_ context.Context, _ fetch.Source, host string) error {
	h.known.Store(host, true)
	return nil
}

func (h *hosts) permit(ctx context.Context, wanted fetch.Source, host string) error {
	isKnown := func() bool { _, found := h.known.Load(host); return found }
	if isKnown() {
		return nil
	}
	for _, remote := range h.base.remotes(ctx) {
		source := fetch.Source(remote)
		if h.known.Store(source.Host(), true); !isKnown() && source.Host() == wanted.Host() &&
			source.Repository == wanted.Repository && source.Git == "" {
			h.follow(ctx, source)
		}
	}
	if isKnown() {
		return nil
	}
	return fmt.Errorf("%s %w", host, ErrNewHost)
}

// follow downloads one of the commit's sources past the cache, which does not say where its content came from.
func (h *hosts) follow(ctx context.Context, source fetch.Source) {
	// What goes wrong here only leaves a host unknown.
	_, _ = h.followed.Get(source, func() ([]byte, error) {
		lock, _ := h.base.lock()
		return fetch.New(fetch.Options{Lock: lock, Permit: h.learn}).Fetch(ctx, source)
	})
}
