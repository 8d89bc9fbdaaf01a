package zonefile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/miekg/dns"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

// entry is one record or directive, which parentheses may spread over several lines.
type entry struct {
	line int
	// owner is empty where the line starts with a blank, and so repeats the last one. For a directive it is its name.
	owner string
	// head holds the TTL and the class, as far as they are there. For a directive, all but the owner is in data.
	head    []string
	kind    string
	data    []string
	comment string
}

// token matches a comment, a parenthesis, a word with any quoted strings in it, or a quote that is never closed.
var token = regexp.MustCompile(`;.*|[()]|(?:"(?:[^"\\]|\\.)*"|\\.?|[^\s\p{Zs}";()\\])+|"`)

// split finds the entries. The parser would do so itself, but it tells no record's line, and stops at the first that
// only a registrar's own servers understand. A line that is all comment is an entry too.
func split(file, text string) ([]entry, error) {
	var entries []entry
	var e entry
	depth := 0
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		if depth == 0 {
			e = entry{line: i + 1}
		}
		for n, word := range token.FindAllString(line, -1) {
			switch {
			case word == `"`:
				return nil, fmt.Errorf("%s:%d: a quote is not closed on its line: close it", file, i+1)
			case word[0] == ';':
				e.comment += word
			case word == "(":
				depth++
			case word == ")":
				if depth--; depth < 0 {
					return nil, fmt.Errorf("%s:%d: this ) closes nothing: remove it, or put the value in quotes",
						file, i+1)
				}
			case n == 0 && depth == 0 && strings.HasPrefix(line, word):
				e.owner = word
			default:
				e.add(word)
			}
		}
		if depth == 0 && (!e.isComment() || e.comment != "") {
			entries = append(entries, e)
		}
	}
	if depth > 0 {
		return nil, fmt.Errorf("%s:%d: a ( is never closed: add the )", file, e.line)
	}
	return entries, nil
}

func (e *entry) add(word string) {
	upper := strings.ToUpper(word)
	switch {
	case e.kind != "" || e.isDirective():
		e.data = append(e.data, word)
	case unicode.IsDigit(rune(word[0])) || upper == "IN" || upper == "AWS":
		e.head = append(e.head, upper)
	default:
		e.kind = upper
	}
}

func (e *entry) isComment() bool { return e.owner == "" && e.kind == "" && len(e.head) == 0 }

func (e *entry) isDirective() bool { return strings.HasPrefix(e.owner, "$") }

func (e *entry) is(directive string) bool { return strings.EqualFold(e.owner, directive) }

// standard returns the entry as one line of a standard zone file. Where it must be left out, that line only carries
// its name and its TTL, which later entries may inherit.
func (e *entry) standard() (line, obstacle string) {
	// Route 53 spells the wildcard in octal, and GoDaddy puts a service before the @.
	owner := strings.TrimSuffix(strings.Replace(e.owner, `\052`, "*", 1), ".@")
	head := slices.DeleteFunc(slices.Clone(e.head), func(word string) bool { return word == "AWS" })
	kind, data := e.kind, strings.Join(e.data, " ")
	_, known := dns.StringToType[kind]
	switch {
	case e.isDirective():
	case len(head) < len(e.head):
		obstacle = "it is an alias of Route 53, which only AWS resolves: write an ALIAS or CNAME record for " +
			strings.Join(e.data[min(1, len(e.data)):min(2, len(e.data))], "")
	case strings.Contains(e.comment, "AWS routing="):
		obstacle = "it has a routing policy of Route 53 (weighted, geo, latency or failover)"
	case kind == "ALIAS" || kind == "ANAME":
		kind = "CNAME"
	case kind == "A" && data != "" && !strings.ContainsAny(data, ".:0123456789"):
		obstacle = fmt.Sprintf("%q is a service of the registrar's, and no address", data)
	case kind == "SOA":
		obstacle = "each provider keeps its own"
	case !slices.Contains(dnsname.Types(), dnsname.Type(kind)) && (known || kind != "" && slices.Contains(head, "IN")):
		obstacle = Unsupported
	}
	if obstacle != "" {
		kind, data = "TXT", `"left out"`
	}
	return strings.TrimRight(strings.Join(slices.Concat([]string{owner}, head, []string{kind, data}), " "),
		" "), obstacle
}

var domainComment = regexp.MustCompile(`^;+\s*Domain:\s*(\S+)`)

// zoneOf returns the zone that a file says it is for, or nothing.
func zoneOf(entries []entry) string {
	var soa, origin, comment []string
	for _, e := range entries {
		switch match := domainComment.FindStringSubmatch(e.comment); {
		case e.kind == "SOA":
			soa = append(soa, e.owner)
		case e.is("$ORIGIN"):
			origin = append(origin, e.data...)
		case match != nil:
			comment = append(comment, match[1])
		}
	}
	for _, text := range slices.Concat(soa, origin, comment) {
		// Cloudflare's SOA lacks the final dot.
		if zone, err := dnsname.Host(text); err == nil && strings.Contains(text, ".") {
			return zone
		}
	}
	return ""
}
