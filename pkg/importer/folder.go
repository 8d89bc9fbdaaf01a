package importer

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"path"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/clusterctl/clusterctl/pkg/importer/internal/tree"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// folder is a source of objects as Flux or Argo CD reads it.
type folder struct {
	tree *tree.Tree
	dir  string
	// listing has what is read there: the folder itself if it is a kustomization, or else files and kustomizations.
	listing []part
	// edits are fields of a kustomization, which the tool writes into the folder's own.
	edits map[string]any
	// namespace is for the objects that name none, and expand replaces the variables in a name.
	namespace string
	expand    func(string) string

	// objects are those that the tool applies.
	objects []object
	inputs  map[string]string
}

// reading is what some sources of an entry give.
type reading struct {
	parts        []part
	objects      []object
	patches      []patch
	unrestricted bool
	// kustomization is to be written, and is then the only part.
	kustomization []byte
}

func (f *folder) objectsOf(found []tree.Object) (objects []object) {
	for _, from := range found {
		o := newObject(from, f.namespace)
		if f.expand != nil {
			o.name, o.namespace = f.expand(o.name), f.expand(o.namespace)
		}
		objects = append(objects, o)
	}
	return objects
}

func (f *folder) isKustomization() bool { return slices.Equal(f.listing, []part{{Kustomize: f.dir}}) }

// read finds the folder's objects.
func (m *migration) read(f *folder) error {
	maps.DeleteFunc(f.edits, func(_ string, edit any) bool {
		list, isList := edit.([]any)
		return edit == nil || edit == "" || isList && len(list) == 0
	})
	if len(f.edits) == 0 && !f.isKustomization() {
		r, err := m.readParts(f, f.listing)
		f.objects = r.objects
		return err
	}
	var text []byte
	if len(f.edits) > 0 {
		k, err := f.edited()
		if err != nil {
			return err
		}
		text = printKustomization(k)
	}
	built, err := f.tree.Build(m.ctx, f.dir, text)
	f.objects, f.inputs = f.objectsOf(built.Objects), built.Inputs
	return err
}

func (m *migration) readParts(f *folder, parts []part) (r reading, err error) {
	for _, p := range parts {
		var built tree.Built
		if p.Path != "" {
			built.Objects, err = f.tree.Documents(p.Path)
		} else {
			built, err = f.tree.Build(m.ctx, p.Kustomize, nil)
		}
		if err != nil {
			return r, err
		}
		if f.inputs == nil {
			f.inputs = map[string]string{}
		}
		maps.Copy(f.inputs, built.Inputs)
		r.objects, r.unrestricted = append(r.objects, f.objectsOf(built.Objects)...), r.unrestricted ||
			built.Unrestricted
	}
	return r, nil
}

// edited returns the kustomization that the tool builds. Its edits replace texts, and add to lists and mappings.
func (f *folder) edited() (map[string]any, error) {
	k := map[string]any{}
	if f.isKustomization() {
		documents, err := f.tree.Documents(f.tree.Kustomization(f.dir))
		if err != nil {
			return nil, err
		} else if len(documents) > 0 {
			k = documents[0].Content
		}
	} else {
		resources := []any{}
		for _, p := range f.listing {
			resources = append(resources, "./"+f.tree.Rel(f.dir, p.Path+p.Kustomize))
		}
		k["resources"] = resources
	}
	for key, edit := range f.edits {
		switch edit := edit.(type) {
		case []any:
			kept := slices.DeleteFunc(nested.List(k, key), func(item any) bool {
				name := nested.String(nested.AsMap(item), "name")
				return name != "" && nested.Item(edit, "name", name) != nil
			})
			k[key] = slices.Concat(kept, edit)
		case map[string]any:
			maps.Copy(nested.EnsureMap(k, key), edit)
		default:
			k[key] = edit
		}
	}
	return k, nil
}

func printKustomization(k map[string]any) []byte {
	k = maps.Clone(k)
	k["apiVersion"], k["kind"] = cmp.Or[any](k["apiVersion"], types.KustomizationVersion),
		cmp.Or[any](k["kind"], types.KustomizationKind)
	node := valuesNode(k)
	// The version and the kind come first.
	pairs := slices.Collect(slices.Chunk(node.Content, 2))
	rank := map[string]int{"apiVersion": -4, "kind": -3, "namespace": -2, "resources": -1}
	slices.SortStableFunc(pairs, func(a, b []*yaml.Node) int { return rank[a[0].Value] - rank[b[0].Value] })
	node.Content = slices.Concat(pairs...)
	data, _ := encode(node) // It writes to memory.
	return data
}

