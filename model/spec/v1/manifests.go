package v1

import (
	"cmp"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/upup/suggest"
)

// Manifest is an addon of the user's own. It has exactly one of Path, URL, Chart and Kustomize.
type Manifest struct {
	Switch
	// Name is the addon's name in plans, in status and in dependsOn.
	Name string `json:"name" required:"true"`
	// Tags put the addon into groups, which you can choose with --tag and --skip-tag.
	Tags []string `json:"tags"`
	// Git names a git repository to take the addon from. The path, kustomize or chart.path of the entry is then a path
	// inside that repository.
	Git *Git `json:"git"`
	// Path is a file or a folder of YAML or JSON, relative to the spec's folder unless it is absolute. An entry has
	// exactly one of path, url, chart and kustomize.
	Path string `json:"path"`
	// URL is the http or https address of a file of YAML or JSON.
	URL string `json:"url"`
	// Chart names a Helm chart, either in a repository or on disk.
	Chart *Chart `json:"chart"`
	// Kustomize is the folder of a kustomization, relative to the spec's folder unless it is absolute.
	Kustomize string `json:"kustomize"`
	// Extra lists more local manifests or kustomizations, whose objects belong to the same addon.
	Extra []Extra `json:"extra"`
	// LoadRestrictions can be set to none to let the addon's kustomizations use files outside their folders, as Flux
	// does. It has no effect on a kustomization with a remote base.
	LoadRestrictions string `json:"loadRestrictions" enum:"rootOnly,none"`
	// Vars sets variables for this entry and its files only. They override all other variables.
	Vars map[string]any `json:"vars"`
	// Namespace is the namespace of the objects that do not give one. For a chart, it is also the release's namespace.
	Namespace string `json:"namespace"`
	// CreateNamespace creates the entry's namespace if it does not exist and no addon contains it. If someone else
	// created the namespace, clusterctl does not take it over.
	CreateNamespace bool `json:"createNamespace"`
	// ReleaseName is the name of the release, which the chart sees as .Release.Name. It defaults to the entry's name.
	ReleaseName string `json:"releaseName"`
	// ValuesFiles lists the chart's values files. A later file overrides an earlier one.
	ValuesFiles []string `json:"valuesFiles"`
	// ValuesFrom lists ConfigMaps and Secrets in the entry's namespace to read the chart's values from. They override
	// valuesFiles.
	ValuesFrom []ValuesSource `json:"valuesFrom"`
	// Values sets the chart's values, as a Helm values file would. They override valuesFiles and valuesFrom.
	Values Values `json:"values" booleans:"yaml1.1"`
	// Hooks says whether objects with a helm.sh/hook annotation run as hooks. It is true by default for a chart. If it
	// is false, those objects are left out.
	Hooks *bool `json:"hooks"`
	// AlwaysInstall renders the chart every time as a first install, as helm template and Argo CD do. Both its install
	// hooks and its upgrade hooks then run at each change.
	AlwaysInstall bool `json:"alwaysInstall"`
	// Wait can be set to false if the addon's pods cannot become ready until a hook has run. The addon's post-install
	// and post-upgrade hooks, and the addons that depend on it, then start as soon as its objects are written.
	Wait *bool `json:"wait"`
	// Substitute says whether variables are replaced in the entry's objects or, for a chart, in its valuesFiles. Use
	// true to replace ${vars.NAME}, flux to replace ${NAME} as Flux does, and false to keep such text as it is. If it
	// is not set, a reference to one of the spec's variables is an error.
	Substitute string `json:"substitute" enum:"true,false,flux"`
	// EncryptedValues says what happens to a Secret's value that is itself a file encrypted by SOPS: decrypt stores
	// its plain text, and keep stores the ciphertext. If it is not set, such a value is an error.
	EncryptedValues string `json:"encryptedValues" enum:"decrypt,keep"`
	// DependsOn names the addons, your own or built-in ones, that must be ready before this addon is applied.
	DependsOn []string `json:"dependsOn"`
	// Exclude selects objects to leave out, as if the source did not have them.
	Exclude []ObjectSelector `json:"exclude"`
	// Patches change the addon's objects. They are applied in order, after exclude.
	Patches []Patch `json:"patches"`
	// Protect selects objects that clusterctl must never delete or replace. To lift the protection, remove it here and
	// apply the spec while it still has the object.
	Protect []ObjectSelector `json:"protect"`
	// RestartOnChange restarts the addon's workloads when a ConfigMap or Secret that they use is changed by the spec.
	RestartOnChange bool `json:"restartOnChange"`
	// Timeout is how long the addon's hooks and objects may take to become ready, such as 90s or 15m. The time that it
	// waits for other addons does not count. It defaults to the run's --timeout.
	Timeout string `json:"timeout"`
	// Suspend leaves the addon exactly as it is: no run changes, prunes or deletes its objects.
	Suspend bool `json:"suspend"`
}

