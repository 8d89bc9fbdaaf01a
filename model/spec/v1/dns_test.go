package v1

import (
	"strings"
	"testing"
)

// loadDNSSpec puts the first of the given lines on line 5.
func loadDNSSpec(name string, lines ...string) (*Cluster, error) {
	return Load("c.yaml", []byte("apiVersion: clusterctl.dev/v1\nkind: Cluster\nmetadata: {name: "+name+"}\nspec:\n  "+
		strings.Join(lines, "\n  ")))
}

func expectOneError(t *testing.T, input string, err error, want string) {
	t.Helper()
	place, cause, _ := strings.Cut(want, "...")
	if err == nil || strings.Contains(err.Error(), "\n") || !strings.Contains(err.Error(), place) ||
		!strings.Contains(err.Error(), cause) {
		t.Errorf("%s\n got: %v\nwant: %s", input, err, want)
	}
}

func TestRecordsThatAreRefused(t *testing.T) {
	const www = "{name: www.example.com, type: "
	for records, want := range map[string]string{
		"{name: www, type: A, values: [192.0.2.1]}": "" +
			"c.yaml:8: spec.dns.records[0].name: ...did you mean www.example.com?",
		"{name: '@', type: A, values: [192.0.2.1]}":                                    "use example.com",
		"{name: notexample.com, type: A, values: [192.0.2.1]}":                         "outside the zone",
		"{name: a.*.example.com, type: A, values: [192.0.2.1]}":                        "whole first label",
		"{name: _clusterctl-a.example.com, type: TXT, values: [x]}":                    "reserved",
		"{name: _wildcard.example.com, type: TXT, values: [x]}":                        "reserved",
		"{name: " + strings.Repeat("a.", 110) + "example.com, type: TXT, values: [x]}": "at most 227",
		"{name: Example.com., type: CNAME, values: [a.example.net]}":                   "ALIAS",
		"{name: example.com, type: NS, values: [a.example.net]}":                       "own name servers",
		"{type: A, values: [192.0.2.1]}":                                               "name",
		www + "LOC, values: [x]}":                                                      "type",
		www + "A}":                                                                     "values: is required",
		www + "A, ttl: 59, values: [192.0.2.1]}":                                       "ttl",
		www + "A, values: [192.0.2.1, x]}":                                             "values[1]: ...IPv4",
		www + "CNAME, values: [a.example.net, b.example.net]}":                         "one value",
		www + "CNAME, values: [WWW.example.com]}":                                      "itself",
		www + "TXT, values: ['x ']}":                                                   "would drop",
		www + "TXT, values: ['heritage=external-dns,x']}":                              "leave it to external-dns",
		www + "TXT, valuesFrom: {service: a/b}}":                                       "cannot hold",
		www + "CNAME, valuesFrom: {nodes: {}}}":                                        "use the type A or AAAA",
		www + "A, valuesFrom: {nodes: {}, service: a/b}}":                              "both service and nodes",
		www + "A, valuesFrom: {nodes: {selector: 'a b'}}}":                             "not a label selector",
		www + "A, valuesFrom: {}}":                                                     "or use nodes",
		www + "A, valuesFrom: {service: b}}":                                           "NAMESPACE/NAME",
		www + "A, values: [192.0.2.1], valuesFrom: {service: a/b}}":                    "remove one",
		www + "TXT, values: [x]}\n  - " + www + "TXT, values: [y]}": "c.yaml:9: ...twice, " +
			"here and by spec.dns.records[0].name on line 8",
		www + "TXT, values: [x]}\n  - " + www + "CNAME, values: [a.b]}":                   "cannot share its name",
		www + "NS, values: [a.b]}\n  - {name: x.www.example.com, type: TXT, values: [y]}": "line 8 delegates",
		"{name: api.prod.example.com, type: CNAME, values: [a.b]}":                        "cannot share its name",
		"{name: api.internal.prod.example.com, type: A, values: [10.0.0.1]}": "" +
			"twice, here and by spec.api",
	} {
		_, err := loadDNSSpec("prod.example.com", "dns:\n   zone: example.com\n   records:\n   - "+
			strings.ReplaceAll(records, "\n", "\n "), "api: {}", "kubernetes: {}")
		expectOneError(t, records, err, want)
	}
}

func TestAPIAndEtcdMistakes(t *testing.T) {
	const a, b = "{name: a, address: 10.0.0.1}", "{name: b, address: "
	for section, want := range map[string]string{
		"api: {publicName: api.example.net}": "c.yaml:6: spec.api.publicName: " +
			"...outside the zone",
		"api: {publicName: '*.example.com'}":                       "wildcard",
		"api: {addresses: ['::ffff:10.0.0.1']}":                    "addresses[0]: ...write 10.0.0.1",
		"api: {addresses: [nonsense]}":                             "addresses[0]",
		"api: {loadBalancer: {address: 'https://lb.example.net'}}": "loadBalancer.address: ...not a DNS name",
		"api: {loadBalancer: {address: 10.0.0.256}}":               "ends in a number",
		"api: {loadBalancer: {}, addresses: [10.0.0.1]}":           "remove one",
		"api: {publicName: api.internal.prod.example.com, addresses: [10.0.0.1], internalAddresses: [10.0.0.2]}": "" +
			"twice",
		"etcdClusters: [{name: main, members: []}]": "" +
			"members",
		"etcdClusters: [{name: main, members: [" + a +
			", {name: A, address: 10.0.0.2}]}]": "two members",
		"etcdClusters: [{name: main, members: [" + a + ", " + b +
			"10.0.0.1}]}]": "another member's",
		"etcdClusters: [{name: main, members: [" + a + ", " + b +
			"'fd00::1'}]}]": "family",
		"etcdClusters: [{name: main, members: [" + b +
			"0.0.0.0}]}]": "cannot reach",
		"etcdClusters: [{name: main, peerPort: 4001, members: [" + a +
			"]}]": "two ports",
		"etcdClusters: [{name: x, members: [" + a + "]}, {name: x, members: [" + a +
			"]}]": "two etcd clusters",
		"etcdClusters: [{name: x, members: [" + a +
			"]}, {name: main, members: [{name: x-a, address: 10.0.0.2}]}]": "etcd-x-a.internal.prod.example.com is " +
			"defined twice",
	} {
		_, err := loadDNSSpec("prod.example.com", "dns: {zone: example.com}", section)
		expectOneError(t, section, err, want)
	}
	_, err := loadDNSSpec("prod.example.net", "dns: {zone: example.com}", "api: {}")
	expectOneError(t, "a name outside the zone", err, "c.yaml:3: metadata.name: ...outside the zone")
	_, err = loadDNSSpec("prod.example.com", "api: {}")
	expectOneError(t, "api alone", err, "there is no spec.dns")
}

func TestWhenTheDNSTargetIsOff(t *testing.T) {
	for dns, name := range map[string]string{
		"dns: {type: None}": "a.example.com", "dns: {zone: example.com, enabled: false}": "a.example.com",
		"dns: {}": "a.k8s.local",
	} {
		if cluster, err := loadDNSSpec(name, dns, "api: {}"); err != nil || cluster.Spec.DNS != nil ||
			cluster.APINames() != nil {
			t.Errorf("%s in %s: got %+v and %v", dns, name, cluster, err)
		}
	}
}
