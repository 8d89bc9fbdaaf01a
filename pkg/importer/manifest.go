package importer

import (
	"cmp"
	"maps"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/pkg/fetch"
	"github.com/clusterctl/clusterctl/pkg/importer/internal/tree"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// manifest is an entry of manifests, as it is printed, and what is known of it besides.
type manifest struct {
	Name             string     `yaml:"name"`
	Tags             []string   `yaml:"tags,omitempty"`
	Namespace        string     `yaml:"namespace,omitempty"`
	CreateNamespace  bool       `yaml:"createNamespace,omitempty"`
	ReleaseName      string     `yaml:"releaseName,omitempty"`
	Git              *gitRef    `yaml:"git,omitempty"`
	Own              part       `yaml:",inline"`
	Chart            *chartRef  `yaml:"chart,omitempty"`
	ValuesFiles      []string   `yaml:"valuesFiles,omitempty"`
	ValuesFrom       []valueRef `yaml:"valuesFrom,omitempty"`
	Values           freeform   `yaml:"values,omitempty"`
	Extra            []part     `yaml:"extra,omitempty"`
	LoadRestrictions string     `yaml:"loadRestrictions,omitempty"`
	Substitute       string     `yaml:"substitute,omitempty"`
	Vars             freeform   `yaml:"vars,omitempty"`
	EncryptedValues  string     `yaml:"encryptedValues,omitempty"`
	AlwaysInstall    bool       `yaml:"alwaysInstall,omitempty"`
	Hooks            *bool      `yaml:"hooks,omitempty"`
	Wait             *bool      `yaml:"wait,omitempty"`
	Timeout          string     `yaml:"timeout,omitempty"`
	DependsOn        []string   `yaml:"dependsOn,omitempty"`
	Exclude          []selector `yaml:"exclude,omitempty"`
	Patches          []patch    `yaml:"patches,omitempty"`
	Protect          []selector `yaml:"protect,omitempty"`
	Suspend          bool       `yaml:"suspend,omitempty"`

	// subject names what the entry stands for, such as "HelmRelease shop/db", and from is its place.
	subject string
	from    value
	// needs are the entries that it was told to wait for. after are those that it should, unless that makes a cycle.
	needs, after []*manifest
	// files are to be written for it, and fixes say what a person must add.
	files []File
	fixes []string
	// merged are the values of its files so far.
	merged map[string]any
}

type gitRef struct {
	URL string `yaml:"url"`
	Ref string `yaml:"ref,omitempty"`
}

type part struct {
	Path      string `yaml:"path,omitempty"`
	Kustomize string `yaml:"kustomize,omitempty"`
}

type chartRef struct {
	Path       string `yaml:"path,omitempty"`
	Repository string `yaml:"repository,omitempty"`
	Name       string `yaml:"name,omitempty"`
	Version    string `yaml:"version,omitempty"`
}

type valueRef struct {
	ConfigMap  string `yaml:"configMap,omitempty"`
	Secret     string `yaml:"secret,omitempty"`
	Key        string `yaml:"key,omitempty"`
	TargetPath string `yaml:"targetPath,omitempty"`
	Optional   bool   `yaml:"optional,omitempty"`
}

type selector struct {
	Kind      string `yaml:"kind"`
	Name      string `yaml:"name,omitempty"`
	Namespace string `yaml:"namespace,omitempty"`
}

type patch struct {
	Target    selector   `yaml:",inline"`
	Patch     freeform   `yaml:"patch,omitempty"`
	JSONPatch []freeform `yaml:"jsonPatch,omitempty"`
}

// freeform is JSON that reads back the same by YAML 1.1 and 1.2.
type freeform map[string]any

func (f freeform) MarshalYAML() (any, error) { return valuesNode(map[string]any(f)), nil }

// withoutCredentials keeps only the user of an ssh address, which is no secret.
func withoutCredentials(address string) string {
	scheme, _ := sources.GitHost(address)
	parsed, err := url.Parse(address)
	switch {
	case scheme != "ssh":
		return fetch.Public(address)
	case err != nil || parsed.User == nil:
		return address
	}
	parsed.User = url.User(parsed.User.Username())
	return parsed.String()
}

func (e *manifest) useTree(t *tree.Tree) {
	if t.URL != "" {
		e.Git = &gitRef{t.URL, t.Ref}
	}
}

// takesExtra reports whether other objects can join a chart's entry, without being picked by what is meant for the
// chart.
func (e *manifest) takesExtra() bool {
	return e.Chart != nil && !slices.ContainsFunc(e.Exclude, func(s selector) bool { return s.Name == "" }) &&
		!slices.ContainsFunc(e.Patches, func(p patch) bool { return p.Target.Name == "" })
}

func (e *manifest) setRelease(name string) {
	if name != e.Name {
		e.ReleaseName = name
	}
}

// useChart points an entry at a chart in a repository or a registry.
func (m *migration) useChart(e *manifest, repository, name, version string) {
	if repository != fetch.Public(repository) {
		m.remark(e.from, credentialsNote)
	}
	if repository = strings.TrimRight(fetch.Public(repository), "/"); strings.HasPrefix(repository, "oci://") {
		repository, name = path.Split(strings.TrimRight(repository+"/"+name, "/"))
	}
	e.Chart = &chartRef{Repository: strings.TrimRight(repository, "/"), Name: name, Version: cmp.Or(version, "*")}
	if (fetch.Source{Repository: repository, Version: e.Chart.Version}).IsRange() {
		m.remark(e.from, "the chart's version is a range, and `clusterctl lock` takes the newest in it: write the "+
			"version that is running, or the adoption may be an upgrade")
	}
}

const credentialsNote = "the source needs credentials, which no spec holds: give them to `helm repo add`, " +
	"`helm registry login` or git, where clusterctl finds them"

// write adds a file for an entry's values, and returns its path.
func (m *migration) write(e *manifest, data []byte) string {
	name := e.Name
	if len(e.files) > 0 {
		name += "." + strconv.Itoa(len(e.files)+1)
	}
	name = path.Join(m.Out, "values", name+".yaml")
	e.files = append(e.files, File{name, data})
	return name
}

// addValuesFile points an entry at a values file. One in another repository is copied, since values are read from disk.
func (m *migration) addValuesFile(e *manifest, t *tree.Tree, file string) {
	data, err := t.Read(file)
	switch {
	case t.URL == "" && err != nil:
		m.remark(e.from, "the values file %v: put it there before you use the spec", err)
	case err != nil:
		e.fix("add a copy of %s from %s to valuesFiles", file, t.URL)
		return
	case t.URL != "":
		m.remark(e.from, "a values file of %s was copied, and will not follow that repository", t.URL)
		file = m.write(e, data)
	}
	e.include(file, data)
}

func (e *manifest) include(file string, data []byte) {
	values, _ := loader.LoadValues(strings.NewReader(string(data))) // Validation reports a file that is not YAML.
	e.ValuesFiles, e.merged = append(e.ValuesFiles, file), loader.MergeMaps(e.merged, values)
}

// addValues lays values over an entry's others. They go to a file, as they may hold passwords and the spec is printed.
func (m *migration) addValues(e *manifest, values map[string]any) {
	if len(values) > 0 {
		data, _ := encode(valuesNode(values)) // It writes to memory.
		e.include(m.write(e, data), data)
	}
}

// assignment is an argument of Helm's --set, or of one of its relatives.
type assignment struct {
	from  value
	text  string
	parse func(text string, into map[string]any) error
}

func setFile(content []byte) func(string, map[string]any) error {
	return func(text string, into map[string]any) error {
		return strvals.ParseIntoFile(text, into, func([]rune) (any, error) { return string(content), nil })
	}
}

// addAssignments lays values and then assignments over an entry's files. An assignment to an item of a list keeps the
// rest of that list, which a values file cannot say, so the whole list is written.
func (m *migration) addAssignments(e *manifest, values map[string]any, assignments []assignment) {
	all, _ := nested.Copy(loader.MergeMaps(e.merged, values), true).(map[string]any)
	set := map[string]any{}
	for _, a := range assignments {
		if a.parse(a.text, all) != nil || a.parse(a.text, set) != nil { // The error quotes the value.
			e.fix("%s is not in the syntax of Helm's --set: add it to the values", a.from.path)
		}
	}
	var takeLists func(set, all map[string]any)
	takeLists = func(set, all map[string]any) {
		for key, item := range maps.All(set) {
			if _, isList := item.([]any); isList {
				set[key] = all[key]
			} else {
				takeLists(nested.AsMap(item), nested.AsMap(all[key]))
			}
		}
	}
	takeLists(set, all)
	if paths := largeIntegers(set, ""); len(paths) > 0 {
		m.remark(e.from, "when a number of a million or more comes from a values file, templates print it like "+
			"1e+06: if the preview shows that, quote %s", strings.Join(paths, ", "))
	}
	m.addValues(e, loader.MergeMaps(values, set))
}

// selectors returns the fewest that pick some of the objects. With others, the entry has more objects than are known.
func selectors(objects []object, pick func(object) bool, others bool) (picked []selector) {
	var kept []object
	for _, o := range objects {
		if !pick(o) {
			kept = append(kept, o)
		}
	}
	for _, o := range objects {
		if !pick(o) {
			continue
		}
		s := selector{Kind: o.kind}
		clashes := func(same func(object) bool) bool {
			return slices.ContainsFunc(kept, func(other object) bool { return other.kind == o.kind && same(other) })
		}
		if others || clashes(func(object) bool { return true }) {
			s.Name = o.name
		}
		if clashes(func(other object) bool { return other.name == o.name && other.group != o.group }) {
			s.Kind += "." + o.group
		}
		if clashes(func(other object) bool { return other.name == o.name && other.group == o.group }) {
			s.Namespace = o.namespace
		}
		if !slices.Contains(picked, s) {
			picked = append(picked, s)
		}
	}
	return picked
}

// contentOf returns a node as JSON values.
func contentOf(node *yaml.Node) (content any) {
	switch {
	case node == nil:
	case node.Kind == yaml.MappingNode:
		fields := map[string]any{}
		for pair := range slices.Chunk(node.Content, 2) {
			fields[pair[0].Value] = contentOf(pair[1])
		}
		return fields
	case node.Kind == yaml.SequenceNode:
		items := []any{}
		for _, item := range node.Content {
			items = append(items, contentOf(item))
		}
		return items
	case node.Decode(&content) != nil:
		return node.Value
	}
	return content
}
