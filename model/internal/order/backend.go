package order

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model/internal/kinds"
)

// backend is a Service that the API server calls, and the workloads behind it. All that are called by URL share one.
type backend struct {
	namespace    string
	service      *object // It is nil if the Service is not a task.
	workloads    []*object
	interceptors []*interceptor
	// own holds what it intercepts by name and could not need: the resources that it exists for.
	own map[*object]bool
	// serving is the moment when it answers.
	serving event
}

// orderInterceptors makes what a webhook, a conversion or an aggregated API handles wait until its backend serves.
func (in *inference) orderInterceptors() {
	backends := in.backends()
	if len(backends) == 0 {
		return
	}
	foundation := in.foundation()
	var registrations, assumptions []edge
	for _, b := range backends {
		registrations = append(registrations, b.registrations()...)
		assumptions = append(assumptions, in.assumptions(b, foundation)...)
	}
	in.link(registrations)
	in.link(assumptions)
	for _, b := range backends {
		in.link(in.interceptions(b))
	}
}

func (in *inference) backends() []*backend {
	var backends []*backend
	byService := map[serviceName]*backend{}
	for _, i := range in.interceptors() {
		b := byService[i.service]
		if b == nil {
			b = in.newBackend(i.service)
			backends, byService[i.service] = append(backends, b), b
		}
		b.interceptors = append(b.interceptors, i)
		for _, m := range i.matches {
			if m.byName && b.couldOwn(m.object) {
				b.own[m.object] = true
			}
		}
	}
	return backends
}

func (in *inference) newBackend(name serviceName) *backend {
	b := &backend{namespace: name.namespace, service: in.find(kindService, name.namespace, name.name),
		own: map[*object]bool{}, serving: in.newEvent()}
	if b.service == nil {
		return b
	}
	selector := labelsAt(b.service.content(), "/spec/selector")
	for _, o := range in.objects {
		if o.pod != nil && o.namespace == b.namespace && o.kind.Group != kindJob.Group && len(selector) > 0 &&
			labels.ValidatedSetSelector(selector).Matches(labelsAt(o.pod, "/metadata/labels")) {
			b.workloads = append(b.workloads, o)
		}
	}
	return b
}

// couldOwn is false for Kubernetes' building blocks, and for a request for a Secret that the backend mounts.
func (b *backend) couldOwn(o *object) bool {
	if kinds.IsBuiltIn(o.kind) {
		return o.kind.Kind == "Ingress"
	}
	secret := o.text("/spec/secretName")
	return secret == "" || o.namespace != b.namespace || !slices.ContainsFunc(b.workloads, func(w *object) bool {
		return slices.Contains(all[string](w.pod, "/spec/volumes/*/secret/secretName"), secret)
	})
}

// registrations puts webhook configurations and APIServices after their backend's objects. They cannot wait for it
// to be ready, because many a backend writes its certificate into them first. A CRD is needed sooner still.
func (b *backend) registrations() []edge {
	var edges []edge
	for _, i := range b.interceptors {
		if i.role == converts || b.service == nil {
			continue
		}
		for _, o := range append([]*object{b.service}, b.workloads...) {
			edges = append(edges, i.config.comesAfter(o))
		}
	}
	return edges
}

// assumptions returns what the backend may wait for inside the cluster, where the engine cannot see it.
func (in *inference) assumptions(b *backend, foundation []string) []edge {
	supplied := in.newEvent()
	edges := []edge{{from: b.serving, to: supplied}}
	for _, o := range b.workloads {
		edges = append(edges, edge{from: b.serving, to: o.ready}, edge{from: o.ready, to: supplied})
	}
	for _, i := range b.interceptors {
		edges = append(edges, edge{from: supplied, to: i.config.written})
		if i.role == aggregates {
			edges = append(edges, edge{from: i.config.ready, to: b.serving})
		}
	}
	for _, o := range in.supplies(b, foundation) {
		edges = append(edges, edge{from: supplied, to: o.written})
	}
	return edges
}

// supplies returns the objects that a backend may need without naming them: those of its addon that are beside it
// or cluster-wide, its Jobs, the foundation, and all that serves a custom resource among these, such as a Certificate.
func (in *inference) supplies(b *backend, foundation []string) []*object {
	var supplies []*object
	taken, whole := map[*object]bool{}, map[string]bool{}
	take := func(objects ...*object) {
		for _, o := range objects {
			if !taken[o] && !b.own[o] {
				supplies, taken[o] = append(supplies, o), true
			}
		}
	}
	takeAddon := func(addon string) {
		if whole[addon] {
			return
		}
		whole[addon] = true
		take(in.byAddon[addon]...)
		take(in.settings(addon, b.namespace)...)
	}
	home := b.addons()
	for _, o := range in.objects {
		beside, isJob := o.namespace == b.namespace, o.kind == kindJob
		if b.namespace != "" && (beside && isJob ||
			home[o.Addon] && (beside || isJob || o.Object.GetNamespace() == "")) {
			take(o)
		}
	}
	for _, addon := range foundation {
		takeAddon(addon)
	}
	for seen := 0; seen != len(supplies); seen++ { // The list grows meanwhile.
		if crd := in.crds[supplies[seen].kind]; crd != nil {
			takeAddon(crd.Addon)
		}
	}
	return supplies
}

// settings returns the instances of an addon's CRDs that can bear on a namespace: those in it, those beside the
// addon itself, and those that are cluster-wide.
func (in *inference) settings(addon, namespace string) []*object {
	near := map[string]bool{"": true, namespace: true}
	var instances []*object
	for _, o := range in.byAddon[addon] {
		near[o.namespace] = true
		if kind, isCRD := kinds.DefinedBy(o.Object); isCRD {
			instances = append(instances, in.byKind[kind]...)
		}
	}
	return slices.DeleteFunc(instances, func(o *object) bool { return !near[o.namespace] })
}

func (b *backend) addons() map[string]bool {
	addons := map[string]bool{}
	for _, i := range b.interceptors {
		addons[i.config.Addon] = true
	}
	for _, o := range b.workloads {
		addons[o.Addon] = true
	}
	return addons
}

// foundation returns the addons that any pod may need: the network, DNS and storage.
func (in *inference) foundation() []string {
	var addons []string
	storage := []schema.GroupKind{kindStorageClass, kindVolume, {Group: storageGroup, Kind: "CSIDriver"}}
	for _, o := range in.objects {
		if slices.Contains(storage, o.kind) ||
			o.pod != nil && (o.namespace == "kube-system" || first[bool](o.pod, "/spec/hostNetwork")) {
			addons = append(addons, o.Addon)
		}
	}
	return slices.Compact(addons)
}

// interceptions makes each intercepted object wait for the backend. One that the backend waits for goes before the
// webhook's configuration instead: after it, the API server would refuse the object for want of that very backend.
func (in *inference) interceptions(b *backend) []edge {
	needed := in.newSearch()
	needed.run(b.serving, noEvent)
	var edges []edge
	for _, i := range b.interceptors {
		for _, m := range i.matches {
			switch o := m.object; {
			case i.role == aggregates:
				edges = append(edges, o.waitsFor(i.config))
			case !needed.saw(o.written):
				edges = append(edges, o.comesAfter(i.config))
				for _, workload := range b.workloads {
					edges = append(edges, o.waitsFor(workload))
				}
			case i.role == admits && !b.own[o]:
				edges = append(edges, i.config.comesAfter(o))
			}
		}
	}
	return edges
}
