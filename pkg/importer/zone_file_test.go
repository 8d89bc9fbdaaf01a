package importer

import (
	"cmp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
)

// Each line of want is part of one line of the result, which has no others: the records, what is left out, the notes.
var zoneFiles = []struct{ name, zone, text, want string }{
	{name: "BIND", text: `$ORIGIN .
$TTL 1h
Example.COM IN SOA ns1.example.com. admin.example.com. ( 1 ; serial (of today)
	2 3 4 5 )
	NS ns1.example.com.
	MX 10 mail.example.com.
$ORIGIN example.com.
mail	2d A 192.0.2.2
	IN 60 aaaa 2001:DB8:0::2
sub	NS ns.sub
ns.sub	A 192.0.2.3
a.sub	A 192.0.2.4
old	DNAME example.net.
a.old	A 192.0.2.5
$GENERATE 1-2 n$ A 192.0.2.$
$ORIGIN _tcp
_sip	SRV 0 5 443 mail.example.com.
example.net. A 192.0.2.9`,
		want: `{name: _sip._tcp.example.com, type: SRV, ttl: 3600, values: [0 5 443 mail.example.com.]}
{name: example.com, type: MX, ttl: 3600, values: [10 mail.example.com.]}
{name: mail.example.com, type: A, ttl: 172800, values: [192.0.2.2]}
{name: mail.example.com, type: AAAA, ttl: 60, values: ['2001:db8::2']}
{name: n1.example.com, type: A, ttl: 3600, values: [192.0.2.1]}
{name: n2.example.com, type: A, ttl: 3600, values: [192.0.2.2]}
{name: ns.sub.example.com, type: A,
{name: sub.example.com, type: NS, ttl: 3600, values: [ns.sub.example.com.]}
f:18: example.net A: it is outside the zone
f:14: a.old.example.com A: the DNAME record
f:12: a.sub.example.com A: the NS records at sub.example.com delegate
f:5: example.com NS: these are the zone's own name servers
f:3: example.com SOA:
f:13: old.example.com DNAME: its type is not supported`},

	{name: "Cloudflare", text: `;; Domain:     example.com.
example.com	3600	IN	SOA	a.ns.example.net. dns.example.net. 1 2 3 4 5
example.com.	1	IN	CNAME	app.example.net. ; cf_tags=cf-proxied:false
example.com.	1	IN	CAA	0 issue "ca.example.net; x=1"
www.example.com.	1	IN	A	192.0.2.1 ; the shop cf_tags=cf-proxied:true
www.example.com.	1	IN	HTTPS	1 . alpn="h2"`,
		want: `{name: example.com, type: ALIAS, ttl: 300, values: [app.example.net.]}
{name: example.com, type: CAA, ttl: 300, values: [0 issue "ca.example.net; x=1"]}
{name: www.example.com, type: A, ttl: 300, values: [192.0.2.1]}
f:2: example.com SOA
f:6: www.example.com HTTPS: its type is not supported
f:3: a CNAME at the apex becomes an ALIAS
f:3,4,5: a TTL of 1
f:5: Cloudflare's proxy`},

	{name: "GoDaddy", text: `; Domain: example.com
@	600	 IN 	A	WebsiteBuilder Site
www	3600	 IN 	CNAME	@
_sip._tls.@	3600	 IN 	SRV	100	1	443	sip.example.net.
@	3600	 IN 	MX	1	mx.example.net`,
		want: `{name: _sip._tls.example.com, type: SRV, ttl: 3600, values: [100 1 443 sip.example.net.]}
values: [1 mx.example.net.example.com.]}
{name: www.example.com, type: CNAME, ttl: 3600, values: [example.com.]}
f:2: example.com A: "WebsiteBuilder Site" is a service of the registrar
f:5: a host without a final dot`},

	{name: "Gandi and OVH", zone: "example.com",
		text: `@ 86400 IN SOA ns1.example.net. hostmaster.example.net. 1 2 3 4 5
@ 10800 IN ALIAS lb.example.net.
        600 IN SPF "v=spf1 -all"
go 300 IN WEBFWD https://example.net/
k._domainkey 300 IN TXT ( "v=DKIM1; k=rsa; "
     "p=AB" "CD" )
bücher 300 IN TXT "caf\195\169 \"x\" \\ (y)"`,
		want: `{name: example.com, type: ALIAS, ttl: 10800, values: [lb.example.net.]}
values: [v=DKIM1; k=rsa; p=ABCD]}
{name: xn--bcher-kva.example.com, type: TXT, ttl: 300, values: [café "x" \ (y)]}
example.com SOA
f:3: example.com SPF: its type is not supported
f:4: go.example.com WEBFWD: its type is not supported`},

	{name: "Route 53", text: `$ORIGIN example.com.
\052.apps 5 IN A 192.0.2.1
@ 86400 AWS ALIAS A d1.example.net. Z1 false
w 300 IN A 192.0.2.2 ; AWS routing="WEIGHTED" weight=1 identifier="One"
t 300 IN TXT "one""two"`, want: `{name: '*.apps.example.com', type: A, ttl: 60, values: [192.0.2.1]}
values: [onetwo]}
f:3: example.com ALIAS: it is an alias of Route 53, which only AWS resolves: ` +
		`write an ALIAS or CNAME record for d1.example.net.
f:4: w.example.com A: it has a routing policy
f:2: the TTL becomes 60`},

	{name: "other owners", zone: "example.com", text: `$TTL 300
a A 192.0.2.1
_clusterctl-a.a TXT "v=1 owner=staging"
b A 192.0.2.2
a-b TXT "heritage=external-dns,external-dns/owner=x"
c A 192.0.2.3
_clusterctl-a.c TXT "v=1 owner=prod.example.com"`, want: `{name: c.example.com, type: A,
f:5: a-b.example.com TXT: external-dns marks it
f:2: a.example.com A: it belongs to the cluster with
f:3: _clusterctl-a.a.example.com TXT: it is an ownership record
f:4: b.example.com A: external-dns marks it
f:7: _clusterctl-a.c.example.com TXT: it is an ownership record`},

	{name: "by hand", zone: "example.com", text: `a A 192.0.2.1
a 600 A 192.0.2.1
b.example.com 300 TXT v=spf1 -all
c TXT "true"
d CNAME a
d MX 1 a
e CNAME e
f TXT " padded"
0/25 CNAME a`, want: `{name: a.example.com, type: A, ttl: 300, values: [192.0.2.1]}
{name: b.example.com, type: TXT, ttl: 300, values: [v=spf1-all]}
{name: c.example.com, type: TXT, ttl: 300, values: ["true"]}
f:9: 0/25.example.com CNAME: "0/25.example.com" is not a DNS name
f:5: d.example.com CNAME: its name has a CNAME beside other data
f:6: d.example.com MX: its name has a CNAME beside other data
f:7: e.example.com CNAME: a spec refuses its name
f:8: f.example.com TXT: the TXT value starts or ends with a space
f:1,2: the file gives no TTL
f:2: the records of one name and type differ in TTL
f:3: a name that ends in the zone's
f:3: words without quotes`},

	{name: "pasted", zone: "example.com", text: "a\u00a060\u00a0TXT \"x\u00a0y\" z",
		want: "values: [x\u00a0yz]\nf:1: words without quotes\nf:1: the text keeps its no-break space"},

	{name: "no $TTL",
		text: "$ORIGIN com.\nexample SOA a. b. 1 2 3 4 2h\n" +
			"$ORIGIN example.com.\na 60 A 192.0.2.1\nb A 192.0.2.1",
		want: "a.example.com, type: A, ttl: 60\nb.example.com, type: A, ttl: 7200\nf:2: example.com SOA"},
	{name: "a subdomain first", zone: "example.com", text: "$ORIGIN www.example.com.\n@ 60 CNAME example.net.",
		want: "www.example.com, type: CNAME"},
	{name: "an escaped dot", zone: "example.com", text: "c 60 A 192.0.2.1\na\\.b A 192.0.2.1",
		want: "name: c.example.com\nis not a DNS name"},

	{name: "only a late $ORIGIN", text: "www 60 A 192.0.2.1\n$ORIGIN lab.example.com.\ndb A 192.0.2.2",
		want: "f: the file does not name its zone"},
	{name: "misspelt type", zone: "example.com", text: "a 60 CNMAE b", want: "f:1: this is not a record"},
	{name: "bad modifier", zone: "example.com", text: "$GENERATE 1-2 a${x} 60 A 192.0.2.1",
		want: "f:1: this is not a valid $ORIGIN, $TTL or $GENERATE"},
	{name: "no zone", text: "www 300 IN A 192.0.2.1",
		want: "f: the file does not name its zone, in an SOA record or with $ORIGIN: give it with --zone"},
	{name: "another zone", zone: "example.org", text: "$ORIGIN example.com.\nwww 300 A 192.0.2.1",
		want: "no record of the file is in the zone example.org"},
	{name: "include", text: "$ORIGIN example.com.\n$include other.zone", want: "f:2: $INCLUDE is not followed"},
	{name: "bad address", text: "$ORIGIN example.com.\na 60 A 192.0.2.1\n\nb 60 A 192.0.2\nc 60 A 192.0.2.1",
		want: "f:4: the name, TTL or value of this A record"},
	{name: "cut short", text: "$ORIGIN example.com.\na 60 MX 10\nc 60 A 192.0.2.1",
		want: "f:2: the name, TTL or value of this MX record"},
	{name: "no value", text: "$ORIGIN example.com.\na 60 IN A", want: "f:2: this is not a record"},
	{name: "prose", text: "Zone file of example.com", want: "f:1: this is not a record"},
	{name: "no first name", zone: "example.com", text: " 60 A 192.0.2.1",
		want: "f:1: the first record starts with a blank"},
	{name: "open quote", text: "a 60 TXT \"x\nb 60 TXT y\"", want: "f:1: a quote is not closed"},
	{name: "open parenthesis", text: "a 60 TXT ( x\nb 60 TXT y", want: "f:1: a ( is never closed"},
	{name: "only comments", text: "; nothing", want: "f: the file holds no record"},
	{name: "too many", zone: "example.com", text: "$GENERATE 1-60000 n$ A 192.0.2.1",
		want: "f:1: the file is past the limit of 10000 records"},
}