var errNoSource = errors.New("a spec has no source that gives the same objects: check that folder in, and point the " +
	"entry at a kustomization of it")

// place gives an entry the plainest sources that yield the wanted objects of a folder, and excludes the others. Each
// way is built, and counts only if it gives exactly what the tool applies. It returns the objects that the entry reads.
func (m *migration) place(e *manifest, f *folder, wanted func(object) bool) []object {
	if !slices.ContainsFunc(f.objects, wanted) {
		return nil
	}
	for _, way := range []func(*manifest, *folder, func(object) bool) (reading, error){m.asItIs, m.wrapped, m.moved} {
		if r, err := way(e, f, wanted); err == nil && sameObjects(r.objects, f.objects, wanted) {
			m.use(e, f, r)
			e.Exclude = append(e.Exclude, selectors(r.objects, func(o object) bool { return !wanted(o) },
				e.Chart != nil)...)
			return r.objects
		}
	}
	m.guess(e, f)
	e.fix("%v", errNoSource)
	return nil
}

// guess gives an entry the most likely source for a folder that could not be read.
func (m *migration) guess(e *manifest, f *folder) {
	r := reading{parts: []part{{Path: f.dir}}}
	if len(f.edits) > 0 {
		r.kustomization = printKustomization(m.wrapper(e, f))
	} else if f.isKustomization() {
		r.parts = f.listing
	}
	m.use(e, f, r)
}

func (m *migration) use(e *manifest, f *folder, r reading) {
	if r.kustomization != nil {
		r.parts = []part{{Kustomize: m.kustomizationDir(e)}}
		e.files = append(e.files, File{path.Join(r.parts[0].Kustomize, konfig.DefaultKustomizationFileName()),
			r.kustomization})
	} else {
		e.useTree(f.tree)
	}
	if r.unrestricted {
		e.LoadRestrictions = "none"
	}
	if e.Chart == nil {
		e.Own, r.parts = r.parts[0], r.parts[1:]
	}
	e.Extra, e.Patches = append(e.Extra, r.parts...), append(e.Patches, r.patches...)
}

func (m *migration) kustomizationDir(e *manifest) string {
	return path.Join(m.Out, "kustomize", e.Name)
}

// sameObjects compares the wanted objects of two lists. An object's id has its namespace, however it came by that.
func sameObjects(a, b []object, wanted func(object) bool) bool {
	index := func(objects []object) map[string]string {
		texts := map[string]string{}
		for _, o := range objects {
			if wanted(o) {
				content := nested.Clone(o.Content)
				delete(nested.Map(content, "metadata"), "namespace")
				text, _ := json.Marshal(content) // It came from JSON.
				texts[o.id()] += string(text)
			}
		}
		return texts
	}
	return reflect.DeepEqual(index(a), index(b))
}

// asItIs points at the repository's own files and folders, and makes the JSON patches the entry's.
func (m *migration) asItIs(e *manifest, f *folder, wanted func(object) bool) (reading, error) {
	parts := slices.Clone(f.listing)
	for _, component := range nested.List(f.edits, "components") {
		written, _ := component.(string)
		parts = append(parts, part{Kustomize: f.tree.Join(f.dir, written)})
	}
	var needed []part
	for _, p := range parts {
		r, err := m.readParts(f, []part{p})
		if err != nil {
			return r, err
		} else if slices.ContainsFunc(r.objects, wanted) {
			needed = append(needed, p)
		}
	}
	var files []part
	var r reading
	for _, p := range needed {
		if !slices.Contains(files, p) {
			whole, covered := f.widen(p)
			r.parts, files = append(r.parts, whole), append(files, covered...)
		}
	}
	if f.tree.URL != "" && len(r.parts) > 1 {
		return r, errNoSource
	}
	read, err := m.readParts(f, files)
	r.objects, r.unrestricted = read.objects, read.unrestricted
	for _, edit := range nested.Maps(f.edits, "patches") {
		r.patches = append(r.patches, applyJSONPatch(r.objects, edit, wanted, e.Chart != nil)...)
	}
	return r, err
}

