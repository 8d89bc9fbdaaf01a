package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clusterctl/clusterctl/model/internal/helm/generated"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// finish puts the result together from the last pass.
func (r *Release) finish(ctx context.Context) error {
	p, outcome := r.last, r.last.outcome()
	if err := r.checkSelectors(ctx); err != nil {
		return err
	}
	manifests, objects := p.pinned(), generated.Objects{}
	for i, m := range manifests {
		address := addressOf(p.manifests[i])
		if len(m.Sensitive) > 0 { // The pointers may lead into what is left out.
			m.Object = m.Whole()
		}
		objects[address] = m.Object.Object
		r.describeValues(m, address, outcome)
	}
	r.guardOverwritten(ctx, manifests)
	manifests, err := r.withHooks(ctx, manifests)
	if err != nil {
		return err
	}
	shared := &kube.Release{
		Name: r.Name, Namespace: r.Namespace, Chart: r.Chart.Name, Version: r.Chart.Version,
		Operation: r.operation, Excluded: p.excluded, Record: r.nextRecord(ctx, manifests),
	}
	if r.storedErr != nil && (shared.Record.Sensitive || shared.Record.HoldsValues()) {
		return r.storedErr // This would replace a record that could not be read.
	}
	if r.operation != "" {
		shared.Renewed = shared.Record.State.Renewed
	}
	if size := (record.Record{Release: *shared.Record}).Size(); size > record.MaxBytes {
		return fmt.Errorf("its generated values and the objects that it looks up come to more than %d KiB, which is "+
			"the limit: give some of them as values", record.MaxBytes>>10)
	}
	warnings := slices.Clone(r.Chart.Warnings)
	for _, name := range r.EmptyFiles {
		warnings = append(warnings, fmt.Sprintf("the values file %s is empty, so the chart's defaults apply in its "+
			"place: restore it, or write {} in it if it is meant to set nothing", name))
	}
	warnings = append(warnings, p.warnings...)
	if r.changes >= maxChanges {
		warnings = append(warnings,
			"the chart renders differently whenever it finds its own CRDs, so the next plan may not be empty")
	}
	if _, offline := r.cluster.(emptyCluster); !offline {
		warnings = append(warnings, r.expiring(outcome.Fields, objects, time.Now())...)
	}
	for _, m := range manifests {
		m.Release = shared
	}
	if i := slices.IndexFunc(manifests, r.canCarryState); i >= 0 {
		manifests[i].State = shared.Record.State
	}
	Warn(manifests, warnings)
	r.Manifests = manifests
	return r.live.err()
}

// canCarryState leaves out the CRDs, which may turn out to be another entry's.
func (r *Release) canCarryState(m *kube.Manifest) bool {
	return m.Hook == nil && !r.isCRD(addressOf(m))
}

// checkSelectors accepts a selector or a patch that matches an object of an install or of an upgrade.
func (r *Release) checkSelectors(ctx context.Context) error {
	p := r.last
	unmatched := maps.Clone(p.unmatched)
	if len(unmatched) > 0 && r.tellsOperations() {
		if other := r.render(ctx, p.view, occasion{revision: p.revision, install: !p.install,
			probe: p}); other.err == nil {
			maps.DeleteFunc(unmatched, func(field string, _ error) bool { return other.unmatched[field] == nil })
		}
	}
	var errs []error
	for _, field := range slices.Sorted(maps.Keys(unmatched)) {
		errs = append(errs, unmatched[field])
	}
	if len(errs) > 0 {
		return &overrideError{errors.Join(errs...)}
	}
	return nil
}

// pinned returns copies of the manifests, with their pinned fields.
func (p *pass) pinned() []*kube.Manifest {
	manifests, pins := make([]*kube.Manifest, len(p.manifests)), p.release.values.Pinned(p.objects)
	for i, m := range p.manifests {
		manifests[i] = new(*m)
		for f, content := range pins {
			if f.Address != addressOf(m) {
				continue
			}
			pinned := manifests[i]
			pinned.Object = pinned.Object.DeepCopy()
			nested.Replace(pinned.Object.Object, f.Path, func(string, any) any { return content })
			pinned.Unknown = slices.DeleteFunc(slices.Clone(pinned.Unknown), func(at nested.Pointer) bool {
				return slices.Contains(record.FieldsAt(f.Address, m.Object.Object, []nested.Pointer{at}), f)
			})
		}
	}
	return manifests
}

