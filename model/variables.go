package model

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterctl/clusterctl/model/internal/encrypted"
	"github.com/clusterctl/clusterctl/model/internal/patch"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
	"github.com/clusterctl/clusterctl/tasks/kube"
)

// reveal decrypts the spec's variables. If that fails, the build goes on with stand-ins, and what may depend on them
// fails by itself. So a run that leaves all of that out needs no key.
func (b *build) reveal(ctx context.Context) {
	revealed, err := b.cluster.Reveal(encrypted.NewDecrypter(ctx, b.from))
	if b.unrevealed = err; err == nil {
		b.cluster, b.masked, b.uncheckedVars = revealed.Cluster, revealed.Masked, revealed.Unchecked
	}
}

// maskedPatch applies a patch that may hold sensitive variables, and notes the fields that they went into. masked is
// the same patch with stand-ins.
func maskedPatch(m *kube.Manifest, p, masked v1.Patch) (*kube.Manifest, error) {
	apply := func(p v1.Patch) (*kube.Manifest, error) {
		patched, err := patch.Manifest(m, p)
		if err != nil {
			return nil, err
		}
		return patched, reader.Check(patched.Object)
	}
	if reflect.DeepEqual(p, masked) {
		return apply(p)
	}
	patched, err := apply(p)
	standIn, maskedErr := apply(masked)
	if err != nil {
		return nil, cmp.Or(maskedErr, errOnlyRevealed)
	}
	var copies []*kube.Manifest
	if maskedErr == nil {
		copies = append(copies, standIn)
	}
	addSensitive([]*kube.Manifest{patched}, copies)
	return patched, nil
}

var errOnlyRevealed = errors.New("it fails only with the values of its sensitive variables, so the cause is not shown")

// addSensitive notes in each manifest the fields that differ from its masked copy's. Without that, all of them do.
func addSensitive(manifests, masked []*kube.Manifest) {
	objects := func(manifests []*kube.Manifest) (all []*unstructured.Unstructured) {
		for _, m := range manifests {
			all = append(all, m.Object)
		}
		return all
	}
	for i, pointers := range encrypted.Sensitive(objects(manifests), objects(masked)) {
		all := slices.Concat(manifests[i].Sensitive, pointers)
		manifests[i].Sensitive = slices.Compact(slices.Sorted(slices.Values(all)))
	}
}
