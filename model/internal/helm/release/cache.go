package release

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/tasks/kube/cache"
	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// The cache holds what a chart's templates gave, and nothing that was decided from that. So overrides, pins, warnings
// and the comparison with the state and the live values are the same work, whether or not the chart was rendered.

// cached is a release's entry in the cache. Its passes have objects in common, and so name them by their index.
type cached struct {
	Chart   chart.Summary
	Objects []cachedObject
	CRDs    []int
	Passes  []*cachedPass
}

// cachedPass is a render, with digests of all that it depends on beside the chart and its values.
type cachedPass struct {
	// Occasion covers what is known before the render, and Values the kept values after its lookups.
	Occasion, Values string
	Lookups          []cachedLookup
	APIs             chart.APIs
	Failed           bool
	Objects          []int
	// Differing is what the renders with stand-ins found, given the secrets of other addons that Secrets covers.
	Secrets   string
	Differing [allSecrets + 1][][]nested.Pointer

	objects []reader.Object
	// users are the passes of this run that it stands for.
	users []*pass
}

type cachedLookup struct {
	Kind                    schema.GroupVersionKind
	Namespace, Name, Answer string
}

func (l cachedLookup) query() query { return query{l.Kind, l.Namespace, l.Name} }

// releaseCache is one release's use of the cache.
type releaseCache struct {
	*cache.Cache
	key  cache.Key
	crds []reader.Object
	// abridged has the CRDs that came from the cache without their schemas.
	abridged map[*unstructured.Unstructured]*cachedCRD
	// stored has the passes that the cache offers, and used those that this run has taken from it or made.
	stored, used []*cachedPass
	// outdated is set once something had to be rendered, and reconciled once the kept values may have changed.
	outdated, reconciled bool
}

// Load gives the release its chart and its CRDs. If the cache knows the chart with these values, it is not even
// unpacked before something has to be rendered.
func (r *Release) Load(
	ctx context.Context, source chart.Source, checkSchema bool, limits *reader.Reader, from sources.Sources,
) (err error) {
	load := func() (*chart.Chart, error) {
		files, err := source.Files()
		if err != nil {
			return nil, err
		}
		return chart.New(ctx, files, r.Values, checkSchema)
	}
	if r.validating = from.Cluster == nil && from.Unchecked != nil; r.validating && r.StandIns == nil {
		r.fleet = from.Parsed
	}
	if from.Renders != nil && from.Cluster != nil {
		if found := from.Cluster.Records(ctx).Find(r.Addon, r.id()); found != nil && found.Generated.Key != nil {
			r.cache.Cache, r.cache.key = from.Renders, cache.Key{Addon: r.Addon, Name: "chart", Inputs: []any{
				found.Generated.Key, source.Digest(), r.Values, r.StandIns, r.id(), r.Minor, r.Patched, checkSchema,
			}}
		}
	}
	if entry := (cached{}); r.cache.Get(ctx, r.cache.key, &entry) {
		r.Chart = chart.Deferred(entry.Chart, load)
		r.take(entry)
	} else if err := r.loadAnew([]any{source.Digest(), r.Values, r.Minor, checkSchema}, load, limits); err != nil {
		return err
	}
	for _, object := range r.cache.crds {
		r.CRDs = append(r.CRDs, r.ManifestOf(object))
	}
	return nil
}

func (r *Release) loadAnew(inputs []any, load func() (*chart.Chart, error), limits *reader.Reader) error {
	type loaded struct {
		chart *chart.Chart
		crds  []reader.Object
	}
	l, err := onceInFleet(r, "load", inputs, func() (l loaded, err error) {
		if l.chart, err = load(); err != nil {
			return l, err
		}
		for _, file := range l.chart.CRDs() {
			objects, err := limits.ReadRendered(file.Name, file.Text, nil)
			if err != nil {
				return l, err
			}
			l.crds = append(l.crds, objects...)
		}
		return l, nil
	})
	r.Chart, r.cache.crds = l.chart, ownCopies(l.crds)
	return err
}

func (r *Release) take(entry cached) {
	c, all := &r.cache, make([]reader.Object, len(entry.Objects))
	c.abridged = map[*unstructured.Unstructured]*cachedCRD{}
	for i, o := range entry.Objects {
		all[i] = r.restore(o)
	}
	pick := func(indexes []int) (objects []reader.Object) {
		for _, i := range indexes {
			objects = append(objects, all[i])
		}
		return objects
	}
	c.crds, c.stored = pick(entry.CRDs), entry.Passes
	for _, p := range c.stored {
		p.objects = pick(p.Objects)
	}
}

// prefetchLookups asks side by side what the chart looked up last time, which a render would ask in turn.
func (r *Release) prefetchLookups(ctx context.Context) {
	var queries []query
	for _, p := range r.cache.stored {
		for _, l := range p.Lookups {
			if !slices.Contains(queries, l.query()) {
				queries = append(queries, l.query())
			}
		}
	}
	parallel.For(len(queries), requestsAtOnce, func(i int) {
		_, _ = r.cluster.Lookup(ctx, queries[i].kind, queries[i].namespace, queries[i].name) // It is asked again.
	})
}

// isSettled reports whether the release is still as its record describes it. Only then does the cache speak for it.
func (r *Release) isSettled() bool {
	return r.cache.Cache != nil && r.operation == "" && !r.stateless && r.state.Revision > 0 && !r.cache.reconciled
}

func (p *pass) occasionDigest() string {
	r, state := p.release, p.release.state
	state.Inputs, state.Facts = "", "" // A run updates these although nothing renders differently.
	return r.values.Digest(r.inputs, state, p.revision, p.install, p.probe != nil, p.view.version)
}

