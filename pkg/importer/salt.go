package importer

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// salt is the import of a pillar of salt-formula-kubernetes.
type salt struct {
	*conversion
	common, master, addons value
	clusterDomain          string
}

// Salt imports pillars or reclass classes. They are merged, and a later one wins.
func Salt(files []File, options Options) (*Result, error) {
	c, err := newConversion(options)
	if err != nil {
		return nil, err
	}
	documents, err := c.documents(files...)
	if err != nil {
		return nil, err
	}
	root := value{c: c}
	for _, document := range documents {
		if strings.HasPrefix(document.peek("apiVersion").text(), "kops") {
			return nil, fmt.Errorf("%s is a kops file: use `clusterctl import kops %[1]s`", document.file)
		}
		root = root.under(pillarRoot(document))
	}
	c.references = &references{root: root, missing: map[string]bool{}}
	kubernetes := c.references.follow(root.peek("kubernetes"))
	if !kubernetes.is(yaml.MappingNode) {
		return nil, fmt.Errorf(
			"%s has nothing under the key kubernetes or parameters.kubernetes: is it the right file?", files[0].Name)
	}

	s := &salt{conversion: c, common: kubernetes.get("common"), master: kubernetes.get("master")}
	s.addons = s.master.get("addons").under(s.common.get("addons"))
	if s.master.peek("addons").exists() && s.common.peek("addons").exists() {
		s.addons.note("there are addons under master too; they are merged, and these win")
	}
	if !s.master.exists() && !s.addons.exists() {
		kubernetes.note("has no master and no addons, so the spec installs nothing; import the master's pillar")
	}
	s.importName()
	s.importAddonsAndCluster()

	for _, mapping := range []value{s.addons, s.common, s.master, kubernetes} {
		mapping.leaveOutRest()
	}
	root.peek("_param").dismiss()
	root.leaveOutRest()
	for _, document := range documents {
		document.peek("classes").leaveOut(
			"included classes are not read; to merge them, name their files before this one")
	}
	return c.finish()
}

// pillarRoot returns the mapping that holds the key kubernetes: the document, reclass's parameters,
// or the one minion in what `salt-call pillar.items --out yaml` prints.
func pillarRoot(document value) value {
	root := document
	names := document.names(func(*yaml.Node) bool { return true })
	if parameters := document.peek("parameters"); len(parameters.layers) > 0 || document.peek("classes").exists() {
		root = parameters
	} else if len(names) == 1 && !document.peek("kubernetes").exists() &&
		document.peek(names[0], "kubernetes").exists() {
		root = document.peek(names[0])
	}
	root.path = ""
	return root
}

func (s *salt) importName() {
	word := s.common.get("cluster_name")
	name := s.Name
	switch {
	case name != "":
		word.dismiss()
	case !word.exists() || strings.Trim(word.node().Value, ".") == "":
		word.fail("is not set: give the cluster's name with --name, as in --name prod.example.com")
	default:
		// Deployments are named like k8s_ha_calico, which DNS does not allow.
		name = strings.ReplaceAll(word.domain(), "_", "-")
		if s.Zone != "" && !strings.HasSuffix("."+name, "."+s.Zone) && name != "" {
			name += "." + s.Zone
		}
		word.note("the cluster is named %s, which marks all that it owns; --name gives it another name", name)
	}
	s.start(name, word)
	if s.Zone == "" {
		s.note("a pillar names no DNS zone, so the spec publishes no records; --zone adds the API's")
		return
	}
	s.setZone(name, s.Zone, word)
	s.note("the API's records are placeholders until you set api.addresses and api.internalAddresses")
}

func (s *salt) importAddonsAndCluster() {
	servers := s.findDNSServers()
	s.set(s.master, section{}, "spec", "kubernetes")
	s.setVersion(s.master.get("version"))
	domain := s.common.get("cluster_domain").or(s.common.get("kubernetes_cluster_domain"))
	s.clusterDomain = s.setClusterDomain(servers.cluster.get("domain").or(domain))
	domain.dismiss()
	zones := s.findZones(servers)

	// Cluster DNS needs an address, and so does the zone server that it forwards to.
	const key = "service_addresses"
	services := s.master.get(key)
	_, isGiven := s.Params[key]
	if isGiven || services.exists() ||
		servers.provider != "" && (!servers.cluster.peek("server").exists() || len(zones.names) > 0) {
		s.setServiceRange(services, s.require(services, key, "CIDR"), key)
	}
	s.importEtcd()
	s.importClusterDNS(servers)
	s.importZoneDNS(servers, zones)
	s.importExternalDNS(servers.external, zones)
	s.importDashboard()
	s.importMetrics()
}

// importEtcd takes the control plane's etcd. The formula's default port is that of the spec, 4001.
func (s *salt) importEtcd() {
	etcd := s.master.get("etcd")
	members := etcd.get("members")
	cluster := etcdCluster{Name: "main", TLS: etcd.get("ssl", "enabled").truth(false)}
	for i, member := range members.items() {
		name, _, _ := strings.Cut(strings.ReplaceAll(member.get("name").domain(), "_", "-"), ".")
		if name == "" {
			name = fmt.Sprintf("member-%d", i+1)
		}
		if port := member.get("port").number(); port != 0 {
			cluster.ClientPort = port
		}
		cluster.Members = append(cluster.Members, etcdMember{name, member.get("host").text()})
	}
	if len(cluster.Members) > 0 {
		s.offer(members, []etcdCluster{cluster}, "spec", "etcdClusters")
	}
	etcd.leaveOutRest()
}
