package run

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"k8s.io/klog/v2"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/run/internal/facts"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/cache"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/parallel"
)

// openCache lets the build take from the cluster what earlier runs have rendered.
func (r *run) openCache(ctx context.Context) {
	spec := &r.spec.Cluster.Spec
	if !r.scope.targets[Kubernetes] || r.Mode.fromRevision() || r.Mode == ModeDisown || r.connect() != nil {
		return // Opening the target reports a bad kubeconfig.
	}
	opts := cache.Options{Refresh: r.opts.Refresh, Writes: r.Execute && r.Mode == ModeUpdate}
	if !r.Execute {
		r.remembering = r.reader.Remembering()
		opts.Addons = r.skipDistant(ctx)
	}
	r.cache = cache.New(cmp.Or(r.remembering, r.reader), marks.Owner(spec.OwnerID), opts)
	// Who keeps no history wants no copies of their objects in the cluster.
	if spec.History.Limit == 0 {
		return
	}
	if r.from.Renders = r.cache; slices.ContainsFunc(spec.Manifests, isRendered) {
		r.cache.Prefetch(ctx)
	}
	if fetch := r.from.Fetch; opts.Writes { // The spec is built twice.
		var fetched parallel.Memo[sources.Remote, []byte]
		r.from.Fetch = func(ctx context.Context, remote sources.Remote) ([]byte, error) {
			return fetched.Get(remote, func() ([]byte, error) { return fetch(ctx, remote) })
		}
	}
}

// prefetch has the server answer a preview's first requests while the graph is being built. A run that executes must
// not read before it has the lock.
func (r *run) prefetch(ctx context.Context) {
	if r.remembering == nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	if !klog.V(1).Enabled() {
		ctx = klog.NewContext(ctx, klog.Logger{}) // client-go would log each answer that is no longer awaited.
	}
	var prefetching sync.WaitGroup
	c := r.cache
	if r.spec.Cluster.Spec.History.Limit == 0 || r.Mode == ModeDelete || len(r.distant) > 0 {
		c = nil
	}
	prefetching.Go(func() { kube.Prefetch(ctx, r.remembering, c, r.opts.Parallelism) })
	r.stopPrefetch = func() { cancel(); prefetching.Wait() }
}

func isRendered(m v1.Manifest) bool {
	return m.Chart != nil || m.Kustomize != "" ||
		slices.ContainsFunc(m.Extra, func(extra v1.Extra) bool { return extra.Kustomize != "" })
}

// saveCache leaves what the next plan can use, once a run has succeeded. A failure costs that plan only time.
func (r *run) saveCache(ctx context.Context, result *Result) {
	if !r.cache.Writes() || result.Execution == nil || !result.Execution.OK() || !managed(result.Plan) {
		return
	}
	graph, err := r.graphOfNextPlan(ctx, result.Plan)
	if err == nil {
		r.kube.Stamp(ctx, tasks.Filter[kube.Task](tasks.Of(graph)))
		// An addon that has gone may have left entries.
		if r.cache.Used() || r.spec.Cluster.Spec.History.Limit == 0 ||
			slices.ContainsFunc(result.Plan.Changes(), func(s *upup.Step) bool { return s.Action == upup.Delete }) {
			err = r.kube.SaveCache(ctx, r.cache)
		}
	}
	if err != nil {
		klog.V(1).InfoS("The cache was not saved", "err", err)
	}
}

// graphOfNextPlan builds the spec once more, because a chart sees another cluster after its install than before.
func (r *run) graphOfNextPlan(ctx context.Context, plan *upup.Plan) (*upup.Graph, error) {
	from := r.from
	settled := r.facts == nil || len(plan.Changes()) == 0 && !r.cache.Outdated()
	// A graph that an earlier run has built has left nothing in this run's cache.
	if from.Renders == nil || settled && !r.reused {
		return r.graph, nil
	}
	if from.Cluster != nil {
		from.Cluster = facts.New(r.connection, r.reader, r.spec.Cluster.Spec.OwnerID)
	}
	from.Releases, from.Warning = sources.Releases{Member: r.spec.member()}, nil
	from.Unread = func(string, error) {}
	return model.BuildFrom(ctx, r.spec.Cluster, from)
}
