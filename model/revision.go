package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/model/internal/order"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/history"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// The stored forms of the tasks. They leave out where a task was written and the order that can be inferred, so that
// one change to a spec is one to its revision.
const manifestType, endpointType, recordType = "Manifest", "EtcdEndpoint", "DNSRecord"

type storedManifest struct {
	Object           *unstructured.Unstructured `json:"object"`
	DefaultNamespace string                     `json:"defaultNamespace,omitempty"`
	Holes            []nested.Path              `json:"holes,omitempty"`
	Sensitive        []nested.Path              `json:"sensitive,omitempty"`
	Lifecycle        upup.Lifecycle             `json:"lifecycle,omitempty"`
	Needs            []upup.Key                 `json:"needs,omitempty"`
	After            []upup.Key                 `json:"after,omitempty"`
	DependsOn        []string                   `json:"dependsOn,omitempty"`
	RestartOn        []upup.Key                 `json:"restartOn,omitempty"`
	Requires         []upup.Key                 `json:"requires,omitempty"`
	Fixed            []storedField              `json:"fixed,omitempty"`
	Protect          bool                       `json:"protect,omitempty"`
	Interchangeable  bool                       `json:"interchangeable,omitempty"`
	IfMissing        bool                       `json:"ifMissing,omitempty"`
	Release          *storedRelease             `json:"release,omitempty"`
	Hook             []string                   `json:"hook,omitempty"`
}

type storedField struct {
	Path   []string `json:"path"`
	Reason string   `json:"reason"`
}

type storedRelease struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Chart     string `json:"chart"`
	Version   string `json:"version"`
}

type storedEndpoint struct {
	Cluster    string         `json:"cluster"`
	Namespace  string         `json:"namespace"`
	Service    string         `json:"service"`
	Members    []storedMember `json:"members"`
	ClientPort int32          `json:"clientPort"`
	PeerPort   int32          `json:"peerPort"`
	TLS        bool           `json:"tls,omitempty"`
	After      []upup.Key     `json:"after,omitempty"`
}

type storedMember struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
}

// Storer returns a function that gives a task of the spec's graph the form that a revision holds, with holes where
// values are sensitive. A task that only reads has none. It is for this module's own commands, as is [Restore].
func Storer(cluster *v1.Cluster, graph *upup.Graph) func(upup.Task) (history.Task, bool) {
	own := map[string]bool{}
	for _, entry := range cluster.Spec.Manifests {
		own[entry.Name] = true
	}
	builtIn, inputs := map[upup.Key]bool{}, map[upup.Key]upup.Task{}
	for _, task := range graph.Tasks() {
		switch typed := task.(type) {
		case *kube.Manifest:
			if !own[typed.Addon] {
				builtIn[task.Meta().Key] = true
			}
		case *kube.EtcdEndpoint:
			builtIn[task.Meta().Key] = true
		default:
			inputs[task.Meta().Key] = task
		}
	}
	// Only builders know the order among the built-in addons.
	among := func(addon string, keys []upup.Key) []upup.Key {
		return slices.DeleteFunc(slices.Clone(keys), func(key upup.Key) bool { return own[addon] || !builtIn[key] })
	}
	return func(task upup.Task) (history.Task, bool) {
		switch task := task.(type) {
		case *kube.Manifest:
			stored := storeManifest(task)
			stored.Needs, stored.After = among(task.Addon, task.Needs), among(task.Addon, task.After)
			return encode(task.Addon, manifestType, stored), true
		case *kube.EtcdEndpoint:
			stored := storedEndpoint{task.Cluster, task.Namespace, task.Service, nil, task.ClientPort,
				task.PeerPort, task.TLS, task.After}
			for _, member := range task.Members {
				stored.Members = append(stored.Members, storedMember(member))
			}
			return encode(task.Addon, endpointType, stored), true
		case *dns.RecordSet:
			return encode("", recordType, storeRecord(task, inputs[task.ValuesFrom])), true
		}
		return history.Task{}, false
	}
}

func encode[T storedManifest | storedEndpoint | storedRecord](addon, kind string, stored T) history.Task {
	spec, _ := json.Marshal(stored) // it holds JSON values only
	return history.Task{Addon: addon, Type: kind, Spec: spec}
}

