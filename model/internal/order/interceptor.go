package order

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model/internal/kinds"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// interceptor makes the API server call a Service when certain objects are written.
type interceptor struct {
	role    role
	config  *object // This is the webhook configuration, CRD or APIService.
	service serviceName
	matches []match
}

type role int

const (
	admits role = iota
	converts
	aggregates
)

type serviceName struct{ namespace, name string }

func serviceAt(value map[string]any, path nested.Path) serviceName {
	return serviceName{first[string](value, path+"/namespace"), first[string](value, path+"/name")}
}

// match is an intercepted object.
type match struct {
	object *object
	byName bool // Its group is spelt out, not covered by a wildcard.
}

func (in *inference) interceptors() []*interceptor {
	var found []*interceptor
	var writes [][]write
	for _, o := range in.objects {
		kind, isCRD := kinds.DefinedBy(o.Object)
		switch {
		case kubeapi.IsWebhookConfiguration(o.kind):
			if writes == nil {
				writes = in.writes()
			}
			for _, webhook := range all[map[string]any](o.content(), "/webhooks/*") {
				found = append(found, &interceptor{admits, o, serviceAt(webhook, "/clientConfig/service"),
					admitted(webhook, writes)})
			}
		case isCRD && o.text("/spec/conversion/strategy") == "Webhook":
			service := serviceAt(o.content(), "/spec/conversion/webhook/clientConfig/service")
			found = append(found, &interceptor{converts, o, service, converted(o, in.byKind[kind])})
		case o.kind == kindAPIService && o.text("/spec/service/name") != "":
			found = append(found, &interceptor{
				aggregates, o, serviceAt(o.content(), "/spec/service"), in.aggregated(o),
			})
		}
	}
	return found
}

// converted returns the instances of a CRD that are written in another version than they are stored in.
func converted(crd *object, instances []*object) []match {
	var stored string
	for _, version := range all[map[string]any](crd.content(), "/spec/versions/*") {
		if first[bool](version, "/storage") {
			stored = first[string](version, "/name")
		}
	}
	var matches []match
	for _, o := range instances {
		if o.Object.GroupVersionKind().Version != stored {
			matches = append(matches, match{o, true})
		}
	}
	return matches
}

func (in *inference) aggregated(apiService *object) []match {
	apiVersion := apiService.text("/spec/group") + "/" + apiService.text("/spec/version")
	var matches []match
	for _, o := range in.objects {
		if o.Object.GetAPIVersion() == apiVersion {
			matches = append(matches, match{o, true})
		}
	}
	return matches
}

// write is what a webhook sees of an object, or of the pods that it runs: they too should not slip past the webhook.
type write struct {
	object   *object
	resource schema.GroupVersionResource
	scope    string
	labels   labels.Set
	// namespace has the labels that a namespaceSelector is matched with. It is nil where none applies.
	namespace labels.Set
}

// writes returns all writes, grouped by resource and scope, so that a rule is tried once for a group.
func (in *inference) writes() [][]write {
	var groups [][]write
	type groupKey struct {
		resource schema.GroupVersionResource
		scope    string
	}
	index := map[groupKey]int{}
	add := func(o *object, kind schema.GroupVersionKind, content map[string]any) {
		w := in.newWrite(o, kind, content)
		i, found := index[groupKey{w.resource, w.scope}]
		if !found {
			i, groups = len(groups), append(groups, nil)
			index[groupKey{w.resource, w.scope}] = i
		}
		groups[i] = append(groups[i], w)
	}
	for _, o := range in.objects {
		if o.kind.Group != admissionGroup { // The API server shows these to no webhook.
			add(o, o.Object.GroupVersionKind(), o.content())
		}
		if o.pod != nil && o.kind != kindPod {
			add(o, kindPod.WithVersion("v1"), o.pod)
		}
	}
	return groups
}

func (in *inference) newWrite(o *object, kind schema.GroupVersionKind, content map[string]any) write {
	w := write{object: o, scope: "Cluster", labels: labelsAt(content, "/metadata/labels")}
	w.resource, _ = meta.UnsafeGuessKindToResource(kind)
	if crd := in.crds[kind.GroupKind()]; crd != nil {
		w.resource.Resource = crd.text("/spec/names/plural")
	}
	if o.namespace != "" {
		w.scope = "Namespaced"
	} else if o.kind != kindNamespace {
		return w
	}
	name := cmp.Or(o.namespace, o.Object.GetName())
	w.namespace = labels.Set{}
	if namespace := in.find(kindNamespace, "", name); namespace != nil {
		w.namespace = labelsAt(namespace.content(), "/metadata/labels")
	}
	w.namespace["kubernetes.io/metadata.name"] = name
	return w
}

// admitted returns the objects that a webhook is called for. Its matchConditions are taken to hold.
func admitted(webhook map[string]any, groups [][]write) []match {
	objects, namespaces := selectorAt(webhook, "/objectSelector"), selectorAt(webhook, "/namespaceSelector")
	var matches []match
	for _, group := range groups {
		var covered, byName bool
		for _, rule := range all[map[string]any](webhook, "/rules/*") {
			if covers(rule, group[0], webhook["matchPolicy"] == "Exact") {
				covered = true
				byName = byName || slices.Contains(all[string](rule, "/apiGroups/*"), group[0].resource.Group)
			}
		}
		if !covered {
			continue
		}
		for _, w := range group {
			if objects.Matches(w.labels) && (w.namespace == nil || namespaces.Matches(w.namespace)) {
				matches = append(matches, match{w.object, byName})
			}
		}
	}
	return matches
}

func covers(rule map[string]any, w write, exactVersion bool) bool {
	has := func(field string, values ...string) bool {
		return slices.ContainsFunc(all[string](rule, nested.PathOf(field, nested.EveryItem)), func(value string) bool {
			return value == "*" || slices.Contains(values, value)
		})
	}
	return has("operations", "CREATE", "UPDATE") &&
		has("apiGroups", w.resource.Group) &&
		(!exactVersion || has("apiVersions", w.resource.Version)) &&
		has("resources", w.resource.Resource, w.resource.Resource+"/*", "*/*") &&
		(rule["scope"] == nil || has("scope", w.scope))
}

// selectorAt reads a label selector. The server will refuse an invalid one, so what that selects does not matter.
func selectorAt(value map[string]any, path nested.Path) labels.Selector {
	var written metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(first[map[string]any](value, path), &written) != nil {
		return labels.Nothing()
	}
	selector, err := metav1.LabelSelectorAsSelector(&written)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}
