package dns

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

// Listed is a record set that a zone holds. Its name and values are canonical where they have such a form.
type Listed struct {
	RecordSet
	// Owned is set if the set is the owner's already.
	Owned bool
	// Obstacle says why the owner cannot adopt the set just as it is. It is empty if nothing is in the way.
	Obstacle string
}

// List returns the first zone's record sets by name and type, ownership records included.
func (t *Target) List(ctx context.Context) ([]Listed, error) {
	found, err := t.zones[0].provider.Describe(ctx)
	if err != nil {
		return nil, err
	}
	z, err := t.zones[0].read(ctx)
	if err != nil {
		return nil, err
	}
	return z.list(found.Subzones), nil
}

// List is [Target.List] for a zone that is kept elsewhere, such as in a file.
func List(zone, ownerID string, sets []RecordSet) []Listed {
	var records []Record
	for _, set := range sets {
		for _, value := range set.Values {
			records = append(records, set.record(value))
		}
	}
	return newZone(zone, ownerID, records).list(nil)
}

func (z *zone) list(zones map[string]bool) (listed []Listed) {
	for _, set := range z.sorted {
		if set.exists() {
			listed = append(listed, Listed{*set.task(), z.owns(set), z.obstacle(set, zones)})
		}
		if marks := set.ownershipRecords(set.foreignMarks...); marks.exists() {
			listed = append(listed, Listed{*marks.task(), false, "it is an ownership record of clusterctl"})
		}
	}
	return listed
}

func (z *zone) obstacle(set *liveSet, zones map[string]bool) string {
	foreign, subzone := z.whyForeign(set), z.subzoneOver(set.setKey, zones)
	occluded := z.whyOccluded(set.setKey, func(key setKey) []string { return z.set(key).values() })
	switch values := set.values(); {
	case foreign != "":
		return foreign
	case set.marked() && (set.hasAPIRole() || isUsualAPIName(set.setKey, z.owner)):
		return "it is one of this cluster's API records, which spec.api gives"
	case set.addon() != "":
		return "it is a host name of addon " + set.addon() + ", which dns.hostsFrom gives"
	case subzone != "":
		return fmt.Sprintf("the subzone %s shadows this name", subzone)
	case occluded != "":
		return occluded
	case len(z.named[set.name]) > 1 && z.set(setKey{set.name, dnsname.CNAME}).exists():
		return "its name has a CNAME beside other data, which DNS forbids"
	case len(slices.Compact(values)) < len(set.records):
		return "it has a value twice, and adopting it would delete one"
	case len(set.valueEdits(set.task())) > 0:
		return "its records differ in TTL, and adopting it would give them all the same"
	}
	return ""
}

// planned returns the sets with a key, one for each zone that Plan could read.
func (t *Target) planned(key setKey) iter.Seq2[*zone, *liveSet] {
	return func(yield func(*zone, *liveSet) bool) {
		for _, z := range t.zones {
			if z.planner != nil && !yield(z.planner.zone, z.planner.zone.set(key)) {
				return
			}
		}
	}
}

// Applied returns the record set at an address as Plan found it, or nil if it is not ours.
func (t *Target) Applied(wanted tasks.Task, address upup.Key) tasks.Task {
	key := keyOf(address)
	r, _ := wanted.(*RecordSet)
	if r != nil {
		key = r.key()
	}
	for z, set := range t.planned(key) {
		if z.owns(set) && r != nil && r.From.Host != nil {
			return r // Its values may have changed, but not where they come from.
		} else if z.owns(set) {
			return set.task()
		}
	}
	return nil
}

// PointingAt returns the addresses of the record sets, whoever owns them, that have one of the IP addresses or host
// names as a value.
func (t *Target) PointingAt(targets []string) (addresses []string) {
	for _, z := range t.zones {
		if z.planner == nil {
			continue
		}
		for _, set := range z.planner.zone.sorted {
			if set.kind.IsAddress() && slices.ContainsFunc(targets, func(target string) bool {
				value, err := dnsname.Value(set.kind, target)
				return err == nil && contains(set.values(), value)
			}) {
				addresses = append(addresses, string(set.address()))
			}
		}
	}
	return addresses
}

// MayHaveRecords reports whether a zone has records of ours, or is about to. If the zone could not be read, it returns
// what was known before. It may be called while the plan is executed.
func (t *Target) MayHaveRecords(name string, before bool) bool {
	z := t.zone(name)
	listed := z.listed.Load()
	if listed == nil {
		return before
	}
	return z.wanted || slices.ContainsFunc(listed.sorted, (*liveSet).marked)
}

// LastWritten tells, by the latest listing, what a run last wrote to a record set: a checksum of it, and whether that
// is what the task states. The checksum is empty if the set has no ownership record. Where the provider has not kept
// it, the live values stand in; without those, nothing says that a run wrote anything else.
func (t *Target) LastWritten(task tasks.Task) tasks.Written {
	r, ok := task.(*RecordSet)
	if !ok || t.zone(r.Zone).listed.Load() == nil {
		return tasks.Written{}
	}
	var checksum string
	set := t.zone(r.Zone).listed.Load().set(r.key())
	switch {
	case !set.marked():
		return tasks.Written{}
	case set.exists():
		checksum = cmp.Or(set.lastChecksum(), set.task().checksum())
	default:
		checksum = cmp.Or(set.lastChecksum(), r.checksum())
	}
	return tasks.Written{Checksum: checksum, AsWanted: checksum == r.checksum()}
}

// Exists reports whether the record set that a step's Before describes was in the zone when Plan listed it, whoever
// owns it now.
func (t *Target) Exists(_ context.Context, before upup.Document) (bool, error) {
	name, _ := before["name"].(string)
	kind, _ := before["type"].(string)
	key := setKey{name, dnsname.Type(kind)}
	z := t.zone(t.config.zoneOf(key))
	if z.planner == nil {
		return false, errNotPlanned
	}
	return z.planner.zone.set(key).exists(), nil
}

// Check implements [tasks.Target].
func (t *Target) Check(_ context.Context, task tasks.Task, step *upup.Step) tasks.Health {
	r := task.(*RecordSet)
	health, reason := tasks.Health{Zone: r.Zone, Counted: true}, tasks.Mismatch(step)
	switch host := r.From.Host; {
	case t.zone(r.Zone).planner == nil || !t.config.Scope.Includes(r.Addon) && r.Addon != "":
		return tasks.Health{}
	case host != nil && step.After == nil && reason == "":
		return tasks.Health{Zone: r.Zone} // The name needs no record of this type.
	case host != nil && len(step.Unknown) > 0:
		reason = string(host.Objects[0]) + " has no address yet"
	}
	if r.FromNodes && reason == "" && !step.Ignored && len(step.Warnings) > 0 {
		reason = step.Warnings[0] // It stays only because no node gives it values.
	} else if r.FromNodes && reason == "" && step.Before["type"] != string(r.Type) {
		return tasks.Health{Zone: r.Zone} // The name has no address of this family, and needs none.
	}
	if step.Before["placeholder"] == true && (r.Placeholder || r.FromNodes) {
		health.Placeholder = r.Name
	} else if !step.Ignored {
		health.Problem = reason
	}
	return health
}
