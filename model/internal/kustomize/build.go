package kustomize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/openapi"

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
	done := make(chan error, 1)
	go func() {
		defer func() { <-turn }()
		var err error
		files := s.newFileSystem(ctx, content)
		if built, err = files.run(); files.hasSchema {
			// A schema of one's own takes effect only if none is loaded, and would spoil the next build.
			openapi.ResetOpenAPI()
			built, err = s.newFileSystem(ctx, content).run()
			openapi.ResetOpenAPI()
		}
		done <- err
	}()
	select {
	case err := <-done:
		return built, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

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
		}
	}()
	options := krusty.MakeDefaultOptions()
	options.Reorder = krusty.ReorderOptionUnspecified // any other draws a warning beside sortOptions
	resources, err := krusty.MakeKustomizer(options).Run(f, f.root)
	if err != nil {
		return nil, err
	}
	for _, resource := range resources.Resources() {
		file := f.at.Shown
		if origin, _ := resource.GetOrigin(); origin != nil {
			file = f.locate(path.Join(f.root, cmp.Or(origin.Path, origin.ConfiguredIn))).Shown
		}
		if !f.keepsOrigins {
			err = resource.SetOrigin(nil)
		}
		data, jsonErr := resource.MarshalJSON()
		if err := errors.Join(err, jsonErr); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		built = append(built, reader.Built{File: file, JSON: data})
	}
	return built, nil
}
