package release

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/clusterctl/clusterctl/model/internal/helm/generated"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/helmrelease"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// query is a call of lookup. Without a name it lists.
type query struct {
	kind            schema.GroupVersionKind
	namespace, name string
}

func (q query) String() string {
	return fmt.Sprintf("%s %s %s/%s", q.kind.GroupVersion(), q.kind.Kind, q.namespace, q.name)
}

func (q query) address() upup.Key { return kube.Address(q.kind.GroupKind(), q.namespace, q.name) }

func (q query) matches(m *kube.Manifest) bool {
	return kubeapi.KindOf(m.Object) == q.kind.GroupKind() && (q.name == "" || q.name == m.Object.GetName()) &&
		(q.namespace == "" || namespaceOf(m) == "" || q.namespace == namespaceOf(m))
}

// found is an object that a lookup gives.
type found struct {
	content map[string]any
	// from is set if another addon of the spec has the object.
	from planned
	// own is set if the object is the release's. Its fields at the paths in kept are then among the kept values.
	own  bool
	kept []nested.Path
}

func (f found) key() string {
	return nested.String(f.content, "metadata", "namespace") + "/" + nested.String(f.content, "metadata", "name")
}

func (f found) address() upup.Key {
	return kubeapi.AddressOf(&unstructured.Unstructured{Object: f.content})
}

func inOrder(objects map[string]found) (answer []found) {
	for _, key := range slices.Sorted(maps.Keys(objects)) {
		answer = append(answer, objects[key])
	}
	return answer
}

// contentFor returns a copy, since templates can change what they are given.
func (f found) contentFor(calls *generated.Calls) map[string]any {
	content := nested.AsMap(nested.Copy(f.content, true))
	for _, path := range f.kept {
		nested.Replace(content, path, func(string, any) any {
			return calls.LookedUp(record.Field{Address: f.address(), Path: path})
		})
	}
	return content
}

// isOwn reports whether a live object belongs to the release, by our marks or by Helm's.
func (r *Release) isOwn(content map[string]any) bool {
	if addon := r.cluster.AddonOf(content); addon != "" {
		return addon == r.Addon || addon == r.stored.Addon
	}
	return helmrelease.Of(content) == r.id()
}

// owns also counts an object that the release is about to adopt.
func (p *pass) owns(object found) bool {
	return object.own || object.from.Manifest == nil && p.objects[object.address()] != nil
}

func (p *pass) answer(ctx context.Context, v *view, q query) ([]found, error) {
	r := p.release
	others, err := v.others(ctx, r, q)
	if err != nil || r.hidden[q] && p.held[q.String()] == nil {
		return nil, err
	}
	objects := map[string]found{}
	for _, object := range others {
		objects[object.key()] = object
	}
	held, isHeld := p.held[q.String()]
	switch {
	case p.alone:
	case isHeld:
		for _, stored := range held {
			object := found{own: true, kept: stored.Hidden}
			_ = kubejson.Unmarshal(stored.Object, &object.content) // The record has been decoded.
			p.readSupplied(ctx, &object)
			objects[object.key()] = object
		}
	default:
		for _, content := range p.ownObjects(ctx, q) {
			object := p.asHelmLeftIt(content)
			if other, exists := objects[object.key()]; !exists || other.from.Manifest == nil && p.planned {
				objects[object.key()] = object
			}
		}
	}
	return inOrder(objects), nil
}

// readSupplied fills in from the live object the keys that the record leaves out, because encrypted values supply them.
func (p *pass) readSupplied(ctx context.Context, object *found) {
	object.kept = slices.DeleteFunc(slices.Clone(object.kept), func(path nested.Path) bool {
		f := record.Field{Address: object.address(), Path: path}
		if p.release.values.Has(f) || !f.InSecret() {
			return false
		}
		live := p.release.live.content(ctx, nil, f)
		if live == nil {
			delete(nested.Map(object.content, "data"), path.Parts()[1])
		} else {
			p.release.values.Saw(f, live)
		}
		return live == nil
	})
}

// supplied reports whether a key of a Secret holds an encrypted value, or is rendered from one.
func (r *Release) supplied(f record.Field, text string) (supplied bool) {
	if r.StandIns == nil {
		return false
	}
	plain := map[string]bool{}
	nested.Each(r.StandIns, func(value string) { plain[value] = true })
	nested.Each(r.Values, func(value string) {
		if !plain[value] && value != "" {
			result, _ := json.Marshal(value) // Text always marshals.
			secret := record.Value{Result: result}
			supplied = supplied || secret.IsIn(text) || r.last != nil && secret.IsIn(r.last.objects.Text(f))
		}
	})
	return supplied
}

