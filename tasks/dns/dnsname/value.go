package dnsname

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Type is a record type, in upper case.
type Type string

// The record types that have rules here.
const (
	A     Type = "A"
	AAAA  Type = "AAAA"
	CNAME Type = "CNAME"
	ALIAS Type = "ALIAS"
	TXT   Type = "TXT"
	MX    Type = "MX"
	SRV   Type = "SRV"
	CAA   Type = "CAA"
	NS    Type = "NS"
	PTR   Type = "PTR"
)

// Types returns the record types that [Value] knows.
func Types() []Type { return []Type{A, AAAA, CNAME, ALIAS, TXT, MX, SRV, CAA, NS, PTR} }

// IsAddress reports whether a record of this type says where its name is to be reached.
func (t Type) IsAddress() bool { return t == A || t == AAAA || t.IsAlias() }

// IsAlias reports whether a record of this type makes its name stand for one other name.
func (t Type) IsAlias() bool { return t == CNAME || t == ALIAS }

// IsDNSSEC reports whether a server that signs a zone keeps the records of this type itself. They may stand beside a
// CNAME.
func (t Type) IsDNSSEC() bool {
	switch t {
	case "RRSIG", "NSEC", "NSEC3", "NSEC3PARAM", "DNSKEY", "CDS", "CDNSKEY", "SIG", "NXT", "KEY", "TYPE65534":
		return true
	default:
		return false
	}
}

// TypeFor returns the type of the record that points a name at target, which is an IP address or a host name.
func TypeFor(target string) Type {
	switch address, err := netip.ParseAddr(target); {
	case err != nil:
		return CNAME
	case address.Is4():
		return A
	default:
		return AAAA
	}
}

// Value returns the canonical form of a record's value. That is how a zone file spells it, with a final dot on each
// host name, except that a TXT value is the text itself: unquoted, and in one piece whatever its length.
func Value(t Type, text string) (string, error) {
	if t == TXT {
		return textValue(text)
	}
	text = strings.TrimSpace(text)
	switch t {
	case A, AAAA:
		return addressValue(t, text)
	case CNAME, ALIAS, NS, PTR:
		return hostValue(text)
	case MX:
		return numberedValue(text, 1, `a preference and a host, such as "10 mx.example.net"`)
	case SRV:
		return numberedValue(text, 3, `a priority, a weight, a port and a host, such as "0 5 443 sip.example.net"`)
	case CAA:
		return authorityValue(text)
	default:
		return "", fmt.Errorf("the record type %q is not supported", t)
	}
}

// Values returns the canonical form of a record set's values: each canonical, sorted, and none twice.
func Values(t Type, texts []string) ([]string, error) {
	values := make([]string, len(texts))
	for i, text := range texts {
		var err error
		if values[i], err = Value(t, text); err != nil {
			return nil, err
		}
	}
	slices.Sort(values)
	return slices.Compact(values), nil
}

// ZoneFileValue returns a canonical value as a zone file spells it.
func ZoneFileValue(t Type, value string) string {
	if t != TXT {
		return value
	}
	return strings.Join(quotePieces(value), " ")
}

func addressValue(t Type, text string) (string, error) {
	address, err := netip.ParseAddr(text)
	switch {
	case err != nil && t == A:
		return "", fmt.Errorf("%q is not an IPv4 address, such as 192.0.2.1", text)
	case err != nil || address.Zone() != "":
		return "", fmt.Errorf("%q is not an IPv6 address, such as 2001:db8::1", text)
	case address.Is4In6():
		return "", fmt.Errorf("%q is an IPv4 address in IPv6 form: write %s, in a record of type A",
			text, address.Unmap())
	case t == A && address.Is6():
		return "", fmt.Errorf("%q is an IPv6 address: use the type AAAA", text)
	case t == AAAA && address.Is4():
		return "", fmt.Errorf("%q is an IPv4 address: use the type A", text)
	}
	return address.String(), nil
}

func hostValue(text string) (string, error) {
	host, err := Host(text)
	if err != nil {
		return "", err
	}
	if !strings.Contains(host, ".") && !strings.HasSuffix(text, ".") {
		return "", fmt.Errorf(
			"%q is a single label, and host names in values are never relative to the zone: write the full name", text)
	}
	return host + ".", nil
}

// numberedValue reads count 16-bit numbers and a host, which may be "." for "there is no such service".
func numberedValue(text string, count int, shape string) (string, error) {
	fields := strings.Fields(text)
	if len(fields) != count+1 {
		return "", fmt.Errorf("%q must be %s", text, shape)
	}
	for i, field := range fields[:count] {
		number, err := strconv.ParseUint(field, 10, 16)
		if err != nil {
			return "", fmt.Errorf("%q must be %s: %q is not a number from 0 to 65535", text, shape, field)
		}
		fields[i] = strconv.FormatUint(number, 10)
	}
	if fields[count] != "." {
		var err error
		if fields[count], err = hostValue(fields[count]); err != nil {
			return "", err
		}
	}
	return strings.Join(fields, " "), nil
}

func authorityValue(text string) (string, error) {
	parts := regexp.MustCompile(`^(\d+)\s+([A-Za-z0-9]+)\s+(.+)$`).FindStringSubmatch(text)
	if parts == nil {
		return "", fmt.Errorf(`%q must be flags, a tag and a value, such as 0 issue "letsencrypt.org"`, text)
	}
	flags, err := strconv.ParseUint(parts[1], 10, 8)
	if err != nil {
		return "", fmt.Errorf("the flags of %q must be a number from 0 to 255", text)
	}
	value, quoted := Unquote(parts[3])
	if !quoted && strings.Contains(value, `"`) {
		return "", errors.New("the quotes of a CAA value must enclose all of it")
	}
	if err := checkPrintable(value); err != nil {
		return "", err
	}
	return fmt.Sprintf("%d %s %s", flags, strings.ToLower(parts[2]), Quote(value)), nil
}
