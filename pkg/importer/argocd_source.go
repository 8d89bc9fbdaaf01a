package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/gobwas/glob"

	"github.com/clusterctl/clusterctl/pkg/importer/internal/tree"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// argoSource is a source of an Application that gives objects.
type argoSource struct {
	value
	// The location has no tree for a chart in a chart repository.
	location
	isChart bool
}

// rank is 0 for a source that can be another entry's extra one.
func (s argoSource) rank() int {
	switch {
	case s.isChart:
		return 2
	case s.tree.URL != "":
		return 1
	}
	return 0
}

// locate finds a folder in a git repository. It is on disk if that has the repository, and the revision follows the
// branch that is checked out. Where git does not say which repository is on disk, probe is a path that only it has.
func (a *argoCD) locate(url, revision, dir, probe string) location {
	address := tree.Canonical(url)
	if at := a.disk.Inside(a.Root, probe); len(a.checkout.Remotes) == 0 && at != a.Root && a.disk.Exists(at) &&
		!a.own[address] && a.follows(revision) {
		a.own[address] = true
		a.note("%s is assumed to be the repository in %s, which has its paths", withoutCredentials(url), a.Root)
	}
	if (a.own[address] || slices.Contains(a.checkout.Remotes, address)) && a.follows(revision) {
		return location{tree: a.disk, top: a.Root, dir: a.disk.Inside(a.Root, dir)}
	}
	if revision == "HEAD" {
		revision = ""
	}
	t, err := a.remote(url, revision)
	return location{tree: t, top: ".", dir: t.Inside(".", dir), unread: err}
}

func (a *argoCD) follows(revision string) bool {
	return slices.Contains([]string{"", "HEAD", "main", "master", a.checkout.Branch},
		strings.TrimPrefix(revision, "refs/heads/"))
}

// openSource finds out what a source is. One that only lends its files to others does not exist in the result.
func (a *argoCD) openSource(app application, v value) (s argoSource, _ error) {
	url, dir := v.get("repoURL").text(), v.get("path").text()
	v.ignore("ref", "name", "targetRevision", "chart")
	switch s.value = v; {
	case v.get("plugin").exists():
		return s, errors.New("a plugin generates its objects, and clusterctl runs no plugins: check the plugin's " +
			"output in, and write an entry for it")
	case v.get("chart").text() == "argo-cd":
		return s, errors.New("it installs Argo CD itself")
	case v.get("chart").exists(), strings.HasPrefix(url, "oci://") && v.get("helm").exists():
		s.isChart = true
		return s, nil
	case strings.HasPrefix(url, "oci://"):
		return s, errors.New("its source is an OCI artifact: if that is a chart, write an entry with it as chart")
	case dir == "" && v.peek("ref").exists():
		return argoSource{}, nil
	}
	s.location = a.locate(url, v.get("targetRevision").text(), dir, dir)
	if s.unread == nil && !s.tree.IsDir(s.dir) {
		return s, fmt.Errorf("its folder %s does not exist", s.dir)
	}
	for _, name := range []string{".argocd-source.yaml", ".argocd-source-" + app.name + ".yaml"} {
		if file := s.tree.Join(s.dir, name); s.tree.Exists(file) {
			documents, err := s.tree.Documents(file)
			if err != nil {
				return s, err
			}
			for _, document := range documents {
				s.value = s.under(a.valueOf(file, v.path, document.Content))
			}
		}
	}
	s.isChart = s.get("helm").exists() && s.unread != nil ||
		!s.get("directory").exists() && !s.get("kustomize").exists() && s.tree.Exists(s.tree.Join(s.dir, "Chart.yaml"))
	return s, nil
}

// addSource adds a source to an entry, and returns the objects of Argo CD's own among those that it gives.
func (a *argoCD) addSource(e *manifest, app application, s argoSource) (children []object) {
	var objects []object
	if s.isChart {
		objects = a.addChart(e, app, s)
	} else {
		objects = a.addFolder(e, app, s)
	}
	s.ignore("helm", "kustomize", "directory")
	a.omitRest(s.value)
	for _, o := range objects {
		switch {
		case isArgoCD(o):
			children = append(children, o)
		case isUnwanted(o):
			a.omit(a.valueOf(o.File, "the "+o.mark(argoMark+"hook")+" hook "+o.String(), true),
				"to run it, give it a helm.sh/hook annotation and remove it from exclude")
		case o.mark(argoMark+"sync-wave") != "":
			a.omit(a.valueOf(app.File, "the sync waves of its objects", true), "their order is inferred")
		}
	}
	return children
}

func (a *argoCD) remarkUnread(app application, err error) {
	const advice = "check its entry, and exclude any Application or hook of Argo CD among its objects"
	if strings.Contains(err.Error(), errOffline.Error()) {
		a.remark(app.spec, "a source needs a download, and was not read: %s", advice)
	} else {
		a.remark(app.spec, "a source of %s could not be read, so %s: %v", app, advice, err)
	}
}

