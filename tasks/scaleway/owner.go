package scaleway

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/dnsname"
)

// owns reports whether the set exists and is ours to change.
func (z *zone) owns(set *recordSet) bool {
	return set.exists() && set.marked() && z.whyForeign(set) == ""
}

// whyForeign says why no consent lets us write the set, or nothing if one does. It outranks our own mark, which may
// be left over from before the set became someone else's.
func (z *zone) whyForeign(set *recordSet) string {
	if len(set.foreignMarks) > 0 {
		switch other := parseOwnership(set.foreignMarks[0].value); {
		case other.version > companionVersion:
			return fmt.Sprintf("its ownership record is in format version %d, from a newer clusterctl", other.version)
		case other.isOf(other.owner):
			return fmt.Sprintf("it belongs to the cluster with `ownerID: %s`", other.owner)
		default:
			return fmt.Sprintf("its ownership record %s cannot be read", set.companionName())
		}
	}
	if set.name == z.name && set.kind == dnsname.NS {
		return "these are the zone's own name servers"
	}
	if slices.ContainsFunc(set.records, record.isDynamic) {
		return "it is a dynamic record (geo IP, weighted, view or health check)"
	}
	if mark := z.registryMark(set); mark != "" {
		return fmt.Sprintf("external-dns marks it as its own, in the TXT record %s", mark)
	}
	return ""
}

func isRegistryRecord(r record) bool {
	return dnsname.Type(r.Type) == dnsname.TXT && strings.Contains(r.value, "heritage=external-dns")
}

// registryMark returns the name of the record by which external-dns claims the set, if there is one.
func (z *zone) registryMark(set *recordSet) string {
	typed := strings.ToLower(string(set.kind)) + "-" + set.name
	switch {
	case z.registry[typed]:
		return typed
	case slices.ContainsFunc(set.records, isRegistryRecord):
		return set.name
	case set.marked():
		return "" // the forms below are guesses, which must not take away what is ours
	case z.registry[set.name] && set.kind.IsAddress():
		return set.name
	case !set.exists():
		return ""
	}
	for _, mark := range slices.Sorted(maps.Keys(z.registry)) {
		if mayMark(mark, set.setKey) && !z.explains(mark, set) {
			return mark
		}
	}
	return ""
}

// mayMark allows for the prefix or suffix that external-dns can be told to put around the first label.
func mayMark(mark string, key setKey) bool {
	words := func(text string) string { return "-" + strings.NewReplacer(".", "-", "_", "-").Replace(text) + "-" }
	label, parent, _ := strings.Cut(key.name, ".")
	head, below := strings.CutSuffix(mark, "."+parent)
	before, after, found := strings.Cut(words(head), words(label))
	if !below || !found || !strings.Contains(words(head[strings.LastIndexByte(head, '.')+1:]), words(label)) {
		return false
	}
	for _, kind := range dnsname.Types() {
		// "txt" is more often a prefix of the user's than the type.
		if strings.Contains(before+"-"+after, words(strings.ToLower(string(kind)))) && (kind != dnsname.TXT || key.kind == kind) {
			return kind == key.kind
		}
	}
	return key.kind.IsAddress()
}

// explains reports whether a mark that may be the suspect's is rather that of another set that exists: in one of its
// two plain forms, or because it spells out more of that set's name.
func (z *zone) explains(mark string, suspect *recordSet) bool {
	kind, name, _ := strings.Cut(mark, "-")
	if z.addressAt(mark) != nil || z.set(setKey{name, dnsname.Type(strings.ToUpper(kind))}).exists() {
		return true
	}
	for key, set := range z.sets {
		if len(key.name) > len(suspect.name) && set.exists() && key.name != mark && mayMark(mark, key) {
			return true
		}
	}
	return false
}
