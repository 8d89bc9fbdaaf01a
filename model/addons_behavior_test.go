package model_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/clusterctl/clusterctl/model"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

const (
	corednsKey     = "Deployment.apps/kube-system/coredns"
	corefileKey    = "ConfigMap/kube-system/coredns"
	zoneEtcdKey    = "StatefulSet.apps/kube-system/zone-dns-etcd"
	externalDNSKey = "Deployment.apps/kube-system/external-dns"
)

func addonObject(t *testing.T, addons string, key upup.Key) string {
	t.Helper()
	text, err := describeAddons(addonSpec(addons), key)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestAddonSettingsReachTheObjects(t *testing.T) {
	const absent = "!"
	for _, test := range []struct {
		name, addons string
		key          upup.Key
		patterns     []string
	}{
		{"the autoscaler owns the count", "clusterDNS: {}", corednsKey, []string{absent + "replicas:"}},
		{"without it there are two", "clusterDNS: {autoscaler: {enabled: false}}", corednsKey, []string{"replicas: 2"}},
		{
			"replicas overrule it", "clusterDNS: {replicas: 4, autoscaler: {enabled: true}}", "",
			[]string{"replicas: 4", "warning: clusterDNS.autoscaler has no effect", absent + "coredns-autoscaler"},
		},
		{
			"a patch can leave the count to another scaler",
			"clusterDNS: {replicas: 2, patches: [{kind: deployment, patch: {spec: {replicas: null}}}]}", corednsKey,
			[]string{absent + "replicas:"},
		},
		{
			"its parameters stay beside its target", "clusterDNS: {autoscaler: {namespace: ops}}", "",
			[]string{"ConfigMap/kube-system/coredns-autoscaler", "Deployment.apps/ops/coredns-autoscaler",
				"--namespace=kube-system"},
		},
		{"no cache", "clusterDNS: {cache: {enabled: false}}", corefileKey, []string{absent + "cache"}},
		{"no cache in dnsmasq", "clusterDNS: {provider: KubeDNS, cache: {enabled: false}}", "",
			[]string{"--cache-size=0"}},
		{
			"a parent of the cluster domain does not hide it", "clusterDNS: {stubDomains: {local: [192.0.2.1]}}",
			corefileKey,
			[]string{`(?s)\n    local:53 \{.*cluster\.local:53 \{[^}]*kubernetes cluster\.local \{`},
		},
		{"an international stub domain", "clusterDNS: {stubDomains: {Bücher.example.: [192.0.2.1]}}", corefileKey,
			[]string{`xn--bcher-kva\.example:53`}},
		{
			"kube-dns forwards the zones too", "clusterDNS: {provider: KubeDNS}\nzoneDNS: {zones: [a.example]}",
			"ConfigMap/kube-system/kube-dns",
			[]string{`"a.example":\["10.96.0.11"\]`},
		},
		{
			"what kube-dns would refuse goes to dnsmasq directly",
			"clusterDNS: {provider: KubeDNS, upstreams: ['[2001:db8::1]:53'], stubDomains: {_a.example: [192.0.2.1, " +
				"'192.0.2.2:54'], " +
				"b.example: ['[2001:db8::2]:54', '2001:db8::3']}}\nzoneDNS: {zones: [c_d.example]}", "",
			[]string{
				`stubDomains: '\{"b.example":\["2001:db8::3"\]\}'`, absent + "upstreamNameservers",
				`--server=2001:db8::1#53\s+- --no-resolv\s`,
				`--server=/_a.example/192.0.2.1\s+- --server=/_a.example/192.0.2.2#54\s+- ` +
					`--server=/b.example/2001:db8::2#54\s+- --server=/c_d.example/10.96.0.11\s`,
			},
		},
		{
			"another dnsmasq has other flags",
			"clusterDNS: {provider: KubeDNS, kubeDNS: {dnsmasqImage: mine, dnsmasqFlags: {dnssec: true, " +
				"filter-AAAA: }}}", "",
			[]string{"--dnssec", "--filter-AAAA"},
		},
		{
			"probes follow the user's Corefile",
			`clusterDNS: {corefile: ".:53 {\r\n  health :9090\r\n  # ready\r\n  whoami\r\n}"}`, corednsKey,
			[]string{`path: /health\s+port: 9090`, `tcpSocket:\s+port: 53`, absent + "/ready"},
		},
		{
			"a Corefile that forgets the zones",
			"clusterDNS: {corefile: '.:53 { whoami }'}\nzoneDNS: {zones: [a.example]}", corednsKey,
			[]string{"warning: .* forward a.example to 10.96.0.11"},
		},
		{
			"arguments stay text",
			"externalDNS: {provider: aws, domains: [a.example], extraArgs: ['--x=$(A) $$(B)'], env: {C: $(D)}}",
			externalDNSKey,
			[]string{regexp.QuoteMeta("--x=$$(A) $$$$(B)"), regexp.QuoteMeta("value: $$(D)")},
		},
		{
			"so do dnsmasq's", "clusterDNS: {provider: KubeDNS, kubeDNS: {dnsmasqFlags: {txt-record: 'a,$(B)', " +
				"server: 192.0.2.1}}}", "",
			[]string{regexp.QuoteMeta("--txt-record=a,$$(B)"), "--server=192.0.2.1", "--server=/cluster.local/"},
		},
		{
			"dnsmasq's flags as booleans",
			"clusterDNS: {provider: KubeDNS, kubeDNS: {dnsmasqFlags: {no-resolv: True, no-negcache: false}}}", "",
			[]string{"--no-resolv\n", absent + "negcache"},
		},
		{
			"a flag replaces the built-in one",
			"metricsServer: {extraArgs: [--kubelet-preferred-address-types=Hostname]}", "",
			[]string{"types=Hostname", absent + "InternalIP"},
		},
		{
			"labels enter no selector", "dashboard: {labels: {team: a}}", "",
			[]string{`template:\s+metadata:\s+labels:\s+k8s-app: headlamp\s+team: a`,
				absent + `(?i)(selector|matchLabels):\s+k8s-app: headlamp\s+team`},
		},
		{"the dashboard has no role", "dashboard: {}", "",
			[]string{"ServiceAccount", absent + "Role", absent + "warning"}},
		{
			"the mirror serves every default image",
			"imageRegistry: m.example:5000/k8s/\nclusterDNS: {provider: KubeDNS}\nzoneDNS: {zones: [a.example]}\n" +
				"externalDNS: {provider: coredns}\ndashboard: {}\nmetricsServer: {}",
			"", []string{"image: m.example:5000/k8s/coreos/etcd:", absent + "image: [^m]"},
		},
		{"a single member has no peers to tell about TLS",
			"zoneDNS: {zones: [a.example], etcd: {replicas: 1, tls: {secretName: s}}}", zoneEtcdKey, []string{
				"etcd-peer-url: http://127.0.0.1:2380", "--listen-client-urls=https:", absent + "--peer-cert-file",
			}},
		{
			"one namespace for two addons", "dashboard: {namespace: ops}\nmetricsServer: {namespace: ops}",
			"Namespace/ops",
			[]string{"lifecycle: CreateOnly"},
		},
		{"a system namespace is not ours to make", "dashboard: {namespace: default}", "",
			[]string{absent + "Namespace/"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			got := addonObject(t, test.addons, test.key)
			if got == "" {
				t.Fatalf("there is no %s", test.key)
			}
			for _, pattern := range test.patterns {
				pattern, forbidden := strings.CutPrefix(pattern, absent)
				if regexp.MustCompile(pattern).MatchString(got) == forbidden {
					t.Errorf("match of %s should be %t in\n%s", pattern, !forbidden, got)
				}
			}
		})
	}
}

func TestZoneDNSOnAnotherEtcd(t *testing.T) {
	spec := addonSpec("zoneDNS: {zones: [a.example], etcd: {cluster: zones, tls: {secretName: client}}}\n"+
		"externalDNS: {provider: coredns}") +
		"  etcdClusters:\n  - {name: main, members: [{name: a, address: 10.0.0.1}]}\n" +
		"  - {name: zones, tls: true, clientPort: 12379, members: [{name: b, address: 'fd00::2'}, {name: a, " +
		"address: 'fd00::1'}]}\n"
	got, err := describeAddons(spec, "")
	if err != nil {
		t.Fatal(err)
	}
	for text, count := range map[string]int{
		"endpoint https://[fd00::1]:12379 https://[fd00::2]:12379\n": 1,
		"value: https://[fd00::1]:12379,https://[fd00::2]:12379\n":   1,
		"secretName: client": 2,
		"StatefulSet":        0,
	} {
		if strings.Count(got, text) != count {
			t.Errorf("want %q %d times in\n%s", text, count, got)
		}
	}
}

func TestScalewayDomainInsideTheZone(t *testing.T) {
	for domains, warns := range map[string]bool{"apps.example.com": true, "example.com, apps.example.com": false,
		"example.org": false} {
		spec := addonSpec("externalDNS: {provider: scaleway, credentialsSecret: s, domains: ["+domains+"]}") +
			"  dns: {zone: example.com}\n"
		if got, err := describeAddons(spec, externalDNSKey); err != nil ||
			strings.Contains(got, "publishes nothing") != warns {
			t.Errorf("%s: want a warning: %t, got %v\n%s", domains, warns, err, got)
		}
	}
}

func TestMetricsServerFollowsTheVersion(t *testing.T) {
	for version, tag := range map[string]string{
		"1.30": "v0.7.2", "1.31": "v0.8.1", "1.33": "v0.8.1", "1.34": "v0.9.0",
	} {
		spec := strings.Replace(addonSpec("metricsServer: {}"), "kubernetes: {",
			"kubernetes: {version: "+version+", ", 1)
		if got, err := describeAddons(spec, ""); err != nil || !strings.Contains(got, "metrics-server:"+tag) {
			t.Errorf("Kubernetes %s does not get %s: %v", version, tag, err)
		}
	}
}

func TestOnlyAChangedCorefileRollsThePods(t *testing.T) {
	checksum := func(settings string) string {
		return regexp.MustCompile(`config-checksum: \S+`).FindString(
			addonObject(t, "clusterDNS: {"+settings+"}", corednsKey))
	}
	for settings, rolls := range map[string]bool{
		"upstreams: [192.0.2.1]": true,
		"patches: [{kind: ConfigMap, patch: {data: {db.example: text}}}]":   true,
		"patches: [{kind: ConfigMap, patch: {metadata: {labels: {a: b}}}}]": false,
		"replicas: 5": false,
	} {
		if got := checksum(settings) != checksum(""); got != rolls {
			t.Errorf("%s: the checksum changes: %t, want %t", settings, got, rolls)
		}
	}
}

func TestAddonMistakesFoundWhileBuilding(t *testing.T) {
	const pod, etcd = "{kind: Deployment, patch: {spec: {template: {spec: %s}}}}", "zoneDNS:\n  zones: [a.example]\n" +
		"  etcd:\n    patches: "
	patch := func(text string) string { return "clusterDNS:\n  patches:\n    - " + text }
	podPatch := func(text string) string { return patch(strings.Replace(pod, "%s", text, 1)) }
	const at, atEtcd = "cluster.yaml:9: spec.addons.clusterDNS.patches[0]: ", "cluster.yaml:10: " +
		"spec.addons.zoneDNS.etcd.patches[0]: "
	for _, test := range []struct{ addons, place, cause string }{
		{patch("{kind: DaemonSet, patch: {a: b}}"), at,
			"matches no object: give the kind and name of one of ClusterRole system:coredns,"},
		{patch("{kind: Deployment, name: core, patch: {a: b}}"), at, "Deployment coredns"},
		{patch("{kind: Deployment, patch: {spec: {replica: 2}}}"), at, `unknown field "spec.replica"`},
		{patch("{kind: Deployment, patch: {spec: {minReadySeconds: soon}}}"), at, "spec.minReadySeconds"},
		{patch("{kind: Deployment, patch: {spec: {replicas: 2}}}"), at, "the autoscaler owns spec.replicas"},
		{patch("{kind: Deployment, patch: {spec: {selector: {matchLabels: {a: b}}}}}"), at, "does not select"},
		{patch("{kind: Deployment, patch: {spec: {selector: null}}}"), at, "does not select"},
		{patch("{kind: Deployment, patch: {$patch: delete}}"), at, "Deployment coredns"},
		{patch("{kind: Service, patch: {metadata: {name: dns}}}"), at,
			"cannot change apiVersion, kind, name or namespace"},
		{patch("{kind: Service, patch: {metadata: {labels: {'a b': c}}}}"), at, "metadata.labels"},
		{patch("{kind: Service, patch: {spec: {ports: [{port: 70000}]}}}"), at, "70000 is not a port"},
		{patch("{kind: Service, jsonPatch: [{op: remove, path: /spec/nothing}]}"), at, "does not apply"},
		{patch("{kind: Service, jsonPatch: [{op: erase, path: /spec}]}"), at, "does not apply"},
		{patch("{kind: Service, jsonPatch: [{op: replace, path: '', value: []}]}"), at, "Service kube-dns"},
		{podPatch("{containers: [{name: dns, args: [-quiet]}]}"), at, `container "dns" needs a name and an image`},
		{podPatch("{containers: [{image: x}]}"), at, "does not apply"},
		{podPatch("{containers: [{name: {a: b}}, {name: {a: b}}]}"), at, "Deployment coredns"},
		{podPatch("{containers: null}"), at, "no container"},
		{podPatch("{volumes: null}"), at, "not a volume of the pod"},
		{"clusterDNS: {resources: {requests: {memory: 1Gi}}}", "cluster.yaml:7: spec.addons.clusterDNS: ",
			"requests 1Gi of memory, above its limit of 170Mi"},
		{"clusterDNS: {provider: KubeDNS, kubeDNS: {hostMounts: [{path: /kube-dns-config}]}}", "cluster.yaml:7: ",
			"two mounts"},
		{etcd + "[{kind: StatefulSet, patch: {spec: {replicas: 5}}}]", atEtcd, "would break a running etcd"},
		{etcd + "[{kind: StatefulSet, patch: {metadata: {annotations: null}}}]", atEtcd, "would break a running etcd"},
		{etcd + "[{kind: StatefulSet, jsonPatch: [{op: add, path: /spec/template/spec/containers/0/args/-, value: " +
			"--name=x}]}]", atEtcd, "would break"},
		{etcd + "[{kind: StatefulSet, jsonPatch: [{op: remove, path: /spec/template/spec/containers/0/volumeMounts}]}]",
			atEtcd, "would break"},
	} {
		_, err := describeAddons(addonSpec(test.addons), "")
		if err == nil || !strings.HasPrefix(err.Error(), test.place) || !strings.Contains(err.Error(), test.cause) {
			t.Errorf("%s\n got %v\nwant %s... %s", test.addons, err, test.place, test.cause)
		}
	}
}

func TestAddonsWaitForWhatTheyUse(t *testing.T) {
	spec := addonSpec(`clusterDNS: {}
zoneDNS: {zones: [a.example], etcd: {tls: {secretName: etcd}}}
externalDNS: {provider: coredns, credentialsSecret: elsewhere}
metricsServer: {namespace: ops}`) + "  manifests: [{name: base, path: base.yaml}]\n"
	files := fstest.MapFS{"base.yaml": {Data: []byte(
		"{apiVersion: v1, kind: Namespace, metadata: {name: ops}}\n---\n{apiVersion: v1, kind: Secret, metadata: " +
			"{name: etcd, namespace: kube-system}}\n")}}
	cluster, err := v1.Load("cluster.yaml", []byte(spec))
	if err != nil {
		t.Fatal(err)
	}
	graph, err := model.Build(cluster, files, ".")
	if err != nil {
		t.Fatal(err)
	}
	tasks := map[upup.Key]*kube.Manifest{}
	for _, task := range graph.Tasks() {
		tasks[task.Meta().Key], _ = task.(*kube.Manifest)
	}
	for key, needed := range map[upup.Key]upup.Key{
		zoneEtcdKey:                            corednsKey,
		"Deployment.apps/kube-system/zone-dns": zoneEtcdKey,
		externalDNSKey:                         zoneEtcdKey,
		"APIService.apiregistration.k8s.io/v1beta1.metrics.k8s.io": "Deployment.apps/ops/metrics-server",
	} {
		if !slices.Contains(tasks[key].Needs, needed) {
			t.Errorf("%s needs %v, but not %s", key, tasks[key].Needs, needed)
		}
	}
	for _, key := range []upup.Key{zoneEtcdKey, externalDNSKey} {
		if got := tasks[key].RestartOn; !slices.Equal(got, []upup.Key{"Secret/kube-system/etcd"}) {
			t.Errorf("%s restarts on %v", key, got)
		}
	}
	if namespace := tasks["Namespace/ops"]; namespace.Addon != "base" {
		t.Errorf("the user's namespace belongs to %s", namespace.Addon)
	}
}

func TestSecretsOutsideTheSpecAreRequired(t *testing.T) {
	const addons = "addons: {externalDNS: {provider: scaleway, domains: [a.example], credentialsSecret: keys, " +
		"patches: [{kind: Deployment, " +
		"patch: {spec: {template: {spec: {volumes: [{name: extra, secret: {secretName: extra, optional: " +
		"true}}]}}}}}]}}\nmanifests: [{name: a, path: a.yaml}]"
	for namespace, want := range map[string][]upup.Key{"kube-system": nil, "default": {"Secret/kube-system/keys"}} {
		graph, err := buildWithFiles(addons, map[string]string{
			"a.yaml": oneLiner("v1", "Secret", "name: keys, namespace: "+namespace, ""),
		})
		if err != nil {
			t.Fatal(err)
		}
		var got []upup.Key
		for _, task := range graph.Tasks() {
			got = append(got, task.(*kube.Manifest).Requires...)
		}
		if !slices.Equal(got, want) {
			t.Errorf("with the Secret in %s: got %v, want %v", namespace, got, want)
		}
	}
}
