package order

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

const (
	rbacGroup      = "rbac.authorization.k8s.io"
	admissionGroup = "admissionregistration.k8s.io"
	storageGroup   = "storage.k8s.io"
)

var (
	kindNamespace    = schema.GroupKind{Kind: "Namespace"}
	kindAccount      = schema.GroupKind{Kind: "ServiceAccount"}
	kindSecret       = schema.GroupKind{Kind: "Secret"}
	kindService      = schema.GroupKind{Kind: "Service"}
	kindPod          = schema.GroupKind{Kind: "Pod"}
	kindClaim        = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	kindVolume       = schema.GroupKind{Kind: "PersistentVolume"}
	kindStatefulSet  = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	kindJob          = schema.GroupKind{Group: "batch", Kind: "Job"}
	kindStorageClass = schema.GroupKind{Group: storageGroup, Kind: "StorageClass"}
	kindAPIService   = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
)

// reference is a field that names an object which should be written first. None is waited for: a claim may bind
// only once a pod uses it, and a Secret may be filled in later.
type reference struct {
	path nested.Path
	kind schema.GroupKind
}

var podReferences = []reference{
	{"/spec/priorityClassName", schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}},
	{"/spec/runtimeClassName", schema.GroupKind{Group: "node.k8s.io", Kind: "RuntimeClass"}},
	{"/spec/volumes/*/persistentVolumeClaim/claimName", kindClaim},
	{"/spec/volumes/*/ephemeral/volumeClaimTemplate/spec/storageClassName", kindStorageClass},
}

var objectReferences = map[schema.GroupKind][]reference{
	kindStatefulSet: {
		{"/spec/serviceName", kindService}, {"/spec/volumeClaimTemplates/*/spec/storageClassName", kindStorageClass},
	},
	kindClaim: {{"/spec/storageClassName", kindStorageClass}, {"/spec/volumeName", kindVolume}},
	{Group: admissionGroup, Kind: "ValidatingAdmissionPolicyBinding"}: {
		{"/spec/policyName", schema.GroupKind{Group: admissionGroup, Kind: "ValidatingAdmissionPolicy"}},
	},
	{Group: admissionGroup, Kind: "MutatingAdmissionPolicyBinding"}: {
		{"/spec/policyName", schema.GroupKind{Group: admissionGroup, Kind: "MutatingAdmissionPolicy"}},
	},
}

// references returns an edge from each object to those that it names.
func (in *inference) references() []edge {
	var edges []edge
	bindings, limits := in.bindingsByAccount(), map[string][]*object{}
	for _, kind := range []string{"LimitRange", "ResourceQuota"} {
		for _, o := range in.byKind[schema.GroupKind{Kind: kind}] {
			limits[o.namespace] = append(limits[o.namespace], o)
		}
	}
	for _, o := range in.objects {
		if crd := in.crds[o.kind]; crd != nil {
			edges = append(edges, o.waitsFor(crd))
		}
		named := append(in.resolve(o, o.content(), objectReferences[o.kind]), in.find(kindNamespace, "", o.namespace))
		switch {
		case o.pod != nil:
			spec := nested.Map(o.pod, "spec")
			name := cmp.Or(nested.String(spec, "serviceAccountName"), nested.String(spec, "serviceAccount"), "default")
			named = slices.Concat(named, in.resolve(o, o.pod, podReferences),
				[]*object{in.find(kindAccount, o.namespace, name)}, bindings[account{o.namespace, name}],
				limits[o.namespace])
			for _, ref := range o.configRefs() {
				named = append(named, in.find(ref.Kind, o.namespace, ref.Name))
			}
		case o.isBinding():
			role := schema.GroupKind{Group: rbacGroup, Kind: o.text("/roleRef/kind")}
			named = append(named, in.resolve(o, o.content(), []reference{{"/roleRef/name", role}})...)
		case o.kind == kindSecret: // The token controller deletes a token whose account does not exist.
			name := labelsAt(o.content(), "/metadata/annotations")["kubernetes.io/service-account.name"]
			named = append(named, in.find(kindAccount, o.namespace, name))
		}
		for _, other := range named {
			if other != nil {
				edges = append(edges, o.comesAfter(other))
			}
		}
	}
	return edges
}

// ConfigurationOf returns the ConfigMaps and Secrets that a workload's pods mount or take variables from, if it is of a
// kind that replaces its pods when their template changes.
func ConfigurationOf(manifest *kube.Manifest) []upup.Key {
	o := newObject(manifest, "", 0)
	if o.kind.Group != "apps" || o.pod == nil || o.kind.Kind == "ReplicaSet" {
		return nil
	}
	var keys []upup.Key
	for _, ref := range o.configRefs() {
		if ref.Read {
			keys = append(keys, kube.Address(ref.Kind, o.namespace, ref.Name))
		}
	}
	return sorted(keys, nil)
}

// resolve returns the objects that a part of o names, with nil for one that is not a task.
func (in *inference) resolve(o *object, part map[string]any, references []reference) []*object {
	var named []*object
	for _, ref := range references {
		for _, name := range all[string](part, ref.path) {
			named = append(named, cmp.Or(in.find(ref.kind, o.namespace, name), in.find(ref.kind, "", name)))
		}
	}
	return named
}

func (o *object) configRefs() []kubeapi.ConfigRef {
	return kubeapi.ConfigRefs(nested.Map(o.pod, "spec"))
}

func (o *object) isBinding() bool {
	return o.kind.Group == rbacGroup && strings.HasSuffix(o.kind.Kind, "Binding")
}

type account struct{ namespace, name string }

func (in *inference) bindingsByAccount() map[account][]*object {
	bindings := map[account][]*object{}
	for _, o := range in.objects {
		if !o.isBinding() {
			continue
		}
		for _, subject := range all[map[string]any](o.content(), "/subjects/*") {
			bound := account{cmp.Or(first[string](subject, "/namespace"), o.namespace), first[string](subject, "/name")}
			if user, isAccount := strings.CutPrefix(bound.name, "system:serviceaccount:"); isAccount {
				bound.namespace, bound.name, _ = strings.Cut(user, ":")
			} else if subject["kind"] != kindAccount.Kind {
				continue
			}
			bindings[bound] = append(bindings[bound], o)
		}
	}
	return bindings
}
