package revision

import (
	"maps"
	"slices"
	"sync"

	"github.com/clusterctl/clusterctl/model"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
)

// describer works out what the cluster is to be once a plan is carried out. It sends no request.
type describer struct {
	Run
	// current is the revision that described the cluster when the run began, but for the unhealthy addons. good is the
	// last one that described the records.
	current, good *history.Revision
	unhealthy     []string
	tasksOf       func(*history.Revision) history.Tasks
}

// describe returns the tasks of the revision, and fills in its fields that follow from them. The excused steps count as
// not made.
func (d *describer) describe(revision *history.Revision, excused map[*upup.Step]bool) history.Tasks {
	// What the run leaves alone is as the current revision has it. Where that is in doubt, the live objects must tell.
	known := func(addon string) bool {
		return d.current != nil && (d.disowns() || !slices.Contains(d.unhealthy, addon))
	}
	before := sync.OnceValue(func() history.Tasks {
		all := maps.Clone(d.tasksOf(d.current))
		maps.DeleteFunc(all, func(_ upup.Key, task history.Task) bool { return !known(task.Addon) })
		return all
	})
	described, scope := history.Tasks{}, d.Plan.Scope
	if d.inheritsRecords() {
		described = d.tasksOf(d.good).Records()
	}
	if d.disowns() || !scope.Whole() {
		for address, task := range before() {
			if task.Addon != "" && (d.disowns() || !scope.Covers(task.Addon)) {
				described[address] = task
			}
		}
	}
	wanted, store := d.tasksByStep(), model.Storer(d.Cluster, d.Graph)
	for _, step := range d.Plan.Steps() {
		task, address := wanted[step], step.Address
		hook := step.Hook != "" || task != nil && task.Traits().Hook
		if task != nil && (hook || task.Meta().Input != "") {
			address = task.Meta().Key
		}
		switch left := step.Ignored || excused[step]; {
		case left && before()[address].Type != "":
			described[address] = before()[address]
			continue
		case left && d.From.workedOut(task) && !slices.Contains(scope.Skip, step.Addon):
			// The name is still asked for, so a later rollback to this revision must not delete it.
		case left && known(step.Addon) && !scope.Includes(step.Addon): // It has never been applied.
			continue
		case left && !hook:
			task = d.Targets[step.Target].Applied(task, step.Address)
		case task != nil && d.From != nil && d.From.tasks[address].Type != "":
			described[address] = d.Adjusted(task.Meta().Key, d.From.tasks[address])
			continue
		}
		if stored, ok := store(task); ok {
			described[address] = stored
		} else {
			delete(described, address)
		}
	}
	revision.Cluster = d.cluster()
	revision.Digest = history.Digest(revision.Cluster, described)
	revision.Partial, revision.RecordsInherited = d.disowns() && d.current == nil, d.inheritsRecords()
	return described
}

// cluster returns what a rollback needs of the spec beyond its tasks.
func (d *describer) cluster() history.Cluster {
	spec := &d.Cluster.Spec
	cluster := history.Cluster{
		Name: d.Cluster.Metadata.Name, Owner: spec.OwnerID, Version: spec.Kubernetes.Version, Limit: spec.History.Limit,
	}
	for name, suspended := range spec.AddonNames() {
		if suspended {
			cluster.Suspended = append(cluster.Suspended, name)
		}
	}
	slices.Sort(cluster.Suspended)
	switch {
	case d.inheritsRecords():
		cluster.DNS = d.good.Cluster.DNS
	case !d.CoversDNS || d.disowns():
	case d.From != nil && d.Plan.Scope.Includes(""): // The run also empties the zones that came after that revision.
		then := d.From.Stored.Cluster
		cluster.DNS = history.NewDNS(spec.DNS.AllZones()[:len(then.AllZones())], then.HostsFrom)
	default:
		cluster.DNS = history.NewDNS(spec.DNS.AllZones(), spec.DNS.HostsFrom)
	}
	return cluster
}

// inheritsRecords reports whether the records are as an earlier revision has them, since the run does not plan them
// all.
func (d *describer) inheritsRecords() bool {
	return d.good != nil && (!d.CoversDNS || d.disowns()) && (d.Cluster.Spec.DNS != nil || d.From != nil)
}

func (d *describer) tasksByStep() map[*upup.Step]tasks.Task {
	wanted := map[*upup.Step]tasks.Task{}
	for _, task := range tasks.Of(d.Graph) {
		if step := d.Plan.Step(task.Meta().Key); step != nil {
			wanted[step] = task
		}
	}
	return wanted
}
