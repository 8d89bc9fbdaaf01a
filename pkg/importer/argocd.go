package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/importer/internal/tree"
	"github.com/clusterctl/clusterctl/upup/nested"
)

const (
	argoGroup = "argoproj.io"
	argoMark  = "argocd." + argoGroup + "/"
	inCluster = "in-cluster"
)

// ArgoCDInput is where Applications come from: files, or a cluster.
type ArgoCDInput struct {
	// Files hold Applications and ApplicationSets. Those that they deploy are imported too.
	Files []File
	// Live are all the Applications of a cluster, and Context is the kubeconfig's for it, if the spec must name that.
	Live    []map[string]any
	Context string
	// Destination is the name or the address of the cluster whose Applications are imported.
	Destination string
}

// argoCD is the state of an import from Argo CD.
type argoCD struct {
	*migration
	in       ArgoCDInput
	checkout tree.Checkout
	// own has the addresses of the repository that is on disk.
	own  map[string]bool
	seen map[string]bool
	// elsewhere has the other clusters that Applications are for.
	elsewhere map[string]bool
}

// ArgoCD returns the spec for the Applications that go to one cluster. Unless it is named, that is Argo CD's own, or
// else the only other.
func ArgoCD(ctx context.Context, input ArgoCDInput, in Workspace, options Options) (*Result, error) {
	m, err := newMigration(ctx, in, options)
	if err != nil {
		return nil, err
	}
	a := &argoCD{migration: m, in: input, own: map[string]bool{}, seen: map[string]bool{}, elsewhere: map[string]bool{}}
	objects, err := a.readInput()
	if err != nil {
		return nil, err
	}
	a.addAll(objects)
	if others := sortedKeys(a.elsewhere); len(m.entries) == 0 && input.Destination == "" && len(others) == 1 {
		input.Destination = others[0]
		return ArgoCD(ctx, input, in, options)
	}
	if a.destination() == inCluster {
		m.kubeContext = input.Context
	} else {
		m.note("the spec is for the cluster %s: set spec.kubernetes.context to its context", a.destination())
	}
	return m.finish("Application")
}

func (a *argoCD) readInput() (objects []object, _ error) {
	for _, content := range a.in.Live {
		o := newObject(tree.Object{Content: content}, "")
		o.File = o.namespace + "/" + o.name
		objects = append(objects, o)
	}
	dir, paths := ".", []string{}
	for i, file := range a.in.Files {
		if _, err := a.documents(file); err != nil {
			return nil, err
		}
		found, err := tree.Parse(file.Name, file.Data)
		if err != nil {
			return nil, err
		}
		for _, from := range found {
			if o := newObject(from, ""); isArgoCD(o) {
				objects = append(objects, o)
			} else {
				a.omit(a.valueOf(o.File, cmp.Or(o.kind, "a document"), true), "it is not an Application")
			}
		}
		if i == 0 && a.disk.Exists(file.Name) {
			dir = path.Dir(file.Name)
		}
	}
	if !slices.ContainsFunc(objects, func(o object) bool { return o.kind != "AppProject" }) {
		return nil, errors.New("there is no Application or ApplicationSet to import")
	}
	for _, o := range objects {
		nested.Each(nested.Map(o.Content, "spec"), func(text string) {
			if text, _, _ = strings.Cut(text, "*"); strings.HasPrefix(text, "$") {
				_, text, _ = strings.Cut(text, "/")
			}
			if len(text) < 200 && strings.Contains(text, "/") {
				paths = append(paths, text)
			}
		})
		paths = append(paths, nested.String(o.Content, "spec", "source", "path"))
	}
	a.Root = cmp.Or(a.Root, a.findRoot(dir, paths))
	a.checkout = a.disk.Checkout(a.Root)
	return objects, nil
}

func isArgoCD(o object) bool {
	return o.group == argoGroup && slices.Contains([]string{"Application", "ApplicationSet", "AppProject"}, o.kind)
}

func clusterName(text string) string {
	if text = strings.TrimRight(text, "/"); text == "" || strings.HasPrefix(text, "https://kubernetes.default.svc") {
		return inCluster
	}
	return text
}

func (a *argoCD) destination() string { return clusterName(a.in.Destination) }

// addAll imports the Applications of one parent, each wave after the one before it. It returns their entries.
func (a *argoCD) addAll(objects []object) (all []*manifest) {
	waves := map[int][]*manifest{}
	for _, o := range objects {
		if !isArgoCD(o) {
			continue
		}
		wave, _ := strconv.Atoi(o.mark(argoMark + "sync-wave")) // Argo CD takes anything else for 0.
		for _, application := range a.applicationsOf(o) {
			if entries := a.addApplication(application); entries != nil {
				waves[wave] = append(waves[wave], entries...)
			}
		}
	}
	var earlier []*manifest
	for _, wave := range slices.Sorted(maps.Keys(waves)) {
		for _, e := range waves[wave] {
			e.after = append(e.after, earlier...)
		}
		earlier, all = waves[wave], append(all, waves[wave]...)
	}
	return all
}

