package v1

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"
)

// maxReleaseName is Helm's limit, which leaves charts ten characters for the suffixes of their objects' names.
const maxReleaseName = 53

// Chart is a Helm chart on disk, or in a repository.
type Chart struct {
	// Path is a chart's folder or archive, relative to the spec's folder unless it is absolute. It takes the place
	// of the other fields.
	Path string `json:"path"`
	// Repository is the address of a chart repository, or oci://HOST/PATH for a registry.
	Repository string `json:"repository"`
	// Name is the chart's name in the repository.
	Name string `json:"name"`
	// Version is an exact version, or a range such as ^4.2 that `clusterctl lock` settles.
	Version string `json:"version"`
}

// Values are a chart's values, as JSON values. A nil one removes the chart's default.
type Values map[string]any

// withYAML11Booleans returns a copy in which a bare yes, no, on, off, y or n is a truth value, as it is to Helm.
func withYAML11Booleans(node *yaml.Node) *yaml.Node {
	out := *node
	out.Content = make([]*yaml.Node, len(node.Content))
	for i, child := range node.Content {
		out.Content[i] = withYAML11Booleans(child)
	}
	var truth bool
	if node.Kind == yaml.ScalarNode && node.Style == 0 && node.ShortTag() == "!!str" && node.Decode(&truth) == nil {
		out.Tag, out.Value = "!!bool", strconv.FormatBool(truth)
	}
	return &out
}

func (m *Manifest) validateSource(at field) {
	var sources []string
	for key, given := range map[string]bool{"path": m.Path != "", "url": m.URL != "", "chart": m.Chart != nil, "kustomize": m.Kustomize != ""} {
		if given || at.child(key).isRefused() {
			sources = append(sources, key)
		}
	}
	if slices.Sort(sources); len(sources) == 0 {
		at.errorf("has no source: add one of path, url, chart and kustomize")
	} else if len(sources) > 1 {
		at.errorf("has %s: keep one, or make an entry of each", strings.Join(sources, " and "))
	}
	checkLocal(at.child("path"), m.Path, "write url in place of path")
	checkLocal(at.child("kustomize"), m.Kustomize, "check the kustomization in, and give its folder")
	if m.URL != "" {
		checkRemote(at.child("url"), m.URL, "http", "https")
	}
	if m.CreateNamespace && m.Namespace == "" {
		at.child("createNamespace").errorf("has no namespace to create: add namespace")
	}
	if m.Chart != nil {
		m.Chart.validate(at.child("chart"))
		m.validateRelease(at)
		return
	}
	for _, key := range []string{"releaseName", "valuesFiles", "values"} {
		if at.child(key).isSet() {
			at.child(key).errorf("is only for a chart: remove it")
		}
	}
}

func (m *Manifest) validateRelease(at field) {
	if len(cmp.Or(m.ReleaseName, m.Name)) > maxReleaseName || m.ReleaseName != "" && len(validation.IsDNS1123Subdomain(m.ReleaseName)) > 0 {
		at.child("releaseName").errorf("%q cannot name a release: set one of at most %d lower-case letters, digits and inner hyphens or dots",
			cmp.Or(m.ReleaseName, m.Name), maxReleaseName)
	}
	for i, file := range m.ValuesFiles {
		if file == "" {
			at.child("valuesFiles").index(i).errorf("is empty: remove it")
		}
		checkLocal(at.child("valuesFiles").index(i), file, "download the file and give its path")
	}
}

func (c *Chart) validate(at field) {
	switch {
	case c.Path != "" && *c != Chart{Path: c.Path}:
		at.errorf("has a path, so it takes no repository, name or version: remove one or the others")
	case c.Path != "":
		checkLocal(at.child("path"), c.Path, "give repository, name and version in place of path")
	case c.Repository == "" && c.Name != "":
		at.child("repository").errorf("is missing: give the https:// or oci:// address that has the chart %q, or replace all three fields by a path", c.Name)
	case c.Repository == "":
		at.errorf("names no chart: add path, or repository, name and version")
	default:
		checkRemote(at.child("repository"), c.Repository, "http", "https", "oci")
		if c.Name == "" {
			at.child("name").errorf("is required with a repository: add the chart's name")
		}
		if c.Version == "" {
			at.child("version").errorf("is required with a repository: add a version, or a range for `clusterctl lock` to settle")
		}
	}
}

func checkLocal(at field, path, advice string) {
	if strings.Contains(path, "://") {
		at.errorf("is a URL: %s", advice)
	}
}

// checkRemote never quotes the address, which may hold a password.
func checkRemote(at field, address string, schemes ...string) {
	switch parsed, err := url.Parse(address); {
	case err != nil || parsed.Host == "" || !slices.Contains(schemes, parsed.Scheme):
		at.errorf("is not an address: start it with %s://, and a host", strings.Join(schemes, ":// or "))
	case parsed.User != nil:
		at.errorf("holds a user or a password, which plans and the lock file would show: remove them")
	}
}
