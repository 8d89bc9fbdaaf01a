package importer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/importer/internal/tree"
	"github.com/clusterctl/clusterctl/upup/nested"
)

const (
	fluxSystem     = "flux-system"
	fluxGroups     = "toolkit.fluxcd.io"
	kustomizeGroup = "kustomize." + fluxGroups
)

// flux is the state of an import from Flux.
type flux struct {
	*migration
	// dir is the cluster's folder, and remotes are the addresses of the repository that it is in.
	dir     string
	remotes []string

	kustomizations []*kustomization
	releases       []*helmRelease
	// objects has all that the Kustomizations apply, by kind, namespace and name.
	objects    map[string]applied
	generators []applied
	variables  map[string]variable
}

// applied is an object, and the Kustomization that has it.
type applied struct {
	object
	by *kustomization
}

// kustomization is one of Flux's, or the cluster's folder where none of them names that.
type kustomization struct {
	object
	spec     value
	parent   *kustomization
	children []*kustomization
	releases []*helmRelease

	folder *folder
	// unread says why the folder's objects are not known.
	unread error
	scope  *scope
	entry  *manifest
	needs  []*manifest
}

// Flux returns the spec for a cluster's folder in a Flux repository, and for all that its Kustomizations reach.
func Flux(ctx context.Context, dir string, in Workspace, options Options) (*Result, error) {
	m, err := newMigration(ctx, in, options)
	if err != nil {
		return nil, err
	}
	if !m.disk.IsDir(dir) {
		return nil, fmt.Errorf("%s is not a folder: name the one that Flux syncs, such as clusters/production", dir)
	}
	x := &flux{migration: m, dir: dir, remotes: m.disk.Checkout(dir).Remotes, objects: map[string]applied{},
		variables: map[string]variable{}}
	root, err := x.openRoot()
	if err != nil {
		return nil, err
	}
	x.discover(root)
	if len(x.kustomizations) == 1 && len(x.releases) == 0 && root.spec.path == "" {
		return nil, fmt.Errorf("%s holds no Kustomization or HelmRelease of Flux: name the folder that Flux syncs, "+
			"such as clusters/production", dir)
	}
	x.shareVariables()
	for _, r := range x.releases {
		x.addRelease(r)
	}
	// The cluster's folder comes last, so that it keeps only the objects that no other Kustomization has.
	for _, k := range append(x.kustomizations[1:], root) {
		x.addKustomization(k)
	}
	x.addDependencies()
	return m.finish("Kustomization or HelmRelease")
}

// openRoot reads the cluster's folder, and finds the repository's top from the paths in it.
func (x *flux) openRoot() (*kustomization, error) {
	root := &kustomization{
		object: object{Object: tree.Object{File: x.dir}, kind: "Kustomization", name: fluxSystem,
			namespace: fluxSystem},
		spec: x.valueOf(x.dir, "", nil), scope: &scope{},
	}
	var err error
	if root.folder, err = x.folderAt(x.disk, cmp.Or(x.Root, x.dir), x.dir, ""); err == nil {
		err = x.read(root.folder)
	}
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, o := range root.folder.objects {
		paths = append(paths, nested.String(o.Content, "spec", "path"))
		if chart := nested.Map(o.Content, "spec", "chart", "spec"); nested.String(chart, "sourceRef",
			"kind") == "GitRepository" {
			paths = append(paths, nested.String(chart, "chart"))
		}
		for _, artifact := range nested.Maps(o.Content, "spec", "artifacts") {
			for _, operation := range nested.Maps(artifact, "copy") {
				paths = append(paths, copyOf(operation).from)
			}
		}
		if o.kind == "GitRepository" && o.name == fluxSystem {
			x.remotes = append(x.remotes, tree.Canonical(nested.String(o.Content, "spec", "url")))
		}
	}
	x.Root = cmp.Or(x.Root, x.findRoot(x.dir, paths))
	for _, o := range root.folder.objects {
		if isKustomization(o) && x.disk.Inside(x.Root, nested.String(o.Content, "spec", "path")) == x.dir &&
			nested.String(o.Content, "spec", "sourceRef", "kind") != "ExternalArtifact" {
			// It has the patches and the variables for the folder, which may be in the folder too.
			x.index(root)
			return x.newKustomization(o, o.Content, nil), nil
		}
	}
	return root, nil
}

func (x *flux) newKustomization(o object, content map[string]any, parent *kustomization) *kustomization {
	return &kustomization{object: o, spec: x.valueOf(o.File, "Kustomization", content).get("spec"), parent: parent}
}