// ownObjects returns the release's own objects that a query finds. A Secret, or a key of one, that has gone is found as
// it was last seen.
func (p *pass) ownObjects(ctx context.Context, q query) []map[string]any {
	r, objects := p.release, map[string]map[string]any{}
	live, _ := r.cluster.Lookup(ctx, q.kind, q.namespace, q.name) // The view has reported an error.
	for _, content := range live {
		if r.isOwn(content) && !p.planned {
			objects[found{content: content}.key()] = nested.Clone(content)
		}
	}
	if p.probe != nil {
		for _, m := range p.probe.manifests {
			key := namespaceOf(m) + "/" + m.Object.GetName()
			if q.matches(m) && objects[key] == nil && (m.Hook == nil || outlastsInstall(m.Hook)) {
				object := m.Desired()
				object.SetNamespace(namespaceOf(m))
				objects[key] = object.Object
			}
		}
	}
	if data, key := r.values.Secrets[q.address()], q.namespace+"/"+q.name; data != nil && !p.planned {
		if objects[key] == nil {
			metadata := map[string]any{"namespace": q.namespace, "name": q.name}
			objects[key] = map[string]any{"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
		}
		data = maps.Clone(data)
		maps.Copy(data, nested.Map(objects[key], "data"))
		objects[key]["data"] = data
	}
	return slices.Collect(maps.Values(objects))
}

// asHelmLeftIt gives an own object Helm's marks in place of ours, and keeps its sensitive fields among the values.
func (p *pass) asHelmLeftIt(content map[string]any) found {
	object := &unstructured.Unstructured{Object: content}
	sensitive := redact.Stored(object)
	if marks.Strip(content); !marks.IsHook(object) {
		helmrelease.Mark(content, p.release.id())
	}
	own := found{content: content, own: true}
	if p.probe == nil {
		own.keep(p.release.values, sensitive)
	} else {
		redact.Store(object, sensitive)
	}
	return own
}

// keep moves an object's sensitive fields to the values.
func (f *found) keep(values *generated.Values, sensitive []nested.Path) {
	f.content = nested.Clone(f.content)
	for _, path := range redact.Holes(&unstructured.Unstructured{Object: f.content}, sensitive) {
		if !slices.Contains(f.kept, path) {
			nested.Replace(f.content, path, func(_ string, content any) any {
				values.Saw(record.Field{Address: f.address(), Path: path}, content)
				return ""
			})
			f.kept = append(slices.Clip(f.kept), path)
		}
	}
}

// ownLookups returns what the state must hold for each lookup to find the same again.
func (p *pass) ownLookups() map[string][]record.LookedUp {
	lookups := map[string][]record.LookedUp{}
	for q, objects := range p.answers {
		lookups[q.String()] = []record.LookedUp{}
		for _, object := range objects {
			if !p.owns(object) {
				continue
			}
			// An object from Helm does not say which of its fields are sensitive, but its manifest does.
			var sensitive []nested.Path
			if m := p.manifestAt(object.address()); m != nil {
				sensitive = m.SensitivePaths()
			}
			object.keep(p.release.values, sensitive)
			delete(nested.Map(object.content, "metadata", "annotations"), marks.LastApplied)
			content, _ := json.Marshal(object.content) // It was decoded from JSON.
			lookups[q.String()] = append(lookups[q.String()], record.LookedUp{Object: content, Hidden: object.kept})
		}
	}
	return lookups
}

// rememberSecrets notes the data of the own Secrets that hold generated values or are looked up. It forgets none.
func (r *Release) rememberSecrets(manifests []*kube.Manifest) {
	for _, m := range manifests {
		address, data := addressOf(m), nested.Map(m.Object.Object, "data")
		if kubeapi.KindOf(m.Object) != kubeapi.SecretKind() || m.Hook != nil && !m.Lasts() || len(data) == 0 {
			continue
		}
		q := query{m.Object.GroupVersionKind(), namespaceOf(m), m.Object.GetName()}
		// The record must not reveal what was decrypted for other keys.
		if _, lookedUp := r.last.answers[q]; !lookedUp {
			data = maps.Clone(data)
			maps.DeleteFunc(data, func(key string, _ any) bool {
				return r.values.Secrets[address][key] == nil && !slices.ContainsFunc(m.Generated,
					func(g kube.GeneratedField) bool {
						return g.Path == nested.PathOf("data", key) || g.Path == "/data"
					})
			})
		}
		if len(data) > 0 {
			r.values.Remember(address, data)
		}
	}
}

// ownButNotRendered returns the lookups that found one of the release's objects which this pass no longer has.
func (p *pass) ownButNotRendered() (queries []query) {
	for q, objects := range p.answers {
		_, isHeld := p.held[q.String()]
		if p.err == nil && !isHeld && q.name != "" && len(objects) == 1 && objects[0].own && !p.renders(q) {
			queries = append(queries, q)
		}
	}
	slices.SortFunc(queries, func(a, b query) int { return cmp.Compare(a.name, b.name) })
	return queries
}

func (p *pass) found(match func(found) bool) bool {
	for _, objects := range p.answers {
		if slices.ContainsFunc(objects, match) {
			return true
		}
	}
	return false
}

func (p *pass) foundOwn() bool {
	return p.found(func(f found) bool { return f.own && nested.String(f.content, "metadata", "uid") != "" })
}

func (p *pass) sawSecrets() bool {
	return p.found(func(f found) bool { return f.address().Type() == kubeapi.SecretKind().String() })
}