// The values of [Manifest.Substitute].
const (
	SubstituteVars    = "true"
	SubstituteNothing = "false"
	SubstituteFlux    = "flux"
)

// The values of [Manifest.EncryptedValues].
const (
	DecryptValues = "decrypt"
	KeepValues    = "keep"
)

// Substitutes reports whether variables are replaced in the entry's files.
func (m *Manifest) Substitutes() bool { return m.Substitute != "" && m.Substitute != SubstituteNothing }

// Tagged returns the names of the entries of manifests that have any of the tags.
func (s *ClusterSpec) Tagged(tags ...string) (names []string) {
	for _, m := range s.Manifests {
		if slices.ContainsFunc(m.Tags, func(tag string) bool { return slices.Contains(tags, tag) }) {
			names = append(names, m.Name)
		}
	}
	return names
}

// Git is a commit of a git repository.
type Git struct {
	Switch
	// URL is the repository's https or ssh address.
	URL string `json:"url" required:"true"`
	// Ref is a branch, a tag, a full commit hash, or a range such as ^1.4 over the tags. It defaults to the
	// repository's default branch. `clusterctl lock` pins it to a commit.
	Ref string `json:"ref"`
}

// Extra is a further source of an addon. It has exactly one of its fields.
type Extra struct {
	// Path is a file or a folder of YAML or JSON, relative to the spec's folder unless it is absolute.
	Path string `json:"path"`
	// Kustomize is the folder of a kustomization, relative to the spec's folder unless it is absolute.
	Kustomize string `json:"kustomize"`
}

// AddonTimeouts returns the timeout of each entry that has its own.
func (s *ClusterSpec) AddonTimeouts() map[string]time.Duration {
	timeouts := map[string]time.Duration{}
	for _, entry := range s.Manifests {
		if timeout, err := time.ParseDuration(entry.Timeout); err == nil {
			timeouts[entry.Name] = timeout
		}
	}
	return timeouts
}

// Chart is a Helm chart on disk, or in a repository.
type Chart struct {
	// Path is a chart's folder or archive, relative to the spec's folder unless it is absolute. Use it instead of
	// repository, name and version.
	Path string `json:"path"`
	// Repository is the address of a chart repository, or oci://HOST/PATH for a registry.
	Repository string `json:"repository"`
	// Name is the chart's name in the repository.
	Name string `json:"name"`
	// Version is an exact version, or a range such as ^4.2. `clusterctl lock` pins a range to one version.
	Version string `json:"version"`
}

// Values are a chart's values, as JSON values. A nil one removes the chart's default.
type Values map[string]any

// ObjectSelector picks objects of an addon. It is an error if it matches none.
type ObjectSelector struct {
	// Kind is the objects' kind, such as Deployment or, with its group, Deployment.apps.
	Kind string `json:"kind" required:"true"`
	// Name selects only the objects of that name. Without it, all objects of the kind are selected.
	Name string `json:"name"`
	// Namespace selects only the objects in that namespace.
	Namespace string `json:"namespace"`
}

