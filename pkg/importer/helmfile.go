package importer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/clusterctl/clusterctl/pkg/fetch/helmconfig"
	"github.com/clusterctl/clusterctl/pkg/importer/internal/tree"
	"github.com/clusterctl/clusterctl/upup/nested"
)

const buildAdvice = "import the output of `helmfile --environment NAME build --embed-values` instead"

// HelmfileInput is a helmfile, or what `helmfile build` has printed.
type HelmfileInput struct {
	File
	// Dir is where the file's paths start.
	Dir string
	// Context picks the releases of one kubeContext.
	Context string
	// Repositories are those that Helm knows, which a helmfile may use without naming them.
	Repositories []helmconfig.Repository
}

// helmfile is the state of an import from helmfile.
type helmfile struct {
	*migration
	in       HelmfileInput
	releases []*helmfileRelease
	// origins has the files on disk by their content, once that is needed.
	origins map[string][]string
	// chosen is set once it is known which kubeContext is imported.
	chosen bool
}

// state is one helmfile, with its bases and its parts laid over one another.
type state struct {
	value
	name, dir              string
	isBuilt                bool
	repositories, releases []value
}

// Helmfile returns the spec for the releases of a helmfile. It runs nothing, so helmfile must render any templates.
func Helmfile(ctx context.Context, input HelmfileInput, in Workspace, options Options) (*Result, error) {
	m, err := newMigration(ctx, in, options)
	if err != nil {
		return nil, err
	}
	h := &helmfile{migration: m, in: input, chosen: input.Context != ""}
	m.kubeContext = input.Context
	err = h.readFile(input.File, input.Dir, nil)
	if err = cmp.Or(err, errors.Join(m.errs...)); err != nil {
		// One such error is enough, since all have the same remedy.
		if place := regexp.MustCompile(`(?m)^(.*?): (holds a template|must be a single value: if)`).
			FindStringSubmatch(err.Error()); place != nil {
			err = fmt.Errorf("%s is a template: %s", place[1], buildAdvice)
		}
		return nil, err
	}
	h.linkReleases()
	return m.finish("release")
}

func (h *helmfile) parse(file File) ([]value, error) {
	documents, err := h.documents(file)
	if bytes.Contains(file.Data, []byte("{{")) && (err != nil || strings.HasSuffix(file.Name, ".gotmpl")) {
		return nil, errors.Join(err, fmt.Errorf("%s has templates: %s", file.Name, buildAdvice))
	}
	if i := slices.IndexFunc(documents, func(v value) bool { return !v.is(yaml.MappingNode) }); i >= 0 {
		return nil, errors.New(documents[i].say("this is not a helmfile, which is a mapping with releases in it"))
	}
	return documents, err
}

// open reads a file that another names. above has the files on the way to it.
func (h *helmfile) open(name string, above []string) (File, error) {
	const deepest = 20
	if slices.Contains(above, name) || len(above) > deepest || !h.count() {
		return File{}, fmt.Errorf("%s includes itself, or the limit of %d levels is passed: remove it from %s", name,
			deepest, above[len(above)-1])
	}
	data, err := h.disk.Read(name)
	return File{name, data}, err
}

func (h *helmfile) readFile(file File, dir string, above []string) error {
	documents, err := h.parse(file)
	if err != nil {
		return err
	}
	if documents[0].peek("filepath").exists() {
		h.readBuilt(file, dir, documents)
		return nil
	}
	above = append(slices.Clip(above), file.Name)
	s, err := h.layer(documents, dir, above)
	if err != nil {
		return err
	}
	s.name = path.Base(file.Name)
	for _, item := range s.get("helmfiles").items() {
		if item.is(yaml.MappingNode) {
			if item.peek("selectors").exists() || item.peek("values").exists() {
				return errors.New(item.say("has selectors or values: %s", buildAdvice))
			}
			item = item.get("path")
		}
		names := h.disk.Glob(h.disk.Join(dir, item.text()))
		if len(names) == 0 {
			return errors.New(item.say("names no file on disk: if it is remote, %s", buildAdvice))
		}
		for _, name := range names {
			nested, err := h.open(name, above)
			if err == nil {
				err = h.readFile(nested, path.Dir(name), above)
			}
			if err != nil {
				return err
			}
		}
	}
	if others := slices.DeleteFunc(s.get("environments").mapKeys(), func(name string) bool {
		return name == "default"
	}); len(others) > 0 {
		h.remark(s.value, "the default environment is imported: for %s, %s", strings.Join(others, " or "), buildAdvice)
	}
	h.addState(s)
	return nil
}

