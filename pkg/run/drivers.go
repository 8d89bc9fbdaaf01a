package run

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"time"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
)

// driver connects a kind of target to runs.
type driver struct {
	name  string
	types tasks.Types
	// enabled reports whether a spec uses the target.
	enabled func(*v1.ClusterSpec) bool
	// open reads the credentials, and sends no request.
	open func(*run, tasks.Config) (tasks.Target, error)
}

// drivers registers the targets. Kubernetes comes first, because DNS takes values from it and must outlast it when the
// cluster is deleted.
func drivers() []driver {
	return []driver{
		{Kubernetes, kube.Types(), func(s *v1.ClusterSpec) bool { return s.Kubernetes != nil }, openKubernetes},
		{DNS, dns.Types(), func(s *v1.ClusterSpec) bool { return s.DNS != nil }, openDNS},
	}
}

// taskTypes returns the task types of all targets.
func taskTypes() tasks.Types {
	all := tasks.Types{}
	for _, d := range drivers() {
		maps.Copy(all, d.types)
	}
	return all
}

// targetOf names the target that an address is in. The address of a Kubernetes object starts with its kind, which can
// be any word.
func targetOf(address upup.Key) string {
	for _, d := range drivers() {
		if _, found := d.types[address.Type()]; found {
			return d.name
		}
	}
	return Kubernetes
}

// checkTypes refuses a task that could be stored in a revision but never read back.
func checkTypes(graph *upup.Graph) error {
	types := taskTypes()
	for _, task := range graph.Tasks() {
		if _, found := types[tasks.TypeOf(task)]; !found {
			return fmt.Errorf("no target has registered the task type %s", tasks.TypeOf(task))
		}
	}
	return nil
}

// openTargets opens the targets that are in the scope.
func (r *run) openTargets() error {
	var errs []error
	r.targets = map[string]tasks.Target{}
	for _, d := range drivers() {
		if !r.scope.targets[d.name] {
			continue
		}
		config := tasks.Config{OwnerID: r.spec.Cluster.Spec.OwnerID, Disown: r.disowned(d.name)}
		if r.Mode.wantsNothing() {
			config.Prior = tasks.Of(r.graph)
		}
		target, err := d.open(r, config)
		if errs = append(errs, err); err == nil {
			r.targets[d.name], r.bindings = target, append(r.bindings, target.Binding(d.name))
		}
	}
	return errors.Join(errs...)
}

func openKubernetes(r *run, config tasks.Config) (_ tasks.Target, err error) {
	if err := r.connect(); err != nil {
		return nil, err
	}
	spec := &r.spec.Cluster.Spec
	opts := kube.Options{
		OwnerID: config.OwnerID, Version: spec.Kubernetes.Version, Parallelism: r.opts.Parallelism,
		Scope: r.scope.Scope, Grants: r.opts.Grants, Prior: tasks.Filter[kube.Task](config.Prior),
		Teardown: r.Mode == ModeDelete, Disown: r.Mode == ModeDisown, Addresses: config.Disown,
		FromRevision: r.Mode.fromRevision(), Rollback: r.Mode == ModeRollback,
		Remembering: r.remembering, Distant: r.distant,
	}
	if opts.Logs = r.opts.Logs; spec.History.Limit > 0 {
		opts.Cache = r.cache
	}
	if r.remembering != nil && r.from.Cluster != nil {
		opts.Records = r.from.Cluster.Records
	}
	if r.Revision != nil {
		opts.Regenerate, opts.Saved = r.opts.Regenerate, r.Revision.Saved
		opts.Missing, opts.IgnoresSecrets = r.Revision.Missing, r.opts.Overrides["Secret"] == upup.Ignore
	}
	for _, entry := range spec.Manifests {
		opts.Declared = append(opts.Declared, entry.Name)
	}
	opts.Zones, opts.Settle = r.zonesToRemember, min(time.Minute, r.opts.Timeout/4)
	for _, timeout := range spec.AddonTimeouts() {
		opts.Settle = min(opts.Settle, timeout/4)
	}
	if r.kube, err = kube.NewTarget(r.connection, opts); err == nil && r.Simulation != nil {
		return kube.Simulate(r.kube, r.Simulation.Server, tasks.Filter[kube.Task](tasks.Of(r.graph))), nil
	}
	return r.kube, err
}

// connect reads the kubeconfig, once. It sends no request.
func (r *run) connect() (err error) {
	if r.reader != nil {
		return nil
	}
	kubeconfigs := &r.spec.shared().Kubeconfigs
	if r.Execute { // In a fleet, a cluster's turn can come hours after its plan, and a token is renewed meanwhile.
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
