package model

import (
	"context"

	"github.com/clusterctl/clusterctl/model/internal/kustomize"
	"github.com/clusterctl/clusterctl/tasks/kube"
)

func (e *entry) readKustomization(ctx context.Context) ([]*kube.Manifest, error) {
	at := e.locate(e.Kustomize, "kustomize")
	at.Source += ": addon " + e.Name
	objects, err := kustomize.Read(ctx, e.reader, at)
	return e.manifestsOf(objects), err
}
