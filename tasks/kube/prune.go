package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/upup"
)

const clusterDNSService = "kube-dns"

// withDeletions appends a deletion for each object of ours that is no longer wanted.
func (p *planner) withDeletions(changes []upup.Change[Task]) []upup.Change[Task] {
	slices.SortFunc(p.orphans, func(a, b *item) int {
		return cmp.Or(cmp.Compare(deletionStage(a.kind.GroupKind()), deletionStage(b.kind.GroupKind())), cmp.Compare(a.address, b.address))
	})
	for _, it := range p.orphans {
		if isEnding(it.live) && holdsData(it.kind.GroupKind()) {
			continue // the cluster is on it, and may take long
		}
		it.task = p.taskOf(it)
		it.step = &upup.Step{
			Action: upup.Delete, Owned: !p.isFormerDNS(it), Why: "no longer in the spec",
			Stage: deletionStage(it.kind.GroupKind()), Bundle: p.claims.bundleOf(it),
		}
		if p.opts.Teardown {
			it.step.Why = ""
		}
		p.guardDeletion(it)
		p.describe(it)
		p.items[it.task.Meta().Key] = it
		changes = append(changes, upup.Change[Task]{Task: it.task, Step: *it.step})
	}
	return changes
}

// isFormerDNS reports a part of cluster DNS that goes while its Service stays, as in a change of provider. In a small
// spec that is most of the objects, but no sign of a wrong spec, so it does not count towards a mass deletion.
func (p *planner) isFormerDNS(orphan *item) bool {
	service := p.byAddress[Address(kindService(), systemNamespace, clusterDNSService)]
	return service != nil && service.task.addon() == "clusterDNS" && annotation(orphan.live, addonAnnotation) == "clusterDNS"
}

// taskOf makes up the task that an orphan once had.
func (p *planner) taskOf(it *item) Task {
	addon := annotation(it.live, addonAnnotation)
	if name := etcdClusterOf(it); name != "" && p.items[etcdKey(name)] == nil {
		return &EtcdEndpoint{Cluster: name, Addon: addon}
	}
	return &Manifest{Addon: addon, Object: it.identity()}
}

// deletionStage puts each object before those that it needs in order to go.
func deletionStage(kind schema.GroupKind) int {
	const interceptors, instances, workloads, configuration, storage, homes = -1, 0, 1, 2, 3, 4
	switch {
	case isWebhookConfiguration(kind) || kind == kindAPIService() || strings.HasSuffix(kind.Kind, "AdmissionPolicyBinding"):
		return interceptors // left in place without a backend, they would block everything else
	case kind == kindNamespace():
		return homes
	case holdsData(kind):
		return storage
	case isCustom(kind) || kind.Kind == "Ingress" || kind.Kind == "HorizontalPodAutoscaler":
		return instances // their finalizers need the controller
	case isWorkload(kind) || kind == kindService() || kind.Kind == "CronJob" || kind.Kind == "Pod":
		return workloads
	}
	return configuration
}

func isCustom(kind schema.GroupKind) bool {
	group, _ := strings.CutSuffix(kind.Group, ".k8s.io")
	return !slices.Contains([]string{
		"", "admissionregistration", "apps", "autoscaling", "batch", "certificates", "coordination", "discovery",
		"flowcontrol.apiserver", "networking", "node", "policy", "rbac.authorization", "resource", "scheduling", "storage",
	}, group)
}

func (p *planner) guardDeletion(it *item) {
	step, kind := it.step, it.kind.GroupKind()
	keep := func(consent upup.Consent, reason string) {
		step.Guards = append(step.Guards, upup.Guard{Keep: true, Consent: consent, Reason: reason})
	}
	for _, inside := range contentsOf(it, p.orphans) {
		step.Encloses = append(step.Encloses, inside.address)
	}
	switch users := contentsOf(it, p.wanted); {
	case newerFormat(it.live) != nil:
		refuse(step, newerFormat(it.live).Error())
	case kind == kindNamespace() && slices.Contains([]string{"default", systemNamespace, "kube-public", "kube-node-lease"}, it.name):
		keep("", "a system namespace is never deleted")
	case len(users) > 0:
		keep("", fmt.Sprintf("%s still needs it", users[0].address))
	case kind == kindNamespace():
		keep(upup.AllowDestructive, "deleting a namespace deletes all that is in it, ours or not")
	case kind == kindCRD():
		keep(upup.AllowDestructive, "deleting a CRD deletes all objects of its kind, ours or not")
	case holdsData(kind):
		keep(upup.AllowDestructive, "deleting it can delete the data on the volume")
	case takesItsClaims(it.live):
		step.Guards = append(step.Guards, upup.Guard{Consent: upup.AllowDestructive, Reason: "its retention policy deletes its pods' claims with it"})
	case kind == kindService() && it.name == clusterDNSService:
		step.Guards = append(step.Guards, upup.Guard{Consent: upup.AllowDestructive, Reason: "without cluster DNS, pods cannot resolve names"})
	}
}

func takesItsClaims(live *unstructured.Unstructured) bool {
	spec := mapAt(live.Object, "spec")
	return spec["volumeClaimTemplates"] != nil && stringAt(spec, "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
}

// contentsOf returns those of the items that would go with a namespace or a CRD.
func contentsOf(orphan *item, items []*item) []*item {
	var outside func(*item) bool
	switch orphan.kind.GroupKind() {
	case kindNamespace():
		outside = func(it *item) bool { return it.namespace != orphan.name }
	case kindCRD():
		defined := kindDefinedBy(orphan.live.Object)
		outside = func(it *item) bool { return it.kind.GroupKind() != defined }
	default:
		return nil
	}
	return slices.DeleteFunc(slices.Clone(items), outside)
}
