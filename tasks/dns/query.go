package dns

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

// Listed is a record set that a zone holds. Its name and values are canonical where they have such a form.
type Listed struct {
	RecordSet
	// Obstacle says why the owner cannot adopt the set just as it is. It is empty if nothing is in the way.
	Obstacle string
}

// List returns the zone's record sets by name and type, ownership records included. It costs what Plan does.
func (t *Target) List(ctx context.Context) ([]Listed, error) {
	found, err := t.provider.Describe(ctx)
	if err != nil {
		return nil, err
	}
	z, err := t.read(ctx)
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
	for _, set := range z.sorted() {
		if set.exists() {
			listed = append(listed, Listed{*set.task(), z.obstacle(set, zones)})
		}
		if marks := set.ownershipRecords(set.foreignMarks...); marks.exists() {
			listed = append(listed, Listed{*marks.task(), "it is an ownership record of clusterctl"})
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

// Applied returns the record set at an address as Plan found it, or nil if it is not ours.
func (t *Target) Applied(_ tasks.Task, address upup.Key) tasks.Task {
	t.mu.Lock()
	defer t.mu.Unlock()
	rest := strings.TrimPrefix(string(address), address.Type()+"/")
	cut := strings.LastIndex(rest, "/")
	if t.planned == nil || cut < 0 {
		return nil
	}
	if set := t.planned.set(setKey{rest[:cut], dnsname.Type(rest[cut+1:])}); t.planned.owns(set) {
		return set.task()
	}
	return nil
}

// LastWritten tells, by the latest listing, what a run last wrote to a record set: a checksum of it, and whether that
// is what the task states. The checksum is empty if the set has no ownership record. Where the provider has not kept
// it, the live values stand in; without those, nothing says that a run wrote anything else.
func (t *Target) LastWritten(task tasks.Task) tasks.Written {
	t.mu.Lock()
	defer t.mu.Unlock()
	r, ok := task.(*RecordSet)
	if !ok || t.listed == nil {
		return tasks.Written{}
	}
	var checksum string
	set := t.listed.set(r.key())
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
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.planned == nil {
		return false, errNotPlanned
	}
	name, _ := before["name"].(string)
	kind, _ := before["type"].(string)
	return t.planned.set(setKey{name, dnsname.Type(kind)}).exists(), nil
}

// Check implements [tasks.Target].
func (t *Target) Check(_ context.Context, task tasks.Task, step *upup.Step) tasks.Health {
	r := task.(*RecordSet)
	health, reason := tasks.Health{Zone: r.Zone, Counted: true}, tasks.Mismatch(step)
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
