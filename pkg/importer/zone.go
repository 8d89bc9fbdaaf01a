package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/importer/internal/zonefile"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

const (
	// noCluster stands in where no cluster is named. It owns nothing: no real name ends so.
	noCluster = "cluster.invalid"
	// usualQuota is how many records Scaleway lets a zone hold, unless it was asked for more.
	usualQuota = 1000
)

// LiveZone imports a zone from its provider, which open returns. Adopting the result changes no record.
func LiveZone(
	ctx context.Context, zone tasks.Zone, open func(tasks.Zone) (dns.Provider, error), name string,
) (*Result, error) {
	c, err := newConversion(Options{Name: name, Zone: zone.Name})
	if err != nil {
		return nil, err
	}
	zone.Name = c.Zone
	target, err := dns.NewTarget(dns.Config{Zones: []tasks.Zone{zone}, Open: open, OwnerID: cmp.Or(c.Name, noCluster)})
	if err != nil {
		return nil, err
	}
	sets, err := target.List(ctx)
	if err != nil {
		return nil, err
	}
	return c.finishZone(zone, sets, func([]dns.Listed) int { return countRecords(sets) })
}

func countRecords(sets []dns.Listed) (n int) {
	for _, set := range sets {
		n += len(set.Values)
	}
	return n
}

// finishZone prints the sets that a spec can hold, and names the others. Held counts the records that the zone will
// have, without the ownership records that it is yet to get.
func (c *conversion) finishZone(
	zone tasks.Zone, sets []dns.Listed, held func(taken []dns.Listed) int,
) (*Result, error) {
	for i := range sets {
		sets[i].Obstacle = cmp.Or(sets[i].Obstacle, whyUnwritable(sets[i].RecordSet))
	}
	const batch = 100 // validation stops after so many mistakes, and would start over on the whole zone each time
	for some := range slices.Chunk(sets, batch) {
		if _, err := c.validSets(zone, some); err != nil {
			return nil, err
		}
	}
	taken, err := c.validSets(zone, sets)
	if err != nil {
		return nil, err
	}
	for _, set := range sets {
		if set.Obstacle != "" {
			c.result.LeftOut = append(c.result.LeftOut,
				strings.TrimPrefix(fmt.Sprintf("%s: %s %s: %s", set.Source, set.Name, set.Type, set.Obstacle), ": "))
		}
	}
	if total := held(taken) + len(taken); total > usualQuota && zone.Server == "" {
		c.note("with an ownership record for each set, the zone needs room for up to %d records: "+
			"if its quota is the usual %d, have Scaleway raise it, and set spec.dns.recordQuota", total, usualQuota)
	}
	c.result.Spec, err = printZone(c.Name, zone, taken)
	return &c.result, err
}

// whyUnwritable says why no spec gives exactly this set, or nothing.
func whyUnwritable(set dns.RecordSet) string {
	if !slices.Contains(dnsname.Types(), set.Type) {
		return zonefile.Unsupported
	}
	if _, err := dnsname.Name(set.Name); err != nil {
		return err.Error()
	}
	for _, text := range set.Values {
		switch value, err := dnsname.Value(set.Type, text); {
		case err != nil:
			return err.Error()
		case strings.ContainsRune(value, utf8.RuneError):
			return "its text is not UTF-8"
		case value != text:
			return "its text is in quotes of its own, which a spec would take off"
		}
	}
	return ""
}

// validSets gives an obstacle to each set that a spec's validation refuses, and returns those without one.
func (c *conversion) validSets(zone tasks.Zone, sets []dns.Listed) ([]dns.Listed, error) {
	for {
		var taken []dns.Listed
		var places []int
		for i, set := range sets {
			if set.Obstacle == "" {
				taken, places = append(taken, set), append(places, i)
			}
		}
		spec, err := printZone(cmp.Or(c.Name, noCluster), zone, taken)
		if err != nil {
			return nil, err
		}
		if _, err = v1.Load("the imported spec", spec); err == nil {
			return taken, nil
		}
		var mistakes interface{ Unwrap() []error }
		if !errors.As(err, &mistakes) {
			return nil, err
		}
		mended := false
		for _, err := range mistakes.Unwrap() {
			var i int
			mistake, _ := errors.AsType[v1.FieldError](err)
			if _, err := fmt.Sscanf(mistake.Path, "spec.dns.records[%d]", &i); err == nil {
				sets[places[i]].Obstacle, mended = fmt.Sprintf("a spec refuses its %s: %s",
					mistake.Path[strings.LastIndexByte(mistake.Path, '.')+1:], mistake.Message), true
			}
		}
		if !mended {
			return nil, err
		}
	}
}

// printZone prints a set on each line. Without a cluster's name, it prints only that part of a spec.
func printZone(cluster string, zone tasks.Zone, sets []dns.Listed) ([]byte, error) {
	type record struct {
		Name   string       `yaml:"name"`
		Type   dnsname.Type `yaml:"type"`
		TTL    uint32       `yaml:"ttl"`
		Values []string     `yaml:"values"`
	}
	records := &yaml.Node{Kind: yaml.SequenceNode}
	for _, set := range sets {
		var node yaml.Node
		if err := node.Encode(record{set.Name, set.Type, set.TTL, set.Values}); err != nil {
			return nil, err
		}
		node.Style, records.Content = yaml.FlowStyle, append(records.Content, &node)
	}
	var c conversion
	if cluster != "" {
		c.start(cluster, value{})
	}
	c.set(value{}, zone.Name, "spec", "dns", "zone")
	if zone.Server != "" {
		c.set(value{}, zone.Server, "spec", "dns", "rfc2136", "server")
		c.set(value{}, zone.Key, "spec", "dns", "rfc2136", "key")
	}
	c.set(value{}, records, "spec", "dns", "records")
	return c.print()
}
