package sandbox_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/miekg/dns"

	"github.com/clusterctl/clusterctl/pkg/sandbox"
)

const recordsPath = zonesPath + "/example.com/records"

// adding returns a request that adds records given as "name type data".
func adding(records ...string) string {
	var changes []string
	for _, record := range records {
		f := strings.SplitN(record, " ", 3)
		changes = append(changes, fmt.Sprintf(`{"add": {"records": [{"name": %q, "type": %q, "data": %q, "ttl": 60}]}}`,
			f[0], f[1], f[2]))
	}
	return `{"changes": [` + strings.Join(changes, ",") + `]}`
}

func stored(t *testing.T, d *sandbox.DNS) (lines []string) {
	_, answer := send(t, d, http.MethodGet, recordsPath, "")
	for _, r := range objects(answer, "records") {
		if !isDefaultNS(r) {
			lines = append(lines, fmt.Sprint(r["name"], " ", r["type"], " ", r["data"]))
		}
	}
	return lines
}

func TestDNSBehaviorsAndFaults(t *testing.T) {
	const one, two, bad = "a A 192.0.2.1", "b A 192.0.2.2", "c A nonsense"
	x255 := strings.Repeat("x", 255)
	type behavior = sandbox.DNSBehavior
	for name, test := range map[string]struct {
		behavior behavior
		fault    sandbox.DNSFault
		request  string
		status   int
		want     []string
	}{
		"atomic": {request: adding(one, bad, two), status: 400},
		"partial": {behavior: behavior{PartialBatches: true}, request: adding(one, bad, two), status: 400,
			want: []string{one}},
		"batch limit":      {behavior: behavior{MaxChanges: 1}, request: adding(one, two), status: 400},
		"duplicate copied": {request: adding(one, one), status: 200, want: []string{one, one}},
		"duplicate ignored": {behavior: behavior{Duplicates: "ignore"}, request: adding(one, one), status: 200,
			want: []string{one}},
		"duplicate refused": {behavior: behavior{Duplicates: "reject"}, request: adding(one, one), status: 409},
		"long text kept": {request: adding(`a TXT "` + x255 + `" "y"`), status: 200,
			want: []string{`a TXT "` + x255 + `" "y"`}},
		"long text split": {behavior: behavior{LongTXT: "split"}, request: adding("a TXT " + x255 + "y"), status: 200,
			want: []string{`a TXT "` + x255 + `" "y"`}},
		"long text joined": {behavior: behavior{LongTXT: "join"}, request: adding(`a TXT "` + x255 + `" "y"`),
			status: 200, want: []string{`a TXT "` + x255 + `y"`}},
		"long text refused": {behavior: behavior{LongTXT: "reject"}, request: adding("a TXT " + x255 + "y"),
			status: 400},
		"ends of text lost": {request: adding(`@ TXT  say "hi" `), status: 200, want: []string{` TXT "say \"hi"`}},
		"relative target":   {request: adding("a MX 5 Mail"), status: 200, want: []string{"a MX 5 mail.example.com."}},
		"apex CNAME":        {request: adding("@ CNAME x.example.net."), status: 400},
		"CNAME clash":       {request: adding(one, "a CNAME x."), status: 400},
		"clash allowed": {behavior: behavior{AllowCNAMEClash: true}, request: adding(one, "a CNAME x."),
			status: 200, want: []string{one, "a CNAME x."}},
		"respelt": {behavior: behavior{Respell: true}, request: adding("*.bücher AAAA ::1"), status: 200,
			want: []string{`\052.xn--bcher-kva AAAA 0000:0000:0000:0000:0000:0000:0000:0001`}},
		"quota":      {behavior: behavior{RecordQuota: 3}, request: adding(one, two), status: 403},
		"read only":  {behavior: behavior{ReadOnly: true}, request: adding(one), status: 403},
		"missing id": {request: `{"changes": [{"delete": {"id": "x"}}]}`, status: 404},
		"id ignored": {behavior: behavior{IgnoreMissingIDs: true}, request: `{"changes": [{"delete": {"id": "x"}}]}`,
			status: 200},
		"empty change": {request: `{"changes": [{}, null]}`, status: 400},
		"throttled":    {fault: sandbox.DNSFault{Times: 1, Status: 429}, request: adding(one), status: 429},
		"fault skipped": {fault: sandbox.DNSFault{Method: "PATCH", Skip: 1, Status: 500}, request: adding(one),
			status: 200, want: []string{one}},
		"half applied": {fault: sandbox.DNSFault{Times: 1, Status: 502, Applied: 1}, request: adding(one, two),
			status: 502, want: []string{one}},
		"lost reply": {fault: sandbox.DNSFault{Times: 1, Drop: true, Applied: -1}, request: adding(one, two),
			want: []string{one, two}},
	} {
		t.Run(name, func(t *testing.T) {
			d := startDNS(t, "example.com")
			d.SetBehavior(test.behavior)
			d.SetFaults(test.fault)
			if status, answer := send(t, d, http.MethodPatch, recordsPath, test.request); status != test.status {
				t.Errorf("status %d, want %d: %v", status, test.status, answer)
			}
			if diff := cmp.Diff(test.want, stored(t, d)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestDNSMissingZone(t *testing.T) {
	d := startDNS(t, "example.com")
	path, strict := zonesPath+"/typo.example.com/records", `{"disallow_new_zone_creation": true, `+
		adding("a A 192.0.2.1")[1:]
	if status, _ := send(t, d, http.MethodPatch, path, strict); status != 404 || stored(t, d) != nil {
		t.Errorf("status %d, records %v", status, stored(t, d))
	}
	d.SetBehavior(sandbox.DNSBehavior{EnclosingZone: true})
	if status, _ := send(t, d, http.MethodPatch, path, strict); status != 200 || len(stored(t, d)) != 1 {
		t.Errorf("with EnclosingZone: status %d, records %v", status, stored(t, d))
	}
}

func TestDNSIsControlledOverHTTP(t *testing.T) {
	d := startDNS(t, "example.com")
	send(t, d, http.MethodPut, "/simulator/behavior", `{"maxPageSize": 1}`)
	if _, answer := send(t, d, http.MethodGet, recordsPath+"?page_size=50", ""); len(objects(answer, "records")) != 1 ||
		answer["total_count"] != 2.0 {
		t.Errorf("a page of one: got %v", answer)
	}
	if status, _ := send(t, d, http.MethodPut, "/simulator/behavior", `{"maxPage": 1}`); status != 400 {
		t.Errorf("a misspelt behavior: status %d", status)
	}
	d.SecretKey = "another"
	if status, _ := send(t, d, http.MethodGet, recordsPath, ""); status != 401 {
		t.Errorf("a wrong key: status %d", status)
	}
}

func TestDNSAnswersQueries(t *testing.T) {
	d := startDNS(t, "example.com", "sub.example.com")
	long := strings.Repeat("x", 600)
	send(t, d, http.MethodPatch, recordsPath,
		adding("a A 192.0.2.1", "www CNAME a", "@ ALIAS www", "*.apps A 192.0.2.2", "own.apps TXT x",
			"bücher MX 10 a", "loop CNAME loop", "away NS ns.example.net.", "x.sub A 192.0.2.3",
			"long TXT "+long, `q TXT a "b" \ c`))
	for question, want := range map[string]string{
		"A.example.com A":              "A 192.0.2.1",
		"www.example.com A":            "CNAME a.example.com., A 192.0.2.1",
		"example.com A":                "A 192.0.2.1",
		"x.y.apps.example.com A":       "A 192.0.2.2",
		"own.apps.example.com A":       "NOERROR SOA",
		"x.own.apps.example.com A":     "NXDOMAIN SOA",
		"apps.example.com A":           "NOERROR SOA",
		"xn--bcher-kva.example.com MX": "MX 10 a.example.com.",
		"x.away.example.com A":         "NOERROR NS",
		"x.sub.example.com A":          "NXDOMAIN SOA",
		"q.example.com TXT":            `TXT "a \"b\" \\ c"`,
		"loop.example.com A":           strings.Repeat("CNAME loop.example.com., ", 7) + "CNAME loop.example.com.",
		"example.net A":                "REFUSED",
	} {
		for _, network := range []string{"udp", "tcp"} {
			if got := describe(ask(t, d, network, question)); got != want {
				t.Errorf("%s over %s: got %s, want %s", question, network, got, want)
			}
		}
	}
	if !ask(t, d, "udp", "long.example.com TXT").Truncated {
		t.Error("a long answer over UDP is not truncated")
	}
	if got := ask(t, d, "tcp", "long.example.com TXT").Answer[0].(*dns.TXT).Txt; !slices.Equal(got, []string{
		long[:255], long[:255], long[:90],
	}) {
		t.Errorf("a long text comes as %q", got)
	}
}

func ask(t *testing.T, d *sandbox.DNS, network, question string) *dns.Msg {
	t.Helper()
	name, kind, _ := strings.Cut(question, " ")
	client := dns.Client{Net: network, Timeout: time.Minute}
	answer, _, err := client.ExchangeContext(t.Context(), new(dns.Msg).SetQuestion(name+".", dns.StringToType[kind]),
		d.Addr)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

func describe(answer *dns.Msg) string {
	var parts []string
	for _, rr := range answer.Answer {
		parts = append(parts, strings.Join(strings.Split(rr.String(), "\t")[3:], " "))
	}
	if parts != nil {
		return strings.Join(parts, ", ")
	}
	parts = append(parts, dns.RcodeToString[answer.Rcode])
	for _, rr := range answer.Ns {
		parts = append(parts, dns.TypeToString[rr.Header().Rrtype])
	}
	return strings.Join(parts, " ")
}
