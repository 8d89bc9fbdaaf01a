package kinds_test

import (
	"encoding/json"
	"strconv"
	"testing"

	discovery "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/clusterctl/clusterctl/model/internal/kinds"
	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
)

func TestTablesAgreeWithTheServer(t *testing.T) {
	s := sandboxtest.Start(t, sandbox.Options{NoDNS: true, NoControllers: true})
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(s.RESTConfig()))
	if err != nil {
		t.Fatal(err)
	}
	get := func(path, accept string, into any) {
		body, err := client.Get().AbsPath(path).SetHeader("Accept", accept).DoRaw(t.Context())
		if err == nil {
			err = json.Unmarshal(body, into)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	var version struct{ Minor string }
	get("/version", "application/json", &version)
	minor, err := strconv.Atoi(version.Minor)
	if err != nil {
		t.Fatal(err)
	}

	scopes, checked := kinds.Scopes(nil), 0
	want := map[discovery.ResourceScope]kinds.Scope{discovery.ScopeNamespace: kinds.Namespaced,
		discovery.ScopeCluster: kinds.ClusterWide}
	for _, path := range []string{"/api", "/apis"} {
		var groups discovery.APIGroupDiscoveryList
		get(path, "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList", &groups)
		for _, group := range groups.Items {
			for _, version := range group.Versions {
				for _, resource := range version.Resources {
					kind := schema.GroupVersionKind{Group: group.Name, Version: version.Version,
						Kind: resource.ResponseKind.Kind}
					if removal, found := kinds.Removed(kind); found && removal.Minor <= minor {
						t.Errorf("%s is still served", kind)
					}
					if scope, known := scopes[kind.GroupKind()]; known {
						if checked++; scope != want[resource.Scope] {
							t.Errorf("%s has the scope %s", kind, resource.Scope)
						}
						if plurals := kinds.Plurals(kind.GroupKind()); len(plurals) != 1 ||
							plurals[0] != resource.Resource {
							t.Errorf("%s is served as %s, not as %s", kind, resource.Resource, plurals)
						}
					}
				}
			}
		}
	}
	if checked < 45 {
		t.Errorf("only %d served kinds are known", checked)
	}
}
