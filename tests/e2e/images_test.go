//go:build e2e && linux

package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/clusterctl/clusterctl/tests/internal/checkout"
)

// image is built from a program's Go module, under the name that an addon asks for. The tag is the module's version.
type image struct {
	name, pkg, path string
	// lowPorts gives the binary the file capability that the published image has.
	lowPorts bool
}

var addonImages = []image{
	{name: "registry.k8s.io/coredns/coredns:v1.14.2", pkg: "github.com/coredns/coredns", path: "/coredns",
		lowPorts: true},
	{name: "quay.io/coreos/etcd:v3.6.14", pkg: "go.etcd.io/etcd/server/v3", path: "/usr/local/bin/etcd"},
	{name: "registry.k8s.io/external-dns/external-dns:v0.21.0", pkg: "sigs.k8s.io/external-dns",
		path: "/ko-app/external-dns"},
	{name: "registry.k8s.io/metrics-server/metrics-server:v0.9.0", pkg: "sigs.k8s.io/metrics-server/cmd/metrics-server",
		path: "/metrics-server"},
	{
		name: "registry.k8s.io/cpa/cluster-proportional-autoscaler:v1.11.0", path: "/cluster-proportional-autoscaler",
		pkg: "github.com/kubernetes-sigs/cluster-proportional-autoscaler/cmd/cluster-proportional-autoscaler",
	},
}

var probeImage = image{name: "e2e.invalid/probe:v1", pkg: "./internal/probe", path: "/probe"}

// ownImage is what `make image` builds, into ownArchive among the programs.
const ownImage, ownArchive = "e2e.invalid/clusterctl:v1", "image.tar"

// buildClusterctl adds the binary and its image to the programs. The C linker makes it static, because without cgo
// every package would be compiled anew.
func buildClusterctl(t *testing.T, dir string) {
	binary := filepath.Join(dir, "clusterctl")
	for _, args := range [][]string{
		{"go", "build", "-tags=kustomize_disable_go_plugin_support",
			"-ldflags=-s -w -linkmode=external -extldflags=-static", "-o", binary, "./cmd/clusterctl"},
		{"make", "image", "BINARY=" + binary, "IMAGE=" + ownImage, "ARCHIVE=" + filepath.Join(dir, ownArchive)},
	} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir = checkout.Root(t)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, output)
		}
	}
}

// TestImages fills the cache. It needs no node, so CI runs it beside the other tests.
func TestImages(t *testing.T) {
	if os.Getenv(programsVariable) == "" {
		skipUnlessHostAllows(t)
		buildPrograms(t, t.TempDir())
	}
}

// buildPrograms fills a folder with the binaries of the addons' images, each under its base name.
func buildPrograms(t *testing.T, dir string) {
	cache, err := os.UserCacheDir()
	check(t, err)
	cache = filepath.Join(cache, "clusterctl", "e2e")
	check(t, os.MkdirAll(cache, 0o750))
	for _, i := range addonImages {
		_, version, _ := strings.Cut(i.name, ":")
		cached := filepath.Join(cache, path.Base(i.path)+"-"+version)
		if _, err := os.Stat(cached); err != nil {
			t.Logf("building %s@%s into %s, once", i.pkg, version, cache)
			module, part := t.TempDir(), fmt.Sprint(cached, ".", os.Getpid())
			goCommand(t, module, "mod", "init", "build")
			goCommand(t, module, "get", i.pkg+"@"+version)
			// Optimising would take longer than all that these programs do here.
			goCommand(t, module, "build", "-mod=mod", "-gcflags=all=-N -l -dwarf=false",
				"-ldflags=-s -w", "-o", part, i.pkg)
			check(t, os.Rename(part, cached))
		}
		check(t, os.Symlink(cached, filepath.Join(dir, path.Base(i.path))))
	}
}

func goCommand(t *testing.T, dir string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOGC=400")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// archive returns the image as `docker save` would write it: one layer, with just the binary.
func (i image) archive(t *testing.T, programs string) []byte {
	program, err := os.ReadFile(filepath.Join(programs, path.Base(i.path)))
	check(t, err)
	entry := file{name: i.path[1:], content: program}
	if i.lowPorts {
		const revision2Effective = 0x02000001
		capability, err := binary.Append(nil, binary.LittleEndian, [5]uint32{
			revision2Effective, 1 << unix.CAP_NET_BIND_SERVICE,
		})
		check(t, err)
		entry.attributes = map[string]string{"SCHILY.xattr.security.capability": string(capability)}
	}
	layer := tarOf(t, entry)
	return tarOf(t,
		file{name: "layer.tar", content: layer},
		file{name: "config.json", content: fmt.Appendf(nil,
			`{"os":"linux","architecture":%q,"config":{"Entrypoint":[%q]},"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`,
			runtime.GOARCH, i.path, sha256.Sum256(layer))},
		file{
			name:    "manifest.json",
			content: fmt.Appendf(nil, `[{"Config":"config.json","RepoTags":[%q],"Layers":["layer.tar"]}]`, i.name),
		},
	)
}

type file struct {
	name       string
	content    []byte
	attributes map[string]string
}

func tarOf(t *testing.T, files ...file) []byte {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, f := range files {
		check(t, archive.WriteHeader(&tar.Header{Name: f.name, Mode: 0o755, Size: int64(len(f.content)),
			PAXRecords: f.attributes}))
		_, err := archive.Write(f.content)
		check(t, err)
	}
	check(t, archive.Close())
	return buffer.Bytes()
}
