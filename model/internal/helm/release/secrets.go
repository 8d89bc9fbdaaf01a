package release

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/model/internal/encrypted"
	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/helm/generated"
	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// class is a kind of secret input. Each includes those before it.
type class int

const (
	unknownValues   class = iota // generated in this run
	generatedValues              // generated at any time
	allSecrets                   // decrypted or looked up as well
)

func (c class) pointers(m *kube.Manifest) *[]nested.Pointer {
	return [...]*[]nested.Pointer{&m.Unknown, &m.Generated, &m.Sensitive}[c]
}

func (c class) has(fresh bool) bool { return fresh || c > unknownValues }

func anyValue(bool) bool { return true }

// standIns are the inputs of a pass, with others in place of the secrets of one class.
type standIns struct {
	values  chart.Values
	calls   *generated.Calls
	answers map[query][]found
	count   int // how many are replaced
}

func (p *pass) standInsFor(c class) *standIns {
	s := &standIns{values: p.release.Values, calls: p.calls.StandIns(c.has), answers: map[query][]found{},
		count: p.calls.Count(c.has)}
	if c == allSecrets && p.release.StandIns != nil {
		s.values = p.release.StandIns
		s.count++
	}
	for q, objects := range p.answers {
		for _, object := range objects {
			s.answers[q] = append(s.answers[q], found{content: s.replaceIn(object, c)})
		}
	}
	return s
}

func (s *standIns) replaceIn(object found, c class) map[string]any {
	whole := &unstructured.Unstructured{Object: object.content}
	var paths []nested.Path
	if m := object.from.Manifest; m != nil {
		paths = nested.Paths(m.Object.Object, *c.pointers(m))
	}
	if c == allSecrets {
		if paths = append(paths, redact.Stored(whole)...); kubeapi.KindOf(whole) == kubeapi.SecretKind() {
			paths = append(paths, "/data")
		}
	}
	if len(paths) == 0 {
		return object.content
	}
	content := nested.Clone(object.content)
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		nested.Replace(content, path, func(_ string, value any) any { return s.scramble(value) })
	}
	return content
}

func (s *standIns) scramble(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key := range value {
			value[key] = s.scramble(value[key])
		}
	case []any:
		for i := range value {
			value[i] = s.scramble(value[i])
		}
	case int64:
		s.count++
		return value + 1
	case string:
		s.count++
		if plain, err := base64.StdEncoding.DecodeString(value); err == nil {
			return base64.StdEncoding.EncodeToString([]byte(generated.Scramble(string(plain))))
		}
		return generated.Scramble(value)
	}
	return value
}

func (p *pass) renderWith(ctx context.Context, s *standIns) ([]*kube.Manifest, error) {
	twins, _, err := p.render(ctx, s.values, s.calls, func(q query) ([]found, error) { return s.answers[q], nil })
	return twins, err
}

// mark notes in each manifest the fields that depend on each class of secrets, which are those that change when the
// chart is rendered with stand-ins. It returns the pass's error, in a form that can be shown.
func (p *pass) mark(ctx context.Context) error {
	p.marked.Do(func() {
		for _, objects := range p.answers {
			for _, object := range objects {
				if object.from.pass != nil {
					_ = object.from.pass.mark(ctx) // it has objects, so it had no error of its own
				}
			}
		}
		if p.err != nil {
			p.err = p.withoutSecrets(ctx, p.err)
		} else {
			p.err = p.markFields(ctx)
		}
	})
	return p.err
}

func (p *pass) markFields(ctx context.Context) error {
	var differing [allSecrets + 1][][]nested.Pointer // nil for a class with no more secrets than the one before
	var renders errgroup.Group
	replaced := 0
	for c := range allSecrets + 1 {
		if s := p.standInsFor(c); s.count != replaced {
			replaced = s.count
			renders.Go(func() error {
				twins, err := p.renderWith(ctx, s) // with no twins, all fields count
				if ctx.Err() != nil || errors.Is(err, chart.ErrLimit) {
					return err
				}
				differing[c] = differences(p.manifests, twins)
				return nil
			})
		}
	}
	if err := renders.Wait(); err != nil {
		return err
	}
	pointers := make([][]nested.Pointer, len(p.manifests))
	for c := range allSecrets + 1 {
		if differing[c] != nil {
			pointers = differing[c]
		}
		for i, m := range p.manifests {
			*c.pointers(m) = slices.Clone(pointers[i])
		}
	}
	for _, m := range p.manifests {
		m.Sensitive = slices.DeleteFunc(m.Sensitive, func(pointer nested.Pointer) bool {
			return pointer == namePointer ||
				kubeapi.KindOf(m.Object) == kubeapi.SecretKind() && strings.HasPrefix(string(pointer), "/data/")
		})
	}
	return nil
}

// namePointer is among the generated fields of an object with a random name, though a name cannot be hidden.
const namePointer = "/metadata/name"

func differences(manifests, twins []*kube.Manifest) [][]nested.Pointer {
	pointers := encrypted.Sensitive(objectsOf(manifests), objectsOf(twins))
	for i, m := range manifests {
		if len(twins) == len(manifests) && twins[i].Object.GetName() != m.Object.GetName() {
			pointers[i] = append(pointers[i], namePointer)
		}
	}
	return pointers
}

// withoutSecrets keeps a template's message only if it is the same with stand-ins, since it may quote any value in any
// form.
func (p *pass) withoutSecrets(ctx context.Context, err error) error {
	failure, inTemplate := errors.AsType[*chart.TemplateError](err)
	if !inTemplate {
		return err
	}
	s := p.standInsFor(allSecrets)
	if s.count == 0 {
		return err
	}
	if _, again := p.renderWith(ctx, s); again != nil && again.Error() == err.Error() {
		return err
	}
	return &chart.TemplateError{
		Place:   failure.Place,
		Message: "the template fails, and its message is not shown because it depends on a secret",
	}
}

// replacesLiveValue reports whether a value that was generated in this run goes where the cluster has one already.
func (r *Release) replacesLiveValue(ctx context.Context, cluster sources.Cluster) (replaces bool) {
	for _, m := range r.last.manifests {
		if len(m.Unknown) == 0 || m.Hook != nil {
			continue
		}
		live, err := cluster.Lookup(ctx, m.Object.GroupVersionKind(), namespaceOf(m), m.Object.GetName())
		if err != nil {
			return true // the smaller change; the plan will say what cannot be read
		}
		for _, content := range live {
			for _, path := range nested.Paths(m.Object.Object, m.Unknown) {
				nested.Replace(nested.Clone(content), path, func(_ string, value any) any {
					replaces = true
					return value
				})
			}
		}
	}
	return replaces
}
