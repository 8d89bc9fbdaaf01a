package zonefile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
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
	case upper == "CLASS1":
		e.head = append(e.head, "IN")
	default:
		e.kind = upper
		// RFC 3597 lets any type be written by its number.
		if digits, found := strings.CutPrefix(upper, "TYPE"); found {
			if number, err := strconv.ParseUint(digits, 10, 16); err == nil {
				e.kind = dns.Type(number).String()
			}
		}
	}
}

func (e *entry) isComment() bool { return e.owner == "" && e.kind == "" && len(e.head) == 0 }

func (e *entry) isDirective() bool { return strings.HasPrefix(e.owner, "$") }

func (e *entry) is(directive string) bool { return strings.EqualFold(e.owner, directive) }

// isGeneric reports whether the data is in hexadecimal, as RFC 3597 allows for any type.
func (e *entry) isGeneric() bool { return e.data[0] == `\#` }

// unquoted takes off the quotes around a whole word.
func unquoted(word string) string {
	if len(word) > 2 && word[0] == '"' && word[len(word)-1] == '"' {
		return strings.ReplaceAll(word[1:len(word)-1], `\"`, `"`)
	}
	return word
}

var (
	octalWildcard = regexp.MustCompile(`^\\052(\.|$)`)
	// otherType matches the registered types that the parser may not know. Any other word is likelier a mistake.
	otherType = regexp.MustCompile(`^(TYPE\d+|A6|BRID|CLA|DOA|DSYNC|HHIT|IPN|NSAP|RESINFO|SINK|WALLET|WKS)$`)
)

// standard returns the entry as one line of a standard zone file. Where it must be left out, that line only carries
// its name and its TTL, which later entries may inherit.
func (e *entry) standard() (line, obstacle string) {
	// Route 53 spells the wildcard in octal, and GoDaddy puts a service before the @.
	owner := strings.TrimSuffix(octalWildcard.ReplaceAllString(unquoted(e.owner), "*$1"), ".@")
	head := slices.DeleteFunc(slices.Clone(e.head), func(word string) bool { return word == "AWS" })
	kind, data := e.kind, strings.Join(e.data, " ")
	_, known := dns.StringToType[kind]
	known = known || otherType.MatchString(kind)
	switch {
	case len(head) < len(e.head):
		obstacle = "it is an alias of Route 53, which only AWS resolves: write an ALIAS or CNAME record for " +
			strings.Join(e.data[min(1, len(e.data)):min(2, len(e.data))], "")
	case strings.Contains(e.comment, "AWS routing="):
		obstacle = "it has a routing policy of Route 53 (weighted, geo, latency or failover)"
	case kind == "ALIAS" || kind == "ANAME":
		kind = "CNAME"
	case kind == "A" && !e.isGeneric() && !strings.ContainsAny(data, ".:0123456789"):
		obstacle = fmt.Sprintf("%q is a service of the registrar, not an address", data)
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

// zoneOf returns the zone that a file is for, or nothing. The user's word, given, counts if the file's own does not.
func zoneOf(entries []entry, given string) string {
	var origin, first, late, comment string
	var records, relative bool
	for _, e := range entries {
		switch match := domainComment.FindStringSubmatch(e.comment); {
		case e.is("$ORIGIN") && len(e.data) > 0:
			// An $ORIGIN holds from its line on, so a later one says nothing about the names before it.
			if origin = e.data[0]; !records && (given == "" || dns.IsFqdn(origin)) {
				first = cmp.Or(first, zoneName(origin))
			} else if !relative {
				late = cmp.Or(late, zoneName(origin))
			}
		case e.kind == "SOA" && zoneName(soaName(e.owner, origin)) != "":
			return zoneName(soaName(e.owner, origin))
		case e.kind != "" || e.is("$GENERATE"):
			records, relative = true, relative || e.owner != "" && !dns.IsFqdn(e.owner)
		case match != nil:
			comment = cmp.Or(comment, zoneName(match[1]))
		}
	}
	if given != "" && dnsname.Within(first, given) {
		return given
	}
	return cmp.Or(first, comment, given, late)
}

// soaName returns the name of an SOA record, as far as the origin tells it.
func soaName(owner, origin string) string {
	switch {
	case dns.IsFqdn(owner):
		return owner
	case !dns.IsFqdn(origin) || strings.EqualFold(owner+".", origin): // Cloudflare leaves out the final dot.
		return owner
	case owner == "@" || owner == "":
		return origin
	default:
		return owner + "." + strings.TrimPrefix(origin, ".")
	}
}

func zoneName(text string) string {
	if zone, err := dnsname.Host(text); err == nil && strings.Contains(text, ".") {
		return zone
	}
	return ""
}
