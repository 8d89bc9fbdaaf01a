package dnsname_test

import (
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// check takes a want that starts with "!" for a part of the error.
func check(t *testing.T, input, got string, err error, want string) {
	t.Helper()
	if part, fails := strings.CutPrefix(want, "!"); fails && (err == nil || !strings.Contains(err.Error(), part)) ||
		!fails && got != want {
		t.Errorf("%s: got %q and %v, want %q", input, got, err, want)
	}
}

func TestName(t *testing.T) {
	for text, want := range map[string]string{
		"WWW.Example.COM.":                 "www.example.com",
		"*.apps.example.com":               "*.apps.example.com",
		"_sip._tcp.example.com":            "_sip._tcp.example.com",
		"BÜCHER.example":                   "xn--bcher-kva.example",
		"bu\u0308cher。example":             "xn--bcher-kva.example",
		"XN--BCHER-KVA.example":            "xn--bcher-kva.example",
		"faß.example":                      "xn--fa-hia.example",
		"*.مثال.example":                   "*.xn--mgbh0fb.example",
		"_dmarc.مثال.example":              "_dmarc.xn--mgbh0fb.example",
		"r3---sn.example":                  "r3---sn.example",
		"0/25.2.0.192.in-addr.arpa":        "!holds '/'",
		"":                                 "!empty",
		"a..example":                       "!empty label",
		"a.example..":                      "!empty label",
		"a.*.example":                      "!whole first label",
		"a*.example":                       "!whole first label",
		"a b.example":                      "!holds ' '",
		"-a.example":                       "!hyphen",
		"xn--0.example":                    "!international",
		strings.Repeat("a", 64) + ".com":   "!longer than 63",
		strings.Repeat("a.", 126) + "aa":   "!longer than 253",
		strings.Repeat("ü", 1<<20) + ".de": "!longer than 253",
	} {
		got, err := dnsname.Name(text)
		check(t, text[:min(len(text), 80)], got, err, want)
	}
}

func TestValue(t *testing.T) {
	for input, want := range map[string]string{
		"A  192.0.2.1 ":                   "192.0.2.1",
		"A 192.0.2.01":                    "!not an IPv4",
		"A 2001:db8::1":                   "!use the type AAAA",
		"AAAA 2001:DB8:0:0::0001":         "2001:db8::1",
		"AAAA ::ffff:192.0.2.1":           "!write 192.0.2.1",
		"AAAA fe80::1%eth0":               "!not an IPv6",
		"CNAME LB.Example.net":            "lb.example.net.",
		"CNAME bücher.example.":           "xn--bcher-kva.example.",
		"CNAME www":                       "!write the full name",
		"CNAME 192.0.2.1":                 "!give a host name",
		"NS *.example.net":                "!wildcard",
		"MX 010   MX.example.net":         "10 mx.example.net.",
		"MX 0 .":                          "0 .",
		"MX mx.example.net":               "!a preference and a host",
		"SRV 0 5 65536 a.example":         "!from 0 to 65535",
		"SRV 0 5 443 a.example":           "0 5 443 a.example.",
		"CAA 0 ISSUE letsencrypt.org":     `0 issue "letsencrypt.org"`,
		`CAA 128 issue "ca.example; a=B"`: `128 issue "ca.example; a=B"`,
		`CAA 0 issue ""`:                  `0 issue ""`,
		`CAA 0 issue "open`:               "!enclose",
		"CAA 256 issue x":                 "!from 0 to 255",
		"TXT Mixed  Case; x":              "Mixed  Case; x",
		`TXT a "b" \ c\`:                  `a "b" \ c\`,
		`TXT "a \"b\" \\ " "c\059"`:       `a "b" \ c;`,
		`TXT say "hi"`:                    "!ends with a quote",
		`TXT "a" and "b"`:                 "!ends with a quote",
		`TXT " a"`:                        "!ends with a space",
		"TXT a\n":                         "!line break",
		"TXT a\nb":                        "!one line",
		`TXT ""`:                          "!empty",
		"LOC x":                           "!not supported",
	} {
		kind, text, _ := strings.Cut(input, " ")
		got, err := dnsname.Value(dnsname.Type(kind), text)
		check(t, input, got, err, want)
	}
}

func FuzzName(f *testing.F) {
	for _, seed := range []string{"*.Bücher.example.", "xn--fa-hia.de", "_a.ｅｘ。com", "xn--.a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name, err := dnsname.Name(text)
		if err != nil {
			return
		}
		if _, ok := dns.IsDomainName(name); !ok {
			t.Errorf("%q is no domain name", name)
		}
		for _, spelling := range []string{name, strings.ToUpper(name) + ".", dnsname.Unicode(name)} {
			if again, err := dnsname.Name(spelling); again != name {
				t.Errorf("%q gives %q, but %q gives %q and %v", text, name, spelling, again, err)
			}
		}
	})
}

// A canonical value stays as it is, and an independent parser reads its zone file form.
func FuzzValue(f *testing.F) {
	for i, seed := range []string{"192.0.2.1", "::1", "a.b", "a.", `"a\"\\" "\195\188x"`, "0 .", "1 2 3 a.b",
		"0 issue a;b", "ü.b", "a.b"} {
		f.Add(uint8(i), seed)
	}
	f.Add(uint8(4), strings.Repeat("ü", 300))
	f.Fuzz(func(t *testing.T, n uint8, text string) {
		kind := dnsname.Types()[int(n)%len(dnsname.Types())]
		value, err := dnsname.Value(kind, text)
		if err != nil {
			return
		}
		line := dnsname.ZoneFileValue(kind, value)
		for _, spelling := range []string{value, line} {
			if again, err := dnsname.Value(kind, spelling); again != value {
				t.Errorf("%s %q gives %q, but %q gives %q and %v", kind, text, value, spelling, again, err)
			}
		}
		if _, err := dns.NewRR("x. " + strings.Replace(string(kind), "ALIAS", "CNAME", 1) + " " + line); err != nil {
			t.Errorf("%s %s: %v", kind, line, err)
		}
	})
}
