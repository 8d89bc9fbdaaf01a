package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"time"

	"k8s.io/klog/v2"

	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/controller/state"
	"github.com/clusterctl/clusterctl/pkg/health"
	"github.com/clusterctl/clusterctl/pkg/run/internal/facts"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

const (
	defaultTimeout = 5 * time.Minute
	// grace is how long requests in flight may finish after a cancellation or the timeout, so that the report is true.
	grace = 3 * time.Second
)

// run is the one way from a graph to the targets: open, lock if it writes, plan, review, execute, close. A verb fills
// in the first block and calls do.
type run struct {
	spec     *Spec
	opts     Options
	writes   bool // take the lock, and execute the plan
	teardown bool // plan the removal of all that the cluster owns
	assesses bool // set health
	// shown, if set, planned this run. Its graph serves again while the cluster tells the charts the same.
	shown *run

	scope      scope
	graph      *upup.Graph
	records    map[string]string // for each addon to regenerate, a digest of its stored values
	facts      *facts.Cluster    // what the charts were rendered with; nil without any
	from       sources.Sources   // what the graph was built from
	connection kube.Connection
	reader     *kubeapi.Client // for what is no task: the facts, and the controller's state
	bindings   []upup.Binding
	kube       *kube.Target // nil if the target is off or left out
	dns        *dns.Target  // likewise
	health     *health.Cluster
	// history is nil if it has not been read, and historyErr set if it could not be.
	history    *history.Store
	historyErr error
}

func (r *run) do(ctx context.Context) (*Result, error) {
	r.opts.Timeout = cmp.Or(r.opts.Timeout, defaultTimeout)
	defer r.close(ctx)
	err := r.open(ctx)
	if err == nil {
		err = r.checkStrangers(ctx)
	}
	if err == nil && r.writes {
		ctx, err = r.lock(ctx)
	}
	result := &Result{run: r}
	if err == nil {
		result.Plan, err = r.plan(ctx)
	}
	if err == nil {
		err = r.recall(ctx, result.Plan)
	}
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%w; nothing was changed", context.Cause(ctx))
	}
	if err == nil {
		err = r.review(ctx, result.Plan)
	}
	if err == nil && r.writes && !result.Plan.Refused() {
		result.Execution, err = r.execute(ctx, result.Plan)
	}
	if err != nil {
		return nil, err
	}
	return result, result.err()
}

// open finds every mistake that needs no lock: it builds the graph, and reads the credentials.
func (r *run) open(ctx context.Context) (err error) {
	if err := r.follow(ctx); err != nil {
		return err
	}
	if err := r.narrow(); err != nil {
		return err
	}
	if err = r.build(ctx); r.teardown {
		err = r.forgoSources(err)
	}
	if err == nil {
		err = r.holdGraph()
	}
	if err != nil {
		return err
	}
	spec := &r.spec.Cluster.Spec
	// Kubernetes comes first: DNS takes values from it, and must outlast it in a teardown.
	if r.scope.targets[Kubernetes] {
		err = r.bindKubernetes(spec)
	}
	if r.scope.targets[DNS] {
		err = errors.Join(err, r.bindDNS(spec))
	}
	return err
}

// connect reads the kubeconfig, once. It sends no request.
func (r *run) connect() (err error) {
	if r.reader != nil {
		return nil
	}
	kubeconfigs := &r.spec.shared().Kubeconfigs
	if r.writes { // a member's turn can come hours after its plan, and a token is renewed meanwhile
		kubeconfigs = &kubeapi.Kubeconfigs{}
	}
	r.connection, r.reader, err = connect(kubeconfigs, r.opts.Kubeconfig,
		cmp.Or(r.opts.Context, r.spec.Cluster.Spec.Kubernetes.Context))
	return err
}

func connect(
	from *kubeapi.Kubeconfigs, kubeconfig, context string,
) (connection kube.Connection, reader *kubeapi.Client, err error) {
	if connection.Config, connection.Guessed, err = from.Connect(kubeconfig, context); err != nil {
		return connection, nil, fmt.Errorf("%w: %w", kubeapi.ErrNoConnection, err)
	}
	reader, _, err = kubeapi.NewClients(connection.Config, "")
	return connection, reader, err
}

func (r *run) bindKubernetes(spec *v1.ClusterSpec) (err error) {
	if err := r.connect(); err != nil {
		return err
	}
	opts := kube.Options{OwnerID: spec.OwnerID, Version: spec.Kubernetes.Version, Parallelism: r.opts.Parallelism,
		Teardown: r.teardown}
	opts.Scope, opts.Grants, opts.Disown, opts.Addresses = r.scope.Scope, r.opts.Grants,
		r.disowns(), r.disowned(Kubernetes)
	// Or the inventory would forget where the records are.
	if spec.DNS != nil && (len(r.scope.Only) == 0 || r.teardown) {
		opts.Zone = spec.DNS.Zone
	}
	opts.FromRevision, opts.Rollback = r.spec.restored != nil, r.spec.restored != nil && r.opts.Repair == nil
	opts.Former = former[kube.Task](r)
	if r.kube, err = kube.NewTarget(r.connection, opts); err == nil {
		r.bindings = append(r.bindings, upup.Bind(Kubernetes, r.kube, 1))
	}
	return err
}

