// Command image packs a static clusterctl into an OCI archive. The same binary and name always give the same bytes.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	_ "crypto/sha256" // for package digest
	"debug/buildinfo"
	"debug/elf"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"
	"oras.land/oras-go/v2/registry"
)

// user is a number, or the kubelet could not tell that it is not root.
const user = "65532:65532"

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: image BINARY NAME ARCHIVE")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(binary, name, path string) error {
	reference, err := registry.ParseReference(name)
	if err != nil || reference.ValidateReferenceAsTag() != nil {
		return fmt.Errorf("%q is not an image's name: write it like registry.example.com/clusterctl:1", name)
	}
	program, err := os.ReadFile(binary)
	if err != nil {
		return err
	}
	platform, err := platformOf(program)
	if err != nil {
		return fmt.Errorf("%s: %w: build it with CGO_ENABLED=0 GOOS=linux", binary, err)
	}
	archive, err := pack(program, platform, reference)
	if err != nil {
		return err
	}
	return os.WriteFile(path, archive, 0o644)
}

// platformOf refuses a program that would not start in an image without libraries.
func platformOf(program []byte) (oci.Platform, error) {
	executable, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return oci.Platform{}, errors.New("it is not a program for Linux")
	}
	if slices.ContainsFunc(executable.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return oci.Platform{}, errors.New("it is linked dynamically")
	}
	info, err := buildinfo.Read(bytes.NewReader(program))
	if err != nil {
		return oci.Platform{}, err
	}
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	return oci.Platform{OS: settings["GOOS"], Architecture: settings["GOARCH"]}, nil
}

// roots returns Mozilla's certificate authorities, less those that it trusts only on conditions which a file cannot
// state.
func roots() (certificates []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			certificates = append(certificates,
				pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return certificates
}

func pack(program []byte, platform oci.Platform, name registry.Reference) ([]byte, error) {
	layer, err := tarOf([]file{
		{"clusterctl", 0o555, program},
		{"etc/", 0o555, nil},
		{"etc/passwd", 0o444, []byte("clusterctl:x:" + user + "::/:/sbin/nologin\n")}, // the name that the lock shows
		{"etc/ssl/", 0o555, nil},
		{"etc/ssl/certs/", 0o555, nil},
		{"etc/ssl/certs/ca-certificates.crt", 0o444, roots()},
	})
	if err != nil {
		return nil, err
	}
	var compressed bytes.Buffer
	zip := gzip.NewWriter(&compressed)
	_, err = zip.Write(layer)
	if err = errors.Join(err, zip.Close()); err != nil {
		return nil, err
	}

	var files []file
	blob := func(mediaType string, content []byte) oci.Descriptor {
		sum := digest.FromBytes(content)
		files = append(files, file{"blobs/sha256/" + sum.Encoded(), 0o444, content})
		return oci.Descriptor{MediaType: mediaType, Digest: sum, Size: int64(len(content))}
	}
	version := specs.Versioned{SchemaVersion: 2}
	manifest := blob(oci.MediaTypeImageManifest, jsonOf(oci.Manifest{
		Versioned: version, MediaType: oci.MediaTypeImageManifest,
		Config: blob(oci.MediaTypeImageConfig, jsonOf(oci.Image{
			Platform: platform,
			Config:   oci.ImageConfig{User: user, Entrypoint: []string{"/clusterctl"}},
			RootFS:   oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{digest.FromBytes(layer)}},
		})),
		Layers: []oci.Descriptor{blob(oci.MediaTypeImageLayerGzip, compressed.Bytes())},
	}))
	manifest.Platform = &platform
	manifest.Annotations = map[string]string{
		oci.AnnotationRefName: name.Reference, "io.containerd.image.name": name.String(),
	}
	return tarOf(append(files,
		file{oci.ImageLayoutFile, 0o444, jsonOf(oci.ImageLayout{Version: oci.ImageLayoutVersion})},
		file{
			oci.ImageIndexFile, 0o444, jsonOf(oci.Index{Versioned: version, MediaType: oci.MediaTypeImageIndex,
				Manifests: []oci.Descriptor{manifest}}),
		},
	))
}

func jsonOf[T oci.Image | oci.Manifest | oci.Index | oci.ImageLayout](document T) []byte {
	text, _ := json.Marshal(document) // none of the types can fail
	return text
}

// file is a folder if its name ends in a slash.
type file struct {
	name    string
	mode    int64
	content []byte
}

func tarOf(files []file) ([]byte, error) {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, f := range files {
		if err := archive.WriteHeader(&tar.Header{
			Name: f.name, Mode: f.mode, Size: int64(len(f.content)),
		}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return buffer.Bytes(), err
}
