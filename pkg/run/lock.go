package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/pkg/fetch"
	"github.com/clusterctl/clusterctl/pkg/outfile"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// SourceChange is a difference that [LockSources] has made to the lock file.
type SourceChange struct {
	// Addons use the source. There are none if it was dropped.
	Addons []string
	// Source is a chart's name, a URL or a git repository.
	Source string
	// From and To are versions, or the start of a commit or of a URL's SHA-256. From is empty if the source is new, To
	// if it was dropped.
	From, To string
}

// LockFile is the path of the spec's lock file: prod.yaml has prod.lock. A spec that is in no file has cluster.lock.
func (s *Spec) LockFile() string { return s.shared().LockFile }

// LockSources downloads each remote source, and records its version and SHA-256 in the lock file, which nothing else
// writes. What is locked stays, except for the addons in upgrade: they take the newest version in their range, or
// their URL's present content. With an error, the file is left as it was.
//
// Several specs are the members of one fleet, which share a lock file.
func LockSources(ctx context.Context, specs []*Spec, upgrade []string, events Events) ([]SourceChange, error) {
	entries, err := lockedEntries(specs, upgrade)
	if err != nil {
		return nil, err
	}
	spec := specs[0]
	fetcher, err := spec.shared().Fetcher(fetchOptions(events, false))
	if err != nil {
		return nil, err
	}
	locker, errs := fetcher.NewLocker(), make([]error, len(entries))
	// Those that move come first, and take along the others that have the same source.
	for _, upgrades := range []bool{true, false} {
		parallel.Each(entries, func(i int, e lockedEntry) {
			if e.want.Upgrade == upgrades {
				errs[i] = e.lock(ctx, locker)
			}
		})
	}
	lock, changes := locker.Lock()
	if err = errors.Join(errs...); err != nil || len(changes) == 0 {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	// It has just been read as a lock.
	file := outfile.File{Path: spec.LockFile(), Ours: func([]byte) bool { return true }}
	if target, err := filepath.EvalSymlinks(file.Path); err == nil {
		file.Path = target
	}
	if file.Data, err = lock.Marshal(); err == nil {
		err = outfile.Write(file)
	}
	if err != nil {
		return nil, err
	}
	var made []SourceChange
	for _, c := range changes {
		made = append(made, SourceChange{c.Addons, cmp.Or(c.New.Name(), c.Old.Name()),
			c.Old.Revision(), c.New.Revision()})
	}
	return made, nil
}

// CheckLock fails if the lock file lacks one of the specs' sources, or has an entry that none of them needs. It
// contacts no server and writes nothing. So it can only follow a source to those that it names if it is cached, and
// warns of the entries that this leaves in doubt.
func CheckLock(ctx context.Context, specs []*Spec, events Events) error {
	entries, err := lockedEntries(specs, nil)
	if err != nil {
		return err
	}
	fetcher, err := specs[0].shared().Fetcher(fetchOptions(events, false))
	if err != nil {
		return err
	}
	audit, errs := fetcher.NewAudit(), make([]error, len(entries))
	parallel.Each(entries, func(i int, e lockedEntry) {
		err := e.walk(ctx, func(_ context.Context, want fetch.Want) ([]byte, error) { return audit.Fetch(want) })
		if !errors.Is(err, sources.ErrOffline) {
			errs[i] = err
		}
	})
	if err := cmp.Or(context.Cause(ctx), errors.Join(errs...)); err != nil {
		return err
	}
	verdict, file := audit.Verdict(), specs[0].LockFile()
	for _, entry := range verdict.Unknown {
		events.warn(fmt.Errorf("%s: the entry for %s %s was not checked, because the source that names it is not in "+
			"the cache", file, entry.Name(), entry.Revision()))
	}
	var lines []string
	for _, want := range verdict.Missing {
		lines = append(lines, fmt.Sprintf("addon %s needs %s, which is not locked", want.Addon, want.Source))
	}
	for _, entry := range verdict.Stale {
		lines = append(lines, fmt.Sprintf("no addon needs the entry for %s %s", entry.Name(), entry.Revision()))
	}
	if len(lines) > 0 {
		return fmt.Errorf("%s is out of date: run \"clusterctl lock\", and commit the file\n%s", file,
			strings.Join(lines, "\n"))
	}
	return nil
}

// unlockedSources returns a warning for each source that the spec was built from, and that is not locked.
func (s *Spec) unlockedSources() (warnings []string) {
	for _, warning := range s.unlocked.Range {
		if err, isUnlocked := warning.(error); isUnlocked {
			warnings = append(warnings, err.Error())
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(warnings)))
}

func lockedEntries(specs []*Spec, upgrade []string) (entries []lockedEntry, err error) {
	if len(specs) == 0 || slices.ContainsFunc(specs, func(s *Spec) bool {
		return s.LockFile() != specs[0].LockFile()
	}) {
		return nil, errors.New("give the specs of one lock file")
	}
	subject := specs[0].name
	if len(specs) > 1 {
		subject = "the fleet"
	}
	for _, spec := range specs {
		for i, manifest := range spec.Cluster.Spec.Manifests {
			entries = append(entries, lockedEntry{spec, i, fetch.Want{
				Upgrade: slices.Contains(upgrade, manifest.Name), Addon: manifest.Name, Position: len(entries),
			}})
		}
	}
	for _, name := range upgrade {
		if !slices.ContainsFunc(entries, func(e lockedEntry) bool { return e.want.Addon == name }) {
			return nil, fmt.Errorf("%s has no entry named %q in spec.manifests", subject, name)
		}
	}
	return entries, specs[0].input.CheckLockable()
}

// lockedEntry is an entry of a spec's manifests, and how its sources are to be locked.
type lockedEntry struct {
	spec  *Spec
	index int
	want  fetch.Want
}

func (e lockedEntry) lock(ctx context.Context, locker *fetch.Locker) error {
	// The direct sources are those that are asked for when none can be had. The second walk finds any real mistake.
	var direct sync.Map
	_ = e.walk(ctx, func(_ context.Context, want fetch.Want) ([]byte, error) {
		direct.Store(want.Source, true)
		return nil, sources.ErrOffline
	})
	return e.walk(ctx, func(ctx context.Context, want fetch.Want) ([]byte, error) {
		_, isDirect := direct.Load(want.Source)
		want.Indirect = !isDirect
		return locker.Fetch(ctx, want)
	})
}

// walk asks get for each of the entry's sources.
func (e lockedEntry) walk(ctx context.Context, get func(context.Context, fetch.Want) ([]byte, error)) error {
	from := e.spec.sources(Events{}, false)
	from.Charts = nil // A chart that was loaded for another entry would not ask for its dependencies.
	from.Fetch = func(ctx context.Context, remote sources.Remote) ([]byte, error) {
		want := e.want
		want.Source = fetch.Source(remote)
		return get(ctx, want)
	}
	return model.FetchRemotes(ctx, e.spec.Cluster, from, e.index)
}

func fetchOptions(events Events, preferCache bool) fetch.Options {
	options := fetch.Options{PreferCache: preferCache, Warning: events.Warning}
	if events.Download != nil {
		options.Progress = func(progress fetch.Progress) { events.Download(Download(progress)) }
	}
	return options
}
