//go:build e2e && linux

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

// The proofs' specs are this and some of the addons below.
const (
	baseSpec = `apiVersion: clusterctl.dev/v1
kind: Cluster
metadata: {name: e2e.example.com}
spec:
  dns:
    zone: example.com
    records: [{name: www.example.com, type: A, values: [192.0.2.80]}]
  kubernetes: {version: "1.34", serviceCIDR: 10.96.0.0/16}
  etcdClusters: [{name: main, members: [{name: a, address: ` + nodeAddress + `}]}]
  addons:
    metricsServer: {kubeletInsecureTLS: true}
`
	clusterDNS = `clusterDNS: {stubDomains: {example.com: ["` + simulatorAddress +
		`"]}, autoscaler: {pollPeriodSeconds: 2}}`
	zoneDNS  = `zoneDNS: {zones: [company.example, federation.example], etcd: %s}`
	intoEtcd = `externalDNS: {provider: coredns}`
)

func TestAddons(t *testing.T) {
	programs := os.Getenv(programsVariable)
	if programs == "" {
		rerunIsolated(t, true)
		return
	}
	n := startNode(t, programs, true)
	for _, proof := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a chart's hook and generated password reach real pods", n.proveChart},
		{"cluster DNS answers for Services and stub domains", n.proveClusterDNS},
		{"the autoscaler owns the replicas", n.proveAutoscaler},
		{"kubectl top works", n.proveMetrics},
		{"a bad Corefile fails with its reason and can be taken back", n.proveBadCorefile},
		{"zoneDNS answers what external-dns publishes", n.proveZoneDNS},
		{"external-dns shares a Scaleway zone with us", n.proveScaleway},
		{"zoneDNS works with TLS", n.proveZoneDNSWithTLS},
		{"zoneDNS works on one of etcdClusters", n.proveZoneDNSOnEtcdCluster},
		{"delete leaves no pod", n.proveDelete},
		{"the controller repairs, keeps a rollback and outlives its leader", n.proveController},
	} {
		if !t.Run(proof.name, proof.run) {
			n.logPods(t)
			return
		}
	}
}

func (n *node) proveClusterDNS(t *testing.T) {
	n.update(t, clusterDNS)
	n.run(t, "kubectl", "create", "service", "clusterip", "web", "--tcp=80", "--clusterip=10.96.7.7")
	n.podResolves(t, "web", "10.96.7.7")
	n.podResolves(t, "www.example.com.", "192.0.2.80")
}

func (n *node) proveAutoscaler(t *testing.T) {
	for _, step := range []struct{ addon, replicas string }{
		{`clusterDNS: {autoscaler: {pollPeriodSeconds: 2, nodesPerReplica: 0.4}}`, "3"},
		{clusterDNS, "2"},
	} {
		n.update(t, step.addon)
		n.eventuallyPrints(t, "^"+step.replicas+" "+step.replicas+"$",
			"kubectl", "--namespace=kube-system", "get", "deployment/coredns",
			"--output=jsonpath={.spec.replicas} {.status.readyReplicas}")
		n.planIsEmpty(t)
	}
}

func (n *node) proveMetrics(t *testing.T) {
	n.update(t, clusterDNS)
	n.eventuallyPrints(t, `(?m)^node +\d+m .* \d+Mi`, "kubectl", "top", "nodes")
}

func (n *node) proveBadCorefile(t *testing.T) {
	n.update(t, clusterDNS)
	writeSpec(t, `clusterDNS: {autoscaler: {pollPeriodSeconds: 2}, corefile: ".:53 {\n  proxy . 192.0.2.53\n}\n"}`)
	output, err := n.try(nil, "clusterctl", "update", "--yes", "--timeout=45s", "--logs")
	if failed, ok := errors.AsType[*exec.ExitError](err); !ok || failed.ExitCode() != 1 ||
		!strings.Contains(output, "Unknown directive 'proxy'") {
		t.Fatalf("want exit status 1 and CoreDNS's own complaint, got %v", cmp.Or(err, errors.New(output)))
	}
	t.Log(output)
	n.podResolves(t, "kubernetes.default", "10.96.0.1") // The old pods still answer.
	if output, err := n.try(nil, "clusterctl", "status"); err == nil {
		t.Errorf("status finds a stuck rollout healthy:\n%s", output)
	}
	n.update(t, clusterDNS)
	n.podResolves(t, "www.example.com.", "192.0.2.80")
}

