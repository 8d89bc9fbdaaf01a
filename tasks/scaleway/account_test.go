package scaleway_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	domain "github.com/scaleway/scaleway-sdk-go/api/domain/v2beta1"
	"github.com/scaleway/scaleway-sdk-go/scw"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/scaleway"
	"github.com/clusterctl/clusterctl/upup"
)

// tester is what *testing.T and *rapid.T share.
type tester interface {
	Helper()
	Context() context.Context
	Cleanup(func())
	Errorf(string, ...any)
	Fatalf(string, ...any)
}

// account is a zone, a cluster that manages it, and another party with the same key.
type account struct {
	t           tester
	dns         *sandbox.DNS
	api         *domain.API
	config      dns.Config
	credentials scaleway.Credentials
	zone        string
	quota       int
	paced       bool // whether the target keeps to its rate limit
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newAccount(t tester, zones ...string) *account {
	zones = append(zones, "example.com")
	d := must(sandbox.StartDNS(t.Context(), zones...))
	t.Cleanup(func() { _ = d.Close() })
	a := connect(t, scaleway.Credentials{AccessKey: d.AccessKey, SecretKey: d.SecretKey, APIURL: d.URL}, zones[0])
	a.dns = d
	return a
}

func connect(t tester, c scaleway.Credentials, zone string) *account {
	return &account{
		t: t, api: domain.NewAPI(must(scw.NewClient(scw.WithAPIURL(c.APIURL), scw.WithAuth(c.AccessKey, c.SecretKey)))),
		credentials: c, zone: must(dnsname.Host(zone)), config: dns.Config{OwnerID: "prod.example.com"},
	}
}

// set makes a task from "name type value|value", where the name is relative and @ is the apex.
func (a *account) set(line string) *dns.RecordSet {
	f := strings.SplitN(line, " ", 3)
	r := &dns.RecordSet{
		Zone: a.zone, Name: must(dnsname.Name(strings.TrimPrefix(f[0]+"."+a.zone, "@."))),
		Type: dnsname.Type(f[1]), TTL: 300,
	}
	if f[2] == "placeholder" {
		f[2], r.Placeholder, r.API = dns.PlaceholderAddress, true, true
	}
	r.Values = must(dnsname.Values(r.Type, strings.Split(f[2], "|")))
	return r
}

func (a *account) sets(lines ...string) []upup.Task {
	var tasks []upup.Task
	for _, line := range lines {
		tasks = append(tasks, a.set(line))
	}
	return tasks
}

func granting(consents ...upup.Consent) upup.PlanOptions {
	var options upup.PlanOptions
	for _, consent := range consents {
		options.Grants = append(options.Grants, upup.Grant{Consent: consent})
	}
	return options
}

func (a *account) provider() *scaleway.Provider {
	return must(scaleway.NewProvider(a.credentials, a.zone, a.quota))
}

func (a *account) target(provider dns.Provider) *dns.Target {
	config := a.config
	config.Zones, config.Open = []tasks.Zone{{Name: a.zone}}, func(tasks.Zone) (dns.Provider, error) {
		return provider, nil
	}
	return must(dns.NewTarget(config))
}

func (a *account) planTasks(options upup.PlanOptions, tasks []upup.Task, before ...upup.Binding) *upup.Plan {
	provider := a.provider()
	if !a.paced {
		scaleway.Unpace(provider)
	}
	target := a.target(provider)
	return must(upup.NewPlan(a.t.Context(), must(upup.NewGraph(tasks)), options,
		append(before, upup.Bind("dns", target, dns.BatchSize))...))
}

func (a *account) plan(lines ...string) *upup.Plan { return a.planTasks(granting(), a.sets(lines...)) }

// execute returns the error of each change that was not done, by its address.
func (a *account) execute(plan *upup.Plan) map[upup.Key]error {
	a.t.Helper()
	result, err := plan.Execute(a.t.Context(), upup.ExecuteOptions{Timeout: 2 * time.Minute})
	if err != nil || !plan.Evaluated() {
		a.t.Fatalf("cannot execute (%v):\n%s", err, summary(plan))
	}
	failures := map[upup.Key]error{}
	for _, outcome := range result.Outcomes {
		if outcome.State != upup.Done {
			failures[outcome.Step.Address] = outcome.Err
		}
	}
	return failures
}

// converge applies the tasks, and checks that the next plan is empty.
func (a *account) converge(options upup.PlanOptions, tasks []upup.Task) {
	a.t.Helper()
	if failures := a.execute(a.planTasks(options, tasks)); len(failures) > 0 {
		a.t.Fatalf("failed: %v", failures)
	}
	a.expect(a.planTasks(granting(), tasks))
}

func (a *account) apply(lines ...string) {
	a.t.Helper()
	a.converge(granting(), a.sets(lines...))
}

// summary has a line for each error, and for each step that changes or is refused.
func summary(plan *upup.Plan) string {
	var text strings.Builder
	for _, target := range plan.Targets {
		if target.Err != nil || target.Refusal != "" {
			fmt.Fprintf(&text, "%s: %v %s\n", target.Name, target.Err, target.Refusal)
		}
	}
	for _, step := range plan.Steps() {
		if step.Action == upup.NoOp && step.Err == nil && !step.Refused() && step.Warnings == nil {
			continue
		}
		address := strings.Replace(strings.TrimPrefix(string(step.Address), "DNSRecord/"), ".example.com", "", 1)
		fmt.Fprintf(&text, "%s %s", step.Action, address)
		for _, guard := range step.Guards {
			fmt.Fprintf(&text, " [%s: %s]", cmp.Or(string(guard.Consent), "never"), guard.Reason)
		}
		fmt.Fprintf(&text, " (%s) %q %q %v\n", step.Why, step.Effects, step.Warnings, step.Err)
	}
	return text.String()
}

// expect checks the plan's summary, one line for each want. In a want, "..." stands for any text.
func (a *account) expect(plan *upup.Plan, wants ...string) {
	a.t.Helper()
	lines := slices.Collect(strings.Lines(summary(plan)))
	if !slices.EqualFunc(lines, wants, func(line, want string) bool {
		for part := range strings.SplitSeq(want, "...") {
			var found bool
			if _, line, found = strings.Cut(line, part); !found {
				return false
			}
		}
		return true
	}) {
		a.t.Fatalf("the plan is:\n%s\nwant:\n%s", summary(plan), strings.Join(wants, "\n"))
	}
}

func (a *account) patch(changes ...*domain.RecordChange) {
	must(a.api.UpdateDNSZoneRecords(&domain.UpdateDNSZoneRecordsRequest{DNSZone: a.zone, Changes: changes,
		DisallowNewZoneCreation: true}))
}

func (a *account) add(records ...*domain.Record) {
	a.patch(&domain.RecordChange{Add: &domain.RecordChangeAdd{Records: records}})
}

func raw(line string) *domain.Record {
	f := strings.SplitN(line, " ", 3)
	return &domain.Record{Name: f[0], Type: domain.RecordType(f[1]), Data: f[2], TTL: 300}
}

// byHand adds records given as "name type data".
func (a *account) byHand(lines ...string) {
	for _, line := range lines {
		a.add(raw(line))
	}
}

func (a *account) deleteByHand(name string, kind domain.RecordType) {
	a.patch(&domain.RecordChange{
		Delete: &domain.RecordChangeDelete{IDFields: &domain.RecordIdentifier{Name: name, Type: kind}},
	})
}

// records returns all but the zone's own NS records.
func (a *account) records() []*domain.Record {
	list := must(a.api.ListDNSZoneRecords(&domain.ListDNSZoneRecordsRequest{
		DNSZone: a.zone,
	}, scw.WithAllPages()))
	return slices.DeleteFunc(list.Records, func(r *domain.Record) bool { return r.Name == "" && r.Type == "NS" })
}

// holds checks the zone's records. An ownership record is given by its name alone.
func (a *account) holds(want ...string) {
	a.t.Helper()
	var got []string
	for _, r := range a.records() {
		if strings.HasPrefix(r.Name, "_clusterctl-") {
			got = append(got, r.Name)
		} else {
			got = append(got, fmt.Sprint(cmp.Or(r.Name, "@"), " ", r.Type, " ", r.Data))
		}
	}
	if diff := gocmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		a.t.Fatalf("the zone (-want +got):\n%s", diff)
	}
}

// traffic returns the methods of the requests since it was last asked.
func (a *account) traffic() string {
	var methods []string
	for _, request := range a.dns.TakeRequests() {
		methods = append(methods, request.Method)
	}
	return strings.Join(methods, " ")
}

// behaviors are the answers to what is not known about Scaleway, several to a set.
func behaviors() map[string]sandbox.DNSBehavior {
	return map[string]sandbox.DNSBehavior{
		"likeliest": {},
		"lenient": {PartialBatches: true, Duplicates: "ignore", LongTXT: "split", MaxPageSize: 7,
			IgnoreMissingIDs: true, AllowCNAMEClash: true, EnclosingZone: true},
		"strict":    {Duplicates: "reject", LongTXT: "join", MaxPageSize: 50, RejectLargePages: true, MaxChanges: 12},
		"forgetful": {PartialBatches: true, Duplicates: "reject", DropComments: true, Respell: true, ShuffleTies: true},
	}
}

func underEachBehavior(t *testing.T, test func(*testing.T, *account, sandbox.DNSBehavior)) {
	t.Parallel()
	for name, behavior := range behaviors() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newAccount(t)
			a.dns.SetBehavior(behavior)
			test(t, a, behavior)
		})
	}
}
