package kustomize

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/clusterctl/clusterctl/model/internal/encrypted"
	"github.com/clusterctl/clusterctl/model/internal/reader"
)

// turn lets one build run at a time, since the library keeps its schema in global variables.
var turn = make(chan struct{}, 1)

// build runs the library on one of each file's two contents. If the context ends it returns at once, and the library
// stops at its next file.
func (s *source) build(ctx context.Context, content func(encrypted.File) []byte) ([]reader.Built, error) {
	select {
	case turn <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	var built []reader.Built
	if err := untilCancelled(ctx, func() (err error) {
		defer func() { <-turn }()
		built, err = s.buildWithOrigins(ctx, content)
		return err
	}); err != nil {
		return nil, err
	}
	return built, nil
}

// untilCancelled returns when the work is done or the context ends, whichever comes first.
func untilCancelled(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// buildWithOrigins notes the file that each object is from. That takes an annotation, which a replacement or a patch
// may copy to another field. Then the objects come from a second build, which is without it.
func (s *source) buildWithOrigins(ctx context.Context, content func(encrypted.File) []byte) ([]reader.Built, error) {
	run := func(addsOrigins bool) ([]reader.Built, error) {
		files := s.newFileSystem(ctx, content)
		files.addsOrigins = addsOrigins
		built, err := files.run()
		if files.hasSchema {
			// A schema of one's own takes effect only if none is loaded, and would spoil the next build.
			openapi.ResetOpenAPI()
			defer openapi.ResetOpenAPI()
			files = s.newFileSystem(ctx, content)
			files.addsOrigins = addsOrigins
			return files.run()
		}
		return built, err
	}
	built, err := run(true)
	if !slices.ContainsFunc(built, func(object reader.Built) bool {
		return bytes.Contains(object.JSON, []byte(originAnnotation))
	}) {
		return built, err
	}
	exact, err := run(false)
	for i := range min(len(exact), len(built)) {
		exact[i].File = built[i].File
	}
	return exact, err
}

const (
	originAnnotation = "config.kubernetes.io/origin"
	// managedBy is what the kustomize program writes for managedByLabel. The library would write our own version.
	managedBy = "kustomize-v5.8.1"
)

func (f *fileSystem) run() (built []reader.Built, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("kustomize cannot handle it, perhaps for a missing field or a value of the wrong type: %v",
				cause)
		}
		switch {
		case f.err != nil: // the library takes a file that it cannot read for one that is not there
			built, err, f.failed = nil, f.err, true
		case err != nil:
			// The library's errors say this of every folder on the way to the cause.
			triedAsFile := regexp.MustCompile(`accumulating resources: accumulation err='accumulating resources ` +
				`from '[^']*': '[^']*' must resolve to a file': `)
			built, err = nil, f.errorf("%s", triedAsFile.ReplaceAllString(err.Error(), ""))
			if strings.Contains(err.Error(), "' is not in or below '") && len(f.repositories) == 0 {
				err = fmt.Errorf("%w: %w", err, ErrRestricted)
			}
		}
	}()
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified // any other draws a warning beside sortOptions
	if f.isUnrestricted() {
		options.LoadRestrictions = types.LoadRestrictionsNone
	}
	resources, err := krusty.MakeKustomizer(options).Run(f, f.root)
	if err != nil {
		return nil, err
	}
	for _, resource := range resources.Resources() {
		file := f.at.Shown
		if origin, _ := resource.GetOrigin(); origin != nil {
			name := path.Join(f.root, cmp.Or(origin.Path, origin.ConfiguredIn))
			file = f.locate(strings.ReplaceAll(name, addedFolder, "")).Shown
		}
		if f.addsOrigins {
			err = resource.SetOrigin(nil)
		}
		if slices.Contains(f.buildMetadata, types.ManagedByLabelOption) {
			err = errors.Join(err, resource.PipeE(kyaml.SetLabel(konfig.ManagedbyLabelKey, managedBy)))
		}
		data, jsonErr := resource.MarshalJSON()
		if err := errors.Join(err, jsonErr); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		built = append(built, reader.Built{File: file, JSON: data})
	}
	return built, nil
}
