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
	// SeveralTTLs is the note for a record whose TTL is not that of its set so far.
	SeveralTTLs = "the records of one name and type differ in TTL, and all get the one that BIND would serve"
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
	zone = zoneOf(entries, origin)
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

// reader holds what an entry inherits from those before it.
type reader struct {
	zone, origin, owner string
	// A record without a TTL takes that of $TTL or, if there is none, the last one that was written.
	defaultTTL, lastTTL uint32
	setTTLs             map[string]uint32 // by type, for the present owner
	generated           int               // how many bytes $GENERATE has made

	records []Record
	hosts   []string // by record: the host that may lack its final dot
}

func parse(file string, entries []entry, zone string) ([]Record, error) {
	r := &reader{zone: zone, origin: dns.Fqdn(zone), defaultTTL: noTTL, lastTTL: noTTL, setTTLs: map[string]uint32{}}
	for _, e := range entries {
		if err := r.read(e); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, e.line, err)
		}
	}
	noteDangling(r.records, r.hosts)
	return r.records, nil
}

func (r *reader) read(e entry) error {
	switch {
	case e.is("$INCLUDE"):
		return errors.New("$INCLUDE is not followed: put that file's records in its place")
	case len(e.data) == 0:
		return errors.New(notARecord)
	case e.is("$GENERATE"):
		return r.generate(e)
	case e.is("$DATE"):
		return nil
	case e.is("$ORIGIN") && len(e.data) == 1:
		if rr := r.parseLine(e.data[0] + " 0 TXT x"); rr != nil {
			r.origin = rr.Header().Name
			return nil
		}
	case e.is("$TTL") && len(e.data) == 1:
		if rr := r.parseLine(". " + e.data[0] + " TXT x"); rr != nil && rr.Header().Ttl != noTTL {
			r.defaultTTL = rr.Header().Ttl
			return nil
		}
	case e.isDirective():
	case e.owner == "" && r.owner == "":
		return errors.New("the first record starts with a blank, and so has no name: start it with @ or a name")
	default:
		var err error
		e.owner = cmp.Or(e.owner, r.owner)
		r.owner, err = r.add(e)
		return err
	}
	return errors.New(e.mistake())
}

// parseLine returns the record on a standard line, or nil.
func (r *reader) parseLine(line string) dns.RR {
	parser := dns.NewZoneParser(strings.NewReader(line+"\n\n"), r.origin, "")
	parser.SetDefaultTTL(noTTL)
	if rr, ok := parser.Next(); ok {
		return rr
	}
	return nil
}

// add reads one record, and returns its absolute name.
func (r *reader) add(e entry) (string, error) {
	line, obstacle := e.standard()
	rr := r.parseLine(line)
	switch {
	case rr == nil:
		return "", errors.New(e.mistake())
	case len(r.records) == maxRecords:
		return "", fmt.Errorf("the file is past the limit of %d records", maxRecords)
	}
	header := rr.Header()
	switch {
	case header.Ttl != noTTL:
		r.lastTTL = header.Ttl
	case r.defaultTTL != noTTL:
		header.Ttl = r.defaultTTL
	case r.lastTTL != noTTL:
		header.Ttl = r.lastTTL
	case e.kind == "SOA":
		// In a file from before $TTL, the last field of the SOA record is the default.
		if minimum := r.parseLine(". " + e.data[len(e.data)-1] + " TXT x"); minimum != nil {
			r.defaultTTL = minimum.Header().Ttl
		}
	}
	// Among the lines of one name that follow each other, the first record of a type gives the TTL.
	if !strings.EqualFold(header.Name, r.owner) {
		clear(r.setTTLs)
	}
	first, seen := r.setTTLs[e.kind]
	differs := seen && first != header.Ttl
	if differs {
		header.Ttl, r.lastTTL = first, first
	}
	r.setTTLs[e.kind] = header.Ttl
	record, host := convert(rr, e, r.zone, obstacle)
	record.noteIf(differs, SeveralTTLs)
	r.records, r.hosts = append(r.records, record), append(r.hosts, host)
	return header.Name, nil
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
