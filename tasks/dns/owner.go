package dns

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/tasks/dns/internal/ownership"
)

// owns reports whether the set exists and is ours to change.
func (z *zone) owns(set *liveSet) bool {
	return set.exists() && set.marked() && z.whyForeign(set) == ""
}

// whyForeign says why no consent lets us write the set, or nothing if one does. It outranks our own mark, which may
// be left over from before the set became someone else's.
func (z *zone) whyForeign(set *liveSet) string {
	if len(set.foreignMarks) > 0 {
		switch other := ownership.Parse(set.foreignMarks[0].Value); {
		case other.Version > ownership.Version:
			return fmt.Sprintf("its ownership record is in format version %d, from a newer clusterctl", other.Version)
		case other.IsOf(other.Owner):
			return fmt.Sprintf("it belongs to the cluster with `ownerID: %s`", other.Owner)
		default:
			return fmt.Sprintf("its ownership record %s cannot be read", set.ownershipName())
		}
	}
	if set.name == z.name && set.kind == dnsname.NS {
		return "these are the zone's own name servers"
	}
	if slices.ContainsFunc(set.records, Record.isDynamic) {
		return "it is a dynamic record (geo IP, weighted, view or health check)"
	}
	if mark := z.registryMark(set); mark != "" {
		return fmt.Sprintf("external-dns marks it as its own, in the TXT record %s", mark)
	}
	return ""
}

func isRegistryRecord(r Record) bool {
	return r.Type == dnsname.TXT && strings.Contains(r.Value, "heritage=external-dns")
}

// registryMark returns the name of the record by which external-dns claims the set, if there is one.
func (z *zone) registryMark(set *liveSet) string {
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
	}
	return z.guesses()[set.setKey]
}

// words spells a name so that a run of whole words can be searched for in it.
func words(text string) string {
	return "-" + strings.ReplaceAll(strings.ReplaceAll(text, ".", "-"), "_", "-") + "-"
}

// guessRegistryMarks gives each registry record that is in neither plain form to the sets that it spells out most of.
// It looks those up by each run of words in the record's name, so its time is linear in the zone.
func (z *zone) guessRegistryMarks() map[setKey]string {
	if len(z.registry) == 0 {
		return nil
	}
	type place struct{ label, parent string }
	sets := map[place][]setKey{}
	for key, set := range z.sets {
		if label, parent, _ := strings.Cut(key.name, "."); set.exists() {
			at := place{words(label), parent}
			sets[at] = append(sets[at], key)
		}
	}
	guesses := map[setKey]string{}
	for _, mark := range slices.Sorted(maps.Keys(z.registry)) {
		if kind, name, _ := strings.Cut(mark, "-"); z.addressAt(mark) != nil ||
			z.set(setKey{name, dnsname.Type(strings.ToUpper(kind))}).exists() {
			continue
		}
		var candidates []setKey
		for label, parent, more := strings.Cut(mark, "."); more; label, parent, more = strings.Cut(parent, ".") {
			for _, run := range wordRuns(words(label)) {
				candidates = append(candidates, sets[place{run, parent}]...)
			}
		}
		candidates = slices.DeleteFunc(candidates, func(key setKey) bool {
			return key.name == mark || !mayMark(mark, key)
		})
		var longest int
		for _, key := range candidates {
			longest = max(longest, len(key.name))
		}
		for _, key := range candidates {
			if len(key.name) == longest && guesses[key] == "" {
				guesses[key] = mark
			}
		}
	}
	return guesses
}

// wordRuns returns each part of text that starts and ends with a hyphen.
func wordRuns(text string) (runs []string) {
	for start := range len(text) {
		for end := start + 1; text[start] == '-' && end < len(text); end++ {
			if text[end] == '-' {
				runs = append(runs, text[start:end+1])
			}
		}
	}
	return runs
}

// mayMark allows for the prefix or suffix that external-dns can be told to put around the first label.
func mayMark(mark string, key setKey) bool {
	label, parent, _ := strings.Cut(key.name, ".")
	head, below := strings.CutSuffix(mark, "."+parent)
	before, after, found := strings.Cut(words(head), words(label))
	if !below || !found || !strings.Contains(words(head[strings.LastIndexByte(head, '.')+1:]), words(label)) {
		return false
	}
	for _, kind := range dnsname.Types() {
		// "txt" is more often a prefix of the user's than the type.
		if strings.Contains(before+"-"+after, words(strings.ToLower(string(kind)))) &&
			(kind != dnsname.TXT || key.kind == kind) {
			return kind == key.kind
		}
	}
	return key.kind.IsAddress()
}
