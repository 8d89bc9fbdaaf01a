package importer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/importer/internal/zonefile"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

// The TTLs that Scaleway takes.
const shortestTTL, longestTTL = 60, 2_592_000

// ZoneFile imports a BIND file. The options' zone is for a file that names none, or picks a part of the one that it
// names.
func ZoneFile(file File, options Options) (*Result, error) {
	c, err := newConversion(options)
	if err != nil {
		return nil, err
	}
	zone, records, err := zonefile.Parse(file.Name, file.Data, c.Zone)
	if errors.Is(err, zonefile.ErrNoZone) {
		return nil, fmt.Errorf("%w: give it with --zone", err)
	} else if err != nil {
		return nil, err
	}
	if c.Zone = cmp.Or(c.Zone, zone); !slices.ContainsFunc(records, func(r zonefile.Record) bool {
		return dnsname.Within(r.Name, c.Zone)
	}) {
		return nil, fmt.Errorf("%s: no record of the file is in the zone %s: give the right one with --zone",
			file.Name, c.Zone)
	}

	read, notes := gather(file.Name, c.Zone, records)
	var inZone []dns.RecordSet
	var sets []dns.Listed
	byKey := map[upup.Key]*dns.Listed{}
	for _, set := range read {
		switch {
		case !dnsname.Within(set.Name, c.Zone):
			set.Obstacle = "it is outside the zone " + c.Zone
			sets = append(sets, *set)
		case set.Type.IsDNSSEC():
			set.Obstacle = "it is part of DNSSEC, and a server that signs the zone makes its own"
			sets = append(sets, *set)
		default: // Even what is left out can hide or mark others.
			inZone, byKey[set.Meta().Key] = append(inZone, set.RecordSet), set
		}
	}
	for _, set := range dns.List(c.Zone, cmp.Or(c.Name, noCluster), inZone) {
		if from := byKey[set.Meta().Key]; from != nil {
			set.Source, set.Obstacle = from.Source, cmp.Or(from.Obstacle, set.Obstacle)
		}
		sets = append(sets, set)
	}
	c.result.Notes = notes
	const nameServers = 2
	return c.finishZone(tasks.Zone{Name: c.Zone}, sets, func(taken []dns.Listed) int {
		return nameServers + countRecords(taken)
	})
}

// gather puts records into sets, each with one TTL that Scaleway takes. It says each note once, with its lines.
func gather(file, zone string, records []zonefile.Record) (sets []*dns.Listed, notes []string) {
	byKey, lines := map[upup.Key]*dns.Listed{}, map[string][]string{}
	for _, r := range records {
		ttl := min(max(r.TTL, shortestTTL), longestTTL)
		if ttl != r.TTL {
			r.Notes = append(r.Notes, fmt.Sprintf("the TTL becomes %d, the nearest that Scaleway takes", ttl))
		}
		set := &dns.Listed{
			RecordSet: dns.RecordSet{Zone: zone, Name: r.Name, Type: r.Type, TTL: ttl,
				Source: fmt.Sprintf("%s:%d", file, r.Line)},
		}
		if key := set.Meta().Key; byKey[key] == nil {
			byKey[key], sets = set, append(sets, set)
		} else if set = byKey[key]; set.TTL != ttl {
			set.TTL, r.Notes = ttl, append(r.Notes, zonefile.SeveralTTLs)
		}
		if value, err := dnsname.Value(r.Type, r.Value); err == nil && r.Type != dnsname.TXT {
			r.Value = value
		}
		set.Values, set.Obstacle = append(set.Values, r.Value), cmp.Or(set.Obstacle, r.Obstacle)
		if r.Obstacle != "" {
			continue
		}
		for _, note := range r.Notes {
			if lines[note] == nil {
				notes = append(notes, note)
			}
			lines[note] = append(lines[note], strconv.Itoa(r.Line))
		}
	}
	for _, set := range sets {
		slices.Sort(set.Values)
		set.Values = slices.Compact(set.Values)
	}
	for i, note := range notes {
		notes[i] = fmt.Sprintf("%s:%s: %s", file, strings.Join(slices.Compact(lines[note]), ","), note)
	}
	return sets, notes
}