// describeValues tells the target which fields of a manifest hold generated values, and which of them may change.
func (r *Release) describeValues(m *kube.Manifest, address upup.Key, outcome generated.Outcome) {
	for _, f := range outcome.Fields {
		if f.Address != address || slices.ContainsFunc(m.Generated, func(g kube.GeneratedField) bool {
			return g.Path == f.Path
		}) {
			continue
		}
		field := kube.GeneratedField{Path: f.Path, Hint: r.hint(f), Objection: outcome.Objections[f]}
		field.IsNew = !r.stateless && r.stored.State != nil && r.stored.State.Fields[f] == ""
		field.Replace = slices.Contains(outcome.Replaced, f)
		m.Generated = append(slices.Clip(m.Generated), field)
	}
	slices.SortFunc(m.Generated, func(a, b kube.GeneratedField) int {
		return strings.Compare(string(a.Path), string(b.Path))
	})
}

// withHooks gives the manifests the hooks of each event, as they are rendered for that event.
//
// Putting back drift can run the hooks of an upgrade after an install, and the reverse. If the chart tells the two
// apart, those come from a second render.
func (r *Release) withHooks(ctx context.Context, manifests []*kube.Manifest) (all []*kube.Manifest, _ error) {
	p, other := r.last, record.Install
	if p.install {
		other = record.Upgrade
	}
	_, offline := r.cluster.(emptyCluster)
	apart := r.Hooks && !offline && r.tellsOperations() && r.Chart.Mentions("helm.sh/hook")
	for _, m := range manifests {
		if m.Hook != nil {
			madeOnce := r.madeOnce(m)
			m = withEvents(m, func(event string) []string {
				when, operation, _ := strings.Cut(event, "-")
				switch {
				case operation == string(record.Delete):
				case madeOnce:
					return []string{when + "-install"}
				case r.AlwaysInstall:
					return []string{when + "-install", when + "-upgrade"}
				case apart && isFor(event, other):
					return nil
				}
				return []string{event}
			})
		}
		if m != nil {
			all = append(all, m)
		}
	}
	if !apart {
		return all, nil
	}
	second := r.render(ctx, p.view, occasion{revision: p.revision, install: !p.install, probe: p})
	if !slices.ContainsFunc(second.manifests, func(m *kube.Manifest) bool {
		return m.Hook != nil && runsOn(m.Hook, other)
	}) {
		second.manifests = nil // So too if it has failed, since Helm would not have rendered it now.
	} else if err := second.mark(ctx); err != nil {
		return nil, err
	}
	for _, m := range second.manifests {
		// A name that only this render generates is stored nowhere, so a saved plan could not hold it.
		if m.Hook == nil || slices.Contains(second.secretNames, m) {
			continue
		}
		if m = withEvents(r.asLastSeen(ctx, m, manifests), func(event string) []string {
			return slices.DeleteFunc([]string{event}, func(string) bool { return !isFor(event, other) })
		}); m != nil {
			all = append(all, m)
		}
	}
	return all, nil
}

// madeOnce reports an install hook that the chart renders only while lookup does not find it.
func (r *Release) madeOnce(m *kube.Manifest) bool {
	q := query{m.Object.GroupVersionKind(), namespaceOf(m), m.Object.GetName()}
	return r.hidden[q] && runsOn(m.Hook, record.Install)
}

// asLastSeen returns a hook of the second render. If it is a Secret that outlasts its event, it has the values that the
// first render has for it or, failing that, those that it had.
func (r *Release) asLastSeen(ctx context.Context, m *kube.Manifest, first []*kube.Manifest) *kube.Manifest {
	if kubeapi.KindOf(m.Object) != kubeapi.SecretKind() || !m.Lasts() {
		return m
	}
	m = new(*m)
	m.Object, m.Unknown = m.Object.DeepCopy(), nil
	seen := maps.Clone(r.values.Secrets[addressOf(m)])
	if live := nested.Map(r.live.object(ctx, nil, addressOf(m)), "data"); live != nil {
		seen = live
	}
	if i := slices.IndexFunc(first, func(other *kube.Manifest) bool {
		return addressOf(other) == addressOf(m)
	}); i >= 0 {
		seen, m.Generated = nested.Map(first[i].Object.Object, "data"), first[i].Generated
	}
	for key := range nested.Map(m.Object.Object, "data") {
		if seen[key] != nil {
			nested.Map(m.Object.Object, "data")[key] = seen[key]
		}
	}
	// No later render traces its values, so this is all that keeps them.
	if runsOn(m.Hook, record.Install) && seen != nil {
		r.values.Remember(addressOf(m), nested.Map(m.Object.Object, "data"))
	}
	return m
}
