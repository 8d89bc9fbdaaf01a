package run

import (
	"context"
	"fmt"
	"slices"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/controller/state"
	"github.com/clusterctl/clusterctl/pkg/health"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// assessment is a report in the making.
type assessment struct{ *health.Cluster }

// assess reads the health off a plan, while the targets that made it are open.
func (r *run) assess(ctx context.Context, plan *upup.Plan) *health.Cluster {
	a := assessment{health.NewCluster(r.spec.Cluster.Metadata.Name)}
	a.PendingChanges, a.Partial, a.Suspended = len(plan.Changes()), plan.Partial, plan.Scope.Suspended
	a.Warnings = r.spec.unlockedSources()
	for _, t := range plan.Targets {
		if t.Refusal != "" {
			a.Errors = append(a.Errors, t.Name+": "+t.Refusal)
		} else if t.Err != nil {
			a.Errors = append(a.Errors, fmt.Sprintf("%s: %v", t.Name, t.Err))
		}
	}
	asked := upup.Scope{Only: plan.Scope.Only, Skip: plan.Scope.Skip}
	for _, task := range tasks.Of(r.graph) {
		step := plan.Step(task.Meta().Key)
		if step == nil {
			continue
		}
		for _, added := range step.Additions {
			a.Additions = append(a.Additions, health.Addition{
				Address: string(added.Address), Path: added.Path, Manager: added.Manager,
			})
		}
		switch addon := step.Addon; {
		case addon == "" || step.Target == DNS:
			a.addRecord(step, r.targets[step.Target].Check(ctx, task, step))
		case asked.Covers(addon) && (step.Owned || !slices.Contains(plan.Scope.Suspended, addon)):
			a.addObject(task, step, r.targets[step.Target].Check(ctx, task, step))
		}
	}
	for _, name := range plan.Scope.Suspended {
		if r.kube == nil || !asked.Covers(name) {
			continue
		}
		addon := a.addon(name)
		if addon.Suspended = true; slices.Contains(plan.Scope.Unread, name) {
			addon.Warnings = append(addon.Warnings, "its source could not be read, so its objects were not checked")
		}
	}
	if asked.Covers("etcdClusters") {
		a.addEtcd(r.spec.Cluster, plan)
	}
	if r.Mode == ModeStatus && reached(plan) {
		a.addLock(ctx, r.kube)
		for _, address := range r.kube.UnusedRecords() {
			a.UnusedRecords = append(a.UnusedRecords, string(address))
		}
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

func (a assessment) addon(name string) *health.Addon {
	i := slices.IndexFunc(a.Addons, func(addon health.Addon) bool { return addon.Name == name })
	if i < 0 {
		i, a.Addons = len(a.Addons), append(a.Addons, health.Addon{
			Name: name, Ready: true, Problems: []health.Problem{},
		})
	}
	return &a.Addons[i]
}

func (a assessment) addObject(task tasks.Task, step *upup.Step, found tasks.Health) {
	addon := a.addon(step.Addon)
	addon.Warnings = append(addon.Warnings, task.Traits().Warnings...)
	if found.Counted {
		addon.Objects++
	}
	if found.Problem != "" {
		addon.Ready, addon.Problems = false, append(addon.Problems, problem(step.Address, found.Problem))
	}
}

// addRecord passes over a task that is in no zone, such as one that only reads.
func (a assessment) addRecord(step *upup.Step, found tasks.Health) {
	if found.Zone == "" {
		return
	}
	if a.DNS == nil {
		a.DNS = &health.Zone{Zone: found.Zone, Problems: []health.Problem{}}
	}
	i := slices.IndexFunc(a.Zones, func(zone health.Zone) bool { return zone.Zone == found.Zone })
	if i < 0 {
		i, a.Zones = len(a.Zones), append(a.Zones, health.Zone{Zone: found.Zone, Problems: []health.Problem{}})
	}
	for _, zone := range []*health.Zone{a.DNS, &a.Zones[i]} {
		if found.Counted {
			zone.RecordSets++
		}
		if found.Problem != "" {
			zone.Problems = append(zone.Problems, problem(step.Address, found.Problem))
		}
	}
	if found.Placeholder != "" {
		a.Placeholders = append(a.Placeholders, found.Placeholder)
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
			if reason := tasks.Mismatch(step); reason != "" {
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
