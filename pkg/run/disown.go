package run

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/clusterctl/clusterctl/tasks/kube"
	"github.com/clusterctl/clusterctl/upup"
)

// disowns reports whether the run only removes our marks. Like a teardown, it then wants no task.
func (r *run) disowns() bool { return len(r.opts.Disown)+len(r.opts.DisownAddons) > 0 }

// narrowToDisowned leaves in the scope only the targets and addons that something is disowned in.
func (r *run) narrowToDisowned(s *scope, on map[string]bool) error {
	switch opts := r.opts; {
	case r.teardown || r.assesses || opts.HeldTo != nil:
		return errors.New("only Plan and Update can disown")
	case len(opts.Disown) > 0 && len(opts.DisownAddons) > 0 || len(opts.Addons)+len(opts.SkipAddons) > 0 ||
		opts.Only != "":
		return errors.New(
			"what to disown is named by addresses or by addons, and in no other way besides: make a run of each")
	}
	s.Only = r.opts.DisownAddons
	s.targets = map[string]bool{Kubernetes: len(s.Only) > 0 && on[Kubernetes]}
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

func targetOf(address upup.Key) string {
	if address.Type() == "DNSRecord" {
		return DNS
	}
	return Kubernetes
}

// disowned returns the addresses to disown in one target, each once. A task's key stands for its object's address.
func (r *run) disowned(target string) (addresses []upup.Key) {
	for _, address := range r.opts.Disown {
		if targetOf(address) == target {
			addresses = append(addresses, address)
		}
	}
	for _, endpoint := range former[*kube.EtcdEndpoint](r) {
		if i := slices.Index(addresses, endpoint.Meta().Key); i >= 0 {
			addresses[i] = addressOf(endpoint)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(addresses)))
}

// addressOf returns the address of a task's object, if its kind is namespaced.
func addressOf(task upup.Task) upup.Key {
	switch task := task.(type) {
	case *kube.EtcdEndpoint:
		return kube.Address(task.Desired().GroupVersionKind().GroupKind(), task.Namespace, task.Service)
	case *kube.Manifest:
		if task.Object.GetNamespace() == "" {
			return kube.Address(task.Object.GroupVersionKind().GroupKind(), task.DefaultNamespace,
				task.Object.GetName())
		}
	}
	return task.Meta().Key
}

// stillWanted warns of the things that a plan disowns and that the spec has.
func (r *run) stillWanted(plan *upup.Plan) []string {
	wanted := map[upup.Key]bool{}
	for _, task := range r.graph.Tasks() {
		wanted[task.Meta().Key], wanted[addressOf(task)] = true, true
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
		fmt.Sprintf("the spec still has %s: remove or exclude what you disown, or the next update is refused", what),
	}
}
