package run

import (
	"context"
	"fmt"
	"slices"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/controller/state"
	"github.com/clusterctl/clusterctl/pkg/health"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// Status reports how the cluster is doing, and writes nothing. What could not be read is part of the report, not an
// error.
func Status(ctx context.Context, spec *Spec, opts Options) (*health.Cluster, error) {
	r := &run{spec: spec, opts: opts, assesses: true}
	if result, err := r.do(ctx); result == nil {
		return nil, err
	}
	return r.health, nil
}

// assessment is a report in the making.
type assessment struct{ *health.Cluster }

// assess reads the health off a plan, while the targets that made it are open.
func (r *run) assess(ctx context.Context, plan *upup.Plan) *health.Cluster {
	a := assessment{health.NewCluster(r.spec.Cluster.Metadata.Name)}
	a.PendingChanges, a.Partial, a.Suspended = len(plan.Changes()), plan.Partial, plan.Scope.Suspended
	for _, t := range plan.Targets {
		if t.Refusal != "" {
			a.Errors = append(a.Errors, t.Name+": "+t.Refusal)
		} else if t.Err != nil {
			a.Errors = append(a.Errors, fmt.Sprintf("%s: %v", t.Name, t.Err))
		}
	}
	asked := upup.Scope{Only: plan.Scope.Only, Skip: plan.Scope.Skip}
	for _, task := range r.graph.Tasks() {
		step := plan.Step(task.Meta().Key)
		if step == nil {
			continue
		}
		for _, added := range step.Additions {
			a.Additions = append(a.Additions, health.Addition{
				Address: string(added.Address), Path: added.Path, Manager: added.Manager,
			})
		}
		switch task := task.(type) {
		case *kube.Manifest:
			if asked.Covers(task.Addon) && (step.Owned || !slices.Contains(plan.Scope.Suspended, task.Addon)) {
				a.addObject(ctx, r.kube, task, step)
			}
		case *dns.RecordSet:
			a.addRecord(task, step)
		}
	}
	for _, name := range plan.Scope.Suspended {
		if r.kube == nil || !asked.Covers(name) {
			continue
		}
		addon := a.addon(name)
		if addon.Suspended = true; slices.Contains(plan.Scope.Unread, name) {
			addon.Warnings = append(addon.Warnings, "its source could not be read, so its objects were not looked at")
		}
	}
	if asked.Covers("etcdClusters") {
		a.addEtcd(r.spec.Cluster, plan)
	}
	if r.assesses && r.reached(plan) {
		a.addLock(ctx, r.kube)
		_, wanted := r.spec.Cluster.Spec.AddonNames()["controller"]
		a.Controller = state.Health(ctx, r.reader, wanted)
	}
	a.Healthy = len(a.Errors)+len(a.Placeholders) == 0 && (a.DNS == nil || len(a.DNS.Problems) == 0) &&
		!slices.ContainsFunc(a.Addons, func(addon health.Addon) bool { return !addon.Ready }) &&
		!slices.ContainsFunc(a.Etcd, func(etcd health.Etcd) bool { return !etcd.Published })
	return a.Cluster
}

func problem(address upup.Key, reason string) health.Problem {
	return health.Problem{Address: string(address), Reason: reason}
}

// absence says why a step's object is not there as ours, or returns "".
func absence(step *upup.Step) string {
	switch {
	case step.Err != nil:
		return step.Err.Error()
	case step.Action == upup.Create:
		return "it does not exist"
	case step.Action != upup.NoOp && !step.Owned:
		return "it exists but is not ours"
	}
	return ""
}

// mismatch is absence, and also objects to live values that differ from the spec's.
func mismatch(step *upup.Step) string {
	if reason := absence(step); reason != "" || step.Action == upup.NoOp {
		return reason
	}
	if len(step.Unknown) > 0 {
		return "its Service has no address yet"
	}
	return "it differs from the spec"
}

func (a assessment) addon(name string) *health.Addon {
	i := slices.IndexFunc(a.Addons, func(addon health.Addon) bool { return addon.Name == name })
	if i < 0 {
		i, a.Addons = len(a.Addons), append(a.Addons, health.Addon{
			Name: name, Ready: true, Problems: []health.Problem{},
		})
	}
	return &a.Addons[i]
}

func (a assessment) addObject(ctx context.Context, target *kube.Target, task *kube.Manifest, step *upup.Step) {
	addon := a.addon(task.Addon)
	addon.Warnings = append(addon.Warnings, chartWarnings(task)...)
	if step.Hook != "" && step.Await {
		addon.Objects++
		addon.Ready, addon.Problems = false, append(addon.Problems,
			problem(step.Address, "this "+step.Hook+" hook has yet to run: "+step.Why))
	}
	if task.Hook != nil || task.Lifecycle == upup.Ignore {
		return
	}
	addon.Objects++
	reason := absence(step)
	if reason == "" {
		if _, err := target.Ready(ctx, upup.Change[kube.Task]{Task: task}); err != nil {
			reason = err.Error()
		}
	}
	if reason != "" {
		addon.Ready, addon.Problems = false, append(addon.Problems, problem(step.Address, reason))
	}
}

func (a assessment) addRecord(task *dns.RecordSet, step *upup.Step) {
	if a.DNS == nil {
		a.DNS = &health.Zone{Zone: task.Zone, Problems: []health.Problem{}}
	}
	reason := mismatch(step)
	if task.FromNodes && reason == "" && !step.Ignored && len(step.Warnings) > 0 {
		reason = step.Warnings[0] // it stays only because no node gives it values
	} else if task.FromNodes && reason == "" && step.Before["type"] != string(task.Type) {
		return // the name has no address of this family, and needs none
	}
	a.DNS.RecordSets++
	if step.Before["placeholder"] == true && (task.Placeholder || task.FromNodes) {
		a.Placeholders = append(a.Placeholders, task.Name)
	} else if reason != "" && !step.Ignored {
		a.DNS.Problems = append(a.DNS.Problems, problem(step.Address, reason))
	}
}

func (a assessment) addEtcd(cluster *v1.Cluster, plan *upup.Plan) {
	for _, spec := range cluster.Spec.EtcdClusters {
		etcd := health.Etcd{Name: spec.Name, Problems: []health.Problem{}}
		keys := []upup.Key{(&kube.EtcdEndpoint{Cluster: spec.Name}).Meta().Key}
		for _, member := range spec.Members {
			etcd.Members = append(etcd.Members, health.EtcdMember{Name: member.Name, Address: member.Address.String()})
			record := dns.RecordSet{Name: spec.MemberName(member, cluster.Metadata.Name),
				Type: dnsname.TypeFor(member.Address.String())}
			keys = append(keys, record.Meta().Key)
		}
		for _, key := range keys {
			step := plan.Step(key)
			if step == nil {
				continue
			}
			etcd.Published = true
			if reason := mismatch(step); reason != "" {
				etcd.Problems = append(etcd.Problems, problem(key, reason))
			}
		}
		etcd.Published = etcd.Published && len(etcd.Problems) == 0
		a.Etcd = append(a.Etcd, etcd)
	}
}

func (a assessment) addLock(ctx context.Context, target *kube.Target) {
	holder, err := target.LockHolder(ctx)
	switch a.LockRead = err == nil; {
	case err != nil:
		a.Errors = append(a.Errors, err.Error())
	case holder != nil:
		a.Lock = &health.Lock{Holder: holder.Name, Since: holder.Since}
	}
}
