package v1

import (
	"cmp"
	"net/netip"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// EtcdCluster is an etcd cluster that runs outside Kubernetes' control.
type EtcdCluster struct {
	Switch
	// Name is the etcd cluster's name, such as main or events.
	Name string `json:"name" required:"true"`
	// Members lists the servers of the etcd cluster.
	Members []EtcdMember `json:"members" required:"true"`
	// ClientPort is the port that clients connect to. It defaults to the port that kops uses for this name (main 4001,
	// events 4002, cilium 4003, leases 4004), and otherwise to 2379.
	ClientPort int32 `json:"clientPort" min:"1" max:"65535"`
	// PeerPort is the port on which the members talk to each other. It defaults to the port that kops uses for this
	// name (events 2381, cilium 2382, leases 2383), and otherwise to 2380.
	PeerPort int32 `json:"peerPort" min:"1" max:"65535"`
	// TLS says that the members speak TLS on both ports.
	TLS bool `json:"tls"`
	// Namespace is the namespace of the etcd cluster's Service, which is named etcd-NAME.
	Namespace string `json:"namespace" default:"kube-system"`
}

// EtcdMember is one etcd server.
type EtcdMember struct {
	Switch
	// Name is the member's name, such as a.
	Name string `json:"name" required:"true"`
	// Address is the member's IP address.
	Address netip.Addr `json:"address" required:"true"`
}

// ServiceName returns the name of the Service in front of the members.
func (e *EtcdCluster) ServiceName() string { return "etcd-" + e.Name }

// MemberName returns a member's DNS name in the named Kubernetes cluster, as kops spells it.
func (e *EtcdCluster) MemberName(member EtcdMember, cluster string) string {
	return "etcd" + e.suffix() + "-" + member.Name + ".internal." + cluster
}

// DiscoveryNames returns the names of the SRV records by which etcd's peers and clients find the members.
func (e *EtcdCluster) DiscoveryNames(cluster string) (peer, client string) {
	rest := e.suffix() + "._tcp.internal." + cluster
	if e.TLS {
		rest = "-ssl" + rest
	}
	return "_etcd-server" + rest, "_etcd-client" + rest
}

func (e *EtcdCluster) suffix() string {
	if e.Name == "main" {
		return ""
	}
	return "-" + e.Name
}

func (c *Cluster) setEtcdDefaults() {
	kopsPorts := map[string]struct{ client, peer int32 }{
		"main": {4001, 2380}, "events": {4002, 2381}, "cilium": {4003, 2382}, "leases": {4004, 2383},
	}
	for i := range c.Spec.EtcdClusters {
		etcd := &c.Spec.EtcdClusters[i]
		etcd.Name = canonicalName(etcd.Name)
		etcd.ClientPort = cmp.Or(etcd.ClientPort, kopsPorts[etcd.Name].client, 2379)
		etcd.PeerPort = cmp.Or(etcd.PeerPort, kopsPorts[etcd.Name].peer, 2380)
		for j := range etcd.Members {
			etcd.Members[j].Name = canonicalName(etcd.Members[j].Name)
		}
	}
}

func (c *Cluster) validateEtcd(at field.Field) {
	named := map[string]bool{}
	for i := range c.Spec.EtcdClusters {
		etcd, at := &c.Spec.EtcdClusters[i], at.Index(i)
		checkLabel(at.Child("name"), etcd.Name)
		checkLabel(at.Child("namespace"), etcd.Namespace)
		if longest := validation.DNS1123LabelMaxLength - len("_etcd-server-ssl-"); len(etcd.Name) > longest {
			at.Child("name").Errorf("is too long for the DNS names that are made from it: use at most %d characters",
				longest)
		}
		if named[etcd.Name] {
			at.Child("name").Errorf("there are two etcd clusters named %q: rename one", etcd.Name)
		}
		named[etcd.Name] = true
		if etcd.ClientPort == etcd.PeerPort {
			at.Child("peerPort").Errorf("%d is the client port too: use two ports", etcd.PeerPort)
		}
		c.validateMembers(at.Child("members"), etcd.Members)
	}
}

func (c *Cluster) validateMembers(at field.Field, members []EtcdMember) {
	const most = 100 // far above what etcd can use, and within one EndpointSlice
	if len(members) == 0 || len(members) > most {
		at.Errorf("has %d members: list from 1 to %d", len(members), most)
	}
	named, placed := map[string]bool{}, map[netip.Addr]bool{}
	for i, member := range members {
		name, address, ip := at.Index(i).Child("name"), at.Index(i).Child("address"), member.Address
		checkLabel(name, member.Name)
		if named[member.Name] {
			name.Errorf("there are two members named %q: rename one", member.Name)
		}
		switch {
		case placed[ip]:
			address.Errorf("%s is another member's address too: give each member its own", ip)
		case members[0].Address.IsValid() && ip.Is4() != members[0].Address.Is4():
			address.Errorf(
				"%s is not in the same IP family as the first member's address: use IPv4 or IPv6 for all members", ip)
		case !ip.IsGlobalUnicast() && (c.Spec.Kubernetes != nil || !ip.IsLoopback()):
			address.Errorf("other machines cannot reach a member at %s: give its address on the network", ip)
		default:
			checkTarget(address, ip.String())
		}
		named[member.Name], placed[ip] = true, true
	}
}

// etcdSets leaves out what a bad or repeated name would give: that has its own error.
func (c *Cluster) etcdSets(at field.Field) (sets []recordSet) {
	seen := map[[2]string]bool{}
	usable := func(cluster, name string) bool {
		repeated := seen[[2]string{cluster, name}]
		seen[[2]string{cluster, name}] = true
		return !repeated && len(validation.IsDNS1123Label(name)) == 0
	}
	for i := range c.Spec.EtcdClusters {
		etcd, at := &c.Spec.EtcdClusters[i], at.Index(i)
		if !usable("", etcd.Name) {
			continue
		}
		peer, client := etcd.DiscoveryNames(c.Metadata.Name)
		sets = append(sets, recordSet{at: at, name: peer, kind: dnsname.SRV}, recordSet{
			at: at, name: client, kind: dnsname.SRV,
		})
		for j, member := range etcd.Members {
			if usable(etcd.Name, member.Name) && member.Address.IsValid() {
				sets = append(sets, recordSet{
					at: at.Child("members").Index(j), name: etcd.MemberName(member, c.Metadata.Name),
					kind: dnsname.TypeFor(member.Address.String()),
				})
			}
		}
	}
	return sets
}
