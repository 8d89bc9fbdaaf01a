// Package chartindex reads a Helm repository's index.yaml, and picks a version as Helm does.
package chartindex

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// Release is one version of a chart.
type Release struct {
	Version string
	URLs    []string
	Digest  string
}

// Index gives each chart's releases. They are parsed only when asked for.
type Index map[string]func() ([]Release, error)

// Find returns the release that a version or a range means. It has a URL.
func (index Index) Find(chart, version string) (Release, error) {
	parse, found := index[chart]
	if !found {
		names := slices.Sorted(maps.Keys(index))
		if len(names) == 0 || len(names) > 10 {
			return Release{}, fmt.Errorf("none of the repository's %d charts is named %q", len(names), chart)
		}
		return Release{}, fmt.Errorf("the repository has no chart named %q, only %q", chart, names)
	}
	releases, err := parse()
	if err != nil {
		return Release{}, notAnIndex(err)
	}
	var versions []string
	for _, release := range releases {
		versions = append(versions, release.Version)
	}
	if version, err = Choose(versions, version); err != nil {
		return Release{}, err
	}
	release := releases[slices.Index(versions, version)]
	if len(release.URLs) == 0 {
		return Release{}, fmt.Errorf("the repository's index gives no URL for version %s", version)
	}
	return release, nil
}

// Choose returns the version that is spelled as wanted, or else the newest that satisfies it as a constraint.
// So 1.1.0 finds v1.1.0, and a pre-release is found only by a constraint that names one.
func Choose(versions []string, wanted string) (string, error) {
	constraint, err := semver.NewConstraint(cmp.Or(wanted, "*"))
	if err != nil {
		return "", fmt.Errorf("%q is neither a version, such as 1.2.3, nor a range, such as ^1.2", wanted)
	}
	var parsed []*semver.Version
	for _, text := range versions {
		if version, err := semver.NewVersion(text); err == nil && text == wanted {
			return text, nil
		} else if err == nil {
			parsed = append(parsed, version)
		}
	}
	slices.SortStableFunc(parsed, func(a, b *semver.Version) int { return b.Compare(a) })
	if i := slices.IndexFunc(parsed, constraint.Check); i >= 0 {
		return parsed[i].Original(), nil
	}
	var newest []string
	for _, version := range parsed[:min(len(parsed), 5)] {
		newest = append(newest, version.Original())
	}
	return "", fmt.Errorf("no version matches %q; the newest are: %s", cmp.Or(wanted, "*"),
		cmp.Or(strings.Join(newest, ", "), "none"))
}
