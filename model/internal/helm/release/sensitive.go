package release

import (
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/model/internal/encrypted"
	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/helm/generated"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// class is a kind of secret input. The second includes the first.
type class int

const (
	unknownValues class = iota // generated in this run
	allSecrets                 // generated at any time, decrypted or looked up
)

func (c class) pointers(m *kube.Manifest) *[]nested.Pointer {
	return [...]*[]nested.Pointer{&m.Unknown, &m.Sensitive}[c]
}

// standIns are the inputs of a pass, with others in place of the secrets of one class.
type standIns struct {
	values  chart.Values
	calls   *generated.Calls
	answers map[query][]found
	// count is how many are replaced. If some were looked up, equal counts of two classes need not mean the same ones.
	count    int
	lookedUp bool
}

func (p *pass) standInsFor(c class) *standIns {
	s := &standIns{values: p.release.Values, answers: map[query][]found{}}
	if s.calls, s.count = p.calls.StandIns(c == unknownValues); c == allSecrets && p.release.StandIns != nil {
		s.values = p.release.StandIns
		s.count++
	}
	for q, objects := range p.answers {
		for _, object := range objects {
			object.content = s.replaceIn(object, c)
			s.answers[q] = append(s.answers[q], object)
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
	if c == allSecrets && len(object.kept) == 0 {
		if paths = append(paths, redact.Stored(whole)...); kubeapi.KindOf(whole) == kubeapi.SecretKind() {
			paths = []nested.Path{"/data"}
		}
	}
	if len(paths) == 0 {
		return object.content
	}
	content := nested.Clone(object.content)
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		nested.Replace(content, path, func(_ string, value any) any {
			s.count, s.lookedUp = s.count+1, true
			return generated.ScrambleContent(value)
		})
	}
	return content
}

func (p *pass) renderWith(ctx context.Context, s *standIns) ([]*kube.Manifest, error) {
	other, err := p.render(ctx, s.values, s.calls, func(q query) ([]found, error) { return s.answers[q], nil })
	return other.manifests, err
}

// mark notes in each manifest the fields that depend on each class of secrets, which are those that change when the
// chart is rendered with stand-ins. It returns the pass's error, in a form that can be shown.
func (p *pass) mark(ctx context.Context) error {
	p.marked.Do(func() {
		for _, objects := range p.answers {
			for _, object := range objects {
				if object.from.pass != nil && object.from.pass.release != p.release {
					_ = object.from.pass.mark(ctx) // it has objects, so it had no error of its own
				}
			}
		}
		switch {
		case p.calls == nil: // It has passed a limit.
		case p.err != nil:
			p.err = p.withoutSecrets(ctx, p.err)
		case !p.release.validating || p.hasUsersSecrets():
			p.err = p.markFields(ctx)
		}
	})
	return p.err
}

// hasUsersSecrets reports whether the pass may have seen a secret that was not generated.
func (p *pass) hasUsersSecrets() bool {
	return p.release.StandIns != nil || p.sawSecrets() ||
		p.found(func(f found) bool { return f.from.Manifest != nil && len(f.from.Sensitive) > 0 })
}

// differing returns, for each class and manifest, the fields that change with stand-ins. It has nil for a class with no
// more secrets than the one before.
func (p *pass) differing(ctx context.Context) (differing [allSecrets + 1][][]nested.Pointer, err error) {
	var renders errgroup.Group
	replaced := 0
	for c := range allSecrets + 1 {
		if s := p.standInsFor(c); s.count != replaced || s.lookedUp {
			replaced = s.count
			renders.Go(func() error {
				others, err := p.renderWith(ctx, s) // Without them, all fields count.
				if ctx.Err() != nil || errors.Is(err, chart.ErrLimit) {
					return err
				}
				differing[c] = differences(p.manifests, others)
				return nil
			})
		}
	}
	err = renders.Wait()
	return differing, err
}

func (p *pass) markFields(ctx context.Context) error {
	differing, err := p.cachedDiffering(ctx)
	if err != nil {
		return err
	}
	if differing[allSecrets] == nil {
		differing[allSecrets] = differing[unknownValues]
	}
	for i, m := range p.manifests {
		if differing[unknownValues] != nil {
			m.Unknown = differing[unknownValues][i]
		}
		p.sensitive = p.sensitive || len(m.Sensitive) > 0
		if differing[allSecrets] == nil {
			continue
		}
		if slices.Contains(differing[allSecrets][i], namePointer) {
			p.secretNames = append(p.secretNames, m)
		}
		for _, pointer := range differing[allSecrets][i] {
			isKey := kubeapi.KindOf(m.Object) == kubeapi.SecretKind() && strings.HasPrefix(string(pointer), "/data/")
			if p.sensitive = true; pointer != namePointer && !isKey && !slices.Contains(m.Sensitive, pointer) {
				m.Sensitive = append(slices.Clip(m.Sensitive), pointer)
			}
		}
	}
	return nil
}

// namePointer is among the generated fields of an object with a random name, though a name cannot be hidden.
const namePointer = "/metadata/name"

func differences(manifests, others []*kube.Manifest) [][]nested.Pointer {
	pointers := encrypted.Sensitive(objectsOf(manifests), objectsOf(others))
	for i, m := range manifests {
		if len(others) == len(manifests) && others[i].Object.GetName() != m.Object.GetName() {
			pointers[i] = append(pointers[i], namePointer)
		}
	}
	return pointers
}

// withoutSecrets keeps a template's message only if it is the same with stand-ins, since it may quote any value in any
// form.
func (p *pass) withoutSecrets(ctx context.Context, err error) error {
	failure, inTemplate := errors.AsType[*chart.TemplateError](err)
	if !inTemplate && !IsInEntry(err) {
		return err
	}
	s := p.standInsFor(allSecrets)
	if s.count == 0 {
		return err
	}
	if _, again := p.renderWith(ctx, s); again != nil && again.Error() == err.Error() {
		return err
	}
	if !inTemplate {
		return errors.New("one of the entry's patches does not apply, and the message is not shown because it " +
			"depends on a secret")
	}
	return &chart.TemplateError{
		Place:   failure.Place,
		Message: "the template fails, and its message is not shown because it depends on a secret",
	}
}
