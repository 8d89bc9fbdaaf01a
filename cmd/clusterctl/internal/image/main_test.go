package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/x509"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	layout "oras.land/oras-go/v2/content/oci"
	"oras.land/oras-go/v2/registry"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAnotherReaderFindsTheProgramAndTheRoots(t *testing.T) {
	platform, name := oci.Platform{
		OS: "linux", Architecture: "arm64",
	}, must(registry.ParseReference("registry.example.com/clusterctl:1"))
	archive := must(pack([]byte("program"), platform, name))
	if !bytes.Equal(archive, must(pack([]byte("program"), platform, name))) {
		t.Error("the same program gave another archive")
	}
	path := filepath.Join(t.TempDir(), "image.tar")
	if err := os.WriteFile(path, archive, 0o600); err != nil {
		t.Fatal(err)
	}
	store := must(layout.NewFromTar(t.Context(), path))
	manifest := must(store.Resolve(t.Context(), "1"))
	blobs := must(content.Successors(t.Context(), store, manifest))
	config := string(must(content.FetchAll(t.Context(), store, blobs[0])))
	if manifest.Platform.Architecture != "arm64" || !strings.Contains(config, `"architecture":"arm64"`) ||
		!strings.Contains(config, `"User":"65532:65532"`) {
		t.Errorf("the index says %v, and the configuration %s", manifest.Platform, config)
	}
	layer := tar.NewReader(must(gzip.NewReader(bytes.NewReader(must(content.FetchAll(t.Context(), store, blobs[1]))))))
	files := map[string][]byte{}
	for header, err := layer.Next(); err == nil; header, err = layer.Next() {
		files[header.Name] = must(io.ReadAll(layer))
	}
	if string(files["clusterctl"]) != "program" ||
		!x509.NewCertPool().AppendCertsFromPEM(files["etc/ssl/certs/ca-certificates.crt"]) {
		t.Error("the layer lacks the program or the roots")
	}
}

func TestWhatCouldNotRunIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "image.tar")
	for _, test := range []struct{ binary, name, want string }{
		{"main.go", "localhost/clusterctl:1", "not a program for Linux"},
		{"/bin/ls", "localhost/clusterctl:1", "CGO_ENABLED=0"},
		{"main.go", "clusterctl", "not an image's name"},
		{"main.go", "localhost/clusterctl", "not an image's name"},
	} {
		if err := run(test.binary, test.name, path); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%v: got %v", test, err)
		}
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("an archive was written")
	}
}