func isProtected(o object) bool {
	return regexp.MustCompile(`\b(Prune|Delete)=(false|confirm)`).MatchString(o.mark(argoMark+"sync-options")) &&
		!isArgoCD(o) && o.mark(argoMark+"hook") == "" && o.mark("helm.sh/hook") == ""
}

func (a *argoCD) addChart(e *manifest, app application, s argoSource) []object {
	helm := s.get("helm")
	if url := s.get("repoURL").text(); s.tree != nil {
		e.Chart = &chartRef{Path: s.dir}
		e.useTree(s.tree)
	} else if version := s.get("targetRevision").text(); strings.Contains(url, "://") {
		a.useChart(e, url, s.get("chart").text(), version)
	} else {
		a.useChart(e, "oci://"+url, s.get("chart").text(), version)
	}
	e.AlwaysInstall, e.Namespace = true, cmp.Or(helm.get("namespace").text(), e.Namespace)
	e.setRelease(cmp.Or(helm.get("releaseName").text(), app.name[:min(len(app.name), 53)]))
	a.setValues(e, app, s)
	p := a.postRenderer(e)
	if helm.get("skipCrds").truth(false) {
		a.skipCRDs(p, helm.get("skipCrds"))
	}
	helm.ignore("version", "skipTests", "passCredentials")
	a.omitRest(helm)
	if !a.mayBeForArgoCD(e, s) {
		return nil
	}
	objects, err := p.objects()
	if err != nil {
		a.remarkUnread(app, err)
	}
	for i := range objects {
		if _, inChart, found := strings.Cut(objects[i].File, "/"); found && s.tree != nil {
			objects[i].File = s.tree.Join(s.dir, inChart)
		}
	}
	if err == nil && len(objects) > 0 && !slices.ContainsFunc(objects, func(o object) bool { return !isUnwanted(o) }) {
		e.Chart = nil
	}
	e.Exclude = append(e.Exclude, selectors(objects, isUnwanted, false)...)
	e.Protect = selectors(objects, isProtected, true)
	return objects
}

// mayBeForArgoCD reports whether a chart is worth rendering, to find the objects that speak to Argo CD.
func (a *argoCD) mayBeForArgoCD(e *manifest, s argoSource) (found bool) {
	if s.tree == nil || s.unread != nil {
		return strings.Contains(fmt.Sprint(e.merged), argoGroup) || e.Chart.Name == "argocd-apps"
	}
	_ = s.tree.Walk(s.dir, func(at string, isDir bool) bool { // The entry reports what cannot be read.
		if data, err := s.tree.Read(at); !isDir && err == nil {
			found = found || bytes.Contains(data, []byte(argoGroup))
		}
		return !found
	})
	return found
}

// hookEvents returns Helm's events for the phases of one of Argo CD's hooks.
func hookEvents(o object) (events []string) {
	for phase := range strings.SplitSeq(o.mark(argoMark+"hook"), ",") {
		events = append(events, map[string][]string{
			"PreSync": {"pre-install", "pre-upgrade"}, "Sync": {"post-install", "post-upgrade"},
			"PostSync": {"post-install", "post-upgrade"}, "PreDelete": {"pre-delete"}, "PostDelete": {"post-delete"},
		}[strings.TrimSpace(phase)]...)
	}
	return events
}

// isUnwanted reports an object of Argo CD's own, or one of its hooks that has not become one of Helm's. Such a hook
// must not be applied as a plain object.
func isUnwanted(o object) bool {
	phases := o.mark(argoMark + "hook")
	return isArgoCD(o) || phases == "Skip" || phases != "" && o.mark("helm.sh/hook") == ""
}

// hookPatch returns the kustomize patch that makes one of Argo CD's hooks Helm's.
func hookPatch(o object, f *folder) map[string]any {
	// A kustomization patches its objects before it renames them.
	k, _ := f.edited() // It has been built.
	o.name = strings.TrimSuffix(strings.TrimPrefix(o.name, nested.String(k, "namePrefix")),
		nested.String(k, "nameSuffix"))
	annotations := map[string]any{"helm.sh/hook": strings.Join(hookEvents(o), ",")}
	if wave := o.mark(argoMark + "sync-wave"); wave != "" {
		annotations["helm.sh/hook-weight"] = wave
	}
	if policy := o.mark(argoMark + "hook-delete-policy"); policy != "" {
		annotations["helm.sh/hook-delete-policy"] = strings.NewReplacer("HookSucceeded", "hook-succeeded",
			"HookFailed", "hook-failed", "BeforeHookCreation", "before-hook-creation").Replace(policy)
	}
	text, _ := encode(valuesNode(map[string]any{ // It writes to memory.
		"kind": o.kind, "metadata": map[string]any{"name": o.name, "annotations": annotations},
	}))
	return map[string]any{"patch": string(text), "target": map[string]any{"kind": o.kind, "name": o.name}}
}