// layer merges the parts of a file. A part's lists follow those of its bases, and replace those of an earlier part.
func (h *helmfile) layer(documents []value, dir string, above []string) (s state, _ error) {
	s.value, s.dir = value{c: h.conversion}, dir
	for _, document := range documents {
		var repositories, releases []value
		for _, written := range document.get("bases").texts() {
			file, err := h.open(h.disk.Join(dir, written), above)
			var parts []value
			if err == nil {
				parts, err = h.parse(file)
			}
			var base state
			if err == nil {
				base, err = h.layer(parts, dir, append(slices.Clip(above), file.Name))
			}
			if err != nil {
				return s, err
			}
			s.value = s.under(base.value)
			repositories, releases = append(repositories, base.repositories...), append(releases, base.releases...)
		}
		s.value = s.under(document)
		if repositories = append(repositories, document.get("repositories").items()...); repositories != nil {
			s.repositories = repositories
		}
		if releases = append(releases, document.get("releases").items()...); releases != nil {
			s.releases = releases
		}
	}
	return s, nil
}

// readBuilt reads what helmfile has printed: a document for each file, after a comment that says where that is.
func (h *helmfile) readBuilt(file File, dir string, documents []value) {
	comments := regexp.MustCompile(`(?m)^#\s+Source: (.*?)\s*$`).FindAllSubmatch(file.Data, -1)
	for i, document := range documents {
		s := state{value: document, name: path.Base(document.get("filepath").text()), dir: dir, isBuilt: true,
			repositories: document.get("repositories").items(), releases: document.get("releases").items()}
		if len(comments) == len(documents) {
			if own := h.disk.Join(dir, path.Dir(string(comments[i][1]))); h.disk.IsDir(own) {
				s.dir = own
			}
		}
		s.ignore("helmfiles", "bases", "environments")
		h.addState(s)
	}
}

func (h *helmfile) addState(s state) {
	for _, release := range s.releases {
		if h.count() {
			h.addRelease(s, release)
		}
	}
	s.ignore("templates", "values", "renderedvalues", "helmBinary", "kustomizeBinary", "commonLabels",
		"missingFileHandler", "lockFilePath", "helmDefaults")
	h.omit(s.get("hooks"), hooksReason)
	h.omitRest(s.value, s.peek("helmDefaults"))
}

const hooksReason = "a spec runs no program"

// environment returns the values that a release's condition is read from.
func (h *helmfile) environment(s state) (values map[string]any) {
	if s.isBuilt {
		return s.get("renderedvalues").mapping()
	}
	for _, item := range slices.Concat(s.get("values").items(), s.get("environments", "default", "values").items()) {
		more := nested.AsMap(item.content())
		if !item.is(yaml.MappingNode) {
			documents, err := h.disk.Documents(h.disk.Join(s.dir, item.text()))
			if err != nil || strings.HasSuffix(item.text(), ".gotmpl") {
				item.fail("cannot be read as plain values: %s", buildAdvice)
			} else if len(documents) > 0 {
				more = documents[0].Content
			}
		}
		values = loader.MergeMaps(values, more)
	}
	return values
}

// origin returns the file that helmfile has embedded some values from, or "" if that is not certain. An encrypted file
// is known by its MAC.
func (h *helmfile) origin(s state, values map[string]any) string {
	key := func(values map[string]any) string {
		data, _ := encode(valuesNode(values)) // It writes to memory.
		mac := nested.String(values, "sops", "mac")
		return cmp.Or(mac[strings.Index(mac, ",")+1:], string(data))
	}
	if h.origins == nil {
		h.origins = map[string][]string{}
		top, left := cmp.Or(h.Root, h.disk.Checkout(s.dir).Top, h.in.Dir), 20_000
		_ = h.disk.Walk(top, func(at string, isDir bool) bool { // What cannot be read is not found.
			if left--; !isDir && left > 0 && regexp.MustCompile(`\.(ya?ml|json|enc|sops)$`).MatchString(at) {
				if documents, err := h.disk.Documents(at); err == nil && len(documents) == 1 {
					h.origins[key(documents[0].Content)] = append(h.origins[key(documents[0].Content)], at)
				}
			}
			return left > 0 && !h.disk.Contains(h.Out, at)
		})
	}
	if files := h.origins[key(values)]; len(files) == 1 || len(files) > 1 && values["sops"] != nil {
		return files[0]
	}
	return ""
}

// lockedVersion returns the version that helmfile's lock file has for a chart, or else the one that is asked for.
func (h *helmfile) lockedVersion(s state, chart chartRef) string {
	name := regexp.MustCompile(`(\.ya?ml)?(\.gotmpl)?$`).ReplaceAllString(s.name, "") + ".lock"
	documents, _ := h.disk.Documents(h.disk.Join(s.dir, cmp.Or(s.peek("lockFilePath").text(), name))) // It is optional.
	for _, document := range documents {
		for _, locked := range nested.Maps(document.Content, "dependencies") {
			if version := nested.String(locked, "version"); locked["name"] == path.Base(chart.Name) &&
				allows(chart.Version, version) {
				return version
			}
		}
	}
	return chart.Version
}

// plainFolder returns a folder of manifests or a kustomization, of which helmfile makes a chart.
func plainFolder(t *tree.Tree, dir string) (p part, isPlain bool) {
	switch {
	case !t.IsDir(dir) || t.Exists(t.Join(dir, "Chart.yaml")):
		return p, false
	case t.Kustomization(dir) != "":
		return part{Kustomize: dir}, true
	}
	return part{Path: dir}, true
}
