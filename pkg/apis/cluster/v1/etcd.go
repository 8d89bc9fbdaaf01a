package v1

import "net/netip"

// EtcdCluster is an etcd cluster that runs outside Kubernetes' control.
type EtcdCluster struct {
	// Name is the etcd cluster's name, such as main or events.
	Name string `json:"name" required:"true"`
	// Members are its servers.
	Members []EtcdMember `json:"members" required:"true"`
}

// EtcdMember is one etcd server.
type EtcdMember struct {
	// Name is the member's name, such as a.
	Name string `json:"name" required:"true"`
	// Address is its IP address.
	Address netip.Addr `json:"address" required:"true"`
}

func (c *Cluster) setEtcdDefaults() {
	for i := range c.Spec.EtcdClusters {
		etcd := &c.Spec.EtcdClusters[i]
		etcd.Name = canonicalName(etcd.Name)
	}
}

func (c *Cluster) validateEtcd(at field) {
	for i, etcd := range c.Spec.EtcdClusters {
		checkLabel(at.index(i).child("name"), etcd.Name)
	}
}
