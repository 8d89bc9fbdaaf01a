package kube

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// etcdLabel names the etcd cluster on its EndpointSlice, so that a slice that left the spec keeps its address.
const etcdLabel = marks.Prefix + "etcd-cluster"

// EtcdEndpoint is the EndpointSlice that puts an etcd cluster's members behind a Service without selector.
type EtcdEndpoint struct {
	// Cluster is the etcd cluster's name.
	Cluster string
	Addon   string
	// Namespace and Service name the Service, whose ports must be called "client" and "peer". The slice takes its name.
	Namespace, Service string
	// Members all have addresses of one family.
	Members              []EtcdMember
	ClientPort, PeerPort int32
	TLS                  bool

	Source    string
	After     []upup.Key
	Lifecycle upup.Lifecycle
}

// EtcdMember is one server of an etcd cluster. Its name is a DNS label.
type EtcdMember struct {
	Name    string
	Address netip.Addr
}

// Meta implements [upup.Task].
func (e *EtcdEndpoint) Meta() upup.Meta {
	return upup.Meta{
		Key: etcdKey(e.Cluster), Group: plan.Group(e.Addon), Addon: e.Addon, Source: e.Source,
		After: e.After, Lifecycle: e.Lifecycle,
	}
}

func etcdKey(cluster string) upup.Key { return upup.Key(endpointType + "/" + cluster) }

// Desired implements [Task].
func (e *EtcdEndpoint) Desired() *unstructured.Unstructured {
	addressType, protocol := "IPv4", "http"
	if e.TLS {
		protocol = "https"
	}
	members := map[string]string{}
	for _, member := range e.Members {
		members[member.Name] = member.Address.String()
		if member.Address.Is6() {
			addressType = "IPv6"
		}
	}
	var endpoints []any
	for _, name := range slices.Sorted(maps.Keys(members)) {
		endpoints = append(endpoints, map[string]any{
			"hostname": name, "addresses": []any{members[name]}, "conditions": map[string]any{"ready": true},
		})
	}
	port := func(name string, number int32) any {
		return map[string]any{"name": name, "port": int64(number), "protocol": "TCP", "appProtocol": protocol}
	}
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "discovery.k8s.io/v1",
		"kind":       "EndpointSlice",
		"metadata": map[string]any{"namespace": e.Namespace, "name": e.Service, "labels": map[string]any{
			"kubernetes.io/service-name":             e.Service,
			"endpointslice.kubernetes.io/managed-by": "clusterctl.dev",
			etcdLabel:                                e.Cluster,
		}},
		"addressType": addressType,
		"endpoints":   endpoints,
		"ports":       []any{port("client", e.ClientPort), port("peer", e.PeerPort)},
	}}
}

// Content implements [tasks.Task].
func (e *EtcdEndpoint) Content() any { return e.Desired().Object }

// Secrets implements [tasks.Task].
func (e *EtcdEndpoint) Secrets() []string { return nil }

// Traits implements [tasks.Task].
func (e *EtcdEndpoint) Traits() tasks.Traits {
	return tasks.Traits{Address: kubeapi.AddressOf(e.Desired())}
}

// describeEtcd has the plan speak of etcd clusters where it changes their slices.
func describeEtcd(p *plan.Plan) {
	wanted := map[upup.Key]*plan.Change{}
	for _, change := range p.Wanted {
		if key := change.Task.Meta.Key; key.Type() == etcdKey("").Type() {
			if wanted[key] = change; change.Step.Action == upup.Create {
				describeMembers(&change.Step, nil, change.Want)
			} else if change.Step.Action != upup.NoOp {
				describeMembers(&change.Step, change.Live, change.Want)
			}
		}
	}
	for _, change := range p.Pruned {
		if change.Task.Hook != nil || change.Resource.Kind != "EndpointSlice" {
			continue
		}
		name := nested.String(change.Live.Object, "metadata", "labels", etcdLabel)
		switch successor := wanted[etcdKey(name)]; {
		case name == "":
		case successor != nil: // the cluster moves to another namespace
			guardMajority(&change.Step, etcdView(change.Live), etcdView(successor.Want))
		default:
			change.Task.Meta = (&EtcdEndpoint{Cluster: name, Addon: change.Task.Addon}).Meta()
			describeMembers(&change.Step, change.Live, nil)
		}
	}
}

// describeMembers restates a slice's step in terms of members, and guards their majority.
func describeMembers(step *upup.Step, live, wanted *unstructured.Unstructured) {
	before, after := etcdView(live), etcdView(wanted)
	manager := ""
	var rest []upup.Field
	for _, field := range step.Fields {
		if list, _, _ := strings.Cut(field.Path, "["); list == "endpoints" || list == "ports" {
			manager = max(manager, field.Manager)
		} else if step.Action == upup.Update || step.Action == upup.Replace {
			rest = append(rest, field)
		}
	}
	members := ssa.Fields(before, after)
	if len(members) == 0 {
		return // what differs is not a member or a port, so the raw fields say it best
	}
	for i := range members {
		members[i].Manager = manager
	}
	step.Fields = slices.Concat(members, rest)
	if live != nil {
		guardMajority(step, before, after)
	}
}

func etcdView(slice *unstructured.Unstructured) map[string]any {
	members, ports := map[string]any{}, map[string]any{}
	view := map[string]any{"members": members, "ports": ports}
	if slice == nil {
		return view
	}
	for i, endpoint := range nested.Maps(slice.Object, "endpoints") {
		name := nested.String(endpoint, "hostname")
		if name == "" {
			name = fmt.Sprintf("unnamed-%d", i+1)
		}
		if addresses := nested.List(endpoint, "addresses"); len(addresses) > 0 {
			members[name] = addresses[0]
		}
	}
	for _, port := range nested.Maps(slice.Object, "ports") {
		ports[nested.String(port, "name")] = port["port"]
		view["tls"] = port["appProtocol"] == "https"
	}
	return view
}

func guardMajority(step *upup.Step, liveView, wantedView map[string]any) {
	before, remaining := nested.Map(liveView, "members"), slices.Collect(maps.Values(nested.Map(wantedView, "members")))
	var kept int
	for _, address := range before {
		if slices.Contains(remaining, address) {
			kept++
		}
	}
	if kept == len(before) {
		return
	}
	step.Effects = append(step.Effects,
		fmt.Sprintf("touches %d of %d etcd members; etcd's own membership is not changed",
			len(before)-kept, len(before)))
	if kept*2 <= len(before) {
		step.Guards = append(step.Guards, upup.Guard{
			Consent: upup.AllowDestructive,
			Reason: fmt.Sprintf("only %d of the etcd cluster's %d addresses stay, which is not a majority", kept,
				len(before)),
		})
	}
}
