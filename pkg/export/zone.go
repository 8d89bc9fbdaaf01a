package export

import (
	"fmt"
	"strings"
	"text/tabwriter"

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

// Zone returns the DNS records as a zone file. What that format cannot say becomes a comment.
func Zone(owner string, graph *upup.Graph) Output {
	out := Output{Name: "records.zone"}
	var text strings.Builder
	text.WriteString(header(";", owner))
	table := tabwriter.NewWriter(&text, 0, 0, 1, ' ', 0)
	started := false
	for _, task := range graph.Tasks() {
		record, ok := task.(*dns.RecordSet)
		if !ok {
			continue
		}
		if !started {
			started = true
			fmt.Fprintf(&text, zoneStart, record.Zone)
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
