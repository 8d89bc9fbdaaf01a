package clusterctl

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "github.com/clusterctl/clusterctl/pkg/apis/cluster/v1"
	"github.com/clusterctl/clusterctl/pkg/dnsname"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

// Health is a cluster's health. Its JSON form is promised to scripts.
type Health struct {
	FormatVersion string        `json:"format_version"`
	Cluster       string        `json:"cluster"`
	Healthy       bool          `json:"healthy"`
	Addons        []AddonHealth `json:"addons"`
	// DNS is nil if that target is off or was not read.
	DNS *ZoneHealth `json:"dns"`
	// Placeholders lists the names that still wait for their real address.
	Placeholders []string     `json:"placeholders"`
	Etcd         []EtcdHealth `json:"etcd"`
	// Lock is nil if nobody holds it.
	Lock           *Lock `json:"lock"`
	PendingChanges int   `json:"pending_changes"`
	// Controller is nil if the cluster has none.
	Controller *ControllerHealth `json:"controller"`
	// Additions lists what people have added to our objects. It leaves the cluster healthy.
	Additions []upup.Addition `json:"additions"`
	// Partial is set if the run was narrowed, so that Healthy speaks only of a part of the cluster.
	Partial bool `json:"partial,omitempty"`
	// Suspended names the addons that the spec freezes, also those that were not looked at.
	Suspended []string `json:"suspended,omitempty"`
	// Errors says what could not be read.
	Errors []string `json:"errors"`
	// LockRead is set if a nil Lock means that it is free.
	LockRead bool `json:"-"`
}

// AddonHealth is the readiness of one addon's objects.
type AddonHealth struct {
	Name  string `json:"name"`
	Ready bool   `json:"ready"`
	// Suspended is set if the spec freezes the addon. Only those of its objects that exist are then counted.
	Suspended bool      `json:"suspended"`
	Objects   int       `json:"objects"`
	Problems  []Problem `json:"problems"`
	// Warnings are a chart's, such as of a generated certificate that expires soon. They leave it ready.
	Warnings []string `json:"warnings,omitempty"`
}

// ZoneHealth is the state of the cluster's record sets.
type ZoneHealth struct {
	Zone       string    `json:"zone"`
	RecordSets int       `json:"record_sets"`
	Problems   []Problem `json:"problems"`
}

// EtcdHealth says whether an etcd cluster's members are published as the spec has them. etcd itself is not contacted.
type EtcdHealth struct {
	Name      string       `json:"name"`
	Members   []EtcdMember `json:"members"`
	Published bool         `json:"published"`
	Problems  []Problem    `json:"problems"`
}

// EtcdMember is an etcd member, as the spec has it.
type EtcdMember struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

// Problem is why one task is not healthy.
type Problem struct {
	Address upup.Key `json:"address"`
	Reason  string   `json:"reason"`
}

// Lock is the run that holds the cluster's lock.
type Lock struct {
	Holder string    `json:"holder"`
	Since  time.Time `json:"since"`
}

// Status reports how the cluster is doing, and writes nothing. What could not be read is part of the report, not an error.
func Status(ctx context.Context, spec *Spec, opts Options) (health *Health, err error) {
	r := &run{spec: spec, opts: opts}
	r.review = func(ctx context.Context, plan *upup.Plan) error {
		health = healthOf(ctx, spec.Cluster, r.graph, plan, r.kube)
		if r.kube != nil && plan.Targets[0].Identity != "" {
			health.addLock(ctx, r.kube)
			health.Controller = r.controllerHealth(ctx)
		}
		return nil
	}
	if result, err := r.do(ctx); result == nil {
		return nil, err
	}
	return health, nil
}

