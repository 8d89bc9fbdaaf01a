package importer

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// kops is the import of one kops Cluster, of any API version.
type kops struct {
	*conversion
	cluster, spec value
	others        []value // the file's other documents
	name          string
	zone          string // empty if the cluster publishes no records
	isRecent      bool   // whether its Kubernetes version is still supported, and so its images may be
}

// Kops imports the Cluster in a kops file. Of several, options.Name picks one.
func Kops(file File, options Options) (*Result, error) {
	c, err := newConversion(options)
	if err != nil {
		return nil, err
	}
	documents, err := c.documents(file)
	if err != nil {
		return nil, err
	}
	k := &kops{conversion: c}
	if err := k.findCluster(documents); err != nil {
		return nil, err
	}
	k.importName()
	k.importDNS()
	k.importKubernetes()
	k.importEtcd()
	k.importClusterDNS()
	k.importExternalDNS()
	k.importMetricsServer()
	k.listTheRest()
	return c.finish()
}

func (k *kops) findCluster(documents []value) error {
	var clusters []value
	var names []string
	for _, document := range documents {
		for _, object := range document.peek("items").or(document).items() { // kops get -o json prints a list
			object.path = ""
			version, kind := object.peek("apiVersion").text(), object.peek("kind").text()
			// The first files had no version, nor always a kind.
			isKops := version == "" || strings.HasPrefix(version, "kops")
			if isKops && (strings.EqualFold(kind, "Cluster") ||
				kind == "" && object.peek("spec", "cloudProvider").exists()) {
				clusters = append(clusters, object)
			} else {
				k.others = append(k.others, object)
			}
		}
	}
	file := documents[0].file
	switch {
	case len(clusters) == 1:
		k.cluster = clusters[0]
	case len(clusters) > 1:
		for _, cluster := range clusters {
			names = append(names, cluster.peek("metadata", "name").domain())
		}
		i := slices.Index(names, k.Name)
		if i < 0 {
			return fmt.Errorf("%s holds several clusters (%s): pick one with --name", file, strings.Join(names, ", "))
		}
		k.cluster, k.others = clusters[i], slices.Concat(k.others, clusters[:i], clusters[i+1:])
	case pillarRoot(documents[0]).peek("kubernetes").exists():
		return fmt.Errorf("%s is a salt pillar: use `clusterctl import salt %[1]s`", file)
	default:
		return fmt.Errorf("%s holds no kops Cluster: `kops get cluster NAME -o yaml` prints one", file)
	}
	if k.spec = k.cluster.get("spec"); !k.spec.exists() {
		k.spec.fail("is missing: is the file complete?")
	}
	return nil
}

func (k *kops) importName() {
	name := k.cluster.get("metadata", "name")
	if k.name = k.Name; k.name == "" {
		k.name = name.domain()
	}
	if k.name == "" {
		name.fail("give the cluster's name with --name")
	}
	k.start(k.name, name)
}

// networking returns a field that v1alpha3 moved from spec to spec.networking.
func (k *kops) networking(key string) value {
	return k.spec.get(key).or(k.spec.peek("networking", key))
}

func (k *kops) importDNS() {
	visibility := k.networking("topology").get("dns")
	if visibility.is(yaml.MappingNode) {
		visibility = visibility.get("type")
	}
	silent := "so the spec has no dns and no api section, and publishes no records"
	if k.Zone != "" {
		silent += "; --zone is not used"
	}
	switch kind := strings.ToLower(visibility.text()); {
	case kind == "none":
		visibility.note("the DNS type is None, %s", silent)
		return
	case strings.HasSuffix(k.name, ".k8s.local"):
		k.cluster.peek("metadata", "name").note("the name ends in .k8s.local, %s", silent)
		return
	case kind == "private":
		visibility.note("the DNS type is Private, but anyone can query a Scaleway zone")
	case kind != "" && kind != "public":
		visibility.fail("is not a DNS type: use Public, Private or None")
	}

	zone := k.spec.get("dnsZone")
	if zone.dismiss(); k.Zone != "" {
		k.zone = k.Zone
	} else if name, _, _ := strings.Cut(zone.domain(), "/"); strings.Contains(name, ".") {
		k.zone = strings.TrimSuffix(name, ".")
	} else {
		problem := "is not set"
		if zone.exists() {
			problem = "is a zone's id, not its name"
		}
		example := "example.com"
		if _, parent, _ := strings.Cut(k.name, "."); strings.Contains(parent, ".") {
			example = parent
		}
		zone.fail("%s: name the DNS zone with --zone, as in --zone %s", problem, example)
		return
	}
	k.setZone(k.name, k.zone, zone)
	k.importAPI()
}

func (k *kops) importAPI() {
	api := k.spec.get("api")
	publicName := api.get("publicName").or(k.spec.get("masterPublicName"))
	if name := publicName.domain(); name != "" && name != "api."+k.name {
		switch {
		case dnsname.Within(name, k.zone):
			k.set(publicName, name, "spec", "api", "publicName")
		case k.Name != "" || k.Zone != "":
			publicName.leaveOut("it is outside the zone, so the API's name is api.%s", k.name)
		default:
			publicName.fail(
				"is outside the zone %s: name a wider zone with --zone, or the same one to leave this name out", k.zone)
		}
	}
	balancer, direct := api.get("loadBalancer"), api.get("dns")
	direct.dismiss()
	if !balancer.exists() && (direct.exists() || !k.controlPlaneIsPrivate()) {
		api.note("the API's records are placeholders until you set api.addresses and api.internalAddresses; " +
			"addresses that they have already are kept")
		return
	}
	k.set(balancer, section{}, "spec", "api", "loadBalancer")
	if internal := balancer.get("useForInternalAPI"); internal.truth(false) {
		k.set(internal, true, "spec", "api", "loadBalancer", "useForInternalAPI")
	}
	balancer.note("the API is behind a load balancer; set api.loadBalancer.address to publish its address")
	balancer.leaveOutRest()
}