// discover reads each Kustomization. One whose source or variables are not known yet waits for the others.
func (x *flux) discover(root *kustomization) {
	seen := map[string]bool{}
	if root.folder == nil {
		seen[root.String()] = true
	}
	for waiting := []*kustomization{root}; len(waiting) > 0 && x.count(); {
		i := max(0, slices.IndexFunc(waiting, x.isReady))
		k := waiting[i]
		waiting = slices.Delete(waiting, i, i+1)
		if x.kustomizations = append(x.kustomizations, k); k.folder == nil && !x.open(k) {
			continue
		}
		x.index(k)
		for _, o := range k.folder.objects {
			if !isKustomization(o) && !isHelmRelease(o) || seen[o.String()] || !x.hasName(o) {
				continue
			}
			if seen[o.String()] = true; isKustomization(o) {
				child := x.newKustomization(o, k.scope.substituted(o), k)
				k.children, waiting = append(k.children, child), append(waiting, child)
			} else {
				r := &helmRelease{applied: applied{o, k}}
				k.releases, x.releases = append(k.releases, r), append(x.releases, r)
			}
		}
	}
}

func (x *flux) index(k *kustomization) {
	for _, o := range k.folder.objects {
		if o.kind == "ArtifactGenerator" {
			x.generators = append(x.generators, applied{o, k})
		}
		if o.group == "" || strings.HasSuffix(o.group, fluxGroups) {
			x.objects[o.String()] = applied{o, k}
		}
	}
}

// find returns the object that a reference with a kind, a name and perhaps a namespace means.
func (x *flux) find(ref value, namespace string) (_ applied, name string, found bool) {
	name = subjectOf(ref.get("kind").text(), cmp.Or(ref.get("namespace").text(), namespace), ref.get("name").text())
	o, found := x.objects[name]
	return o, name, found
}

// specIn returns an object's spec, with its variables replaced.
func (x *flux) specIn(o applied) value {
	return x.valueOf(o.File, o.kind, o.by.scope.substituted(o.object)).get("spec")
}

func (x *flux) isReady(k *kustomization) bool {
	isKnown := func(ref value) bool {
		_, _, found := x.find(ref, k.namespace)
		return found
	}
	source := k.spec.get("sourceRef")
	_, generated := x.generator(source.get("name").text())
	return (isKnown(source) || generated || source.get("name").text() == fluxSystem) &&
		!slices.ContainsFunc(k.spec.get("postBuild", "substituteFrom").items(), func(ref value) bool {
			return !isKnown(ref)
		})
}

// open reads a Kustomization's folder as Flux does, and reports whether it can have an entry.
func (x *flux) open(k *kustomization) bool {
	if k.spec.get("kubeConfig").exists() {
		x.skip(k.spec, k.String(), "it applies to another cluster: import its path as that cluster's folder")
		return false
	}
	at, err := x.locate(k.spec.get("sourceRef"), k.namespace, k.spec.get("path").text())
	if err != nil {
		x.skip(k.spec, k.String(), "%v", err)
		return false
	}
	k.scope, k.unread = x.scopeOf(k), at.unread
	if k.folder, err = x.folderAt(at.tree, at.top, at.dir, at.rules); k.unread == nil && err != nil {
		x.skip(k.spec, k.String(), "%v", err)
		k.folder = nil
		return false
	}
	f := k.folder
	f.namespace, f.expand = k.spec.get("targetNamespace").text(), k.scope.expand
	components := slices.DeleteFunc(k.spec.get("components").items(), func(component value) bool {
		return k.spec.get("ignoreMissingComponents").truth(false) &&
			!f.tree.Exists(f.tree.Join(f.dir, component.text()))
	})
	f.edits = map[string]any{"namespace": f.namespace}
	for _, component := range components {
		f.edits["components"] = append(nested.List(f.edits, "components"), component.text())
	}
	for _, key := range []string{"namePrefix", "nameSuffix", "patches", "images"} {
		f.edits[key] = k.spec.get(key).content()
	}
	if err := x.read(f); k.unread == nil {
		k.unread = err
	}
	return true
}

func isKustomization(o object) bool { return o.kind == "Kustomization" && o.group == kustomizeGroup }
func isHelmRelease(o object) bool   { return o.kind == "HelmRelease" && o.group == "helm."+fluxGroups }

// isFlux reports whether an object is a part of Flux, or means something only to Flux.
func isFlux(o object) bool {
	return strings.HasSuffix(o.group, ".fluxcd.io") || o.group == "fluxcd.controlplane.io" ||
		o.mark("app.kubernetes.io/part-of") == "flux" && o.mark("app.kubernetes.io/instance") != ""
}

func isOnlyForFlux(target map[string]any) bool {
	kind := nested.String(target, "kind")
	return kind == "HelmRelease" || kind == "Kustomization" ||
		strings.HasSuffix(nested.String(target, "group"), fluxGroups)
}

