package dns

import (
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/dns/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

// disown plans the removal of our ownership records of some sets, whose own records stay. Without addresses,
// those are the sets of the addons in the scope.
func (p *planner) disown(addresses []upup.Key) (survey upup.Survey[*RecordSet]) {
	if survey.Refusal = p.newerFormat(); survey.Refusal != "" {
		return survey
	}
	for _, set := range p.zone.sorted {
		if set.exists() && slices.Contains(p.scope.Only, set.addon()) {
			addresses = append(slices.Clip(addresses), set.address())
		}
	}
	var refusals []string
	seen := map[setKey]bool{}
	for _, address := range addresses {
		set := p.zone.set(keyOf(address))
		switch {
		case seen[set.setKey]:
		case !set.exists():
			refusals = append(refusals,
				fmt.Sprintf("%s does not exist: write the address as a plan shows it, such as DNSRecord/www.%s/A",
					address, p.zone.name))
		case set.marked():
			survey.Changes = append(survey.Changes, change{Task: set.ownershipRecords().task(), Step: upup.Step{
				Address: set.address(), Action: upup.Update, Disowns: true, Owned: true, Before: set.document(),
				After:   set.document(),
				Effects: []string{"deletes its ownership record " + set.ownershipName()},
			}})
		case p.zone.whyForeign(set) != "":
			refusals = append(refusals,
				fmt.Sprintf("%s is not owned by this cluster (%s): leave it out", address, p.zone.whyForeign(set)))
		default: // it may have been disowned by a run that died
			survey.Warnings = append(survey.Warnings,
				fmt.Sprintf("%s is not owned by this cluster, so there is nothing to disown", address))
		}
		seen[set.setKey] = set.exists()
	}
	survey.Refusal = strings.Join(refusals, "\n")
	return survey
}

// keyOf reads an address as a user may have typed it.
func keyOf(address upup.Key) setKey {
	name, kind, _ := strings.Cut(strings.TrimPrefix(string(address), address.Type()+"/"), "/")
	name, _ = dnsname.Name(name) // What is no name is no set's.
	return setKey{name, dnsname.Type(strings.ToUpper(kind))}
}
