package v1

import "testing"

func TestLoadFillsInDefaults(t *testing.T) {
	cluster, err := Load("cluster.yaml", []byte(`apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: Prod.Example.com.}
spec:
  dns: {zone: example.com}
  api:
  kubernetes: {serviceCIDR: 10.96.0.0/16}
  addons:
    clusterDNS:
    dashboard: {enabled: false}
`))
	if err != nil {
		t.Fatal(err)
	}
	spec := cluster.Spec
	if spec.OwnerID != "prod.example.com" || spec.API.PublicName != "api.prod.example.com" || spec.Kubernetes.Version != "1.30" ||
		spec.Kubernetes.ClusterDomain != "cluster.local" || spec.Addons.ClusterDNS.Provider != "CoreDNS" || spec.Addons.Dashboard != nil {
		t.Errorf("got %+v", spec)
	}
	if got := cluster.Source("spec.addons.clusterDNS.provider"); got != "cluster.yaml:9" {
		t.Errorf("Source = %s", got)
	}
}
