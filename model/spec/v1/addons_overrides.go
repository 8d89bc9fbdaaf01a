package v1

import (
	"cmp"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/upup/suggest"
)

const systemNamespace = "kube-system"

// Overrides are the settings that every built-in workload takes.
type Overrides struct {
	// Image replaces the pinned image of the main container.
	Image string `json:"image"`
	// Namespace is the namespace to run in, which is created if it does not exist. It defaults to kube-system. For a
	// part of an addon, such as the autoscaler, it defaults to the addon's namespace.
	Namespace string `json:"namespace"`
	// Resources override the main container's default requests and limits.
	Resources Resources `json:"resources"`
	// NodeSelector is merged with the default selector, kubernetes.io/os: linux.
	NodeSelector map[string]string `json:"nodeSelector"`
	// Tolerations are added to the default ones.
	Tolerations []Toleration `json:"tolerations"`
	// Labels are added to every object and to the pods, but not to selectors.
	Labels map[string]string `json:"labels"`
	// ExtraArgs are added to the main container's arguments, as plain text. A --flag=value replaces the built-in
	// flag of that name.
	ExtraArgs []string `json:"extraArgs"`
	// Patches change whatever the other fields do not cover. They are applied last, in order.
	Patches []Patch `json:"patches"`
	// Protect selects objects that clusterctl must never delete or replace. To lift the protection, remove it here and
	// apply the spec while it still has the object.
	Protect []ObjectSelector `json:"protect"`
}

// Resources are a container's requests and limits.
type Resources struct {
	// Requests maps a resource, such as cpu or memory, to the amount that is reserved.
	Requests map[string]resource.Quantity `json:"requests"`
	// Limits maps a resource to the most that may be used.
	Limits map[string]resource.Quantity `json:"limits"`
}

// Toleration lets pods run on nodes with a taint.
type Toleration struct {
	// Key is the taint's key. Without one, the operator must be Exists, and every taint is tolerated.
	Key string `json:"key"`
	// Operator says whether the taint's value must be equal, which is the default, or may be any.
	Operator string `json:"operator" enum:"Equal,Exists"`
	// Value is the taint's value.
	Value string `json:"value"`
	// Effect is the taint's effect. Without one, every effect is tolerated.
	Effect string `json:"effect" enum:"NoSchedule,PreferNoSchedule,NoExecute"`
	// TolerationSeconds is how long a pod stays on a node that gets a NoExecute taint.
	TolerationSeconds *int64 `json:"tolerationSeconds"`
}

// Patch changes objects of an addon. It is an error if it matches none, or leaves one invalid.
type Patch struct {
	// Kind is the kind of the objects to change, such as Deployment.
	Kind string `json:"kind" required:"true"`
	// Name selects one object of that kind. Without it, all objects of the kind are changed.
	Name string `json:"name"`
	// Namespace selects only the objects in that namespace.
	Namespace string `json:"namespace"`
	// Patch is a strategic merge patch, as kubectl patch takes it: a part of the object, in which null removes a field.
	// For a custom resource it is a JSON merge patch, which replaces lists.
	Patch any `json:"patch"`
	// JSONPatch is a list of RFC 6902 operations, each with op, path and, where needed, value. Use it instead of patch.
	JSONPatch []any `json:"jsonPatch"`
}

// setDefaults serves the addons that have no defaults of their own.
func (o *Overrides) setDefaults(*Cluster) { o.defaultNamespace(systemNamespace) }

func (o *Overrides) defaultNamespace(namespace string) { o.Namespace = cmp.Or(o.Namespace, namespace) }

