package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/clusterctl/clusterctl/pkg/fetch"
	"github.com/clusterctl/clusterctl/pkg/outfile"
)

// SourceChange is a difference that [LockSources] has made to the lock file.
type SourceChange struct {
	// Addons use the source. There are none if it was dropped.
	Addons []string
	// Source is a chart's name or a URL.
	Source string
	// From and To are versions or, for a URL, the start of a SHA-256. From is empty if the source is new, To if it was
	// dropped.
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
	if len(specs) == 0 || slices.ContainsFunc(specs, func(s *Spec) bool {
		return s.LockFile() != specs[0].LockFile()
	}) {
		return nil, errors.New("give the specs of one lock file")
	}
	if err := specs[0].input.CheckLockable(); err != nil {
		return nil, err
	}
	var wants []fetch.Want
	entries := map[string]bool{}
	for _, spec := range specs {
		for i, manifest := range spec.Cluster.Spec.Manifests {
			source := fetch.Source{URL: manifest.URL}
			if chart := manifest.Chart; chart != nil {
				source = fetch.Source{Repository: chart.Repository, Name: chart.Name, Version: chart.Version}
			}
			if entries[manifest.Name] = true; source != (fetch.Source{}) {
				wants = append(wants, fetch.Want{
					Source: source, Upgrade: slices.Contains(upgrade, manifest.Name),
					Addon: manifest.Name, Place: spec.Cluster.Source(fmt.Sprintf("spec.manifests[%d]", i)),
				})
			}
		}
	}
	spec, subject := specs[0], specs[0].name
	if len(specs) > 1 {
		subject = "the fleet"
	}
	for _, name := range upgrade {
		if !entries[name] {
			return nil, fmt.Errorf("%s has no entry named %q in spec.manifests", subject, name)
		}
	}
	fetcher, err := spec.shared().Fetcher(fetchOptions(events, false))
	if err != nil {
		return nil, err
	}
	lock, changes, err := fetcher.Lock(ctx, wants)
	if err != nil || len(changes) == 0 {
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
		made = append(made, SourceChange{c.Addons, cmp.Or(c.New.Chart, c.New.URL, c.Old.Chart, c.Old.URL),
			c.Old.Revision(), c.New.Revision()})
	}
	return made, nil
}

func fetchOptions(events Events, preferCache bool) fetch.Options {
	options := fetch.Options{PreferCache: preferCache, Warning: events.Warning}
	if events.Download != nil {
		options.Progress = func(progress fetch.Progress) { events.Download(Download(progress)) }
	}
	return options
}
