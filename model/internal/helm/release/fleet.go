package release

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/model/internal/helm/chart"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// The members of a fleet mostly have the same charts with the same values. While their objects are only checked, it
// does not matter whose generated values they get, so each such chart is loaded and rendered once.

// onceInFleet returns what compute gave the first member that had the addon, if that had the same inputs and did not
// fail. Only the first member's result is kept, so memory does not grow with the fleet.
func onceInFleet[T any](r *Release, step string, inputs []any, compute func() (T, error)) (result T, err error) {
	if r.fleet == nil {
		return compute()
	}
	type key struct{ addon, step string }
	type first struct {
		inputs [sha256.Size]byte
		result T
		ok     bool
	}
	text, _ := json.Marshal(inputs) // They are JSON values.
	digest, computed := sha256.Sum256(text), false
	kept, _ := r.fleet.Get(key{r.Addon, step}, func() (any, error) {
		result, err = compute()
		computed = true
		return first{digest, result, err == nil}, nil
	})
	if f, _ := kept.(first); f.ok && f.inputs == digest {
		return f.result, nil
	} else if computed {
		return result, err
	}
	return compute()
}

// fleetRender is a render that any member may take, whose lookups find nothing either.
type fleetRender struct {
	objects []reader.Object
	queries []query
	apis    chart.APIs
	// found is set if a lookup has found something.
	found bool
}

// fromFleet fills in the pass from another member's if it can, and otherwise calls render.
func (p *pass) fromFleet(ctx context.Context, render func()) {
	r, rendered := p.release, false
	if r.fleet == nil {
		render()
		return
	}
	inputs := []any{r.Chart.Digest(), r.Values, r.id(), r.Minor, p.revision, p.install, p.view.version}
	shared, _ := onceInFleet(r, "render", inputs, func() (fleetRender, error) {
		render()
		if rendered = true; p.err != nil {
			return fleetRender{}, p.err
		}
		return fleetRender{ownCopies(p.parsed), slices.Collect(maps.Keys(p.answers)), p.asked.APIs(),
			p.found(func(found) bool { return true })}, nil
	})
	if rendered {
		return
	}
	finds := func(q query) bool {
		answer, err := p.answer(ctx, p.view, q)
		p.answers[q] = answer
		return err != nil || len(answer) > 0
	}
	if shared.found || !shared.apis.HoldIn(p.apiVersions) || slices.ContainsFunc(shared.queries, finds) {
		clear(p.answers)
		render()
		return
	}
	p.asked.Add(shared.apis)
	p.rendering, p.err = r.read(ownCopies(shared.objects))
}

// ownCopies copies as much of some objects as a build changes, which is their namespace.
func ownCopies(objects []reader.Object) []reader.Object {
	copies := slices.Clone(objects)
	for i, o := range copies {
		content := maps.Clone(o.Object)
		content["metadata"] = maps.Clone(nested.Map(content, "metadata"))
		copies[i].Unstructured = &unstructured.Unstructured{Object: content}
	}
	return copies
}