func importedLines(text, zone string) []string {
	result, err := ZoneFile(File{"f", []byte(text)}, Options{Name: "prod.example.com", Zone: zone})
	if err != nil {
		return []string{err.Error()}
	}
	_, records, _ := strings.Cut(strings.TrimSpace(string(result.Spec)), "records:\n")
	return append(append(strings.Split(records, "\n"), result.LeftOut...), result.Notes...)
}

func TestZoneFiles(t *testing.T) {
	for _, c := range zoneFiles {
		windows := strings.ReplaceAll(c.text, "\n", " \r\n") + "\r\n"
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		for form, text := range map[string]string{"plain": c.text, "BOM and CRLF": "\ufeff" + windows, "UTF-16": wide} {
			got, want := importedLines(text, c.zone), strings.Split(c.want, "\n")
			for i := range max(len(got), len(want)) {
				if i >= len(got) || i >= len(want) || !strings.Contains(got[i], want[i]) {
					t.Errorf("%s, %s: line %d differs:\n%s", c.name, form, i+1, strings.Join(got, "\n"))
					break
				}
			}
		}
	}
}

func FuzzZoneFile(f *testing.F) {
	for _, c := range zoneFiles {
		f.Add(c.text, cmp.Or(c.zone, "example.com"))
	}
	f.Fuzz(func(t *testing.T, text, zone string) {
		if result, err := ZoneFile(File{"f", []byte(text)}, Options{Name: "prod.example.com", Zone: zone}); err == nil {
			if _, err := v1.Load("spec", result.Spec); err != nil {
				t.Fatal(err)
			}
		}
	})
}
