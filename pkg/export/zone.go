package export

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

// zoneStart holds what a DNS server insists on before it loads a zone.
const zoneStart = `$ORIGIN %s.

; Scaleway keeps the zone's own SOA and NS records. These stand in for them.
@ 1800 IN SOA ns0.dom.scw.cloud. hostmaster 1 10800 3600 604800 3600
@ 1800 IN NS ns0.dom.scw.cloud.
@ 1800 IN NS ns1.dom.scw.cloud.

`

// serverZoneStart is zoneStart for a zone on a name server.
const serverZoneStart = `$ORIGIN %s.

; The name server keeps the zone's own SOA and NS records. These stand in for them.
@ 1800 IN SOA ns.invalid. hostmaster 1 10800 3600 604800 3600
@ 1800 IN NS ns.invalid.

`

// Zones returns the DNS records as zone files: records.zone for the first zone, and records.ZONE.zone for each further
// one. What that format cannot say becomes a comment.
func Zones(owner string, zones []tasks.Zone, graph *upup.Graph) []Output {
	if len(zones) == 0 {
		zones = []tasks.Zone{{}}
	}
	var outputs []Output
	for _, zone := range zones {
		outputs = append(outputs, zoneFile(owner, zone, graph))
	}
	outputs[0].Name = "records.zone"
	return outputs
}

func zoneFile(owner string, zone tasks.Zone, graph *upup.Graph) Output {
	out := Output{Name: "records." + zone.Name + ".zone"}
	var text strings.Builder
	text.WriteString(header(";", owner))
	table := tabwriter.NewWriter(&text, 0, 0, 1, ' ', 0)
	start := zoneStart
	if zone.Server != "" {
		start = serverZoneStart
	}
	for _, task := range graph.Tasks() {
		record, ok := task.(*dns.RecordSet)
		if !ok || record.Zone != zone.Name {
			continue
		}
		if start != "" {
			fmt.Fprintf(&text, start, zone.Name)
			start = ""
		}
		_, _ = table.Write([]byte(out.zoneLines(record))) // it ends in a strings.Builder
	}
	_ = table.Flush()
	out.Data = []byte(text.String())
	return out
}

func (o *Output) zoneLines(record *dns.RecordSet) string {
	start := fmt.Sprintf("%s.\t%d\tIN\t%s\t", record.Name, record.TTL, record.Type)
	var remark string
	switch key := record.Meta().Key; {
	case record.From.Host != nil && record.Type != dnsname.A:
		return ""
	case record.From.Host != nil:
		return fmt.Sprintf("; %s.\t%d\tIN\t\t(known after apply) from %s\n", record.Name, record.TTL,
			record.From.Host.Objects[0])
	case record.ValuesFrom != "":
		o.Notes = append(o.Notes, fmt.Sprintf("%s is commented out: its values come from %s", key, record.ValuesFrom))
		return fmt.Sprintf("; %s(known after apply) from %s\n", start, record.ValuesFrom)
	case record.Type == dnsname.ALIAS:
		o.Notes = append(o.Notes, fmt.Sprintf("%s is commented out: zone files have no ALIAS type", key))
		start = "; " + start
	case record.Placeholder:
		remark = " ; placeholder"
	}
	var lines strings.Builder
	for _, value := range record.Values {
		lines.WriteString(start + dnsname.ZoneFileValue(record.Type, value) + remark + "\n")
	}
	return lines.String()
}
