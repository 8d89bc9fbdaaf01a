package run

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/kube/hosts"
	"github.com/clusterctl/clusterctl/tasks/rfc2136"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/printable"
)

// shownRecords is how many record sets a message names.
const shownRecords = 10

func openDNS(r *run, config tasks.Config) (_ tasks.Target, err error) {
	r.dns, err = dns.NewTarget(dns.Config{
		Zones: r.spec.Cluster.Spec.DNS.AllZones(), Open: r.providers(), OwnerID: config.OwnerID,
		Scope: r.scope.Scope, Prior: tasks.Filter[*dns.RecordSet](config.Prior),
		Disowns: r.Mode == ModeDisown, Disown: config.Disown,
	})
	return r.dns, err
}

// DNSProviders returns a function that gives each zone its provider. It reads the credentials that are not given, and
// sends no request.
func DNSProviders(given *scaleway.Credentials) func(tasks.Zone) (dns.Provider, error) {
	var account *scaleway.Provider
	return func(zone tasks.Zone) (_ dns.Provider, err error) {
		var credentials scaleway.Credentials
		switch {
		case zone.Server != "":
			key, err := rfc2136.LoadKey(zone.Key)
			return rfc2136.NewProvider(zone.Name, zone.Server, key), err
		case account != nil:
			return account.ForZone(zone.Name, zone.RecordQuota), nil
		case given != nil:
			credentials = *given
		default:
			if credentials, err = scaleway.LoadCredentials(); err != nil {
				return nil, err
			}
		}
		account, err = scaleway.NewProvider(credentials, zone.Name, zone.RecordQuota)
		return account, err
	}
}

// publishesHosts reports whether addons have records, so that a run for some of them needs the DNS target too.
func (r *run) publishesHosts() bool {
	section := r.spec.Cluster.Spec.DNS
	return section != nil && len(section.HostsFrom) > 0
}

// reviewDNS adds to a plan what takes both targets to know.
func (r *run) reviewDNS(ctx context.Context, plan *upup.Plan) {
	unread := r.dns == nil || plan.Target(DNS).Err != nil
	for _, step := range plan.Target(Kubernetes).Steps {
		if len(step.Releases) > 0 && r.spec.Cluster.Spec.DNS != nil {
			step.Effects = append(step.Effects, r.recordsAt(step.Releases, unread))
		}
		if step.Action == upup.Delete && r.dns != nil && unread &&
			hosts.Publishes(r.spec.Cluster.Spec.DNS.HostsFrom, schema.ParseGroupKind(step.Address.Type())) {
			step.Err = errors.New("the records of its host names must be deleted first, and a zone could not be read")
		}
	}
	if r.kube != nil && r.Mode != ModeRepair && (r.dns != nil || r.Mode == ModeDelete) {
		for _, zone := range r.kube.Zones() {
			if !slices.ContainsFunc(r.spec.Cluster.Spec.DNS.AllZones(), zone.Is) {
				plan.Warnings = append(plan.Warnings, r.reviewFormerZone(ctx, zone)...)
			}
		}
	}
}

func (r *run) recordsAt(addresses []string, unread bool) string {
	var records []string
	if r.dns != nil {
		records = r.dns.PointingAt(addresses)
	}
	switch {
	case len(records) > 0:
		return "these records point at that address: " + printable.List(records, 10*shownRecords)
	case unread:
		return "this run has not read every zone, so it cannot tell which records point at that address"
	default:
		return "no record in the spec's zones points at that address"
	}
}

// reviewFormerZone warns of our records in a zone that the spec no longer has. A zone without any is forgotten.
func (r *run) reviewFormerZone(ctx context.Context, zone tasks.Zone) []string {
	remedy := "To delete them, list the zone in dns.zones for one more update"
	if section := r.spec.Cluster.Spec.DNS; section == nil || r.Mode == ModeDelete ||
		slices.ContainsFunc(section.AllZones(), func(z tasks.Zone) bool { return z.Name == zone.Name }) {
		remedy = "To delete them, run delete on a copy of the spec that names only that zone and has no " +
			"kubernetes section"
	}
	if r.dns == nil {
		return []string{
			fmt.Sprintf("this cluster's records were in the zone %s, where they stay. %s", zone.Name, remedy),
		}
	}
	target, err := dns.NewTarget(dns.Config{
		Zones: []tasks.Zone{zone}, Open: r.providers(), OwnerID: r.spec.Cluster.Spec.OwnerID,
	})
	var sets []dns.Listed
	if err == nil {
		sets, err = target.List(ctx)
	}
	if _, gone := errors.AsType[*dns.NoZoneError](err); err != nil && !gone {
		return []string{fmt.Sprintf(
			"the zone %s is no longer in the spec, but may still have records of this cluster: %v",
			zone.Name, err)}
	}
	var owned []string
	for _, set := range sets {
		if set.Owned {
			owned = append(owned, string(set.Meta().Key))
		}
	}
	if owned == nil {
		r.vacated = append(r.vacated, zone)
		return nil
	}
	return []string{fmt.Sprintf("the zone %s is no longer in the spec, but still has records of this cluster: %s. %s",
		zone.Name, printable.List(owned, shownRecords), remedy)}
}

// zonesToRemember returns the zones in which the cluster may have records, as far as the run has come.
func (r *run) zonesToRemember(remembered []tasks.Zone) (zones []tasks.Zone) {
	own := r.spec.Cluster.Spec.DNS.AllZones()
	for _, zone := range own {
		if r.dns == nil || r.dns.MayHaveRecords(zone.Name, slices.ContainsFunc(remembered, zone.Is)) {
			zones = append(zones, zone)
		}
	}
	for _, zone := range remembered {
		if !slices.ContainsFunc(own, zone.Is) && !slices.Contains(r.vacated, zone) {
			zones = append(zones, zone)
		}
	}
	return zones
}