// healthOf reads the health off a plan. The target is the one that made it, or nil if Kubernetes was not asked.
func healthOf(ctx context.Context, cluster *v1.Cluster, graph *upup.Graph, plan *upup.Plan, target *kube.Target) *Health {
	r := &Health{
		FormatVersion: "1.0", Cluster: cluster.Metadata.Name, PendingChanges: len(plan.Changes()), Partial: plan.Partial, Suspended: plan.Scope.Suspended,
		Addons: []AddonHealth{}, Placeholders: []string{}, Etcd: []EtcdHealth{}, Errors: []string{}, Additions: []upup.Addition{},
	}
	for _, t := range plan.Targets {
		if t.Refusal != "" {
			r.Errors = append(r.Errors, t.Name+": "+t.Refusal)
		} else if t.Err != nil {
			r.Errors = append(r.Errors, fmt.Sprintf("%s: %v", t.Name, t.Err))
		}
	}
	asked := upup.Scope{Only: plan.Scope.Only, Skip: plan.Scope.Skip}
	for _, task := range graph.Tasks() {
		step := plan.Step(task.Meta().Key)
		if step == nil {
			continue
		}
		r.Additions = append(r.Additions, step.Additions...)
		switch task := task.(type) {
		case *kube.Manifest:
			if asked.Covers(task.Addon) && (step.Owned || !slices.Contains(plan.Scope.Suspended, task.Addon)) {
				r.addObject(ctx, target, task, step)
			}
		case *scaleway.DNSRecord:
			r.addRecord(task, step)
		}
	}
	for _, name := range plan.Scope.Suspended {
		if target == nil || !asked.Covers(name) {
			continue
		}
		addon := r.addon(name)
		if addon.Suspended = true; slices.Contains(plan.Scope.Unread, name) {
			addon.Warnings = append(addon.Warnings, "its source could not be read, so its objects were not looked at")
		}
	}
	if asked.Covers("etcdClusters") {
		r.addEtcd(cluster, plan)
	}
	r.Healthy = len(r.Errors)+len(r.Placeholders) == 0 && (r.DNS == nil || len(r.DNS.Problems) == 0) &&
		!slices.ContainsFunc(r.Addons, func(a AddonHealth) bool { return !a.Ready }) &&
		!slices.ContainsFunc(r.Etcd, func(e EtcdHealth) bool { return !e.Published })
	return r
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

func (r *Health) addon(name string) *AddonHealth {
	i := slices.IndexFunc(r.Addons, func(a AddonHealth) bool { return a.Name == name })
	if i < 0 {
		i, r.Addons = len(r.Addons), append(r.Addons, AddonHealth{Name: name, Ready: true, Problems: []Problem{}})
	}
	return &r.Addons[i]
}

func (r *Health) addObject(ctx context.Context, target *kube.Target, task *kube.Manifest, step *upup.Step) {
	addon := r.addon(task.Addon)
	addon.Warnings = append(addon.Warnings, chartWarnings(task)...)
	if step.Hook != "" && step.Await {
		addon.Objects++
		addon.Ready, addon.Problems = false, append(addon.Problems, Problem{step.Address, "this " + step.Hook + " hook has yet to run: " + step.Why})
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
		addon.Ready, addon.Problems = false, append(addon.Problems, Problem{step.Address, reason})
	}
}

func (r *Health) addRecord(task *scaleway.DNSRecord, step *upup.Step) {
	if r.DNS == nil {
		r.DNS = &ZoneHealth{Zone: task.Zone, Problems: []Problem{}}
	}
	reason := mismatch(step)
	if task.FromNodes && reason == "" && !step.Ignored && len(step.Warnings) > 0 {
		reason = step.Warnings[0] // it stays only because no node gives it values
	} else if task.FromNodes && reason == "" && step.Before["type"] != string(task.Type) {
		return // the name has no address of this family, and needs none
	}
	r.DNS.RecordSets++
	if step.Before["placeholder"] == true && (task.Placeholder || task.FromNodes) {
		r.Placeholders = append(r.Placeholders, task.Name)
	} else if reason != "" && !step.Ignored {
		r.DNS.Problems = append(r.DNS.Problems, Problem{step.Address, reason})
	}
}

func (r *Health) addEtcd(cluster *v1.Cluster, plan *upup.Plan) {
	for _, spec := range cluster.Spec.EtcdClusters {
		etcd := EtcdHealth{Name: spec.Name, Problems: []Problem{}}
		keys := []upup.Key{(&kube.EtcdEndpoint{Cluster: spec.Name}).Meta().Key}
		for _, member := range spec.Members {
			etcd.Members = append(etcd.Members, EtcdMember{member.Name, member.Address.String()})
			record := scaleway.DNSRecord{Name: spec.MemberName(member, cluster.Metadata.Name), Type: dnsname.TypeFor(member.Address.String())}
			keys = append(keys, record.Meta().Key)
		}
		for _, key := range keys {
			step := plan.Step(key)
			if step == nil {
				continue
			}
			etcd.Published = true
			if reason := mismatch(step); reason != "" {
				etcd.Problems = append(etcd.Problems, Problem{key, reason})
			}
		}
		etcd.Published = etcd.Published && len(etcd.Problems) == 0
		r.Etcd = append(r.Etcd, etcd)
	}
}

func (r *Health) addLock(ctx context.Context, target *kube.Target) {
	holder, err := target.LockHolder(ctx)
	switch r.LockRead = err == nil; {
	case err != nil:
		r.Healthy, r.Errors = false, append(r.Errors, err.Error())
	case holder != nil:
		r.Lock = &Lock{holder.Name, holder.Since}
	}
}