func (n *node) proveZoneDNS(t *testing.T) {
	n.update(t, clusterDNS, fmt.Sprintf(zoneDNS, "{replicas: 3}"), intoEtcd)
	n.bothZonesAnswer(t, "plain", "198.51.100.1")
}

func (n *node) proveZoneDNSWithTLS(t *testing.T) {
	n.update(t, clusterDNS) // etcd's members cannot change to TLS in place.
	n.run(t, "kubectl", "--namespace=kube-system", "create", "secret", "generic", "etcd-tls",
		"--from-file=ca.crt", "--from-file=tls.crt", "--from-file=tls.key")
	n.update(t, clusterDNS, fmt.Sprintf(zoneDNS, "{replicas: 3, tls: {secretName: etcd-tls}}"), intoEtcd)
	n.bothZonesAnswer(t, "secure", "198.51.100.2")

	address := n.run(t, "kubectl", "--namespace=kube-system", "get", "service/zone-dns-etcd",
		"--output=jsonpath={.spec.clusterIP}")
	etcdctl := []string{"--endpoints=https://" + address + ":2379", "--insecure-skip-tls-verify",
		"get", "--prefix", "/skydns"}
	n.eventuallyPrints(t, "/skydns/example/company/secure", "etcdctl",
		append(etcdctl, "--cert=tls.crt", "--key=tls.key")...)
	if output, err := n.try(nil, "etcdctl", etcdctl...); err == nil {
		t.Errorf("etcd serves a client without a certificate:\n%s", output)
	}
}

func (n *node) proveZoneDNSOnEtcdCluster(t *testing.T) {
	const clientURL = "http://" + nodeAddress + ":4001" // the default for a cluster called main
	daemon(t, "etcd", "--data-dir=/var/lib/etcd", "--listen-client-urls="+clientURL,
		"--advertise-client-urls="+clientURL)
	n.update(t, clusterDNS, fmt.Sprintf(zoneDNS, "{cluster: main}"), intoEtcd)
	n.bothZonesAnswer(t, "outside", "198.51.100.3")
	n.eventuallyPrints(t, "/skydns/example/company/outside", "etcdctl", "--endpoints="+clientURL,
		"get", "--prefix", "/skydns")
}

func (n *node) proveScaleway(t *testing.T) {
	simulator := n.sandbox.DNS
	n.run(t, "kubectl", "--namespace=kube-system", "create", "secret", "generic", "scaleway",
		"--from-literal=SCW_ACCESS_KEY="+simulator.AccessKey, "--from-literal=SCW_SECRET_KEY="+simulator.SecretKey)
	intoScaleway := `externalDNS: {provider: scaleway, domains: [example.com], credentialsSecret: scaleway, env: ` +
		`{SCW_API_URL: "` + simulatorURL + `"}}`
	n.update(t, clusterDNS, intoScaleway)
	n.publish(t, "shop", "198.51.100.9", "shop.example.com")
	eventually(t, "external-dns has written to the simulator", func() error {
		return n.simulatorAnswers("shop.example.com.", "198.51.100.9")
	})
	n.planIsEmpty(t)
	check(t, n.simulatorAnswers("www.example.com.", "192.0.2.80"))

	// Its record is not ours to take, even when asked to.
	spec, err := os.ReadFile("cluster.yaml")
	check(t, err)
	check(t, os.WriteFile("cluster.yaml", []byte(strings.Replace(string(spec), "www.", "shop.", 1)), 0o600))
	if output, err := n.try(nil, "clusterctl", "update", "--yes", "--adopt"); err == nil ||
		!strings.Contains(output, "external-dns") {
		t.Errorf("want a refusal that names external-dns, got:\n%s", output)
	}
	// Nor is it ours to prune, once external-dns has gone.
	n.update(t, clusterDNS)
	check(t, n.simulatorAnswers("shop.example.com.", "198.51.100.9"))
}

