package kube

import (
	"encoding/json"
	"errors"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

const manifestType, endpointType = "Manifest", "EtcdEndpoint"

// Types registers the task types of this target.
func Types() tasks.Types {
	return tasks.Types{
		manifestType:     decodeManifest,
		endpointType:     decodeEndpoint,
		"ServiceAddress": nil,
		"NodeAddresses":  nil,
		"HostAddress":    nil,
	}
}

// These are the forms in which revisions hold the tasks. Every later release must read them.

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
	NoWait           bool                       `json:"noWait,omitempty"`
	Release          *storedRelease             `json:"release,omitempty"`
	Hook             []string                   `json:"hook,omitempty"`

	kept *record.Kept // This goes with the sensitive values.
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
	// State is in one of the release's objects.
	State *record.State `json:"state,omitempty"`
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

// Encode implements [tasks.Task].
func (m *Manifest) Encode(declared func(upup.Key) bool) (tasks.Stored, bool) {
	stored, inferred := storeManifest(m), func(key upup.Key) bool { return !declared(key) }
	stored.Needs = slices.DeleteFunc(slices.Clone(m.Needs), inferred)
	stored.After = slices.DeleteFunc(slices.Clone(m.After), inferred)
	return stored.split(m.Addon), true
}

func storeManifest(m *Manifest) storedManifest {
	stored := storedManifest{
		DefaultNamespace: m.DefaultNamespace, Lifecycle: m.Lifecycle, DependsOn: m.DependsOn, RestartOn: m.RestartOn,
		Requires: m.Requires, Protect: m.Protect, Interchangeable: m.Interchangeable, IfMissing: m.IfMissing,
		NoWait: m.NoWait,
	}
	for _, fixed := range m.Fixed {
		stored.Fixed = append(stored.Fixed, storedField(fixed))
	}
	if r := m.Release; r != nil {
		stored.Release = &storedRelease{r.Name, r.Namespace, r.Chart, r.Version, nil}
	}
	if m.State != nil { // Inputs can change without a change to the cluster, which must not make a revision.
		stored.Release.State = new(*m.State)
		stored.Release.State.Inputs, stored.Release.State.Facts = "", ""
		if stored.kept = m.Kept; m.Release.Record != nil {
			stored.kept = m.Release.Record.Kept()
		}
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
	return stored
}

func (s storedManifest) restore(addon, source string) *Manifest {
	m := &Manifest{
		Addon: addon, Object: s.Object, Source: source, DefaultNamespace: s.DefaultNamespace, Redacted: s.Holes,
		StoredSensitive: s.Sensitive, Lifecycle: s.Lifecycle, Needs: s.Needs, After: s.After, DependsOn: s.DependsOn,
		RestartOn: s.RestartOn, Requires: s.Requires, Protect: s.Protect, Interchangeable: s.Interchangeable,
		IfMissing: s.IfMissing, NoWait: s.NoWait,
	}
	for _, fixed := range s.Fixed {
		m.Fixed = append(m.Fixed, FixedField(fixed))
	}
	if r := s.Release; r != nil {
		m.Release = &Release{Name: r.Name, Namespace: r.Namespace, Chart: r.Chart, Version: r.Version}
		m.State, m.Kept = r.State, s.kept
	}
	if len(s.Hook) > 0 {
		m.Hook = &Hook{Events: s.Hook}
	}
	return m
}

// MoveTo returns a stored task as a part of another addon, without the dependsOn and the release of its former one. It
// returns false for an object that may hold a generated value, since only that release can tell if it has changed.
func MoveTo(addon string, task tasks.Stored) (tasks.Stored, bool) {
	var stored storedManifest
	if task.Addon = addon; task.Type != manifestType || json.Unmarshal(task.Spec, &stored) != nil {
		return task, true
	}
	if stored.Release != nil && len(stored.Holes) > 0 {
		return task, false
	}
	stored.DependsOn, stored.Release = nil, nil
	if task.Spec = tasks.Store(addon, manifestType, stored).Spec; len(stored.Holes) == 0 {
		task.Sensitive = nil
	}
	return task, true
}

func decodeManifest(task tasks.Stored, from tasks.Revision) (tasks.Task, error) {
	var stored storedManifest
	if err := json.Unmarshal(task.Spec, &stored); err != nil {
		return nil, err
	}
	if stored.Object == nil {
		return nil, errors.New("it has no object")
	}
	if err := stored.join(task.Sensitive); err != nil {
		return nil, err
	}
	m := stored.restore(task.Addon, from.Source)
	if m.Needs, m.After = from.Present(m.Needs), from.Present(m.After); len(m.DependsOn) > 0 {
		from.DependsOn(m.Addon, m.DependsOn)
	}
	return m, nil
}

// Encode implements [tasks.Task].
func (e *EtcdEndpoint) Encode(func(upup.Key) bool) (tasks.Stored, bool) {
	stored := storedEndpoint{e.Cluster, e.Namespace, e.Service, nil, e.ClientPort, e.PeerPort, e.TLS, e.After}
	for _, member := range e.Members {
		stored.Members = append(stored.Members, storedMember(member))
	}
	return tasks.Store(e.Addon, endpointType, stored), true
}

func decodeEndpoint(task tasks.Stored, from tasks.Revision) (tasks.Task, error) {
	var s storedEndpoint
	if err := json.Unmarshal(task.Spec, &s); err != nil {
		return nil, err
	}
	endpoint := &EtcdEndpoint{
		Cluster: s.Cluster, Addon: task.Addon, Namespace: s.Namespace, Service: s.Service,
		ClientPort: s.ClientPort, PeerPort: s.PeerPort, TLS: s.TLS, Source: from.Source, After: from.Present(s.After),
	}
	for _, member := range s.Members {
		endpoint.Members = append(endpoint.Members, EtcdMember(member))
	}
	return endpoint, nil
}
