package scaleway

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/dnsname"
)

// The stored format of ownership, which docs/dns.md describes.
const (
	companionPrefix  = "_clusterctl-"
	companionVersion = 1
	companionTTL     = 3600
	wildcardLabel    = "_wildcard"
	checksumPrefix   = "clusterctl sum="
)

// Companion returns the TXT record that marks this record set as owner's.
func (r *DNSRecord) Companion(owner string) *DNSRecord {
	value := fmt.Sprintf("v=%d owner=%s", companionVersion, owner)
	if r.API && !isUsualAPIName(r.key(), owner) {
		value += " role=api"
	}
	return &DNSRecord{
		Zone: r.Zone, Name: r.key().companionName(), Type: dnsname.TXT, TTL: companionTTL, Values: []string{value},
		Source: r.Source, Lifecycle: r.Lifecycle,
	}
}

// isUsualAPIName reports whether the name alone tells that a set is an API record, once the spec no longer does.
func isUsualAPIName(key setKey, owner string) bool {
	return key.kind.IsAddress() && (key.name == "api."+owner ||
		strings.HasPrefix(key.name, "api.internal.") || strings.HasPrefix(key.name, "kops-controller.internal."))
}

func (k setKey) companionName() string {
	name := k.name
	if dnsname.IsWildcard(name) {
		name = wildcardLabel + name[1:]
	}
	return companionPrefix + strings.ToLower(string(k.kind)) + "." + name
}

// companionOf returns the set that k is the companion of, if k is named like a companion.
func (k setKey) companionOf() (setKey, bool) {
	rest, prefixed := strings.CutPrefix(k.name, companionPrefix)
	kind, name, dotted := strings.Cut(rest, ".")
	if parent, wild := strings.CutPrefix(name, wildcardLabel+"."); wild {
		name = "*." + parent
	}
	return setKey{name, dnsname.Type(strings.ToUpper(kind))}, k.kind == dnsname.TXT && prefixed && dotted
}

// subject returns the set that k is the companion of, or else k.
func (k setKey) subject() setKey {
	if key, isCompanion := k.companionOf(); isCompanion {
		return key
	}
	return k
}

// ownership is what a companion record says. Its version is 0 if the text is not in any version of the format.
type ownership struct {
	version int
	owner   string
	api     bool
}

func parseOwnership(text string) ownership {
	var c ownership
	for field := range strings.FieldsSeq(text) {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "v":
			c.version, _ = strconv.Atoi(value)
		case "owner":
			c.owner = value
		case "role":
			c.api = value == "api"
		}
	}
	return c
}

func (c ownership) isOf(owner string) bool {
	return c.version == companionVersion && c.owner == owner && owner != ""
}

// checksum sums up what we write to a set. It is kept in the companion's comment, and nothing may rest on it alone:
// it is not known whether Scaleway keeps comments.
func (r *DNSRecord) checksum() string {
	return fmt.Sprintf("%s%08x", checksumPrefix, crc32.ChecksumIEEE(fmt.Appendf(nil, "%d\n%s", r.TTL, strings.Join(r.Values, "\n"))))
}

// lastChecksum returns the checksum of what we last wrote to the set, or nothing if that is not on record.
func (s *recordSet) lastChecksum() string {
	if !s.marked() {
		return ""
	}
	return s.marks[0].checksum()
}

// checksum returns the one in a companion's comment, or nothing.
func (r record) checksum() string {
	if r.Comment == nil || !strings.HasPrefix(*r.Comment, checksumPrefix) {
		return ""
	}
	return *r.Comment
}
