package plan

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/internal/ssa"
	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

// allocations knows which Service holds which cluster IP and node port. A dry run is no help here: it passes with an
// address that is in use, and fails with a port that this plan sets free.
type allocations struct {
	holders map[any]upup.Key // The key is an address (string) or a port (int64).
	// bundles maps a Service that is to be deleted, and the wanted one that needs its place, to the latter.
	bundles map[upup.Key]upup.Key
	err     error // It says why the Services could not be listed.
}

// withAllocated returns a copy of a Service in which each address and port is what replace returns for it, and any
// other object as it is.
func withAllocated(object *unstructured.Unstructured, replace func(any) any) *unstructured.Unstructured {
	if object == nil || kubeapi.KindOf(object) != kubeapi.ServiceKind() {
		return object
	}
	visit := func(value any) any {
		address, _ := value.(string)
		if port, _ := value.(int64); port != 0 || address != "" && address != "None" {
			return replace(value)
		}
		return value
	}
	content := nested.Clone(object.Object)
	if spec := nested.Map(content, "spec"); spec != nil {
		spec["clusterIP"], spec["healthCheckNodePort"] = visit(spec["clusterIP"]), visit(spec["healthCheckNodePort"])
		for i, address := range nested.List(spec, "clusterIPs") {
			nested.List(spec, "clusterIPs")[i] = visit(address)
		}
		for _, port := range nested.Maps(spec, "ports") {
			if port != nil {
				port["nodePort"] = visit(port["nodePort"])
			}
		}
	}
	return &unstructured.Unstructured{Object: nested.Clone(content)}
}

func allocatedTo(services ...*unstructured.Unstructured) (all []any) {
	for _, service := range services {
		withAllocated(service, func(value any) any {
			if !slices.Contains(all, value) {
				all = append(all, value)
			}
			return value
		})
	}
	return all
}

// readAllocations lists all Services, but only if one of ours asks for an address or a port that it does not have.
func readAllocations(ctx context.Context, c Cluster, s *snapshot) allocations {
	a := allocations{holders: map[any]upup.Key{}, bundles: map[upup.Key]upup.Key{}}
	var asking []Observed
	for _, o := range s.objects {
		if !o.Unchanged && !o.Ignored() && len(allocatedTo(o.Want, o.Live)) > len(allocatedTo(o.Live)) {
			asking = append(asking, o)
		}
	}
	if len(asking) == 0 {
		return a
	}
	_, a.err = c.Reader.List(ctx, kubeapi.Query{Resource: kubeapi.Services()}, func(live *unstructured.Unstructured) {
		for _, value := range allocatedTo(live) {
			a.holders[value] = kubeapi.AddressOf(live)
		}
	})
	orphans := map[upup.Key]bool{}
	for _, o := range s.orphans {
		orphans[o.Address] = true
	}
	for _, o := range asking {
		for _, value := range allocatedTo(o.Want) {
			if holder := a.holders[value]; holder == "" {
				a.holders[value] = o.Address
			} else if orphans[holder] && a.bundles[holder] == "" {
				a.bundles[holder], a.bundles[o.Address] = o.Address, o.Address
			}
		}
	}
	return a
}

func (a allocations) bundleOf(address upup.Key) string { return string(a.bundles[address]) }

// freed reports whether this plan deletes the holder of an address or a port to make room.
func (a allocations) freed(value any) bool {
	holder := a.holders[value]
	return a.bundles[holder] != "" && a.bundles[holder] != holder
}

// check refuses a Service that is about to be made with an address or a port that another keeps.
func (a allocations) check(d Desired, step *upup.Step) {
	for _, value := range allocatedTo(d.Want) {
		switch holder := a.holders[value]; {
		case a.err != nil && step.Action == upup.Replace:
			step.Guards = append(step.Guards, upup.Guard{
				Reason: fmt.Sprintf("cannot check that %v is free for the replacement: %v", value,
					kubeapi.Explain(a.err)),
			})
		case a.err != nil:
			step.Unverified = fmt.Sprintf("whether %v is free could not be checked", value)
		case holder != "" && holder != d.Address && !a.freed(value):
			step.Guards = append(step.Guards, upup.Guard{
				Reason: fmt.Sprintf("%v is taken by %s: choose another, or remove that Service first", value, holder),
			})
		}
	}
}

// withoutFreed returns the object to dry-run: without the node ports that this plan's deletions set free.
func (a allocations) withoutFreed(object *unstructured.Unstructured) *unstructured.Unstructured {
	if len(a.bundles) == 0 {
		return object
	}
	return withoutNodePorts(object, a.freed)
}

// Replacement returns the object for the dry run of a replacement, during which the old one still holds its ports.
func (o Observed) Replacement() *unstructured.Unstructured {
	held := allocatedTo(o.Live)
	return withoutNodePorts(o.Want, func(port any) bool { return slices.Contains(held, port) })
}

func withoutNodePorts(object *unstructured.Unstructured, drop func(port any) bool) *unstructured.Unstructured {
	return withAllocated(object, func(value any) any {
		if _, isPort := value.(int64); isPort && drop(value) {
			return nil
		}
		return value
	})
}

// withUnknownAllocations marks the addresses and ports of a preview that none of the known states has: a dry run makes
// them up.
func withUnknownAllocations(
	preview *unstructured.Unstructured, known ...*unstructured.Unstructured,
) *unstructured.Unstructured {
	genuine := allocatedTo(known...)
	return withAllocated(preview, func(value any) any {
		if slices.Contains(genuine, value) {
			return value
		}
		return ssa.ByServer()
	})
}
