package v1

import "net/netip"

// API describes the API server's DNS records.
type API struct {
	Switch
	// PublicName is the API server's public name. It defaults to "api." and the cluster's name.
	PublicName string `json:"publicName"`
	// Addresses are published under the public name. Without them it gets a placeholder.
	Addresses []netip.Addr `json:"addresses"`
	// InternalAddresses are published under api.internal and kops-controller.internal.
	// Without them those get placeholders.
	InternalAddresses []netip.Addr `json:"internalAddresses"`
	// LoadBalancer says that a load balancer stands in front of the API server. It replaces addresses.
	LoadBalancer *LoadBalancer `json:"loadBalancer"`
}

// LoadBalancer is a load balancer in front of the API server.
type LoadBalancer struct {
	// Address is its IP address or host name.
	Address string `json:"address"`
	// UseForInternalAPI sends api.internal to it too.
	UseForInternalAPI bool `json:"useForInternalAPI"`
}

func (c *Cluster) setAPIDefaults() {
	c.Spec.API = ifEnabled(c.Spec.API)
	if api := c.Spec.API; api != nil && api.PublicName == "" {
		api.PublicName = "api." + c.Metadata.Name
	}
}

func (c *Cluster) validateAPI(at field) {
	if api := c.Spec.API; api != nil && api.LoadBalancer != nil && len(api.Addresses) > 0 {
		at.child("addresses").errorf("cannot be used with loadBalancer: remove one of them")
	}
}
