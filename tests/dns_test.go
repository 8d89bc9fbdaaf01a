package tests

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/miekg/dns"
	"github.com/rogpeppe/go-internal/testscript"
	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"
	"github.com/scaleway/scaleway-sdk-go/scw"
	"sigs.k8s.io/yaml"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
)

func simulator(ts *testscript.TestScript) *sandbox.DNS {
	w := worldOf(ts)
	if w.dns == nil {
		ts.Fatalf("this needs `world dns` first")
	}
	return w.dns
}

func domainAPI(ts *testscript.TestScript) *domain.API {
	d := simulator(ts)
	client, err := scw.NewClient(scw.WithAPIURL(d.URL), scw.WithAuth(d.AccessKey, d.SecretKey))
	ts.Check(err)
	return domain.NewAPI(client)
}

// lookup prints a DNS answer as sorted lines of "TTL TYPE DATA", or else its response code.
func lookup(ts *testscript.TestScript, args []string) {
	if len(args) != 2 || dns.StringToType[args[1]] == 0 {
		ts.Fatalf("usage: lookup NAME TYPE")
	}
	client := dns.Client{Net: "tcp", Timeout: time.Minute}
	reply, _, err := client.Exchange(new(dns.Msg).SetQuestion(dns.Fqdn(args[0]), dns.StringToType[args[1]]),
		simulator(ts).Addr)
	ts.Check(err)
	var lines []string
	for _, answer := range reply.Answer {
		header := answer.Header()
		lines = append(lines, fmt.Sprintln(header.Ttl, dns.Type(header.Rrtype),
			strings.TrimPrefix(answer.String(), header.String())))
	}
	slices.Sort(lines)
	fmt.Fprint(ts.Stdout(), cmp.Or(strings.Join(lines, ""), dns.RcodeToString[reply.Rcode]+"\n"))
}

// record uses the API as another party would. Its requests are not counted.
func record(ts *testscript.TestScript, args []string) {
	const usage = "usage: record list|ids ZONE, record add|set ZONE NAME TYPE DATA [TTL], record delete ZONE NAME TYPE"
	if len(args) < 2 {
		ts.Fatalf(usage)
	}
	d, w := simulator(ts), worldOf(ts)
	w.dnsSeen = takeDNSRequests(ts)
	defer d.TakeRequests()
	api, verb, zone := domainAPI(ts), args[0], args[1]
	if verb == "list" || verb == "ids" {
		listRecords(ts, api, zone, verb == "ids")
		return
	}
	if len(args) < 4 {
		ts.Fatalf(usage)
	}
	set := &domain.RecordIdentifier{Name: strings.TrimPrefix(args[2], "@"), Type: domain.RecordType(args[3])}
	var records []*domain.Record
	if len(args) > 4 {
		ttl, err := strconv.ParseUint(append(args[5:], "300")[0], 10, 32)
		ts.Check(err)
		records = append(records, &domain.Record{Name: set.Name, Type: set.Type, Data: args[4], TTL: uint32(ttl)})
	}
	var change domain.RecordChange
	switch {
	case verb == "add" && records != nil:
		change.Add = &domain.RecordChangeAdd{Records: records}
	case verb == "set" && records != nil:
		change.Set = &domain.RecordChangeSet{IDFields: set, Records: records}
	case verb == "delete" && records == nil:
		change.Delete = &domain.RecordChangeDelete{IDFields: set}
	default:
		ts.Fatalf(usage)
	}
	_, err := api.UpdateDNSZoneRecords(&domain.UpdateDNSZoneRecordsRequest{
		DNSZone: zone, Changes: []*domain.RecordChange{&change},
	})
	ts.Check(err)
}

func listRecords(ts *testscript.TestScript, api *domain.API, zone string, withIDs bool) {
	list, err := api.ListDNSZoneRecords(&domain.ListDNSZoneRecordsRequest{DNSZone: zone}, scw.WithAllPages())
	ts.Check(err)
	var lines []string
	for _, r := range list.Records {
		line := fmt.Sprintf("%s %d %s %s", cmp.Or(r.Name, "@"), r.TTL, r.Type, r.Data)
		if withIDs {
			line += " " + r.ID
		}
		lines = append(lines, line+"\n")
	}
	slices.Sort(lines)
	fmt.Fprint(ts.Stdout(), strings.Join(lines, ""))
}

func dnsFault(ts *testscript.TestScript, args []string) {
	faults := make([]sandbox.DNSFault, len(args))
	for i, arg := range args {
		ts.Check(yaml.UnmarshalStrict([]byte(arg), &faults[i]))
	}
	simulator(ts).SetFaults(faults...)
}

func dnsBehave(ts *testscript.TestScript, args []string) {
	var behavior sandbox.DNSBehavior
	ts.Check(yaml.UnmarshalStrict([]byte(strings.Join(args, " ")), &behavior))
	simulator(ts).SetBehavior(behavior)
}
