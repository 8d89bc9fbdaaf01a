package run

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks"
	"github.com/clusterctl/clusterctl/upup"
)

// scopeToDisowned leaves in the scope only the targets and addons that something is disowned in.
func (r *run) scopeToDisowned(s *scope, on map[string]bool) error {
	if opts := r.opts; len(opts.Disown) > 0 && len(opts.DisownAddons) > 0 ||
		len(opts.Addons)+len(opts.SkipAddons) > 0 ||
		opts.Only != "" {
		return errors.New(
			"disown takes either addresses or addons, and cannot be narrowed in any other way: make a separate " +
				"run for each")
	}
	s.Only = r.opts.DisownAddons
	s.targets = map[string]bool{Kubernetes: len(s.Only) > 0 && on[Kubernetes],
		DNS: len(s.Only) > 0 && r.publishesHosts()}
	for _, address := range r.opts.Disown {
		target := targetOf(address)
		if s.targets[target] = true; !strings.Contains(string(address), "/") {
			return fmt.Errorf("%q is not an address: copy one from a plan, such as Deployment.apps/shop/web", address)
		}
		if !on[target] {
			return fmt.Errorf("%s is in the target %s, which is off in the spec", address, target)
		}
	}
	return nil
}

// disowned returns the addresses to disown in one target, each once.
func (r *run) disowned(target string) (addresses []upup.Key) {
	for _, address := range r.opts.Disown {
		if targetOf(address) == target {
			addresses = append(addresses, address)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(addresses)))
}

// stillWanted warns of the things that a plan disowns and that the spec has.
func (r *run) stillWanted(plan *upup.Plan) []string {
	wanted := map[upup.Key]bool{}
	for _, task := range tasks.Of(r.graph) {
		wanted[task.Meta().Key], wanted[task.Traits().Address] = true, true
	}
	steps := slices.DeleteFunc(plan.Changes(), func(step *upup.Step) bool { return !wanted[step.Address] })
	if len(steps) == 0 {
		return nil
	}
	what := string(steps[0].Address)
	if len(steps) > 1 {
		what += fmt.Sprintf(" and %d more of these", len(steps)-1)
	}
	return []string{
		fmt.Sprintf("the spec still has %s: remove or exclude what you disown, or the next update will be refused",
			what),
	}
}
