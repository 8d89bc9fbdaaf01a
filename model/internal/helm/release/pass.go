package release

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/helm/generated"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// occasion is what a chart is rendered for.
type occasion struct {
	revision int
	install  bool
	// held has the release's own objects as lookup found them when the state was made. For other queries, and if it is
	// nil, lookup finds them as they are live.
	held map[string][]record.LookedUp
	// alone has lookup find none of the release's own objects.
	alone bool
	// probe is set for a render that changes nothing. Where one of that pass's objects is missing, lookup finds it as
	// the pass has it. With planned, it finds them all like that.
	probe   *pass
	planned bool
}

// pass is one render of a chart: all that it saw, and what came of it.
type pass struct {
	occasion
	release     *Release
	view        *view
	apiVersions []string
	// asked has what the pass's renders have learnt of the apiVersions.
	asked   chart.Asked
	answers map[query][]found
	calls   *generated.Calls
	rendering
	err error

	// cached is the pass as the cache has it or is to get it, if at all. skipped is set if it has not been rendered.
	cached  *cachedPass
	skipped bool

	// reconciled is set once the generated values agree with the cluster, and traced if the calls know their fields.
	reconciled, traced bool
	// appliedIn remembers what [pass.asApplied] has found, by the digest of the state's objects.
	appliedIn parallel.Memo[string, bool]
	// unchanged is set once the pass is known to be no reason for an upgrade.
	unchanged bool
	// sensitive is set, once the pass is marked, if a field depends on a secret.
	sensitive bool
	// secretNames has the manifests whose name does.
	secretNames []*kube.Manifest
	marked      sync.Once
}

// rendering is what a chart gives, with the entry's overrides applied.
type rendering struct {
	// parsed is what the templates gave, and the rest follows from it.
	parsed    []reader.Object
	manifests []*kube.Manifest
	objects   generated.Objects
	warnings  []string
	unmatched map[string]error
	// excluded has the objects that the entry leaves out.
	excluded []upup.Key
}

// render makes a pass. A chart that makes an object only while lookup does not find it would have it pruned, so it is
// rendered again without finding that object.
func (r *Release) render(ctx context.Context, v *view, o occasion) *pass {
	p := r.newPass(ctx, v, o)
	if o.probe != nil {
		return p
	}
	for _, q := range p.ownButNotRendered() {
		if _, tried := r.hidden[q]; tried {
			continue
		}
		r.hidden[q] = true
		if without := r.newPass(ctx, v, o); without.renders(q) {
			p = without
		} else {
			r.hidden[q] = false
		}
	}
	return p
}

func (r *Release) newPass(ctx context.Context, v *view, o occasion) *pass {
	if r.state.Renewed == nil {
		r.state.Renewed = record.Renewed{}
	}
	p := &pass{occasion: o, release: r, view: v, apiVersions: v.apiVersionsFor(r), answers: map[query][]found{}}
	if p.calls = r.values.Replay(r.state.Renewed); o.probe != nil {
		p.calls = r.values.Probe(r.state.Renewed)
	}
	if p.fromCache(ctx) {
		return p
	}
	if p.err = r.last.renderSkipped(ctx); p.err != nil {
		return &pass{occasion: o, release: r, view: v, err: p.err}
	}
	p.fromFleet(ctx, func() { p.renderAnew(ctx) })
	if p.err != nil && (ctx.Err() != nil || errors.Is(p.err, chart.ErrLimit)) {
		return &pass{occasion: o, release: r, view: v, err: p.err} // The render may still be using the other.
	}
	return p
}

// renderAnew renders the pass, and answers its lookups from its view.
func (p *pass) renderAnew(ctx context.Context) {
	var unanswered error
	var queries []query
	p.rendering, p.err = p.render(ctx, p.release.Values, p.calls, func(q query) (_ []found, err error) {
		if _, asked := p.answers[q]; !asked {
			queries = append(queries, q)
			if p.answers[q], err = p.answer(ctx, p.view, q); err != nil {
				unanswered = err
			}
		}
		return p.answers[q], err
	})
	if _, ended := errors.AsType[*chart.TemplateError](p.err); ended && unanswered != nil {
		p.err = unanswered // Helm keeps only its text.
	} else if p.err != nil && (ctx.Err() != nil || errors.Is(p.err, chart.ErrLimit)) {
		return
	}
	p.toCache(queries)
}

// moveTo has the pass stand for another view, if the chart would see the same of the other addons there.
func (p *pass) moveTo(ctx context.Context, v *view) bool {
	if ctx.Err() != nil {
		return true
	}
	for q, before := range p.answers {
		now, _ := v.others(ctx, p.release, q) // An error is the same as last time.
		before = slices.DeleteFunc(slices.Clone(before), func(f found) bool { return f.own })
		now = slices.DeleteFunc(now, func(f found) bool {
			return p.release.hidden[q] || slices.ContainsFunc(p.answers[q], func(own found) bool {
				return own.own && own.key() == f.key()
			})
		})
		if !slices.EqualFunc(before, now, func(a, b found) bool { return reflect.DeepEqual(a.content, b.content) }) {
			return false
		}
	}
	apiVersions := v.apiVersionsFor(p.release)
	if slices.Equal(p.apiVersions, apiVersions) {
		return true
	} else if p.err != nil || !p.asked.APIs().HoldIn(apiVersions) {
		return false
	}
	p.view, p.apiVersions, p.unchanged = v, apiVersions, false
	return true
}

