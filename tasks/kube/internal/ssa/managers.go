package ssa

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// entry is one entry of an object's managedFields.
type entry map[string]any

func entriesOf(live *unstructured.Unstructured) []entry {
	var all []entry
	for _, raw := range nested.List(live.Object, "metadata", "managedFields") {
		all = append(all, nested.AsMap(raw))
	}
	return all
}

func (e entry) name() string { return nested.String(e, "manager") }

// main reports whether the entry is about the object itself, not its status or scale.
func (e entry) main() bool { return e["subresource"] == nil }

func (e entry) isApplyOf(o marks.Owner) bool {
	return e["operation"] == "Apply" && e.name() == o.Manager()
}

// isUpdateOf reports an entry that a rewrite of ours leaves until it is finished.
func (e entry) isUpdateOf(o marks.Owner) bool {
	return e["operation"] == "Update" && e.name() == o.Manager()
}

// isPerson reports a tool that people edit objects with by hand. Browsers go by the first word of their user agent.
func (e entry) isPerson() bool {
	name := strings.TrimSuffix(strings.ToLower(e.name()), ".exe")
	return e["subresource"] != "status" && (strings.HasPrefix(name, "kubectl") || slices.Contains([]string{
		"k9s", "oc", "k3s-kubectl", "lens", "openlens", "freelens", "node-fetch", "headlamp", "headlamp-server",
		"dashboard", "dashboard-api", "kubernetes-dashboard", "kubenav", "kdash", "aptakube", "mozilla", "curl",
		"googlecloudconsole",
	}, name))
}

// isInstaller reports a tool that makes whole objects from manifests.
func (e entry) isInstaller() bool {
	return slices.Contains([]string{"kubectl-client-side-apply", "kubectl-create", "kubectl-replace", "kubeadm",
		"kops", "helm"}, e.name()) ||
		e["operation"] == "Apply" && e.name() == "kubectl"
}

// isControlPlane reports a part of Kubernetes itself.
func (e entry) isControlPlane() bool {
	return slices.Contains([]string{
		"kube-controller-manager", "kube-apiserver", "kube-scheduler", "kubelet", "clusterrole-aggregation-controller",
	}, e.name())
}

// manager is an entry with its fields parsed.
type manager struct {
	entry
	set *fieldpath.Set
}

// newManager returns one that holds a single field.
func newManager(name, operation, apiVersion string, field ...any) manager {
	e := entry{"manager": name, "operation": operation, "apiVersion": apiVersion, "fieldsType": "FieldsV1"}
	return manager{e, fieldpath.NewSet(fieldpath.MakePathOrDie(field...))}
}

func (e entry) parse() manager {
	m := manager{e, &fieldpath.Set{}}
	addFields(m.set, nested.Map(e, "fieldsV1"))
	return m
}

func managersOf(live *unstructured.Unstructured) (managers []manager) {
	for _, e := range entriesOf(live) {
		managers = append(managers, e.parse())
	}
	return managers
}

// addFields is [fieldpath.Set.FromJSON] for what is decoded already. Encoding that again would cost a tenth of a plan.
func addFields(set *fieldpath.Set, node map[string]any) {
	// This stays on the stack, while slices.Sorted would allocate for every field of every object.
	keys := make([]string, 0, 16)
	for key := range node {
		keys = append(keys, key)
	}
	slices.Sort(keys) // A set is sorted, so this only appends.
	for _, key := range keys {
		if key == "." {
			continue
		}
		element, err := fieldpath.DeserializePathElement(key)
		if err != nil {
			continue // This kind of element comes from a later Kubernetes.
		}
		below := nested.AsMap(node[key])
		_, member := below["."]
		if member || len(below) == 0 {
			set.Members.Insert(element)
		}
		if len(below) > 1 || len(below) == 1 && !member {
			addFields(set.Children.Descend(element), below)
		}
	}
}

func (m manager) fields() fields { return rootOf(m.set) }

func (m manager) holdsMarks() bool {
	return m.fields().at("metadata", "annotations", marks.AddressAnnotation).exists()
}

// encode returns the entries of the managers that still hold something.
func encode(managers []manager) []any {
	var entries []any
	for _, m := range managers {
		if !m.set.Empty() {
			text, _ := m.set.ToJSON() // It was decoded from JSON.
			encoded := maps.Clone(map[string]any(m.entry))
			encoded["fieldsV1"] = json.RawMessage(text)
			entries = append(entries, encoded)
		}
	}
	return entries
}

func union(managers []manager, pick func(manager) bool) *fieldpath.Set {
	set := &fieldpath.Set{}
	for _, m := range managers {
		if pick(m) {
			set = set.Union(m.set)
		}
	}
	return set
}

func everyone(manager) bool { return true }
