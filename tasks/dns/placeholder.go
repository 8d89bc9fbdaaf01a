package dns

import (
	"fmt"
	"slices"
	"strings"
)

// placeholderAddress6 is what kops publishes for an IPv6 cluster.
const placeholderAddress6 = "fd00:dead:add::"

func isPlaceholder(value string) bool {
	return value == PlaceholderAddress || value == placeholderAddress6
}

// strayPlaceholder warns when a real address was added at a name without the placeholder being taken away.
func (z *zone) strayPlaceholder(name string) []string {
	var addresses []string
	for _, set := range z.named[name] {
		if set.kind.IsAddress() {
			addresses = append(addresses, set.values()...)
		}
	}
	if others := slices.DeleteFunc(slices.Clone(addresses), isPlaceholder); len(others) == 0 ||
		len(others) == len(addresses) {
		return nil
	}
	return []string{
		"the placeholder is published beside a real address, so some clients get the placeholder: delete it, or " +
			"list the addresses under spec.api",
	}
}

// hiddenWildcard warns when a wildcard answers for a name that is about to get a placeholder.
func (z *zone) hiddenWildcard(name string) []string {
	for name != z.name && len(z.named[name]) == 0 { // a wildcard does not reach past a name that exists
		_, name, _ = strings.Cut(name, ".")
		if wildcard := z.addressAt("*." + name); wildcard != nil {
			return []string{
				fmt.Sprintf("%s answers for this name now, and the placeholder will hide that answer: if clients "+
					"rely on it, list the addresses under spec.api", wildcard.name),
			}
		}
	}
	return nil
}

// isDoubledPlaceholder reports whether two runs at once have both written the placeholder.
func (s *liveSet) isDoubledPlaceholder() bool {
	return len(s.records)+len(s.marks) > 2 && s.exists() && s.marked() && s.holdsOnly([]string{PlaceholderAddress})
}
