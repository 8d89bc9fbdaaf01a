package revision

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/hosts"
	"github.com/clusterctl/clusterctl/upup"
)

// widened returns a DNS section that also covers the zones and the host names in which the cluster may have records
// now, so that a rollback takes those back. Where a zone's server has moved, it has the new address.
func widened(base history.DNS, store *history.Store) *v1.DNS {
	zones, kinds := base.AllZones(), base.HostsFrom
	good := slices.Index(store.Revisions, store.Last((*history.Revision).Good))
	for _, r := range store.Revisions[max(good, 0):] {
		kinds = slices.Concat(kinds, r.Cluster.HostsFrom)
		for _, zone := range zonesInUse(store, r) {
			if i := slices.IndexFunc(zones, func(z tasks.Zone) bool { return z.Name == zone.Name }); i < 0 {
				zones = append(zones, zone)
			} else if zones[i].Is(zone) {
				zones[i].Server, zones[i].Key = zone.Server, zone.Key
			}
		}
	}
	section := v1.NewDNS(zones)
	if section != nil {
		section.HostsFrom = slices.Compact(slices.Sorted(slices.Values(kinds)))
	}
	return section
}

// zonesInUse returns a revision's zones. Of a run that failed, only those count that it had changes for, since another
// may be the very mistake that is to be undone.
func zonesInUse(store *history.Store, r *history.Revision) []tasks.Zone {
	zones := r.Cluster.AllZones()
	if r.Good() || len(zones) == 0 {
		return zones
	}
	steps, _ := store.Changes(r) // A damaged one says nothing.
	return slices.DeleteFunc(zones, func(zone tasks.Zone) bool {
		return !slices.ContainsFunc(steps, func(step *upup.Step) bool { return step.Group == "zone "+zone.Name })
	})
}

// withoutHostNames prepares the tasks of a rollback of some addons for having their host names worked out anew. The
// stored ones will not do, since a name may have come to be shared, moved or published since. So the records of the
// other addons, and their objects that can ask for a name, are as they are now.
func withoutHostNames(stored, now history.Tasks, scope upup.Scope) history.Tasks {
	records, presentRecords := stored.Records(), now.Records()
	namesHosts := func(address upup.Key) bool {
		kind := schema.ParseGroupKind(address.Type())
		return kind == hosts.IngressKind() || kind == hosts.RouteKind() || kind == hosts.GatewayKind()
	}
	result := maps.Clone(stored)
	maps.DeleteFunc(result, func(address upup.Key, task history.Task) bool {
		return records[address].Type != "" ||
			namesHosts(address) && !scope.Includes(task.Addon) && now[address].Type == ""
	})
	for address, task := range now {
		if !scope.Includes(task.Addon) && (presentRecords[address].Type != "" || namesHosts(address)) {
			result[address] = task
		}
	}
	return result
}

// workedOut reports whether a task is a host name that the snapshot has from its objects, and not from a revision.
func (s *Snapshot) workedOut(task tasks.Task) bool {
	return s != nil && task != nil && task.Meta().Input != "" && s.tasks[task.Meta().Key].Type == ""
}

// Publishes reports whether a step would publish a host name that the revision did not have. A rollback keeps such a
// name for as long as an object asks for it, but is not the first to publish it.
func (s *Snapshot) Publishes(step *upup.Step, key upup.Key) bool {
	return s != nil && step.Action != upup.NoOp && !step.Owned && step.Bundle == "" && s.records[key].Type == "" &&
		s.workedOut(tasks.Find(s.Graph, key))
}
