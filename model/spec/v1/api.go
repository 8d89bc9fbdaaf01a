package v1

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/model/spec/v1/internal/field"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// API describes the API server's DNS records.
type API struct {
	Switch
	// PublicName is the API server's public name. It defaults to "api." and the cluster's name.
	PublicName string `json:"publicName"`
	// Addresses lists the IP addresses of the public name. Without them, the name gets a placeholder address.
	Addresses []netip.Addr `json:"addresses"`
	// AddressesFrom reads the addresses of the public name from the cluster. Use it instead of addresses.
	AddressesFrom *AddressesFrom `json:"addressesFrom"`
	// InternalAddresses lists the IP addresses of api.internal and kops-controller.internal. Without them, both names
	// get a placeholder address.
	InternalAddresses []netip.Addr `json:"internalAddresses"`
	// InternalAddressesFrom reads the internal addresses from the cluster. Use it instead of internalAddresses.
	InternalAddressesFrom *AddressesFrom `json:"internalAddressesFrom"`
	// LoadBalancer describes a load balancer in front of the API server. Use it instead of addresses.
	LoadBalancer *LoadBalancer `json:"loadBalancer"`
}

// AddressesFrom names where in the cluster an API name's addresses come from.
type AddressesFrom struct {
	// Nodes takes the addresses of the ready nodes.
	Nodes *Nodes `json:"nodes"`
}

func (a *AddressesFrom) nodes() *Nodes {
	if a == nil {
		return nil
	}
	return a.Nodes
}

// LoadBalancer is a load balancer in front of the API server.
type LoadBalancer struct {
	// Address is the load balancer's IP address or host name. Without it, the names that point to the load balancer get
	// no record.
	Address string `json:"address"`
	// UseForInternalAPI makes api.internal point to the load balancer too.
	UseForInternalAPI bool `json:"useForInternalAPI"`
}

// APIName is one DNS name of the control plane.
type APIName struct {
	Name string
	// Targets holds its IP addresses or its one host name, by record type. It is empty while they are not known.
	Targets map[dnsname.Type][]string
	// Field is the path of the field that gives the targets, or would.
	Field string
	// Nodes, if set, give the addresses in place of Targets.
	Nodes *Nodes
}

func (n APIName) isUnknown() bool { return len(n.Targets) == 0 && n.Nodes == nil }

// APINames returns the names that the api section asks for: the public one, api.internal and
// kops-controller.internal, less those that lead to a load balancer whose address the spec does not give.
func (c *Cluster) APINames() []APIName {
	api := c.Spec.API
	if api == nil || c.Spec.DNS == nil {
		return nil
	}
	var names []APIName
	add := func(name, key string, targets ...string) {
		next := APIName{Name: name, Targets: map[dnsname.Type][]string{}, Field: "spec.api." + key}
		for _, target := range targets {
			kind := dnsname.TypeFor(target)
			if kind == dnsname.CNAME && name == tasks.ZoneOf(c.Spec.DNS.AllZones(), name, kind).Name {
				kind = dnsname.ALIAS
			}
			next.Targets[kind] = append(next.Targets[kind], target)
		}
		names = addAPIName(names, next)
	}
	direct := func(name, key string, addresses []netip.Addr, from *AddressesFrom) {
		if nodes := from.nodes(); nodes != nil {
			names = addAPIName(names, APIName{Name: name, Field: "spec.api." + key + "From", Nodes: nodes})
			return
		}
		var targets []string
		for _, address := range addresses {
			targets = append(targets, address.String())
		}
		add(name, key, slices.Compact(slices.Sorted(slices.Values(targets)))...)
	}
	balanced := func(name string) {
		if api.LoadBalancer.Address != "" {
			add(name, "loadBalancer.address", api.LoadBalancer.Address)
		}
	}

	if api.LoadBalancer != nil {
		balanced(api.PublicName)
	} else {
		direct(api.PublicName, "addresses", api.Addresses, api.AddressesFrom)
	}
	if internal := "api.internal." + c.Metadata.Name; api.LoadBalancer != nil && api.LoadBalancer.UseForInternalAPI {
		balanced(internal)
	} else {
		direct(internal, "internalAddresses", api.InternalAddresses, api.InternalAddressesFrom)
	}
	direct("kops-controller.internal."+c.Metadata.Name, "internalAddresses", api.InternalAddresses,
		api.InternalAddressesFrom)
	return names
}

