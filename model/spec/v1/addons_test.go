package v1_test

import (
	"strings"
	"testing"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
)

// loadAddons reads a spec whose addons are all on line 6.
func loadAddons(kubernetes, addons string) (*v1.Cluster, error) {
	return v1.Load("cluster.yaml",
		[]byte("apiVersion: clusterctl.dev/v1\nkind: Cluster\nmetadata: {name: prod.example.com}\nspec:\n"+
			"  kubernetes: {"+kubernetes+"}\n  addons: {"+addons+"}\n"+
			"  etcdClusters: [{name: main, members: [{name: a, address: 10.0.0.1}]}, {name: safe, tls: true, members: "+
			"[{name: a, address: 10.0.0.2}]}]\n"))
}

func TestAddonMistakes(t *testing.T) {
	const zones, kubeDNS = "zoneDNS: {zones: [a.example]", "clusterDNS: {provider: KubeDNS, "
	const aws = "externalDNS: {provider: aws, domains: [a.example], "
	for addons, want := range map[string]string{
		"externalDNS: {provider: coredns}": "externalDNS.provider: " +
			"coredns writes to the etcd of zoneDNS, which is off",
		zones +
			", enabled: false}, externalDNS: {provider: CoreDNS}": "externalDNS.provider: coredns writes to",
		zones + "}, externalDNS: {provider: coredns, domains: [ba.example]}": "externalDNS.domains[0]: " +
			"no zone of zoneDNS serves ba.example",
		zones +
			"}, externalDNS: {provider: coredns, env: {ETCD_URLS: x}}": "externalDNS.env[ETCD_URLS]: is set from " +
			"zoneDNS.etcd",
		zones +
			"}, clusterDNS: {stubDomains: {A.example: [192.0.2.1]}}": "clusterDNS.stubDomains[A.example]: a.example " +
			"is a zone of zoneDNS",
		zones + "}, clusterDNS: {clusterIP: 10.96.0.11}": "zoneDNS.clusterIP: " +
			"10.96.0.11 is the address of clusterDNS",
		zones +
			", etcd: {cluster: safe}}": "zoneDNS.etcd.tls: is required",
		zones + ", etcd: {cluster: main, tls: {secretName: s}}}": "zoneDNS.etcd.tls: the " +
			"etcd cluster main does not use TLS",
		zones +
			", etcd: {replicas: 2}}": "zoneDNS.etcd.replicas: 2 members survive no more",
		zones + ", etcd: {cluster: mian}}": `zoneDNS.etcd.cluster: ` +
			`no etcd cluster is named "mian": did you mean "main"?`,
		zones + ", etcd: {cluster: main, replicas: 3}}": "zoneDNS.etcd.replicas: applies only to an etcd that the " +
			"addon runs itself",
		zones +
			", etcd: {extraArgs: [-data-dir, /tmp]}}": `zoneDNS.etcd.extraArgs[0]: "-data-dir" would cut`,
		zones +
			", etcd: {storage: {size: 1}}}": "zoneDNS.etcd.storage.size: 1 is too small",
		zones +
			", etcd: {tls: {}}}": "zoneDNS.etcd.tls.secretName: is required",
		"zoneDNS: {zones: [Cluster.Local.]}": "zoneDNS.zones[0]: " +
			"cluster.local is the cluster domain",
		"zoneDNS: {zones: [svc.cluster.local]}": "zoneDNS.zones[0]: " +
			"svc.cluster.local is inside the cluster domain",
		"zoneDNS: {zones: [a.example, A.example.]}":    "zoneDNS.zones[1]: a.example is listed twice",
		`zoneDNS: {zones: ["a.example {\n whoami }"]}`: "zoneDNS.zones[0]: ",
		"clusterDNS: {clusterIP: 10.97.0.10}": "clusterDNS.clusterIP: " +
			"10.97.0.10 is outside the Service range 10.96.0.0/16",
		"clusterDNS: {clusterIP: 10.96.0.1}": "clusterDNS.clusterIP: " +
			"10.96.0.1 belongs to the Service kubernetes",
		"clusterDNS: {clusterIP: 10.96.255.255}": "clusterDNS.clusterIP: " +
			"10.96.255.255 is at the edge",
		"clusterDNS: {upstreams: [10.96.0.10]}": "clusterDNS.upstreams[0]: 10.96.0.10 is " +
			"cluster DNS itself",
		"clusterDNS: {upstreams: [dns.example]}": `clusterDNS.upstreams[0]: "dns.example" is not a ` +
			`DNS server's address`,
		`clusterDNS: {upstreams: ["fe80::1%a {\n whoami }"]}`:     "clusterDNS.upstreams[0]: ",
		"clusterDNS: {stubDomains: {'{$HOME}': [192.0.2.1]}}":     "clusterDNS.stubDomains[{$HOME}]: ",
		"clusterDNS: {stubDomains: {a.example: []}}":              "clusterDNS.stubDomains[a.example]: has no server",
		"clusterDNS: {corefile: '. { whoami }', cache: {ttl: 1}}": "clusterDNS.cache: has no effect beside corefile",
		"clusterDNS: {corefile: ./Corefile}": `clusterDNS.corefile: ` +
			`"./Corefile" is not a Corefile`,
		"clusterDNS: {cache: {enabled: false, ttl: 1}}": "clusterDNS.cache.enabled: is false",
		"clusterDNS: {kubeDNS: {runAsUser: 5}}": "" +
			"clusterDNS.kubeDNS: has no effect on CoreDNS",
		"clusterDNS: {autoscaler: {min: 3, max: 2}}": "" +
			"clusterDNS.autoscaler.max: 2 is less than min",
		"clusterDNS: {autoscaler: {coresPerReplica: 0, nodesPerReplica: 0}}": "" +
			"clusterDNS.autoscaler.nodesPerReplica: is 0",
		"clusterDNS: {autoscaler: {coresPerReplica: .nan}}": "clusterDNS.autoscaler.coresPerReplica: ",
		kubeDNS + "upstreams: [192.0.2.1, 192.0.2.2, 192.0.2.3, 192.0.2.4]}": "clusterDNS.upstreams: " +
			"has 4 servers, but KubeDNS takes at most 3",
		kubeDNS +
			"corefile: '. { whoami }'}": "clusterDNS.corefile: has no effect on KubeDNS",
		kubeDNS +
			"kubeDNS: {dnsmasqFlags: {--no-resolv: }}}": "clusterDNS.kubeDNS.dnsmasqFlags[--no-resolv]: ",
		kubeDNS +
			"kubeDNS: {dnsmasqFlags: {no-reslov: true}}}": "clusterDNS.kubeDNS.dnsmasqFlags[no-reslov]: the default " +
			"image's dnsmasq has no such flag: did you mean \"no-resolv\"?",
		kubeDNS +
			"kubeDNS: {dnsmasqFlags: {no-resolv: yes}}}": "clusterDNS.kubeDNS.dnsmasqFlags[no-resolv]: takes no value",
		kubeDNS +
			"kubeDNS: {dnsmasqFlags: {server: true}}}": "clusterDNS.kubeDNS.dnsmasqFlags[server]: needs a value",
		kubeDNS +
			"kubeDNS: {dnsmasqFlags: {server: '/a.example/192.0.2.1:53'}}}": "" +
			"clusterDNS.kubeDNS.dnsmasqFlags[server]: dnsmasq takes a port after #",
		kubeDNS +
			"kubeDNS: {dnsmasqFlags: {neg-ttl: 5m}}}": "clusterDNS.kubeDNS.dnsmasqFlags[neg-ttl]: \"5m\" is not a " +
			"whole number",
		kubeDNS +
			"kubeDNS: {dnsmasqFlags: {port: 5353}}}": "clusterDNS.kubeDNS.dnsmasqFlags[port]: would take dnsmasq off",
		kubeDNS +
			"kubeDNS: {dnsmasqFlags: {test: true}}}": "clusterDNS.kubeDNS.dnsmasqFlags[test]: makes dnsmasq exit",
		kubeDNS +
			"kubeDNS: {daemonSet: {interface: a}, dnsmasqFlags: {bind-dynamic: }}}": "" +
			"clusterDNS.kubeDNS.dnsmasqFlags[bind-dynamic]: cannot be used with",
		kubeDNS +
			"kubeDNS: {hostMounts: [{path: /}]}}": "clusterDNS.kubeDNS.hostMounts[0]: would be mounted over",
		kubeDNS +
			"extraArgs: [--dns-port=53]}": `clusterDNS.extraArgs[0]: "--dns-port" would not match`,
		aws +
			"env: {A: !abc }}": "externalDNS.env[A]: YAML tags are not supported",
		aws +
			"env: {!abc A: b}}": "externalDNS.env: YAML tags are not supported",
		"externalDNS: {provider: !abc , domains: [a.example]}": "externalDNS.provider: " +
			"YAML tags are not supported",
		kubeDNS +
			"kubeDNS: {daemonSet: {interface: 'eth0 --x'}}}": "clusterDNS.kubeDNS.daemonSet.interface: ",
		kubeDNS + "replicas: 2, kubeDNS: {daemonSet: {interface: eth0}}}": "clusterDNS.replicas: " +
			"has no effect on a DaemonSet",
		kubeDNS +
			"kubeDNS: {hostMounts: [{path: etc}]}}": "clusterDNS.kubeDNS.hostMounts[0].path: ",
		"externalDNS: {provider: scaleway, domains: [a.example]}": "externalDNS.credentialsSecret: is required",
		"externalDNS: {provider: scalway, domains: [a.example]}": `externalDNS.provider: ` +
			`unknown provider "scalway": did you mean "scaleway"?`,
		"externalDNS: {provider: aws}": "externalDNS.domains: is required",
		aws +
			"env: {SCW_SECRET_KEY: x}}": "externalDNS.env[SCW_SECRET_KEY]: would show in every plan",
		aws +
			"extraArgs: [--txt-owner-id=x]}": `externalDNS.extraArgs[0]: "--txt-owner-id" is set by another field: use`,
		zones +
			"}, externalDNS: {provider: coredns, extraArgs: [--coredns-prefix=/a/]}": `externalDNS.extraArgs[0]: ` +
			`"--coredns-prefix" would put`,
		aws + "ownerID: 'a,b'}": "externalDNS.ownerID: ",
		aws +
			"annotationPrefix: $(A)/}": "externalDNS.annotationPrefix: ",
		"imageRegistry: 'https://mirror.example'": "imageRegistry: ",
		"dashboard: {publicAddress: 127.0.0.1}":   "dashboard.publicAddress: ",
		"dashboard: {image: 'a b'}":               "dashboard.image: ",
		"dashboard: {namespace: Ops}":             "dashboard.namespace: ",
		"dashboard: {labels: {k8s-app: x}}": "dashboard.labels[k8s-app]: " +
			"clusterctl sets this label",
		"dashboard: {nodeSelector: {a: 'b c'}}": "dashboard.nodeSelector[a]: ",
		"dashboard: {resources: {limits: {memroy: 1Gi}}}": `dashboard.resources.limits[memroy]: unknown resource: ` +
			`did you mean "memory"?`,
		"dashboard: {tolerations: [{effect: NoSchedule}]}": "dashboard.tolerations[0]: has no key",
		"dashboard: {patches: [{kind: Service}]}":          "dashboard.patches[0]: changes nothing",
		"dashboard: {patches: [{kind: Service, patch: [{op: remove, path: /}]}]}": "dashboard.patches[0].patch: " +
			"must be a part of the object",
	} {
		_, err := loadAddons("serviceCIDR: 10.96.0.0/16", addons)
		if want = "cluster.yaml:6: spec.addons." + want; err == nil || !strings.HasPrefix(err.Error(), want) ||
			strings.Contains(err.Error(), "\n") {
			t.Errorf("%s\n got %v\nwant %s, and no other error", addons, err, want)
		}
	}
}

func TestAddonAddresses(t *testing.T) {
	const both = "clusterDNS: {}, zoneDNS: {zones: [a.example]}"
	for services, want := range map[string]string{
		"100.64.0.0/13":      "100.64.0.10 100.64.0.11",
		"fd00:5e4f:ce::/108": "fd00:5e4f:ce::a fd00:5e4f:ce::b",
	} {
		cluster, err := loadAddons("serviceCIDR: '"+services+"'", both)
		if err != nil {
			t.Fatal(err)
		}
		if addons := cluster.Spec.Addons; addons.ClusterDNS.ClusterIP.String()+" "+
			addons.ZoneDNS.ClusterIP.String() != want {
			t.Errorf("%s gives %s and %s, want %s", services, addons.ClusterDNS.ClusterIP,
				addons.ZoneDNS.ClusterIP, want)
		}
	}
	if _, err := loadAddons("", both); err == nil || strings.Count(err.Error(), "clusterIP: is not known") != 2 {
		t.Errorf("without a Service range: %v", err)
	}
}
