package kube

import (
	"encoding/base64"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/plan"
	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// Manifest is one object of an addon.
type Manifest struct {
	Addon string
	// Object holds JSON values only: numbers are int64 or float64.
	Object *unstructured.Unstructured
	// Abridged is set if Object is a CRD without its schemas. [Manifest.Whole] and [Manifest.Desired] have them.
	Abridged *Abridged
	// Source is where the object is defined, as "file:line".
	Source string
	// Locate, if set, returns where one of its fields is written, in the same form.
	Locate func(field nested.Pointer) string
	// DefaultNamespace is for an object that names no namespace and whose kind's scope is not known offline.
	// The target uses it if the server says that the kind is namespaced.
	DefaultNamespace string

	// Needs and After are as in [upup.Meta].
	Needs, After []upup.Key
	Lifecycle    upup.Lifecycle

	// DependsOn names the addons that this one comes after. They may install the object's kind as they run.
	DependsOn []string
	// NoWait has the addon's post- hooks and dependent addons start once the object is written, ready or not.
	NoWait bool
	// RestartOn lists ConfigMaps and Secrets of the same spec whose change must roll this workload's pods.
	RestartOn []upup.Key
	// Requires lists objects outside the graph without which it cannot run. The plan warns of each that does not exist.
	Requires []upup.Key
	// Protect is stored on the object, which is then never deleted or replaced until it is applied without.
	Protect bool
	// Fixed lists fields that the server would let us change, but that must not change on a live object.
	Fixed []FixedField
	// Sensitive lists the fields that depend on a secret. No output shows their values.
	Sensitive []nested.Pointer
	// Redacted lists the values that a revision has left out. No pointer can lead into one, so a manifest that comes
	// from a revision has StoredSensitive in place of Sensitive.
	Redacted, StoredSensitive []nested.Path
	// Generated lists the fields that depend on the values that the object's chart keeps.
	Generated []GeneratedField
	// Unknown lists the fields that depend on a generated value which is not stored yet, and so is another in each run.
	Unknown []nested.Pointer
	// Interchangeable marks the object that stays while the rest of its addon is swapped for another implementation.
	// In a small spec that is most of the objects, but no sign of a wrong spec, so it is no mass deletion.
	Interchangeable bool
	// Warnings are shown with every plan.
	Warnings []string

	// Release is set for a chart's objects, which all share it.
	Release *Release
	// State is set for one of them, so that a revision holds the release's state once.
	State *record.State
	// Kept goes with State if the manifest comes from a revision, and has the generated values of that time.
	Kept *record.Kept
	// Hook is set for an object that is run as a hook.
	Hook *Hook
	// IfMissing has the object made if it does not exist, and left alone if it is someone else's.
	IfMissing bool
}

type (
	// Release is the chart that an addon's objects come from.
	Release = plan.Release
	// GeneratedField is a field that depends on a value which its chart keeps.
	GeneratedField = plan.GeneratedField
	// Abridged has what a CRD leaves out.
	Abridged = plan.Abridged
)

// WithoutSchemas returns a copy of a CRD without its schemas, and the digest for [Abridged].
func WithoutSchemas(crd *unstructured.Unstructured) (*unstructured.Unstructured, string) {
	return plan.WithoutSchemas(crd)
}

// Hook is what Helm's hook annotations say.
type Hook struct {
	// Events are "pre-" or "post-", and "install", "upgrade" or "delete". In a graph, a hook has one task for each.
	Events []string
	Weight int
	// DeletePolicies are as written, such as "hook-succeeded".
	DeletePolicies []string
}

// FixedField is a field whose change is refused.
type FixedField struct {
	Path []string
	// Reason says what the change would break, and what to do instead.
	Reason string
}

// Meta implements [upup.Task].
func (m *Manifest) Meta() upup.Meta {
	key := kubeapi.AddressOf(m.Object)
	if m.Hook != nil {
		key += upup.Key("@" + strings.Join(m.Hook.Events, ","))
	}
	return upup.Meta{
		Key: key, Type: manifestType, Group: plan.Group(m.Addon), Addon: m.Addon, Source: m.Source,
		Needs: m.Needs, After: m.After, Lifecycle: m.Lifecycle,
	}
}

// Lasts reports whether the manifest is a hook that runs nothing, and leaves an object for others to use.
func (m *Manifest) Lasts() bool { return m.Hook != nil && plan.Lasts(m.Object, m.Hook.DeletePolicies) }

// Desired implements [Task].
func (m *Manifest) Desired() *unstructured.Unstructured { return ssa.Normalize(m.Whole()) }

// Whole returns the object with nothing left out.
func (m *Manifest) Whole() *unstructured.Unstructured { return m.Abridged.Whole(m.Object) }

// SensitivePaths returns the paths of the sensitive fields, wherever the manifest comes from.
func (m *Manifest) SensitivePaths() []nested.Path {
	return append(nested.Paths(m.Object.Object, m.Sensitive), m.StoredSensitive...)
}

// Content implements [tasks.Task]. Of a Secret it has only the names of the keys.
func (m *Manifest) Content() any {
	object := m.Desired()
	redact.Values(object.Object, m.SensitivePaths(), func(string, any) any { return "" })
	if m.Protect {
		return []any{object.Object, "protect"}
	}
	return object.Object
}

// Secrets implements [tasks.Task].
func (m *Manifest) Secrets() (values []string) {
	redact.Values(m.Object.DeepCopy().Object, m.SensitivePaths(), func(_ string, value any) any {
		text := fmt.Sprint(value)
		decoded, _ := base64.StdEncoding.DecodeString(text) // Not every sensitive value is encoded.
		values = append(values, text, string(decoded))
		return value
	})
	return values
}

// Traits implements [tasks.Task].
func (m *Manifest) Traits() tasks.Traits {
	traits := tasks.Traits{Hook: m.Hook != nil, Redacted: len(m.Redacted) > 0}
	if m.Object.GetNamespace() == "" {
		traits.Address = Address(kubeapi.KindOf(m.Object), m.DefaultNamespace, m.Object.GetName())
	}
	if m.Release != nil { // A chart's warnings are of unknown values and of certificates that expire.
		traits.Warnings = m.Warnings
	}
	return traits
}
