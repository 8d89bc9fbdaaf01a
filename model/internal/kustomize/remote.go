package kustomize

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/clusterctl/clusterctl/model/internal/encrypted"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/model/sources"
)

// The library sees each remote as if it were on disk: a repository in a numbered folder under repositoriesFolder, and
// a file under downloadsFolder beside the kustomization that names it.
const (
	repositoriesFolder = "/.clusterctl-repositories/"
	downloadsFolder    = ".clusterctl-downloads"
	maxRemotes         = 200
)

// repository is a commit that a remote base is in.
type repository struct {
	remote sources.Remote
	files  fs.FS
}

// remote matches what the library would download, or clone with git.
var remote = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^(https?:|ssh://|file://|git::|github\.com[/:]|[a-z][a-z0-9-]*@.*[/:])`)
})

// isURL reports whether the library would download a file of this name.
func isURL(written string) bool {
	scheme, _, found := strings.Cut(strings.ToLower(written), ":")
	return found && (scheme == "http" || scheme == "https")
}

// public leaves out the parts of an address that may hold a token.
func public(address string) string {
	address, _, _ = strings.Cut(regexp.MustCompile(`//[^/]*@`).ReplaceAllString(address, "//"), "?")
	return address
}

// Fetch asks for every remote that the kustomization in a folder needs, and builds nothing.
func Fetch(ctx context.Context, r *reader.Reader, at reader.Path, from Remotes) error {
	s, err := newSource(r, at, from)
	if err != nil {
		return err
	}
	return s.fetchAll(ctx)
}

func (s *source) fetchAll(ctx context.Context) error {
	return untilCancelled(ctx, func() error { return s.fetchBelow(ctx, s.root, map[string]bool{}) })
}

func (s *source) fetchBelow(ctx context.Context, dir string, seen map[string]bool) error {
	dir, err := s.resolve(dir)
	if err != nil || seen[dir] || !s.isDir(dir) {
		return nil //nolint:nilerr // The build says what is wrong with a path.
	}
	seen[dir] = true
	for _, base := range konfig.RecognizedKustomizationFileNames() {
		name := path.Join(dir, base)
		if _, err := s.resolve(name); err != nil {
			continue
		}
		file, err := s.read(name)
		if err == nil {
			err = reader.CheckYAML(s.locate(name), file.StandIn)
		}
		if err != nil {
			return err
		}
		var k types.Kustomization
		if err := k.Unmarshal(file.StandIn); err != nil {
			return s.errorf("%s: %w", s.locate(name).Shown, err)
		}
		k.FixKustomization()
		if _, err := s.localize(ctx, name, &k); stops(err) {
			return err
		}
		for _, written := range slices.Concat(folderLists(&k)...) {
			if err := s.fetchBelow(ctx, sources.Join(dir, written), seen); err != nil {
				return err
			}
		}
	}
	return nil
}

// stops reports an error after which no more remotes are asked for.
func stops(err error) bool { return err != nil && !errors.Is(err, sources.ErrOffline) }

// folderLists returns the lists whose items may be folders, and so git repositories.
func folderLists(k *types.Kustomization) [][]string {
	return [][]string{k.Resources, k.Components, k.Generators, k.Transformers, k.Validators}
}

// localize fetches the remotes that a kustomization names, and puts paths in their place.
func (s *source) localize(ctx context.Context, name string, k *types.Kustomization) (changed bool, err error) {
	dir := path.Dir(name)
	replace := func(written *string, with func(context.Context, string, string) (string, error)) {
		if stops(err) {
			return
		}
		local, cause := with(ctx, dir, *written)
		if cause != nil {
			err = s.errorf("%s names %s: %w", s.locate(name).Shown, public(*written), cause)
		} else if local != *written {
			*written, changed = local, true
		}
	}
	for _, list := range folderLists(k) {
		for i := range list {
			replace(&list[i], s.localBase)
		}
	}
	file := func(written *string) { replace(written, s.localFile) }
	files := [][]string{k.Crds, k.Configurations}
	generators := make([]types.GeneratorArgs, 0, len(k.ConfigMapGenerator)+len(k.SecretGenerator))
	for _, generator := range k.ConfigMapGenerator {
		generators = append(generators, generator.GeneratorArgs)
	}
	for _, generator := range k.SecretGenerator {
		generators = append(generators, generator.GeneratorArgs)
	}
	for _, generator := range generators {
		files = append(files, generator.EnvSources)
		for i, written := range withoutKeys(generator.FileSources) {
			key := strings.TrimSuffix(generator.FileSources[i], written)
			file(&written)
			generator.FileSources[i] = key + written
		}
	}
	for _, list := range files {
		for i := range list {
			file(&list[i])
		}
	}
	for _, patches := range [][]types.Patch{k.Patches, k.PatchesJson6902} {
		for i := range patches {
			file(&patches[i].Path)
		}
	}
	for i := range k.PatchesStrategicMerge {
		file((*string)(&k.PatchesStrategicMerge[i]))
	}
	for i := range k.Replacements {
		file(&k.Replacements[i].Path)
	}
	for i := range k.HelmCharts {
		c := &k.HelmCharts[i]
		file(&c.ValuesFile)
		for j := range c.AdditionalValuesFiles {
			file(&c.AdditionalValuesFiles[j])
		}
		if _, cause := s.chartFiles(ctx, dir, k.HelmGlobals, *c); cause != nil && !stops(err) {
			err = s.chartError(name, *c, cause)
		}
	}
	if schema, found := k.OpenAPI["path"]; found {
		file(&schema)
		k.OpenAPI["path"] = schema
	}
	return changed, err
}

