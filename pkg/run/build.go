package run

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/run/internal/facts"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
)

// build makes the run's graph. Only charts depend on the cluster, so a spec without any makes no request for it.
func (r *run) build(ctx context.Context) (err error) {
	spec := &r.spec.Cluster.Spec
	for _, name := range r.opts.Regenerate {
		if !slices.ContainsFunc(spec.Manifests, func(m v1.Manifest) bool { return m.Name == name && m.Chart != nil }) {
			return fmt.Errorf("%s has no chart entry named %q, whose values could be regenerated", r.spec.name, name)
		}
	}
	r.from = r.sources()
	if !r.scope.targets[Kubernetes] || r.Mode == ModeDisown ||
		!slices.ContainsFunc(spec.Manifests, func(m v1.Manifest) bool {
			return m.Chart != nil
		}) {
		r.graph, err = r.spec.build(ctx, r.from)
		return err
	}
	if err := r.connect(); err != nil {
		return err
	}
	r.facts = facts.New(r.reader, spec.OwnerID)
	if shown := r.shown; shown != nil && shown.facts.HoldIn(ctx, r.facts) {
		// Rendering again would generate other values, and a name may have one in it.
		r.graph, r.from.Cluster, r.scope = shown.graph, r.facts, shown.scope
		return nil
	}
	if err = r.render(ctx); errors.Is(err, kubeapi.ErrUnreachable) {
		// DNS can be written without the cluster, and the plan will say that it is out of reach.
		r.from.Cluster = nil
		if graph, offline := r.spec.buildFrom(ctx, r.from); offline == nil {
			r.graph, err = graph, nil
		}
	}
	return err
}

func (r *run) render(ctx context.Context) (err error) {
	r.from.Cluster, r.from.Regenerate, r.records = r.facts, nil, map[string]string{}
	for _, addon := range r.opts.Regenerate {
		record, _ := r.facts.Generated(ctx, addon) // the build reports that error
		r.records[addon] = fmt.Sprintf("%x", sha256.Sum256(record))
		// If the record is no longer the approved one, the values have been made anew, and that is done only once.
		if saved := r.Approved; saved == nil || slices.Contains([]string{
			"", r.records[addon],
		}, saved.Flags.Replaces[addon]) {
			r.from.Regenerate = append(r.from.Regenerate, addon)
		}
	}
	r.graph, err = r.spec.buildFrom(ctx, r.from)
	return err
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