// controlPlaneIsPrivate is how kops decides on a load balancer when the file does not.
func (k *kops) controlPlaneIsPrivate() bool {
	topology := k.networking("topology")
	if placement := topology.peek("masters").or(topology.peek("controlPlane")); placement.exists() {
		return strings.EqualFold(placement.text(), "private")
	}
	var used []string
	for _, group := range k.others {
		owner := group.peek("metadata", "labels", "kops.k8s.io/cluster")
		isOurs := !owner.exists() || owner.domain() == k.cluster.peek("metadata", "name").domain()
		if role := strings.ToLower(group.peek("spec", "role").text()); isOurs &&
			(role == "master" || role == "controlplane") {
			used = append(used, group.peek("spec", "subnets").texts()...)
		}
	}
	return slices.ContainsFunc(k.networking("subnets").items(), func(subnet value) bool {
		kind := strings.ToLower(subnet.peek("type").text())
		return (kind == "private" || kind == "dualstack") &&
			(len(used) == 0 || slices.Contains(used, subnet.peek("name").text()))
	})
}

func (k *kops) importKubernetes() {
	k.set(k.spec, section{}, "spec", "kubernetes")
	k.isRecent = k.setVersion(k.spec.get("kubernetesVersion"))
	k.setClusterDomain(k.spec.get("kubeDNS", "domain").or(k.spec.get("clusterDNSDomain")))
	k.spec.get("clusterDNSDomain").dismiss()

	services := k.networking("serviceClusterIPRange").or(k.spec.peek("kubeAPIServer", "serviceClusterIPRange"))
	const key = "serviceClusterIPRange"
	if _, isGiven := k.Params[key]; isGiven || services.exists() {
		k.setServiceRange(services, k.require(services, key, "CIDR"), key)
		return
	}
	cidr := k.defaultServiceRange()
	services.note("is not set, so the spec has kops's default, %s; if the cluster has another, give --param %s=CIDR",
		cidr, key)
	k.setServiceRange(services, cidr, key)
}

// defaultServiceRange is fixed in recent kops. Earlier it was the first eighth of nonMasqueradeCIDR.
func (k *kops) defaultServiceRange() string {
	fixed := netip.MustParsePrefix("100.64.0.0/13")
	network, err := netip.ParsePrefix(k.networking("nonMasqueradeCIDR").text())
	server, _ := netip.ParseAddr(k.spec.peek("kubeDNS", "serverIP").text()) // if it is set, it tells which
	switch {
	case network.Addr().Is6():
		return "fd00:5e4f:ce::/108"
	case err != nil || network.Bits() == 0 || fixed.Contains(server) || k.isRecent && !network.Contains(server):
		return fixed.String()
	}
	const widest, narrowest = 12, 32
	return netip.PrefixFrom(network.Masked().Addr(), min(max(network.Bits()+3, widest), narrowest)).String()
}

// importEtcd takes the clusters whose addresses are given, as a kops file has none.
func (k *kops) importEtcd() {
	list := k.spec.get("etcdClusters")
	var clusters []etcdCluster
	for _, item := range list.items() {
		cluster := etcdCluster{Name: item.get("name").text(), TLS: true}
		var missing []string
		for _, member := range item.get("etcdMembers").or(item.get("members")).items() {
			name := member.get("name").text()
			key := "etcd." + cluster.Name + "." + name
			if address, found := k.param(key); found {
				cluster.Members = append(cluster.Members, etcdMember{name, address})
			} else {
				missing = append(missing, "--param "+key+"=IP")
			}
		}
		switch {
		case len(cluster.Members) == 0:
			item.leaveOut("the file has no addresses for its members; to import it, give %s",
				cmp.Or(strings.Join(missing, " "), "it members"))
		case len(missing) > 0:
			item.fail("some members have no address: give %s", strings.Join(missing, " "))
		default:
			clusters = append(clusters, cluster)
		}
	}
	if len(clusters) > 0 {
		k.set(list, clusters, "spec", "etcdClusters")
	}
}

func (k *kops) listTheRest() {
	provider := k.spec.get("cloudProvider")
	var cloud string
	if provider.is(yaml.MappingNode) {
		cloud = strings.Join(provider.mapKeys(), ", ")
	} else {
		cloud = provider.text()
	}
	if cloud != "" && !strings.EqualFold(cloud, "scaleway") {
		consequence := "clusterctl manages none of its resources"
		if k.zone != "" {
			consequence = "clusterctl publishes records only in Scaleway DNS, where the zone " + k.zone + " must exist"
		}
		provider.note("the cloud is %s, but %s", cloud, consequence)
	}
	k.spec.get("addons").leaveOut("download these manifests and list them in spec.manifests")
	if k.zone != "" {
		k.spec.get("api").leaveOutRest()
	}
	// These were read for one fact each. The rest of them is left out like any other field.
	for _, key := range []string{"topology", "subnets", "nonMasqueradeCIDR"} {
		for _, node := range k.spec.peek(key).keys {
			delete(k.asked, node)
		}
	}
	k.spec.leaveOutRest()

	count := map[string]int{}
	for _, document := range k.others {
		count[cmp.Or(document.peek("kind").text(), "of no kind")]++
	}
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(count)) {
		kinds = append(kinds, fmt.Sprintf("%d %s", count[kind], kind))
	}
	if len(kinds) > 0 {
		k.others[0].leaveOut("other documents: %s", strings.Join(kinds, ", "))
	}
}
