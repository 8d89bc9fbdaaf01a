package kube

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup"
)

// claims knows which Service holds which cluster IP and node port. A dry run is no help here: it passes with an address
// that is in use, and fails with a port that this plan sets free. It is not changed once it is read.
type claims struct {
	holders map[any]upup.Key      // by address (string) or port (int64)
	heirs   map[upup.Key]upup.Key // for a Service that is to be deleted: the wanted one that needs its place
	err     error                 // why the Services could not be listed
}

func services() resource { return coreResource("Service", "services", true) }

func claimsOf(service *unstructured.Unstructured) []any {
	var claimed []any
	spec := mapAt(service.Object, "spec")
	for _, address := range append([]any{spec["clusterIP"]}, listAt(spec, "clusterIPs")...) {
		if text, _ := address.(string); text != "" && text != "None" && !slices.Contains(claimed, address) {
			claimed = append(claimed, text)
		}
	}
	for _, port := range listAt(spec, "ports") {
		if number, _ := asMap(port)["nodePort"].(int64); number != 0 && !slices.Contains(claimed, any(number)) {
			claimed = append(claimed, number)
		}
	}
	return claimed
}

// readClaims lists all Services, but only if one of ours asks for an address or a port that it does not have.
func (p *planner) readClaims(ctx context.Context) claims {
	askers := p.unsettled(func(it *item) bool {
		return it.kind.GroupKind() == kindService() && slices.ContainsFunc(claimsOf(it.want), func(claim any) bool {
			return it.live == nil || !slices.Contains(claimsOf(it.live), claim)
		})
	})
	c := claims{holders: map[any]upup.Key{}, heirs: map[upup.Key]upup.Key{}}
	if len(askers) == 0 {
		return c
	}
	_, c.err = p.reader.list(ctx, query{resource: services()}, func(live *unstructured.Unstructured) {
		for _, claim := range claimsOf(live) {
			c.holders[claim] = addressOf(live)
		}
	})
	for _, it := range askers {
		for _, claim := range claimsOf(it.want) {
			holder := c.holders[claim]
			if holder == "" {
				c.holders[claim] = it.address
			} else if c.heirs[holder] == "" && slices.ContainsFunc(p.orphans, func(o *item) bool { return o.address == holder }) {
				c.heirs[holder] = it.address
			}
		}
	}
	return c
}

// check refuses a Service that is about to be made with a claim that another keeps.
func (c claims) check(it *item) {
	if it.kind.GroupKind() != kindService() {
		return
	}
	for _, claim := range claimsOf(it.want) {
		switch holder := c.holders[claim]; {
		case c.err != nil && it.step.Action == upup.Replace:
			refuse(it.step, fmt.Sprintf("cannot check that %v is free for the replacement: %v", claim, explain(c.err)))
		case c.err != nil:
			it.step.Unverified = fmt.Sprintf("whether %v is free could not be checked", claim)
		case holder != "" && holder != it.address && c.heirs[holder] == "":
			refuse(it.step, fmt.Sprintf("%v is taken by %s: choose another, or remove that Service first", claim, holder))
		}
	}
}

// bundleOf names the bundle in which a Service makes room for its heir, for either of the two.
func (c claims) bundleOf(it *item) string {
	for _, heir := range c.heirs {
		if heir == it.address {
			return string(heir)
		}
	}
	return string(c.heirs[it.address])
}

// withoutFreed returns the object to dry-run: without the node ports that this plan's deletions set free.
func (c claims) withoutFreed(it *item, object *unstructured.Unstructured) *unstructured.Unstructured {
	if len(c.heirs) == 0 || it.kind.GroupKind() != kindService() {
		return object
	}
	return withoutNodePorts(object, func(port any) bool { return c.heirs[c.holders[port]] != "" })
}

// withoutOwnPorts returns the object for the dry run of a replacement, during which the old one still holds its ports.
func withoutOwnPorts(it *item) *unstructured.Unstructured {
	if it.kind.GroupKind() != kindService() {
		return it.want
	}
	return withoutNodePorts(it.want, func(port any) bool { return slices.Contains(claimsOf(it.live), port) })
}

// withoutFalsePorts removes the node ports that a dry run made up.
func withoutFalsePorts(it *item, result map[string]any) map[string]any {
	if it.kind.GroupKind() != kindService() {
		return result
	}
	genuine := append(claimsOf(it.live), claimsOf(it.want)...)
	return withoutNodePorts(&unstructured.Unstructured{Object: result}, func(port any) bool { return !slices.Contains(genuine, port) }).Object
}

func withoutNodePorts(service *unstructured.Unstructured, drop func(port any) bool) *unstructured.Unstructured {
	content := clone(service.Object)
	for _, port := range listAt(content, "spec", "ports") {
		if number, ok := asMap(port)["nodePort"].(int64); ok && drop(number) {
			delete(asMap(port), "nodePort")
		}
	}
	return &unstructured.Unstructured{Object: content}
}
