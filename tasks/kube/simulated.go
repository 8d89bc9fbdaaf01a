package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/memory"
	"github.com/clusterctl/clusterctl/upup"
)

// Simulated is a target whose API server is in memory. What is written there is ready at once, and each task that reads
// an address gets a stand-in of its own.
type Simulated struct{ *Target }

// Simulate makes the server of a target fit for some tasks. It takes for granted that the cluster serves their kinds,
// and has the namespaces that they use and do not create.
func Simulate(target *Target, server *memory.Server, all []Task) Simulated {
	target.tracker.AssumeReady = true
	created, used := map[string]bool{"": true}, map[string]bool{}
	for _, task := range all {
		planned := plannedTask(task)
		if planned == nil {
			continue
		}
		object, namespace := planned.Object, planned.Object.GetNamespace()
		// Where no CRD tells the scope, such a kind's name usually does.
		if namespace == "" && !strings.HasPrefix(object.GetKind(), "Cluster") {
			namespace = planned.DefaultNamespace
		}
		server.Serve(object.GroupVersionKind(), namespace != "")
		if used[namespace] = true; kubeapi.KindOf(object) == kubeapi.NamespaceKind() {
			created[object.GetName()] = true
		}
	}
	for namespace := range used {
		if !created[namespace] {
			server.AddNamespace(namespace)
		}
	}
	return Simulated{target}
}

// Binding implements [tasks.Target].
func (s Simulated) Binding(name string) upup.Binding { return upup.Bind(name, s, 1) }

// Plan implements [upup.Target].
func (s Simulated) Plan(ctx context.Context, want []upup.Change[Task]) (upup.Survey[Task], error) {
	survey, err := s.Target.Plan(ctx, want)
	for i, change := range survey.Changes {
		if QueriesOf(change.Task) != nil && len(change.Output) == 0 && !change.Ignored {
			survey.Changes[i].Output, survey.Changes[i].Warnings = standInAddresses(change.Task), nil
		}
	}
	return survey, err
}

// Ready implements [upup.Target].
func (s Simulated) Ready(ctx context.Context, change upup.Change[Task]) ([]string, error) {
	switch {
	case QueriesOf(change.Task) == nil:
		return s.Target.Ready(ctx, change)
	case len(change.Output) > 0:
		return change.Output, nil
	}
	return standInAddresses(change.Task), nil
}

// standInAddresses come from ranges that are reserved, so that no spec has them.
func standInAddresses(task Task) []string {
	sum := sha256.Sum256([]byte(task.Meta().Key))
	v4 := netip.AddrFrom4([4]byte{240, sum[0], sum[1], sum[2]}).String()
	v6 := fmt.Sprintf("100::1:%x", cmp.Or(uint16(sum[0])<<8|uint16(sum[1]), 1))
	switch task.(type) {
	case *ServiceAddress: // Its record's type says which one is meant.
		return []string{v6, v4, fmt.Sprintf("%x.stand-in.invalid", sum[:4])}
	case *NodeAddresses:
		return []string{v6, v4}
	}
	return []string{v4}
}

// StandInAddress matches the addresses that a [Simulated] target makes up.
func StandInAddress() *regexp.Regexp {
	return regexp.MustCompile(`\b(240(\.\d+){3}|100::1:\w+|\w+\.stand-in\.invalid\.?)`)
}