// addAPIName lets the public name be one of the internal ones, unless the two are given different targets.
func addAPIName(names []APIName, next APIName) []APIName {
	i := slices.IndexFunc(names, func(n APIName) bool { return n.Name == next.Name })
	switch {
	case i < 0:
	case names[i].isUnknown():
		names[i] = next
		return names
	case next.isUnknown() ||
		maps.EqualFunc(names[i].Targets, next.Targets, slices.Equal) && reflect.DeepEqual(names[i].Nodes, next.Nodes):
		return names
	}
	return append(names, next)
}

func (c *Cluster) setAPIDefaults() {
	c.Spec.API = ifEnabled(c.Spec.API)
	api := c.Spec.API
	if api == nil {
		return
	}
	api.PublicName = canonicalDNSName(cmp.Or(api.PublicName, "api."+c.Metadata.Name))
	api.AddressesFrom.nodes().setDefaults("ExternalIP")
	api.InternalAddressesFrom.nodes().setDefaults("InternalIP")
	if api.LoadBalancer != nil {
		api.LoadBalancer.Address = strings.TrimSpace(api.LoadBalancer.Address)
	}
}

func (c *Cluster) validateAPI(at field.Field) {
	api := c.Spec.API
	if api == nil {
		return
	}
	if dns := at.At("spec.dns"); !dns.IsSet() && c.Spec.DNS == nil && !c.usesGossip() {
		at.Errorf("asks for DNS records, but there is no spec.dns: add `dns: {zone: ZONE}`, or `dns: {type: None}` " +
			"to publish nothing")
	}
	if name := at.Child("publicName"); name.IsSet() && dnsname.IsWildcard(api.PublicName) {
		name.Errorf("%s is a wildcard: give one name", api.PublicName)
	}
	for key, addresses := range map[string][]netip.Addr{
		"addresses": api.Addresses, "internalAddresses": api.InternalAddresses,
	} {
		for i, address := range addresses {
			checkTarget(at.Child(key).Index(i), address.String())
		}
	}
	c.validateAddressesFrom(at, "addresses", api.AddressesFrom, len(api.Addresses))
	c.validateAddressesFrom(at, "internalAddresses", api.InternalAddressesFrom, len(api.InternalAddresses))
	if api.LoadBalancer == nil {
		return
	}
	if api.AddressesFrom != nil {
		at.Child("addressesFrom").Errorf("cannot be used with loadBalancer: remove one of them")
	}
	if len(api.Addresses) > 0 {
		at.Child("addresses").Errorf("cannot be used with loadBalancer: remove one of them")
	}
	if api.LoadBalancer.Address != "" {
		checkTarget(at.Child("loadBalancer.address"), api.LoadBalancer.Address)
	}
}

// validateAddressesFrom checks the field that stands in for the list of addresses under key.
func (c *Cluster) validateAddressesFrom(api field.Field, key string, from *AddressesFrom, listed int) {
	at := api.Child(key + "From")
	switch {
	case from == nil || at.IsRefused():
	case from.Nodes == nil:
		at.Child("nodes").Errorf("is required: write `nodes: {}` for the control-plane nodes")
	case listed > 0:
		at.Errorf("cannot be used with %s: remove one of them", key)
	default:
		from.Nodes.validate(at.Child("nodes"))
		if c.Spec.DNS != nil {
			c.needsKubernetes(at)
		}
	}
}

// checkTarget reports an IP address or a host name that no record can hold.
func checkTarget(at field.Field, target string) {
	if _, err := dnsname.Value(dnsname.TypeFor(target), target); err != nil {
		at.Errorf("%v", err)
	}
}

func (c *Cluster) apiSets(at field.Field) (sets []recordSet) {
	for _, api := range c.APINames() {
		at := at
		if api.Name == c.Spec.API.PublicName && at.Child("publicName").IsSet() {
			at = at.Child("publicName")
		}
		if len(api.Targets) == 0 {
			sets = append(sets, recordSet{at: at, name: api.Name, kind: dnsname.A})
		}
		if api.Nodes != nil {
			sets = append(sets, recordSet{at: at, name: api.Name, kind: dnsname.AAAA})
		}
		for _, kind := range slices.Sorted(maps.Keys(api.Targets)) {
			values, _ := dnsname.Values(kind, api.Targets[kind]) // a bad one has its own error
			sets = append(sets, recordSet{at, api.Name, kind, values})
		}
	}
	return sets
}
