package model

import (
	"context"
	"path"

	"github.com/clusterctl/clusterctl/model/internal/kustomize"
	"github.com/clusterctl/clusterctl/model/internal/reader"
	"github.com/clusterctl/clusterctl/model/sources"
	v1 "github.com/clusterctl/clusterctl/model/spec/v1"
)

// ErrRestricted is wrapped by the error of a kustomization that names a file outside its folder.
var ErrRestricted = kustomize.ErrRestricted

// Kustomization returns the objects of the kustomization in a folder as kustomize builds them: they are not checked,
// and no variable in them is replaced. An encrypted file is an error.
func Kustomization(ctx context.Context, from sources.Sources, dir string, unrestricted bool) ([]reader.Built, error) {
	b := &build{from: from}
	return kustomize.Build(ctx, &reader.Reader{Files: from.Files, Minor: v1.OldestMinor}, reader.Path{
		Name: path.Join(".", sources.Join(from.Dir, dir)), Shown: dir, Source: dir, Unrestricted: unrestricted,
	}, b.remotes(""))
}
