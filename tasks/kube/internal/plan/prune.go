package plan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

// prune plans the deletion of each object of ours that is no longer wanted.
func prune(ctx context.Context, c Cluster, s *snapshot, held allocations) []*Change {
	// The cluster sees to a Namespace or volume that is on its way out, and may take long.
	orphans := slices.DeleteFunc(slices.Clone(s.orphans), func(o Observed) bool {
		return kubeapi.IsTerminating(o.Live) && kubeapi.HoldsData(o.Kind())
	})
	if len(orphans) == 0 {
		return nil
	}
	slices.SortFunc(orphans, func(a, b Observed) int {
		return cmp.Or(cmp.Compare(deletionStage(a), deletionStage(b)), cmp.Compare(a.Address, b.Address))
	})
	users, enclosed := byContainer(slices.Concat(s.objects, s.outside)), byContainer(orphans)
	changes := make([]*Change, len(orphans))
	c.Each(len(orphans), func(i int) {
		o, container := orphans[i], containerOf(orphans[i].Live)
		changes[i] = Deletion(c.Owner, o)
		step := &changes[i].Step
		step.Bundle = held.bundleOf(o.Address)
		step.Guards, step.CascadesTo = deletionGuards(o, users[container]), enclosed[container]
		if !c.Teardown {
			step.Why = "no longer in the spec"
		}
	})
	excuseSuperseded(s.objects, changes)
	guardEmptied(c, s.objects, changes)
	describeContents(ctx, c, changes)
	return changes
}

// Deletion describes the deletion of an object, without guarding it.
func Deletion(owner marks.Owner, o Observed) *Change {
	pair := ssa.NewPair(owner, o.Identity(), o.Live)
	change := &Change{Observed: o, Step: upup.Step{
		Action: upup.Delete, Schedule: upup.Schedule{Stage: deletionStage(o)},
		Before: o.Redactor().Document(pair.Managed()),
	}}
	change.Step.Effects, _ = podEffects(o.Live, upup.Delete, false)
	describeLosses(change, pair)
	return change
}

// container is a namespace, or the kind that a CRD defines: what other objects are deleted with.
type container struct {
	namespace string
	kind      schema.GroupKind
}

func containerOf(live *unstructured.Unstructured) container {
	switch kubeapi.KindOf(live) {
	case kubeapi.NamespaceKind():
		return container{namespace: live.GetName()}
	case kubeapi.CRDKind():
		return container{kind: kubeapi.KindDefinedBy(live.Object)}
	}
	return container{}
}

func byContainer(objects []Observed) map[container][]upup.Key {
	contents := map[container][]upup.Key{}
	for _, o := range objects {
		for _, in := range []container{{namespace: o.Namespace}, {kind: o.Kind()}} {
			contents[in] = append(contents[in], o.Address)
		}
	}
	delete(contents, container{})
	return contents
}

// The stages of deletion put each object before those that it needs in order to go. Hooks take one stage each.
const (
	stageInterceptors = -1
	stageInstances    = (iota - 1) * 100_000
	StagePreDelete
	StageWorkloads
	stageConfiguration
	StagePostDelete
	stageStorage
	stageNamespaces
	StageRecords
)

func deletionStage(o Observed) int {
	switch kind := o.Kind(); {
	case marks.Annotation(o.Live, marks.DeleteFirst) == "true":
		return stageInterceptors - 1
	case kubeapi.IsWebhookConfiguration(kind) || kind == kubeapi.APIServiceKind() ||
		strings.HasSuffix(kind.Kind, "AdmissionPolicyBinding"):
		return stageInterceptors // Without their backend, these would block everything else.
	case kind == kubeapi.NamespaceKind():
		return stageNamespaces
	case kubeapi.HoldsData(kind):
		return stageStorage
	case kubeapi.IsCustom(kind) || kind.Kind == "Ingress" || kind.Kind == "HorizontalPodAutoscaler":
		return stageInstances // Their finalizers need the controller.
	case kubeapi.IsWorkload(kind) || kind == kubeapi.ServiceKind() || kind.Kind == "CronJob" || kind.Kind == "Pod":
		return StageWorkloads
	}
	return stageConfiguration
}
