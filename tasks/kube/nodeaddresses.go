package kube

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/internal/notready"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// nodeGrace is how long an address outlasts its node's readiness, so that a node that flaps changes no record.
const nodeGrace = 30 * time.Second

// NodeAddresses reads the IP addresses of some nodes. It writes nothing and waits for nothing. Its output is sorted,
// and may be empty. It holds the ready nodes' addresses and, followed by " (not ready)", those of the nodes whose Ready
// condition took another status in the last 30 seconds.
type NodeAddresses struct {
	unstored
	// Selector is a label selector, as kubectl takes it.
	Selector string
	// AddressType is ExternalIP or InternalIP.
	AddressType string
	Source      string
}

// Meta implements [upup.Task].
func (n *NodeAddresses) Meta() upup.Meta {
	return upup.Meta{Key: upup.Key("NodeAddresses/" + n.AddressType + "/" + n.Selector),
		Group: "node addresses", Source: n.Source}
}

// Desired implements [Task].
func (n *NodeAddresses) Desired() *unstructured.Unstructured { return nil }

func (n *NodeAddresses) queries() []kubeapi.Query { return []kubeapi.Query{n.query()} }

func (n *NodeAddresses) query() kubeapi.Query {
	return kubeapi.Query{Resource: kubeapi.Nodes(), Labels: n.Selector}
}

func (n *NodeAddresses) read(ctx context.Context, reader *kubeapi.Client) (output, warnings []string, err error) {
	output = []string{} // nil would mean that it is not known yet
	matches := false
	_, err = reader.List(ctx, n.query(),
		func(node *unstructured.Unstructured) {
			matches = true
			addresses := n.addressesOf(node)
			if len(addresses) == 0 {
				warnings = append(warnings,
					fmt.Sprintf("the node %s has no %s, so it is left out", node.GetName(), n.AddressType))
			}
			ready := nested.Item(nested.List(node.Object, "status", "conditions"), "type", "Ready")
			// Zero if it does not tell.
			switch since, _ := time.Parse(time.RFC3339, nested.String(ready, "lastTransitionTime")); {
			case ready["status"] == "True":
				output = append(output, addresses...)
			case time.Since(since) < nodeGrace:
				for _, address := range addresses {
					output = append(output, notready.Mark(address))
				}
			}
		})
	if err != nil {
		return nil, nil, fmt.Errorf("listing the nodes: %w", kubeapi.Explain(err))
	}
	if !matches {
		warnings = []string{"no node matches the selector"}
	}
	slices.Sort(output)
	return slices.Compact(output), warnings, nil
}

func (n *NodeAddresses) addressesOf(node *unstructured.Unstructured) (addresses []string) {
	for _, entry := range nested.Maps(node.Object, "status", "addresses") {
		if address, err := netip.ParseAddr(nested.String(entry, "address")); err == nil &&
			entry["type"] == n.AddressType {
			addresses = append(addresses, address.Unmap().String())
		}
	}
	return addresses
}
