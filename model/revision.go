package model

import (
	"fmt"
	"maps"
	"slices"

	"github.com/clusterctl/clusterctl/model/internal/order"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/upup"
)

// Storer returns a function that gives a task of the spec's graph the form that a revision holds. It returns false for
// nil, and for a task that only reads.
func Storer(cluster *v1.Cluster, graph *upup.Graph) func(tasks.Task) (tasks.Stored, bool) {
	own := map[string]bool{}
	for _, entry := range cluster.Spec.Manifests {
		own[entry.Name] = true
	}
	builtIn := map[upup.Key]bool{}
	for _, task := range graph.Tasks() {
		if meta := task.Meta(); meta.Addon != "" && !own[meta.Addon] {
			builtIn[meta.Key] = true
		}
	}
	return func(task tasks.Task) (tasks.Stored, bool) {
		if task == nil {
			return tasks.Stored{}, false
		}
		// Only the builders know the order among the built-in addons. The rest is inferred.
		return task.Encode(func(dependency upup.Key) bool { return builtIn[dependency] && !own[task.Meta().Addon] })
	}
}

// Restore returns the graph of a revision's tasks, with source as the place of each. cluster gives the zones. If it
// has dns.hostsFrom, the objects also get the host names for which there is no stored record.
func Restore(cluster *v1.Cluster, stored history.Tasks, source string, types tasks.Types) (*upup.Graph, error) {
	b, dependencies := &build{cluster: cluster}, map[string][]string{}
	has := func(key upup.Key) bool { return stored[key].Type != "" }
	from := tasks.Revision{
		Source: source, Zones: cluster.Spec.DNS.AllZones(),
		Present: func(keys []upup.Key) []upup.Key {
			return slices.DeleteFunc(keys, func(key upup.Key) bool { return !has(key) })
		},
		Follow:    func(addresses tasks.AddressSource) upup.Key { return b.follow(addresses, source, has) },
		DependsOn: func(addon string, others []string) { dependencies[addon] = others },
	}
	// As in a spec, the addons come first, and then what may take its values from them.
	var inAddons, others []upup.Key
	for _, address := range slices.Sorted(maps.Keys(stored)) {
		if stored[address].Addon != "" {
			inAddons = append(inAddons, address)
		} else {
			others = append(others, address)
		}
	}
	for _, address := range append(inAddons, others...) {
		task, err := decode(stored[address], from, types)
		if err != nil {
			return nil, fmt.Errorf("%s: %s cannot be read: %w", source, address, err)
		}
		if record, ok := task.(*dns.RecordSet); ok {
			b.records = append(b.records, record)
		}
		b.add(task)
	}
	b.addHosts() // A name that cannot be published is left out, and must not stop a rollback.
	// A revision's hooks never run, so they take no part in the order.
	order.Infer(slices.DeleteFunc(slices.Clone(b.tasks), func(task upup.Task) bool {
		return task.(tasks.Task).Traits().Hook || isIdleHook(task)
	}), dependencies, true)
	return upup.NewGraph(b.tasks)
}

func decode(stored tasks.Stored, from tasks.Revision, types tasks.Types) (tasks.Task, error) {
	if types[stored.Type] == nil {
		return nil, fmt.Errorf("its type is %q, %w", stored.Type, history.ErrNewer)
	}
	return types[stored.Type](stored, from)
}
