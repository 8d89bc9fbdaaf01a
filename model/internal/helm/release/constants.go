package release

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// overwritten returns the keys whose live generated value a new version of the chart would replace by a constant, such
// as a default password. The entry's values and patches may do that, and so may what lookup finds elsewhere.
func (r *Release) overwritten(ctx context.Context) []record.Field {
	p := r.last
	if r.operation == "" || !p.traced {
		return nil
	}
	return r.values.Overwritten(traced{ctx, p}, p.outcome().Fields, func(text string) (supplied bool) {
		var sources any
		given, _ := json.Marshal([]any{r.Values, r.Overrides}) // They hold JSON values only.
		_ = json.Unmarshal(given, &sources)
		nested.Each(sources, func(value string) {
			result, _ := json.Marshal(value)
			supplied = supplied || (&record.Value{Result: result}).IsIn(text) ||
				slices.Contains(record.Layers(value), text)
		})
		nested.Each(sources, func(value float64) {
			number, _ := json.Marshal(value)
			supplied = supplied || string(number) == text
		})
		return supplied || p.found(func(f found) bool { return !f.own && f.address().Type() == "Secret" })
	})
}

// guardOverwritten objects to each of those keys that --regenerate does not name.
func (r *Release) guardOverwritten(ctx context.Context, manifests []*kube.Manifest) {
	for _, f := range r.overwritten(ctx) {
		i := slices.IndexFunc(manifests, func(m *kube.Manifest) bool {
			return m.Hook == nil && addressOf(m) == f.Address
		})
		if i >= 0 && !slices.ContainsFunc(r.regenerating, func(argument string) bool {
			return argument == r.Addon || f.IsNamed(argument)
		}) {
			manifests[i].Generated = append(slices.Clip(manifests[i].Generated), kube.GeneratedField{
				Path: f.Path, Hint: r.hint(f),
				Objection: "the chart would replace its live generated value by a constant. To keep the value, give " +
					"it in the entry's values",
			})
		}
	}
}