// widen returns the highest folder around a file whose path gives only files of the listing, and those files.
func (f *folder) widen(p part) (widest part, covered []part) {
	widest, covered = p, []part{p}
	if p.Path == "" {
		return widest, covered
	}
	for _, dir := range f.tree.Ancestors(p.Path)[1:] {
		var files []part
		exact := f.tree.Contains(f.dir, dir)
		err := f.tree.Walk(dir, func(at string, isDir bool) bool {
			name := path.Base(at)
			isRead := !isDir && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
			if isListed := slices.Contains(f.listing, part{Path: at}); isListed && name[0] != '.' {
				files = append(files, part{Path: at})
			} else if isListed || name[0] != '.' && isRead || name == "Kustomization" {
				exact = false
			}
			return exact && name[0] != '.'
		})
		if err != nil || !exact || !slices.Contains(files, p) {
			break
		}
		widest, covered = part{Path: dir}, files
	}
	return widest, covered
}

// wrapper returns a kustomization that takes the folder as its base, and has the edits.
func (m *migration) wrapper(e *manifest, f *folder) map[string]any {
	k := maps.Clone(f.edits)
	if k == nil {
		k = map[string]any{}
	}
	var resources []any
	for _, p := range f.listing {
		resources = append(resources, f.tree.Rel(f.dir, p.Path+p.Kustomize))
	}
	k["resources"] = resources
	if patches := slices.DeleteFunc(slices.Clone(nested.List(k, "patches")), func(p any) bool {
		return f.objects != nil && isOnlyForFlux(nested.Map(nested.AsMap(p), "target"))
	}); len(patches) > 0 {
		k["patches"] = patches
	} else {
		delete(k, "patches")
	}
	return nested.AsMap(m.relocate(e, f, "", k))
}

func (m *migration) wrapped(e *manifest, f *folder, _ func(object) bool) (reading, error) {
	return m.readKustomization(e, f, m.wrapper(e, f))
}

// moved copies the edited kustomization, for when the edits replace something in it.
func (m *migration) moved(e *manifest, f *folder, _ func(object) bool) (reading, error) {
	k, err := f.edited()
	if err != nil {
		return reading{}, err
	}
	return m.readKustomization(e, f, nested.AsMap(m.relocate(e, f, "", k)))
}

func (m *migration) readKustomization(e *manifest, f *folder, k map[string]any) (reading, error) {
	text := printKustomization(k)
	built, err := m.disk.Build(m.ctx, m.kustomizationDir(e), text)
	return reading{kustomization: text, objects: f.objectsOf(built.Objects), unrestricted: built.Unrestricted}, err
}

// relocate returns a part of the folder's kustomization with paths that start from the entry's own.
func (m *migration) relocate(e *manifest, f *folder, key string, content any) any {
	switch content := content.(type) {
	case map[string]any:
		fields := map[string]any{}
		for key, child := range content {
			fields[key] = m.relocate(e, f, key, child)
		}
		return fields
	case []any:
		items := []any{}
		for _, item := range content {
			items = append(items, m.relocate(e, f, key, item))
		}
		return items
	case string:
		name, written := "", content
		if before, after, named := strings.Cut(content, "="); named && key == "files" {
			name, written = before+"=", after
		}
		at := f.tree.Join(f.dir, written)
		switch {
		case !slices.Contains([]string{
			"resources", "bases", "components", "crds", "configurations", "generators", "transformers", "validators",
			"patchesStrategicMerge", "path", "files", "envs", "env", "valuesFile", "additionalValuesFiles",
		}, key), strings.ContainsAny(written, ":\n"):
		case f.tree.URL != "":
			return name + f.tree.URL + "//" + at + "?ref=" + url.QueryEscape(cmp.Or(f.tree.Ref, "HEAD"))
		case f.tree.Exists(at):
			return name + f.tree.Rel(m.kustomizationDir(e), at)
		}
	}
	return content
}

// claim returns the test for the objects that are an entry's own. An object can be in only one addon, so the first has
// it.
func (m *migration) claim(e *manifest, objects []object, wanted func(object) bool) func(object) bool {
	taken := map[string]bool{}
	for _, o := range objects {
		if owner := m.owners[o.id()]; wanted(o) && owner != nil && owner != e {
			taken[o.id()] = true
			m.remark(e.from, "%s is also in %s, which keeps it", o, owner.subject)
		} else if wanted(o) {
			m.owners[o.id()] = e
		}
	}
	return func(o object) bool { return wanted(o) && !taken[o.id()] }
}
