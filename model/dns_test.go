package model_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/clusterctl/clusterctl/model"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

func tasksOfDNSSpec(t *testing.T, spec []byte) []upup.Task {
	t.Helper()
	cluster, err := v1.Load("cluster.yaml", spec)
	if err != nil {
		t.Fatal(err)
	}
	graph, err := model.Build(cluster, fstest.MapFS{}, ".")
	if err != nil {
		t.Fatal(err)
	}
	return graph.Tasks()
}

func TestAPIRecords(t *testing.T) {
	const (
		public     = "api.k8s A placeholder; "
		internal   = "api.internal.k8s A placeholder; "
		controller = "kops-controller.internal.k8s A placeholder; "
	)
	for _, test := range []struct{ name, api, want string }{
		{"k8s.example.com", "{}", public + internal + controller},
		{"k8s.example.com", "{loadBalancer: {}}", internal + controller},
		{"k8s.example.com", "{loadBalancer: {useForInternalAPI: true}}", controller},
		{"k8s.example.com", "{enabled: false}", ""},
		{"a.k8s.local", "{}", ""},
		{"Example.com.", "{}",
			"api A placeholder; api.internal A placeholder; kops-controller.internal A placeholder; "},
		{"k8s.example.com", "{publicName: Example.COM.}", " A placeholder; " + internal + controller},
		{"k8s.example.com", "{publicName: api.internal.k8s.example.com}", internal + controller},
		{"k8s.example.com", "{publicName: api.internal.k8s.example.com, addresses: [10.0.0.1]}",
			"api.internal.k8s A 10.0.0.1; " + controller},
		{"k8s.example.com", "{addresses: [192.0.2.2, '2001:DB8::1', 192.0.2.1]}",
			"api.k8s A 192.0.2.1 192.0.2.2; api.k8s AAAA 2001:db8::1; " + internal + controller},
		{"k8s.example.com", "{internalAddresses: ['fd00::1']}",
			public + "api.internal.k8s AAAA fd00::1; kops-controller.internal.k8s AAAA fd00::1; "},
		{"k8s.example.com", "{loadBalancer: {address: 192.0.2.1}}", "api.k8s A 192.0.2.1; " + internal + controller},
		{
			"k8s.example.com",
			"{publicName: example.com, loadBalancer: {address: LB.example.net, useForInternalAPI: true}}",
			" ALIAS lb.example.net.; api.internal.k8s CNAME lb.example.net.; " + controller,
		},
	} {
		var got strings.Builder
		for _, task := range tasksOfDNSSpec(t, fmt.Appendf(nil,
			"{apiVersion: clusterctl.dev/v1, kind: Cluster, metadata: {name: %s}, spec: {dns: {zone: "+
				"example.com}, api: %s}}", test.name, test.api)) {
			record := task.(*dns.RecordSet)
			values := strings.Join(record.Values, " ")
			if record.Placeholder && values == "203.0.113.123" {
				values = "placeholder"
			}
			if record.TTL != 60 || !record.API {
				t.Errorf("%s: got %+v", test.api, record)
			}
			fmt.Fprintf(&got, "%s %s %s; ", scaleway.RelativeName(record.Name, record.Zone), record.Type, values)
		}
		if got.String() != test.want {
			t.Errorf("%s with %s:\n got %s\nwant %s", test.name, test.api, got.String(), test.want)
		}
	}
}

func TestRecordsAndEtcdGolden(t *testing.T) {
	spec, err := os.ReadFile("testdata/dns/records.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	for _, task := range tasksOfDNSSpec(t, spec) {
		meta := task.Meta()
		fmt.Fprintf(&got, "%s, of %s at %s, after %v\n", meta.Key, meta.Group, meta.Source, meta.Dependencies())
		if record, ok := task.(*dns.RecordSet); ok {
			fmt.Fprintf(&got, "\t%d %q\n", record.TTL, record.Values)
		} else if object := task.(kube.Task).Desired(); object != nil {
			data, _ := json.Marshal(object.Object)
			fmt.Fprintf(&got, "\t%s\n", data)
		}
	}
	const golden = "testdata/dns/records.golden"
	if *update {
		if err := os.WriteFile(golden, []byte(got.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, _ := os.ReadFile(golden) // a missing file shows as a difference
	if diff := cmp.Diff(string(want), got.String()); diff != "" {
		t.Error(diff)
	}
}
