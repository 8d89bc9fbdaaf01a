// Package marks reads and writes the label and annotations that say whose an object is.
// They are stored in users' clusters, so every later release must read them.
package marks

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/tasks/kube/kubeapi"
	"github.com/clusterctl/clusterctl/upup"
	"github.com/clusterctl/clusterctl/upup/nested"
)

const (
	Prefix = "clusterctl.dev/"

	OwnerLabel        = Prefix + "owner" // It holds a hash of the id, which may be too long for a label.
	OwnerAnnotation   = Prefix + "owner-id"
	AddressAnnotation = Prefix + "address" // It tells the object from children that copied its annotations.
	AddonAnnotation   = Prefix + "addon"
	digestAnnotation  = Prefix + "digest" // It covers the manifest last applied, without its sensitive values.
	formatAnnotation  = Prefix + "format"

	protectAnnotation  = Prefix + "protect"
	revisionAnnotation = Prefix + "revision" // It changes with sensitive data that pods restart for.

	// DeleteFirst has an object deleted before a plan's other changes, if it is "true". It is no ownership mark.
	DeleteFirst = "addons." + Prefix + "delete-first"

	// We write format 1. Format 2, which earlier releases put on some objects, means the same.
	format, newestFormat = 1, 2

	// LastApplied is kubectl's copy of the whole object, which can hold a Secret's values.
	LastApplied = "kubectl.kubernetes.io/last-applied-configuration"
)

// Owner is the id in a cluster's ownership marks.
type Owner string

func (o Owner) Hash() string { return Sum([]byte(o)) }

func (o Owner) Selector() string { return OwnerLabel + "=" + o.Hash() }

// Manager returns the field manager's name. With the id in it, two owners conflict instead of overwriting each other.
func (o Owner) Manager() string {
	const limit = 128
	name := "clusterctl/" + string(o)
	if len(name) > limit {
		name = "clusterctl/" + o.Hash()
	}
	return name
}

func (o Owner) Mark(object *unstructured.Unstructured, addon, digest string) {
	nested.EnsureMap(object.Object, "metadata", "labels")[OwnerLabel] = o.Hash()
	annotations := nested.EnsureMap(object.Object, "metadata", "annotations")
	annotations[OwnerAnnotation] = string(o)
	annotations[AddressAnnotation] = string(kubeapi.AddressOf(object))
	annotations[AddonAnnotation] = addon
	annotations[digestAnnotation] = digest
	annotations[formatAnnotation] = strconv.Itoa(format)
}

// KeepFormat carries format 2 over from a live object, so that the mark alone is no reason to write the object.
func KeepFormat(want, live *unstructured.Unstructured) {
	if version := Annotation(live, formatAnnotation); version == strconv.Itoa(newestFormat) {
		nested.EnsureMap(want.Object, "metadata", "annotations")[formatAnnotation] = version
	}
}

// InFormat2 returns a copy of a marked object with that format, for comparison with what an earlier release stored.
func InFormat2(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	nested.EnsureMap(object.Object, "metadata", "annotations")[formatAnnotation] = strconv.Itoa(newestFormat)
	return object
}

// Protect adds to an object's marks that it is never deleted or replaced.
func Protect(object *unstructured.Unstructured) {
	nested.EnsureMap(object.Object, "metadata", "annotations")[protectAnnotation] = "true"
}

// Protected reports whether an object bears that mark, and not just a copy of its parent's.
func Protected(object *unstructured.Unstructured) bool {
	return Annotation(object, protectAnnotation) != "" && OwnerOf(object) != ""
}

func Revision(object *unstructured.Unstructured) string {
	return Annotation(object, revisionAnnotation)
}

func SetRevision(object *unstructured.Unstructured, revision string) {
	if revision != "" {
		nested.EnsureMap(object.Object, "metadata", "annotations")[revisionAnnotation] = revision
	}
}

// Kept reports Helm's mark for an object that is never to be deleted.
func Kept(object *unstructured.Unstructured) bool {
	return strings.EqualFold(strings.TrimSpace(Annotation(object, "helm.sh/resource-policy")), "keep")
}

// IsHook reports Helm's mark for a hook.
func IsHook(object *unstructured.Unstructured) bool { return Annotation(object, "helm.sh/hook") != "" }

// OwnerOf returns whose marks an object bears, or "" if it has none of its own.
func OwnerOf(object *unstructured.Unstructured) Owner {
	if Annotation(object, AddressAnnotation) != string(kubeapi.AddressOf(object)) {
		return ""
	}
	return Owner(Annotation(object, OwnerAnnotation))
}

// Of is [OwnerOf] and [Addon] for an object of which only the metadata is at hand.
func Of(address upup.Key, annotations map[string]string) (owner Owner, addon string) {
	if annotations[AddressAnnotation] != string(address) {
		return "", ""
	}
	return Owner(annotations[OwnerAnnotation]), annotations[AddonAnnotation]
}

func Addon(object *unstructured.Unstructured) string { return Annotation(object, AddonAnnotation) }

func Digest(object *unstructured.Unstructured) string { return Annotation(object, digestAnnotation) }

func Label(object *unstructured.Unstructured) string {
	return nested.String(object.Object, "metadata", "labels", OwnerLabel)
}

func Annotation(object *unstructured.Unstructured, key string) string {
	return nested.String(object.Object, "metadata", "annotations", key)
}

// Same reports whether two states of an object bear the same marks.
func Same(a, b *unstructured.Unstructured) bool {
	return Label(a) == Label(b) && !slices.ContainsFunc(
		[]string{OwnerAnnotation, AddressAnnotation, AddonAnnotation, digestAnnotation, formatAnnotation,
			protectAnnotation},
		func(key string) bool { return Annotation(a, key) != Annotation(b, key) })
}

// CheckFormat returns an error for an object whose marks a later release wrote.
func CheckFormat(object *unstructured.Unstructured) error {
	if version, _ := strconv.Atoi(Annotation(object, formatAnnotation)); version > newestFormat {
		return fmt.Errorf("its ownership marks have format %d, from a newer clusterctl: upgrade this one", version)
	}
	return nil
}

// Strip removes our marks, and [LastApplied].
func Strip(content map[string]any) {
	metadata := nested.Map(content, "metadata")
	delete(nested.Map(metadata, "labels"), OwnerLabel)
	for key := range nested.Map(metadata, "annotations") {
		if strings.HasPrefix(key, Prefix) || key == LastApplied {
			delete(nested.Map(metadata, "annotations"), key)
		}
	}
	for _, key := range []string{"labels", "annotations"} {
		if m := nested.Map(metadata, key); m != nil && len(m) == 0 {
			delete(metadata, key)
		}
	}
}

// Sum returns a digest that is short enough for a label.
func Sum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
