package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/run/internal/facts"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

// build makes the run's graph. Only charts depend on the cluster, so a spec without any makes no request for it.
func (r *run) build(ctx context.Context) (err error) {
	if r.Simulation != nil {
		return r.buildSimulated(ctx)
	}
	spec := &r.spec.Cluster.Spec
	for _, name := range r.opts.Regenerate {
		if !r.Mode.fromRevision() && !slices.ContainsFunc(spec.Manifests, func(m v1.Manifest) bool {
			return Regenerates(name, m)
		}) {
			return fmt.Errorf("%s has no chart entry named %q, whose values could be regenerated", r.spec.name, name)
		}
	}
	r.from = r.sources()
	r.openCache(ctx)
	r.prefetch(ctx)
	if !r.scope.targets[Kubernetes] || r.Mode == ModeDisown ||
		!slices.ContainsFunc(spec.Manifests, func(m v1.Manifest) bool {
			return m.Chart != nil
		}) {
		r.graph, r.reused, err = r.spec.build(ctx, r.from)
		return err
	}
	if err := r.connect(); err != nil {
		return err
	}
	r.facts = facts.New(r.connection, cmp.Or(r.remembering, r.reader), spec.OwnerID)
	if shown := r.shown; shown != nil && shown.facts.HoldIn(ctx, r.facts) {
		// Rendering again would generate other values, and a name may have one in it.
		r.graph, r.reused, r.from.Cluster, r.scope = shown.graph, true, r.facts, shown.scope
		return nil
	}
	if err = r.render(ctx); errors.Is(err, kubeapi.ErrUnreachable) {
		// DNS can be written without the cluster, and the plan will say that it is out of reach.
		r.from.Cluster, r.from.Renders = nil, nil
		if graph, offline := r.spec.buildFrom(ctx, r.from); offline == nil {
			r.graph, err = graph, nil
		}
	}
	return err
}

// Regenerates reports whether an argument of --regenerate can mean an entry: by its name, or by an object's address.
func Regenerates(argument string, entry v1.Manifest) bool {
	return entry.Chart != nil && (entry.Name == argument || strings.Contains(argument, "/"))
}

func (r *run) render(ctx context.Context) (err error) {
	choices := &r.from.Releases
	r.from.Cluster, r.records, choices.Regenerated = r.facts, map[string]string{}, nil
	if r.Approved != nil {
		choices.Renewed = r.Approved.Flags.Renewed
	}
	for _, entry := range r.spec.Cluster.Spec.Manifests {
		if !slices.ContainsFunc(r.opts.Regenerate, func(argument string) bool { return Regenerates(argument, entry) }) {
			continue
		}
		id := record.ID{Namespace: cmp.Or(entry.Namespace, "default"), Name: cmp.Or(entry.ReleaseName, entry.Name)}
		r.records[entry.Name] = r.facts.Records(ctx).Find(entry.Name, id).Digest()
		// If the record is no longer the approved one, the values have been made anew, and that is done only once.
		if saved := r.Approved; saved != nil &&
			cmp.Or(saved.Flags.Replaces[entry.Name], r.records[entry.Name]) != r.records[entry.Name] {
			choices.Regenerated = append(choices.Regenerated, entry.Name)
		}
	}
	r.graph, err = r.spec.buildFrom(ctx, r.from)
	return err
}

// renewed returns, by addon, the values that the run's installs and upgrades have chosen anew.
func (r *run) renewed() map[string]record.Renewed {
	renewed := map[string]record.Renewed{}
	for _, m := range tasks.Filter[*kube.Manifest](tasks.Of(r.graph)) {
		if m.Release != nil && len(m.Release.Renewed) > 0 {
			renewed[m.Addon] = m.Release.Renewed
		}
	}
	return renewed
}

// rebuild follows the lock. The charts were rendered before it, so that a mistake or a download holds nobody up, and
// another run may have stored generated values since.
func (r *run) rebuild(ctx context.Context) error {
	if r.facts == nil || r.Mode == ModeDelete {
		return nil
	}
	now := r.facts.Again(ctx)
	if now == nil && r.from.Cluster != nil { // what was rendered without the cluster is never written to it
		return nil
	}
	r.facts = cmp.Or(now, r.facts)
	unread := len(r.scope.Unread)
	if err := r.render(ctx); err != nil {
		return err
	}
	if len(r.scope.Unread) != unread {
		return errors.New("an addon could no longer be read once the lock was taken, so nothing was changed: run again")
	}
	return r.verifyGraph()
}