func (a *argoCD) addFolder(e *manifest, app application, s argoSource) []object {
	f := &folder{tree: s.tree, dir: s.dir, listing: []part{{Kustomize: s.dir}}, namespace: e.Namespace,
		edits: a.kustomizeEdits(s.get("kustomize"))}
	err := s.unread
	if s.get("directory").exists() || s.tree.Kustomization(s.dir) == "" && !s.get("kustomize").exists() {
		if f.listing, f.edits = nil, map[string]any{}; err == nil {
			err = a.list(e, f, s.get("directory"))
		}
	}
	if err = cmp.Or(err, a.read(f)); err != nil {
		a.guess(e, f)
		a.remarkUnread(app, err)
		return nil
	}
	if len(f.objects) == 0 {
		a.skip(app.spec, app.String(), "%s holds no object", s.dir)
	}
	// Only a kustomization on disk can be the base of another, or be made from single files.
	canEdit, patches := s.tree.URL == "" || f.isKustomization(), nested.List(f.edits, "patches")
	for _, o := range f.objects {
		if canEdit && hookEvents(o) != nil && o.mark("helm.sh/hook") == "" {
			f.edits["patches"] = append(nested.List(f.edits, "patches"), hookPatch(o, f))
		}
	}
	if len(nested.List(f.edits, "patches")) > len(patches) {
		a.remark(app.spec, "the hooks of Argo CD became Helm's, which run when the addon changes and not at each sync")
		if err := a.read(f); err != nil {
			a.guess(e, f)
			e.fix("%v", err)
			return nil
		}
	}
	wanted := a.claim(e, f.objects, func(o object) bool { return !isUnwanted(o) })
	placed := a.place(e, f, wanted)
	if e.Chart == nil && slices.ContainsFunc(placed, func(o object) bool {
		return wanted(o) && o.mark("helm.sh/hook") != ""
	}) {
		e.Hooks = new(true)
	}
	e.Protect = append(e.Protect, selectors(placed, func(o object) bool {
		return wanted(o) && isProtected(o)
	}, true)...)
	return f.objects
}

// list finds the files of a plain folder as Argo CD does.
func (a *argoCD) list(e *manifest, f *folder, settings value) error {
	matches := func(key, at string, otherwise bool) bool {
		pattern, err := glob.Compile(settings.get(key).verbatim())
		if !settings.get(key).isSet() || err != nil {
			return otherwise
		}
		return pattern.Match(f.tree.Rel(f.dir, at))
	}
	return f.tree.Walk(f.dir, func(at string, isDir bool) bool {
		switch extension := path.Ext(at); {
		case isDir:
			return settings.get("recurse").truth(false)
		case matches("exclude", at, false) || !matches("include", at, true):
		case extension == ".jsonnet":
			a.skip(a.valueOf(at, "", nil), e.subject, "a spec cannot evaluate Jsonnet: check this file's output in, "+
				"and write an entry for that")
		case extension == ".yaml" || extension == ".yml" || extension == ".json":
			documents, err := f.tree.Documents(at)
			unnamed := slices.IndexFunc(documents, func(o tree.Object) bool { return newObject(o, "").name == "" })
			if unnamed >= 0 && documents[unnamed].Content["kind"] != nil &&
				documents[unnamed].Content["kind"] != "Kustomization" {
				a.skip(a.valueOf(at, "", nil), e.subject, "an object in this file has no name: give it one, and add "+
					"the file to extra")
			} else if err != nil || unnamed < 0 && len(documents) > 0 {
				f.listing = append(f.listing, part{Path: at})
			}
		}
		return false
	})
}

// kustomizeEdits returns what Argo CD writes into a kustomization.
func (a *argoCD) kustomizeEdits(settings value) map[string]any {
	edits := map[string]any{}
	for _, key := range []string{"namePrefix", "nameSuffix", "namespace", "commonAnnotations",
		"patches", "components"} {
		edits[key] = settings.get(key).content()
	}
	for _, replicas := range settings.get("replicas").items() {
		edits["replicas"] = append(nested.List(edits, "replicas"),
			map[string]any{"name": replicas.get("name").text(), "count": replicas.get("count").number()})
	}
	for _, text := range settings.get("images").texts() {
		parts := regexp.MustCompile(`(?s)^(?:(.*?)=)?(.*?)(?::([\w.-]+))?(?:@(.*))?$`).FindStringSubmatch(text)
		image := map[string]any{"name": cmp.Or(parts[1], parts[2])}
		for key, text := range map[string]string{"newName": parts[2], "newTag": parts[3], "digest": parts[4]} {
			if text != "" && text != image["name"] {
				image[key] = text
			}
		}
		edits["images"] = append(nested.List(edits, "images"), image)
	}
	if pairs := settings.get("commonLabels").mapping(); len(pairs) > 0 {
		edits["labels"] = []any{map[string]any{
			"pairs": pairs, "includeSelectors": !settings.get("labelWithoutSelector").truth(false),
			"includeTemplates": settings.get("labelIncludeTemplates").truth(false),
		}}
	}
	settings.ignore("forceCommonLabels", "forceCommonAnnotations")
	a.omitRest(settings)
	return edits
}
