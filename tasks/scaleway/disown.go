package scaleway

import (
	"fmt"
	"strings"

	"github.com/clusterctl/clusterctl/pkg/dnsname"
	"github.com/clusterctl/clusterctl/upup"
)

// disown plans the removal of our companions of some sets, whose own records stay.
func (p *planner) disown(addresses []upup.Key) (survey upup.Survey[*DNSRecord]) {
	if survey.Refusal = p.newerFormat(); survey.Refusal != "" {
		return survey
	}
	var refusals []string
	seen := map[setKey]bool{}
	for _, address := range addresses {
		name, kind, _ := strings.Cut(strings.TrimPrefix(string(address), address.Type()+"/"), "/")
		name, _ = dnsname.Name(name) // what is no name is no set's
		set := p.zone.set(setKey{name, dnsname.Type(strings.ToUpper(kind))})
		switch {
		case seen[set.setKey]:
		case !set.exists():
			refusals = append(refusals, fmt.Sprintf("%s does not exist: spell its address as a plan does, such as DNSRecord/www.%s/A", address, p.zone.name))
		case set.marked():
			survey.Changes = append(survey.Changes, change{Task: set.companions().task(p.zone.name), Step: upup.Step{
				Address: set.task("").Meta().Key, Action: upup.Update, Disowns: true, Owned: true, Before: set.document(), After: set.document(),
				Effects: []string{"deletes its ownership record " + set.companionName()},
			}})
		case p.zone.whyForeign(set) != "":
			refusals = append(refusals, fmt.Sprintf("%s is not this cluster's (%s): leave it out", address, p.zone.whyForeign(set)))
		default: // it may have been disowned by a run that died
			survey.Warnings = append(survey.Warnings, fmt.Sprintf("%s is not this cluster's, so there is nothing to disown", address))
		}
		seen[set.setKey] = set.exists()
	}
	survey.Refusal = strings.Join(refusals, "\n")
	return survey
}
