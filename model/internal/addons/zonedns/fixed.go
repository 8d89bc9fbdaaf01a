package zonedns

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/clusterctl/clusterctl/model/internal/addons/addon"
	"github.com/clusterctl/clusterctl/tasks/kube"
)

// addFixed adds the StatefulSet, and keeps both the spec and its patches from changing what a running etcd relies on.
//
// Each such fact is an annotation that must not change. Fixing spec.replicas itself would also refuse to put back
// a StatefulSet that someone has scaled by hand.
func addFixed(set *addon.Set, statefulSet *appsv1.StatefulSet, members membership) *addon.Object {
	spec := members.spec
	startAnew := fmt.Sprintf("keep the former value, or start an empty etcd with `kubectl -n %s delete statefulset %s`",
		spec.Namespace, etcdApp)
	facts := []struct{ name, value, reason string }{
		{
			"etcd-members", fmt.Sprint(spec.Replicas),
			"a running etcd cannot be resized through zoneDNS.etcd.replicas, as its members would disagree on " +
				"who they are: " + startAnew,
		},
		{
			"etcd-peer-url", members.peerURL("*"),
			"etcd's members have stored each other's URLs, which follow from their number, zoneDNS.etcd.tls and the " +
				"cluster domain: " + startAnew,
		},
		{
			"etcd-storage", spec.Storage.Size.String() + " of class " + cmp.Or(spec.Storage.ClassName, "(default)"),
			"zoneDNS.etcd.storage does not reach the volumes that exist: " + startAnew + ", and delete its claims too",
		},
	}
	statefulSet.Annotations = map[string]string{}
	var fixed []kube.FixedField
	for _, fact := range facts {
		key := addon.AnnotationPrefix + fact.name
		statefulSet.Annotations[key] = fact.value
		fixed = append(fixed, kube.FixedField{Path: []string{"metadata", "annotations", key}, Reason: fact.reason})
	}

	etcd := set.Add("apps/v1", statefulSet)
	etcd.Fixed = fixed
	addon.Guard(etcd, func(patched *appsv1.StatefulSet) error {
		if !equality.Semantic.DeepEqual(identityOf(patched), identityOf(statefulSet)) {
			return errors.New(
				"a patch cannot change etcd's replicas, names, command, arguments, ETCD_ variables or data volume, " +
					"which would break a running etcd: use replicas, storage and extraArgs")
		}
		return nil
	})
	return etcd
}

// identityOf returns the parts of the StatefulSet that decide who the members are and where their data lies.
func identityOf(statefulSet *appsv1.StatefulSet) appsv1.StatefulSet {
	var identity appsv1.StatefulSet
	identity.Annotations = map[string]string{}
	for key, value := range statefulSet.Annotations {
		if strings.HasPrefix(key, addon.AnnotationPrefix) {
			identity.Annotations[key] = value
		}
	}
	spec := statefulSet.Spec.DeepCopy()
	identity.Spec = appsv1.StatefulSetSpec{
		Replicas: spec.Replicas, Ordinals: spec.Ordinals, ServiceName: spec.ServiceName,
		PodManagementPolicy: spec.PodManagementPolicy, VolumeClaimTemplates: spec.VolumeClaimTemplates,
	}
	for _, etcd := range spec.Template.Spec.Containers {
		if etcd.Name != "etcd" {
			continue
		}
		identity.Spec.Template.Spec.Containers = []corev1.Container{{
			Command: etcd.Command, Args: etcd.Args, EnvFrom: etcd.EnvFrom,
			Env: slices.DeleteFunc(etcd.Env, func(v corev1.EnvVar) bool {
				return v.Name != "POD_NAME" && !strings.HasPrefix(v.Name, "ETCD_")
			}),
			VolumeMounts: slices.DeleteFunc(etcd.VolumeMounts, func(m corev1.VolumeMount) bool {
				return !strings.HasPrefix(m.MountPath, dataMount)
			}),
		}}
	}
	return identity
}
