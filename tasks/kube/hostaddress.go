package kube

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/kube/hosts"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/marks"
	"github.com/clusterctl/clusterctl/upup"
)

// HostAddress reads where a host name is to lead: to the address of the Ingresses that ask for it, or of their Gateways
// if they are routes. It writes nothing. Its output is sorted, and never empty.
type HostAddress struct {
	unstored
	tasks.Host
	// After holds those of the objects and Gateways that are tasks.
	After  []upup.Key
	Source string
}

// Meta implements [upup.Task].
func (h *HostAddress) Meta() upup.Meta {
	return upup.Meta{
		Key: upup.Key("HostAddress/" + h.Name), Group: "host addresses", Addon: h.Addon, Source: h.Source,
		After: h.After,
	}
}

// Desired implements [Task].
func (h *HostAddress) Desired() *unstructured.Unstructured { return nil }

// queries names kinds and not objects, so that any number of host names share a few watches.
func (h *HostAddress) queries() (all []kubeapi.Query) {
	for _, key := range slices.Concat(h.Objects, h.Gateways) {
		kind := schema.ParseGroupKind(key.Type())
		query := kubeapi.Query{Resource: kubeapi.Resource{GroupVersionKind: kind.WithVersion("v1")}}
		if kind != hosts.GatewayKind() {
			query.Labels = marks.OwnerLabel
		}
		all = append(all, query)
	}
	return all
}

// sighting is an object as the run wants it and as it is. Either is nil if there is none.
type sighting struct {
	want, live *unstructured.Unstructured
	// stale is set if the live status is about to be replaced, and leftOut if the run will not make the object.
	stale, leftOut bool
}

// unknownAddress says which object has no address yet.
type unknownAddress struct{ error }

var errAllLeftOut = errors.New("no object that asks for the name is in the run")

// resolve returns the addresses that all the objects agree on.
func (h *HostAddress) resolve(see func(upup.Key) (sighting, error)) (agreed []string, _ error) {
	var first upup.Key
	for _, key := range h.Objects {
		object, err := see(key)
		if err != nil {
			return nil, err
		}
		addresses, err := h.addressesOf(key, object, see)
		switch {
		case object.leftOut && len(addresses) == 0:
		case err != nil:
			return nil, err
		case agreed == nil:
			first, agreed = key, addresses
		case !slices.Equal(agreed, addresses):
			return nil, fmt.Errorf("%s and %s both ask for %s, with different addresses (%s, and %s): "+
				"leave the name to one of them, or give it an entry in dns.records",
				first, key, h.Name, strings.Join(agreed, " "), strings.Join(addresses, " "))
		}
	}
	if agreed == nil {
		return nil, errAllLeftOut
	}
	return agreed, nil
}

func (h *HostAddress) addressesOf(
	key upup.Key, object sighting, see func(upup.Key) (sighting, error),
) ([]string, error) {
	if object.want == nil || object.leftOut && object.live == nil {
		return nil, unknownAddress{fmt.Errorf("%s does not exist", key)}
	}
	if kubeapi.KindOf(object.want) != hosts.RouteKind() {
		return object.addresses(string(key))
	}
	var all []string
	for _, parent := range hosts.Parents(object.want) {
		gateway, err := see(parent.Gateway)
		if err != nil {
			return nil, err
		}
		if !parent.Serves(gateway.want, h.Name) || object.live != nil && !object.stale && parent.Rejects(object.live) {
			continue
		}
		addresses, err := gateway.addresses(fmt.Sprintf("%s, which %s refers to,", parent.Gateway, key))
		if err != nil {
			return nil, err
		}
		all = append(all, addresses...)
	}
	if all == nil {
		return nil, unknownAddress{fmt.Errorf("no Gateway has accepted %s for %s", key, h.Name)}
	}
	return slices.Compact(slices.Sorted(slices.Values(all))), nil
}

// addresses returns those of an Ingress or a Gateway, canonical and sorted.
func (s sighting) addresses(name string) ([]string, error) {
	if s.want == nil {
		return nil, unknownAddress{fmt.Errorf("%s does not exist", name)}
	}
	texts := hosts.Targets(s.want)
	if len(texts) == 0 && s.live != nil && !s.stale {
		texts = hosts.Addresses(s.live)
	}
	if len(texts) == 0 {
		return nil, unknownAddress{fmt.Errorf("%s has no address yet", name)}
	}
	for i, text := range texts {
		var err error
		if texts[i], err = dnsname.Value(dnsname.TypeFor(text), text); err != nil {
			return nil, fmt.Errorf("%s has an address that no record can hold: %w", name, err)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(texts))), nil
}
