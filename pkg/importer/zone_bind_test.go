package importer

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/pkg/sandbox/sandboxtest"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// zoneWriter writes a random zone file that BIND loads.
type zoneWriter struct {
	*rand.Rand
	strings.Builder
	origin string
}

func (w *zoneWriter) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

func (w *zoneWriter) line(words ...string) {
	w.WriteString(strings.Join(words, w.pick(" ", "\t", "  ")) + w.pick("", "", ` ; a "comment" (`) + "\n")
}

// head returns a TTL and a class, either of which may be missing or come first.
func (w *zoneWriter) head() string {
	ttl, class := w.pick("", "", "60", "900", "2h", "1H30m", "1w"), w.pick("", "IN", "in", "CLASS1")
	return w.pick(ttl+" "+class, class+" "+ttl)
}

func (w *zoneWriter) host() string {
	return w.pick("mail", "a.b", "Mail.Example.NET.", "@", `m\097il`, "mail.example.com.")
}

func (w *zoneWriter) data() string {
	return w.pick("A 192.0.2.7", "a ( 192.0.2.8\n)", "TYPE1 192.0.2.9", `A \# 4 C0000201`, `TYPE1 \# 4 c000 0202`,
		"AAAA 2001:DB8:0::1", "MX 10 "+w.host(), "MX 0 .", `TYPE15 \# 7 000a 0161 0162 00`, "SRV 0 5 443 "+w.host(),
		"PTR "+w.host(), `TXT "a;b (c)" "d"`, `TXT one two`, `TXT "q\"x\\y\065"`, `TXT ( "a"`+"\n"+`"b" )`, `txt a\;b`,
		`TXT "caf\195\169"`, `TYPE16 \# 4 03612262`, `CAA 0 issue "ca.example.net; a=\"b\""`,
		"CAA 128 ISSUE ca.example.net",
		`TYPE257 \# 10 00 05 6973737565 615c62`, `TYPE4711 \# 1 00`, "SSHFP 1 1 "+strings.Repeat("ab", 20),
		`WALLET "a" "b"`,
		"WKS 192.0.2.1 6 25", `HINFO "a" "b"`)
}

func (w *zoneWriter) entry(n int) {
	label := fmt.Sprint("n", n)
	owner := w.pick(label, strings.ToUpper(label), "*."+label, label+"."+w.origin, `\110`+label, "_x._tcp."+label)
	switch w.IntN(10) {
	case 0:
		w.line(w.pick("$TTL", "$ttl"), w.pick("120", "1d", "45m"))
	case 1:
		origin := w.pick("example.com.", "lab.example.com.", label)
		w.line("$ORIGIN", origin)
		w.origin = strings.Replace(origin, label, label+"."+w.origin, 1)
	case 2:
		name := w.pick("$", "${10}", "${-1,3}", "${0,2,x}", "${250,0,X}", "${7,4,o}", "${300,7,n}",
			"${0,1,N}") + "." + label
		w.line("$GENERATE", w.pick("1-3", "2-20/9", "4-4"), name, w.head(), w.pick("A 192.0.2.$", "A 192.0.2.${100}",
			"AAAA 2001:db8::${0,4,x}", `MX "10 mx$"`, `SRV "0 $ 443 a$.example.net."`, "CNAME to$",
			`TXT "\"a $ $$ \$\""`,
			`TXT x$`, "PTR ${0,3}.example.net."))
	case 3:
		w.line(owner, w.head(), "CNAME", w.host())
		w.line("", "RRSIG CNAME 13 3 60 20400101000000 20200101000000 1 example.com. AAAA")
		w.line("", "NSEC example.com. CNAME RRSIG NSEC")
	case 5:
		w.line("pool.example.com.", w.head(), fmt.Sprint("A 192.0.2.", n))
	case 4:
		w.line(owner, w.head(), "A 192.0.2.1")
		w.line("", "A 192.0.2.2")
		w.line(w.pick("", "; nothing", "$TTL 7m"))
		w.line("", w.head(), "AAAA ::1")
	default:
		w.line(owner, w.head(), w.data())
	}
}

func randomZone(seed uint64) string {
	w := &zoneWriter{Rand: rand.New(rand.NewPCG(seed, 0)), origin: "example.com."}
	w.line(w.pick("", "$ORIGIN example.com."))
	w.line(w.pick("", "$TTL 1h"))
	w.line(w.pick("@", "example.com."), w.head(), "SOA ns.example.net. admin (\n1 2 3 4 ; timers\n10m )")
	w.line("", "NS ns.example.net.")
	for n := range 40 {
		w.entry(n)
	}
	return w.String()
}

func TestZoneFilesAreReadAsBINDReadsThem(t *testing.T) {
	checker, file := sandboxtest.Tool(t, "named-checkzone"), filepath.Join(t.TempDir(), "zone")
	for seed := range uint64(60) {
		text := randomZone(seed)
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		var complaints strings.Builder
		command := exec.CommandContext(t.Context(), checker, "-i", "none", "-k", "ignore", "-D",
			"-o", "-", "example.com", file)
		command.Stderr = &complaints
		dump, err := command.Output()
		if err != nil {
			t.Fatalf("seed %d: %v\n%s%s\n%s", seed, err, dump, &complaints, text)
		}
		var want, got []string
		for line := range strings.Lines(string(dump)) {
			f := strings.Fields(line)
			if len(f) < 5 || f[3] == "NS" || !slices.Contains(dnsname.Types(), dnsname.Type(f[3])) {
				continue
			}
			value, err := dnsname.Value(dnsname.Type(f[3]), strings.Join(f[4:], " "))
			if err != nil {
				t.Fatalf("seed %d: %s: %v", seed, line, err)
			}
			want = append(want, fmt.Sprintln(strings.ToLower(f[0]), f[1], f[3], value))
		}
		result, err := ZoneFile(File{"f", []byte(text)}, Options{Name: "prod.example.com", Zone: "example.com"})
		if err != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, text)
		}
		cluster, err := v1.Load("spec", result.Spec)
		if err != nil {
			t.Fatal(err)
		}
		for _, set := range cluster.Spec.DNS.Records {
			for _, value := range set.Values {
				got = append(got, fmt.Sprintln(set.Name+".", set.TTL, set.Type, value))
			}
		}
		slices.Sort(want)
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" || len(want) == 0 {
			t.Fatalf("seed %d (-BIND +import):\n%s\n%s\n%s", seed, diff, strings.Join(result.LeftOut, "\n"), text)
		}
	}
}