func (o *Overrides) checkOverrides(at field.Field) {
	checkImage(at.Child("image"), o.Image)
	if at.Child("namespace").IsSet() {
		checkLabel(at.Child("namespace"), o.Namespace)
	}
	checkAmounts(at.Child("resources.requests"), o.Resources.Requests)
	checkAmounts(at.Child("resources.limits"), o.Resources.Limits)
	for key, value := range o.NodeSelector {
		checkLabelPair(at.Child("nodeSelector").Key(key), key, value)
	}
	for key, value := range o.Labels {
		label := at.Child("labels").Key(key)
		checkLabelPair(label, key, value)
		if key == "k8s-app" || strings.HasPrefix(key, "clusterctl.dev/") {
			label.Errorf("clusterctl sets this label, and selects by it: use another key")
		}
	}
	for i, toleration := range o.Tolerations {
		toleration.validate(at.Child("tolerations").Index(i))
	}
	for i, arg := range o.ExtraArgs {
		if strings.TrimSpace(arg) == "" || hasControl(arg) {
			at.Child("extraArgs").Index(i).Errorf("%q is not an argument: write one line of text for each", arg)
		}
	}
	for i, patch := range o.Patches {
		patch.validate(at.Child("patches").Index(i))
	}
}

// refuseFlags reports the extra arguments that set a flag for which reason has an objection.
func (o *Overrides) refuseFlags(at field.Field, reason func(flag string) string) {
	for i, arg := range o.ExtraArgs {
		flag, _, _ := strings.Cut(arg, "=")
		if objection := reason(strings.TrimLeft(flag, "-")); objection != "" && strings.HasPrefix(flag, "-") {
			at.Child("extraArgs").Index(i).Errorf("%q %s", flag, objection)
		}
	}
}

func hasControl(text string) bool { return strings.ContainsFunc(text, unicode.IsControl) }

var imagePattern = pattern(
	`^([A-Za-z0-9.-]+(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]{0,127})?(@[a-z0-9]+:[0-9a-f]{32,})?$`)

func checkImage(at field.Field, image string) {
	if image != "" && !imagePattern().MatchString(image) {
		at.Errorf("%q is not an image: write it like registry.example.com/name:tag", image)
	}
}

func checkAmounts(at field.Field, amounts map[string]resource.Quantity) {
	standard := []string{"cpu", "memory", "ephemeral-storage"}
	for name, amount := range amounts {
		switch {
		case suggest.Closest(name, standard) != name && !strings.Contains(name, "/") &&
			!strings.HasPrefix(name, "hugepages-"):
			at.Key(name).Errorf("unknown resource: %s", suggest.Remedy(name, standard))
		case amount.Sign() < 0:
			at.Key(name).Errorf("%s is negative: use an amount such as 100m or 70Mi", &amount)
		}
	}
}

func checkLabelPair(at field.Field, key, value string) {
	if len(validation.IsQualifiedName(key)) > 0 {
		at.Errorf("%q is not a valid key: write a name of at most 63 letters, digits, dots, hyphens and "+
			"underscores, perhaps after a domain and a slash", key)
	}
	if len(validation.IsValidLabelValue(value)) > 0 {
		at.Errorf("%q is not a valid value: use at most 63 letters, digits and inner dots, hyphens and underscores",
			value)
	}
}

func (t Toleration) validate(at field.Field) {
	if t.Key != "" {
		checkLabelPair(at, t.Key, t.Value)
	}
	switch {
	case at.Child("operator").IsRefused() || at.Child("effect").IsRefused():
	case t.Key == "" && t.Operator != "Exists":
		at.Errorf("has no key: add one, or add `operator: Exists` to tolerate every taint")
	case t.Operator == "Exists" && t.Value != "":
		at.Child("value").Errorf("has no meaning with the operator Exists: remove one of them")
	case t.TolerationSeconds != nil && t.Effect != "NoExecute":
		at.Child("tolerationSeconds").Errorf("needs `effect: NoExecute`: add that, or remove this")
	}
}

func (p Patch) validate(at field.Field) {
	merge, operations := at.Child("patch"), at.Child("jsonPatch")
	switch fields, isMap := p.Patch.(map[string]any); {
	case merge.IsRefused() || operations.IsRefused():
	case p.Patch != nil && len(p.JSONPatch) > 0:
		at.Errorf("has both patch and jsonPatch: make two entries of it")
	case p.Patch != nil && !isMap:
		merge.Errorf("must be a part of the object, written as YAML and not as text: a list of operations goes " +
			"under jsonPatch")
	case len(fields) == 0 && len(p.JSONPatch) == 0:
		at.Errorf("changes nothing: add patch or jsonPatch")
	}
}
