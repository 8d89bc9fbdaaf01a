// Package dns is the DNS target: the record set task, and how record sets are owned, compared, guarded and written.
// A [Provider] connects it to the service that holds a zone.
package dns

import (
	"strings"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/dns/internal/ownership"
	"github.com/clusterctl/clusterctl/upup"
)

// PlaceholderAddress is published until a name's real address is known. kops and its nodes read it as "not ready".
const PlaceholderAddress = "203.0.113.123"

// RecordSet is the task that asks for all values of one name and type.
type RecordSet struct {
	// Zone and Name are full names in the canonical form of package dnsname.
	Zone, Name string
	Type       dnsname.Type
	TTL        uint32
	// Values are canonical and sorted, as [dnsname.Values] returns them. There are none if ValuesFrom is set.
	Values []string
	// ValuesFrom names the task whose output, as far as it fits Type, gives the values.
	ValuesFrom upup.Key
	// From is what that task reads. A revision stores it in place of the task.
	From tasks.AddressSource
	// FromNodes says that ValuesFrom reads nodes, and so may give nothing that fits Type. The set then stays as it is,
	// and a set of type A is a placeholder while it gives nothing at all.
	FromNodes bool
	// Placeholder says that Values only stand in: any A, AAAA, CNAME or ALIAS at Name satisfies the task.
	Placeholder bool
	// API marks a name that leads to the control plane. Deleting it needs consent.
	API bool

	// Addon is set for a host name that an addon's object asks for. The record set then comes and goes with that addon.
	// SharedWith names the other addons that ask for it.
	Addon      string
	SharedWith []string

	// Source is where the user asked for the record, as "file:line".
	Source    string
	Lifecycle upup.Lifecycle
}

// Meta implements [upup.Task].
func (r *RecordSet) Meta() upup.Meta {
	meta := upup.Meta{
		Key: r.key().address(), Group: "zone " + r.Zone, Addon: r.Addon, Source: r.Source,
		Input: r.ValuesFrom, Lifecycle: r.Lifecycle,
	}
	if r.From.Host != nil {
		// Even an address that is known already is published only once the object has been written.
		meta.After = []upup.Key{r.ValuesFrom}
	}
	return meta
}

// OwnershipRecord returns the TXT record that marks this record set as owner's.
func (r *RecordSet) OwnershipRecord(owner string) *RecordSet {
	return &RecordSet{
		Zone: r.Zone, Name: r.key().ownershipName(), Type: dnsname.TXT, TTL: ownership.TTL,
		Values: []string{ownership.Text(owner, r.API && !isUsualAPIName(r.key(), owner), r.Addon)},
		Source: r.Source, Lifecycle: r.Lifecycle,
	}
}

// isUsualAPIName reports whether the name alone tells that a set is an API record, once the spec no longer does.
func isUsualAPIName(key setKey, owner string) bool {
	return key.kind.IsAddress() && (key.name == "api."+owner ||
		strings.HasPrefix(key.name, "api.internal.") || strings.HasPrefix(key.name, "kops-controller.internal."))
}

func (r *RecordSet) checksum() string { return ownership.Checksum(r.TTL, r.Values) }

func (r *RecordSet) key() setKey { return setKey{r.Name, r.Type} }

// setKey identifies a record set by its canonical full name and its type.
type setKey struct {
	name string
	kind dnsname.Type
}

func (k setKey) String() string { return k.name + "/" + string(k.kind) }

func (k setKey) address() upup.Key { return upup.Key(recordType + "/" + k.String()) }

func (k setKey) ownershipName() string { return ownership.Name(k.name, k.kind) }

// subject returns the set that k is the ownership record of, or else k.
func (k setKey) subject() setKey {
	if name, kind, ok := ownership.Subject(k.name); ok && k.kind == dnsname.TXT {
		return setKey{name, kind}
	}
	return k
}
