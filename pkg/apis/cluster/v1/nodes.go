package v1

import (
	"cmp"

	"k8s.io/apimachinery/pkg/labels"
)

// AddressesFrom names where in the cluster an API name's addresses come from.
type AddressesFrom struct {
	// Nodes takes them from the ready nodes.
	Nodes *Nodes `json:"nodes"`
}

// Nodes picks the nodes whose addresses a record holds. With none ready, the last addresses stay.
type Nodes struct {
	// Selector is a label selector, as kubectl takes it, such as role=ingress. It defaults to the control-plane nodes.
	Selector string `json:"selector"`
	// AddressType picks among a node's addresses. It defaults to InternalIP under internalAddressesFrom, else to ExternalIP.
	AddressType string `json:"addressType" enum:"ExternalIP,InternalIP"`
}

func (a *AddressesFrom) nodes() *Nodes {
	if a == nil {
		return nil
	}
	return a.Nodes
}

func (n *Nodes) setDefaults(addressType string) {
	if n == nil {
		return
	}
	n.AddressType = cmp.Or(n.AddressType, addressType)
	if selector, err := labels.Parse(n.Selector); err == nil {
		// The label's value differs between installers.
		n.Selector = cmp.Or(selector.String(), "node-role.kubernetes.io/control-plane")
	}
}

func (n *Nodes) validate(at field) {
	if _, err := labels.Parse(n.Selector); err != nil {
		at.child("selector").errorf("%q is not a label selector: write it as for kubectl, such as role=ingress,zone!=b", n.Selector)
	}
}

// validateAddressesFrom checks the field that stands in for the list of addresses under key.
func (c *Cluster) validateAddressesFrom(api field, key string, from *AddressesFrom, listed int) {
	at := api.child(key + "From")
	switch {
	case from == nil || at.isRefused():
	case from.Nodes == nil:
		at.child("nodes").errorf("is required: write `nodes: {}` for the control-plane nodes")
	case listed > 0:
		at.errorf("cannot be used with %s: remove one of them", key)
	default:
		from.Nodes.validate(at.child("nodes"))
		if c.Spec.DNS != nil {
			c.needsKubernetes(at)
		}
	}
}
