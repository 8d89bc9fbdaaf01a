// Package ownership is the stored format of ownership: a TXT record for each record set. docs/reference/formats.md
// describes it.
package ownership

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
)

const (
	// Version is that of the format which this release reads and writes.
	Version = 1
	TTL     = 3600
	// CommentPrefix starts the comment of an ownership record.
	CommentPrefix = "clusterctl "

	prefix         = "_clusterctl-"
	wildcardLabel  = "_wildcard"
	checksumPrefix = CommentPrefix + "sum="
)

// Name returns the name of a record set's ownership record.
func Name(name string, kind dnsname.Type) string {
	if dnsname.IsWildcard(name) {
		name = wildcardLabel + name[1:]
	}
	return prefix + strings.ToLower(string(kind)) + "." + name
}

// Subject undoes [Name], and reports whether that is the name of an ownership record.
func Subject(record string) (string, dnsname.Type, bool) {
	rest, prefixed := strings.CutPrefix(record, prefix)
	kind, name, dotted := strings.Cut(rest, ".")
	if parent, wild := strings.CutPrefix(name, wildcardLabel+"."); wild {
		name = "*." + parent
	}
	return name, dnsname.Type(strings.ToUpper(kind)), prefixed && dotted
}

// Ownership is what an ownership record says. Its version is 0 if the text is not in any version of the format.
type Ownership struct {
	Version int
	Owner   string
	API     bool
	// Addon is set for a host name that an addon's object asks for.
	Addon string
}

// Text returns an ownership record's value.
func Text(owner string, api bool, addon string) string {
	text := fmt.Sprintf("v=%d owner=%s", Version, owner)
	if api {
		text += " role=api"
	}
	if addon != "" {
		text += " addon=" + addon
	}
	return text
}

func Parse(text string) (o Ownership) {
	for field := range strings.FieldsSeq(text) {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "v":
			o.Version, _ = strconv.Atoi(value)
		case "owner":
			o.Owner = value
		case "addon":
			o.Addon = value
		case "role":
			o.API = value == "api"
		}
	}
	return o
}

func (o Ownership) IsOf(owner string) bool {
	return o.Version == Version && o.Owner == owner && owner != ""
}

// Checksum sums up what we write to a set. It is kept in the ownership record's comment, and nothing may rest on it
// alone: it is not known whether Scaleway keeps comments.
func Checksum(ttl uint32, values []string) string {
	return fmt.Sprintf("%s%08x", checksumPrefix,
		crc32.ChecksumIEEE(fmt.Appendf(nil, "%d\n%s", ttl, strings.Join(values, "\n"))))
}

// ChecksumIn returns the one in an ownership record's comment, or nothing.
func ChecksumIn(comment string) string {
	if !strings.HasPrefix(comment, checksumPrefix) {
		return ""
	}
	return comment
}
