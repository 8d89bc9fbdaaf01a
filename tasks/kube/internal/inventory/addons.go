package inventory

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/clusterctl/clusterctl/upup"
)

// mostAddonPlaces keeps [Addons] to an eighth of what a ConfigMap holds.
const mostAddonPlaces = 20_000

// Addons says where each addon has objects: in which namespaces, and of which cluster-wide kinds. It holds a short hash
// for each such pair, and one for the addon alone.
type Addons = Addresses

func placeKey(addon, place string) upup.Key { return upup.Key(addon + " " + place) }

// AddToAddon notes that an addon has an object of a kind in a namespace, which is empty for a cluster-wide one.
func (inv *Inventory) AddToAddon(addon string, kind schema.GroupKind, namespace string) {
	inv.Addons.Add(placeKey(addon, ""))
	if namespace == "" {
		inv.Addons.Add(placeKey(addon, kind.String()))
	} else {
		inv.Addons.Add(placeKey(addon, namespace))
	}
}

// LimitAddons forgets where the addons are, if that takes too much room.
func (inv *Inventory) LimitAddons() {
	if len(inv.Addons) > mostAddonPlaces {
		inv.Addons = nil
	}
}

// Knows reports whether the inventory says where the objects of all these addons are. It does not if one has none.
func (inv *Inventory) Knows(addons ...string) bool {
	return !slices.ContainsFunc(addons, func(addon string) bool { return !inv.Has(addon, "") })
}

// Lists reports whether a kind is listed in a namespace, which is empty for a cluster-wide one.
func (inv *Inventory) Lists(kind schema.GroupKind, namespace string) bool {
	place, listed := inv.Kinds[kind.String()]
	return listed && (namespace == "" || slices.Contains(place.Namespaces, namespace))
}

// Has reports whether an addon has objects in a namespace, or of a cluster-wide "Kind.group".
func (inv *Inventory) Has(addon, place string) bool { return inv.Addons.Has(placeKey(addon, place)) }

// NamespacesOf returns the namespaces in which any of the addons has objects.
func (inv *Inventory) NamespacesOf(addons []string) (namespaces []string) {
	for _, place := range inv.Kinds {
		namespaces = append(namespaces, place.Namespaces...)
	}
	slices.Sort(namespaces)
	return slices.DeleteFunc(slices.Compact(namespaces), func(namespace string) bool {
		return !inv.anyHas(addons, namespace)
	})
}

func (inv *Inventory) anyHas(addons []string, place string) bool {
	return slices.ContainsFunc(addons, func(addon string) bool { return inv.Has(addon, place) })
}

// Around returns an inventory that lists only the namespaces and the cluster-wide kinds of some addons. It is for
// reading, and must not be stored.
func (inv *Inventory) Around(addons []string) *Inventory {
	around, near := *inv, inv.NamespacesOf(addons)
	around.Kinds = map[string]Place{}
	for kind, place := range inv.Kinds {
		place.Namespaces = slices.DeleteFunc(slices.Clone(place.Namespaces), func(namespace string) bool {
			return !slices.Contains(near, namespace)
		})
		if len(place.Namespaces) > 0 || inv.anyHas(addons, kind) {
			around.Kinds[kind] = place
		}
	}
	return &around
}
