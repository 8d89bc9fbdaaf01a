package release

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/helm/generated"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// pass is one render of a chart: all that it saw, and what came of it.
type pass struct {
	release     *Release
	view        *view
	apiVersions []string
	answers     map[query][]found
	calls       *generated.Calls

	manifests []*kube.Manifest
	warnings  []string
	err       error

	marked sync.Once
}

func (r *Release) newPass(ctx context.Context, v *view) *pass {
	p := &pass{release: r, view: v, apiVersions: v.apiVersionsFor(r), answers: map[query][]found{},
		calls: r.record.Replay()}
	var unanswered error
	p.manifests, p.warnings, p.err = p.render(ctx, r.Values, p.calls, func(q query) (_ []found, err error) {
		if _, asked := p.answers[q]; !asked {
			if p.answers[q], err = v.answer(ctx, r, q); err != nil {
				unanswered = err
			}
		}
		return p.answers[q], err
	})
	if _, ended := errors.AsType[*chart.TemplateError](p.err); ended && unanswered != nil {
		p.err = unanswered // Helm keeps only its text
	} else if p.err != nil && (ctx.Err() != nil || errors.Is(p.err, chart.ErrLimit)) {
		return &pass{release: r, view: v, err: p.err} // the render may still be using the other
	}
	return p
}

// holdsIn reports whether the chart would see the same in another view.
func (p *pass) holdsIn(ctx context.Context, v *view) bool {
	if ctx.Err() != nil {
		return true
	}
	for q, before := range p.answers {
		now, _ := v.answer(ctx, p.release, q) // an error is the same as last time
		if !slices.EqualFunc(before, now, func(a, b found) bool { return reflect.DeepEqual(a.content, b.content) }) {
			return false
		}
	}
	return slices.Equal(p.apiVersions, v.apiVersionsFor(p.release))
}

func (p *pass) render(
	ctx context.Context, values chart.Values, calls *generated.Calls, answer func(query) ([]found, error),
) ([]*kube.Manifest, []string, error) {
	r, funcs := p.release, calls.Funcs()
	funcs["lookup"] = func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		objects, err := answer(query{schema.FromAPIVersionAndKind(apiVersion, kind), namespace, name})
		items := make([]any, len(objects))
		for i, object := range objects {
			items[i] = nested.Copy(object.content, true) // templates can change what they are given
		}
		switch _, offline := p.view.cluster.(emptyCluster); {
		case name == "" && !offline:
			return map[string]any{"apiVersion": apiVersion, "kind": kind + "List", "metadata": map[string]any{},
				"items": items}, err
		case name == "" || len(items) == 0: // an empty list tells charts that there is no cluster to ask
			return map[string]any{}, err
		}
		return nested.AsMap(items[0]), err
	}
	files, err := r.Chart.Render(ctx, chart.Input{
		Release: r.Name, Namespace: r.Namespace, Values: values, KubeVersion: p.view.version,
		APIVersions: p.apiVersions, Funcs: funcs, Enter: calls.Enter, Leave: calls.Leave,
	})
	if err != nil {
		return nil, nil, err
	}
	return r.manifestsIn(files)
}

func (r *Release) manifestsIn(files []chart.File) (manifests []*kube.Manifest, warnings []string, _ error) {
	rendered := &reader.Reader{Minor: r.Minor} // with limits of its own, as a chart is rendered more than once
	for _, file := range files {
		objects, err := r.parsed.Get(file, func() ([]reader.Object, error) {
			return rendered.ReadRendered(file.Name, file.Text)
		})
		if err != nil {
			return nil, nil, err
		}
		for _, object := range objects {
			m := r.ManifestOf(object)
			hook, unknown := HookOf(m.Object)
			switch {
			case hook == nil || object.InList:
			case !r.Hooks:
				continue
			case unknown != "":
				warnings = append(warnings, unknownEvent(m, unknown))
				continue
			default:
				m.Hook = hook
			}
			if file.Upgrade && !onlyForUpgrades(m, manifests) || m.Hook != nil && len(m.Hook.Events) == 0 {
				continue
			}
			manifests = append(manifests, m)
		}
	}
	return manifests, warnings, nil
}

// ManifestOf returns the task of one of the chart's objects.
func (r *Release) ManifestOf(object reader.Object) *kube.Manifest {
	m := &kube.Manifest{Addon: r.Addon, Object: object.Unstructured, Source: object.Source,
		DefaultNamespace: r.Namespace, Warnings: slices.Clip(object.Warnings)}
	if kubeapi.KindOf(m.Object) == kubeapi.SecretKind() {
		m.Object = m.Desired() // with all values under data, where lookups and pointers expect them
	}
	return m
}

func objectsOf(manifests []*kube.Manifest) []*unstructured.Unstructured {
	objects := make([]*unstructured.Unstructured, len(manifests))
	for i, m := range manifests {
		objects[i] = m.Object
	}
	return objects
}

// addressOf is a manifest's address, before its namespace is settled.
func addressOf(m *kube.Manifest) string {
	return string(kube.Address(kubeapi.KindOf(m.Object), namespaceOf(m), m.Object.GetName()))
}

func namespaceOf(m *kube.Manifest) string {
	if isClusterWide(kubeapi.KindOf(m.Object)) {
		return ""
	}
	return cmp.Or(m.Object.GetNamespace(), m.DefaultNamespace)
}

func fieldsOf(manifests []*kube.Manifest) generated.Fields {
	fields := generated.Fields{}
	for _, m := range manifests {
		fields.Add(addressOf(m), m.Object.Object)
	}
	return fields
}

func (p *pass) lookedUp() generated.Fields {
	fields := generated.Fields{}
	for _, objects := range p.answers {
		for _, object := range objects {
			fields.Add(string(kubeapi.AddressOf(&unstructured.Unstructured{Object: object.content})), object.content)
		}
	}
	return fields
}

// ownSecrets returns the data of the Secrets that the chart has both found by name and rendered, by address.
func (p *pass) ownSecrets() map[string]map[string]any {
	secrets := map[string]map[string]any{}
	for q, objects := range p.answers {
		if q.kind.GroupKind() == kubeapi.SecretKind() && q.name != "" && len(objects) == 1 && p.renders(q) {
			secrets[q.address()] = nested.Map(objects[0].content, "data")
		}
	}
	return secrets
}

func (p *pass) renders(q query) bool { return slices.ContainsFunc(p.manifests, q.matches) }

// ownButNotRendered returns the lookups that found one of the addon's objects which this pass no longer has.
func (p *pass) ownButNotRendered() (queries []query) {
	for q, objects := range p.answers {
		if p.err == nil && q.name != "" && len(objects) == 1 && objects[0].addon == p.release.Addon && !p.renders(q) {
			queries = append(queries, q)
		}
	}
	slices.SortFunc(queries, func(a, b query) int { return cmp.Compare(a.name, b.name) })
	return queries
}
