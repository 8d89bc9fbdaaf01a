package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"time"

	"github.com/spf13/cobra"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // kubectl has this login built in too
	"k8s.io/klog/v2"

	"github.com/clusterctl/clusterctl/cmd/clusterctl/internal/report"
	v1 "github.com/clusterctl/clusterctl/pkg/apis/cluster/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

// grace is how long requests in flight may finish after Ctrl-C or the timeout, so that the report of them is true.
const grace = 3 * time.Second

// session is one command's work with the live targets: open, lock if it writes, plan, execute, close.
type session struct {
	cmd *cobra.Command
	// ctx ends at the first Ctrl-C, or when the lock is lost.
	ctx         context.Context
	stopSignals func()

	graph       *upup.Graph
	options     upup.PlanOptions
	parallelism int
	bindings    []upup.Binding
	kube        *kube.Target     // nil if the target is off or left out
	dns         *scaleway.Target // likewise
	leftOut     bool             // --only excludes a target that is on
}

// request is what a session is opened for.
type request struct {
	cluster *v1.Cluster
	graph   *upup.Graph
	connect connectFlags
	plan    planFlags
	// teardown plans the removal of all that the cluster owns, instead of the graph.
	teardown bool
}

// openSession reads the credentials of the targets that are on. It contacts nothing.
func openSession(cmd *cobra.Command, r request) (*session, error) {
	s := &session{cmd: cmd, graph: r.graph, parallelism: r.connect.parallelism}
	var err error
	if s.options, err = r.plan.options(); err != nil {
		return nil, err
	}
	if s.parallelism < 1 {
		return nil, errors.New("--parallelism must be at least 1")
	}
	if s.options.Teardown = r.teardown; r.teardown {
		s.graph, _ = upup.NewGraph(nil) // no task, no mistake
	}

	spec := &r.cluster.Spec
	on := map[string]bool{kubernetesTarget: spec.Kubernetes != nil, dnsTarget: spec.DNS != nil}
	if r.plan.only != "" {
		if !on[r.plan.only] {
			return nil, fmt.Errorf("--only %s: that target is off in the spec", r.plan.only)
		}
		s.leftOut = on[kubernetesTarget] && on[dnsTarget]
		on = map[string]bool{r.plan.only: true}
	}
	// Kubernetes comes first: DNS takes values from it, and must outlast it in a teardown.
	var errs []error
	if on[kubernetesTarget] {
		errs = append(errs, s.bindKubernetes(r))
	}
	if on[dnsTarget] {
		errs = append(errs, s.bindDNS(spec))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	s.ctx, s.stopSignals = interruptible(cmd)
	return s, nil
}

func (s *session) bindKubernetes(r request) error {
	spec := &r.cluster.Spec
	connection, err := kube.LoadConnection(r.connect.kubeconfig, cmp.Or(r.connect.context, spec.Kubernetes.Context))
	if err != nil {
		return err
	}
	opts := kube.Options{OwnerID: spec.OwnerID, Version: spec.Kubernetes.Version, Parallelism: s.parallelism, Teardown: r.teardown}
	if spec.DNS != nil {
		opts.Zone = spec.DNS.Zone
	}
	if r.teardown {
		opts.Former = tasksOf[kube.Task](r.graph)
	}
	if s.kube, err = kube.NewTarget(connection, opts); err == nil {
		s.bindings = append(s.bindings, upup.Bind(kubernetesTarget, s.kube, 1))
	}
	return err
}

func (s *session) bindDNS(spec *v1.ClusterSpec) error {
	credentials, err := scaleway.LoadCredentials()
	if err != nil {
		return err
	}
	s.dns, err = scaleway.NewTarget(scaleway.Config{
		Credentials: credentials, Zone: spec.DNS.Zone, OwnerID: spec.OwnerID, RecordQuota: spec.DNS.RecordQuota,
	})
	if err == nil {
		s.bindings = append(s.bindings, upup.Bind(dnsTarget, s.dns, scaleway.BatchSize))
	}
	return err
}

func tasksOf[T upup.Task](graph *upup.Graph) []T {
	var tasks []T
	for _, task := range graph.Tasks() {
		if typed, ok := task.(T); ok {
			tasks = append(tasks, typed)
		}
	}
	return tasks
}

// lock takes the cluster's Lease. Without a reachable cluster the run goes on unlocked, and only DNS can be written.
func (s *session) lock(flags executeFlags) error {
	surviveBrokenPipes()
	if err := flags.check(); err != nil || s.kube == nil {
		return err
	}
	held, err := s.kube.Lock(s.ctx, kube.LockOptions{Name: whoAmI(), Timeout: flags.timeout, Waiting: func(holder kube.Holder) {
		s.cmd.PrintErrln("Waiting for the lock, which is held by", report.Plain(holder.String()))
	}})
	switch {
	case s.ctx.Err() != nil:
		return s.endedEarly()
	case errors.Is(err, kube.ErrUnreachable):
		return nil
	case err != nil && len(s.bindings) > 1:
		return fmt.Errorf("%w\nTo change DNS without the cluster, add --only dns", err)
	case err != nil:
		return err
	}
	s.ctx = held
	return nil
}

func (s *session) endedEarly() error {
	return fmt.Errorf("%w; nothing was changed", context.Cause(s.ctx))
}

func whoAmI() string {
	name := "unknown"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // only a hint for people
	return fmt.Sprintf("%s@%s pid %d", name, host, os.Getpid())
}

// plan is the one planning path: previews, saved plans and executions all come through here.
func (s *session) plan() (*upup.Plan, error) {
	began := time.Now()
	plan, err := upup.NewPlan(s.ctx, s.graph, s.options, s.bindings...)
	if s.ctx.Err() != nil {
		return nil, s.endedEarly()
	}
	if err != nil {
		return nil, err
	}
	plan.Partial = plan.Partial || s.leftOut
	klog.V(1).InfoS("Planned", "tasks", len(plan.Steps()), "changes", len(plan.Changes()), "took", time.Since(began))
	return plan, nil
}

// execute makes the plan's changes, showing progress on standard error.
func (s *session) execute(plan *upup.Plan, flags executeFlags) (*upup.Result, error) {
	progress := report.NewProgress(s.cmd.ErrOrStderr(), plan)
	defer progress.Close()
	return plan.Execute(s.ctx, upup.ExecuteOptions{
		Parallelism: s.parallelism, Timeout: flags.timeout, Grace: grace, NoWait: !flags.wait, Observe: progress.Observe,
	})
}

// close releases the lock. A lock that stays behind expires by itself, so that is only a warning.
func (s *session) close() {
	defer s.stopSignals()
	if s.kube != nil {
		if err := s.kube.Close(s.ctx); err != nil {
			s.cmd.PrintErrln("Warning:", report.Plain(err.Error()))
		}
	}
}
