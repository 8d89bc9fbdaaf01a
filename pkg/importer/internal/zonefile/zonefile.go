// Package zonefile reads BIND zone files, and what registrars export under that name.
package zonefile

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/miekg/dns"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/clusterctl/clusterctl/model/yamlfile"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

const (
	// maxRecords is what a whole Scaleway account holds by default. It counts what $GENERATE makes.
	maxRecords = 10_000
	// noTTL marks a record for which the file gives none.
	noTTL = math.MaxUint32
	// automaticTTL is what Cloudflare means by a TTL of 1, and a spec's default too.
	automaticTTL = 300

	// Unsupported is the obstacle of a record whose type a spec cannot hold.
	Unsupported = "its type is not supported"
)

// ErrNoZone reports a file that does not say which zone it is for.
var ErrNoZone = errors.New("the file does not name its zone, in an SOA record or with $ORIGIN")

// Record is one value. Names are absolute, and canonical where they have such a form. A TXT value is the text itself.
type Record struct {
	Line  int
	Name  string
	Type  dnsname.Type
	TTL   uint32
	Value string
	// Obstacle says why the record cannot be carried over. It then has no value.
	Obstacle string
	// Notes say what was assumed, in words that are the same for each record that they apply to.
	Notes []string
}

// Parse returns the zone that a file is for, and its records. The origin is for a file that names no zone.
// No other file is read.
func Parse(file string, data []byte, origin string) (zone string, records []Record, err error) {
	if len(data) > yamlfile.MaxBytes {
		return "", nil, fmt.Errorf("%s: the file is larger than the limit of %d MiB: is it the right file?",
			file, yamlfile.MaxBytes>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w", file, err)
	}
	entries, err := split(file, string(text))
	if err != nil {
		return "", nil, err
	}
	zone = cmp.Or(zoneOf(entries), origin)
	// Without a zone the records are read all the same: a file that is no zone file should be called so.
	switch records, err = parse(file, slices.DeleteFunc(entries, func(e entry) bool {
		return e.isComment()
	}), cmp.Or(zone, "invalid")); {
	case err != nil:
		return "", nil, err
	case len(records) == 0:
		return "", nil, fmt.Errorf("%s: the file holds no record: is it the right file?", file)
	case zone == "":
		return "", nil, fmt.Errorf("%s: %w", file, ErrNoZone)
	}
	return zone, records, nil
}

func parse(file string, entries []entry, zone string) (records []Record, err error) {
	var text strings.Builder
	ends, obstacles := make([]int, len(entries)), make([]string, len(entries))
	for i, e := range entries {
		switch {
		case e.is("$INCLUDE"):
			return nil, fmt.Errorf("%s:%d: $INCLUDE is not followed: put that file's records in its place",
				file, e.line)
		case len(e.data) == 0:
			return nil, fmt.Errorf("%s:%d: %s", file, e.line, notARecord)
		}
		line, obstacle := e.standard()
		// Past one line break, the parser would look for a missing value in the next entry.
		text.WriteString(line + "\n\n")
		ends[i], obstacles[i] = text.Len(), obstacle
	}
	// The parser takes byte after byte, so what is left tells which entry it has come to.
	input := strings.NewReader(text.String())
	current := func() int {
		i, _ := slices.BinarySearch(ends, text.Len()-input.Len())
		return i
	}
	parser := dns.NewZoneParser(input, zone, "")
	parser.SetDefaultTTL(noTTL)
	var hosts []string
	for rr, ok := parser.Next(); ok; rr, ok = parser.Next() {
		e := entries[current()]
		switch {
		case len(records) == maxRecords:
			return nil, fmt.Errorf("%s:%d: the file is past the limit of %d records", file, e.line, maxRecords)
		case rr.Header().Name == "":
			return nil, fmt.Errorf("%s:%d: the first record starts with a blank, and so has no name: start it "+
				"with @ or a name", file, e.line)
		}
		record, host := convert(rr, e, zone, obstacles[current()])
		records, hosts = append(records, record), append(hosts, host)
	}
	if parser.Err() != nil {
		return nil, fmt.Errorf("%s:%d: %s", file, entries[current()].line, entries[current()].mistake())
	}
	noteDangling(records, hosts)
	return records, nil
}

const notARecord = "this is not a record, such as `www 300 IN A 192.0.2.1`: correct it, or start the line with ; if " +
	"it is a comment"

// mistake does not quote the entry: the file may be the wrong one, and hold passwords.
func (e *entry) mistake() string {
	switch {
	case e.isDirective():
		return "this is not a valid $ORIGIN, $TTL or $GENERATE: correct it"
	case slices.Contains(dnsname.Types(), dnsname.Type(e.kind)):
		return fmt.Sprintf("the name, TTL or value of this %s record is not valid: correct it", e.kind)
	}
	return notARecord
}

// convert also returns the host that the record points to, if that was written with dots but no final one.
func convert(rr dns.RR, e entry, zone, obstacle string) (r Record, doubtful string) {
	r = Record{Line: e.line, Type: dnsname.Type(cmp.Or(e.kind, dns.Type(rr.Header().Rrtype).String())),
		TTL: rr.Header().Ttl, Obstacle: obstacle}
	r.Name = r.name(rr.Header().Name, zone)
	if obstacle != "" {
		r.Notes = nil
		return r, ""
	}
	var host string
	switch rr := rr.(type) {
	case *dns.A:
		r.Value = rr.A.String()
	case *dns.AAAA:
		r.Value = rr.AAAA.String()
	case *dns.CNAME:
		host = rr.Target
	case *dns.NS:
		host = rr.Ns
	case *dns.PTR:
		host = rr.Ptr
	case *dns.MX:
		r.Value, host = fmt.Sprintf("%d ", rr.Preference), rr.Mx
	case *dns.SRV:
		r.Value, host = fmt.Sprintf("%d %d %d ", rr.Priority, rr.Weight, rr.Port), rr.Target
	case *dns.CAA:
		r.Value = fmt.Sprintf(`%d %s "%s"`, rr.Flag, rr.Tag, rr.Value)
	case *dns.TXT:
		r.Value, _ = dnsname.Unquote(`"` + strings.Join(rr.Txt, `" "`) + `"`)
		r.noteIf(len(e.data) > 1 && e.kind != "" && slices.ContainsFunc(e.data, func(word string) bool {
			return word[0] != '"'
		}),
			"words without quotes are joined without their spaces, as a name server does; put the text in quotes "+
				"to keep them")
		r.noteIf(strings.ContainsRune(r.Value, '\u00a0'),
			"the text keeps its no-break space, which SPF and the like do not take for a space")
	default:
		r.Obstacle = Unsupported
	}
	if host != "" {
		host = r.name(host, zone)
		r.Value += host + "."
		if written := e.data[len(e.data)-1]; strings.Contains(written, ".") && !dns.IsFqdn(written) &&
			!strings.EqualFold(written, host) {
			doubtful = host
		}
	}
	r.applyHabits(e, zone)
	return r, doubtful
}

// name takes the zone off a name that has it twice, which is what becomes of a full name without its final dot.
func (r *Record) name(absolute, zone string) string {
	name, _ := dnsname.Name(absolute)
	name = cmp.Or(name, strings.ToLower(strings.TrimSuffix(absolute, ".")))
	if r.noteIf(dnsname.Within(name, zone+"."+zone),
		"a name that ends in the zone's is taken as complete, though it has no final dot") {
		return dnsname.Relative(name, zone)
	}
	return name
}

// applyHabits says in Scaleway's terms what other providers mean.
func (r *Record) applyHabits(e entry, zone string) {
	if r.Type == "ANAME" || r.noteIf(r.Type == dnsname.CNAME && r.Name == zone,
		"a CNAME at the apex becomes an ALIAS") {
		r.Type = dnsname.ALIAS
	}
	if r.noteIf(r.TTL == 1, `a TTL of 1 is Cloudflare's "automatic", and becomes 300`) ||
		r.noteIf(r.TTL == noTTL, "the file gives no TTL, so it is 300") {
		r.TTL = automaticTTL
	}
	r.noteIf(strings.Contains(e.comment, "cf-proxied:true"),
		"Cloudflare's proxy hides this address; published as it is, clients reach it directly")
}

// noteDangling points out what is likely a missing final dot: a relative host that the file does not have.
func noteDangling(records []Record, hosts []string) {
	names := map[string]bool{"": true}
	for _, r := range records {
		names[r.Name] = true
	}
	for i, host := range hosts {
		records[i].noteIf(!names[host],
			"a host without a final dot is relative to the zone, which has no such name; add the dot if it "+
				"is a full name")
	}
}

func (r *Record) noteIf(applies bool, note string) bool {
	if applies {
		r.Notes = append(r.Notes, note)
	}
	return applies
}