// localFile downloads what is a URL, and returns its path from dir.
func (s *source) localFile(ctx context.Context, dir, written string) (string, error) {
	if !isURL(written) {
		return written, nil
	}
	// A generator takes its key from the file's name.
	sum := sha256.Sum256([]byte(written))
	local := path.Join(downloadsFolder, fmt.Sprintf("%x", sum[:8]), path.Base(public(written)))
	name := path.Join(dir, local)
	if s.downloads[name] != "" {
		return local, nil
	}
	if len(s.downloads) == maxRemotes {
		return "", errTooManyRemotes
	}
	data, err := s.from.Fetch(ctx, sources.Remote{URL: written})
	if err != nil {
		return "", err
	}
	file, err := s.reader.OpenBytes(reader.Path{Shown: "it", Source: "the download"}, data)
	if err == nil {
		s.files[name], s.downloads[name] = file, public(written)
	}
	return local, err
}

var errTooManyRemotes = fmt.Errorf("the kustomization needs more than %d remotes, which is the limit", maxRemotes)

// localBase is localFile for what may also be a folder, on disk or in a git repository.
func (s *source) localBase(ctx context.Context, dir, written string) (string, error) {
	if !remote().MatchString(written) {
		return written, s.checkInside(dir, written)
	}
	if _, err := s.resolve(sources.Join(dir, written)); err == nil && !isURL(written) {
		return "./" + written, s.checkInside(dir, written) // or the library might take it for a repository
	}
	base, isGit := parseBase(written)
	if !isGit && isURL(written) {
		return s.localFile(ctx, dir, written)
	} else if !isGit {
		return "", errors.New("it is neither a path that exists nor the address of a repository")
	}
	folder, err := s.mount(ctx, base)
	if err != nil && base.mayBeFile {
		if local, fileErr := s.localFile(ctx, dir, written); fileErr == nil &&
			!isWebPage(s.files[path.Join(dir, local)]) {
			return local, nil
		}
	}
	if err != nil {
		return "", err
	}
	return filepath.Rel(dir, folder) // The library takes no absolute path.
}

func isWebPage(file encrypted.File) bool {
	return bytes.HasPrefix(bytes.TrimSpace(file.Plain), []byte("<"))
}

// checkInside keeps a remote base from reaching the disk.
func (s *source) checkInside(dir, written string) error {
	top, _, _ := s.repositoryOf(dir)
	if other, _, _ := s.repositoryOf(sources.Join(dir, written)); other != top {
		return errors.New("it leads out of the repository")
	}
	return nil
}

// mount returns the folder at which the library sees a remote base.
func (s *source) mount(ctx context.Context, base remoteBase) (string, error) {
	i := slices.IndexFunc(s.repositories, func(r repository) bool { return r.remote == base.Remote })
	if i < 0 {
		if i = len(s.repositories); i == maxRemotes {
			return "", errTooManyRemotes
		}
		files, err := s.from.Tree(ctx, base.Remote)
		if err != nil {
			return "", err
		}
		s.repositories = append(s.repositories, repository{base.Remote, files})
	}
	top := repositoriesFolder + strconv.Itoa(i)
	if err := s.checkInside(top, base.folder); err != nil {
		return "", err
	}
	folder, err := s.resolve(path.Join(top, base.folder))
	if err != nil {
		return "", fmt.Errorf("%s: %w", base.folder, cmp.Or(errors.Unwrap(err), err))
	}
	return folder, nil
}

// repositoryOf splits a path into the top folder of its repository and the rest. top is empty for the entry's own
// files.
func (s *source) repositoryOf(name string) (top, inside string, r repository) {
	rest, found := strings.CutPrefix(name, repositoriesFolder)
	number, inside, _ := strings.Cut(rest, "/")
	if i, err := strconv.Atoi(number); found && err == nil && i >= 0 && i < len(s.repositories) {
		return repositoriesFolder + number, inside, s.repositories[i]
	}
	return "", name, r
}

// remoteBase is a folder of a git repository.
type remoteBase struct {
	sources.Remote
	folder string
	// mayBeFile is set if nothing in the address says that it is a repository's.
	mayBeFile bool
}

// parseBase reads an address as kustomize does. Kustomize first tries any URL as a file, but that would need the
// server in every run, so here the address decides.
func parseBase(written string) (base remoteBase, isGit bool) {
	address, query, _ := strings.Cut(written, "?")
	if strings.HasPrefix(strings.ToLower(address), "git::") {
		address = address[len("git::"):]
	}
	parts := regexp.MustCompile(`^(?:(\w+://[^/]*/)|([\w-]+@[^/:]+)[/:]|(?i:github\.com)[/:])(.*)$`).
		FindStringSubmatch(address)
	if parts == nil {
		return base, false
	}
	host, rest := cmp.Or(parts[1], "https://github.com/"), parts[3]
	if parts[2] != "" {
		host = parts[2] + ":"
	}
	parameters, _ := url.ParseQuery(query) // Kustomize ignores what it cannot read there.
	base.Version = cmp.Or(parameters.Get("ref"), parameters.Get("version"))
	// The first of these that matches ends the repository's path.
	for i, end := range []string{`^(.*?_git/[^/]*)(.*)`, `^(.*?)//(.*)`, `^(.*?\.git)(/.*|)$`, `^([^/]+/[^/]+)(.*)`} {
		match := regexp.MustCompile(end).FindStringSubmatch(rest)
		if match == nil {
			continue
		}
		base.Git, base.folder, base.mayBeFile = host+match[1], strings.Trim(match[2], "/"), i == 3 && isURL(written)
		return base, !base.mayBeFile ||
			!regexp.MustCompile(`(?i)\.(ya?ml|json)$|/releases/.*download/`).MatchString(rest)
	}
	return base, false
}