// addKustomization adds an entry for the objects that are not Flux's own. If the Kustomization has one HelmRelease of
// its own name, the two are one application, and so one entry.
func (x *flux) addKustomization(k *kustomization) {
	if k.folder == nil {
		return
	}
	e := x.sharedEntry(k)
	if e == nil {
		e = x.add(&manifest{subject: k.String(), from: k.spec, Namespace: k.folder.namespace}, k.name, k.namespace)
	}
	wanted := x.claim(e, k.folder.objects, func(o object) bool {
		return !isFlux(o) && !strings.EqualFold(o.mark(kustomizeGroup+"/ssa"), "ignore")
	})
	x.noteObjects(k)
	x.readSettings(k, e)
	if k.unread != nil {
		x.guess(e, k.folder)
		e.fix("its objects could not be read, so give each HelmRelease among them an entry, and exclude Flux's "+
			"objects: %v", k.unread)
	}
	objects := x.place(e, k.folder, wanted)
	metadata := k.spec.get("commonMetadata").mapping()
	x.omitRest(k.spec, k.spec.get("postBuild"))
	if e.Chart == nil && e.Own == (part{}) {
		if x.remove(e); k.spec.path != "" {
			x.remark(k.spec, "%s needs no entry, since it holds only Flux's own objects", k)
		}
		return
	}
	k.entry = e
	addMetadata(e, objects, wanted, metadata, e.Chart != nil)
	e.Protect = selectors(slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return !wanted(o) }),
		func(o object) bool { return o.mark(kustomizeGroup+"/prune") == "disabled" }, true)
	if objects == nil && k.unread == nil {
		return
	}
	if k.spec.get("decryption").exists() {
		e.EncryptedValues = "decrypt"
	}
	var contents []any
	for _, o := range objects {
		if !isExempt(o) {
			contents = append(contents, o.Content)
		}
	}
	x.setVariables(e, k, contents, true)
}

// sharedEntry returns the entry of the HelmRelease that a Kustomization's other objects can join, or nil.
func (x *flux) sharedEntry(k *kustomization) *manifest {
	if len(k.releases) != 1 || len(k.children) > 0 || k.folder.tree.URL != "" {
		return nil
	}
	r := k.releases[0]
	// A chart is not rendered until the objects of valuesFrom exist, so whatever makes those must come before it.
	if r.entry == nil || r.name != k.name || !r.entry.takesExtra() || len(r.entry.ValuesFrom) > 0 || r.entry.Suspend ||
		k.scope.isOn && isExempt(r.object) || cmp.Or(k.folder.namespace, r.entry.Namespace) != r.entry.Namespace {
		return nil
	}
	return r.entry
}

func (x *flux) readSettings(k *kustomization, e *manifest) {
	spec := k.spec
	spec.ignore("interval", "retryInterval", "deletionPolicy", "ignoreMissingComponents", "wait", "healthChecks",
		"dependsOn", "decryption")
	e.Timeout = cmp.Or(e.Timeout, spec.get("timeout").text())
	if spec.get("suspend").truth(false) {
		e.Suspend = true
		x.remark(spec, suspendedNote)
	}
	if !spec.get("prune").truth(true) {
		x.remark(spec, "Flux does not prune here, but clusterctl deletes an object that leaves the spec: list "+
			"under protect what must stay")
	}
	if spec.get("decryption").exists() {
		x.remark(spec, "encrypted files stay as they are: run clusterctl where sops has their key")
	}
	x.omit(spec.get("force"), "a replacement needs --allow-destructive or is shown in the plan")
	x.omit(spec.get("serviceAccountName"), "clusterctl applies it with your own credentials")
}

const suspendedNote = "it is suspended, and so is its entry: remove suspend there to adopt it"

// noteObjects names the objects that have no entry, or that Flux applies in a way of its own.
func (x *flux) noteObjects(k *kustomization) {
	for _, o := range k.folder.objects {
		at := x.valueOf(o.File, o.kind, true)
		switch policy := strings.ToLower(o.mark(kustomizeGroup + "/ssa")); {
		case isKustomization(o), isHelmRelease(o), strings.HasPrefix(o.group, "source.") && isFlux(o):
		case o.kind == "ResourceSet" && isFlux(o):
			x.skip(at, o.String(), "only Flux Operator can fill in its templates: write an entry for what it makes")
		case strings.Contains(o.group, "fluxcd."):
			x.omit(at, "only Flux reads it")
		case isFlux(o):
			x.omit(x.valueOf(o.File, "Flux's own components", true), "")
		case policy == "ignore":
			x.omit(at, "Flux is told to ignore it")
		case policy == "ifnotpresent", policy == "merge", o.mark(kustomizeGroup+"/reconcile") == "disabled":
			x.remark(at, "Flux leaves changes to %s alone, but clusterctl puts back what the file says", o)
		}
	}
}
