package release

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/model/sources"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/helmrelease"
	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

// emptyCluster is what charts see offline: the stable APIs of Kubernetes itself, and no object.
type emptyCluster struct{ minor int }

// EmptyCluster returns such a cluster of a minor version.
func EmptyCluster(minor int) sources.Cluster { return emptyCluster{minor} }

func (c emptyCluster) Capabilities(context.Context) (string, []string, error) {
	served := []string{"autoscaling/v2", "autoscaling/v2/HorizontalPodAutoscaler", "authentication.k8s.io/v1",
		"authorization.k8s.io/v1"}
	for kind := range builtInKinds() {
		if c.minor >= stableSince(kind) {
			version := kind.WithVersion("v1").GroupVersion().String()
			served = append(served, version, version+"/"+kind.Kind)
		}
	}
	return fmt.Sprintf("v1.%d.0", c.minor), served, nil
}

// stableSince returns the minor version that first serves a kind as v1, if that is after the oldest supported one.
func stableSince(kind schema.GroupKind) int {
	const notYet = 1000
	switch {
	case kind.Kind == "IPAddress" || kind.Kind == "ServiceCIDR":
		return 33
	case kind.Group == "resource.k8s.io" || kind.Kind == "VolumeAttributesClass":
		return 34
	case kind.Kind == "MutatingAdmissionPolicy" || kind.Kind == "MutatingAdmissionPolicyBinding":
		return 36
	case kind.Kind == "ClusterTrustBundle" || kind.Kind == "PodCertificateRequest":
		return notYet
	}
	return 0
}

func (emptyCluster) Lookup(context.Context, schema.GroupVersionKind, string, string) ([]map[string]any, error) {
	return nil, nil
}

func (emptyCluster) AddonOf(map[string]any) string                      { return "" }
func (emptyCluster) Records(context.Context) record.Listing             { return record.Listing{} }
func (emptyCluster) LastState(context.Context, record.ID) *record.State { return nil }

func (emptyCluster) HelmRelease(context.Context, record.ID) (*helmrelease.Release, error) {
	return nil, nil
}

func (emptyCluster) Differences(context.Context, []*kube.Manifest, []string) ([]kube.Difference, error) {
	return nil, nil
}