func (c *Cluster) validateManifests(at field.Field) {
	manifests := c.Spec.Manifests
	if len(manifests) > 0 {
		c.needsKubernetes(at)
	}
	builtIn := map[string]bool{} // whether each is on
	for name, section := range c.Spec.Addons.all() {
		builtIn[name] = !section.IsNil()
	}
	position := map[string]int{}
	for i, manifest := range manifests {
		name := at.Index(i).Child("name")
		checkLabel(name, manifest.Name)
		if first, taken := position[manifest.Name]; taken {
			name.Errorf("%q is already the name of the manifest on line %s: choose another", manifest.Name,
				at.Index(first).LineFrom(name))
		} else if builtIn[manifest.Name] {
			name.Errorf("%q is the name of a built-in addon that is on: choose another", manifest.Name)
		} else if manifest.Name != "" {
			position[manifest.Name] = i
		}
		if manifest.Namespace != "" {
			checkLabel(at.Index(i).Child("namespace"), manifest.Namespace)
		}
		for j, tag := range manifest.Tags {
			if tag == "" || len(validation.IsValidLabelValue(tag)) > 0 {
				at.Index(i).Child("tags").Index(j).Errorf(
					"%q is not a valid tag: use at most 63 letters, digits and inner dots, hyphens and underscores",
					tag)
			}
		}

		if timeout, err := time.ParseDuration(manifest.Timeout); manifest.Timeout != "" &&
			(err != nil || timeout <= 0) {
			at.Index(i).Child("timeout").Errorf(
				"%q is not a positive duration: write it with a unit, such as 90s or 15m",
				manifest.Timeout)
		}
		manifest.validateSource(at.Index(i))
		for j, patch := range manifest.Patches {
			patch.validate(at.Index(i).Child("patches").Index(j))
		}
	}
	known := slices.Concat(slices.Sorted(maps.Keys(position)), slices.Sorted(maps.Keys(builtIn)))
	for i, manifest := range manifests {
		for j, name := range manifest.DependsOn {
			dependency := at.Index(i).Child("dependsOn").Index(j)
			_, isManifest := position[name]
			on, isBuiltIn := builtIn[name]
			switch {
			case name == manifest.Name:
				dependency.Errorf("a manifest cannot depend on itself: remove %q", name)
			case isManifest || on:
			case isBuiltIn:
				dependency.Errorf("the addon %s is off: add it to spec.addons, or remove it here", name)
			case !at.Full():
				dependency.Errorf("no manifest or addon is named %q: %s", name, suggest.Remedy(name, known))
			}
		}
	}
}

func (m *Manifest) validateSource(at field.Field) {
	var keys []string
	for key, given := range map[string]bool{"path": m.Path != "", "url": m.URL != "", "chart": m.Chart != nil,
		"kustomize": m.Kustomize != ""} {
		if given || at.Child(key).IsRefused() {
			keys = append(keys, key)
		}
	}
	if slices.Sort(keys); len(keys) == 0 {
		at.Errorf("has no source: add one of path, url, chart and kustomize")
	} else if len(keys) > 1 {
		at.Errorf("has %s, but an addon takes one source: keep one, or make a separate entry for each",
			strings.Join(keys, " and "))
	}
	checkLocal(at.Child("path"), m.Path, "write url in place of path")
	checkLocal(at.Child("kustomize"), m.Kustomize, "name the repository in git, and give the folder inside it")
	if m.Git != nil {
		m.validateGit(at)
	}
	for i, extra := range m.Extra {
		at := at.Child("extra").Index(i)
		if (extra.Path == "") == (extra.Kustomize == "") {
			at.Errorf("must have exactly one of path and kustomize")
		}
		checkLocal(at.Child("path"), extra.Path,
			"an extra source must be on disk, so give this one an entry of its own")
		checkLocal(at.Child("kustomize"), extra.Kustomize,
			"an extra source must be on disk, so give this one an entry of its own")
	}
	if m.URL != "" {
		checkRemote(at.Child("url"), m.URL, "http", "https")
	}
	if m.CreateNamespace && m.Namespace == "" {
		at.Child("createNamespace").Errorf("has no namespace to create: add namespace")
	}
	if m.Chart != nil {
		m.Chart.validate(at.Child("chart"))
		m.validateRelease(at)
		return
	}
	for _, key := range []string{"releaseName", "alwaysInstall", "valuesFiles", "valuesFrom", "values"} {
		if at.Child(key).IsSet() {
			at.Child(key).Errorf("is only for a chart: remove it")
		}
	}
}

