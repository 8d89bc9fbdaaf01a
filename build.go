package clusterctl

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/clusterctl/clusterctl/internal/facts"
	"github.com/clusterctl/clusterctl/internal/kubeapi"
	v1 "github.com/clusterctl/clusterctl/pkg/apis/cluster/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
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
	if !r.scope.targets[Kubernetes] || r.disowns() || !slices.ContainsFunc(spec.Manifests, func(m v1.Manifest) bool { return m.Chart != nil }) {
		r.graph, err = r.spec.build(ctx, r.from)
		return err
	}
	connection, err := r.connection()
	if err != nil {
		return err
	}
	client, _, err := kubeapi.NewClients(connection.Config, "")
	if err != nil {
		return err
	}
	r.facts = facts.New(client, spec.OwnerID)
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
		if approved, held := r.replaces[addon]; !held || approved == r.records[addon] {
			r.from.Regenerate = append(r.from.Regenerate, addon)
		}
	}
	r.graph, err = r.spec.buildFrom(ctx, r.from)
	return err
}

// rebuild follows the lock. The charts were rendered before it, so that a mistake or a download holds nobody up, and
// another run may have stored generated values since.
func (r *run) rebuild(ctx context.Context) error {
	if r.facts == nil || r.teardown {
		return nil
	}
	now := r.facts.Again(ctx)
	if now == nil && r.from.Cluster != nil { // what was rendered without the cluster is never written to it
		return nil
	}
	r.facts = cmp.Or(now, r.facts)
	unread := len(r.scope.Unread)
	if err := r.render(ctx); err != nil || len(r.scope.Unread) == unread {
		return cmp.Or(err, r.approve())
	}
	return errors.New("an addon could no longer be read once the lock was taken, so nothing was changed: run again")
}

// approve holds the graph to a saved plan, if there is one.
func (r *run) approve() error {
	if r.approved == nil || r.graph == nil {
		return nil
	}
	return r.approved(r.graph)
}

func (r *run) connection() (kube.Connection, error) {
	kubeconfigs := &r.spec.shared().Kubeconfigs
	if r.writes { // a member's turn can come hours after its plan, and a token is renewed meanwhile
		kubeconfigs = &kubeapi.Kubeconfigs{}
	}
	return connect(kubeconfigs, r.opts.Kubeconfig, cmp.Or(r.opts.Context, r.spec.Cluster.Spec.Kubernetes.Context))
}

func connect(from *kubeapi.Kubeconfigs, kubeconfig, context string) (connection kube.Connection, err error) {
	connection.Config, connection.Guessed, err = from.Connect(kubeconfig, context)
	if err != nil {
		return connection, fmt.Errorf("%w: %w", kubeapi.ErrNoConnection, err)
	}
	return connection, nil
}
