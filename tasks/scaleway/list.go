package scaleway

import (
	"context"
	"errors"
	"fmt"
	"slices"

	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"

	"github.com/clusterctl/clusterctl/pkg/dnsname"
)

// Listed is a record set that a zone holds. Its name and values are canonical where they have such a form.
type Listed struct {
	DNSRecord
	// Obstacle says why the owner cannot adopt the set just as it is. It is empty if nothing is in the way.
	Obstacle string
}

// List returns the zone's record sets by name and type, companions included. It costs what Plan does.
func (t *Target) List(ctx context.Context) ([]Listed, error) {
	found, zones, err := t.find(ctx)
	if err != nil {
		return nil, err
	}
	if found == nil {
		return nil, errors.New("this Scaleway account has no such zone")
	}
	z, err := t.read(ctx)
	if err != nil {
		return nil, err
	}
	return z.list(t.owner, zones), nil
}

// List is [Target.List] for a zone that is kept elsewhere, such as in a file.
func List(zone, ownerID string, sets []DNSRecord) []Listed {
	var records []*domain.Record
	for _, set := range sets {
		for _, value := range set.Values {
			records = append(records, set.apiRecord(value))
		}
	}
	return newZone(zone, ownerID, records).list(ownerID, nil)
}

func (z *zone) list(owner string, zones map[string]bool) (listed []Listed) {
	for _, set := range z.sorted() {
		if set.exists() {
			listed = append(listed, Listed{*set.task(z.name), z.obstacle(set, owner, zones)})
		}
		if marks := slices.Concat(set.marks, set.foreignMarks); len(marks) > 0 {
			companions := recordSet{setKey: setKey{set.companionName(), dnsname.TXT}, records: marks}
			listed = append(listed, Listed{*companions.task(z.name), "it is an ownership record of clusterctl"})
		}
	}
	return listed
}

func (z *zone) obstacle(set *recordSet, owner string, zones map[string]bool) string {
	foreign, subzone := z.whyForeign(set), z.subzoneOver(set.setKey, zones)
	occluded := z.whyOccluded(set.setKey, func(key setKey) []string { return z.set(key).values() })
	switch values := set.values(); {
	case foreign != "":
		return foreign
	case set.marked() && (set.hasAPIRole() || isUsualAPIName(set.setKey, owner)):
		return "it is one of this cluster's API records, which spec.api gives"
	case subzone != "":
		return fmt.Sprintf("the subzone %s shadows this name", subzone)
	case occluded != "":
		return occluded
	case len(z.named[set.name]) > 1 && z.set(setKey{set.name, dnsname.CNAME}).exists():
		return "its name has a CNAME beside other data, which DNS forbids"
	case len(slices.Compact(values)) < len(set.records):
		return "it has a value twice, and adopting it would delete one"
	case len(set.valueEdits(set.task(z.name))) > 0:
		return "its records differ in TTL, and adopting it would give them all the same"
	}
	return ""
}