func storeManifest(m *kube.Manifest) storedManifest {
	stored := storedManifest{
		DefaultNamespace: m.DefaultNamespace, Lifecycle: m.Lifecycle, DependsOn: m.DependsOn, RestartOn: m.RestartOn,
		Requires: m.Requires, Protect: m.Protect, Interchangeable: m.Interchangeable, IfMissing: m.IfMissing,
	}
	for _, fixed := range m.Fixed {
		stored.Fixed = append(stored.Fixed, storedField(fixed))
	}
	if r := m.Release; r != nil {
		stored.Release = &storedRelease{r.Name, r.Namespace, r.Chart, r.Version}
	}
	if m.Hook != nil { // no revision is ever run, so its name is enough
		stored.Hook, stored.Object = m.Hook.Events, &unstructured.Unstructured{}
		stored.Object.SetGroupVersionKind(m.Object.GroupVersionKind())
		stored.Object.SetNamespace(m.Object.GetNamespace())
		stored.Object.SetName(m.Object.GetName())
		return stored
	}
	stored.Object = m.Desired()
	stored.Sensitive = append(nested.Paths(stored.Object.Object, m.Sensitive), m.StoredSensitive...)
	stored.Holes = redact.Holes(stored.Object, stored.Sensitive)
	for _, hole := range stored.Holes {
		nested.Replace(stored.Object.Object, hole, func(string, any) any { return redact.Hidden })
	}
	return stored
}

// Restore returns the graph of a revision's tasks, with source as the place of each. cluster gives the zone.
func Restore(cluster *v1.Cluster, tasks history.Tasks, source string) (*upup.Graph, error) {
	b := &build{cluster: cluster}
	records, dependencies := []storedRecord{}, map[string][]string{}
	present := func(keys []upup.Key) []upup.Key {
		return slices.DeleteFunc(keys, func(key upup.Key) bool { return tasks[key].Type == "" })
	}
	for _, address := range slices.Sorted(maps.Keys(tasks)) {
		var err error
		switch task := tasks[address]; task.Type {
		case manifestType:
			var stored storedManifest
			if err = json.Unmarshal(task.Spec, &stored); err == nil && stored.Object != nil {
				m := stored.restore(task.Addon, source)
				if m.Needs, m.After = present(m.Needs), present(m.After); len(m.DependsOn) > 0 {
					dependencies[m.Addon] = m.DependsOn
				}
				b.add(m)
			}
		case endpointType:
			var s storedEndpoint
			err = json.Unmarshal(task.Spec, &s)
			endpoint := &kube.EtcdEndpoint{
				Cluster: s.Cluster, Addon: task.Addon, Namespace: s.Namespace, Service: s.Service,
				ClientPort: s.ClientPort, PeerPort: s.PeerPort, TLS: s.TLS, Source: source, After: present(s.After),
			}
			for _, member := range s.Members {
				endpoint.Members = append(endpoint.Members, kube.EtcdMember(member))
			}
			b.add(endpoint)
		case recordType:
			records = append(records, storedRecord{})
			err = json.Unmarshal(task.Spec, &records[len(records)-1])
		default:
			err = fmt.Errorf("its type is %q, %w", task.Type, history.ErrNewer)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %s cannot be read: %w", source, address, err)
		}
	}
	b.restoreRecords(records, source)
	if err := errors.Join(b.errs...); err != nil {
		return nil, err
	}
	order.Infer(slices.DeleteFunc(slices.Clone(b.tasks), neverWritten), dependencies, true)
	return upup.NewGraph(b.tasks)
}

func neverWritten(task upup.Task) bool {
	m, ok := task.(*kube.Manifest)
	return ok && m.Hook != nil || isIdleHook(task)
}

func (s storedManifest) restore(addon, source string) *kube.Manifest {
	m := &kube.Manifest{
		Addon: addon, Object: s.Object, Source: source, DefaultNamespace: s.DefaultNamespace, Holes: s.Holes,
		StoredSensitive: s.Sensitive, Lifecycle: s.Lifecycle, Needs: s.Needs, After: s.After, DependsOn: s.DependsOn,
		RestartOn: s.RestartOn, Requires: s.Requires, Protect: s.Protect, Interchangeable: s.Interchangeable,
		IfMissing: s.IfMissing,
	}
	for _, fixed := range s.Fixed {
		m.Fixed = append(m.Fixed, kube.FixedField(fixed))
	}
	if r := s.Release; r != nil {
		m.Release = &kube.Release{Name: r.Name, Namespace: r.Namespace, Chart: r.Chart, Version: r.Version}
	}
	if len(s.Hook) > 0 {
		m.Hook = &kube.Hook{Events: s.Hook}
	}
	return m
}