func (p *pass) answerDigest(answer []found) string {
	var all []any
	for _, object := range answer {
		all = append(all, object.content, object.kept)
	}
	return p.release.values.Digest(all)
}

// fromCache fills in the pass without rendering, if the cache has one that saw all the same.
func (p *pass) fromCache(ctx context.Context) bool {
	r := p.release
	if !r.isSettled() || len(r.cache.stored) == 0 {
		return false
	}
	occasion := p.occasionDigest()
	// Up to the first answer that differs, the chart would ask the same, with the same effect on the kept values.
	differs := func(l cachedLookup) bool {
		answer, err := p.answer(ctx, p.view, l.query())
		p.answers[l.query()] = answer
		return err != nil || p.answerDigest(answer) != l.Answer
	}
	for _, c := range r.cache.stored {
		if c.Occasion == occasion && c.APIs.HoldIn(p.apiVersions) && !slices.ContainsFunc(c.Lookups, differs) &&
			c.Values == r.values.ResultsDigest() {
			p.asked.Add(c.APIs)
			if c.Failed {
				p.err = &chart.TemplateError{Message: "it fails"} // Of a probe nobody asks why.
			} else if p.rendering, p.err = r.read(c.objects); p.err != nil {
				break // Only a render can tell whether the message may be shown.
			}
			if p.cached, p.skipped, c.users = c, true, append(c.users, p); !slices.Contains(r.cache.used, c) {
				r.cache.used = append(r.cache.used, c)
			}
			return true
		}
		clear(p.answers)
	}
	clear(p.answers)
	return false
}

// toCache notes a pass that has been rendered, and the lookups that it made, in their order.
func (p *pass) toCache(asked []query) {
	r := p.release
	_, failed := errors.AsType[*chart.TemplateError](p.err)
	if !r.isSettled() || !r.cache.Writes() || p.err != nil && (!failed || p.probe == nil) {
		return
	}
	p.cached = &cachedPass{Occasion: p.occasionDigest(), Values: r.values.ResultsDigest(),
		Failed: failed, objects: p.parsed, users: []*pass{p}}
	for _, q := range asked {
		p.cached.Lookups = append(p.cached.Lookups,
			cachedLookup{q.kind, q.namespace, q.name, p.answerDigest(p.answers[q])})
	}
	r.cache.used, r.cache.outdated = append(r.cache.used, p.cached), true
}

// renderSkipped renders a pass that came from the cache after all, because only that fills in its calls. The pass may
// be nil.
func (p *pass) renderSkipped(ctx context.Context) error {
	if p == nil || !p.skipped {
		return nil
	}
	p.skipped, p.release.cache.outdated = false, true
	if err := p.probe.renderSkipped(ctx); err != nil {
		return err
	}
	_, err := p.render(ctx, p.release.Values, p.calls, func(q query) ([]found, error) { return p.answers[q], nil })
	return err
}

// secretsDigest covers which fields are secret in the objects that the pass has looked up from other addons.
func (p *pass) secretsDigest() string {
	pointers := map[string][]any{}
	for q, objects := range p.answers {
		for _, object := range objects {
			if m := object.from.Manifest; m != nil {
				pointers[q.String()] = append(pointers[q.String()], object.key(), m.Unknown, m.Sensitive)
			}
		}
	}
	return p.release.values.Digest(pointers)
}

// cachedDiffering is [pass.differing], unless the cache has its result.
func (p *pass) cachedDiffering(ctx context.Context) (differing [allSecrets + 1][][]nested.Pointer, err error) {
	if p.cached == nil {
		return p.differing(ctx)
	}
	if secrets := p.secretsDigest(); secrets != p.cached.Secrets {
		if err = p.renderSkipped(ctx); err == nil {
			differing, err = p.differing(ctx)
		}
		p.cached.Secrets, p.cached.Differing, p.release.cache.outdated = secrets, differing, true
	}
	return p.cached.Differing, err
}

// hasUnknown reports whether the pass has a value that would be another in the next run.
func (c *cachedPass) hasUnknown() bool {
	return slices.ContainsFunc(c.Differing[unknownValues], func(fields []nested.Pointer) bool {
		return len(fields) > 0
	})
}

// saveCache puts the passes of a release that has ended up unchanged into the cache.
func (r *Release) saveCache(renders *cache.Cache) {
	c := &r.cache
	if _, offline := r.cluster.(emptyCluster); !offline && r.last != nil && !r.last.skipped {
		renders.Outdate()
		klog.V(1).InfoS("Rendered", "addon", r.Addon, "operation", cmp.Or(r.operation, "none"))
	}
	if r.Err != nil || r.last == nil || !r.isSettled() || !c.outdated || !c.Writes() ||
		slices.ContainsFunc(c.used, (*cachedPass).hasUnknown) {
		return
	}
	// Of two passes that are alike, the next run is to find the one whose sensitive fields are known.
	slices.SortStableFunc(c.used, func(a, b *cachedPass) int { return len(b.Secrets) - len(a.Secrets) })
	entry, indexes := cached{Chart: r.Chart.Summary(), Passes: c.used}, map[*unstructured.Unstructured]int{}
	add := func(objects []reader.Object) (added []int) {
		for _, o := range objects {
			if _, known := indexes[o.Unstructured]; !known {
				indexes[o.Unstructured] = len(entry.Objects)
				entry.Objects = append(entry.Objects, r.cachedForm(o))
			}
			added = append(added, indexes[o.Unstructured])
		}
		return added
	}
	entry.CRDs = add(c.crds)
	for _, p := range c.used {
		var asked chart.Asked // The renders with stand-ins count too.
		for _, user := range p.users {
			asked.Add(user.asked.APIs())
		}
		p.Objects, p.APIs = add(p.objects), asked.APIs()
	}
	c.Put(c.key, entry)
}
