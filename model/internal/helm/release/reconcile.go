package release

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/helm/generated"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

// traced lets package generated work on a pass.
type traced struct {
	ctx context.Context //nolint:containedctx // It lives for one call of Reconcile.
	*pass
}

// reconcile returns a pass whose generated values agree with the cluster. That may be the same one.
func (p *pass) reconcile(ctx context.Context) (*pass, error) {
	r := p.release
	if err := p.renderSkipped(ctx); err != nil {
		return nil, err
	}
	r.cache.reconciled = true
	render, err := r.values.Reconcile(traced{ctx, p}, generated.Options{
		Stateless: r.stateless, Revision: p.revision, Mentions: r.Chart.FileMentions, Upgrading: r.operation != "",
		Renewed:  r.state.Renewed,
		Approved: r.choices.Renewed[r.Addon],
	})
	if err = cmp.Or(err, r.live.err()); err != nil {
		return nil, err
	}
	result, _ := render.(traced)
	result.reconciled, result.traced = true, true
	return result.pass, nil
}

func (t traced) Calls() *generated.Calls    { return t.calls }
func (t traced) Objects() generated.Objects { return t.objects }

func (t traced) Live(f record.Field) any { return t.release.live.content(t.ctx, t.pass, f) }

func (t traced) Again() (generated.Render, error) {
	next := t.release.newPass(t.ctx, t.view, t.occasion)
	if next.err != nil {
		return nil, next.mark(t.ctx)
	}
	return traced{t.ctx, next}, nil
}

func (t traced) With(standIns *generated.Calls) (generated.Objects, []record.Field, error) {
	other, err := t.render(t.ctx, t.release.Values, standIns, func(q query) ([]found, error) {
		return t.answers[q], nil
	})
	switch {
	case t.ctx.Err() != nil || errors.Is(err, chart.ErrLimit):
		return nil, nil, err
	case err != nil || len(other.manifests) != len(t.manifests):
		return nil, nil, nil
	}
	var fields []record.Field
	for i, pointers := range differences(t.manifests, other.manifests) {
		m := t.manifests[i]
		other.objects[addressOf(m)] = other.manifests[i].Object.Object // Its name may have changed.
		for _, f := range record.FieldsAt(addressOf(m), m.Object.Object, pointers) {
			if !slices.Contains(fields, f) {
				fields = append(fields, f)
			}
		}
	}
	return other.objects, fields, nil
}

// outcome says which fields depend on kept values. For a pass that needed no reconciling, the state does.
func (p *pass) outcome() generated.Outcome {
	if p.traced {
		return p.calls.Outcome(p.objects)
	}
	var o generated.Outcome
	for f := range p.release.state.Fields {
		o.Fields = append(o.Fields, f)
	}
	return o
}