func (a *argoCD) applicationsOf(o object) []object {
	at := a.valueOf(o.File, o.kind, true)
	switch o.kind {
	case "AppProject":
		a.omit(at, "only Argo CD reads it")
		return nil
	case "Application":
		return []object{o}
	}
	applications, err := a.generate(o)
	if err != nil {
		a.skip(at, o.String(), "%v: import its Applications from the cluster", err)
	}
	return applications
}

// application is one of Argo CD's.
type application struct {
	object
	spec    value
	sources []value
	// options are its syncOptions, such as CreateNamespace=true.
	options []string
}

// addApplication returns the entries for an Application, and for those that it deploys.
func (a *argoCD) addApplication(o object) []*manifest {
	if a.seen[o.name+" "+o.namespace] || a.seen[o.name+" "] || !a.count() {
		return nil
	}
	if a.seen[o.name+" "+o.namespace] = true; !a.hasName(o) {
		return nil
	}
	spec := a.valueOf(o.File, o.kind, o.Content).get("spec")
	app := application{object: o, spec: spec, sources: spec.get("sources").items(),
		options: spec.get("syncPolicy", "syncOptions").texts()}
	if spec.ignore("source"); len(app.sources) == 0 {
		app.sources = spec.get("source").items()
	}
	cluster := clusterName(cmp.Or(spec.get("destination", "name").text(), spec.get("destination", "server").text()))
	isWanted := cluster == a.destination()
	var entries []*manifest
	var children []object
	if before := *a.migration; isWanted {
		entries, children = a.convert(app)
	} else if cluster == inCluster && a.in.Live == nil {
		// Only the Applications that it deploys matter.
		leftOut := a.result.LeftOut
		a.names, a.owners, a.entries = map[string]bool{}, map[string]*manifest{}, nil
		entries, children = a.convert(app)
		*a.migration, a.result.LeftOut = before, leftOut
		entries, isWanted = nil, len(entries) == 0 && len(children) > 0
	}
	if !isWanted {
		a.elsewhere[cluster] = true
		a.skip(spec, o.String(), "it is for another cluster: import it with --destination %s", cluster)
	}
	if a.in.Live != nil {
		return entries
	}
	return append(entries, a.addAll(children)...)
}

// convert adds an Application's entries: one, unless it has several charts or other repositories. It also returns the
// objects of Argo CD's own that the Application deploys.
func (a *argoCD) convert(app application) (entries []*manifest, children []object) {
	if len(app.sources) == 0 {
		a.skip(app.spec, app.String(), "it has no source")
	}
	var sources []argoSource
	for _, v := range app.sources {
		if source, err := a.openSource(app, v); err != nil {
			a.skip(app.spec, app.String(), "%v", err)
			return nil, nil
		} else if source.exists() {
			sources = append(sources, source)
		}
	}
	// A chart comes first, since folders on disk can join its entry.
	slices.SortStableFunc(sources, func(x, y argoSource) int { return cmp.Compare(y.rank(), x.rank()) })
	for _, source := range sources {
		var e *manifest
		isNew := len(entries) == 0 || source.rank() > 0 || !entries[0].takesExtra()
		if isNew {
			e = a.add(a.newEntry(app), app.name, app.namespace)
		} else {
			e = entries[0]
		}
		found := a.addSource(e, app, source)
		if children = append(children, found...); e.Chart == nil && e.Own == (part{}) {
			a.remove(e)
		} else if isNew {
			entries = append(entries, e)
		}
	}
	if len(entries) == 0 && len(children) > 0 {
		a.remark(app.spec, "%s needs no entry, since it holds only Argo CD's own objects", app)
	}
	a.readSettings(app)
	return entries, children
}

func (a *argoCD) newEntry(app application) *manifest {
	namespace := app.spec.get("destination", "namespace").text()
	return &manifest{subject: app.String(), from: app.spec, Namespace: namespace,
		CreateNamespace: namespace != "" && slices.Contains(app.options, "CreateNamespace=true")}
}

func (a *argoCD) readSettings(app application) {
	spec, policy := app.spec, app.spec.get("syncPolicy")
	spec.ignore("project", "info", "revisionHistoryLimit")
	if policy.ignore("retry"); !policy.get("automated", "prune").truth(false) {
		a.remark(spec, "Argo CD does not prune here by itself, but clusterctl deletes an object that leaves the "+
			"spec: list under protect what must stay")
	}
	for _, option := range app.options {
		if name, _, _ := strings.Cut(option, "="); !slices.Contains([]string{
			"CreateNamespace", "ServerSideApply", "ApplyOutOfSyncOnly", "SkipDryRunOnMissingResource", "PruneLast",
			"FailOnSharedResource", "RespectIgnoreDifferences",
		}, name) {
			a.omit(a.valueOf(app.File, fmt.Sprint(policy.field(), ".syncOptions ", name), true), "")
		}
	}
	a.omit(spec.get("ignoreDifferences"),
		"clusterctl restores every field that a manifest sets: remove these fields with a patch")
	a.omitRest(spec, policy)
}
