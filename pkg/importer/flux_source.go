package importer

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/importer/internal/tree"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// location is a folder in one of Flux's sources.
type location struct {
	tree     *tree.Tree
	top, dir string
	// rules are the source's own for the files to leave out, and unread says why the tree has no files.
	rules  string
	unread error
}

// locate finds a path in a source. It is on disk if the source is the repository that is being imported.
func (x *flux) locate(ref value, namespace, written string) (location, error) {
	source, name, found := x.find(ref, namespace)
	own := location{tree: x.disk, top: x.Root, dir: x.disk.Inside(x.Root, written)}
	isBootstrap, seemsOwn := ref.get("name").text() == fluxSystem, own.dir != x.Root && x.disk.Exists(own.dir)
	switch {
	case ref.get("kind").text() == "ExternalArtifact":
		return x.locateGenerated(ref.get("name").text(), written)
	case !found && isBootstrap:
		return own, nil
	case !found && seemsOwn:
		x.remark(ref, "%s is not in the repository, and is assumed to be the repository itself", name)
		return own, nil
	case !found:
		return own, fmt.Errorf("its source %s is not in the repository", name)
	}
	spec := x.specIn(source)
	url, revision := spec.get("url").text(), gitRevision(spec.get("ref"))
	own.rules = spec.get("ignore").verbatim()
	x.omit(spec.get("verify"), "clusterctl checks the digest in its lock file, and no signature")
	x.omit(spec.get("include"), "")
	x.omit(spec.get("recurseSubmodules"), "")
	switch follows := revision == cmp.Or(spec.get("ref", "branch").text(), "master"); {
	case isBootstrap, follows && slices.Contains(x.remotes, tree.Canonical(url)) && x.isOwnBranch(revision):
		return own, nil
	case seemsOwn && (len(x.remotes) == 0 && follows || source.kind != "GitRepository"):
		x.remark(spec, "%s is assumed to be the repository that is being imported, which has its paths", name)
		return own, nil
	case source.kind != "GitRepository":
		return own, fmt.Errorf("its source %s is not a git repository: check its files in, and write an entry for them",
			name)
	}
	if spec.get("secretRef").exists() {
		x.remark(spec, credentialsNote)
	}
	t, err := x.remote(url, revision)
	return location{tree: t, top: ".", dir: t.Inside(".", written), rules: own.rules, unread: err}, nil
}

// isOwnBranch reports whether a branch is the one that the cluster's folder is synced from, as far as that is known.
func (x *flux) isOwnBranch(branch string) bool {
	own, known := x.objects[subjectOf("GitRepository", fluxSystem, fluxSystem)]
	return !known || gitRevision(x.specIn(own).get("ref")) == branch
}

func gitRevision(ref value) string {
	name := regexp.MustCompile(`^refs/(heads|tags)/`).ReplaceAllString(ref.get("name").text(), "")
	return cmp.Or(ref.get("commit").text(), name, ref.get("semver").text(), ref.get("tag").text(),
		ref.get("branch").text(), "master")
}

// artifactCopy is a folder that an ArtifactGenerator copies from a source to an artifact.
type artifactCopy struct {
	alias, from, to string
	// isWhole is unset if only some of the folder's files are copied.
	isWhole bool
}

func copyOf(operation map[string]any) (c artifactCopy) {
	c.alias, c.from, _ = strings.Cut(strings.TrimPrefix(nested.String(operation, "from"), "@"), "/")
	c.to = path.Join("/", strings.TrimPrefix(nested.String(operation, "to"), "@artifact"))
	if dir, found := strings.CutSuffix("/"+c.from, "/**"); found {
		c.from = dir
	} else if strings.HasSuffix(c.from, "/") {
		c.to = path.Join(c.to, path.Base(c.from))
	} else {
		return c
	}
	c.isWhole = !strings.ContainsAny(c.from, "*?[{") && operation["exclude"] == nil
	return c
}

func (x *flux) generator(artifact string) (applied, bool) {
	i := slices.IndexFunc(x.generators, func(o applied) bool {
		return nested.Item(nested.List(o.Content, "spec", "artifacts"), "name", artifact) != nil
	})
	if i < 0 {
		return applied{}, false
	}
	return x.generators[i], true
}

// locateGenerated finds the folder that a path in a generated artifact is a copy of.
func (x *flux) locateGenerated(artifact, written string) (location, error) {
	generator, found := x.generator(artifact)
	if !found {
		return location{}, fmt.Errorf("no ArtifactGenerator in the repository names the artifact %s", artifact)
	}
	content := generator.by.scope.substituted(generator.object)
	within := func(at, dir string) bool { return strings.HasPrefix(at+"/", strings.TrimSuffix(dir, "/")+"/") }
	written = path.Join("/", written)
	var origins []artifactCopy
	for _, operation := range nested.Maps(nested.Item(nested.List(content, "spec", "artifacts"), "name", artifact),
		"copy") {
		if c := copyOf(operation); within(written, c.to) || within(c.to, written) {
			origins = append(origins, c)
		}
	}
	if len(origins) != 1 || !origins[0].isWhole {
		return location{}, fmt.Errorf("%s assembles its folder from several files, which a spec cannot do: write an "+
			"entry for those files", generator.object)
	}
	c := origins[0]
	if !within(written, c.to) {
		written = c.to // Flux searches the path, and finds only this copy in it.
	}
	source := nested.Item(nested.List(content, "spec", "sources"), "alias", c.alias)
	if source == nil || source["kind"] == "ExternalArtifact" {
		return location{}, errors.New("its artifact is not made from a repository")
	}
	return x.locate(x.valueOf(generator.File, generator.kind, source), generator.namespace,
		path.Join(c.from, strings.TrimPrefix(written, c.to)))
}

// alwaysIgnored has the YAML files that Flux leaves out of a source unless it is told otherwise.
const alwaysIgnored = ".github/\n.circleci/\n.travis.yml\n.gitlab-ci.yml\nappveyor.yml\n.drone.yml\ncloudbuild.yaml\n" +
	"codeship-services.yml\ncodeship-steps.yml\n.goreleaser.yml\n.sops.yaml\n.flux.yaml\n"

// folderAt lists a folder as Flux does: its kustomization, or else all YAML files and kustomizations below it.
func (x *flux) folderAt(t *tree.Tree, top, dir, ignore string) (*folder, error) {
	f := &folder{tree: t, dir: dir, listing: []part{{Kustomize: dir}}}
	if !t.IsDir(dir) {
		return f, missingFolder(dir, top)
	} else if t.Kustomization(dir) != "" {
		return f, nil
	}
	rules := tree.Ignore{}.With(top, alwaysIgnored)
	addRules := func(dir string) {
		if data, err := t.Read(t.Join(dir, ".sourceignore")); err == nil {
			rules = rules.With(dir, string(data))
		}
	}
	for _, above := range slices.Backward(t.Ancestors(dir)) {
		if t.Contains(top, above) {
			addRules(above)
		}
	}
	rules, f.listing = rules.With(top, ignore), nil
	return f, t.Walk(dir, func(at string, isDir bool) bool {
		switch extension := path.Ext(at); {
		case t.Ignores(rules, at, isDir):
		case isDir && t.Kustomization(at) != "":
			f.listing = append(f.listing, part{Kustomize: at})
		case isDir:
			addRules(at)
			return true
		case extension == ".yaml" || extension == ".yml":
			f.listing = append(f.listing, part{Path: at})
		}
		return false
	})
}

func missingFolder(dir, top string) error {
	return fmt.Errorf("its folder %s does not exist: if the repository's top is not %s, name it with --root", dir, top)
}