func (p *pass) render(
	ctx context.Context, values chart.Values, calls *generated.Calls, answer func(query) ([]found, error),
) (rendering, error) {
	r, funcs := p.release, calls.Funcs()
	funcs["lookup"] = func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		objects, err := answer(query{schema.FromAPIVersionAndKind(apiVersion, kind), namespace, name})
		items := make([]any, len(objects))
		for i, object := range objects {
			items[i] = object.contentFor(calls)
		}
		switch _, offline := p.view.cluster.(emptyCluster); {
		case name == "" && !offline:
			return map[string]any{
				"apiVersion": apiVersion, "kind": kind + "List", "metadata": map[string]any{}, "items": items,
			}, err
		case name == "" || len(items) == 0: // An empty list tells charts that there is no cluster to ask.
			return map[string]any{}, err
		}
		return nested.AsMap(items[0]), err
	}
	files, err := r.Chart.Render(ctx, chart.Input{
		Release: r.Name, Namespace: r.Namespace, Revision: p.revision, Install: p.install, Values: values,
		KubeVersion: p.view.version, APIVersions: p.apiVersions, Asked: &p.asked,
		Funcs: funcs, Enter: calls.Enter, Leave: calls.Leave,
	})
	if err != nil {
		return rendering{}, err
	}
	var parsed []reader.Object
	rendered := &reader.Reader{Minor: r.Minor} // It has limits of its own, as a chart is rendered more than once.
	for _, file := range files {
		objects, err := rendered.ReadRendered(file.Name, withoutTests(file.Text), &r.parsed)
		if err != nil {
			return rendering{}, err
		}
		parsed = append(parsed, objects...)
	}
	return r.read(parsed)
}

// read turns the objects of the templates into manifests.
func (r *Release) read(parsed []reader.Object) (out rendering, err error) {
	out.parsed = parsed
	for _, crd := range r.CRDs {
		out.manifests = append(out.manifests, new(*crd))
	}
	for _, object := range parsed {
		m := r.ManifestOf(object)
		switch hook, unknown := HookOf(m.Object); {
		case hook == nil || object.InList:
			out.manifests = append(out.manifests, m)
		case !r.Hooks:
		case unknown != "":
			out.warnings = append(out.warnings, unknownEvent(m, unknown))
		case len(hook.Events) > 0:
			m.Hook, out.manifests = hook, append(out.manifests, m)
		}
	}
	all := withoutRepeats(out.manifests)
	if out.manifests, out.unmatched, err = r.Override(all); err != nil {
		return rendering{}, &overrideError{err}
	}
	out.objects = generated.Objects{}
	for _, m := range out.manifests {
		normalize(m)
		if address := addressOf(m); m.Hook == nil || out.objects[address] == nil {
			out.objects[address] = m.Object.Object
		}
	}
	for _, m := range all {
		if out.objects[addressOf(m)] == nil {
			out.excluded = append(out.excluded, addressOf(m))
		}
	}
	return out, nil
}

// overrideError is the failure of a patch or a selector, which names its own place in the spec.
type overrideError struct{ error }

func (e *overrideError) Unwrap() error { return e.error }

// IsInEntry reports whether an error of a release is about the entry's overrides, and not about the chart.
func IsInEntry(err error) bool {
	_, is := errors.AsType[*overrideError](err)
	return is
}

// ManifestOf returns the task of one of the chart's objects.
func (r *Release) ManifestOf(object reader.Object) *kube.Manifest {
	m := &kube.Manifest{
		Addon: r.Addon, Object: object.Unstructured, Source: object.Source, DefaultNamespace: r.Namespace,
		Warnings: slices.Clip(object.Warnings),
	}
	if crd := r.cache.abridged[m.Object]; crd != nil {
		m.Abridged = crd.abridged
	}
	normalize(m)
	return m
}

// normalize puts all values of a Secret under data, where lookups and pointers expect them.
func normalize(m *kube.Manifest) {
	if kubeapi.KindOf(m.Object) != kubeapi.SecretKind() || m.Object.Object["stringData"] == nil {
		return
	}
	m.Object, m.Sensitive = m.Desired(), slices.Clone(m.Sensitive)
	for i, pointer := range m.Sensitive {
		if key, found := strings.CutPrefix(string(pointer), "/stringData"); found {
			m.Sensitive[i] = nested.Pointer("/data" + key)
		}
	}
}

func objectsOf(manifests []*kube.Manifest) []*unstructured.Unstructured {
	objects := make([]*unstructured.Unstructured, len(manifests))
	for i, m := range manifests {
		objects[i] = m.Whole()
	}
	return objects
}

// addressOf is a manifest's address, before its namespace is settled.
func addressOf(m *kube.Manifest) upup.Key {
	return kube.Address(kubeapi.KindOf(m.Object), namespaceOf(m), m.Object.GetName())
}

func namespaceOf(m *kube.Manifest) string {
	if isClusterWide(kubeapi.KindOf(m.Object)) {
		return ""
	}
	return cmp.Or(m.Object.GetNamespace(), m.DefaultNamespace)
}

// manifestAt returns nil if there is no pass, or it has no such object.
func (p *pass) manifestAt(address upup.Key) (found *kube.Manifest) {
	if p == nil || p.objects[address] == nil {
		return nil
	}
	name := nested.String(p.objects[address], "metadata", "name")
	for _, m := range p.manifests {
		if m.Object.GetName() == name && addressOf(m) == address && (found == nil || m.Hook == nil) {
			found = m
		}
	}
	return found
}

func (p *pass) hasCRDs() bool {
	return slices.ContainsFunc(p.manifests, func(m *kube.Manifest) bool {
		return kubeapi.KindOf(m.Object) == kubeapi.CRDKind() && !p.release.isCRD(addressOf(m))
	})
}

func (p *pass) renders(q query) bool { return slices.ContainsFunc(p.manifests, q.matches) }
