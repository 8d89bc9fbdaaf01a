package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/tasks/kube/hosts"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/tasks/kube/redact"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// The TTL of a host name's records, and the bounds for one that an annotation asks for. They are those of dns.records.
const hostTTL, shortestTTL, longestTTL = 300, 60, 2_592_000

// addHosts adds the records for dns.hostsFrom. It must see every object, and the records that win over a host name.
func (b *build) addHosts() {
	spec := b.cluster.Spec.DNS
	if spec == nil || len(spec.HostsFrom) == 0 {
		return
	}
	var publishers []*kube.Manifest
	gateways := map[upup.Key]*kube.Manifest{}
	for _, task := range b.tasks {
		if m, ok := task.(*kube.Manifest); ok && m.Hook == nil {
			if kind := kubeapi.KindOf(m.Object); hosts.Publishes(spec.HostsFrom, kind) {
				publishers = append(publishers, m)
			} else if kind == hosts.GatewayKind() {
				gateways[kubeapi.AddressOf(placed(m))] = m
			}
		}
	}
	// The order of the spec must not decide which addon a shared name belongs to.
	slices.SortFunc(publishers, func(a, b *kube.Manifest) int { return cmp.Compare(a.Meta().Key, b.Meta().Key) })
	askers := map[string][]*kube.Manifest{}
	for _, m := range publishers {
		for _, name := range b.hostNames(m, gateways) {
			askers[name] = append(askers[name], m)
		}
	}
	for _, record := range b.records {
		if record.Type.IsAddress() {
			delete(askers, record.Name)
		}
	}
	keys := b.keys()
	for _, name := range slices.Sorted(maps.Keys(askers)) {
		b.addHost(name, askers[name], keys)
	}
}

// placed returns a copy of an object, in the namespace where it will be.
func placed(m *kube.Manifest) *unstructured.Unstructured {
	object := m.Desired()
	object.SetNamespace(cmp.Or(object.GetNamespace(), m.DefaultNamespace))
	return object
}

// withoutSecrets is placed, with the sensitive values hidden.
func withoutSecrets(m *kube.Manifest) *unstructured.Unstructured {
	object := placed(m)
	for _, path := range m.SensitivePaths() {
		nested.Replace(object.Object, path, func(string, any) any { return redact.Hidden })
	}
	return object
}

func hasSecretTarget(m *kube.Manifest) bool {
	return !slices.Equal(hosts.Targets(withoutSecrets(m)), hosts.Targets(m.Object))
}

// hostNames returns the names of an object that can be published. The object warns of the others.
func (b *build) hostNames(m *kube.Manifest, gateways map[upup.Key]*kube.Manifest) (names []string) {
	zones, public := b.cluster.Spec.DNS.AllZones(), withoutSecrets(m)
	namesIn := func(view func(*kube.Manifest) *unstructured.Unstructured) []string {
		return hosts.Names(view(m), func(key upup.Key) *unstructured.Unstructured {
			if gateways[key] == nil {
				return nil
			}
			return view(gateways[key])
		})
	}
	shown, secretTarget := namesIn(withoutSecrets), hasSecretTarget(m)
	for _, parent := range hosts.Parents(public) {
		secretTarget = secretTarget || gateways[parent.Gateway] != nil && hasSecretTarget(gateways[parent.Gateway])
	}
	warn := func(format string, arguments ...any) {
		if text := fmt.Sprintf(format, arguments...); !slices.Contains(m.Warnings, text) {
			m.Warnings = append(slices.Clip(m.Warnings), text)
		}
	}
	for _, text := range namesIn(placed) {
		name, err := dnsname.Name(text)
		inZone := err == nil && tasks.ZoneOf(zones, name, dnsname.A).Name != ""
		switch secret := secretTarget || !slices.Contains(shown, text); {
		case secret && inZone:
			b.report(fmt.Errorf("%s: %s has a sensitive value in a host name or its target, and DNS is public: write "+
				"it in plain text, or take %s out of dns.hostsFrom", m.Source, m.Meta().Key, m.Object.GetKind()))
			return nil
		case secret:
			warn("a host name that has a sensitive value in it is not published")
		case err != nil:
			warn("a host name is not published: %v", err)
		case !inZone:
			warn("the host name %s is in none of the spec's zones, so it is not published", name)
		case !v1.CanOwn(name):
			warn("the host name %s leaves no room for its ownership record, so it is not published", name)
		default:
			names = append(names, name)
		}
	}
	if _, ok := hosts.TTL(public); !ok && names != nil {
		warn("its ttl annotation is neither seconds nor a duration such as 5m, so the TTL is %d", hostTTL)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (b *build) addHost(name string, askers []*kube.Manifest, keys map[upup.Key]bool) {
	host := &tasks.Host{Name: name, Addon: askers[0].Addon}
	var ttl int64
	var others []string
	for _, m := range askers {
		object := withoutSecrets(m)
		host.Objects = append(host.Objects, m.Meta().Key)
		for _, parent := range hosts.Parents(object) {
			host.Gateways = append(host.Gateways, parent.Gateway)
		}
		if asked, _ := hosts.TTL(object); asked > 0 {
			ttl = min(asked, cmp.Or(ttl, asked))
		}
		if m.Addon != host.Addon {
			others = append(others, m.Addon)
		}
	}
	host.Gateways = slices.Compact(slices.Sorted(slices.Values(host.Gateways)))
	from, source := tasks.AddressSource{Host: host}, askers[0].Source
	reader := b.follow(from, source, func(key upup.Key) bool { return keys[key] })
	for _, kind := range dns.HostTypes(name, tasks.ZoneOf(b.cluster.Spec.DNS.AllZones(), name, dnsname.A).Name) {
		b.addRecord(&dns.RecordSet{
			Name: name, Type: kind, TTL: uint32(min(max(cmp.Or(ttl, hostTTL), shortestTTL), longestTTL)),
			From: from, ValuesFrom: reader, Addon: host.Addon, SharedWith: others, Source: source,
		})
	}
}
