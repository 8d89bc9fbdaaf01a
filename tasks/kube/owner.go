package kube

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/upup"
)

// The ownership marks. They are stored in users' clusters, so every later release must read them.
const (
	markPrefix = "clusterctl.dev/"

	ownerLabel        = markPrefix + "owner" // a hash of the id, which may be too long for a label
	ownerAnnotation   = markPrefix + "owner-id"
	addressAnnotation = markPrefix + "address" // tells the object from children that copied its annotations
	addonAnnotation   = markPrefix + "addon"
	digestAnnotation  = markPrefix + "digest" // of the manifest last applied, without a Secret's values
	versionAnnotation = markPrefix + "format"

	formatVersion = 1

	lastAppliedAnnotation = "kubectl.kubernetes.io/last-applied-configuration"
)

// owner is the id in a cluster's ownership marks.
type owner string

func (o owner) hash() string { return shortDigest([]byte(o)) }

func (o owner) selector() string { return ownerLabel + "=" + o.hash() }

// manager returns the field manager's name. With the id in it, two owners conflict instead of overwriting each other.
func (o owner) manager() string {
	const limit = 128
	name := "clusterctl/" + string(o)
	if len(name) > limit {
		name = "clusterctl/" + o.hash()
	}
	return name
}

func (o owner) mark(object *unstructured.Unstructured, address upup.Key, addon, digest string) {
	ensureMap(object.Object, "metadata", "labels")[ownerLabel] = o.hash()
	annotations := ensureMap(object.Object, "metadata", "annotations")
	annotations[ownerAnnotation] = string(o)
	annotations[addressAnnotation] = string(address)
	annotations[addonAnnotation] = addon
	annotations[digestAnnotation] = digest
	annotations[versionAnnotation] = strconv.Itoa(formatVersion)
}

// ownerOf returns whose marks an object bears, or "" if it has none of its own.
func ownerOf(object *unstructured.Unstructured) owner {
	if annotation(object, addressAnnotation) != string(addressOf(object)) {
		return ""
	}
	return owner(annotation(object, ownerAnnotation))
}

// newerFormat returns an error for an object whose marks a later release wrote.
func newerFormat(object *unstructured.Unstructured) error {
	if version, _ := strconv.Atoi(annotation(object, versionAnnotation)); version > formatVersion {
		return fmt.Errorf("its ownership marks have format %d, from a newer clusterctl: upgrade this one", version)
	}
	return nil
}

func annotation(object *unstructured.Unstructured, key string) string {
	return stringAt(object.Object, "metadata", "annotations", key)
}

// stripMarks removes our marks, and kubectl's copy of the whole object, which can hold a Secret's values.
func stripMarks(content map[string]any) {
	metadata := mapAt(content, "metadata")
	delete(mapAt(metadata, "labels"), ownerLabel)
	for key := range mapAt(metadata, "annotations") {
		if strings.HasPrefix(key, markPrefix) || key == lastAppliedAnnotation {
			delete(mapAt(metadata, "annotations"), key)
		}
	}
	for _, key := range []string{"labels", "annotations"} {
		if m := mapAt(metadata, key); m != nil && len(m) == 0 {
			delete(metadata, key)
		}
	}
}

func shortDigest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}