func (m *Manifest) validateGit(at field.Field) {
	if err := sources.CheckGitURL(m.Git.URL); err != nil {
		at.Child("git.url").Errorf("%v", err)
	} else if parsed, err := url.Parse(m.Git.URL); err == nil {
		if _, hasPassword := parsed.User.Password(); hasPassword || parsed.RawQuery+parsed.Fragment != "" {
			at.Child("git.url").Errorf("holds a password or a query: leave credentials to git, and put the ref in ref")
		}
	}
	if err := sources.CheckGitRef(m.Git.Ref); err != nil {
		at.Child("git.ref").Errorf("%v", err)
	}
	paths := map[string]string{"path": m.Path, "kustomize": m.Kustomize}
	if m.Chart != nil {
		paths["chart.path"] = m.Chart.Path
	}
	if m.URL != "" || m.Chart != nil && m.Chart.Path == "" {
		at.Child("git").Errorf("works only with path, kustomize or chart.path: remove it or, if a layer sets it, " +
			"write `git: {enabled: false}`")
	}
	for key, inside := range paths {
		if inside != "" && !filepath.IsLocal(inside) {
			at.Child(key).Errorf("leads out of the git repository: give a path from its top folder")
		}
	}
}

// maxReleaseName is Helm's limit, which leaves charts ten characters for the suffixes of their objects' names.
const maxReleaseName = 53

func (m *Manifest) validateRelease(at field.Field) {
	if len(cmp.Or(m.ReleaseName, m.Name)) > maxReleaseName ||
		m.ReleaseName != "" && len(validation.IsDNS1123Subdomain(m.ReleaseName)) > 0 {
		at.Child("releaseName").Errorf(
			"%q cannot name a release: set one of at most %d lower-case letters, digits and inner hyphens or dots",
			cmp.Or(m.ReleaseName, m.Name), maxReleaseName)
	}
	for i, source := range m.ValuesFrom {
		source.validate(at.Child("valuesFrom").Index(i))
	}
	for i, file := range m.ValuesFiles {
		if file == "" {
			at.Child("valuesFiles").Index(i).Errorf("is empty: remove it")
		}
		checkLocal(at.Child("valuesFiles").Index(i), file, "download the file and give its path")
	}
}

func (c *Chart) validate(at field.Field) {
	switch {
	case c.Path != "" && *c != Chart{Path: c.Path}:
		at.Errorf("has a path, so it takes no repository, name or version: remove either the path or those fields")
	case c.Path != "":
		checkLocal(at.Child("path"), c.Path, "give repository, name and version in place of path")
	case c.Repository == "" && c.Name != "":
		at.Child("repository").Errorf("is missing: give the https:// or oci:// address that has the chart %q, or "+
			"replace all three fields by a path", c.Name)
	case c.Repository == "":
		at.Errorf("names no chart: add path, or repository, name and version")
	default:
		checkRemote(at.Child("repository"), c.Repository, "http", "https", "oci")
		if c.Name == "" {
			at.Child("name").Errorf("is required with a repository: add the chart's name")
		}
		if c.Version == "" {
			at.Child("version").Errorf(
				"is required with a repository: add a version, or a range that `clusterctl lock` resolves")
		}
	}
}

func checkLocal(at field.Field, path, advice string) {
	if strings.Contains(path, "://") {
		at.Errorf("is a URL: %s", advice)
	}
}

// checkRemote never quotes the address, which may hold a password.
func checkRemote(at field.Field, address string, schemes ...string) {
	switch parsed, err := url.Parse(address); {
	case err != nil || parsed.Host == "" || !slices.Contains(schemes, parsed.Scheme):
		at.Errorf("is not an address: start it with %s://, and a host", strings.Join(schemes, ":// or "))
	case parsed.User != nil:
		at.Errorf("holds a user or a password, which plans and the lock file would show: remove them")
	}
}
