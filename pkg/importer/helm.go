package importer

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/fetch"
	"github.com/clusterctl/clusterctl/pkg/fetch/chartindex"
	"github.com/clusterctl/clusterctl/pkg/fetch/helmconfig"
	"github.com/clusterctl/clusterctl/tasks/kube/helmrelease"
)

// HelmCluster is what there is to know about a cluster that Helm manages.
type HelmCluster struct {
	// Context is the kubeconfig's context, if the spec must name it. Version is the server's.
	Context, Version string
	Releases         []helmrelease.Release
	// Repositories are the user's. A record does not say where its chart came from.
	Repositories []helmconfig.Repository
	// Reused has the releases that may have an earlier chart's defaults, as NAMESPACE/NAME. Fetch gets their charts.
	Reused map[string]bool
	Fetch  func(sources.Remote) ([]byte, error)
	// Out is the folder under which the values are to be written.
	Out string
}

// helmEntry is an entry of manifests, as it is printed.
type helmEntry struct {
	Name        string    `yaml:"name"`
	Namespace   string    `yaml:"namespace"`
	ReleaseName string    `yaml:"releaseName,omitempty"`
	Chart       yaml.Node `yaml:"chart"`
	ValuesFiles []string  `yaml:"valuesFiles,omitempty,flow"`
}

// Helm returns the spec for the deployed releases, and their values as files. The spec is valid once each chart has
// a repository.
func Helm(cluster HelmCluster, options Options) (*Result, error) {
	c, err := newConversion(options)
	if err != nil {
		return nil, err
	}
	c.defaultName()
	var deployed []helmrelease.Release
	for _, release := range cluster.Releases {
		if release.Status == helmrelease.Deployed {
			// No repository has the version with the digest that Flux adds.
			release.ChartVersion = regexp.MustCompile(`\+[0-9a-f]{12}$`).ReplaceAllString(release.ChartVersion, "")
			deployed = append(deployed, release)
			continue
		}
		c.result.LeftOut = append(c.result.LeftOut, fmt.Sprintf("%s/%s: no revision is deployed, and revision %d is %s",
			release.Namespace, release.Name, release.Revision, release.Status))
	}
	if len(deployed) == 0 {
		return nil, errors.New(strings.Join(append([]string{"there is no deployed Helm release to import"},
			c.result.LeftOut...), "\n"))
	}
	indexes := cachedIndexes(cluster.Repositories)
	var entries []helmEntry
	for i, name := range entryNames(deployed) {
		entry, err := c.helmEntry(cluster, name, deployed[i], indexes)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}

	c.start(c.Name, value{})
	c.set(value{}, section{}, "spec", "kubernetes")
	c.set(value{}, cluster.Context, "spec", "kubernetes", "context")
	if minor := (&v1.Kubernetes{Version: cluster.Version}).Minor(); minor >= v1.OldestMinor {
		c.set(value{}, "1."+strconv.Itoa(minor), "spec", "kubernetes", "version")
	}
	c.set(value{}, entries, "spec", "manifests")
	c.result.Spec, err = c.print()
	return &c.result, err
}

// entryNames gives each release its own name where that can name an entry, and else one with its namespace.
func entryNames(releases []helmrelease.Release) []string {
	uses := map[string]int{}
	for _, release := range releases {
		uses[release.Name]++
	}
	names := make([]string, len(releases))
	for i, release := range releases {
		base := strings.ReplaceAll(release.Name, ".", "-")
		if uses[release.Name] > 1 {
			base = release.Namespace + "-" + base
			base = strings.TrimRight(base[:min(len(base), 58)], "-") // a label has 63, and a number may follow
		}
		names[i] = base
		for n := 2; names[i] != release.Name && uses[names[i]] > 0; n++ {
			names[i] = base + "-" + strconv.Itoa(n)
		}
		if names[i] != release.Name {
			uses[names[i]] = 1
		}
	}
	return names
}

func (c *conversion) helmEntry(
	cluster HelmCluster, name string, release helmrelease.Release, indexes []cachedIndex,
) (helmEntry, error) {
	subject := release.Namespace + "/" + release.Name
	entry := helmEntry{Name: name, Namespace: release.Namespace}
	if name != release.Name {
		entry.ReleaseName = release.Name
	}
	if last := release.Records[len(release.Records)-1]; last.Revision != release.Revision {
		c.note("%s: revision %d is %s, so the deployed revision %d is imported; the plan will undo what the "+
			"later one changed",
			subject, last.Revision, last.Status, release.Revision)
	}
	repository, doubt := repositoryOf(release, indexes)
	if err := entry.Chart.Encode(struct{ Repository, Name, Version string }{
		repository, release.Chart, release.ChartVersion,
	}); err != nil {
		return entry, err
	}
	if entry.Chart.Style = yaml.FlowStyle; repository == "" {
		entry.Chart.LineComment = "FIXME: the repository, which Helm does not record"
		c.note("%s: fill in chart.repository, or give chart.path: %s", subject, doubt)
	}
	add := func(file string, values map[string]any) {
		if data, _ := encode(valuesNode(values)); len(values) > 0 { // It writes to memory.
			entry.ValuesFiles, c.result.Files = append(entry.ValuesFiles, file), append(c.result.Files, File{
				file, data,
			})
		}
	}
	if file := path.Join(cluster.Out, "values", name+".defaults.yaml"); cluster.Reused[subject] {
		add(file, c.keptDefaults(cluster, release, repository, file))
	}
	add(path.Join(cluster.Out, "values", name+".yaml"), release.Values)
	if paths := largeIntegers(release.Values, ""); len(paths) > 0 {
		c.note("%s: when a number of a million or more comes from a values file, templates print it like 1e+06. If "+
			"these came from --set, quote them: %s",
			subject, strings.Join(paths, ", "))
	}
	return entry, nil
}

// cachedIndex is Helm's copy of a repository's index.
type cachedIndex struct {
	chartindex.Index
	url string
}

// cachedIndexes passes over those that cannot be read, as in a repository that was never updated.
func cachedIndexes(repositories []helmconfig.Repository) (indexes []cachedIndex) {
	for _, repository := range repositories {
		file, err := os.Open(repository.CachedIndex())
		if err != nil {
			continue
		}
		if index, err := chartindex.Read(file); err == nil {
			indexes = append(indexes, cachedIndex{index, strings.TrimRight(fetch.Public(repository.URL), "/")})
		}
		file.Close()
	}
	return indexes
}

// repositoryOf returns the repository that has the release's chart, or why that is in doubt. Charts of several
// publishers may share a name and a version, so it does not choose among different ones.
func repositoryOf(release helmrelease.Release, indexes []cachedIndex) (repository, doubt string) {
	var exact, digests, others []string
	for _, index := range indexes {
		if found, err := index.Find(release.Chart, release.ChartVersion); err == nil &&
			found.Version == release.ChartVersion {
			exact, digests = append(exact, index.url), append(digests, cmp.Or(found.Digest, index.url))
		} else if index.Index[release.Chart] != nil {
			others = append(others, index.url)
		}
	}
	chart := release.Chart + " " + release.ChartVersion
	switch {
	case len(slices.Compact(digests)) == 1:
		return exact[0], ""
	case len(exact) > 0:
		return "", fmt.Sprintf("%s each have a different %s", strings.Join(exact, " and "), chart)
	case len(others) > 0:
		return "", fmt.Sprintf("%s lists other versions than %s; `helm repo update` may find it",
			strings.Join(others, " or "), chart)
	}
	return "", "no repository that Helm knows here lists " + chart
}
