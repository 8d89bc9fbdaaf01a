package model

import "fmt"

func buildManifests(b *build) error {
	if len(b.cluster.Spec.Manifests) > 0 {
		return fmt.Errorf("%s: manifests cannot be read yet", b.cluster.Source("spec.manifests"))
	}
	return nil
}
