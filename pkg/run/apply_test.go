package run

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/pkg/planfile"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

func TestTasksHaveTheDigestsOfVersion1(t *testing.T) {
	saved, err := planfile.Read("../planfile/testdata/version1.plan")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		ttl    uint32
		values map[string]any
		want   []string
	}{
		{300, map[string]any{"a": "hunter2", "b": "hunter3"}, nil},
		{300, map[string]any{"a": "other", "b": "values"}, nil},
		{300, map[string]any{"a": "hunter2", "c": "hunter3"}, []string{"Secret/web/creds was changed in the spec"}},
		{301, map[string]any{"a": "hunter2", "b": "hunter3"},
			[]string{"DNSRecord/www.example.com/A was changed in the spec"}},
	} {
		graph, _ := upup.NewGraph([]upup.Task{
			&dns.RecordSet{Zone: "example.com", Name: "www.example.com", Type: dnsname.A, TTL: c.ttl,
				Values: []string{"192.0.2.2"}},
			&kube.Manifest{Addon: "web", Object: &unstructured.Unstructured{Object: map[string]any{
				"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"namespace": "web", "name": "creds"},
				"stringData": c.values,
			}}},
		})
		got, err := saved.CompareSpec(planfile.Wanted{
			Owner: "prod.example.com", Tasks: tasks.Of(graph),
		})
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%v: got %q and %v", c, got, err)
		}
	}
}