func (n *node) proveDelete(t *testing.T) {
	n.update(t, clusterDNS)
	n.run(t, "clusterctl", "delete", "--yes")
	n.eventuallyPrints(t, "^$", "kubectl", "--namespace=kube-system", "get", "pods,services,deployments,statefulsets",
		"--output=name")
	if n.simulatorAnswers("www.example.com.", "192.0.2.80") == nil {
		t.Error("our record is still there")
	}
}

func writeSpec(t *testing.T, addons ...string) {
	check(t, os.WriteFile("cluster.yaml", []byte(baseSpec+"    "+strings.Join(addons, "\n    ")+"\n"), 0o600))
}

// update applies a spec with these addons, after which the plan must be empty and the cluster healthy.
func (n *node) update(t *testing.T, addons ...string) {
	t.Helper()
	writeSpec(t, addons...)
	for _, name := range regexp.MustCompile(`(?m)^[ -]*image: (\S+)`).FindAllStringSubmatch(
		n.run(t, "clusterctl", "render"), -1) {
		if !slices.ContainsFunc(addonImages, func(built image) bool { return built.name == name[1] }) {
			t.Fatalf("an addon asks for %s: build that version in addonImages", name[1])
		}
	}
	n.run(t, "clusterctl", "update", "--yes", "--allow-destructive", "--timeout=4m")
	n.planIsEmpty(t)
	n.eventuallyPrints(t, "", "clusterctl", "status") // The autoscaler may have just asked for another pod.
}

func (n *node) planIsEmpty(t *testing.T) {
	t.Helper()
	n.run(t, "clusterctl", "update", "--detailed-exitcode")
}

// publish makes a LoadBalancer Service that asks for host names, and plays the load balancer that gives it an address.
func (n *node) publish(t *testing.T, name, address string, hosts ...string) {
	t.Helper()
	n.create(t, fmt.Sprintf(`{apiVersion: v1, kind: Service, spec: {type: LoadBalancer, ports: [{port: 80}]},
		metadata: {name: %s, annotations: {external-dns.alpha.kubernetes.io/hostname: %q}}}`, name,
		strings.Join(hosts, ",")))
	n.run(t, "kubectl", "patch", "service", name, "--subresource=status", "--type=merge",
		fmt.Sprintf(`--patch={"status":{"loadBalancer":{"ingress":[{"ip":%q}]}}}`, address))
}

func (n *node) bothZonesAnswer(t *testing.T, name, address string) {
	t.Helper()
	hosts := []string{name + ".company.example", name + ".federation.example"}
	n.publish(t, name, address, hosts...)
	for _, host := range hosts {
		n.podResolves(t, host+".", address)
	}
}

func (n *node) podResolves(t *testing.T, name, address string) {
	t.Helper()
	n.eventuallyPrints(t, "^"+regexp.QuoteMeta(address)+"\n$", "kubectl", "exec", "probe", "--", probeImage.path, name)
}

func (n *node) simulatorAnswers(name, address string) error {
	reply, err := dns.Exchange(new(dns.Msg).SetQuestion(name, dns.TypeA), n.sandbox.DNS.Addr)
	if err == nil && (len(reply.Answer) != 1 || dns.Field(reply.Answer[0], 1) != address) {
		return fmt.Errorf("%s is %v, want %s", name, reply.Answer, address)
	}
	return err
}

func (n *node) logPods(t *testing.T) {
	for _, args := range []string{
		"get pods --all-namespaces",
		"get events --all-namespaces --field-selector=type=Warning",
		"logs --namespace=kube-system --selector=k8s-app --prefix --tail=10 --ignore-errors",
	} {
		output, _ := n.try(nil, "kubectl", strings.Fields(args)...)
		t.Logf("kubectl %s\n%s", args, output)
	}
}
