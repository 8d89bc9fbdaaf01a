// Package dnsname holds the rules for DNS names and record values.
//
// Each name and value has one canonical form, so that comparing two of them is comparing strings. A canonical name
// is lower-case ASCII (punycode for an international label) without a final dot.
package dnsname

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// The limits of DNS, in bytes of the canonical form.
const (
	MaxLength      = 253
	maxLabelLength = 63
)

// international maps as resolvers do, but lets through the underscores and asterisks that record names may hold.
// The rule for right-to-left names is off, as it would forbid those two as well.
var international = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))

// Name returns the canonical form of a record's name, whose first label may be the wildcard "*".
func Name(text string) (string, error) {
	name, err := canonicalName(text)
	if err != nil {
		return "", fmt.Errorf("%q is not a DNS name: %w", text, err)
	}
	return name, nil
}

// Host returns the canonical form of a zone's or a host's name: a [Name] that is no wildcard and no IP address.
func Host(text string) (string, error) {
	name, err := Name(text)
	switch {
	case err != nil:
		return "", err
	case IsWildcard(name):
		return "", fmt.Errorf("%q is a wildcard: give one host's name", text)
	case strings.Trim(name[strings.LastIndexByte(name, '.')+1:], "0123456789") == "":
		return "", fmt.Errorf("%q ends in a number, as an IP address does: give a host name", text)
	}
	return name, nil
}

func canonicalName(text string) (string, error) {
	if len(text) > utf8.UTFMax*MaxLength {
		return "", fmt.Errorf("it is longer than %d characters", MaxLength)
	}
	if !utf8.ValidString(text) {
		return "", errors.New("it is not UTF-8")
	}
	name := text
	if !isPlain(text) {
		var err error
		if name, err = international.ToASCII(text); err != nil {
			return "", errors.New("it breaks the rules for international names")
		}
	}
	name = strings.TrimSuffix(name, ".")
	if name == "" {
		return "", errors.New("it is empty")
	}
	if len(name) > MaxLength {
		return "", fmt.Errorf("it is longer than %d characters", MaxLength)
	}
	if name == "*" {
		return name, nil
	}
	for label := range strings.SplitSeq(strings.TrimPrefix(name, "*."), ".") {
		if err := checkLabel(label); err != nil {
			return "", err
		}
	}
	return name, nil
}

func isLabelCharacter(c rune) bool {
	return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_'
}

// isPlain reports whether the rules for international names, which are slow to apply, would leave text as it is.
func isPlain(text string) bool {
	return !strings.Contains(text, "xn--") &&
		!strings.ContainsFunc(text, func(c rune) bool { return c != '.' && !isLabelCharacter(c) })
}

func checkLabel(label string) error {
	switch {
	case label == "":
		return errors.New("it has an empty label: remove the extra dot")
	case len(label) > maxLabelLength:
		return fmt.Errorf("one label is longer than %d characters", maxLabelLength)
	case strings.Contains(label, "*"):
		return errors.New("* can only be the whole first label")
	case label[0] == '-' || label[len(label)-1] == '-':
		return errors.New("a label cannot start or end with a hyphen")
	}
	for _, c := range label {
		if !isLabelCharacter(c) {
			return fmt.Errorf("it holds %q: use letters, digits, hyphens and underscores", c)
		}
	}
	return nil
}

// IsWildcard reports whether a canonical name's first label is "*".
func IsWildcard(name string) bool { return name == "*" || strings.HasPrefix(name, "*.") }

// Unicode returns a canonical name with its international labels in their own script.
func Unicode(name string) string {
	if text, err := international.ToUnicode(name); err == nil {
		return text
	}
	return name
}

// Within reports whether name is zone or lies below it. Both are canonical.
func Within(name, zone string) bool {
	rest, found := strings.CutSuffix(name, zone)
	return found && (rest == "" || strings.HasSuffix(rest, "."))
}

// Relative returns the part of name that comes before zone, which is empty for the apex. Name must be [Within] zone.
func Relative(name, zone string) string {
	return strings.TrimSuffix(strings.TrimSuffix(name, zone), ".")
}

// FromZoneFile returns the canonical form of an absolute name that may hold the escapes of a zone file, such as \065.
// A name without a canonical form is returned in lower case, with its escapes.
func FromZoneFile(absolute string) string {
	text := strings.TrimSuffix(absolute, ".")
	plain := text
	if strings.Contains(text, `\`) {
		// An escaped dot is part of a label, which no canonical name can express.
		if plain, _ = Unquote(`"` + text + `"`); strings.Count(plain,
			".") != strings.Count(text, ".")-strings.Count(text, `\.`) {
			plain = ""
		}
	}
	if name, err := canonicalName(plain); err == nil {
		return name
	}
	return strings.ToLower(text)
}