func (r *run) bindDNS(spec *v1.ClusterSpec) (err error) {
	config := dns.Config{Zone: spec.DNS.Zone, OwnerID: spec.OwnerID}
	config.Former, config.Disown = former[*dns.RecordSet](r), r.disowned(DNS)
	var credentials scaleway.Credentials
	if r.opts.Scaleway != nil {
		credentials = *r.opts.Scaleway
	} else if credentials, err = scaleway.LoadCredentials(); err != nil {
		return err
	}
	if config.Provider, err = scaleway.NewProvider(credentials, spec.DNS.Zone, spec.DNS.RecordQuota); err != nil {
		return err
	}
	if r.dns, err = dns.NewTarget(config); err == nil {
		r.bindings = append(r.bindings, upup.Bind(DNS, r.dns, dns.BatchSize))
	}
	return err
}

// former returns the spec's tasks of one type, if the run tears them down or disowns some.
func former[T upup.Task](r *run) (tasks []T) {
	if !r.teardown && !r.disowns() {
		return nil
	}
	for _, task := range r.graph.Tasks() {
		if typed, ok := task.(T); ok {
			tasks = append(tasks, typed)
		}
	}
	return tasks
}

// lock takes the cluster's Lease, and returns a context that ends if it is lost. Without a reachable cluster the run
// goes on unlocked, and only DNS can be written.
func (r *run) lock(ctx context.Context) (context.Context, error) {
	if r.kube == nil {
		return ctx, nil
	}
	name := whoAmI()
	if r.opts.Repair != nil {
		name = state.HolderPrefix + name
	}
	held, err := r.kube.Lock(ctx, kube.LockOptions{Name: name, Timeout: r.opts.Timeout, Waiting: r.opts.Events.Waiting})
	switch {
	case errors.Is(err, kube.ErrUnreachable) && r.opts.Repair == nil:
		return ctx, nil
	case err != nil:
		return ctx, &LockError{err, r.dns != nil}
	case r.opts.Repair != nil:
		return held, r.opts.Repair.Locked(held)
	}
	return held, r.rebuild(held)
}

func whoAmI() string {
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // only a hint for people
	return fmt.Sprintf("%s@%s pid %d", name, host, os.Getpid())
}

func (r *run) plan(ctx context.Context) (*upup.Plan, error) {
	began, wanted := time.Now(), r.graph
	if r.teardown || r.disowns() {
		wanted, _ = upup.NewGraph(nil) // no task, no mistake
	}
	opts := upup.PlanOptions{
		Overrides: r.opts.Overrides, Grants: r.opts.Grants, Teardown: r.teardown, Scope: r.scope.Scope,
		Types: []string{"DNSRecord", "Manifest", "EtcdEndpoint"},
	}
	if r.opts.Repair != nil {
		opts.Filter = r.opts.Repair.Leave
		r.opts.Repair.LastWritten = func(record upup.Task) (string, bool) {
			return r.dns.LastWritten(record.(*dns.RecordSet))
		}
	}
	plan, err := upup.NewPlan(ctx, wanted, opts, r.bindings...)
	if err != nil {
		return nil, err
	}
	plan.Partial = plan.Partial || r.scope.partial
	plan.Warnings = append(plan.Warnings, r.scope.warnings(r.teardown)...)
	if r.disowns() {
		plan.Warnings = append(plan.Warnings, r.stillWanted(plan)...)
	}
	klog.V(1).InfoS("Planned", "tasks", len(plan.Steps()), "changes", len(plan.Changes()), "took", time.Since(began))
	return plan, nil
}

// reached reports whether the cluster has answered a plan.
func (r *run) reached(plan *upup.Plan) bool { return r.kube != nil && plan.Targets[0].Identity != "" }

// review sees the plan while the targets are open. An error ends the run before its first change.
func (r *run) review(ctx context.Context, plan *upup.Plan) error {
	switch repair := r.opts.Repair; {
	case r.opts.HeldTo != nil:
		return r.holdPlan(ctx, plan)
	case r.assesses:
		r.health = r.assess(ctx, plan)
	case repair == nil || !r.reached(plan) || plan.Targets[0].Refusal != "":
	case r.writes:
		r.kube.MarkRevision(r.spec.restored.revision.Number)
	case len(plan.Changes()) == 0: // or the repair is more urgent
		repair.Health = r.assess(ctx, plan)
	}
	return nil
}

func (r *run) execute(ctx context.Context, plan *upup.Plan) (*upup.Result, error) {
	if executing := r.opts.Events.Executing; executing != nil {
		if err := executing(plan); err != nil {
			return nil, err
		}
	}
	recorder := r.record(ctx, plan)
	result, err := plan.Execute(ctx, upup.ExecuteOptions{
		Parallelism: r.opts.Parallelism, Timeout: r.opts.Timeout, Grace: grace, NoWait: r.opts.NoWait,
		Observe: r.opts.Events.Step,
	})
	if err == nil {
		recorder.finish(ctx, result)
	}
	return result, err
}

// close releases the lock. A lock that stays behind expires by itself, so that is only a warning.
func (r *run) close(ctx context.Context) {
	if r.kube != nil {
		r.opts.Events.warn(r.kube.Close(ctx))
	}
}
